"""What a generator must do, and what it may do. docs/extending.md shows how to add one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pandas as pd

from bical.compute.runtime import Runtime
from bical.data.studies import Studies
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
