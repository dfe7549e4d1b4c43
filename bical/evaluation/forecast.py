"""What more labels would add to clinical macro F1, and what they would cost in readers' time.

The score is taken to rise by the same amount each time that the labels double, and that line is
fitted to the curve's latest points. The range allows for three errors:

- which patients are in the test sample, from the bootstrap;
- the luck of training, which moves the score more the more labels are added;
- any scatter of the points about the line that the test sample does not explain.

There is no verdict, because a "yes" was followed by a gain no more often than a "cannot tell".
benchmarks/forecast.py measures how often the range holds the true gain.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bical.evaluation.model import Evaluation, unbeaten_controls

FORECAST_METRIC = "clinical_macro_f1"
COVERAGE = 0.8
FEWEST_MODELS = 3
# With fewer, a bootstrap's interval is too narrow to be trusted.
FEWEST_PATIENTS = 20
# The standard deviation of the true gain from one doubling, about its expected value. It was
# chosen on trials of the composed generator on IU X-Ray, so that the range holds its coverage.
LUCK = 0.025
ASSUMED_MINUTES = 2.0
"""A reader's time for one report, where none has been timed."""

# A curve flattens, so points with fewer than this share of the labels say little of its end.
_RECENT = 1 / 8

Curve = Mapping[int, np.ndarray]
"""Resampled scores, by the number of labels."""


class Gain(NamedTuple):
    """A change in the score, with a range that should hold it in `COVERAGE` of cases."""

    expected: float
    low: float
    high: float


def why_no_forecast(models: int, latest: Sequence[Evaluation]) -> str:
    """Say why a curve allows no forecast, or return "". `latest` has each trial's last model."""
    if models < FEWEST_MODELS:
        return f"A forecast needs {FEWEST_MODELS} scored models, and the curve has {models}."
    if (patients := min(trial.patients for trial in latest)) < FEWEST_PATIENTS:
        return f"A forecast needs test reports of {FEWEST_PATIENTS} patients, and has {patients}."
    if unbeaten_controls(latest, FORECAST_METRIC):
        return (
            "There is no forecast, because the latest model does not score above its controls. A "
            "curve can stay level for a few hundred reports before it starts to rise."
        )
    return ""


def forecast(curves: Sequence[Curve], batch: int, minutes: float = ASSUMED_MINUTES) -> pd.DataFrame:
    """Forecast one more batch, and twice the labels, as means over curves that end together.

    The columns are n_labelled, more, expected, low, high, and hours at `minutes` a report.
    """
    labels, rows = max(curves[0]), []
    for more in dict.fromkeys([batch, labels]):
        gain = Gain(*np.mean([forecast_gain(curve, more) for curve in curves], axis=0))
        rows.append({"n_labelled": labels, "more": more, **gain._asdict()})
    return pd.DataFrame(rows).assign(hours=lambda table: table["more"] * minutes / 60)


def forecast_gain(curve: Curve, more: int, luck: float = LUCK) -> Gain:
    """Return the gain from `more` labels, on all patients like those of the test sample."""
    labels = np.array(sorted(curve))
    labels = labels[labels >= min(_RECENT * labels[-1], labels[-FEWEST_MODELS])]
    scores = np.array([curve[n] for n in labels])

    doublings = np.log2(labels) - np.log2(labels).mean()
    weights = doublings / (doublings @ doublings)
    slopes = weights @ scores
    residuals = scores - scores.mean(axis=0) - np.outer(doublings, slopes)
    unexplained = np.sum(residuals[:, 0] ** 2 - residuals[:, 1:].var(axis=1))
    scatter_variance = max(unexplained, 0) / (len(labels) - 2)
    slope_variance = slopes[1:].var() + scatter_variance * (weights @ weights)

    ahead = np.log2(1 + more / labels[-1])
    error = np.sqrt(ahead**2 * slope_variance + ahead * luck**2 + scatter_variance)
    reach = special.ndtri((1 + COVERAGE) / 2) * error
    limits = -scores[-1, 0], 1 - scores[-1, 0]  # The score stays between 0 and 1.
    expected = np.clip(ahead * slopes[0], *limits)
    return Gain(*np.clip([expected, expected - reach, expected + reach], *limits).tolist())
