"""Take answers: read a filled sheet or Label Studio's export, and record it, or undo that."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from bical.campaign import label_studio
from bical.campaign.ledger import ROOM, Answer, Ledger, Submission, add_submission
from bical.campaign.matching import KEYS, Matcher, NoMatchError
from bical.compute.files import sweep
from bical.config.stored import read_stored_settings
from bical.data import privacy
from bical.data.findings import NO_FINDING
from bical.data.io import tables
from bical.data.labels import read_answer, write_answer
from bical.errors import BicalError
from bical.labelers import can_read, load_labeler
from bical.labelers.rules import RulesLabeler
from bical.store import CampaignFolder

MAX_BYTES = 2**28

_COLUMNS = {
    "id": ("id",),
    "image": ("image",),
    "accession": ("accession", "accession number"),
    "study_uid": ("study_uid", "StudyInstanceUID"),
    "report": ("report",),
    "unusable": ("unusable",),
    "reader": ("reader", "annotator"),
}
_SHOWN, _DETAILS_SHOWN = 20, 200
_LONGEST_REMARK = 200  # characters; a longer text is a report, however it starts
# What is left of a report that began with = or -, once a spreadsheet has tried to work it out.
_FORMULA_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|DIV/0!|N/A|NUM!|NULL!|ERROR!)|Err:\d{3}")


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b", re.IGNORECASE)


_PLACEHOLDER = _pattern(
    r"n ?[/.]? ?[ar]|not (?:applicable|available|done|reported|read|sure)|nan|null|x+|tb[acd]",
    r"to ?do|pending|later|skip(?:ped)?|blank|empty|unknown|no report|test|(?:see|in) pacs",
)
_OTHER_ROW = _pattern(
    r"(?:(?:same|similar|identical) (?:as|to)|as|see|like|per) (?:the )?(?:previous |last )?"
    r"(?:row|above|below)|ditto|idem|same$"
)
_ONLY_EARLIER_STUDY = _pattern(
    r"(?:(?:same|similar|identical) (?:as|to)|see) (?:the )?(?:previous|prior|last|before)"
    r"(?: [\w-]+)?"
)
_UNUSABLE = _pattern(r"un-?(?:usable|useable|reportable)|not (?:usable|reportable)")
_COMPLAINT = _pattern(
    _UNUSABLE.pattern,
    r"unreadable|illegible|uninterpretable|non-? ?diagnostic|not (?:readable|diagnostic)",
    r"(?:cannot|can ?not|can['’]?t|unable to|could not) (?:be )?(?:read|report|open|interpret)\w*",
    r"(?:poor|bad|low|inadequate|insufficient|diagnostic) (?:image )?quality|rotated|blurr(?:ed|y)",
    r"(?:over|under)-? ?exposed|corrupt\w*|duplicate|cut off|(?:not|\w+n['’]t) (?:load|open)\w*",
    r"(?:no|wrong|missing|blank|broken) (?:image|film|patient)|(?:image|film) (?:is )?missing",
    r"not an? (?:chest|frontal|cxr)|lateral (?:view |film )?only",
)
_NORMAL = _pattern(r"clear|normal|unremarkable|no acute|nad")
_USABLE = _pattern(r"ok(?:ay)?|fine|good|adequate|acceptable|readable|usable|done|no|none")
_YES = _pattern(r"y|yes|x|true|1(?:\.0)?|another reason|shows who the patient is")
_NO = ("", "no", "n", "false", "0", "0.0", "-", "n/a", "na", "nan", "none", "usable")


@dataclass(frozen=True)
class Row:
    """One answer as the file gives it."""

    place: str
    """Where the answer is in the file, such as "row 3". It holds no patient data."""
    keys: dict[str, str]
    """The values that identify the study, by their names in `KEYS`."""
    report: str
    unusable: str
    reader: str
    unclear: str = ""
    """Why the row's ticks are no answer."""

    @property
    def blank(self) -> bool:
        return not (self.report or self.unusable or self.unclear)


