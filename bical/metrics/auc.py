"""AUC and average precision of a generator's probabilities, against the references' findings."""

import numpy as np
import pandas as pd

from bical.metrics.clinical import finding_metric, present

MEAN_AUC = "clinical_macro_auc"
MEAN_PRECISION = "clinical_macro_average_precision"


def auc_metrics(
    references: pd.DataFrame,
    probabilities: pd.DataFrame,
    convention: str,
    weights: np.ndarray,
    with_precision: bool = False,
) -> dict[str, np.ndarray]:
    """Each finding's AUC and their mean, for each row of `weights`, whose first row is ones.

    A finding has an AUC if it has a column of probabilities, and if some references have it and
    some do not. `with_precision` adds the average precision of the same findings.
    """
    measures = {"auc": _auc} | ({"average_precision": _average_precision} if with_precision else {})
    each: dict[str, dict[str, np.ndarray]] = {name: {} for name in measures}
    for finding, truth in zip(references, present(references, convention).T, strict=True):
        if finding in probabilities and 0 < truth.sum() < len(truth):
            counts = _counts_by_probability(truth, probabilities[finding].to_numpy(), weights)
            for name, measure in measures.items():
                each[name][finding_metric(finding, name)] = measure(*counts)
    metrics: dict[str, np.ndarray] = {}
    for name, own in each.items():
        if own:
            metrics |= {f"clinical_macro_{name}": np.mean(list(own.values()), axis=0), **own}
    return metrics


def _counts_by_probability(
    truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Count the positive and the negative studies at each probability, from the lowest."""
    order = np.argsort(probabilities)
    starts = np.flatnonzero(np.diff(probabilities[order], prepend=-np.inf))
    return [np.add.reduceat((weights * side)[:, order], starts, axis=1) for side in (truth, ~truth)]


def _auc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The chance that a positive study is ranked above a negative one. A tie counts as half."""
    ranked_right = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return _share(ranked_right, positives.sum(axis=1) * negatives.sum(axis=1))


def _average_precision(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The precision at each positive study's probability, averaged over those studies."""
    hits, called = (counts[:, ::-1].cumsum(axis=1) for counts in (positives, positives + negatives))
    return _share((positives[:, ::-1] * hits / np.maximum(called, 1)).sum(axis=1), hits[:, -1])


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    # A bootstrap sample can lack a rare finding. It then keeps the observed value.
    return np.where(whole > 0, part / np.maximum(whole, 1), part[0] / whole[0])
