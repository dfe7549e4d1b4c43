"""Ridge regression, which the generators use to predict findings from frozen features.

With a few positives of each finding, a closed form does better than training. It also gives each
labelled study the score of a model that never saw it, at no further cost.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class RidgeFit(NamedTuple):
    weights: np.ndarray
    """(features, outputs)."""
    intercepts: np.ndarray
    held_out: np.ndarray
    """(N, outputs): each row's prediction by a model that saw no row of its group."""


def ridge(
    products: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    *,
    groups: np.ndarray | None = None,
    centred: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit (N, outputs) targets in the dual form, from the vectors' (N, N) dot products.

    Return the dual coefficients, and each row's prediction from all the rows outside its group.
    Both are (N, outputs), and the weights are `vectors.T @ duals`. Without `groups`, each row is
    its own group. The intercept is a further feature that is always 1, unless the caller has
    `centred` the vectors and the targets instead.
    """
    from scipy import linalg  # A bare GPU machine can import this package without it.

    system = np.asfortranarray(products.T, np.float64) + (0 if centred else 1)
    system[np.diag_indices_from(system)] += penalty
    # The system's inverse is `root.T @ root`, of which only a few entries are needed.
    factor = linalg.cholesky(system, lower=True, overwrite_a=True, check_finite=False)
    root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    duals, diagonal = root.T @ (root @ targets), np.einsum("rn,rn->n", root, root)
    if centred:  # Each row has then had a share of 1 / N in the mean, which must be left out too.
        diagonal = np.maximum(diagonal - 1 / (len(targets) * penalty), 1e-9 / penalty)
    errors = duals / diagonal[:, None]
    if groups is not None:
        names, sizes = np.unique(groups, return_counts=True)
        for rows in (np.flatnonzero(groups == name) for name in names[sizes > 1]):
            errors[rows] = np.linalg.solve(root[:, rows].T @ root[:, rows], duals[rows])
    return duals, targets - errors


def blocks_of(groups: np.ndarray, size: int) -> list[np.ndarray]:
    """Deal the rows into equal blocks of at most `size`, and keep a group's rows together.

    `groups` has a number for each row. Each block is like the whole, whatever the rows' order.
    """
    number = -(-len(groups) // size)
    order = np.lexsort((groups, groups % number))
    return [np.sort(rows) for rows in np.array_split(order, number)]


def ridge_in_blocks(
    vectors_of: Callable[[np.ndarray], np.ndarray],
    products_of: Callable[[np.ndarray], np.ndarray],
    blocks: Sequence[np.ndarray],
    targets: np.ndarray,
    penalty: float,
    groups: np.ndarray,
) -> RidgeFit:
    """Fit the mean of one model a block, so that time grows in line with the rows.

    The two functions give the vectors and the dot products of a block's rows.
    """
    held_out, weights, intercepts = np.zeros_like(targets), [], []
    for rows in blocks:
        duals, held_out[rows] = ridge(
            products_of(rows), targets[rows], penalty, groups=groups[rows]
        )
        weights.append((duals.T.astype(np.float32) @ vectors_of(rows)).T)
        intercepts.append(duals.sum(0))
    total, offset = np.sum(weights, 0), np.sum(intercepts, 0)
    if len(blocks) > 1:  # The other blocks' models never saw a block's rows.
        for rows, own, intercept in zip(blocks, weights, intercepts, strict=True):
            held_out[rows] += vectors_of(rows) @ (total - own) + offset - intercept
    return RidgeFit(total / len(blocks), offset / len(blocks), held_out / len(blocks))
