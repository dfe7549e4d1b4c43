"""A manifest: the user's own table, with a row for each image."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from bical.data.dataset import COLUMNS, SPLIT_SPELLINGS, Dataset
from bical.data.datasets.chat import with_chat_reports
from bical.data.datasets.image_files import EmbeddedImages, find_images
from bical.data.datasets.published import as_manifest
from bical.data.findings import FINDINGS
from bical.data.io import tables
from bical.data.io.cells import as_list, column_key
from bical.data.io.headers import read_age
from bical.data.labels import read_given_labels, write_answer
from bical.data.sections import choose_text, one_line
from bical.data.settings import DataSettings
from bical.errors import BicalError

# The optional columns beyond `COLUMNS`, each with its other usual names.
_DETAILS = {
    "accession": ("accession_number", "accession_no"),
    "study_uid": ("study_instance_uid",),
    "age": ("patient_age",),
    "machine": ("manufacturer",),
    "modality": (),
}
_NOT_RADIOGRAPHS = r"(?i)\b(CTA?|CCT|MRI?|US|ultrasound|PE?T|NM|MG|XA|RF|tomography)\b"

Refuse = Callable[[pd.Series, str, str], None]


def read_manifest(path: Path, settings: DataSettings, needs_reports: bool = False) -> Dataset:
    """Read a row for each listed image, whether or not it has a report or its file is there."""
    embedded, notes = EmbeddedImages(), list[str]()
    table, cells, given, published = _read_columns(path, settings, embedded, needs_reports, notes)
    findings, has_reports = None, True
    if given:
        reports = table.reindex(columns=["report"], fill_value="")["report"].str.strip()
        has_reports = needs_reports and bool((reports != "").any())
        if len(published) > 1 and not settings.blank_labels:
            # CheXpert leaves a whole row blank if its report mentions none of the findings.
            settings = settings.model_copy(update={"blank_labels": "absent"})
        findings, answers = read_answers(
            path, cells[given], reports if has_reports else None, settings, needs_reports
        )
        table = table.assign(report=answers)
        notes += [f"The labels' findings are: {'; '.join(findings)}."] if findings else []
    labels = tables.read_labels(table, () if given else FINDINGS)
    rows = table.reindex(columns=[*COLUMNS, *_DETAILS], fill_value="").astype("str")
    numbered = _one_row_an_image(rows.apply(lambda column: column.str.strip()).join(labels))
    refuse = partial(_refuse, path, numbered)
    rows = _normalise(numbered.reset_index(drop=True), notes)
    if os.name != "nt" and not settings.image_folder:
        refuse(
            rows["image"].str.match("[A-Za-z]:/"),
            "an image on a Windows drive",
            "Give each image's path from the manifest's folder, or set data.image_folder.",
        )

    folder = path.absolute().parent
    if "id" not in table:
        names = rows["image"].str.removeprefix(f"{embedded.folder.as_posix()}/")
        rows["id"] = names.str.removeprefix(f"{folder.as_posix()}/")
    has_image, has_id = rows["image"] != "", rows["id"] != ""
    refuse(has_image & ~has_id, "a blank id", "Give every row an id, or remove the column.")
    refuse(
        has_id & rows["id"].duplicated(),
        "a repeated id" if "id" in table else "a repeated image",
        "Each row needs an id of its own; the images of one study share a study_id instead.",
    )
    # A row with no image has no id to go by either.
    rows["id"] = rows["id"].where(has_id, "row:" + rows.index.astype("str").to_series(rows.index))
    rows = _identify_studies(rows, settings.as_given, notes)

    unit, study = rows["study_id" if settings.unit == "study" else "id"], rows["study_id"]
    unlisted = unit.nunique() - unit[has_image].nunique()
    imageless = numbered[(~study.isin(study[has_image]) & ~study.duplicated()).to_numpy()]
    without_image = tuple(
        row["id"] or row["study_id"] or tables.row_name(imageless, number)
        for number, row in imageless.iterrows()
    )
    used = has_image & ((rows["report"] != "") | (not needs_reports))
    rows["split"] = _read_splits(rows["split"], used, refuse)
    images = rows[has_image].reset_index(drop=True)
    search = settings.image_folder is not None or bool(published)
    images["image"] = find_images(images["image"], settings.image_folder or folder, search)
    left_out = {"no image listed": unlisted} if unlisted else {}
    dataset = Dataset("manifest", images, left_out, tuple(notes), without_image)
    cells = cells.loc[numbered.index[has_image]].set_axis(images["id"])
    return replace(dataset, findings=findings, has_reports=has_reports, cells=cells)


def read_answers(
    path: Path,
    cells: pd.DataFrame,
    reports: pd.Series | None,
    settings: DataSettings,
    needs_answers: bool,
) -> tuple[tuple[str, ...], list[str]]:
    """Return the findings of the label columns `cells`, and each row's answer.

    The answer is "" if the row lacks its labels, or its report where there are `reports`.
    """
    findings, rows = read_given_labels(path, cells, settings.blank_labels)
    if needs_answers and not findings:
        raise BicalError(f"The labels of {path} name no finding. Check data.columns.labels.")
    if needs_answers and not settings.blank_labels and None in rows and {} not in rows:
        raise BicalError(
            f"In {path}, {rows.count(None):,} rows have blank labels, and no row says that it has "
            "no finding. Say what a blank means: --set data.blank_labels=absent if those studies "
            "have no finding, or data.blank_labels=unlabelled to leave them out."
        )
    if reports is None:
        return findings, ["" if row is None else write_answer(row) for row in rows]
    return findings, [
        write_answer(row, report) if report and row is not None else ""
        for row, report in zip(rows, reports.tolist(), strict=True)
    ]


def _read_columns(
    path: Path,
    settings: DataSettings,
    embedded: EmbeddedImages,
    needs_reports: bool,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.DataFrame, list[str], list[str]]:
    """Read the table, and give the columns that have a meaning their usual names.

    Also return it under its own names, the label columns to use, and those of a published table.
    """
    columns = settings.columns
    named = {"image": "image"} | columns.model_dump(exclude_none=True, exclude={"labels"})
    # A chat's columns are made after it is read. Other formats need the names to find their header.
    may_be_chat = tables.table_format(path) in ("json", "jsonl", "parquet")
    read = partial(
        tables.read_table,
        path,
        encoding=settings.encoding,
        separator=settings.separator,
        store_file=embedded.store,
    )
    try:
        # The more names, the surer the header. But any of them may be missing.
        tries = [({"report": "report"} | named).values(), named.values()]
        for names in () if may_be_chat else tries:
            with suppress(tables.MissingColumnError):
                table = read(list(names))
                break
        else:
            table = read(())
        table, chat_notes = with_chat_reports(table, named.get("report", "report"))
        usual: list[str] = []
        # Whoever names the image's column for a campaign wants reports, and not the labels.
        if not columns.report and (needs_reports or columns.labels or not columns.image):
            table, usual = as_manifest(path, table)
        table = cells = tables.require_columns(path, table, list(named.values()))
        labels = label_names(path, table, columns.labels) if columns.labels else usual
        free = table.drop(columns=[*named.values(), *labels])
        sources = tables.match_columns(free, set(COLUMNS) - named.keys()) | named
        sources = _report_columns(table.drop(columns=labels), sources, settings)
        if needs_reports and not labels and not sources.keys() & {"report", "impression"}:
            tables.require_columns(path, free, ["report"])
    except tables.MissingColumnError as error:
        role = next((role for role, name in named.items() if name in error.columns), "report")
        cure = f"If it goes by another name, set data.columns.{role} to that name."
        if role == "report" and not columns.report:
            cure += " If the table has labels and no reports, set data.columns.labels."
        if not may_be_chat:
            cure += " If its separator is not a comma, tab, semicolon or bar, set data.separator."
        missing = " or ".join(map(repr, error.columns))
        raise BicalError(f"{path} has no column {missing}. {cure}", error.details) from None
    if table.empty:
        raise BicalError(f"{path} has a header but no rows.")
    for role, spellings in _DETAILS.items():
        if found := tables.match_columns(free, [role, *spellings]):
            sources.setdefault(role, next(iter(found.values())))
    table = table.assign(**{role: table[name] for role, name in sources.items()})
    notes += chat_notes
    if "impression" in sources:
        table = _join_impressions(table, settings, notes)
    return table, cells, labels, usual


def label_names(path: Path, table: pd.DataFrame, wanted: str | Sequence[str]) -> list[str]:
    """Return the table's own spelling of the columns that `data.columns.labels` names."""
    if isinstance(wanted, str):
        wanted = [wanted] if tables.match_columns(table, [wanted]) else wanted.split(",")
    found = tables.match_columns(table, wanted)
    if missing := [name.strip() for name in wanted if name not in found]:
        raise BicalError(
            f"{path} has no column {' or '.join(map(repr, missing))}, which data.columns.labels "
            "names.",
            "Its columns are: " + ", ".join(repr(name[:40]) for name in table.columns[:40]),
        )
    return list(dict.fromkeys(found.values()))


