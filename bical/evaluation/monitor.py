"""Whether a model does worse on new studies than on a baseline, or their images have changed."""

import pandas as pd

from bical.evaluation.frozen import ANY, Outcomes, names_in, sample_of
from bical.evaluation.intervals import ALPHA, Estimate

DOUBTED = "doubted"

# Each metric's name for a person, and the signs of the changes that raise an alarm.
_PERFORMANCE = {
    "auc": ("AUC", (-1,)),
    "sensitivity": ("sensitivity", (-1,)),
    "specificity": ("specificity", (-1,)),
    "cases_denied": ("share of cases denied", (1,)),
}
_IMAGES = {
    DOUBTED: ("share of images unlike those that the model learnt from", (1,)),
    "mean_probability": ("mean probability of an abnormality", (-1, 1)),
}


def find_shifts(baseline: pd.DataFrame, recent: pd.DataFrame) -> list[str]:
    """Return a sentence for each shift between two tables of predictions.

    If nothing has changed, the chance of any sentence is below 1 in 20, by Bonferroni's rule.
    """
    tables = (baseline, recent)
    tests = [(ANY, metric) for metric in _IMAGES]
    for finding in (name for name in names_in(recent) if name in names_in(baseline)):
        if all(Outcomes.of(table, finding).has_enough(sample_of(table)) for table in tables):
            tests += [(finding, metric) for metric in _PERFORMANCE]
    shifts = []
    for finding, metric in tests:
        before, now = (estimate(table, finding, metric, ALPHA / len(tests)) for table in tables)
        (title, signs), change = (_PERFORMANCE | _IMAGES)[metric], now.minus(before)
        if change.excludes_zero and (1 if change.value > 0 else -1) in signs:
            subject = "The images have shifted: the" if metric in _IMAGES else f"{finding}: the"
            shifts.append(f"{subject} {title} went from {before.value:.2f} to {now.value:.2f}.")
    return shifts


def trend(periods: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the overall metrics of each table of predictions. The baseline is period 0."""
    rows = [
        (period, len(table), title, *estimate(table, ANY, metric))
        for period, table in enumerate(periods)
        for metric, (title, _) in (_PERFORMANCE | _IMAGES).items()
    ]
    return pd.DataFrame(rows, columns=["period", "studies", "metric", "value", "low", "high"])


def estimate(table: pd.DataFrame, finding: str, metric: str, alpha: float = ALPHA) -> Estimate:
    sample, outcomes = sample_of(table, alpha), Outcomes.of(table, finding)
    if metric == DOUBTED:
        return sample.mean(table[DOUBTED].to_numpy(), sample.weights > 0)
    return outcomes.estimate(metric, sample)
