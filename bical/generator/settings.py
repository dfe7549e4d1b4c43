"""The settings of every generator that trains a network and writes a token at a time."""

from dataclasses import astuple, dataclass
from typing import Literal

from bical.compute.options import option


@dataclass(frozen=True)
class Training:
    """Fine-tuning in one round, with a fresh AdamW."""

    epochs: int = option(16, "Passes over everything labelled, each round.", ge=1)
    batch: int = option(16, "Studies in one optimiser step, over all ranks.", ge=1)
    group_by_length: bool = option(True, "Batch reports of like length, which pads less.")
    learning_rate: float = option(2e-3, "The peak learning rate.", gt=0)
    weight_decay: float = option(0.01, "AdamW's weight decay, on matrices only.", ge=0)
    warmup_steps: int = option(20, "Steps over which the learning rate rises from zero.", ge=0)
    schedule: Literal["cosine", "constant"] = option("cosine", "The rate after warm-up.")
    clip_norm: float = option(1.0, "Largest gradient norm.", gt=0)
    max_tokens: int = option(256, "Longer reports are cut to this for training.", ge=2, le=1023)


@dataclass(frozen=True)
class Decoding:
    """Writing a report."""

    max_new_tokens: int = option(100, "Longest report.", ge=1, le=1023)
    beams: int = option(1, "1 is greedy. Dropout passes are always greedy.", ge=1, le=32)
    no_repeat_ngram: int = option(0, "Never repeat this many tokens in a row. 0 is off.", ge=0)

    def options(self) -> dict[str, int]:
        """Return these settings under the names that transformers' `generate` gives them."""
        names = ("max_new_tokens", "num_beams", "no_repeat_ngram_size")
        return dict(zip(names, astuple(self), strict=True))
