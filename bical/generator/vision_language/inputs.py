"""The model's inputs for a batch of studies, with its frozen vision model's work cached."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np
import torch
from PIL import Image

from bical.compute.array_cache import ArrayCache
from bical.compute.cache import Memo, digest
from bical.compute.runtime import Runtime, in_batches
from bical.data.studies import Studies, Study, StudyImage
from bical.encoders.pixels import PIXELS_VERSION, Preprocessing
from bical.errors import BicalError
from bical.generator.checked import require_finite
from bical.generator.vision_language.chat import Chat
from bical.generator.vision_language.settings import VisionLanguageOptions

FEATURES_VERSION = 1
"""Part of the cache's key. Raise it when the same image gets other features."""

CACHED_MODEL_TYPES: dict[str, Callable] = {"gemma3": torch.stack, "idefics3": list, "llava": list}
"""The models that are known to take an image's features in place of its pixels, and how each takes
those of several images. Any other model runs its vision model on every pass."""

_FEATURES = "image_features"
_GPU_IMAGES = 8


class Inputs:
    """`fingerprint` identifies the model's files, and `needs_cache` is as in `ImageEncoder`."""

    def __init__(
        self,
        model: Any,
        chat: Chat,
        options: VisionLanguageOptions,
        runtime: Runtime,
        fingerprint: str,
        needs_cache: bool,
    ) -> None:
        self._model, self._chat, self._options, self._runtime = model, chat, options, runtime
        self._resizing = Preprocessing(chat.pixels, (), ())
        self._cache = None
        if model.config.model_type in CACHED_MODEL_TYPES:
            layout = (chat.pixels, options.split_images, runtime.dtype(), FEATURES_VERSION)
            key = digest(fingerprint, PIXELS_VERSION, layout)
            self._cache = ArrayCache(f"vision-language-features-{key}", needs_cache)

    def prepare(self, studies: Studies) -> Studies:
        """Return the studies as the model is shown them, and cache the features of their images."""
        further = [image for study in studies for image in study.images[1:]]
        readable = self._readable(further if self._options.images > 1 else [])
        shown = Studies(tuple(self._shown(study, readable) for study in studies))
        if self._cache:
            images = [image for study in shown for image in study.images]
            self._cache.fill(
                [image.cache_key for image in images],
                lambda rows: self._encode([images[row] for row in rows]),
                "Encoding images",
            )
        return shown

    def read(self, studies: Studies) -> dict[str, Any]:
        """Return the prompts of studies that `prepare` gave, on the CPU."""
        if not self._cache:
            return self._chat.prompts(list(studies), [self._pictures(s.images) for s in studies])
        # Images of one size all get the same tokens, so the files need not be read again.
        blank = Image.new("RGB", (self._chat.pixels,) * 2)
        inputs = self._chat.prompts(list(studies), [[blank] * len(s.images) for s in studies])
        inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
        keys = [image.cache_key for study in studies for image in study.images]
        return inputs | {_FEATURES: torch.from_numpy(self._cache.get(keys))}

    def to_device(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return the model's keyword arguments."""
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        def move(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            dtype = self._model.dtype if value.is_floating_point() else None
            return value.to(self._model.device, dtype, non_blocking=True)

        moved = {name: move(value) for name, value in inputs.items() if name != _FEATURES}
        if _FEATURES in inputs:
            each = move(inputs[_FEATURES].view(self._model.dtype)).unbind()
            features = CACHED_MODEL_TYPES[self._model.config.model_type](each)
            moved["mm_encoder_outputs"] = {
                "image": BaseModelOutputWithPooling(pooler_output=features)
            }
        return moved

    def _shown(self, study: Study, readable: set[str]) -> Study:
        """A further image that cannot be read counts as absent."""
        main, *further = study.images
        images = (main, *(image for image in further if image.cache_key in readable))
        indication = study.indication if self._options.indication else ""
        return Study(images[: self._options.images], indication)

    def _readable(self, images: list[StudyImage]) -> set[str]:
        """Return the cache keys of those that can be read. Each is decoded once to find out."""
        memo = Memo("readable-images")
        known = memo.get(image.cache_key for image in images)
        for image in images:
            if image.cache_key not in known:
                with suppress(BicalError, OSError):
                    self._pictures([image])
                    known[image.cache_key] = "readable"
        memo.put(known)
        return set(known)

    def _pictures(self, images: Sequence[StudyImage]) -> list[Image.Image]:
        pixels = self._resizing.read(Studies(tuple(Study((image,)) for image in images)))
        return [Image.fromarray(grey).convert("RGB") for grey in pixels]

    @torch.no_grad()
    def _encode(self, images: list[StudyImage]) -> np.ndarray:
        """Return (images, tokens, bytes). They are stored as bytes since NumPy has no bf16."""
        encoder = self._model.base_model.get_image_features

        def encode(rows: slice) -> torch.Tensor:
            pictures = [[picture] for picture in self._pictures(images[rows])]
            studies = [Study((image,)) for image in images[rows]]
            inputs = self.to_device(self._chat.prompts(studies, pictures))
            taken = {name: inputs[name] for name in signature(encoder).parameters if name in inputs}
            features = torch.cat(list(encoder(**taken, return_dict=True).pooler_output))
            require_finite(float(features.abs().max()))
            features = features.reshape(len(pictures), -1, features.shape[-1])
            return features.to(self._model.dtype).cpu().contiguous().view(torch.uint8)

        size = 1 if self._model.device.type == "cpu" else _GPU_IMAGES
        return torch.cat(list(in_batches(len(images), size, encode))).numpy()
