"""Ridge regression, which the generators use to predict findings from frozen features.

With a few positives of each finding, a closed form does better than training. It also gives each
labelled study the score of a model that never saw it, at no further cost.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch

BLOCK = 10_000
"""One fit takes memory with the square of its rows, so more than this many are fitted in blocks."""


def ridge(
    vectors: torch.Tensor, targets: np.ndarray, penalty: float, *, centred: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Fit (N, features) vectors to (N, outputs) targets, in the dual form.

    Return the dual coefficients, and each row's prediction from all the other rows. Both are
    (N, outputs), and the weights are `vectors.T @ duals`. The intercept is a further feature that
    is always 1, unless the caller has `centred` the vectors and the targets instead.
    """
    used = vectors.numpy().compress(vectors.any(0).numpy(), axis=1)
    # NumPy computes only half of a symmetric product.
    system = torch.from_numpy(used @ used.T).double() + (0 if centred else 1)
    system.diagonal().add_(penalty)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
    duals, diagonal = (inverse @ torch.from_numpy(targets)).numpy(), inverse.diagonal().numpy()
    if centred:  # Each row has then had a share of 1 / N in the mean, which must be left out too.
        diagonal = np.maximum(diagonal - 1 / (len(targets) * penalty), 1e-9 / penalty)
    return duals, targets - duals / diagonal[:, None]


def blocks_of(count: int) -> list[np.ndarray]:
    """Deal the rows into as few blocks as will hold them, so that each is like the whole."""
    number = -(-count // BLOCK)
    return [np.arange(first, count, number) for first in range(number)]


def ridge_in_blocks(
    vectors_of: Callable[[int], torch.Tensor],
    blocks: Sequence[np.ndarray],
    targets: np.ndarray,
    penalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """As `ridge`, for the mean of one model a block. Its time grows in line with the rows.

    `vectors_of` gives the vectors of the block with this number.
    """
    duals, held_out = np.zeros_like(targets), np.zeros_like(targets)
    weights = []
    for number, rows in enumerate(blocks):
        vectors = vectors_of(number)
        duals[rows], held_out[rows] = ridge(vectors, targets[rows], penalty)
        if len(blocks) > 1:
            weights.append(vectors.T @ torch.from_numpy(duals[rows]).float())
    for number, own in enumerate(weights):  # The other blocks' models never saw these rows.
        rows, others = blocks[number], torch.stack(weights).sum(0) - own
        held_out[rows] += (vectors_of(number) @ others).numpy() + duals.sum(0) - duals[rows].sum(0)
    return duals / len(blocks), held_out / len(blocks)
