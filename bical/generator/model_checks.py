"""Refusing a pretrained model that cannot do its job, in a generator or for a strategy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from inspect import signature
from typing import Any

from bical.compute.cache import Memo, digest, file_digests
from bical.compute.models import (
    ModelFiles,
    describe_model,
    find_model,
    load_tokenizer,
    quiet_transformers,
)
from bical.compute.runtime import seeded
from bical.encoders.settings import Encoding
from bical.errors import BicalError

# transformers leaves these optional, and some models or their processors need one.
_LIBRARIES = ("timm", "torchvision", "sentencepiece", "tiktoken", "num2words")


@dataclass(frozen=True)
class Role:
    """A job for a pretrained model."""

    name: str
    """Such as "an image encoder"."""
    instead: str
    """Models that can do it."""
    check: Callable[[ModelFiles, bool], None]
    """Raises if the model cannot. Its second argument says whether the weights are there yet."""


@dataclass(frozen=True)
class ModelUse:
    """A model that a run needs, with the setting that names it."""

    setting: str
    model: str
    role: Role
    conditions: str = ""
    """The other settings that the check depends on."""
    features: Encoding | None = None
    """What is read of a frozen image encoder. A strategy's pass over the images caches it too."""


def check_model(use: ModelUse) -> None:
    """Load a model that is on this machine, once. Of any other, fetch and check all but weights.

    A model that the hub does not offer passes. It is refused when it is to be downloaded.
    """
    try:
        if files := find_model(use.model):
            _check_once(use, files)
        elif files := describe_model(use.model):
            _check(use.role, files, False)
    except Exception as error:  # A model that cannot be loaded raises errors of almost any type.
        raise BicalError(
            f"{use.model} cannot be {use.role.name}. {_cause(error)} Set {use.setting} to another "
            f"model, such as {use.role.instead}.",
            error.details if isinstance(error, BicalError) else str(error),
        ) from error


def _check_once(use: ModelUse, files: ModelFiles) -> None:
    content = file_digests([*files.files, *files.chat_files])
    key = digest(use.role.name, use.conditions, content, version("transformers"))
    if not (passed := Memo("model-checks")).get([key]):
        _check(use.role, files, True)
        passed.put({key: "passed"})


def _check(role: Role, files: ModelFiles, with_weights: bool) -> None:
    from transformers import CONFIG_MAPPING

    quiet_transformers()
    config = files.config
    if "pretrained_cfg" in config:
        raise BicalError("It is a timm model, and bical reads only transformers' own.")
    if (kind := config.get("model_type")) and kind not in CONFIG_MAPPING:
        if "auto_map" in config:
            raise BicalError("It needs code from its repository, which bical does not run.")
        raise BicalError(f"transformers {version('transformers')} does not know the type {kind}.")
    with seeded(0):  # A check must not use up the caller's random numbers.
        role.check(files, with_weights)


def _cause(error: Exception) -> str:
    if isinstance(error, BicalError):
        return str(error)
    text = " ".join(str(error).split())
    for library in _LIBRARIES:
        if library in text.lower() and not find_spec(library):
            return f"It needs the package {library}, which is not installed."
    return f"transformers cannot load it ({text[:200].rstrip('.') or type(error).__name__})."


def _encoder(files: ModelFiles, with_weights: bool) -> Any:
    """Without its weights, a model is built on torch's meta device, which takes no memory."""
    import torch
    from transformers import AutoConfig, AutoModel

    from bical.encoders.backbone import load_pretrained

    config = AutoConfig.from_pretrained(files.path, trust_remote_code=False)
    if with_weights:
        return load_pretrained(files.path)
    with torch.device("meta"):
        return AutoModel.from_config(config, trust_remote_code=False)


def _check_image_encoder(encoding: Encoding, files: ModelFiles, with_weights: bool) -> None:
    import torch

    from bical.encoders.pixels import Preprocessing
    from bical.encoders.read_outs import read_out

    model = _encoder(files, with_weights)
    backbone = getattr(model, "vision_model", model)
    if "pixel_values" not in signature(backbone.forward).parameters:
        raise BicalError("It is not an image model.")
    preprocessing = Preprocessing.of_model(files.path)
    if with_weights:
        size = encoding.pixels or preprocessing.size
        try:
            with torch.no_grad():
                read_out(backbone, preprocessing.normalise(torch.zeros(1, size, size)), [encoding])
        except (ValueError, TypeError, RuntimeError, AttributeError) as error:
            problem = f"It gives no patch features for an image of {size} pixels."
            raise BicalError(problem, str(error)) from error


def _check_text_encoder(files: ModelFiles, with_weights: bool) -> None:
    import torch

    if "vocab_size" not in files.config:
        raise BicalError("It is not a text model.")
    model, tokenizer = _encoder(files, with_weights), load_tokenizer(files.path)
    if model.config.is_encoder_decoder:
        raise BicalError("It is an encoder-decoder, which gives no embedding of a text alone.")
    if with_weights:
        tokens = torch.tensor(tokenizer(["The lungs are clear."])["input_ids"])
        with torch.no_grad():
            model(input_ids=tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state.mean()


def image_encoder_use(setting: str, encoding: Encoding) -> ModelUse:
    """Describe the image encoder that `setting` names, and the features that it must give."""
    instead = "facebook/dinov2-small or microsoft/resnet-18"
    role = Role("an image encoder", instead, partial(_check_image_encoder, encoding))
    conditions = repr((encoding.depths, encoding.pixels))
    return ModelUse(setting, encoding.encoder, role, conditions, encoding)


TEXT_ENCODER = Role("a text encoder", "sentence-transformers/all-MiniLM-L6-v2", _check_text_encoder)
