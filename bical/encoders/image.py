"""A frozen image encoder. Each image's features are computed once, and then cached."""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from bical.compute.array_cache import ArrayCache
from bical.compute.cache import digest, file_digests
from bical.compute.models import resolve_model
from bical.compute.runtime import Runtime, in_batches
from bical.data.studies import Studies, Study, StudyImage
from bical.encoders import chess
from bical.encoders.backbone import load_backbone
from bical.encoders.pixels import PIXELS_VERSION, Preprocessing
from bical.encoders.read_outs import drop_layers_after, layers_at, read_out
from bical.encoders.settings import Encoding
from bical.errors import BicalError

INNER_LAYERS_VERSION = 1
"""Part of the cache's key. Raise it when the same image gets other features from inner layers."""

_CPU_BATCH = 4  # Small batches stay in a core's cache.


class VisionModel(NamedTuple):
    """A model that has been found, but not loaded."""

    load: Callable[[], Any]
    fingerprint: str
    preprocessing: Preprocessing


class _UnreadableImagesError(Exception):
    def __init__(self, digests: set[str]) -> None:
        self.digests = digests


class ImageEncoder:
    """It finds its model when it is first used, and loads it only if the cache lacks an image."""

    def __init__(
        self,
        encoding: Encoding,
        runtime: Runtime,
        *,
        model: VisionModel | None = None,
        also: Encoding | None = None,
        needs_cache: bool = True,
        transient: bool = False,
    ) -> None:
        """`model` takes the place of the pretrained model that `encoding` names.

        If `also` reads inner layers of the same model, each pass caches those features too.
        Without `needs_cache`, features that the cache cannot store are kept in memory. If it is
        `transient`, none are stored.
        """
        self.encoding, self._runtime, self._transient = encoding, runtime, transient
        self._given, self._also, self._needs_cache = model, also, needs_cache

    @classmethod
    def pretrained(
        cls, name: str, runtime: Runtime, grid: int = 0, also: Encoding | None = None
    ) -> Self:
        """Read the last layer of the model with this hub name or folder."""
        return cls(Encoding(name, grid=grid), runtime, also=also)

    @classmethod
    def chess(cls, checkpoint: Path, runtime: Runtime) -> Self:
        fingerprint = file_digests([checkpoint])[0]
        model = VisionModel(lambda: chess.load_chess(checkpoint), fingerprint, chess.PREPROCESSING)
        return cls(Encoding(str(checkpoint)), runtime, model=model)

    @cached_property
    def model(self) -> VisionModel:
        if self._given:
            return self._given
        files = resolve_model(self.encoding.encoder)
        own = Preprocessing.of_model(files.path)
        preprocessing = replace(own, size=self.encoding.pixels or own.size)
        return VisionModel(lambda: load_backbone(files.path), files.fingerprint, preprocessing)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.model.preprocessing

    def prepare(self, studies: Studies, optional: Collection[str] = ()) -> int:
        """Encode the main images that the cache lacks, and return how many that was."""

        def read(rows: list[int]) -> tuple[Studies, np.ndarray]:
            return studies[rows], self._read(studies[rows], optional)

        return self.cache.fill(studies.cache_keys, self._compute, "Encoding images", read)

    def features(self, studies: Studies) -> np.ndarray:
        """Return the features of each study's main image. `read_out` gives their shape."""
        self.prepare(studies)
        return self.cache.get(studies.cache_keys)

    def embed(self, studies: Studies) -> np.ndarray:
        """Return (N, width): the last layer's summary of each study's main image."""
        self.prepare(studies)
        keys = studies.cache_keys
        chunks = (keys[start : start + 1024] for start in range(0, len(keys), 1024))
        return np.concatenate([self.cache.get(chunk)[:, 0].copy() for chunk in chunks])

    def encode(
        self, images: Iterable[StudyImage], optional: Collection[str] = ()
    ) -> dict[str, np.ndarray]:
        """Return the features of any images, by digest.

        An image that cannot be read is an error, unless its digest is `optional`: it is left out.
        """
        studies = self.readable(images, optional)
        return dict(zip(studies.digests, self.cache.get(studies.cache_keys), strict=True))

    def readable(self, images: Iterable[StudyImage], optional: Collection[str]) -> Studies:
        """Encode the images as `encode` does, and return a study for each that could be read."""
        wanted = {image.digest: Study((image,)) for image in images}
        while True:
            studies = Studies(tuple(wanted.values()))
            try:
                self.prepare(studies, optional)
                return studies
            except _UnreadableImagesError as error:
                wanted = {key: study for key, study in wanted.items() if key not in error.digests}

    def measure(self, studies: Studies) -> tuple[float, int]:
        """Encode one batch a core, without the cache. Return an image's seconds and bytes."""
        on_gpu = self._runtime.torch_device().type == "cuda"
        count = self._runtime.inference_batch if on_gpu else _CPU_BATCH * torch.get_num_threads()
        some = studies[:count]
        self._compute((some[:1], self._read(some[:1], ())))  # This loads the model.
        start = time.perf_counter()
        features = self._compute((some, self._read(some, ())))
        return (time.perf_counter() - start) / len(some), features[0].nbytes

    def _read(self, studies: Studies, optional: Collection[str]) -> np.ndarray:
        def is_unreadable(study: Study) -> bool:
            try:
                self.preprocessing.read(Studies((study,)))
            except (BicalError, OSError):
                return True
            return False

        try:
            return self.preprocessing.read(studies)
        except (BicalError, OSError):
            pairs = zip(studies.digests, studies, strict=True)
            if unreadable := {key for key, one in pairs if key in optional and is_unreadable(one)}:
                raise _UnreadableImagesError(unreadable) from None
            raise

    def _compute(self, shard: tuple[Studies, np.ndarray]) -> np.ndarray:
        (studies, pixels), backbone, other = shard, self._backbone, self._sharing_the_pass
        encodings = [self.encoding, other.encoding] if other else [self.encoding]

        def encode(rows: slice) -> list[np.ndarray]:
            batch = torch.from_numpy(pixels[rows]).to(backbone.device)
            with torch.no_grad():
                inputs = self.preprocessing.normalise(batch).to(backbone.dtype)
                return [part.cpu().numpy() for part in read_out(backbone, inputs, encodings)]

        batches = _run_batches(encode, len(pixels), self._runtime)
        features = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        if other:
            other.cache.fill(studies.cache_keys, features[1].__getitem__, "Encoding images")
        return features[0]

    @cached_property
    def _sharing_the_pass(self) -> "ImageEncoder | None":
        if not (self._also and self._also.depths and self._also.encoder == self.encoding.encoder):
            return None
        other = ImageEncoder(self._also, self._runtime, needs_cache=self._needs_cache)
        return other if other.preprocessing == self.preprocessing else None

    @cached_property
    def _backbone(self) -> Any:
        backbone = self.model.load()
        if self.encoding.depths:
            drop_layers_after(backbone, max(layers_at(backbone, self.encoding.depths)))
        return backbone.to(self._runtime.torch_device(), self._runtime.encoder_dtype())

    @cached_property
    def cache(self) -> ArrayCache:
        return ArrayCache(self.cache_name, self._needs_cache, self._transient)

    @cached_property
    def cache_name(self) -> str:
        """It identifies everything that the features depend on."""
        inputs = (self.model.fingerprint, self.preprocessing, PIXELS_VERSION)
        depths, grid = self.encoding.depths, self.encoding.grid
        dtype = self._runtime.encoder_dtype()
        if depths:
            return f"patch-features-{digest(*inputs, (depths, grid, dtype, INNER_LAYERS_VERSION))}"
        precision = [] if dtype == torch.float32 else ["bf16"]
        return f"image-features-{digest(*inputs, grid, *precision)}"


def _run_batches(
    encode: Callable[[slice], list[np.ndarray]], count: int, runtime: Runtime
) -> list[list[np.ndarray]]:
    """Call `encode` on slices of `range(count)`."""
    if runtime.torch_device().type == "cuda":
        return list(in_batches(count, runtime.inference_batch, encode))
    slices = [slice(start, start + _CPU_BATCH) for start in range(0, count, _CPU_BATCH)]
    return runtime.on_each_core(encode, slices)
