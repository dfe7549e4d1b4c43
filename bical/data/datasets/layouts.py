"""Recognise what kind of data set a path holds, and list its images."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bical.data.dataset import COLUMNS, DETAILS, Dataset
from bical.data.datasets import iu_xray, mimic
from bical.data.datasets.image_files import folder_files
from bical.data.datasets.manifest import label_names, read_answers, read_manifest
from bical.data.datasets.published import find_published_table
from bical.data.io.images import is_image
from bical.data.io.tables import find_manifests, table_format
from bical.data.settings import DataSettings
from bical.errors import BicalError

IMAGE_FOLDER = "images"
PUBLIC_LAYOUTS = ("iu-xray", "mimic-cxr")


def read_dataset(
    path: str | Path,
    settings: DataSettings,
    needs_reports: bool = False,
    ignored: Path | None = None,
) -> Dataset:
    """List the images at `path`. `bical.data.intake` makes studies of them.

    With `needs_reports`, a manifest must have a column of reports. In a folder of images, whatever
    is under `ignored` is not listed.
    """
    path = Path(path).expanduser().absolute()
    try:
        if not path.exists():
            raise BicalError(f"There is no file or folder {path}.")
        manifest = _find_manifest(path)
        if not manifest and (dataset := iu_xray.read(path, settings) or mimic.read(path, settings)):
            dataset = replace(dataset, images=dataset.images.assign(**DETAILS))
            return _with_labels(path, dataset, settings, needs_reports)
        if manifest or not path.is_dir():
            return read_manifest(manifest or path, settings, needs_reports)
        return _read_image_folder(path, ignored)
    except PermissionError as error:
        raise BicalError(f"There is no permission to read all of {path}.", str(error)) from None


def list_images(ids: Sequence[str], files: Sequence[Path]) -> Dataset:
    """Make a data set of image files, of which nothing else is known."""
    rows = {"id": ids, "patient_id": ids, "study_id": ids, "image": list(map(str, files))}
    images = pd.DataFrame(rows).reindex(columns=list(COLUMNS), fill_value="").astype("str")
    unknown = DETAILS | {"gives_study": False, "gives_patient": False}
    return Dataset(IMAGE_FOLDER, images.assign(**unknown))


def may_give_labels(path: Path, settings: DataSettings) -> bool:
    """Whether the data could have given labels. This reads none of it."""
    if os.path.isfile(path):  # noqa: PTH113 (it raises nothing)
        return bool(settings.columns.labels or table_format(path))
    with suppress(OSError):  # `read_dataset` says what is wrong.
        return bool(settings.columns.labels or _find_manifest(path))
    return False


def _with_labels(path: Path, dataset: Dataset, settings: DataSettings, with_text: bool) -> Dataset:
    """Make a public data set's own labels the truth, if `data.columns.labels` names them."""
    if not (wanted := settings.columns.labels):
        return dataset
    rows = dataset.images
    if not settings.blank_labels:  # As in CheXpert's table, a blank was not mentioned.
        settings = settings.model_copy(update={"blank_labels": "absent"})
    cells = rows[label_names(path, rows, wanted)].astype(str).fillna("")
    reports = rows["report"] if with_text else None
    findings, answers = read_answers(path, cells, reports, settings, with_text)
    images = rows.assign(report=answers)
    return replace(dataset, images=images, findings=findings, has_reports=with_text)


def _find_manifest(path: Path) -> Path | None:
    manifests = find_manifests(path)
    if len(manifests) > 1:
        names = " and ".join(file.name for file in manifests)
        raise BicalError(f"{path} holds {names}. Give the path of the one to read.")
    return manifests[0] if manifests else find_published_table(path)


def _read_image_folder(folder: Path, ignored: Path | None) -> Dataset:
    files = [f for f in folder_files(folder) if not (ignored and f.is_relative_to(ignored))]
    images = sorted(filter(is_image, files), key=Path.as_posix)
    if not images:
        raise BicalError(
            f"{folder} holds no manifest.csv, IU X-Ray, MIMIC-CXR or images. "
            "If the manifest has another name, give its own path."
        )
    dataset = list_images([file.relative_to(folder).as_posix() for file in images], images)
    return replace(dataset, other_files=tuple(sorted(map(str, set(files) - set(images)))))
