"""MIMIC-CXR-JPG (Johnson et al. 2019), from its official files or R2Gen's annotation."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bical.compute.progress import track
from bical.data import sections
from bical.data.dataset import SPLIT_SPELLINGS, Dataset
from bical.data.datasets import public
from bical.data.datasets.public import DOWNLOAD_AGAIN, drop_repeated_rows, read_columns, read_ids
from bical.data.findings import FINDINGS
from bical.data.io.archives import read_within
from bical.data.io.tables import read_labels, refuse_rows
from bical.data.settings import DataSettings
from bical.errors import BicalError

MAX_REPORT_BYTES = 2**18

# The levels that `wget -r` puts above the data set's own folder.
_ROOTS = ("2.*", "mimic-cxr-jpg/2.*", "physionet.org/files/mimic-cxr-jpg/2.*")
_TREES = ("mimic-cxr-reports/files", "mimic-cxr-reports", "reports/files", "reports", "files", ".")
_ANNOTATED_PATH = r"(?:files/)?p[0-9]{2}[/\\]+p[0-9]+"
_IMAGE_PATH = r"p(?P<patient_id>[0-9]+)/s(?P<study_id>[0-9]+)/(?P<dicom_id>[^/]+)\.jpg$"


def read(path: Path, settings: DataSettings) -> Dataset | None:
    """Read a row for each image that has a file and a report, or None if this is not MIMIC-CXR."""
    below = [root for pattern in _ROOTS for root in sorted(path.glob(pattern), reverse=True)]
    signs = ("mimic-cxr-2.*.csv*", "files/p1[0-9]/p1[0-9]*")
    root = next((one for one in (path, *below) for sign in signs if any(one.glob(sign))), None)
    index = root and _find_table(root, "split", "metadata")
    if root and index and (source := _find_reports(settings.reports or root)):
        return _read_official(root, index, source, settings)
    annotation = public.find_annotation(root or path, _ANNOTATED_PATH)
    if annotation and not settings.reports:
        return _read_r2gen(annotation, settings)
    if not (root or annotation):
        return None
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


def _find_table(root: Path, *names: str) -> Path | None:
    patterns = (f"mimic-cxr-2.*-{name}.{end}" for name in names for end in ("csv", "csv.gz"))
    return next((file for one in patterns for file in root.glob(one) if file.is_file()), None)


def _find_reports(place: Path) -> Path | None:
    """Find the zip file, folder of pNN folders, or table with the reports, at or in `place`."""
    if file := next(filter(Path.is_file, [place, place / "mimic-cxr-reports.zip"]), None):
        return file
    trees = (place / name for name in _TREES if any((place / name).glob("p*/p*/s*.txt")))
    tables = (file for end in ("csv", "csv.gz") for file in place.glob(f"[!.]*sectioned.{end}"))
    return next(trees, None) or next(tables, None)


def _read_official(root: Path, index: Path, source: Path, settings: DataSettings) -> Dataset:
    split = ["split"] if index == _find_table(root, "split") else []
    table = read_columns(index, ["dicom_id", "subject_id", "study_id", *split], [], settings)
    images = table["dicom_id"].str.strip().to_frame()
    images["patient_id"] = read_ids(table, "subject_id", index, "p")
    images["study_id"] = read_ids(table, "study_id", index, "s")
    if split:
        images["split"] = table["split"].str.strip().str.lower().map(SPLIT_SPELLINGS)
        fault = "a split that is not train, validate or test"
        refuse_rows(index, images["split"].isna(), fault, DOWNLOAD_AGAIN)
    listed = _locate(drop_repeated_rows(images, "dicom_id", index), root, settings)
    present = public.on_disk(listed)
    patients = dict(zip(present["study_id"].tolist(), present["patient_id"].tolist(), strict=True))
    is_table = not source.is_dir() and source.suffix.lower() != ".zip"
    texts = (_read_sectioned if is_table else _read_report_files)(source, patients, settings)
    texts["report"] = sections.choose_text(texts, settings)
    labels, notes = _read_labels(root, settings), _notes(root, present, "split", "metadata")
    return public.join_reports("mimic-cxr", listed, texts, present, labels, notes=notes)


def _read_r2gen(file: Path, settings: DataSettings) -> Dataset:
    table, root = public.read_annotation(file, settings), file.parent
    ids, unlisted = table["path"].str.extract(_IMAGE_PATH), table["path"] == ""
    if (wrong := ids["dicom_id"].isna() & ~unlisted).any():
        raise BicalError(
            f"{file.name} has image paths that are not like pNN/pPATIENT/sSTUDY/IMAGE.jpg "
            f"({wrong.sum():,} in all). Correct them, or download the file again.",
            details="\n".join(table.loc[wrong, "path"].head(20)),
        )
    images = drop_repeated_rows(ids.join(table[["split", "report"]])[~unlisted], "dicom_id", file)
    texts = drop_repeated_rows(images[["study_id", "report"]], "study_id", file)
    listed = _locate(images.drop(columns="report"), root, settings)
    present, labels = public.on_disk(listed), _read_labels(root, settings)
    imageless, notes = table.loc[unlisted, "entry"], _notes(root, present, "metadata")
    return public.join_reports(
        "mimic-cxr-r2gen", listed, texts.set_index("study_id"), present, labels, imageless, notes
    )


def _locate(images: pd.DataFrame, root: Path, settings: DataSettings) -> pd.DataFrame:
    """Add each image's `id`, `image` path and `view`."""
    top = settings.image_folder or root
    folders = (top / "files", top / "images", top / "images" / "files", top)
    folder = next((place for place in folders if any(place.glob("p*/p*/s*/*.jpg"))), top)
    images = images.rename(columns={"dicom_id": "id"}).assign(view="")
    patient = f"{folder}/p" + images["patient_id"].str[:2] + "/p" + images["patient_id"]
    images["image"] = patient + "/s" + images["study_id"] + "/" + images["id"] + ".jpg"
    if source := _find_table(root, "metadata"):
        table = read_columns(source, ["dicom_id", "viewposition"], [], settings)
        table = drop_repeated_rows(table.apply(lambda cells: cells.str.strip()), "dicom_id", source)
        views = table.set_index("dicom_id")["viewposition"].str.upper()
        images["view"] = images["id"].map(views).fillna("")
    return images


