"""MIMIC-CXR-JPG (Johnson et al. 2019), from its official tables or R2Gen's annotation."""

from pathlib import Path

import pandas as pd

from bical.data.dataset import SPLIT_SPELLINGS, Dataset
from bical.data.datasets.joining import (
    DOWNLOAD_AGAIN,
    drop_repeated_rows,
    join_reports,
    on_disk,
    read_columns,
    read_ids,
)
from bical.data.datasets.mimic_reports import find_reports, read_mimic_reports
from bical.data.datasets.r2gen import find_annotation, read_annotation
from bical.data.findings import FINDINGS
from bical.data.io.tables import read_labels, read_table, refuse_rows
from bical.data.sections import choose_text
from bical.data.settings import DataSettings
from bical.errors import BicalError

# The folder itself, then the levels that `wget -r` puts above it.
_ROOTS = ("2.*", "mimic-cxr-jpg/2.*", "physionet.org/files/mimic-cxr-jpg/2.*")
_IDS = ["dicom_id", "subject_id", "study_id"]
_ANNOTATED_PATH = r"(?:files/)?p[0-9]{2}[/\\]+p[0-9]+"


def recognise(path: Path) -> bool:
    """Tell whether `path` is a folder of MIMIC-CXR-JPG, or R2Gen's annotation of it."""
    return _find_root(path) is not None or find_annotation(path, _ANNOTATED_PATH) is not None


def read(path: Path, settings: DataSettings) -> Dataset:
    """Read a row for each image that has a file and a report, with its study's labels."""
    path = path.absolute()
    root = _find_root(path) or path
    index = _find_table(root, "split") or _find_table(root, "metadata")
    source = find_reports(settings.reports or root) if index else None
    if index and source:
        return _read_official(root, index, source, settings)
    annotation = find_annotation(root, _ANNOTATED_PATH)
    if annotation and not settings.reports:
        return _read_r2gen(annotation, settings)
    if not index:
        raise BicalError(
            "mimic-cxr-2.0.0-split.csv.gz is missing. Download it from MIMIC-CXR-JPG and put it "
            "beside the folder of images."
            + (" To use R2Gen's reports instead, unset data.reports." if annotation else "")
        )
    where = "at data.reports" if settings.reports else "beside the images"
    raise BicalError(
        f"MIMIC-CXR's reports, a separate download, are not {where}. Set data.reports to "
        "mimic-cxr-reports.zip, the folder unpacked from it, or mimic_cxr_sectioned.csv."
    )


def _find_root(path: Path) -> Path | None:
    if not path.is_dir():
        return None
    below = [root for pattern in _ROOTS for root in sorted(path.glob(pattern), reverse=True)]
    for root in (path, *below):
        if any(root.glob("mimic-cxr-2.*.csv*")) or any(root.glob("files/p1[0-9]/p1[0-9]*")):
            return root
    return None


def _find_table(root: Path, name: str) -> Path | None:
    files = (file for end in ("csv", "csv.gz") for file in root.glob(f"mimic-cxr-2.*-{name}.{end}"))
    return next((file for file in files if file.is_file()), None)


def _read_official(root: Path, index: Path, source: Path, settings: DataSettings) -> Dataset:
    has_split = index == _find_table(root, "split")
    table = read_table(index, [*_IDS, "split"] if has_split else _IDS, encoding=settings.encoding)
    images = pd.DataFrame(
        {
            "dicom_id": table["dicom_id"].str.strip(),
            "patient_id": read_ids(table, "subject_id", index, "p"),
            "study_id": read_ids(table, "study_id", index, "s"),
            "split": "",
        }
    )
    if has_split:
        images["split"] = table["split"].str.strip().str.lower().map(SPLIT_SPELLINGS)
        fault = "a split that is not train, validate or test"
        refuse_rows(index, images["split"].isna(), fault, DOWNLOAD_AGAIN)
    listed = _locate(drop_repeated_rows(images, "dicom_id", index), root, settings)
    present = on_disk(listed)
    sections = read_mimic_reports(source, present, settings)
    return join_reports(
        "mimic-cxr",
        listed=listed,
        present=present,
        reports=choose_text(sections, settings),
        indications=sections["indication"],
        labels=_read_labels(root, settings),
        notes=_notes(root, present, "split", "metadata"),
    )


