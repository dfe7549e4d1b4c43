"""Find the image files that a manifest names, or unpack those that it holds."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from bical.compute.cache import cache_folder, writing_to_cache
from bical.compute.files import atomic
from bical.data.io.images import SUFFIXES
from bical.errors import BicalError

_SUFFIXES = {b"\x89P": ".png", b"\xff\xd8": ".jpg", b"II": ".tif", b"MM": ".tif", b"RI": ".webp"}


def folder_files(folder: Path) -> Iterator[Path]:
    """Yield every file under `folder` that is not hidden."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def find_images(paths: pd.Series, folder: Path, search: bool = False) -> pd.Series:
    """Return the absolute path of each image that a table names, starting from `folder`.

    A name may lack its file's extension, as VinDr's do, or have another, as CheXpert Plus's do.
    With `search`, a path may also start above the folder, as CheXpert's do, or leave out its
    subfolders, as NIH's do. A path that fits several files, or the file of another, stays missing.
    """
    if search and not folder.is_dir():
        raise BicalError(f"data.image_folder is {folder}, which is not a folder.")
    root = f"{folder.as_posix()}/"
    absolute = paths.where(paths.str.match("([A-Za-z]:)?/"), root + paths)
    joined = dict(zip(paths.tolist(), absolute.tolist(), strict=True))
    found = {path: file for path, file in joined.items() if os.path.isfile(file)}  # noqa: PTH113
    lost = joined.keys() - found.keys()

    below = defaultdict(list)
    for file in map(Path.as_posix, folder_files(folder) if search and lost else ()):
        for tail in _tails(file.removeprefix(root)):
            below[_without_extension(tail)].append(file)
    listing = cache(_files_by_name)
    for path in lost:
        places = [joined[path], *(root + tail for tail in _tails(path) if search)]
        fits = [(path, below[_without_extension(path)])]
        for place in places:
            parent, name = os.path.split(place)
            fits.append((place, listing(parent).get(_without_extension(name), [])))
        exact = [[file for file in files if file.endswith(name)] for name, files in fits]
        files = next(filter(None, [*exact, *(files for _, files in fits)]), [])
        if len(files) == 1:
            found[path] = files[0]
    claims = Counter(found.values())
    return paths.map(joined | {path: file for path, file in found.items() if claims[file] == 1})


def _files_by_name(folder: str) -> dict[str, list[str]]:
    files = defaultdict(list)
    for name in next(os.walk(folder), ("", [], []))[2]:
        files[_without_extension(name)].append(f"{folder}/{name}")
    return files


def _without_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return _without_extension(stem) if (dot + extension).lower() in SUFFIXES else name


def _tails(path: str) -> list[str]:
    """Turn a/b/c into b/c and c."""
    parts = list(filter(None, path.split("/")))
    return ["/".join(parts[start:]) for start in range(1, len(parts))]


class EmbeddedImages:
    """Writes the images inside a table to the cache, under names that their content decides."""

    def __init__(self) -> None:
        self.folder = cache_folder().absolute() / "embedded-images"
        self._seen: Counter[str] = Counter()

    def store(self, content: bytes) -> str:
        """Return the file's path. It serves as the row's id, so a repeated image gets a new one."""
        name = hashlib.sha256(content).hexdigest()[:24]
        self._seen[name] += 1
        if self._seen[name] > 1:
            name = f"{name}-{self._seen[name]}"
        suffix = ".dcm" if content[128:132] == b"DICM" else _SUFFIXES.get(content[:2], ".image")
        file = self.folder / f"{name}{suffix}"
        if not (file.is_file() and file.stat().st_size == len(content)):
            with writing_to_cache(), atomic(file) as partial:
                partial.write_bytes(content)
        return file.as_posix()
