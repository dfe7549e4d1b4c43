"""Uncertainty sampling (Settles 2009, section 3.1), for a model with a probability a finding.

Each finding is a question with two answers. No Finding is left out, as it follows from the others.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.strategies.query import Needs, Query


def probabilities_of(query: Query, ids: np.ndarray) -> np.ndarray:
    """Return (len(ids), findings), without No Finding."""
    table = query.finding_probabilities.drop(columns=NO_FINDING, errors="ignore")
    return np.asarray(table.loc[ids], np.float64)


@dataclass(frozen=True)
class Entropy:
    """The score is the entropy of a study's labels, in nats: the sum of its findings' entropies."""

    version: ClassVar[int] = 1
    needs: ClassVar[Needs] = Needs(finding_probabilities=True)

    def select(self, query: Query) -> pd.DataFrame:
        present = probabilities_of(query, query.candidates)
        answers = np.stack([present, 1 - present])
        return query.pick_highest(-(answers * np.log(answers.clip(1e-300))).sum((0, 2)))


@dataclass(frozen=True)
class Margin:
    """The score is 1 minus the smallest margin, p(likelier answer) − p(other), of any finding.

    That finding is the one in which the two likeliest sets of labels differ.
    """

    version: ClassVar[int] = 1
    needs: ClassVar[Needs] = Needs(finding_probabilities=True)

    def select(self, query: Query) -> pd.DataFrame:
        margins = np.abs(2 * probabilities_of(query, query.candidates) - 1)
        return query.pick_highest(1 - margins.min(1))
