"""The pretrained model and its LoRA adapter, and what can be told before it is downloaded."""

import gc
import logging
import re
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from bical.compute.models import ModelFiles, describe_model, find_model, quiet_transformers
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.generator.model_checks import ModelUse, Role, check_model
from bical.generator.vision_language.chat import Chat
from bical.generator.vision_language.inputs import CACHED_MODEL_TYPES
from bical.generator.vision_language.settings import VisionLanguageOptions, VisionLanguageSettings

log = logging.getLogger(__name__)

_LARGE_BYTES = 2**28
# A model that the hub does not describe is taken to be as large as LLaVA 1.5 7B.
_LARGE_IMAGE_FEATURES, _LARGE_WEIGHTS_A_RANK = 576 * 4096, 2_500_000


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


def model_use(options: VisionLanguageOptions) -> ModelUse:
    instead = "HuggingFaceTB/SmolVLM-256M-Instruct, or google/medgemma-4b-it on a GPU"
    role = Role("a vision-language model", instead, partial(_check, options))
    return ModelUse("vision_language.model", options.model, role, repr(options))


def check_settings(settings: VisionLanguageSettings, runtime: Runtime) -> None:
    options = settings.options
    require_peft()
    if runtime.precision == "fp16" or options.split_images or options.pixels:
        check_model(model_use(options))
        if files := _described(options):
            without_overflow(runtime, files)
            Chat(files.path, options).check_detail()


def disk_bytes(settings: VisionLanguageSettings, runtime: Runtime) -> tuple[int, int]:
    """Return the size of the adapter, and of the cached features of a study with two views."""
    options, features, weights = settings.options, _LARGE_IMAGE_FEATURES, _LARGE_WEIGHTS_A_RANK
    if files := _described(options):
        model, runtime = _without_weights(files), without_overflow(runtime, files)
        adapted = re.compile(adapted_layers(model, options.layers))
        layers = [layer for name, layer in model.named_modules() if adapted.fullmatch(name)]
        weights, features = sum(layer.in_features + layer.out_features for layer in layers), 0
        if model.config.model_type in CACHED_MODEL_TYPES:
            prompt = Chat(files.path, options).blank_prompt()["input_ids"]
            tokens = int((prompt == model.config.image_token_id).sum())
            features = tokens * model.config.get_text_config().hidden_size
    return 4 * options.rank * weights, min(options.images, 2) * features * runtime.dtype().itemsize


def _described(options: VisionLanguageOptions) -> ModelFiles | None:
    return find_model(options.model) or describe_model(options.model)


def _check(options: VisionLanguageOptions, files: ModelFiles, with_weights: bool) -> None:
    import transformers

    config = transformers.AutoConfig.from_pretrained(files.path)
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise BicalError(f"AutoModelForImageTextToText does not load a {config.model_type} model.")
    if config.is_encoder_decoder:
        raise BicalError("It is an encoder-decoder, and not a chat model.")
    Chat(files.path, options).blank_prompt(options.images)
    model = load_base(files.path, "auto") if with_weights else _without_weights(files)
    adapted_layers(model, options.layers)


def _without_weights(files: ModelFiles) -> Any:
    from transformers import AutoConfig, AutoModelForImageTextToText

    with torch.device("meta"):
        return AutoModelForImageTextToText.from_config(AutoConfig.from_pretrained(files.path))
