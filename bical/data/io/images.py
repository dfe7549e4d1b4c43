"""Read image files of any depth and colour mode: as 8-bit grey for models, whole for readers."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from bical.compute.cache import digest
from bical.data.io.pixels import TOO_MANY_PIXELS, DeepImage, UnreadableError, check_size, to_bytes
from bical.errors import BicalError

# Raise this when a DICOM file is decoded to another picture. See `picture_key`.
DICOM_VERSION = 2
MAX_BYTES = 2**29
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".jp2", ".dcm", ".dicom"}
)
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "JPEG2000", "GIF", "PPM")
_NO_DECODER = re.compile(r"decoder \w+ not available|No module named|cannot import name")
_DICOM_DECODERS = (["gdcm"], ["libjpeg", "openjpeg", "rle", "pylibjpeg"])
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


def load_image(path: str | Path) -> Image.Image:
    """Load the 8-bit grey image that the models are given, before resizing.

    Reads PNG, JPEG, TIFF and DICOM, going by the file's content rather than its name. Raises
    BicalError if the file is missing, damaged, or larger than 80 megapixels or 512 MiB.
    """
    try:
        return decode(Path(path))
    except UnreadableError as error:
        raise BicalError(f"An image cannot be read: {error}.", str(path)) from error


def decode(path: Path) -> Image.Image:
    """Do as `load_image` does, but raise UnreadableError, whose text is the reason alone."""
    with _opened(path) as file:
        if is_dicom(file):
            return dicom_reader().decode_dicom(file)
        pixels, negative = _read_picture(file)
        grey = pixels if pixels.dtype == np.uint8 else to_bytes(pixels)
        return Image.fromarray(255 - grey if negative else grey).copy()  # not read-only


def decode_deep(path: Path) -> DeepImage:
    """Do as `decode` does, but keep all of the file's grey levels, for a reader to window."""
    with _opened(path) as file:
        if is_dicom(file):
            return dicom_reader().decode_deep_dicom(file)
        pixels, negative = _read_picture(file)
        levels = DeepImage.of(pixels).levels
        return DeepImage.of(levels.max() - levels if negative else levels)


@lru_cache(maxsize=2**20)
def picture_key(path: str, file_digest: str) -> str:
    """Identify the picture that a file is decoded to. For DICOM, that depends on our rules too."""
    try:
        with Path(path).open("rb") as file:
            dicom = is_dicom(file)
    except OSError:  # Its features may be cached all the same.
        dicom = Path(path).suffix.lower() not in SUFFIXES - {".dcm", ".dicom"}
    return digest(file_digest, DICOM_VERSION) if dicom else file_digest


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Open an image file, and turn any failure to decode it into an UnreadableError."""
    if problem := file_problem(path):
        raise UnreadableError(problem)
    try:
        with path.open("rb") as file:
            yield file
    except (UnreadableError, BicalError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnreadableError(TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise UnreadableError("not a PNG, JPEG, TIFF or DICOM image, or cut off") from None
    except Exception as error:  # Decoders raise errors of almost any type on a damaged file.
        if isinstance(error, ImportError) or _NO_DECODER.search(str(error)):
            raise UnreadableError("its decoder is missing or fails to import") from error
        raise UnreadableError("cut off or damaged") from error


@cache
def dicom_reader() -> ModuleType:
    """Import `bical.data.io.dicom`, which is slow. A broken optional decoder does not stop it."""
    # pydicom imports these as it loads, and does without one only if that raises ImportError.
    for modules in _DICOM_DECODERS:
        try:
            for name in filter(find_spec, modules):
                import_module(name)
        except Exception:
            sys.modules.update(dict.fromkeys(modules))  # type: ignore[arg-type]
    try:
        return import_module("bical.data.io.dicom")
    except Exception as error:
        raise BicalError(
            "pydicom fails to import, so DICOM files cannot be read. Install it again.", repr(error)
        ) from error


def file_problem(path: Path) -> str | None:
    """Say why `path` cannot be an image, as far as can be told without opening it."""
    try:
        if not path.is_file():
            return "missing"
        size = path.stat().st_size
    except PermissionError:
        return "no permission to read it"
    except OSError:
        return "missing"
    if not os.access(path, os.R_OK):
        return "no permission to read it"
    if size > MAX_BYTES:
        return f"too large, over {MAX_BYTES // 2**20} MiB"
    return None if size else "empty"


def is_image(path: Path) -> bool:
    """Tell whether a file found in a folder is meant as an image. DICOM files have any name."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if path.name.upper() == "DICOMDIR" or file_problem(path):
        return False
    try:
        with path.open("rb") as file:
            return is_dicom(file)
    except OSError:
        return False


def is_dicom(file: BinaryIO) -> bool:
    start = file.read(132)
    file.seek(0)
    # Old archives leave out the preamble, and start at an element of group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _read_picture(file: BinaryIO) -> tuple[np.ndarray, bool]:
    """Return the picture's grey levels, upright, and whether they still have to be inverted."""
    with Image.open(file, formats=_FORMATS) as image:
        check_size(*image.size)
        negative = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white.
        return np.asarray(upright), negative
    opaque = upright.convert("RGBA") if upright.mode == "P" else upright
    return np.asarray(opaque.convert("L")), False
