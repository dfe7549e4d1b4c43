"""What the encoder-decoder is built from, and how it is guided. The defaults are `small`."""

from dataclasses import dataclass, field

from bical.compute.options import option
from bical.generator.settings import Decoding, Training


@dataclass(frozen=True)
class Architecture:
    """The report model."""

    kind: str = option(
        "encoder-decoder", "encoder-decoder, composed, vision-language, or one of your own."
    )
    encoder: str = option("facebook/dinov2-small", "Image encoder: a hub name or a folder.")
    freeze_encoder: bool = option(True, "Compute the encoder's features once, and train the rest.")
    grid: int = option(4, "A frozen encoder's patches are pooled to grid × grid.", ge=1, le=16)
    decoder: str | None = option(None, "A GPT-2 model. Empty: a new one, of the size below.")
    layers: int = option(2, "Layers of a new decoder.", ge=1)
    width: int = option(128, "Width of a new decoder, a multiple of its heads.", ge=1)
    heads: int = option(4, "Attention heads of a new decoder.", ge=1)
    vocabulary: int = option(2000, "Most tokens in a new decoder's byte-level BPE.", ge=257)
    dropout: float = option(0.1, "The decoder's dropout.", ge=0, lt=1)

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")


@dataclass(frozen=True)
class Guidance:
    """Predicting findings from the image, and telling the decoder to write them."""

    enabled: bool = option(False, "The run's labeler then becomes part of its identity.")
    strength: float = option(1.5, "How hard predicted findings push. 1 is as in training.", gt=0)


@dataclass(frozen=True)
class Recipe:
    """All the settings of this generator."""

    architecture: Architecture = Architecture()
    training: Training = field(default_factory=Training)
    decoding: Decoding = field(default_factory=Decoding)
    guidance: Guidance = Guidance()