class Problem(NamedTuple):
    """Why a row was not taken. Only its `place` may go to Prefect, as `reason` names the study."""

    place: str
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.place}, {self.reason}" if self.place else self.reason)


@dataclass
class Receipt:
    """What a file holds, and what recording it has changed."""

    answers: dict[Answer, str] = field(default_factory=dict)
    """The file's clear answers, each with its place in the file. A study's newest is last."""
    number: int | None = None
    """None if the campaign had this file already, and nothing was recorded."""
    new: list[Answer] = field(default_factory=list)
    corrected: list[Answer] = field(default_factory=list)
    unchanged: int = 0
    blank: int = 0
    rejected: list[Problem] = field(default_factory=list)
    """The rows that are unknown or conflict, and were skipped."""
    held_back: list[Problem] = field(default_factory=list)
    """The rows that are no clear answer, and so stay pending."""
    may_name_somebody: list[str] = field(default_factory=list)
    """The places of reports that were taken, but seem to hold a name or a record number."""
    unreadable: list[str] = field(default_factory=list)
    """The places of reports that were taken, but that the labeler cannot read."""

    @property
    def held_back_rows(self) -> list[str]:
        return [problem.place for problem in self.held_back]

    @property
    def rejected_rows(self) -> list[str]:
        return [problem.place for problem in self.rejected]

    def counts(self) -> dict[str, int]:
        unusable = sum(bool(answer.unusable) for answer in self.new)
        return {
            "new reports": len(self.new) - unusable,
            "unusable": unusable,
            "corrected": len(self.corrected),
            "known already": self.unchanged,
            "blank": self.blank,
            "not taken": len(self.rejected),
            "held back": len(self.held_back),
            "may name somebody": len(self.may_name_somebody),
            "unreadable to the labeler": len(self.unreadable),
        }

    def summary(self) -> str:
        counts = ", ".join(f"{what} {count:,}" for what, count in self.counts().items() if count)
        heading = f"Submission {self.number}" if self.number else "Nothing has changed"
        return f"{heading}: {counts}."

    def remarks(self) -> list[str]:
        """Return lines about the rows that need attention."""
        kinds = {"Not taken": self.rejected, "Held back": self.held_back}
        lines = [f"{kind}: {line}" for kind, lines in kinds.items() for line in _first(lines)]
        if self.may_name_somebody:
            lines.append(
                f"May name somebody: {', '.join(_first(self.may_name_somebody))}. Exports hold "
                "such reports back. Take out any name or record number, and submit with --replace."
            )
        if self.unreadable:
            lines.append(
                f"The labeler cannot read {', '.join(_first(self.unreadable))}, so the model "
                "learns no findings there. It reads English reports of the chest."
            )
        return list(map(printable, lines))


def submit(
    folder: CampaignFolder,
    file: Path,
    reader: str,
    *,
    replace: bool = False,
    skip: bool = False,
    encoding: str = "utf-8-sig",
) -> Receipt:
    """Record the whole file or, if a row is unknown or conflicts, none of it.

    `reader` is used for rows that name no reader. With `replace`, the file's answers replace
    earlier ones. With `skip`, the good rows are taken even if others are not. A row that is no
    clear answer, such as "N/A", stays pending as a blank one does, and is named in the receipt.
    """
    findings = read_stored_settings(folder.record()["settings"]).labeler.given
    original, rows = read_bytes(file), read_rows(file, encoding, findings)
    if read_bytes(file) != original:
        raise BicalError(f"{file} changed while it was being read. Submit it again.")
    if all(row.blank for row in rows):
        answer = "ticks no finding" if findings else "has no report"
        raise BicalError(f"{file} {answer}, and marks nothing unusable. Was it saved?")
    with folder.lock_ledger():
        sweep(folder.submission(1).parent)
        receipt = match_rows(ledger := Ledger.read(folder), rows, reader)
        if not (receipt.answers or receipt.rejected):
            raise BicalError(
                f"No row of {printable(file.name)} holds a report, or a clear reason why not. "
                f"See {_places(receipt.held_back)}.",
                "\n".join(_first(receipt.held_back, _DETAILS_SHOWN)),
            )
        record_answers(ledger, receipt, reader, file.name, original, replace=replace, skip=skip)
    taken = [answer for answer in receipt.new + receipt.corrected if not answer.unusable]
    named = [answer for answer in taken if ledger.find_identifier(answer.id, answer.report)]
    receipt.may_name_somebody = [receipt.answers[answer] for answer in named]
    with suppress(BicalError):  # The answers are saved, so a labeler that is missing must not fail.
        readable = can_read(load_labeler(ledger.settings.labeler), [a.report for a in taken])
        receipt.unreadable = [receipt.answers[answer] for answer in compress(taken, ~readable)]
    return receipt