def _report_columns(
    table: pd.DataFrame, sources: dict[str, str], settings: DataSettings
) -> dict[str, str]:
    """Add the columns of a report's sections to `sources`, if the table has them apart."""
    found = tables.match_columns(table, ["findings", "impression", "impressions", "conclusion"])
    findings = found.pop("findings", None)
    impression = sources.get("impression") or next(iter(found.values()), None)
    report = sources.get("report")
    if not impression:  # By itself, a column named `findings` may well hold labels.
        return sources
    if not report:
        return sources | {"impression": impression} | ({"report": findings} if findings else {})
    usual = report == findings or column_key(report) == "report"
    return sources | {"impression": impression} if usual and not settings.as_given else sources


def _join_impressions(
    table: pd.DataFrame, settings: DataSettings, notes: list[str]
) -> pd.DataFrame:
    """Make each report of its two sections. One that has its impression already stays as it is."""
    sections = table.reindex(columns=["report", "impression"], fill_value="")
    whole = pd.Series(map(_includes, sections["report"], sections["impression"]), table.index)
    whole &= settings.text != "impression"
    if "report" not in table:
        notes.append(
            "The manifest has a column of impressions but none of findings. If it goes by another "
            "name, set data.columns.report to that name."
        )
    elif settings.text == "both" and (joined := (~whole).sum()):
        notes.append(f"Rows whose impression column was joined to their report: {joined:,}.")
    chosen = choose_text(sections.rename(columns={"report": "findings"}), settings)
    return table.assign(report=sections["report"].where(whole, chosen))


