"""R2Gen's `annotation.json` (Chen et al. 2020), which exists for IU X-Ray and MIMIC-CXR."""

import json
import re
from pathlib import Path

import pandas as pd

from bical.data.dataset import SPLIT_SPELLINGS
from bical.data.sections import tidy
from bical.data.settings import DataSettings
from bical.errors import BicalError

MAX_BYTES = 2**30


def find_annotation(path: Path, image_path: str) -> Path | None:
    """Find the annotation at or in `path`, if its first image's path matches `image_path`."""
    file = path / "annotation.json" if path.is_dir() else path
    if file.suffix.lower() != ".json" or not file.is_file():
        return None
    with file.open("rb") as stream:
        start = stream.read(2**16)
    return file if re.search(rb'"image_path"\s*:\s*\[\s*"' + image_path.encode(), start) else None


def read_annotation(file: Path, settings: DataSettings) -> pd.DataFrame:
    """Read a row for each image: its `entry`'s id, relative `path`, `split` and `report`.

    An entry that lists no image has one row, whose path is "".
    """
    if settings.text == "impression":
        raise BicalError(
            f"{file.name} holds only each report's findings, so data.text cannot be impression. "
            "Leave it out, or use the data set's original files."
        )
    rows = []
    for name, entries in _load(file).items():
        for number, entry in enumerate(entries, start=1):
            match entry:
                case {
                    "id": str() | int() as entry_id,
                    "report": str() | None as report,
                    "image_path": list() as paths,
                } if all(isinstance(path, str) for path in paths):
                    about = (SPLIT_SPELLINGS[name], tidy(report or ""))
                    rows += [(str(entry_id), p.replace("\\", "/"), *about) for p in paths or [""]]
                case _:
                    raise BicalError(
                        f"{file.name}: entry {number:,} of {name} needs an id, a report and a list "
                        "under image_path."
                    )
    return pd.DataFrame(rows, columns=["entry", "path", "split", "report"], dtype=str)


def _load(file: Path) -> dict[str, list[object]]:
    if file.stat().st_size > MAX_BYTES:
        raise BicalError(f"{file.name} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        annotation = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BicalError(
            f"{file.name} is cut off or is not JSON in UTF-8. Download it again.", str(error)
        ) from error
    if not isinstance(annotation, dict) or not all(
        name in SPLIT_SPELLINGS and isinstance(entries, list)
        for name, entries in annotation.items()
    ):
        raise BicalError(f"{file.name} must hold lists named train, val and test, and no others.")
    return annotation
