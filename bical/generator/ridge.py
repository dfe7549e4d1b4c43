"""Ridge regression, which the generators use to predict findings from frozen features.

With a few positives of each finding, a closed form does better than training. It also gives each
labelled study the score of a model that never saw it, at no further cost.
"""

import numpy as np
import torch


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