def undo(folder: CampaignFolder, number: int | None, reader: str) -> Submission:
    """Undo a submission, and return it. Its files are kept.

    With no `number`, it is the last file that was submitted. Readers may sign at any moment, so a
    report from the reading room is undone only by its number.
    """
    with folder.lock_ledger():
        ledger = Ledger.read(folder)
        active = ledger.active_submissions
        if number:
            chosen = [entry for entry in active if entry.number == number]
        else:  # The reports that came with the data count only if nothing has come since.
            chosen = [e for e in active if e.sha256 or (e is active[-1] and e.file != ROOM)]
        if not chosen:
            missing = f"submission {number}" if number else "submitted file"
            raise BicalError(
                f"There is no {missing} to undo. `bical campaign history` lists the submissions "
                "and the reading room's reports, each with the number to undo it by."
            )
        add_submission(ledger, reader, undoes=chosen[-1].number)
    return chosen[-1]


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BicalError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise BicalError(f"{path} is over {MAX_BYTES // 2**20} MiB. Submit it in parts.")
    return content


def read_rows(path: Path, encoding: str = "utf-8-sig", findings: Sequence[str] = ()) -> list[Row]:
    """Return every row or annotation, blank ones included, with a study's newest answer last.

    With `findings`, the file is a sheet that has a column for each, in place of the report.
    """
    if path.suffix.lower() == ".json" and not findings:
        return [_row(*found) for found in label_studio.read_export(path, read_bytes(path))]
    if not tables.table_format(path):
        raise BicalError(f"{path} should be a .csv or .xlsx sheet, or Label Studio's .json export.")
    return [_row(*found) for found in _read_sheet(path, encoding, findings)]


def _read_sheet(
    path: Path, encoding: str, findings: Sequence[str]
) -> list[tuple[str, dict[str, str]]]:
    try:
        table = tables.read_table(path, findings or ["report"], encoding=encoding)
    except tables.MissingColumnError as error:
        if findings:  # A finding whose column is gone would count as absent.
            raise
        try:
            table = tables.read_table(path, ["unusable"], encoding=encoding)
        except tables.MissingColumnError:
            raise error from None
    columns = {
        role: column
        for role, names in _COLUMNS.items()
        for column in tables.match_columns(table, names).values()
    }
    if not columns.keys() & set(KEYS):
        raise BicalError(f"{path} has no column id, accession or study_uid to identify studies.")
    exported = tables.match_columns(table, label_studio.ORDER)
    if "annotation_id" in exported:
        columns |= exported
    cells = table[list(columns.values())].set_axis(list(columns), axis=1).to_dict("index")
    if findings:
        ticked = tables.match_columns(table, [NO_FINDING, *findings])
        for number, row in cells.items():
            row |= _ticks({name: table.at[number, column] for name, column in ticked.items()})
    rows = [(tables.row_name(table, number), row) for number, row in cells.items()]
    return label_studio.read_flat(rows) if "annotation_id" in exported else rows


