"""Seek the findings of which the fewest examples have been bought.

In a mostly normal pool, a random batch holds few examples of any rare finding. This strategy asks
the last round's model where they probably are. A study scores

    the sum over findings of  probability / (examples + 2),

where `examples` counts the labelled studies that have the finding, plus those that the batch is
expected to hold so far. So each pick makes its own findings worth less to the next.

A share of each batch is drawn uniformly, before any other pick. Those studies are a fair sample of
the candidates, from which rates can be estimated, and they turn up what the model cannot see yet.

DIRECT (Nuggehalli et al., arXiv:2312.09196) and GALAXY (Zhang et al. 2022) also seek balanced
classes, but need labels that arrive during a round. Readers here return a whole batch at once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.compute.options import option
from bical.data.findings import NO_FINDING
from bical.errors import BicalError
from bical.strategies.greedy import GreedyPicks
from bical.strategies.query import Needs, Query

RANDOM = "random"
"""The `reason` of a pick that was drawn uniformly. That of any other is the name of a finding."""

# Without these, a finding that was never seen, and so cannot be predicted, would take every pick.
_PRIOR_EXAMPLES = 2
# Scores are compared to six decimals, which is too coarse for a rare finding with many examples.
_PER_THOUSAND = 1000


@dataclass(frozen=True)
class Findings:
    aim: tuple[str, ...] | str = option(
        (), "The findings to seek, as a list or with commas. Empty: all that the labeler knows."
    )
    random_share: float = option(0.1, "The share of each batch to draw at random.", ge=0, le=1)

    version: ClassVar[int] = 1
    needs: ClassVar[Needs] = Needs(
        labelled=True, labelled_findings=True, finding_probabilities=True
    )

    def __post_init__(self) -> None:
        if isinstance(self.aim, str):
            names = (name.strip() for name in self.aim.split(","))
            object.__setattr__(self, "aim", tuple(filter(None, names)))

    def check_findings(self, known: Iterable[str]) -> None:
        """Refuse an `aim` that names anything else than these findings."""
        self._sought(known)

    def select(self, query: Query) -> pd.DataFrame:
        """Also gives `reason`, and the model's `probability` of the finding that it names."""
        batch, sought = self._empty_batch(query), self._sought(query.finding_probabilities.columns)
        probabilities = query.finding_probabilities.loc[batch.ids, sought].to_numpy(np.float64)
        examples = (query.labelled_findings[sought] == 1).sum().to_numpy(np.float64)
        # Rounding at random keeps the share right on average, even in batches of one.
        random_picks = int(self.random_share * query.size + query.rng.random())
        reasons, chances = [], []
        for number in range(query.size):
            worth = _PER_THOUSAND / (examples + _PRIOR_EXAMPLES)
            if number < random_picks:
                row = batch.take(np.zeros(len(batch.ids)))
                reasons.append(RANDOM)
                chances.append(np.nan)
            else:
                row = batch.take(probabilities @ worth)
                finding = (probabilities[row] * worth).argmax()
                reasons.append(sought[finding])
                chances.append(probabilities[row, finding])
            examples = examples + probabilities[row]
        picks = batch.picks()
        picks["tie"] &= picks.index >= random_picks
        return picks.assign(reason=pd.Categorical(reasons, [RANDOM, *sought]), probability=chances)

    def _empty_batch(self, query: Query) -> GreedyPicks:
        return GreedyPicks(query)

    def _sought(self, known: Iterable[str]) -> list[str]:
        """The findings to seek, in the labeler's spelling and order."""
        choices = {_spelling(name): name for name in known if name != NO_FINDING}
        if unknown := [name for name in self.aim if _spelling(name) not in choices]:
            raise BicalError(
                f"The strategy cannot aim at {unknown[0]!r}. "
                f"Choose from {', '.join(choices.values())}."
            )
        wanted = {_spelling(name) for name in self.aim} or set(choices)
        return [name for spelling, name in choices.items() if spelling in wanted]


def _spelling(name: str) -> str:
    """The same for `Pleural Effusion`, `pleural_effusion` and `pleural-effusion`."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
