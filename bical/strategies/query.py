"""What a strategy declares, what it is given, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from bical.errors import BicalError
from bical.strategies.ranking import highest


@dataclass(frozen=True)
class Needs:
    """The inputs that a strategy wants. The loop computes nothing else."""

    image_embeddings: bool = False
    neighbours: int = 0
    """How many nearest and furthest images it needs for each study."""
    image_encoder: str | None = None
    """The encoder for embeddings and neighbours. None means the run's `encoders.image`."""
    generations: bool = False
    """Generated reports for the candidates, and for their neighbours if those are needed."""
    text_embeddings: bool = False
    """Embeddings of the generated reports. This implies `generations`."""
    text_encoder: str | None = None
    """None means the run's `encoders.text`."""
    dropout_passes: int = 0
    log_probabilities: bool = False
    labelled: bool = False
    """The strategy needs labelled studies, so it cannot pick the first batch."""
    labelled_reports: bool = False
    labelled_findings: bool = False
    finding_probabilities: bool = False

    @property
    def image_encoding(self) -> bool:
        return self.image_embeddings or self.neighbours > 0

    @property
    def generating(self) -> bool:
        return self.generations or self.text_embeddings


@dataclass(frozen=True)
class Vectors:
    """Unit vectors by study id. Studies with the same text share a row of `values`."""

    rows: pd.Series
    values: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, vectors: np.ndarray) -> "Vectors":
        from bical.encoders.neighbours import unit

        return cls(pd.Series(np.arange(len(ids)), index=ids), unit(vectors))

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        """Return an array of shape (*ids.shape, D)."""
        rows = np.fromiter(map(self._row_of.__getitem__, np.ravel(ids)), np.intp)
        return self.values[rows.reshape(np.shape(ids))]

    @cached_property
    def _row_of(self) -> dict[Any, int]:
        return dict(zip(self.rows.index.tolist(), self.rows.tolist(), strict=True))


@dataclass(frozen=True)
class Neighbours:
    """Neighbours within the whole pool. The (N, k) arrays hold positions in `ids`."""

    ids: pd.Index
    nearest: np.ndarray
    furthest: np.ndarray

    def of(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of the nearest and of the furthest, each (len(ids), k)."""
        rows = self.ids.get_indexer(ids)
        return self._names[self.nearest[rows]], self._names[self.furthest[rows]]

    @cached_property
    def _names(self) -> np.ndarray:
        return self.ids.to_numpy()


class _Undeclared:
    def __getattr__(self, name: str) -> None:
        raise AttributeError(f"{name}: the strategy used an input that its Needs do not declare")

    def __getitem__(self, ids: object) -> None:
        raise KeyError("the strategy used an input that its Needs do not declare")


_UNDECLARED: Any = _Undeclared()


@dataclass(frozen=True)
class Query:
    """What a strategy is given in a round. Reading an input that was not declared is an error."""

    candidates: np.ndarray
    """Unlabelled ids, sorted."""
    labelled: np.ndarray
    size: int
    """How many to pick. Never more than there are candidates."""
    rng: np.random.Generator
    image_embeddings: Vectors = _UNDECLARED
    neighbours: Neighbours = _UNDECLARED
    generations: pd.DataFrame = _UNDECLARED
    """Indexed by id: `generated`, and `log_probability`, the mean over its tokens."""
    text_embeddings: Vectors = _UNDECLARED
    dropout_passes: pd.DataFrame = _UNDECLARED
    """As `generations`, with a row for each candidate and `pass`."""
    log_probabilities: Callable[[Sequence[str], str], Iterator[Any]] = _UNDECLARED
    """(ids, a labelled id): for each image in turn, the (tokens, vocabulary) log-probabilities
    of the next token at each place in the labelled study's report. Each is a NumPy array, or on a
    GPU a torch tensor that is still there, as copying it would take longer than computing it."""
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    """Every candidate's scores, by name, if the strategy leaves them here to be plotted."""
    labelled_reports: pd.Series = _UNDECLARED
    """The reports that have been bought so far, indexed by id."""
    labelled_findings: pd.DataFrame = _UNDECLARED
    """Their findings by the run's labeler, indexed by id: 1, 0, -1 (uncertain) or NaN."""
    finding_probabilities: pd.DataFrame = _UNDECLARED
    """The last round's model's probability of each finding, for the whole pool, indexed by id."""

    def pick_highest(self, scores: np.ndarray) -> pd.DataFrame:
        """Pick the batch from a score for each candidate. Ties are broken by the seed."""
        self.scores["score"] = np.asarray(scores)
        return highest(self.candidates, scores, self.size, self.rng)


class Strategy(Protocol):
    """A frozen dataclass whose fields are its parameters. Entry point: `bical.strategies`."""

    version: ClassVar[int]
    """Raise it when the same inputs give other picks, so that old runs refuse to mix."""

    @property
    def needs(self) -> Needs: ...

    def select(self, query: Query) -> pd.DataFrame:
        """Return `query.size` rows with `id` and `score`, and any columns of its own."""


def acquire(strategy: Strategy, query: Query) -> pd.DataFrame:
    """Run a strategy and check its picks, since it may come from another package."""
    picks = strategy.select(query)
    if not (
        {"id", "score"} <= set(picks.columns)
        and len(picks) == picks["id"].nunique() == query.size
        and set(picks["id"].tolist()) <= set(query.candidates)
        and picks["score"].notna().all()
    ):
        raise BicalError(
            f"The strategy {type(strategy).__name__} must return {query.size} distinct "
            "candidates, as a table with `id` and `score`, and no NaN score."
        )
    return picks.assign(tie=picks.get("tie", False)).reset_index(drop=True)
