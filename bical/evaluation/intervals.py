"""Intervals that keep a patient's studies together.

The bootstrap suits any score of a large sample. A *resampled* value is an array: the value
observed, then its value in each bootstrap sample. `Sample` has formulas for shares and AUCs, which
hold where the bootstrap fails: with few cases, or with no error at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

ALPHA = 0.05
RESAMPLES = 500


def patient_weights(
    patients: Sequence[str], rng: np.random.Generator, resamples: int = RESAMPLES
) -> np.ndarray:
    """Return how often each study counts, with shape (1 + resamples, studies). Row 0 is ones."""
    patient, distinct = pd.factorize(pd.Series(patients), sort=True)
    count = len(distinct)
    drawn = rng.multinomial(count, np.full(count, 1 / count), size=resamples)
    return np.vstack([np.ones(len(patient)), drawn[:, patient]])


def interval(resampled: np.ndarray, alpha: float = ALPHA) -> tuple[float, float]:
    """Return the percentile interval of a resampled value, which is 95% by default."""
    low, high = np.quantile(resampled[1:], [alpha / 2, 1 - alpha / 2])
    return float(low), float(high)


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference of two independent estimates, by Newcombe's method."""
        gap = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return Estimate(gap, gap - below, gap + above)

    @property
    def excludes_zero(self) -> bool:
        return bool(self.low > 0 or self.high < 0)


@dataclass(frozen=True)
class Sample:
    """Studies with their patients and sampling weights. Every array has a value for each study.

    Clopper and Pearson's bound is that of a sample with one more case, which went the other way.
    Here that case is a whole patient, as heavy as any that the sample might have missed, and the
    variance is taken between patients. With one study a patient and equal weights, the result is
    Clopper and Pearson's exactly.
    """

    patients: np.ndarray
    """Whole numbers from 0."""
    weights: np.ndarray
    alpha: float = ALPHA
    """Each bound is wrong with at most half of this chance."""

    def count_patients(self, among: np.ndarray) -> int:
        return int(np.count_nonzero(self._totals(among)))

    def mean(self, values: np.ndarray, among: np.ndarray) -> Estimate:
        """Estimate the mean of values from 0 to 1, such as a share, over the studies `among`."""
        if not among.any():
            return Estimate()
        mean = np.average(values[among], weights=self.weights[among])
        return self._estimate(mean, self._residuals(values - mean, among), among, 1)

    def mean_difference(self, first: np.ndarray, second: np.ndarray, among: np.ndarray) -> Estimate:
        """Estimate the mean of `first - second`, where each has values from 0 to 1."""
        return Estimate(*(2 * end - 1 for end in self.mean((1.0 + first - second) / 2, among)))

    def auc(self, scores: np.ndarray, cases: np.ndarray, others: np.ndarray) -> Estimate:
        if not (cases.any() and others.any()):
            return Estimate()
        # A whole case at the very end of the ranking would be far too cautious, so take half.
        return self._estimate(
            *self._auc(scores, cases, others), min(cases, others, key=np.sum), 0.5
        )

    def auc_difference(
        self, first: np.ndarray, second: np.ndarray, cases: np.ndarray, others: np.ndarray
    ) -> Estimate:
        """Compare two models' scores of the same studies, by DeLong's method."""
        count = min(self.count_patients(cases), self.count_patients(others))
        if count < 2:
            return Estimate()
        (one, its), (other, theirs) = (self._auc(own, cases, others) for own in (first, second))
        error = np.linalg.norm(its - theirs) * np.sqrt(count / (count - 1))
        margin = stdtrit(count - 1, 1 - self.alpha / 2) * error
        return Estimate(one - other, max(one - other - margin, -1), min(one - other + margin, 1))

    @cached_property
    def _heaviest(self) -> float:
        return float(self.weights.max())

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.patients, self.weights * values)

    def _residuals(self, deviations: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Return how far each patient moves a mean. Their squares add up to its variance."""
        return np.asarray(self._totals(deviations * among) / self.weights[among].sum())

    def _auc(
        self, scores: np.ndarray, cases: np.ndarray, others: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the AUC and its residuals. A tie counts as half."""
        _, level = np.unique(scores, return_inverse=True)

        def share_below(side: np.ndarray) -> np.ndarray:
            at = np.bincount(level, self.weights * side)
            return np.asarray((at.cumsum() - at / 2)[level] / at.sum())

        of_cases, of_others = share_below(others), 1 - share_below(cases)
        auc = float(np.average(of_cases, weights=self.weights * cases))
        return auc, self._residuals(of_cases - auc, cases) + self._residuals(
            of_others - auc, others
        )

    def _estimate(
        self, value: float, residuals: np.ndarray, among: np.ndarray, unseen: float
    ) -> Estimate:
        """Add `unseen` patients at 0, and then at 1, and match a beta distribution to each."""
        totals, value = self._totals(among), float(np.clip(value, 0, 1))
        total = totals.sum()
        extra = unseen * max(self._heaviest, totals @ totals / total)
        share, ends = extra / (total + extra), []
        for end, quantile in ((0, self.alpha / 2), (1, 1 - self.alpha / 2)):
            mean = value + share * (end - value)
            moves = (1 - share) * (residuals + (value - mean) * totals / total)
            variance = moves @ moves + (share * (end - mean)) ** 2 / unseen
            if abs(value - end) < 1e-12:
                ends.append(float(end))
            else:
                size = mean * (1 - mean) / variance
                ends.append(float(betaincinv(mean * size, (1 - mean) * size, quantile)))
        return Estimate(value, min(ends[0], value), max(ends[1], value))
