"""`Dataset` is what every reader of a data set returns."""

from dataclasses import dataclass, field

import pandas as pd

COLUMNS = ("id", "patient_id", "study_id", "image", "view", "split", "indication", "report")
DETAILS = {
    **dict.fromkeys(("accession", "study_uid", "machine"), ""),
    "age": float("nan"),
    "radiograph": True,
    "gives_study": True,
    "gives_patient": True,
}
"""Further columns, each with its value where a reader gives none. `gives_study` and `gives_patient`
are false where the row's `study_id` or `patient_id` only stands in for a missing one."""
SPLITS = ("train", "validation", "test")
SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Dataset:
    """A data set as it lists its images, whatever its layout on disk.

    `images` has a row for each image: the text columns `COLUMNS`, never null, `DETAILS`, and those
    of `FINDINGS` that the data set gives, as floats. `id` is unique. `image` is an absolute path.
    `view` is "" where unknown, and `split` is one of `SPLITS`, or "" where the data gives none.
    """

    layout: str
    images: pd.DataFrame
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of studies that have no row, for each reason."""
    notes: tuple[str, ...] = ()
    """Things that the user should know. They hold counts, never ids, paths or report text."""
    without_image: tuple[str, ...] = ()
    """The id, or else the row's name, of each of a manifest's studies that lists no image."""
    other_files: tuple[str, ...] = ()
    """The paths of a folder's files that are not images."""
    findings: tuple[str, ...] | None = None
    """The findings of the given labels, or None if no labels were asked for or recognised. Each
    `report` then ends in its labels (see `bical.data.labels`), or is "" if it has none."""
    has_reports: bool = True
    """False if the answers are given labels alone."""
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A manifest's own table as text, indexed by each image's `id`."""