def _ticks(cells: dict[str, str]) -> dict[str, str]:
    """Make a row's `report` of its findings' cells, or say why they are `unclear`."""
    labels = {}
    for name, cell in cells.items():
        try:
            labels[name] = tables.read_label(visible(cell))
        except ValueError:
            why = f"it has {cell[:70]!r} under {name}. Write 1, 0, -1 (uncertain) or nothing"
            return {"report": "", "unclear": why}
    is_normal = labels.pop(NO_FINDING, None)
    has_finding = any(label in (1, -1) for label in labels.values())
    if is_normal == 1 and has_finding:
        return {"report": "", "unclear": f"it ticks both a finding and {NO_FINDING}"}
    if is_normal in (0, -1) and not has_finding and 0 not in labels.values():
        return {"report": "", "unclear": f"it ticks neither a finding nor {NO_FINDING}"}
    is_filled = is_normal == 1 or has_finding or 0 in labels.values()
    return {"report": write_answer(labels) if is_filled else ""}


def _row(place: str, cells: dict[str, str]) -> Row:
    cell = dict.fromkeys(_COLUMNS, "") | {role: text.strip() for role, text in cells.items()}
    report = re.sub(r"\r\n?", "\n", cell["report"])
    unusable = "" if visible(cell["unusable"]).casefold().rstrip(".") in _NO else cell["unusable"]
    if report.casefold().rstrip(".") == "unusable":
        report, unusable = "", unusable or "unusable"
    keys = {key: cell[key] for key in KEYS if cell[key]}
    return Row(place, keys, report, unusable, cell["reader"], cell.get("unclear", ""))


def match_rows(ledger: Ledger, rows: Sequence[Row], reader: str) -> Receipt:
    """Match the filled rows to studies, and hold back those that are no clear answer."""
    cells = (cell for row in rows for cell in row.keys.values())
    matcher = Matcher(ledger.studies, ledger.asked, cells)
    receipt = Receipt(blank=sum(row.blank for row in rows))
    for row in (row for row in rows if not row.blank):
        try:
            study = matcher.find(row.keys)
        except NoMatchError as error:
            receipt.rejected.append(Problem(row.place, str(error)))
            continue
        where = f"id {ledger.studies.at[study, 'code']!r}"
        if _FORMULA_ERROR.fullmatch(row.report):
            why = f"the spreadsheet has turned the report into {row.report}"
            receipt.rejected.append(Problem(row.place, f"{where}: {why}"))
        elif why := row.unclear or _why_unclear(row.report, row.unusable):
            receipt.held_back.append(Problem(row.place, f"{where}: {ledger.redact(study, why)}"))
        else:
            answer = Answer(study, row.report, row.unusable, row.reader or reader)
            receipt.answers.pop(answer, None)
            receipt.answers[answer] = row.place
    return receipt


def why_no_report(report: str) -> str:
    """Say why a text is a remark and not a report, such as "N/A" or "ditto", or return ""."""
    text = " ".join(visible(report).split())
    if len(text) > _LONGEST_REMARK or read_answer(report)[1] is not None:
        return ""
    bare = text.strip(" .,;:!?-–—_*#()[]<>\"'")
    if not any(map(str.isalnum, text)) or _PLACEHOLDER.fullmatch(bare):
        return f"{report[:70]!r} is not a report"
    if _OTHER_ROW.match(bare) or _ONLY_EARLIER_STUDY.fullmatch(bare):
        return f"{text[:70]!r} only refers to another report. Write this one out"
    only_complains = _COMPLAINT.search(text) and not (
        _NORMAL.search(text) or RulesLabeler().explain(text)
    )
    if _UNUSABLE.match(bare) or only_complains:
        return f"{text[:70]!r} is not a report. If the image is unusable, say so under unusable"
    return ""


def _why_unclear(report: str, unusable: str) -> str:
    """Say why a filled row is neither clearly a report nor clearly unusable, or return ""."""
    fault = why_no_report(report) if report else ""
    if not unusable:
        return fault
    if _YES.fullmatch(unusable) or _UNUSABLE.search(unusable):
        return ""
    is_reason = bool(_COMPLAINT.search(unusable)) or privacy.shows_patient(unusable)
    calls_it_usable = (_USABLE.search if report else _USABLE.fullmatch)(unusable.rstrip(".!"))
    has_report = bool(report) and not fault
    if (has_report and not is_reason) or (calls_it_usable and (has_report or not report)):
        return f"it has {unusable[:70]!r} under unusable. Clear that cell, or write yes in it"
    return ""


