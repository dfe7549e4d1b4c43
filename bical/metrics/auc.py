"""The area under the ROC curve of a generator's probabilities, against the references' findings."""

import numpy as np
import pandas as pd

from bical.metrics.clinical import finding_metric, present

MEAN_AUC = "clinical_macro_auc"


def auc_metrics(
    references: pd.DataFrame, probabilities: pd.DataFrame, convention: str, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each finding's AUC and their mean, for each row of `weights`, whose first row is ones.

    A finding has an AUC if it has a column of probabilities, and if some references have it and
    some do not.
    """
    each = {
        finding_metric(finding, "auc"): _auc(truth, probabilities[finding], weights)
        for finding, truth in zip(references, present(references, convention).T, strict=True)
        if finding in probabilities and 0 < truth.sum() < len(truth)
    }
    return {MEAN_AUC: np.mean(list(each.values()), axis=0), **each} if each else {}


def _auc(truth: np.ndarray, probabilities: pd.Series, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive study is ranked above a negative one. A tie counts as half."""
    order = np.argsort(probabilities.to_numpy())
    _, starts = np.unique(probabilities.to_numpy()[order], return_index=True)
    positives, negatives = (
        np.add.reduceat((weights * side)[:, order], starts, axis=1) for side in (truth, ~truth)
    )
    ranked_right = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    pairs = positives.sum(axis=1) * negatives.sum(axis=1)
    # A bootstrap sample can lack a rare finding. It then keeps the observed value.
    return np.where(pairs > 0, ranked_right / np.maximum(pairs, 1), ranked_right[0] / pairs[0])