def _read_r2gen(file: Path, settings: DataSettings) -> Dataset:
    table = read_annotation(file, settings)
    unlisted = table["path"] == ""
    ids = table["path"].str.extract(
        r"p(?P<patient_id>[0-9]+)/s(?P<study_id>[0-9]+)/(?P<dicom_id>[^/]+)\.jpg$"
    )
    wrong = ids["dicom_id"].isna() & ~unlisted
    if wrong.any():
        raise BicalError(
            f"{file.name} has image paths that are not like pNN/pPATIENT/sSTUDY/IMAGE.jpg "
            f"({wrong.sum():,} in all). Correct them, or download the file again.",
            details="\n".join(table.loc[wrong, "path"].head(20)),
        )
    images = drop_repeated_rows(ids.join(table[["split", "report"]])[~unlisted], "dicom_id", file)
    reports = drop_repeated_rows(images[["study_id", "report"]], "study_id", file)
    listed = _locate(images.drop(columns="report"), file.parent, settings)
    present = on_disk(listed)
    return join_reports(
        "mimic-cxr-r2gen",
        listed=listed,
        present=present,
        reports=reports.set_index("study_id")["report"],
        labels=_read_labels(file.parent, settings),
        studies=table.loc[unlisted, "entry"],
        notes=_notes(file.parent, present, "metadata"),
    )


def _locate(images: pd.DataFrame, root: Path, settings: DataSettings) -> pd.DataFrame:
    """Add each image's `id`, `image` path and `view`."""
    top = settings.image_folder or root
    folders = (top / "files", top / "images", top / "images" / "files", top)
    folder = next((place for place in folders if any(place.glob("p*/p*/s*/*.jpg"))), top)
    images = images.rename(columns={"dicom_id": "id"}).assign(view="")
    patient = "/p" + images["patient_id"].str[:2] + "/p" + images["patient_id"]
    images["image"] = (
        f"{folder}" + patient + "/s" + images["study_id"] + "/" + images["id"] + ".jpg"
    )
    if source := _find_table(root, "metadata"):
        table = read_columns(source, ["dicom_id", "viewposition"], [], settings.encoding)
        table = drop_repeated_rows(
            table.apply(lambda column: column.str.strip()), "dicom_id", source
        )
        views = table.set_index("dicom_id")["viewposition"].str.upper()
        images["view"] = images["id"].map(views).fillna("")
    return images


def _find_labels(root: Path) -> Path | None:
    return _find_table(root, "chexpert") or _find_table(root, "negbio")


def _read_labels(root: Path, settings: DataSettings) -> pd.DataFrame | None:
    source = _find_labels(root)
    if source is None:
        return None
    table = read_table(source, ["study_id", *FINDINGS], encoding=settings.encoding)
    labels = read_labels(table).assign(study_id=read_ids(table, "study_id", source, "s"))
    return drop_repeated_rows(labels, "study_id", source).set_index("study_id")


def _notes(root: Path, images: pd.DataFrame, *tables: str) -> list[str]:
    lost = {"split": "the official split is not used", "metadata": "the views are unknown"}
    notes = [
        f"mimic-cxr-2.0.0-{name}.csv.gz is missing, so {lost[name]}."
        for name in tables
        if not _find_table(root, name)
    ]
    if _find_table(root, "metadata") and (unknown := (images["view"] == "").sum()):
        notes.append(f"Images whose view the metadata does not give: {unknown:,}.")
    if not _find_labels(root):
        notes.append("mimic-cxr-2.0.0-chexpert.csv.gz is missing, so the data set has no labels.")
    return notes
