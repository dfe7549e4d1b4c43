"""What a generator must do, and what it may do. docs/extending.md shows how to add one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.encoders.settings import Encoding
from bical.errors import BicalError
from bical.generator.model_checks import ModelUse

PROBABILITY = "probability: "
"""Begins the name of each column of `generate` that holds the probability of a finding."""


def _no_labeler(texts: Sequence[str], strict: bool = False) -> pd.DataFrame:
    raise BicalError("This generator learns from findings, and it was given no labeler.")


@dataclass(frozen=True)
class Context:
    """What a generator is given besides its own settings."""

    runtime: Runtime
    seed: int = 0
    """The source of all its random numbers, so that a resumed run repeats."""
    label: Callable[..., pd.DataFrame] = _no_labeler
    """`label(texts)` gives a row a text and a column a finding, with 1, 0, -1 or NaN. With
    `strict=True`, No Finding is 1 only for a report that may be called normal, 0 for any other, and
    NaN for a text that the labeler cannot read."""
    pool: Callable[[], Studies] | None = None
    """Gives a random sample of the pool, labelled or not, and without its reports. The labelled
    studies are no such sample, as a strategy picked them."""


@dataclass(frozen=True)
class Traits:
    """What a generator reads, which a run must know before it builds one."""

    models: tuple[str, ...] = ()
    """Its pretrained models, which the run downloads first and fingerprints."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """The user's files that it learns from, by setting. A run knows each by its content."""
    uses_labeler: bool = False
    """It calls `Context.label`, so the labeler is part of the run's identity."""
    uses_whole_study: bool = False
    """It reads a study's further images or its indication, and not only the main image."""
    writes_untrained: bool = False
    """It can generate before any `fit`, so a strategy can use it to pick the first batch."""
    model_uses: tuple[ModelUse, ...] = ()
    """The job of each of `models`, so that one that cannot do it is refused before its weights
    are downloaded."""
    frozen_features: Encoding | None = None
    """The image features that it reads. The pass that embeds images for a strategy caches them."""
    has_dropout: bool = True
    model_bytes: int = 0
    trained_models: tuple[str, ...] = ()
    cache_bytes: int = 0


class Generator(Protocol):
    """Writes a report for a study.

    It may also have the optional methods that docs/extending.md lists, such as `embed` or `export`.
    Code that needs one asks `hasattr`, or `GeneratorPlan.require` before any long work.
    """

    version: ClassVar[int]
    """Raise it when the same inputs give other reports, so that old runs refuse to mix."""
    Settings: ClassVar[type]
    """A frozen dataclass. A field whose type is a section of the run's settings, such as
    `Training`, is given that section. The other fields come from `generator_parameters`."""

    def __init__(self, settings: Any, context: Context) -> None:
        """Make an untrained generator. This should be quick, and load no model."""

    @staticmethod
    def traits(settings: Any) -> Traits:
        """Describe the generator that these settings make, without downloading anything."""

    def fit(self, studies: Studies, reports: Sequence[str]) -> pd.DataFrame:
        """Train, from the present weights. Return a row a step, with `step` and `loss`."""

    def generate(self, studies: Studies) -> pd.DataFrame:
        """Return a row a study: `generated`, and `log_probability`, the mean over its tokens.

        A generator that predicts findings adds `findings`, their names joined by "; ", and may add
        a column `PROBABILITY + name` for each.
        """

    def save(self, folder: Path) -> None:
        """Write the trained model into an empty folder."""

    def load(self, folder: Path) -> None:
        """Take on the model that `save` wrote."""


@runtime_checkable
class ChecksModels(Protocol):
    @staticmethod
    def check_models(settings: Any) -> None:
        """Raise `BicalError` if a pretrained model is of the wrong kind, before the run starts."""


@runtime_checkable
class ChecksLibraries(Protocol):
    @staticmethod
    def check_libraries() -> None:
        """Raise `BicalError` if an optional library is missing, before anything is downloaded."""


@runtime_checkable
class DropoutPasses(Protocol):
    def generate_with_dropout(self, studies: Studies, passes: int, seed: int) -> pd.DataFrame:
        """As `generate`, with `passes` rows for each study in turn, numbered in `pass`."""


@runtime_checkable
class TokenProbabilities(Protocol):
    def log_probabilities(self, studies: Studies, report: str) -> Iterator[np.ndarray]:
        """Yield (tokens, vocabulary) for each study: the next token at each place in `report`."""


@runtime_checkable
class Embeds(Protocol):
    def embed(self, studies: Studies) -> np.ndarray:
        """Return (studies, width): each study as the generator's own encoder sees it."""


@runtime_checkable
class PredictsFindings(Protocol):
    def finding_probabilities(self, studies: Studies) -> pd.DataFrame:
        """Return a row a study and a column a finding, without writing any report."""


@runtime_checkable
class HeatMaps(Protocol):
    @property
    def findings(self) -> list[str]:
        """The findings that the maps are for."""

    def heat_maps(self, studies: Studies) -> np.ndarray:
        """Return (studies, findings, rows, columns): how far each part of the main image speaks
        for the finding (above 0) or against it."""


@runtime_checkable
class Familiarity(Protocol):
    def unfamiliarity(self, studies: Studies) -> np.ndarray:
        """Return (studies,). Above 1, the main image is unlike those that the model learnt from."""


@runtime_checkable
class Adapts(Protocol):
    def adapt(self, texts: Sequence[str], example: Studies) -> pd.DataFrame:
        """As `fit`, on text alone. `example` only shows what a study's input looks like."""
