"""Expected normalised sequence variance: the variance of p̄ over dropout passes.

Each pass decodes afresh (Wang et al. 2019, as the BiCAL paper uses it).
"""

from dataclasses import dataclass

import pandas as pd

from bical.strategies.ensp import ENSP, pass_probabilities
from bical.strategies.query import Query


@dataclass(frozen=True)
class ENSV(ENSP):
    def select(self, query: Query) -> pd.DataFrame:
        scores = pass_probabilities(query).var(axis=1)
        return query.pick_highest(scores)
