"""Intervals from a bootstrap over patients, so that a patient's studies stay together.

A *resampled* value is an array: the value observed, then its value in each bootstrap sample.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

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


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """Return the 95% percentile interval of a resampled value."""
    low, high = np.quantile(resampled[1:], [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)