def _includes(report: str, impression: str) -> bool:
    """Whether the impression ends the report, or is in it as whole sentences (not after "no")."""
    text, wanted = one_line(report).rstrip("."), one_line(impression).rstrip(".")
    sentences = rf"(?i)(^|[.:] ?){re.escape(wanted)}(\.|$)"
    return text.endswith(wanted) or bool(re.search(sentences, text))


def _one_row_an_image(rows: pd.DataFrame) -> pd.DataFrame:
    """Turn a row that lists several images, and perhaps their views, into a study of those."""
    if not rows["image"].str.startswith("[").any():
        return rows
    numbers, records = [], []
    for number, row in zip(rows.index, rows.to_dict("records"), strict=True):
        images = _texts(row["image"]) or [""]
        views = _texts(row["view"]) if row["view"].startswith("[") else [row["view"]]
        several = len(images) > 1
        for place, image in enumerate(images):
            record = row | {
                "image": image,
                "view": views[place] if len(views) == len(images) else "",
            }
            if several:
                record["study_id"] = row["study_id"] or row["id"] or images[0]
                record["id"] = f"{row['id']}/{place + 1}" if row["id"] else ""
            numbers.append(number)
            records.append(record)
    return pd.DataFrame(records, pd.Index(numbers, name=rows.index.name)).astype(rows.dtypes)


def _texts(cell: str) -> list[str]:
    values = as_list(cell)
    return [cell] if values is None else [str(value or "").strip() for value in values]


def _normalise(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    for name in ("indication", "report"):
        rows[name] = rows[name].str.replace(r"\r\n?", "\n", regex=True)
    # pandas writes 12 as 12.0 in a column that has gaps.
    for name in ("patient_id", "study_id", "accession"):
        rows[name] = rows[name].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    rows["image"] = rows["image"].str.replace("\\", "/").str.replace(r"^(\./)+", "", regex=True)
    rows["view"] = rows["view"].str.upper()
    written = rows["age"] != ""
    rows["age"] = rows["age"].map(read_age).astype(float)
    if odd := (written & rows["age"].isna()).sum():
        notes.append(f"Ages that are not like 61 or 6 months, and count as unknown: {odd:,}.")
    rows["radiograph"] = rows.pop("modality").str.count(_NOT_RADIOGRAPHS) == 0
    return rows


def _refuse(path: Path, numbered: pd.DataFrame, wrong: pd.Series, fault: str, cure: str) -> None:
    """Refuse the `wrong` rows. `numbered` has the same rows, under their numbers in the file."""
    wrong = wrong.set_axis(numbered.index)
    listed = (tables.row_name(numbered, number, with_id=True) for number in wrong.index[wrong][:50])
    tables.refuse_rows(path, wrong, fault, cure, "\n".join(listed))


def _identify_studies(rows: pd.DataFrame, as_given: bool, notes: list[str]) -> pd.DataFrame:
    """Fill in each row's study and patient."""
    study, patient = rows["study_id"], rows["patient_id"]
    known = (study != "") & (patient != "")
    if (patient[known].groupby(study[known]).nunique() > 1).any():
        study = study.mask(study != "", patient + "/" + study)
        notes.append("Some patients share a study_id, so studies are told apart by patient too.")
    # The prefixes keep a stand-in from matching another row's real id.
    study = study.mask(study == "", ("image:" if (study != "").any() else "") + rows["id"])

    def from_study(column: pd.Series) -> pd.Series:
        cells = column.mask(column == "")
        if cells.notna().all():
            return column
        return cells.fillna(cells.sort_values().groupby(study).transform("first")).fillna("")

    patient = from_study(patient)
    rows = rows.assign(gives_patient=patient != "", gives_study=rows["study_id"] != "")
    patient = patient.mask(patient == "", ("study:" if (patient != "").any() else "") + study)
    # Otherwise intake shares out a study's texts, once headers have shown that it is one patient's.
    texts = {name: from_study(rows[name]) for name in ("indication", "report") if as_given}
    return rows.assign(study_id=study, patient_id=patient, **texts)


def _read_splits(names: pd.Series, usable: pd.Series, refuse: Refuse) -> pd.Series:
    if (names[usable] == "").all():
        return pd.Series("", index=names.index, dtype="str")
    splits = names.str.lower().map(SPLIT_SPELLINGS).astype("str")
    refuse(
        splits.isna() & usable,
        "a split that is not train, validation or test",
        "Give every row one of those, or remove the column to have the data split by patient.",
    )
    return splits.fillna("")
