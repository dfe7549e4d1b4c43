"""The settings of a frozen image encoder."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Encoding:
    """The settings that decide an image's features."""

    encoder: str
    """A hub name or a folder."""
    depths: tuple[float, ...] = ()
    """The inner layers that are read, each as a share of the model's depth. With none, the last
    layer is read."""
    pixels: int | None = None
    """The side of the square that an image is resized to. None means the model's own."""
    grid: int = 0
    """The patches are averaged onto grid × grid cells."""
