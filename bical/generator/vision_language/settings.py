"""The settings of the vision-language generator."""

from dataclasses import dataclass, field

from bical.compute.options import option
from bical.generator.settings import Decoding, Training


@dataclass(frozen=True)
class VisionLanguageOptions:
    """The generator `vision-language`: a pretrained chat model, its prompt and its LoRA adapter."""

    model: str = option(
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "A model that AutoModelForImageTextToText loads, with a chat template: a hub name or a "
        "folder.",
    )
    instruction: str = option(
        "Write the radiology report for this chest X-ray study.",
        "What the model is asked, after the images and the indication.",
    )
    images: int = option(2, "Most images of a study that it is shown, the main one first.", ge=1)
    indication: bool = option(True, "Also give it a study's indication.")
    pixels: int | None = option(
        None,
        "Images are resized whole to this square. Empty: the model's size. A size that the "
        "model's processor would shrink again is refused.",
        ge=16,
        le=4096,
    )
    split_images: bool = option(
        False,
        "Also show the model tiles of each image, each at the cost of an image. SmolVLM can "
        "do this, and MedGemma and LLaVA 1.5 cannot.",
    )
    rank: int = option(16, "LoRA's rank.", ge=1)
    alpha: float = option(32.0, "LoRA's alpha. An update is scaled by alpha / rank.", gt=0)
    dropout: float = option(0.05, "LoRA's dropout.", ge=0, lt=1)
    layers: tuple[str, ...] = option(
        (), "The language model's linear layers to adapt, such as [q_proj, v_proj]. Empty: all."
    )


@dataclass(frozen=True)
class VisionLanguageSettings:
    """All the settings of this generator."""

    options: VisionLanguageOptions = field(default_factory=VisionLanguageOptions)
    training: Training = field(default_factory=Training)
    decoding: Decoding = field(default_factory=Decoding)
