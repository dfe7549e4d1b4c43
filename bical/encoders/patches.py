"""The earlier names, until their users have moved to image.py and read_outs.py."""

from typing import Any

from bical.encoders.image import ImageEncoder
from bical.encoders.read_outs import (  # noqa: F401
    Encoding,
    drop_layers_after,
    every_layer,
    patch_grids,
    pool_layers,
)


class PatchEncoder(ImageEncoder):
    def __init__(self, encoding: Encoding, runtime: Any, cached: bool = True) -> None:
        super().__init__(encoding, runtime, needs_cache=cached)

    def check(self) -> None:
        pass
