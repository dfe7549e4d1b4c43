"""The public encoders that were trained on chest X-rays: how to read each, and what it has seen.

Their size, mean and spread come from their own `preprocessor_config.json`, like any encoder's.
"""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bical.compute.models import image_processor_file

PHOTOGRAPH_DEPTHS = (0.33, 0.5, 0.67)
"""The late layers of a model that learnt from photographs describe objects, and not findings."""
CHEST_DEPTHS = (1.0,)
"""The publishers' examples all read the last layer."""

NIH, MIMIC, CHEXPERT, PADCHEST = "NIH ChestX-ray14", "MIMIC-CXR", "CheXpert", "PadChest"

# How each data set names its image files, up to the suffix.
_FILE_NAMES = {
    NIH: r"000[0-3]\d{4}_\d{3}",
    MIMIC: r"[0-9a-f]{8}(-[0-9a-f]{8}){4}",
    CHEXPERT: r"patient\d{5}.study\d+.view\d+_(frontal|lateral)",
    PADCHEST: r"\d{30,}_[\w-]{6,10}",
}


@dataclass(frozen=True)
class ChestEncoder:
    title: str
    name: str
    """Its name on the hub, without the publisher, the size or any punctuation."""
    seen: tuple[str, ...]
    """The public chest X-ray data sets that its publisher lists as training data."""
    model_type: str
    has_processor: Callable[[dict[str, Any]], bool]
    """Tells its image processor's settings from those of the model that it was trained from."""


CHEST_ENCODERS = (
    # From the model card of microsoft/rad-dino.
    ChestEncoder(
        "RAD-DINO",
        "raddino",
        (MIMIC, CHEXPERT, NIH, PADCHEST, "BRAX"),
        "dinov2",
        lambda processor: processor.get("image_mean") == [0.5307] * 3,
    ),
    # From the list of models in the README of CheXpert Plus, which has CheXpert's images.
    ChestEncoder(
        "Stanford's DINOv2 for X-rays",
        "dinov2basexray",
        (MIMIC, CHEXPERT, PADCHEST, "BIMCV", "CANDID-PTX"),
        "dinov2",
        lambda processor: processor.get("image_processor_type", "").startswith("Blip"),
    ),
    # From the model card of google/medsiglip-448.
    ChestEncoder(
        "MedSigLIP",
        "medsiglip",
        (MIMIC, "SLAKE", "figures from PubMed Central"),
        "siglip",
        lambda processor: processor.get("size") == {"height": 448, "width": 448},
    ),
)


def recognise(encoder: str) -> ChestEncoder | None:
    """Recognise a hub name or a folder by its name, or a renamed folder by its configuration."""
    name = re.sub(r"[\W_]", "", Path(encoder.partition("@")[0]).name.casefold())
    if named := next((known for known in CHEST_ENCODERS if known.name in name), None):
        return named
    folder = Path(encoder).expanduser()
    try:
        model_type = json.loads((folder / "config.json").read_bytes())["model_type"]
        processor = json.loads((image_processor_file(folder) or folder).read_bytes())
        processor = processor.get("image_processor", processor)
        alike = (known for known in CHEST_ENCODERS if model_type.startswith(known.model_type))
        return next((known for known in alike if known.has_processor(processor)), None)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None  # It is a hub name, or a broken folder that is refused when it is loaded.


def default_depths(encoder: str) -> tuple[float, ...]:
    """Return the layers to read if the user names none, each as a share of the model's depth."""
    return CHEST_DEPTHS if recognise(encoder) else PHOTOGRAPH_DEPTHS


def training_data_notes(encoder: str, images: Collection[str]) -> list[str]:
    """Warn that scores on these image files are too good if the encoder was trained on them.

    Files can be renamed, so a chest-trained encoder gets a note even if none is recognised.
    """
    if not (known := recognise(encoder)):
        return []
    for data_set in (name for name in known.seen if name in _FILE_NAMES):
        pattern = re.compile(rf"(?<![0-9a-z]){_FILE_NAMES[data_set]}\.\w+$")
        if count := sum(bool(pattern.search(path)) for path in images):
            return [
                f"{known.title} was trained on {data_set}, and {count:,} of these {len(images):,} "
                "images have that data set's file names. Its scores here are probably too good."
            ]
    return [
        f"{known.title} was trained on {', '.join(known.seen[:-1])} and {known.seen[-1]}. If your "
        "images come from one of those, its scores are probably too good."
    ]
