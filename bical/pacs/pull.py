"""Fetch a PACS's chest radiographs and their reports into a folder, with a manifest.

A study's files are in a folder of its own. Every name is a hash, so no reply decides a path.
`.pacs` holds a record of each study that is whole, and the manifest is made from those.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
from pydicom import Dataset, dcmread

from bical.compute.cache import digest
from bical.compute.files import atomic, claim_folder, locked, make_folder, sweep, write_text
from bical.compute.progress import track
from bical.data.io.headers import describe_header
from bical.data.io.tables import match_columns, read_table, table_format, write_table
from bical.errors import BicalError
from bical.pacs.protocol import Address, StudyError
from bical.pacs.reports import OUR_SERIES, REPORT_CLASSES, is_report, study_texts, text
from bical.pacs.search import Search
from bical.pacs.server import Pacs, connect

log = logging.getLogger(__name__)

MANIFEST, RECORDS = "manifest.csv", ".pacs"

_TAGS = {"accession": "AccessionNumber", "study_uid": "StudyInstanceUID", "study_date": "StudyDate"}
_COLUMNS = ["image", *_TAGS, "indication", "findings", "impression"]
_RADIOGRAPHS = {"CR", "DX", "DR", "RG"}
_SERIES_FIELDS = (
    *("SeriesInstanceUID", "Modality", "BodyPartExamined", "SeriesDescription", "ProtocolName"),
    "NumberOfSeriesRelatedInstances",
)
_UID = re.compile(r"[0-9]+(\.[0-9]+)*")

STUDIES, FETCHED = "Chest radiograph studies", "Files fetched"
TO_FETCH, REPORTED = "Files to fetch", "Studies with a report"
OTHERS, UNNAMED = "Other studies, left out", "Studies that name no body part, kept"


@dataclass
class Pulled:
    counts: Counter[str] = field(default_factory=Counter)
    failed: dict[str, str] = field(default_factory=dict)
    """The reason for each study or day that is not whole, by its name."""

    def raise_if_incomplete(self) -> None:
        if self.failed:
            raise BicalError(
                f"The pull is not complete: {len(self.failed):,} of its studies or searches "
                "failed. The rest is done, and the same command tries these again.",
                "\n".join(f"{name!r}: {why}" for name, why in self.failed.items()),
            )


def pull(
    address: Address,
    folder: Path,
    *,
    since: date | None = None,
    until: date | None = None,
    accessions: Sequence[str] = (),
    dry_run: bool = False,
) -> Pulled:
    """Fetch what `folder` lacks of the studies in a range of dates, or with these numbers."""
    until = _check_request(folder, since, until, accessions)
    pulled = Pulled(Counter({STUDIES: 0, TO_FETCH if dry_run else FETCHED: 0}))
    with connect(address) as pacs, ExitStack() as stack:
        if not dry_run:
            make_folder(claim_folder(folder) / RECORDS)
            stack.enter_context(locked(folder / RECORDS / "lock", "this folder"))
            stack.callback(_write_manifest, folder)
            sweep(folder)
        studies = _find(pacs, since, until, accessions, pulled)
        for study in track(studies, "Counting" if dry_run else "Fetching studies"):
            try:
                _pull_study(pacs, study, folder, dry_run, pulled.counts)
            except StudyError as error:
                pulled.failed[_name(study)] = str(error)
            except (BicalError, OSError):
                raise
            except Exception as error:  # pydicom has many errors for a damaged file.
                pulled.failed[_name(study)] = f"A file cannot be read ({type(error).__name__})."
    return pulled


def read_accessions(path: Path) -> list[str]:
    """Read a table's column `accession`, or a text file with a number on each line."""
    spellings = ["accession", "accession_number", "accession_no"]
    if path.suffix.lower() != ".txt" and table_format(path):
        table = read_table(path)
        if found := match_columns(table, spellings):
            return [number for number in table[next(iter(found.values()))].str.strip() if number]
        if len(table.columns) > 1 or path.suffix.lower() != ".csv":
            raise BicalError(f"{path} has no column named accession.")
    try:
        lines = [line.strip(' \t"') for line in path.read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeError):
        raise BicalError(f"{path} is missing, or is not UTF-8 text.") from None
    return [line for line in lines if line and not re.fullmatch(r"(?i)accession\D*", line)]


def _check_request(
    folder: Path, since: date | None, until: date | None, accessions: Sequence[str]
) -> date:
    if bool(since) == bool(accessions) or (until and accessions):
        raise BicalError("Give either dates (--since) or at least one accession number.")
    if since and since > (until or date.today()):
        raise BicalError(f"The first day, {since}, is after the last, {until or date.today()}.")
    if odd := [number for number in accessions if re.search(r"[*?\\]|^$", number)]:
        raise BicalError(
            "An accession number cannot be blank or hold *, ? or \\, which match other studies.",
            "\n".join(map(repr, odd[:50])),
        )
    ours = not folder.exists() or (folder / RECORDS).is_dir()
    if not ours and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise BicalError(f"{folder} holds other files. Pull into a new or an empty folder.")
    return until or date.today()


def _find(
    pacs: Pacs, since: date | None, until: date, accessions: Sequence[str], pulled: Pulled
) -> list[Dataset]:
    search = Search(pacs)
    log.info("Searching the PACS")
    if since:
        search.by_date(since, until)
    for number in track(dict.fromkeys(accessions), "Searching"):
        try:
            if not search.by_accession(number):
                pulled.failed[number] = "The PACS has no study with this accession number."
        except StudyError as error:
            pulled.failed[number] = str(error)
    cut = "The PACS may have cut its answer short, and no narrower search gave all of it."
    pulled.failed |= dict.fromkeys(search.doubtful, cut)
    return sorted(search.studies.values(), key=lambda study: text(study, "StudyDate"))