def record_answers(
    ledger: Ledger,
    receipt: Receipt,
    reader: str,
    name: str,
    original: bytes = b"",
    *,
    replace: bool = False,
    skip: bool = False,
) -> None:
    """Add `receipt.answers` to the ledger, whose lock the caller holds, and fill in the rest."""
    by_study: dict[str, dict[object, Answer]] = {}
    for answer in receipt.answers:
        by_study.setdefault(answer.id, {}).pop(answer.key, None)
        by_study[answer.id][answer.key] = answer
    # A growing sheet or export repeats old answers, and a conflict is settled only once.
    seen = answer_keys(ledger.active_submissions)
    faults, set_aside, conflicts = list(receipt.rejected), [], []
    for study, distinct in by_study.items():
        held, (*others, last) = ledger.answers.get(study), distinct.values()
        if not replace and (others or (held and held.key != last.key)):
            rivals = [a for a in distinct.values() if not held or a.key != held.key]
            fresh = [answer for answer in rivals if answer.key not in seen]
            set_aside += fresh
            place = " and ".join(filter(None, map(receipt.answers.get, rivals)))
            why = _describe_conflict(ledger, held, rivals)
            receipt.rejected.append(Problem(place, why if fresh else f"{why} (seen before)"))
            if fresh:
                conflicts.append(receipt.rejected[-1])
            continue
        set_aside += [answer for answer in others if answer.key not in seen]
        if not held:
            receipt.new.append(last)
        elif held.key != last.key:
            receipt.corrected.append(last)
        else:
            receipt.unchanged += 1
    if (faults or conflicts) and not skip:
        raise _refusal(name, faults, conflicts)

    accepted = receipt.new + receipt.corrected
    is_new_file = original and not has_file(ledger.active_submissions, original)
    if accepted or set_aside or is_new_file:
        receipt.number = add_submission(
            ledger, reader, name, original, accepted=accepted, set_aside=set_aside
        )


def has_file(submissions: Sequence[Submission], content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() in {entry.sha256 for entry in submissions}


def answer_keys(submissions: Sequence[Submission]) -> set[object]:
    return {answer.key for entry in submissions for answer in (*entry.accepted, *entry.set_aside)}


def _describe_conflict(ledger: Ledger, held: Answer | None, rivals: list[Answer]) -> str:
    def quote(answer: Answer) -> str:
        text = f"unusable: {answer.unusable}" if answer.unusable else answer.report
        text = ledger.redact(answer.id, text)
        return f"{text if len(text) <= 70 else text[:69] + '…'!r} by {answer.reader}"

    code = ledger.studies.at[rivals[0].id, "code"]
    ours = f", but the campaign has {quote(held)}" if held else ""
    return f"id {code!r}: the file has {' and '.join(map(quote, rivals))}{ours}"


def _refusal(name: str, faults: Sequence[Problem], conflicts: Sequence[Problem]) -> BicalError:
    found = {"an unknown id or a spoilt report": faults, "conflicting answers": conflicts}
    where = "; ".join(f"{what}: {_places(rows)}" for what, rows in found.items() if rows)
    replace = ", or --replace to use the file's newest answer for a study" if conflicts else ""
    return BicalError(
        f"Nothing in {printable(name)} was taken ({where}). Correct it, or add --skip to take "
        f"its other rows{replace}.",
        "\n".join(_first([*faults, *conflicts], _DETAILS_SHOWN)),
    )


def _places(problems: Sequence[Problem]) -> str:
    return ", ".join(_first([problem.place for problem in problems]))


def _first(items: Sequence[object], limit: int = _SHOWN) -> list[str]:
    more = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    return [*map(str, items[:limit]), *more]


def visible(text: str) -> str:
    """Drop zero-width spaces and other characters that show nothing, and trim the text."""
    return "".join(c for c in text if c.isspace() or unicodedata.category(c)[0] != "C").strip()


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
