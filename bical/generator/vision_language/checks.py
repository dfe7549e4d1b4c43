"""What can be told about a vision-language model before its weights are downloaded."""

import re
from functools import partial
from typing import Any

import torch

from bical.compute.models import ModelFiles, describe_model, find_model
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.generator.model_checks import ModelUse, Role, check_model
from bical.generator.vision_language.chat import Chat
from bical.generator.vision_language.inputs import CACHED_MODEL_TYPES
from bical.generator.vision_language.network import (
    adapted_layers,
    load_base,
    require_peft,
    without_overflow,
)
from bical.generator.vision_language.settings import VisionLanguageOptions, VisionLanguageSettings

# A model that the hub does not describe is taken to be as large as LLaVA 1.5 7B.
_LARGE_IMAGE_FEATURES, _LARGE_WEIGHTS_A_RANK = 576 * 4096, 2_500_000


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
