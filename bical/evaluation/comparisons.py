"""Is a strategy better than the baseline? Paired by seed, with noise from seeds and patients.

All trials use the same bootstrap samples of patients, so differences between them stay paired.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from bical.evaluation.intervals import ALPHA

Curves = Mapping[int, Mapping[int, np.ndarray]]
"""Resampled values by seed, then by the number of labels."""


@dataclass(frozen=True)
class Difference:
    """A mean paired difference. With one seed, its interval and p-value are NaN."""

    mean: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


@dataclass(frozen=True)
class Comparison:
    seeds: tuple[int, ...]
    budgets: tuple[int, ...]
    """The numbers of labels at which both sides have a value, in all of `seeds`."""
    area: Difference
    """In the area under the curve, divided by the curve's width: its mean height."""
    last: Difference
    labels_to_match: int | None
    """Labels that the strategy needs to reach the baseline's last score, if it does."""
    baseline_labels_to_match: int
    labels_interval: tuple[int | None, int | None]
    """Where it is first not clearly worse than that score, and from where it stays clearly better.
    None: not within the budget, or there is one seed."""


def paired_difference(differences: np.ndarray) -> Difference:
    """The interval and p-value of resampled differences, of shape (seeds, 1 + resamples).

    The half-width is √((t · seed error)² + (z · patient error)²). Each error keeps its own
    quantile (Banerjee's interval), which holds the level whichever of them is the larger.
    Pooling their degrees of freedom does not, with so few seeds.
    """
    seeds = len(differences)
    mean = float(differences[:, 0].mean())
    if seeds < 2:
        return Difference(mean)
    seed_error = differences[:, 0].std(ddof=1) / np.sqrt(seeds)
    patient_error = differences[:, 1:].mean(axis=0).std(ddof=1)

    def half_width(alpha: float) -> float:
        t, z = special.stdtrit(seeds - 1, alpha / 2), special.ndtri(alpha / 2)
        return float(np.hypot(t * seed_error, z * patient_error))

    smallest = 1e-12
    if abs(mean) <= smallest:
        p = 1.0
    elif half_width(smallest) <= abs(mean):
        p = smallest
    else:
        p = optimize.brentq(lambda alpha: half_width(alpha) - abs(mean), smallest, 1)
    return Difference(mean, mean - half_width(ALPHA), mean + half_width(ALPHA), p)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjusted p-values. A NaN stays so, and does not count as a test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def compare(
    strategy: Curves, baseline: Curves, shared: Collection[int] = (), lower_is_better: bool = False
) -> Comparison | None:
    """Compare on the seeds and budgets that both sides have, or None if there are none.

    At the budgets in `shared`, both sides are the same model, so those alone are not enough.
    """
    seeds, budgets = _largest_block(strategy, baseline, shared)
    if not seeds:
        return None
    ours, theirs = (
        np.array([[curves[seed][budget] for budget in budgets] for seed in seeds])
        for curves in (strategy, baseline)
    )
    gaps = ours - theirs
    if len(budgets) == 1:
        areas = gaps[:, 0]
    else:
        areas = np.trapezoid(gaps, budgets, axis=1) / (budgets[-1] - budgets[0])
    sign = -1 if lower_is_better else 1
    target = sign * theirs[:, :, 0].mean(axis=0)[-1]
    ours_reached, theirs_reached = (
        [
            n
            for n, mean in zip(budgets, side[:, :, 0].mean(axis=0), strict=True)
            if sign * mean >= target
        ]
        for side in (ours, theirs)
    )
    shortfalls = [paired_difference(sign * (at - theirs[:, -1])) for at in ours.swapaxes(0, 1)]
    possible = [n for n, gap in zip(budgets, shortfalls, strict=True) if gap.high >= 0]
    certain = [n for at, n in enumerate(budgets) if all(gap.low >= 0 for gap in shortfalls[at:])]
    return Comparison(
        seeds,
        budgets,
        paired_difference(areas),
        paired_difference(gaps[:, -1]),
        min(ours_reached, default=None),
        min(theirs_reached),
        (min(possible, default=None), min(certain, default=None)),
    )


def _largest_block(
    strategy: Curves, baseline: Curves, shared: Collection[int]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The largest block of seeds × budgets that both sides have. Prefer two or more seeds."""
    both = {
        seed: strategy[seed].keys() & baseline[seed].keys()
        for seed in sorted(strategy.keys() & baseline.keys())
    }
    blocks = [
        (tuple(seed for seed in both if both[seed] >= budgets), tuple(sorted(budgets)))
        for budgets in both.values()
        if budgets - set(shared)
    ]
    return max(
        blocks,
        key=lambda block: (len(block[0]) > 1, len(block[0]) * len(block[1]), len(block[0])),
        default=((), ()),
    )