def _pull_study(
    pacs: Pacs, study: Dataset, folder: Path, dry_run: bool, counts: Counter[str]
) -> None:
    name = _hashed(text(study, "StudyInstanceUID"))
    record_file = folder / RECORDS / f"{name}.json"
    record, size = _read_record(record_file), text(study, "NumberOfStudyRelatedInstances")
    unchanged = size and size == record["size"]
    if not (unchanged and all((folder / file).is_file() for file in record["kept"])):
        listed = {f"{name}/{_hashed(uids[2])}.dcm": uids for uids in _list_files(pacs, study)}
        wanted = [file for file in listed if file not in record["unwanted"]]
        missing = [file for file in wanted if not (folder / file).is_file()]
        if dry_run or not (listed or record["kept"]):
            counts[STUDIES if wanted else OTHERS] += 1
            counts.update([TO_FETCH] * len(missing))
            return
        for file in missing:
            instance = pacs.fetch(*listed[file])
            # A file's own header can tell more than the search did. Images come before reports.
            has_images = any((folder / name).glob("*.dcm"))
            if _is_chest_film(instance) or (has_images and is_report(instance)):
                with atomic(folder / file) as path:
                    instance.save_as(path, enforce_file_format=True)
                counts[FETCHED] += 1
            else:
                record["unwanted"].append(file)
        kept = [file for file in wanted if file not in record["unwanted"]]
        record |= {"size": size, "kept": kept, **_describe_study(folder, kept)}
        write_text(json.dumps(record), record_file)
    rows = record["rows"]
    counts[STUDIES if rows else OTHERS] += 1
    if not dry_run:  # It knows these only of the studies that were pulled before.
        counts.update([REPORTED] * any(row["findings"] or row["impression"] for row in rows))
        counts.update([UNNAMED] * record["unnamed"])


def _list_files(pacs: Pacs, study: Dataset) -> Iterator[tuple[str, str, str]]:
    """Yield the UIDs of a study's chest radiographs and, if it has any, then of its reports."""
    modalities = set(re.findall(r"\w+", text(study, "ModalitiesInStudy").upper()))
    if modalities and not modalities & _RADIOGRAPHS:
        return
    parent = {"StudyInstanceUID": _uid(study, "StudyInstanceUID")}
    query = parent | dict.fromkeys(_SERIES_FIELDS, "")
    films, reports = [], []
    for series in _list(pacs, "SERIES", query, text(study, "NumberOfStudyRelatedSeries")):
        series.StudyDescription = text(study, "StudyDescription")
        if _is_chest_film(series):
            films.append(series)
        elif text(series, "Modality") == "SR" and text(series, "SeriesDescription") != OUR_SERIES:
            reports.append(series)
    for series in films and films + reports:
        series_uid = _uid(series, "SeriesInstanceUID")
        query = parent | {"SeriesInstanceUID": series_uid, "SOPInstanceUID": "", "SOPClassUID": ""}
        for row in _list(pacs, "IMAGE", query, text(series, "NumberOfSeriesRelatedInstances")):
            if series in films or text(row, "SOPClassUID") in ("", *REPORT_CLASSES):
                yield parent["StudyInstanceUID"], series_uid, _uid(row, "SOPInstanceUID")


def _list(pacs: Pacs, level: str, query: dict[str, str], expected: str) -> list[Dataset]:
    rows, cut = pacs.find(level, query)
    if cut or len(rows) < (int(expected) if expected.isdigit() else 1):
        raise StudyError(f"{pacs.address} did not list all of its series or files.")
    return rows


def _is_chest_film(header: Dataset) -> bool:
    radiograph = text(header, "Modality").upper() in _RADIOGRAPHS
    if not radiograph or (chest := describe_header(header).chest) is False:
        return False
    return chest or not text(header, "BodyPartExamined")


def _describe_study(folder: Path, files: list[str]) -> dict[str, Any]:
    headers = {file: dcmread(folder / file, stop_before_pixels=True) for file in files}
    images = {file: one for file, one in headers.items() if one.SOPClassUID not in REPORT_CLASSES}
    texts = study_texts(list(images.values()), list(filter(is_report, headers.values())))
    rows = [
        {"image": file} | {column: text(image, key) for column, key in _TAGS.items()} | texts
        for file, image in images.items()
    ]
    named = any(describe_header(image).chest for image in images.values())
    return {"rows": rows, "unnamed": bool(images) and not named}


def _read_record(path: Path) -> dict[str, Any]:
    """A record that is missing or damaged is made again."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {"size": "", "kept": [], "unwanted": [], "rows": [], "unnamed": False}


def _write_manifest(folder: Path) -> None:
    records = map(_read_record, (folder / RECORDS).glob("*.json"))
    table = pd.DataFrame([row for record in records for row in record["rows"]], columns=_COLUMNS)
    write_table(table.sort_values(["study_date", "image"]), folder / MANIFEST)


def _uid(row: Dataset, keyword: str) -> str:
    """A blank or a list in a request would fetch other files, and a slash would change its URL."""
    if not _UID.fullmatch(value := text(row, keyword)):
        raise StudyError(f"The PACS gave an invalid {keyword}.")
    return value


def _name(study: Dataset) -> str:
    return f"{text(study, 'AccessionNumber')} {text(study, 'StudyInstanceUID')}".strip()


def _hashed(uid: str) -> str:
    return digest(uid)[:20]
