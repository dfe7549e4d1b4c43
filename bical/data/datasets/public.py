"""What IU X-Ray and MIMIC-CXR share: their tables, R2Gen's annotation, and joining the reports."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, TypeAdapter, ValidationError

from bical.compute.progress import track
from bical.data.dataset import COLUMNS, SPLIT_SPELLINGS, Dataset
from bical.data.io.tables import match_columns, read_table, refuse_rows
from bical.data.sections import tidy
from bical.data.settings import DataSettings
from bical.errors import BicalError

DOWNLOAD_AGAIN = "Correct it, or download the file again."
MAX_ANNOTATION_BYTES = 2**30


class _Entry(BaseModel):
    """A study in R2Gen's `annotation.json` (Chen et al. 2020)."""

    id: str | int
    report: str | None
    image_path: list[str]


def on_disk(images: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows whose `image` is a file."""
    paths = track(images["image"].tolist(), "Looking for images")
    # Making a Path costs more than the look at the disk.
    return images.loc[[os.path.isfile(path) for path in paths]]  # noqa: PTH113


def join_reports(
    layout: str,
    listed: pd.DataFrame,
    texts: pd.DataFrame,
    present: pd.DataFrame | None = None,
    labels: pd.DataFrame | None = None,
    studies: Iterable[str] = (),
    notes: Sequence[str] = (),
) -> Dataset:
    """Keep the images that have a file and a report, and count the other studies by reason.

    `listed` has a row for each image, and `present` those that are on disk, if that is known.
    `texts` has each study's `report` and perhaps `indication`. It and `labels` are indexed by study
    id. `studies` names any that may be in neither table. By default, a patient has one study.
    """
    present, reports = on_disk(listed) if present is None else present, texts["report"]
    remaining = {*studies, *reports.index.tolist(), *listed["study_id"].tolist()}
    left_out = {}
    for reason, passing in (
        ("no image listed", listed["study_id"]),
        ("image files missing", present["study_id"]),
        ("no report", reports.index),
        ("no report text", reports.index[reports != ""]),
    ):
        if failing := remaining.difference(passing.tolist()):
            left_out[reason] = len(failing)
            remaining -= failing

    texts = texts[reports != ""].reindex(columns=["report", "indication"], fill_value="")
    kept = present.join(texts, on="study_id", how="inner").sort_index()
    kept["indication"] = kept["indication"].map(tidy)
    kept["patient_id"] = kept.get("patient_id", kept["study_id"])
    kept = kept.reindex(columns=list(COLUMNS)).astype("str").fillna("").reset_index(drop=True)
    notes = list(notes)
    if missing := sum(study in remaining for study in listed["study_id"].tolist()) - len(kept):
        notes.append(f"Image files missing from studies that have another image: {missing:,}.")
    if labels is not None:
        kept = kept.join(labels, on="study_id")
        if unlabelled := len(remaining.difference(labels.index.tolist())):
            notes.append(f"Studies with no row of labels, which count as blank: {unlabelled:,}.")
    return Dataset(layout, kept, left_out, tuple(notes))


def read_columns(
    source: Path, required: list[str], optional: list[str], settings: DataSettings
) -> pd.DataFrame:
    """Read only these columns of a table. An optional column that it lacks is blank."""
    table = read_table(source, required, encoding=settings.encoding)
    found = {name: table[column] for name, column in match_columns(table, optional).items()}
    return table[required].assign(**{name: found.get(name, "") for name in optional})


def drop_repeated_rows(table: pd.DataFrame, key: str, source: Path) -> pd.DataFrame:
    """Drop rows that repeat another. Two different rows for one `key` are refused."""
    if table[key].is_unique:
        return table
    table = table.drop_duplicates()
    clashing = table.loc[table[key].duplicated(), key]
    if len(clashing):
        raise BicalError(
            f"{source.name} has different rows for the same {key} ({len(clashing):,} in all). "
            "Keep one row for each.",
            details="\n".join(clashing.head(20)),
        )
    return table


def read_ids(table: pd.DataFrame, column: str, source: Path, prefix: str = "") -> pd.Series:
    """Read a column of whole numbers as digits, without a `prefix` or a spreadsheet's ".0"."""
    ids = table[column].str.strip().str.lower().str.removeprefix(prefix)
    ids = ids.str.replace(r"\.0+$", "", regex=True)
    wrong = ~ids.str.fullmatch("[0-9]+")
    found = "\n".join(map(repr, table.loc[wrong, column].head(20)))
    refuse_rows(source, wrong, f"a {column} that is not a whole number", DOWNLOAD_AGAIN, found)
    return ids


def find_annotation(path: Path, image_path: str) -> Path | None:
    """Find R2Gen's annotation at or in `path`, if its first image's path matches `image_path`."""
    file = path / "annotation.json" if path.is_dir() else path
    if file.suffix.lower() != ".json" or not file.is_file():
        return None
    with file.open("rb") as stream:
        start = stream.read(2**16)
    return file if re.search(rb'"image_path"\s*:\s*\[\s*"' + image_path.encode(), start) else None


def read_annotation(file: Path, settings: DataSettings) -> pd.DataFrame:
    """Read each image's `entry`, relative `path`, `split` and `report`. With none, `path` is ""."""
    if settings.text == "impression":
        raise BicalError(
            f"{file.name} holds only each report's findings, so data.text cannot be impression. "
            "Leave it out, or use the data set's original files."
        )
    if file.stat().st_size > MAX_ANNOTATION_BYTES:
        raise BicalError(f"{file.name} is larger than the limit of {MAX_ANNOTATION_BYTES:,} bytes.")
    try:
        splits = TypeAdapter(dict[str, list[_Entry]]).validate_json(file.read_text("utf-8-sig"))
    except ValueError as error:
        place = error.errors()[0]["loc"] if isinstance(error, ValidationError) else ()
        if len(place) < 2:
            fault = "is cut off, or is not JSON in UTF-8 with a list for each split"
        else:
            fault = f"lacks an id, report or image_path in entry {int(place[1]) + 1} of {place[0]}"
        raise BicalError(f"{file.name} {fault}. {DOWNLOAD_AGAIN}") from None
    if not splits.keys() <= SPLIT_SPELLINGS.keys():
        raise BicalError(f"{file.name} must hold lists named train, val and test, and no others.")
    rows = [
        (str(entry.id), path.replace("\\", "/"), SPLIT_SPELLINGS[name], tidy(entry.report or ""))
        for name, entries in splits.items()
        for entry in entries
        for path in entry.image_path or [""]
    ]
    return pd.DataFrame(rows, columns=["entry", "path", "split", "report"], dtype=str)
