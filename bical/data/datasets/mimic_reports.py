"""MIMIC-CXR's reports: the official zip file, its unpacked folders, or the sectioned table."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from bical.compute.progress import track
from bical.data.datasets.joining import drop_repeated_rows, read_columns, read_ids
from bical.data.sections import Sections, find_indication, find_mimic_sections, find_sections
from bical.data.settings import DataSettings
from bical.errors import BicalError

MAX_REPORT_BYTES = 2**18

_TREES = ("mimic-cxr-reports/files", "mimic-cxr-reports", "reports/files", "reports", "files", ".")
_MEMBER = re.compile(r"(?:^|[/\\])s([0-9]+)\.txt$")


def find_reports(place: Path) -> Path | None:
    """Find the zip file, table, or folder of pNN folders with the reports, at or in `place`."""
    if place.is_file():
        return place
    if (place / "mimic-cxr-reports.zip").is_file():
        return place / "mimic-cxr-reports.zip"
    for name in _TREES:
        if any((place / name).glob("p*/p*/s*.txt")):
            return place / name
    tables = (file for end in ("csv", "csv.gz") for file in place.glob(f"[!.]*sectioned.{end}"))
    return next(tables, None)


def read_mimic_reports(source: Path, images: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Read `findings`, `impression` and `indication` for the studies of `images`, by study id."""
    patients = dict(zip(images["study_id"].tolist(), images["patient_id"].tolist(), strict=True))
    if source.is_dir():
        files = _from_folder(source, patients)
    elif source.suffix.lower() == ".zip":
        files = _from_zip(source, patients)
    else:
        table = read_columns(
            source,
            ["study", *Sections._fields],
            ["indication", "last_paragraph"],
            settings.encoding,
        )
        table["study"] = read_ids(table, "study", source, "s")
        last_paragraph = table.pop("last_paragraph")
        if settings.sections == "mimic-cxr" or not settings.as_given:
            neither = (table["findings"] + table["impression"]).str.strip() == ""
            table["impression"] = table["impression"].mask(neither, last_paragraph)
        table = drop_repeated_rows(table, "study", source).set_index("study")
        return table.loc[[study in patients for study in table.index.tolist()]]
    ours = partial(find_sections, keep_unheaded=not settings.as_given, as_given=settings.as_given)
    cut = find_mimic_sections if settings.sections == "mimic-cxr" else ours
    found = {}
    for study, content in track(files, "Reading reports", len(patients)):
        report = _decode(study, content, settings.encoding)
        found[study] = (*cut(report), find_indication(report, settings.as_given))
    index, columns = pd.Index(list(found), dtype=str), [*Sections._fields, "indication"]
    return pd.DataFrame(list(found.values()), index=index, columns=columns, dtype=str)


def _from_folder(folder: Path, patients: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    for study, patient in patients.items():
        try:
            with (folder / f"p{patient[:2]}/p{patient}/s{study}.txt").open("rb") as file:
                yield study, file.read(MAX_REPORT_BYTES + 1)
        except FileNotFoundError:
            continue


def _from_zip(source: Path, patients: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(source) as archive:
            for member in archive.infolist():
                if (match := _MEMBER.search(member.filename)) and match[1] in patients:
                    with archive.open(member) as file:
                        yield match[1], file.read(MAX_REPORT_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BicalError(
            f"{source.name} is cut off, damaged or not a plain zip file. Download it again.",
            details=str(error),
        ) from error


def _decode(study: str, content: bytes, encoding: str) -> str:
    if len(content) > MAX_REPORT_BYTES:
        raise BicalError(
            f"A report is over the limit of {MAX_REPORT_BYTES:,} bytes. Download it again.",
            details=f"s{study}.txt",
        )
    try:
        return content.decode(encoding)
    except UnicodeError as error:
        raise BicalError(
            f"A report is not {encoding} text. Set data.encoding, or download the reports again.",
            details=f"s{study}.txt",
        ) from error
