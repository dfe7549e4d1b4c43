"""Loading the pretrained model, and adding a LoRA adapter to its language model."""

import gc
import logging
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from bical.compute.models import ModelFiles, quiet_transformers
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.generator.vision_language.settings import VisionLanguageOptions

log = logging.getLogger(__name__)

_LARGE_BYTES = 2**28


def require_peft() -> None:
    if not find_spec("peft"):
        raise BicalError(
            'The generator vision-language needs peft. Run `pip install ".[vision-language]"` in '
            "bical's checkout."
        )


def without_overflow(runtime: Runtime, files: ModelFiles) -> Runtime:
    """Keep Gemma 3 out of fp16, where its activations overflow and it writes nothing."""
    if runtime.dtype() != torch.float16 or not files.config["model_type"].startswith("gemma3"):
        return runtime
    if runtime.precision == "fp16":
        raise BicalError(
            f"{files.name} is a Gemma 3 model, which overflows in fp16 and then writes empty "
            "reports. Set runtime.precision to bf16 or fp32."
        )
    log.warning("%s runs in fp32, as this GPU has no bf16 and Gemma 3 overflows fp16", files.name)
    return replace(runtime, precision="fp32")


def load_base(folder: Path, dtype: torch.dtype | str) -> Any:
    """The model is never trained, so it can be held in 16 bits."""
    from transformers import AutoModelForImageTextToText, GenerationConfig

    quiet_transformers()
    if sum(file.stat().st_size for file in folder.iterdir()) > _LARGE_BYTES:
        gc.collect()  # An earlier step's copy may still hold most of the memory.
    model, loading = AutoModelForImageTextToText.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    if loading["missing_keys"]:
        raise BicalError(f"The model lacks weights, such as {min(loading['missing_keys'])}.")
    # Its makers' sampling and penalties would otherwise override the run's `decoding`.
    model.generation_config = GenerationConfig()
    return model


def adapted_layers(model: Any, wanted: tuple[str, ...]) -> str:
    """Return a pattern for the names of the linear layers that LoRA adapts."""
    language, head = model.get_decoder(), model.get_output_embeddings()
    if language is model:
        raise BicalError("transformers cannot tell its language model from its vision model.")
    prefix = next(name for name, module in model.named_modules() if module is language)
    found = {
        name.rpartition(".")[2]
        for name, module in language.named_modules()
        if isinstance(module, torch.nn.Linear) and module is not head
    }
    if unknown := set(wanted) - found:
        raise BicalError(
            f"It has no layer {min(unknown)}. Choose vision_language.layers from "
            f"{', '.join(sorted(found))}."
        )
    return rf"{re.escape(prefix)}\.(.*\.)?({'|'.join(sorted(wanted or found))})"


def add_adapter(model: Any, options: VisionLanguageOptions) -> Any:
    """Return a `PeftModel`, which is the same as `model` until it is trained."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        r=options.rank,
        lora_alpha=options.alpha,
        lora_dropout=options.dropout,
        target_modules=adapted_layers(model, options.layers),
    )
    return get_peft_model(model, config)