def _read_sectioned(source: Path, patients: dict[str, str], settings: DataSettings) -> pd.DataFrame:
    """Read the table that the script of MIMIC-CXR's authors writes."""
    required, optional = ["study", "findings", "impression"], ["indication", "last_paragraph"]
    table = read_columns(source, required, optional, settings)
    table["study"] = read_ids(table, "study", source, "s")
    last_paragraph = table.pop("last_paragraph")
    if settings.sections == "mimic-cxr" or not settings.as_given:
        neither = (table["findings"] + table["impression"]).str.strip() == ""
        table["impression"] = table["impression"].mask(neither, last_paragraph)
    table = drop_repeated_rows(table, "study", source).set_index("study")
    return table.loc[[study in patients for study in table.index.tolist()]]


def _read_report_files(
    source: Path, patients: dict[str, str], settings: DataSettings
) -> pd.DataFrame:
    """Cut the report of each study in `patients`, which gives the study's patient."""
    found, as_given = {}, settings.as_given
    for study, content in track(_contents(source, patients), "Reading reports", len(patients)):
        try:
            report = content.decode(settings.encoding)
        except UnicodeError:
            fault = f"A report is not {settings.encoding} text."
            cure = "Set data.encoding, or download the reports again."
            raise BicalError(f"{fault} {cure}", f"s{study}.txt") from None
        if settings.sections == "mimic-cxr":
            cut = sections.find_mimic_sections(report)
        else:
            cut = sections.find_sections(report, not as_given, as_given)
        found[study] = (*cut, sections.find_indication(report, as_given))
    index, columns = pd.Index(list(found), dtype=str), ["findings", "impression", "indication"]
    return pd.DataFrame(list(found.values()), index=index, columns=columns, dtype=str)


def _contents(source: Path, patients: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    if source.is_dir():
        for study, patient in patients.items():
            file = source / f"p{patient[:2]}/p{patient}/s{study}.txt"
            with suppress(FileNotFoundError):
                yield study, read_within(file.open("rb"), file.name, MAX_REPORT_BYTES)
        return
    try:
        with zipfile.ZipFile(source) as archive:
            for name in archive.namelist():
                if (match := re.search(r"(?:^|[/\\])s(\d+)\.txt$", name)) and match[1] in patients:
                    yield match[1], read_within(archive.open(name), name, MAX_REPORT_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        fault = "is cut off, damaged or not a plain zip file"
        raise BicalError(f"{source.name} {fault}. Download it again.", str(error)) from error


def _read_labels(root: Path, settings: DataSettings) -> pd.DataFrame | None:
    if not (source := _find_table(root, "chexpert", "negbio")):
        return None
    table = read_columns(source, ["study_id", *FINDINGS], [], settings)
    labels = read_labels(table).assign(study_id=read_ids(table, "study_id", source, "s"))
    return drop_repeated_rows(labels, "study_id", source).set_index("study_id")


def _notes(root: Path, images: pd.DataFrame, *tables: str) -> list[str]:
    lost = {"split": "the official split is not used", "metadata": "the views are unknown"}
    missing = [name for name in tables if not _find_table(root, name)]
    notes = [f"mimic-cxr-2.0.0-{name}.csv.gz is missing, so {lost[name]}." for name in missing]
    if "metadata" not in missing and (unknown := (images["view"] == "").sum()):
        notes.append(f"Images whose view the metadata does not give: {unknown:,}.")
    if not _find_table(root, "chexpert", "negbio"):
        notes.append("mimic-cxr-2.0.0-chexpert.csv.gz is missing, so the data set has no labels.")
    return notes
