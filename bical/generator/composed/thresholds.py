"""What a draft may say of each finding, judged from held-out predictions of the model's own labels.

Each rule allows for the size of the sample, so a model with few labels says little.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.generator.composed.calibration import class_weights, stratum_weights

NEVER = 2.0
"""A threshold that no probability reaches."""

SUGGEST_FROM = 0.13
# The share of a finding's cases that may be denied, and the confidence that it is no more.
USUAL_MISSES, CRITICAL_MISSES = (0.1, 0.75), (0.02, 0.95)
# High probabilities come out somewhat too high, so a statement needs more than a half. Its evidence
# is taken from a little lower, which counts more studies and errs on the safe side.
_STATE_FROM, _EVIDENCE_MARGIN = (0.55, 0.65, 0.75), 0.05
_FEWEST_STATEMENTS, _STATING_CONFIDENCE = 8, 0.7
_FEWEST_POSITIVES = 5
_Z_95 = 1.645  # one-sided


@dataclass(frozen=True)
class Thresholds:
    """One finding's thresholds, and how they fared on the labelled studies, each held out."""

    positives: int
    suggest_from: float = NEVER
    state_from: float = NEVER
    deny_below: float = 0.0
    stated: int = 0
    stated_rightly: int = 0
    denied_wrongly: int = 0
    critical: bool = False


def thresholds_of(
    labels: pd.DataFrame,
    held_out: np.ndarray,
    population: np.ndarray,
    critical: Collection[str] = (),
    abnormal_share: float | None = None,
    weights: np.ndarray | None = None,
) -> dict[str, Thresholds]:
    """Return the thresholds of each column of `labels`. Those of No Finding are for its opposite.

    `held_out` is (labelled, findings), and `population` is (a random sample of the pool, findings).
    Give `weights` if the labelled studies were sampled with known ones.
    """
    is_opposite = labels.columns == NO_FINDING
    present = (labels == 1).to_numpy() ^ is_opposite
    held_out, population = (np.where(is_opposite, 1 - p, p) for p in (held_out, population))
    if abnormal_share is not None:
        weights = class_weights(present[:, ~is_opposite].any(1), abnormal_share)
    thresholds = {
        name: learn_thresholds(
            held_out[:, at], present[:, at], population[:, at], name in critical, weights
        )
        for at, name in enumerate(labels.columns)
    }
    if NO_FINDING in thresholds:  # "Something is abnormal" is no statement.
        own = thresholds[NO_FINDING]
        thresholds[NO_FINDING] = Thresholds(
            own.positives, deny_below=own.deny_below, denied_wrongly=own.denied_wrongly
        )
    return thresholds


def learn_thresholds(
    held_out: np.ndarray,
    present: np.ndarray,
    population: np.ndarray,
    critical: bool = False,
    weights: np.ndarray | None = None,
) -> Thresholds:
    """Set one finding's thresholds from the labelled studies' held-out probabilities.

    `population` has the probabilities of a random sample of the pool. A strategy buys the cases
    that are easy to see, so the labelled studies are weighted to resemble that sample, unless
    `weights` are given.
    """
    if not _finds_it(held_out, present):
        return Thresholds(int(present.sum()), critical=critical)
    if weights is None:
        weights = stratum_weights(held_out, population)
    state_from = _state_from(held_out, present, weights)
    misses = CRITICAL_MISSES if critical else USUAL_MISSES
    deny_below = min(_deny_below(held_out, present, weights, *misses), SUGGEST_FROM)
    stated = held_out >= state_from
    counts = (stated, stated & present, (held_out < deny_below) & present)
    said, right, missed = (int(count.sum()) for count in counts)
    return Thresholds(
        int(present.sum()), SUGGEST_FROM, state_from, deny_below, said, right, missed, critical
    )


def _finds_it(held_out: np.ndarray, present: np.ndarray) -> bool:
    """Whether the finding's cases rank above the other studies, by a one-sided rank-sum test."""
    cases, others = int(present.sum()), int((~present).sum())
    if min(cases, others) < _FEWEST_POSITIVES:
        return False
    ranks = pd.Series(held_out).rank().to_numpy()
    auc = (ranks[present].mean() - (cases + 1) / 2) / others
    return bool(auc - 0.5 > _Z_95 * np.sqrt((cases + others + 1) / (12 * cases * others)))


def _state_from(held_out: np.ndarray, present: np.ndarray, weights: np.ndarray) -> float:
    """Return the lowest threshold from which statements have been shown to be mostly right."""
    # Few thresholds are tried, as the best of many would pass by luck.
    for threshold in _STATE_FROM:
        stated = held_out >= threshold - _EVIDENCE_MARGIN
        if stated.sum() >= _FEWEST_STATEMENTS:
            wrong = stated.sum() * np.average(~present[stated], weights=weights[stated])
            if upper_bound(wrong, stated.sum(), _STATING_CONFIDENCE) < 0.5:
                return threshold
    return NEVER


def _deny_below(
    held_out: np.ndarray, present: np.ndarray, weights: np.ndarray, limit: float, confidence: float
) -> float:
    """Return the highest threshold whose miss rate is at most `limit`, with this confidence."""
    order = np.argsort(held_out, kind="stable")
    present, weights = present[order], weights[order]
    # A case below the threshold stands for as many in the pool as the studies there do on average.
    weight_below = (weights.cumsum() / np.arange(1, len(order) + 1))[present]
    cases = weights[present].sum() / weight_below
    missed = (weights[present].cumsum() - weights[present]) / weight_below
    holds = np.logical_and.accumulate(upper_bound(missed, cases, confidence) <= limit)
    return float(held_out[order][present][holds].max(initial=0.0))


def upper_bound(events: np.ndarray, trials: np.ndarray, confidence: float) -> np.ndarray:
    """Return Clopper and Pearson's one-sided bound on a rate. The counts need not be whole."""
    from scipy.special import betaincinv  # A bare GPU machine can import this package without it.

    return np.asarray(betaincinv(events + 1, np.maximum(trials - events, 1e-9), confidence))
