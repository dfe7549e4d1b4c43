"""Decode a DICOM image as a viewer shows it: upright, windowed, and with bones bright."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np
import pydicom
from PIL import Image, ImageDraw
from pydicom import uid
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array

from bical.data.io.pixels import (
    DEPTHS,
    DeepImage,
    UnreadableError,
    check_size,
    from_shares,
    is_flat,
    to_bytes,
    to_levels,
)
from bical.data.view_detection import view_scores

_CURVE_POINTS = 1024


class _Window(NamedTuple):
    """A window or a lookup table (PS3.3, C.11.2), and the rescaled values that it spans."""

    to_grey: Callable[[np.ndarray], np.ndarray]
    low: float
    high: float


class _Film:
    """A file's pixels, and the choices about how to show them. Both decoders use the same."""

    def __init__(self, file: BinaryIO) -> None:
        self.dataset = dataset = _read(file)
        pixels = pixel_array(dataset, decoding_plugin=_choose_decoder(dataset))
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, dataset)
        if pixels.ndim == 3:  # Colour has no rescale, window or padding.
            pixels = np.asarray(Image.fromarray(to_bytes(pixels)).convert("L"))
            dataset = pydicom.Dataset()
        self.hidden = _padding(pixels, dataset) | _shuttered(self.dataset)
        if self.hidden.any() and not self.hidden.all():  # They must not decide the range.
            pixels = np.where(self.hidden, pixels[~self.hidden].min(), pixels)

        self.slope, self.intercept = 1.0, 0.0
        if table := _table(dataset, "ModalityLUTSequence", pixels):
            pixels = _look_up(*table, pixels)
        else:
            self.slope = next(iter(_numbers(dataset, "RescaleSlope")), 1) or 1
            self.intercept = next(iter(_numbers(dataset, "RescaleIntercept")), 0)
        self.pixels = pixels

        step = max(1, min(pixels.shape) // 512)
        sample, hidden = pixels[::step, ::step], self.hidden[::step, ::step]
        values = self.rescaled(sample)
        windows = (w for w in _windows(dataset, values) if not _misses(w.to_grey(values), hidden))
        self.window = next(windows, None)
        self.inverted = dataset.get("PhotometricInterpretation") == "MONOCHROME1"
        self.turn = _turn(self.dataset)

        shape = dataset.get("PresentationLUTShape")
        conflict = shape == ("IDENTITY" if self.inverted else "INVERSE")
        if conflict or self.turn is not np.asarray:
            self._let_pixels_decide(self.grey(sample), hidden, conflict)

    def _let_pixels_decide(self, grey: np.ndarray, hidden: np.ndarray, may_invert: bool) -> None:
        """Overrule doubtful tags if the image then looks much more like an upright chest."""
        likeness = {}
        for invert in (False, True) if may_invert else (False,):
            picture = np.where(hidden, 0, 255 - grey if invert else grey)
            for turn in (self.turn, np.asarray):
                likeness[invert, turn] = sum(view_scores(Image.fromarray(turn(picture))))
        enough = max(0.5, likeness[False, self.turn] + 0.3)
        for (invert, turn), score in likeness.items():
            if score > enough:
                self.inverted, self.turn = self.inverted != invert, turn
                return

    def rescaled(self, pixels: np.ndarray) -> np.ndarray:
        return pixels.astype(np.float32) * self.slope + self.intercept

    def grey(self, pixels: np.ndarray) -> np.ndarray:
        if self.window:
            grey = self.window.to_grey(self.rescaled(pixels))
        else:
            # Files that store 16 bits say nothing of how many they use.
            stored = max(8, self.dataset.BitsStored)
            grey = to_bytes(pixels, sorted({*DEPTHS, *((13, 15) if stored >= 16 else (stored,))}))
            grey = 255 - grey if self.slope < 0 else grey
        return 255 - grey if self.inverted else grey

    def as_shown(self, levels: np.ndarray) -> np.ndarray:
        """Black out what is hidden, make the pixels square, and turn the image upright."""
        levels = np.where(self.hidden, 0, levels)
        if (ratio := _aspect_ratio(self.dataset)) != 1:
            rows, columns = levels.shape
            size = round(columns * max(1, 1 / ratio)), round(rows * max(1, ratio))
            check_size(*size)
            resized = Image.fromarray(levels.astype(np.float32)).resize(
                size, Image.Resampling.BILINEAR
            )
            levels = np.rint(np.asarray(resized)).astype(levels.dtype)
        return np.ascontiguousarray(self.turn(levels))


def decode_dicom(file: BinaryIO) -> Image.Image:
    film = _Film(file)
    return Image.fromarray(film.as_shown(film.grey(film.pixels)))


def decode_deep_dicom(file: BinaryIO) -> DeepImage:
    """Keep every stored level. The file's window or lookup table says how they are first shown."""
    film = _Film(file)
    if film.pixels.dtype == np.uint8 and not film.window:
        return DeepImage.of(film.as_shown(film.grey(film.pixels)))
    levels = to_levels(film.pixels)
    top = max(int(levels.max()), 1)
    levels = top - levels if film.slope < 0 else levels
    low, high, curve = 0.0, float(top), np.array([0, 255])
    if window := film.window:
        ends = film.rescaled(np.array([film.pixels.min(), film.pixels.max()]))
        darkest, per_level = float(ends.min()), float(np.ptp(ends)) / top or 1
        low, high = ((end - darkest) / per_level for end in (window.low, window.high))
        curve = window.to_grey(np.linspace(window.low, window.high, _CURVE_POINTS))
    if film.inverted:
        levels, low, high, curve = top - levels, top - high, top - low, 255 - curve[::-1]
    return DeepImage(film.as_shown(levels), (low, high), curve.tolist())


def _read(file: BinaryIO) -> pydicom.Dataset:
    dataset = pydicom.dcmread(file, force=True)
    if "PixelData" not in dataset:
        raise UnreadableError("a DICOM file that holds no image, or is cut off")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise UnreadableError("a DICOM file of several frames")
    check_size(dataset.Columns, dataset.Rows)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return dataset


def _choose_decoder(dataset: pydicom.Dataset) -> str:
    """Name the plug-in that should decode the pixels, or return "" to let pydicom choose."""
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        decoder = None
    plugins = decoder.available_plugins if decoder else ()
    twelve_bit_jpeg = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
    if twelve_bit_jpeg and "pylibjpeg" not in plugins:
        raise UnreadableError(
            "a 12-bit JPEG, whose decoder is missing or fails to import "
            "(pip install pylibjpeg pylibjpeg-libjpeg)"
        )
    if not decoder or not decoder.is_available:
        raise UnreadableError(
            f"compressed as {syntax.name}, whose decoder is missing or fails to import"
        )
    # GDCM, which pydicom would try first, can end the whole process on damaged data.
    preferred = ["pylibjpeg"] if twelve_bit_jpeg else ["pillow", "pydicom", "gdcm", *plugins]
    plugin = next((name for name in preferred if name in plugins), "")
    # pylibjpeg fills in the rest of a stream that is cut off, without a word.
    if plugin == "pylibjpeg" and b"\xff\xd9" not in dataset.PixelData[-64:]:
        raise UnreadableError("cut off or damaged")
    return plugin


def _padding(pixels: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    """Mark the pixels that the header declares to be outside the image (DICOM PS3.3, C.7.5.1)."""
    stated = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    values = [value for value in stated if isinstance(value, int)]
    if not values:
        return np.zeros(pixels.shape, bool)
    # Writers mix up signed and unsigned, and give -2000 as 63536.
    ends = np.array(values).astype(pixels.dtype)
    return (pixels >= ends.min()) & (pixels <= ends.max())


def _shuttered(dataset: pydicom.Dataset) -> np.ndarray:
    """Mark the pixels that a display shutter covers (PS3.3, C.7.6.11). It counts from 1."""
    size, shapes = (dataset.Columns, dataset.Rows), dataset.get("ShutterShape") or ""
    covered = np.zeros(size[::-1], bool)
    for shape in shapes if isinstance(shapes, MultiValue) else filter(None, [shapes]):
        opening = Image.new("1", size)
        draw = ImageDraw.Draw(opening)
        with suppress(ValueError, TypeError):  # A shutter that lacks some numbers is ignored.
            if shape == "RECTANGULAR":
                edges = ("LeftVertical", "UpperHorizontal", "RightVertical", "LowerHorizontal")
                draw.rectangle(
                    [n - 1 for e in edges for n in _numbers(dataset, f"Shutter{e}Edge")], 1
                )
            elif shape == "CIRCULAR":
                y, x = (n - 1 for n in _numbers(dataset, "CenterOfCircularShutter"))
                [wide] = _numbers(dataset, "RadiusOfCircularShutter")
                high = wide / _aspect_ratio(dataset)
                draw.ellipse([x - wide, y - high, x + wide, y + high], 1)
            else:  # Its vertices are a row and then a column.
                draw.polygon(
                    [n - 1 for n in _numbers(dataset, "VerticesOfThePolygonalShutter")][::-1], 1
                )
        # Some machines leave a shutter of zeros, which would hide the whole image.
        if (is_open := np.asarray(opening)).mean() > 0.02:
            covered |= ~is_open
    return covered


def _aspect_ratio(dataset: pydicom.Dataset) -> float:
    """Return a pixel's height over its width, or 1 if it is nearly square or not plausible."""
    for keyword in (
        "PixelSpacing",
        "ImagerPixelSpacing",
        "NominalScannedPixelSpacing",
        "PixelAspectRatio",
    ):
        match _numbers(dataset, keyword):
            case [high, wide] if high > 0 and wide > 0 and 0.01 < abs(math.log(high / wide)) < 1.5:
                return high / wide
    return 1


def _turn(dataset: pydicom.Dataset) -> Callable[[np.ndarray], np.ndarray]:
    """Return what puts the head at the top, and the patient's left on the image's right.

    PatientOrientation names where the rows run to, and then the columns (PS3.3, C.7.6.1.1.1).
    """
    stated = dataset.get("PatientOrientation")
    ends = [end[:1].upper() for end in stated] if isinstance(stated, MultiValue) else []
    if transposed := ends[:1] in (["H"], ["F"]):
        ends.reverse()
    if len(ends) != 2 or ends[0] not in ("L", "R", "A", "P") or ends[1] not in ("H", "F"):
        return np.asarray
    down = -1 if ends[1] == "H" else 1
    # A lateral view may face either way, so it is turned but never mirrored.
    across = {"L": 1, "R": -1}.get(ends[0], -down if transposed else down)
    if not transposed and down == across == 1:
        return np.asarray
    return lambda pixels: (pixels.T if transposed else pixels)[::down, ::across]


def _numbers(dataset: pydicom.Dataset, keyword: str) -> list[float]:
    """Read an element's numbers, which may have decimal commas. Anything else gives none."""
    try:
        value = dataset.get(keyword)
        parts = value if isinstance(value, MultiValue) else [value]
        numbers = [float(str(part).replace(",", ".")) for part in parts]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _table(
    dataset: pydicom.Dataset, keyword: str, inputs: np.ndarray
) -> tuple[np.ndarray, int] | None:
    """Return a lookup table's entries and the input of its first, unless it is missing or bad."""
    try:
        table = dataset[keyword][0]
        (count, first, bits), data = table.LUTDescriptor, table.LUTData
        count = count % 2**16 or 2**16
        if isinstance(data, bytes):
            packed = bits == 8 and len(data) < 2 * count
            word = ">u2" if dataset.original_encoding[1] is False else "<u2"
            data = np.frombuffer(data, "u1" if packed else word)
        elif bits == 8 and len(data) < count:  # Two entries share each word.
            data = np.array(data, "<u2").view("u1")
        entries = np.array(data[:count], np.int32) % 2**16
    except (LookupError, AttributeError, ValueError, TypeError):
        return None
    # A negative start is often written as an unsigned number.
    first -= 2**16 if first >= 2**15 and inputs.min() < 0 else 0
    return (entries, first) if len(entries) == count else None


def _look_up(entries: np.ndarray, first: int, values: np.ndarray) -> np.ndarray:
    return entries[np.rint(values - np.float32(first)).clip(0, len(entries) - 1).astype(np.int32)]


def _windows(dataset: pydicom.Dataset, values: np.ndarray) -> Iterator[_Window]:
    """Yield the file's first lookup table, and then its windows."""
    if table := _table(dataset, "VOILUTSequence", values):
        entries, first = table
        # Some tables declare 16 bits and hold 12, so the largest entry decides what is white.
        greys = from_shares(entries / (2 ** max(8, int(entries.max()).bit_length()) - 1))
        yield _Window(partial(_look_up, greys, first), first, first + len(entries) - 1)
    function = dataset.get("VOILUTFunction")
    centres, widths = _numbers(dataset, "WindowCenter"), _numbers(dataset, "WindowWidth")
    for centre, width in zip(centres, widths, strict=False):
        # A sigmoid is within a grey of black and white at one and a half widths from its centre.
        reach = 1.5 * width if function == "SIGMOID" else width / 2
        if width > 0:
            yield _Window(
                partial(_windowed, function, centre, width), centre - reach, centre + reach
            )


def _windowed(function: str | None, centre: float, width: float, values: np.ndarray) -> np.ndarray:
    offsets = values - centre
    if function == "SIGMOID":
        return from_shares(0.5 + np.tanh(2 * offsets / width) / 2)
    if function == "LINEAR_EXACT" or width <= 1:
        return from_shares(offsets / width + 0.5)
    return from_shares((offsets + 0.5) / (width - 1) + 0.5)


def _misses(grey: np.ndarray, hidden: np.ndarray) -> bool:
    """A window can be left over from another image, and make this one nearly all black or white."""
    clipped = (grey == 0) | (grey == 255) | hidden
    return is_flat(grey) or bool(clipped.mean() > 0.95)
