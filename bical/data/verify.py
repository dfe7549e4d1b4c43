"""Decode each image once, before any long work, to learn whether it is sound and what it shows."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.cache import Memo, file_digests
from bical.compute.progress import track
from bical.data import view_detection
from bical.data.io.images import decode, file_problem, picture_key
from bical.data.io.pixels import UnreadableError, is_flat
from bical.errors import BicalError

FIND_IMAGES = "If the images are in another folder, set data.image_folder to it."

_CHUNK = 64
_THREADS = min(8, os.cpu_count() or 1)
_TYPES = {"digest": str, "problem": str, "flat": bool, "frontal": float, "lateral": float}

_Verdict = tuple[str, bool, float, float]


def file_problems(images: pd.Series) -> pd.Series:
    """Say what is wrong with each file as far as can be told without opening it, or ""."""
    paths = track(images.tolist(), "Looking for images")
    problems = [file_problem(Path(path)) or "" for path in paths]
    return pd.Series(problems, index=images.index, dtype="str")


def verify_images(images: pd.Series) -> pd.DataFrame:
    """Describe each image. What is found of a sound one is remembered in the cache.

    The columns are `digest`, `problem` ("" if it can be read), `flat`, and the probabilities that
    it is a `frontal` and a `lateral` view, which are 0 for an image that is flat or unreadable.
    """
    paths, problems = images.tolist(), file_problems(images).tolist()
    present = [path for path, problem in zip(paths, problems, strict=True) if not problem]
    digests = dict(zip(present, file_digests(present), strict=True))
    files = {picture_key(path, digest): path for path, digest in digests.items()}

    memo = Memo(f"verified-images-{view_detection.VERSION}")
    found = {key: json.loads(text) for key, text in memo.get(files).items()}
    unseen = [key for key in files if key not in found]
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in track(range(0, len(unseen), _CHUNK), "Checking images"):
            keys = unseen[start : start + _CHUNK]
            new = dict(zip(keys, pool.map(_examine, [files[key] for key in keys]), strict=True))
            # A failure is not remembered: installing a decoder may cure it.
            memo.put({key: json.dumps(verdict) for key, verdict in new.items() if not verdict[0]})
            found |= new
    rows = [
        ("", problem, False, 0, 0)
        if problem
        else (digests[path], *found[picture_key(path, digests[path])])
        for path, problem in zip(paths, problems, strict=True)
    ]
    return pd.DataFrame(rows, images.index, list(_TYPES)).astype(_TYPES)


def _examine(path: str) -> _Verdict:
    try:
        image = decode(Path(path))
    except UnreadableError as error:
        return str(error), False, 0, 0
    if is_flat(np.asarray(image)):
        return "", True, 0, 0
    return "", False, *view_detection.view_scores(image)


def refuse_if_all_missing(images: pd.Series) -> None:
    if len(images) and all(file_problem(Path(path)) == "missing" for path in images.tolist()):
        raise BicalError(
            f"None of the {len(images):,} images is where the data says. {FIND_IMAGES}"
        )


def content_keys(images: pd.Series) -> pd.Series:
    """Give equal files equal keys. Only files that share a size are hashed."""
    present = images[file_problems(images) == ""]
    sizes = pd.Series([Path(path).stat().st_size for path in present.tolist()], index=present.index)
    alike = present[sizes.duplicated(keep=False)]
    digests = pd.Series(file_digests(alike.tolist()), index=alike.index, dtype="str")
    return digests.reindex(images.index).fillna(images)


def list_problems(images: pd.DataFrame) -> list[str]:
    """Return a line for each row whose `image` has a `problem`."""
    bad = images[images["problem"] != ""]
    return sorted((bad["image"] + ": " + bad["problem"]).tolist())
