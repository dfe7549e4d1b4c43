"""Turn image files, folders and manifests into studies to draft, each with its warnings."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bical.config.resolve import with_overrides
from bical.config.settings import Settings
from bical.data.dataset import Dataset
from bical.data.datasets.layouts import list_images, read_dataset
from bical.data.intake import LATERAL_ONLY, NOT_AN_IMAGE, UNREADABLE, Intake, load_studies
from bical.data.io.images import is_image
from bical.data.io.tables import table_format
from bical.data.settings import DataSettings
from bical.data.studies import Studies, Study
from bical.data.verify import list_problems, verify_images
from bical.data.views import DOUBTFUL, is_lateral
from bical.errors import BicalError

log = logging.getLogger(__name__)

_NO_FILE = "There is no draft, as the manifest lists no image for it."


@dataclass(frozen=True)
class Request:
    """A study to draft, with what is known of it before any model has seen it."""

    id: str
    image: str
    """Its main image: as the user named it, or else by its absolute path."""
    study: Study | None
    """What the model is given. It is None if there is no chest radiograph to draft from."""
    warnings: tuple[str, ...] = ()
    doubtful_image: bool = False
    """One of the warnings is about the main image."""
    dicom: bool = False
    study_id: str = ""
    patient_id: str = ""
    accession: str = ""
    study_uid: str = ""


def data_settings(overrides: Sequence[str]) -> DataSettings:
    """A trained model's settings cannot change, but those that say how a manifest is read can."""
    return with_overrides(Settings(), overrides, "data").data


def is_collection(source: str | Path) -> bool:
    """Tell a folder or a manifest from an image file."""
    path = _absolute(source)
    return path.is_dir() or (table_format(path) is not None and not is_image(path))


def read_requests(sources: Sequence[str | Path], settings: DataSettings) -> list[Request]:
    """Return a request for each image that is named, then for each study of each collection.

    An image that is named must be readable. In a collection, one that is not gets a warning.
    """
    if not sources:
        raise BicalError("Give at least one image, a folder or a manifest.")
    files = [source for source in sources if not is_collection(source)]
    requests = _read_files(files) if files else []
    for source in filter(is_collection, sources):
        # Two folders can both hold a 1.png.
        prefix = f"{Path(source)}/" if len(sources) > 1 else ""
        requests += _read_collection(source, settings, prefix)
    return requests


def _absolute(source: str | Path) -> Path:
    return Path(source).expanduser().absolute()


def _read_files(files: Sequence[str | Path]) -> list[Request]:
    dataset = list_images(list(map(str, range(len(files)))), list(map(_absolute, files)))
    if bad := list_problems(dataset.images.join(verify_images(dataset.images["image"]))):
        raise BicalError(f"{len(bad):,} of {len(files):,} images cannot be read.", "\n".join(bad))
    requests = zip(_requests(dataset, DataSettings(unit="image")), map(str, files), strict=True)
    return [replace(request, id=name, image=name) for request, name in requests]


def _read_collection(source: str | Path, settings: DataSettings, prefix: str) -> list[Request]:
    dataset = read_dataset(source, settings)
    if dataset.images.empty:
        raise BicalError(f"{source} has no images.")
    if dataset.other_files:
        log.info("Files left out, as they are not images: %d", len(dataset.other_files))
    for reason, count in ({} if dataset.without_image else dataset.left_out).items():
        log.warning("Left out, %s: %d", reason, count)
    blank = [Request(name, "", None, (_NO_FILE,)) for name in dataset.without_image]
    return [replace(one, id=prefix + one.id) for one in (*_requests(dataset, settings), *blank)]


def _requests(dataset: Dataset, settings: DataSettings) -> list[Request]:
    """A study that a run or a campaign would leave out keeps its place here, and says why."""
    intake = load_studies(dataset, settings)
    intake.drop_unreadable()
    studies = dict(zip(intake.rows["id"], Studies.from_table(intake.rows), strict=True))
    unused = defaultdict(list)
    # Presentation states and reports, ours among them, are a normal part of a study.
    for image in intake.images[~intake.images["reason"].isin(["", NOT_AN_IMAGE])].itertuples():
        if image.main_id in studies:
            unused[image.main_id].append(f"One of its images was left out ({image.reason}).")
    rows = pd.concat([intake.rows, intake.left_out()]).sort_index().to_dict("records")
    return [_request(row, studies.get(row["id"]), unused[row["id"]]) for row in rows]


def requests_by_study(intake: Intake) -> Iterator[Request]:
    """Give a request for each of `intake.rows`."""
    rows = zip(intake.rows.to_dict("records"), Studies.from_table(intake.rows), strict=True)
    return (_request(row, study, []) for row, study in rows)


def _request(row: dict[str, Any], study: Study | None, warnings: list[str]) -> Request:
    doubt = _doubt(row)
    # A header with no patient id names its patient by name and birth date, which is no id.
    has_patient_id = row["gives_patient"] or row["patient_id"] in row["identifiers"]
    return Request(
        row["id"],
        row["image"],
        study,
        tuple(dict.fromkeys(filter(None, [doubt, *warnings]))),
        doubtful_image=bool(doubt),
        dicom=row["dicom"],
        study_id=row["study_id"] if row["gives_study"] else "",
        patient_id=row["patient_id"] if has_patient_id and not row["unknown_patient"] else "",
        accession=row["accession"],
        study_uid=row["study_uid"],
    )


def _doubt(row: dict[str, Any]) -> str:
    """Give the strongest reason not to take a main image for a frontal chest radiograph, or ""."""
    if row["reason"].startswith(UNREADABLE):
        return f"There is no draft, as the image cannot be read: {row['problem']}."
    if row["reason"] == LATERAL_ONLY:
        return "There is no draft, as it has only a lateral view, and drafts need a frontal one."
    if row["reason"]:
        return f"There is no draft, as this is {row['reason']}."
    if row["flat"]:
        return "The image is nearly flat: all of it has much the same brightness."
    if is_lateral(pd.Series([row["view"]])).item():
        return "It is a lateral view, and drafts need a frontal one."
    if row["frontal"] < DOUBTFUL:
        return (
            "The image does not look like a frontal chest view. It may be a lateral view, another "
            "body part, rotated, or a negative."
        )
    return ""
