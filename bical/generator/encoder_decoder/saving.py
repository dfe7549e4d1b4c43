"""A model's folder. A round's model and an export are both what `save_pretrained` writes."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from bical.compute.models import quiet_transformers
from bical.compute.records import RecordFormat
from bical.encoders.pixels import Preprocessing
from bical.errors import DamagedError

ROUND_RECORD = RecordFormat("generator", "generator.json", [lambda old: old | {"in_parts": True}])
"""It holds `steps`, and `frozen`: the `encoder` and `fingerprint` of a model that is not copied.
Version 1 kept the network in parts, which migrations.py reads."""


class Saved(NamedTuple):
    network: Any
    tokenizer: Any
    preprocessing: Preprocessing | None
    """It is None where the network holds no vision model."""


def write(saved: Saved, folder: Path) -> None:
    from transformers import ViTImageProcessorPil

    saved.network.save_pretrained(folder)
    saved.tokenizer.save_pretrained(folder)
    if pixels := saved.preprocessing:
        ViTImageProcessorPil(
            size={"height": pixels.size, "width": pixels.size},
            resample=3,  # bicubic
            image_mean=list(pixels.mean),
            image_std=list(pixels.std),
        ).save_pretrained(folder)


def read(folder: Path) -> Saved:
    """The network is a `BicalModel` or a stock `VisionEncoderDecoderModel`. No code is run."""
    from transformers import PreTrainedConfig, PreTrainedTokenizerFast, VisionEncoderDecoderModel

    from bical.generator.encoder_decoder.modeling_bical import BicalModel

    quiet_transformers()
    damaged = f"The model in {folder} is damaged. Restore it from a backup, or export it again."
    try:
        config, _ = PreTrainedConfig.get_config_dict(folder)
        kind = BicalModel if config["model_type"] == "bical" else VisionEncoderDecoderModel
        network, found = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        pixels = Preprocessing.of_model(folder) if config.get("vision", True) else None
    except Exception as error:  # transformers and safetensors each have errors of their own
        raise DamagedError(damaged, str(error)) from None
    if found["missing_keys"]:
        raise DamagedError(damaged, f"It lacks {min(found['missing_keys'])}.")
    # Nothing else would notice a guide with such weights: it would just predict no finding.
    if any(weights.isnan().any() for weights in network.state_dict().values()):
        raise DamagedError(damaged, "Some of its weights are NaN.")
    return Saved(network, tokenizer, pixels)
