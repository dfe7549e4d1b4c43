"""Loading Hugging Face encoders."""

from pathlib import Path
from typing import Any

import torch

from bical.compute.models import quiet_transformers
from bical.errors import BicalError


def load_pretrained(folder: Path) -> Any:
    """Load a model without its task head, and refuse a folder that lacks some of its weights."""
    from transformers import AutoModel

    quiet_transformers()
    try:
        model, loading = AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise BicalError(f"transformers cannot load the model in {folder}.", str(error)) from error
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise BicalError(f"The model in {folder} lacks weights, such as {missing[0]}.")
    if any("pooler" in key for key in loading["missing_keys"]):
        model.pooler = None
    return model.eval()


def load_backbone(folder: Path) -> Any:
    model = load_pretrained(folder)
    return getattr(model, "vision_model", model)
