"""Turning image files into a model's input."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bical.compute.array_cache import ArrayCache
from bical.compute.cache import file_digests
from bical.compute.models import image_processor_file
from bical.data import load_image
from bical.data.studies import Studies
from bical.errors import BicalError

# Part of every cache key. Raise it when `read` gives other pixels for a JPEG or PNG file.
PIXELS_VERSION = 2


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized to a square: a centre crop would cut the apices and bases off."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of_model(cls, folder: Path) -> "Preprocessing":
        """Read the size, mean and spread from a model folder's image processor."""
        if not (file := image_processor_file(folder)):
            raise BicalError(f"{folder} is not an image model: it has no preprocessor_config.json.")
        config = json.loads(file.read_bytes())
        config = config.get("image_processor", config)
        size = config.get("crop_size") or config.get("size") or 224
        if isinstance(size, dict):
            size = size.get("height") or size.get("shortest_edge") or size["longest_edge"]
        halves = [0.5] * 3
        return cls(
            size, tuple(config.get("image_mean", halves)), tuple(config.get("image_std", halves))
        )

    def read(self, images: Studies) -> np.ndarray:
        """Return each study's main image, as (N, size, size) uint8."""
        # Otherwise the new content would be cached under the old content's digest.
        if tuple(file_digests(images.paths)) != images.digests:
            raise BicalError("An image has changed since the run began. Start the run again.")

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return np.stack(list(pool.map(self.read_one, images.paths)))

    def read_one(self, path: str) -> np.ndarray:
        return np.asarray(load_image(path).resize((self.size,) * 2, Image.Resampling.BICUBIC))

    def normalise(self, pixels: torch.Tensor) -> torch.Tensor:
        """Turn (N, size, size) uint8 into (N, channels, size, size) float."""
        moments = torch.tensor([self.mean, self.std]).to(pixels.device, non_blocking=True)
        mean, std = moments[:, :, None, None]
        return (pixels[:, None] / 255 - mean) / std


class Pixels:
    """Resized images, cached because decoding a film costs more than a GPU's pass over it."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self.preprocessing = preprocessing
        self._cache = ArrayCache(f"pixels-{preprocessing.size}-v{PIXELS_VERSION}")

    def prepare(self, images: Studies) -> int:
        return self._cache.fill(
            images.cache_keys, lambda rows: self.preprocessing.read(images[rows]), "Resizing images"
        )

    def features(self, images: Studies) -> np.ndarray:
        self.prepare(images)
        return self._cache.get(images.cache_keys)
