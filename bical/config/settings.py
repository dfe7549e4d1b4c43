"""Every setting of an experiment. A preset chooses the generator, and changes a few others."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from bical.compute.runtime import Runtime
from bical.config.scoring import ReportSettings, ScoringSettings
from bical.data.settings import DataSettings
from bical.encoders.table import is_table
from bical.generator.composed.settings import ComposedOptions
from bical.generator.encoder_decoder.settings import Architecture, Guidance
from bical.generator.settings import Decoding, Training
from bical.generator.vision_language.settings import VisionLanguageOptions
from bical.labelers.settings import LabelerSettings
from bical.schema.section import AbsolutePath, Section
from bical.tracking.settings import TrackingSettings

if TYPE_CHECKING:
    from bical.strategies import Needs


GENERATOR_SECTIONS = (
    "generator",
    "training",
    "decoding",
    "guidance",
    "composed",
    "vision_language",
)
"""The sections of `Settings` that a generator can take as its own settings."""


def _check_name(name: str) -> str:
    # Names become folders, also on file systems that ignore case.
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,59}", name):
        raise ValueError(
            "a strategy's name is up to 60 lower-case letters, digits, '.', '_' or '-'"
        )
    return name


StrategyName = Annotated[str, AfterValidator(_check_name)]


class Variant(Section):
    """A strategy under a name of its own. Its other keys are that kind's parameters."""

    model_config = ConfigDict(extra="allow")

    kind: str | None = None
    """The kind of strategy. Empty: the same as the name."""


class EncoderSettings(Section):
    """The frozen encoders that strategies use."""

    image: str = "facebook/dinov2-small"
    """A hub name, a model folder, a Parquet table of embeddings, `chess` or `generator`."""
    text: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A hub name or a model folder."""
    by_sentence: bool = True
    """With `composed`, whose reports share few sentences, a report is the mean of its sentences."""
    chess: AbsolutePath | None = None
    """The CheSS checkpoint, which you download."""


class StartSettings(Section):
    """What the model knows before the first round."""

    model: AbsolutePath | None = None
    """A model folder of an earlier run, in place of a new generator."""
    corpus: AbsolutePath | None = None
    """A table of texts that the decoder reads first, without images."""
    corpus_column: str = "text"
    """The corpus's column of text."""
    corpus_epochs: int = Field(1, ge=1)
    """Passes over the corpus."""


@dataclass(frozen=True)
class FullTune:
    """The parameters of the ceiling: one round on the whole pool."""

    epochs: Annotated[int, Field(ge=1)] | None = None


class Settings(Section):
    """An experiment."""

    strategies: tuple[StrategyName, ...] = Field(("random", "bical"), min_length=1)
    """The strategies to compare: kinds, names from `variants`, or full-tune."""
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field((0, 1, 2), min_length=1)
    """Each strategy runs once with each seed."""
    rounds: int = Field(10, ge=1, le=999)
    """Rounds of selecting, training and scoring. Unless set, fewer where the pool is small."""
    batch: int = Field(100, ge=1)
    """Labels bought in each round. Unless set, fewer where the pool is small."""
    first_batch: Literal["random", "strategy"] = "random"
    """random: the same for all strategies of a seed. strategy: picked with the untrained model."""
    continue_training: bool = False
    """Each round goes on from the last round's model, rather than starting afresh."""
    candidates: Annotated[int, Field(ge=1)] | None = None
    """Strategies choose from a fresh sample of this many studies a round. Empty: the whole pool."""
    keep_models: bool = False
    """Keep every round's model, not only the first and the last."""
    variants: dict[StrategyName, Variant] = Field(default_factory=dict)
    """Strategies with parameters, by name."""
    data: DataSettings = DataSettings()
    encoders: EncoderSettings = EncoderSettings()
    generator: Architecture = Architecture()
    generator_parameters: dict[str, Any] = Field(default_factory=dict)
    """The settings of a generator from another package."""
    start: StartSettings = StartSettings()
    training: Training = Training()
    decoding: Decoding = Decoding()
    guidance: Guidance = Guidance()
    composed: ComposedOptions = ComposedOptions()
    vision_language: VisionLanguageOptions = VisionLanguageOptions()
    scoring: ScoringSettings = ScoringSettings()
    labeler: LabelerSettings = LabelerSettings()
    report: ReportSettings = ReportSettings()
    tracking: TrackingSettings = TrackingSettings()
    runtime: Runtime = Runtime()

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for name, values in (("strategies", self.strategies), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{name} lists one twice")
        if self.candidates and self.candidates < self.batch:
            raise ValueError("candidates must be at least batch")
        return self

    @property
    def has_drafting_model(self) -> bool:
        """Whether drafts come from a second, slower model than the one that a round fits."""
        is_wanted = self.generator.kind == "composed" and self.composed.patch_network == "drafts"
        return is_wanted and not is_table(self.composed.encoder)

    def image_encoder(self, needs: "Needs") -> str:
        return needs.image_encoder or self.encoders.image

    def text_encoder(self, needs: "Needs") -> str:
        return needs.text_encoder or self.encoders.text
