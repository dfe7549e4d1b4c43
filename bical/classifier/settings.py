"""Every setting of the report classifier, and its recipes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.schema.layers import read_override, read_settings_file, validate
from bical.schema.section import Section
from bical.tracking.settings import TrackingSettings

Share = Annotated[float, Field(ge=0, lt=1)]


class TableSettings(Section):
    """How the table of labelled reports is read and split."""

    text_column: str = "text"
    """The column that holds the reports."""
    labels: tuple[str, ...] = ()
    """The columns to learn. Empty: those that hold only 1, 0, -1, yes, no or blanks."""
    positive: tuple[str, ...] = ()
    """Values that count as positive, and all others as negative. Empty: each value is a class."""
    blank: Literal["auto", "unknown", "class", "negative"] = "auto"
    """What an empty cell means. auto: a class in a table with CheXpert's codes, else unknown."""
    patient_column: str | None = None
    """Rows that share its value stay in one split. Empty: patient_id or subject_id, if there."""
    encoding: str = "utf-8-sig"
    """The table's encoding."""
    validation: float = Field(0.1, gt=0, lt=1)
    """The share of texts on which confidence is calibrated and a search is scored."""
    test: Share = 0.1
    """The share of texts kept for the evaluation. 0: it is made on the validation texts."""

    @model_validator(mode="after")
    def _leave_some(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on")
        return self


class ModelSettings(Section):
    """The encoder, and the head on top of it."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A hub name or a model folder."""
    max_tokens: int = Field(512, ge=8)
    """Longer reports are shortened, minor sections first. The encoder's own limit also holds."""
    head_layers: int = Field(1, ge=1, le=2)
    """Linear layers in the head."""
    head_reads: Literal["first-token", "every-token"] = "every-token"
    """every-token: the head scores each token, and a class gets a smooth maximum of the scores."""
    dropout: Share = 0.1
    """Dropout in the head."""
    encoder_dropout: bool = False
    """Also use the encoder's own dropout, which is slow on a CPU."""


class FineTuning(Section):
    """How the classifier is trained."""

    epochs: PositiveInt = 2
    """Passes over the training texts, after those of head_epochs."""
    min_steps: int = Field(300, ge=0)
    """A small table gets more epochs, up to 20, to reach this many steps."""
    batch: PositiveInt = 8
    """Texts in a step."""
    sampling: Literal["uniform", "rare-first"] = "rare-first"
    """rare-first: an epoch draws a text by 1 / sqrt(the share of its rarest class)."""
    unfreezing: Literal["head", "all", "gradual", "head-then-all"] = "all"
    """Which layers learn, and when."""
    head_epochs: PositiveInt = 1
    """head-then-all: the epochs of the head alone."""
    head_learning_rate: PositiveFloat | None = None
    """head-then-all: the rate of those epochs. Empty: learning_rate."""
    learning_rate: PositiveFloat = 2e-4
    """The highest rate of the encoder's top layer."""
    head_factor: PositiveFloat = 5
    """The head's rate, as a multiple of the top layer's."""
    layer_factor: float = Field(0.9, gt=0, le=1)
    """Each layer's rate, as a multiple of the rate of the layer above it."""
    schedule: Literal["constant", "triangular"] = "triangular"
    """triangular: from a tenth of the rate up to all of it, and back."""
    peak: float = Field(0.15, gt=0, lt=1)
    """The share of the steps after which a triangle turns."""
    final_decay: float = Field(0.1, ge=0, le=1)
    """Over the last fifth of the steps, the rate shrinks by this factor. 1: no final decay."""
    momentum: float = Field(0.9, ge=0.1, lt=1)
    """Adam's first beta."""
    momentum_schedule: Literal["constant", "triangular"] = "constant"
    """triangular: momentum falls by 0.1 until the peak, and rises back."""
    optimiser: Literal["adam", "adamw"] = "adamw"
    """Adam adds weight decay to the gradient; AdamW applies it directly."""
    weight_decay: float = Field(1e-5, ge=0)
    """Weight decay, on matrices only."""
    negative_weight: PositiveFloat = 1
    """The weight in the loss of negative and blank, or of the commonest named class."""
    class_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Weights in the loss by class, such as {uncertain: 2}. Other classes weigh 1."""


class SearchSettings(Section):
    """The search that `tune` makes."""

    trials: PositiveInt = 20
    """Trials in all, over every worker. Raise it to extend a search."""
    sampler: Literal["tpe", "grid"] = "tpe"
    """A tree-structured Parzen estimator, or every combination of the values in `space`."""
    halving: bool = True
    """Stop the worse half of the trials after 1, 2 and 4 epochs."""
    space: dict[str, Annotated[list[float | int | str], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Values to try, such as {learning_rate: [1e-4, 3e-4]}. Empty: the paper's ranges."""


class ClassifierSettings(Section):
    """A report classifier. The defaults are the recipe `small`."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the split, the head's first weights and the order of the batches."""
    defer: Share = 0.1
    """The share of validation reports, the most doubtful, that sets the threshold for review."""
    defer_by: Literal["expected-f1", "confidence"] = "expected-f1"
    """A report's doubt is what it is expected to cost macro F1, or 1 − its confidence."""
    show_reports: bool = False
    """Quote the misread reports in evaluation.html. Otherwise it gives only their rows."""
    table: TableSettings = TableSettings()
    model: ModelSettings = ModelSettings()
    training: FineTuning = FineTuning()
    search: SearchSettings = SearchSettings()
    tracking: TrackingSettings = TrackingSettings()
    runtime: Runtime = Runtime()


_PUBLISHED_MODEL = {"head_reads": "first-token", "encoder_dropout": True}
_PUBLISHED_TRAINING = {"min_steps": 0, "sampling": "uniform", "head_factor": 1, "layer_factor": 1}

RECIPES: dict[str, dict[str, Any]] = {
    "small": {},
    "radbert": {
        "model": _PUBLISHED_MODEL | {"encoder": "StanfordAIMI/RadBERT", "dropout": 0.4},
        "training": _PUBLISHED_TRAINING
        | {
            "unfreezing": "head-then-all",
            "head_learning_rate": 2.06e-5,
            "epochs": 3,
            "learning_rate": 6.29e-5,
            "peak": 0.25,
            "momentum": 0.8,
            "momentum_schedule": "triangular",
            "weight_decay": 8.1e-6,
            "negative_weight": 0.5,
        },
    },
    "chexbert": {
        "model": _PUBLISHED_MODEL | {"encoder": "google-bert/bert-base-uncased"},
        "training": _PUBLISHED_TRAINING
        | {
            "epochs": 8,
            "batch": 18,
            "learning_rate": 2e-5,
            "schedule": "constant",
            "final_decay": 1,
            "optimiser": "adam",
            "weight_decay": 0,
        },
    },
}


def resolve_classifier(
    recipe: str = "small", config: Path | None = None, overrides: Sequence[str] = (), **table: Any
) -> ClassifierSettings:
    """Later layers win: recipe, file, overrides, then those of `table` that are not empty."""
    if recipe not in RECIPES:
        raise BicalError(f"There is no recipe '{recipe}'. Choose from {', '.join(RECIPES)}.")
    layers = [
        RECIPES[recipe],
        read_settings_file(config) if config else {},
        *map(read_override, overrides),
    ]
    layers.append({"table": {key: value for key, value in table.items() if value}})
    return validate(ClassifierSettings, layers, "bical classifier settings")
