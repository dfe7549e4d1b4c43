"""The limit on an image's size, and its grey levels: in 8 bits for models, whole for readers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

# A 43 cm detector at 100 µm gives 18 megapixels.
MAX_PIXELS = 80_000_000
TOO_MANY_PIXELS = f"too large, over {MAX_PIXELS // 10**6} megapixels"
FLAT_LEVELS = 20

DEPTHS = (8, 10, 12, 14, 16)
_OVERSHOOT = 0.1


class UnreadableError(Exception):
    """A file that gives no image. Its text is the reason, in a few words and with no path."""


@dataclass(frozen=True)
class DeepImage:
    """An image at its full bit depth, and how a viewer should first show it."""

    levels: np.ndarray
    """(rows, columns) of uint8 or uint16. Bone has higher levels than air."""
    window: tuple[float, float]
    """The levels at which `curve` starts and ends."""
    curve: list[int] = field(default_factory=lambda: [0, 255])
    """The greys to show at even steps across the window."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> "DeepImage":
        """Show 8 bits as they are, and deeper pixels from their darkest to their brightest."""
        if pixels.dtype == np.uint8:
            return cls(pixels, (0, 255))
        levels = to_levels(pixels)
        return cls(levels, (0, max(int(levels.max()), 1)))


def to_levels(pixels: np.ndarray) -> np.ndarray:
    """Shift grey levels to start at 0, as uint16. Floats and wider ranges are scaled to fit."""
    if pixels.dtype.kind != "f" and int(pixels.max()) - int(pixels.min()) < 2**16:
        return (pixels - pixels.min()).astype(np.uint16)  # A signed overflow wraps back here.
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    return np.rint((values - values.min()) * (65535 / (np.ptp(values) or 1))).astype(np.uint16)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(TOO_MANY_PIXELS)


def to_bytes(pixels: np.ndarray, depths: Sequence[int] = DEPTHS) -> np.ndarray:
    """Reduce grey levels of any type to uint8.

    Files seldom say how many of their 16 bits are in use, so that is taken to be the fewest of
    `depths` that hold the brightest pixel. Floats may also span 0 to 1, and may overshoot their
    range a little, as resizing makes them do. Anything else is stretched from its darkest to its
    brightest pixel.
    """
    is_float = pixels.dtype.kind == "f"
    if is_float:
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
    low, high = float(pixels.min()), float(pixels.max())
    slack = _OVERSHOOT if is_float else 0
    for bits in (1, *depths) if is_float else depths:
        white = 2**bits - 1
        fits = -slack * white <= low and high <= (1 + slack) * white
        if fits and (not is_float or high >= white / 4):
            if bits == 1:
                return from_shares(pixels)
            levels = np.clip(pixels, 0, white) if is_float else pixels
            return (levels.astype(np.uint16) >> (bits - 8)).astype(np.uint8)
    return from_shares((pixels.astype(np.float32) - low) / ((high - low) or 1))


def is_flat(grey: np.ndarray) -> bool:
    """Tell whether an 8-bit image is nearly all one grey, leaving aside its border and markers."""
    height, width = grey.shape
    top, left, step = height // 8, width // 8, max(1, min(height, width) // 128)
    inside = grey[top : height - top : step, left : width - left : step]
    darkest, brightest = np.percentile(inside, [2, 98])
    return bool(brightest - darkest < FLAT_LEVELS)


def from_shares(shares: np.ndarray) -> np.ndarray:
    """Convert grey levels from 0 (black) to 1 (white) to uint8."""
    return np.rint(np.clip(shares, 0, 1) * 255).astype(np.uint8)
