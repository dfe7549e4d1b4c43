"""Record a file of answers in a campaign's ledger, or undo such a submission."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bical.campaign.answers import Row, read_bytes, read_rows
from bical.campaign.ledger import Answer, Ledger, Submission, add_submission, now
from bical.campaign.matching import Matcher, NoMatchError
from bical.campaign.screening import find_identifier, why_held_back
from bical.compute.files import sweep
from bical.errors import BicalError
from bical.store import CampaignFolder

_SHOWN = 200
# What is left of a report that began with = or -, once a spreadsheet has tried to work it out.
_FORMULA_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|DIV/0!|N/A|NUM!|NULL!|ERROR!)|Err:\d{3}")


@dataclass
class Receipt:
    """What a submission changed."""

    number: int | None = None
    """None if the campaign had this file already, and nothing was recorded."""
    new: list[Answer] = field(default_factory=list)
    corrected: list[Answer] = field(default_factory=list)
    unchanged: int = 0
    blank: int = 0
    passed_over: list[str] = field(default_factory=list)
    """Why each rejected answer was not taken. These lines name studies."""
    held_back: list[str] = field(default_factory=list)
    """Why each row that is no clear answer stays pending. These lines name studies too."""
    warnings: list[str] = field(default_factory=list)
    """What looks like a name or a record number in a report that was taken."""

    def counts(self) -> dict[str, int]:
        unusable = sum(bool(answer.unusable) for answer in self.new)
        return {
            "new reports": len(self.new) - unusable,
            "unusable": unusable,
            "corrected": len(self.corrected),
            "known already": self.unchanged,
            "blank": self.blank,
            "not taken": len(self.passed_over),
            "held back": len(self.held_back),
            "may name somebody": len(self.warnings),
        }

    def summary(self) -> str:
        counts = ", ".join(f"{what} {count:,}" for what, count in self.counts().items() if count)
        heading = f"Submission {self.number}" if self.number else "Nothing has changed"
        return f"{heading}: {counts}."

    def remarks(self) -> list[str]:
        """A line for each row that was not taken, or was taken with a warning."""
        kinds = {"not taken": self.passed_over, "held back": self.held_back}
        kinds["warning"] = self.warnings
        return [f"{kind}  {line}" for kind, lines in kinds.items() for line in lines]


@dataclass
class Identified:
    """A file's filled rows, sorted by whether they can be recorded."""

    answers: list[Answer] = field(default_factory=list)
    places: dict[Answer, str] = field(default_factory=dict)
    """Where each answer is in the file."""
    faults: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)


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
    original, rows = read_bytes(file), read_rows(file, encoding)
    if read_bytes(file) != original:
        raise BicalError(f"{file} changed while it was being read. Submit it again.")
    if not (filled := [row for row in rows if not row.blank]):
        raise BicalError(f"{file} has no report, and marks nothing unusable. Was it saved?")
    with folder.lock_ledger():
        sweep(folder.submission(1).parent)
        ledger = Ledger.read(folder)
        found = identify(ledger, rows, reader)
        if not (found.answers or found.faults):
            raise BicalError(
                f"No row of {printable(file.name)} holds a report, or a clear reason why not.",
                "\n".join(map(printable, found.held_back[:_SHOWN])),
            )
        receipt = record_answers(
            ledger,
            found.answers,
            reader,
            file.name,
            original,
            found.faults,
            places=found.places,
            replace=replace,
            skip=skip,
        )
    receipt.blank, receipt.held_back = len(rows) - len(filled), found.held_back
    for answer in receipt.new + receipt.corrected:
        study = ledger.studies.loc[answer.id]
        if hint := find_identifier(answer.report, study[["patient_id", "accession"]]):
            receipt.warnings.append(
                f"{found.places[answer]}, id {study['code']!r}: {hint!r} looks like a name or a "
                "record number"
            )
    return receipt


def identify(ledger: Ledger, rows: Sequence[Row], reader: str) -> Identified:
    """Match the filled rows to studies, and screen them."""
    cells = (cell for row in rows for cell in row.keys.values())
    matcher, found = Matcher(ledger.studies, ledger.asked, cells), Identified()
    for row in rows:
        if row.blank:
            continue
        try:
            study = matcher.find(row.keys)
        except NoMatchError as error:
            found.faults.append(f"{row.place}: {error}")
            continue
        where = f"{row.place}, id {ledger.studies.at[study, 'code']!r}"
        if _FORMULA_ERROR.fullmatch(row.report):
            found.faults.append(f"{where}: the spreadsheet has turned the report into {row.report}")
        elif why := why_held_back(row.report, row.unusable):
            found.held_back.append(f"{where}: {why}")
        else:
            found.answers.append(Answer(study, row.report, row.unusable, row.reader or reader))
            found.places[found.answers[-1]] = row.place
    return found


def record_answers(
    ledger: Ledger,
    answers: Sequence[Answer],
    reader: str,
    name: str,
    original: bytes = b"",
    faults: Sequence[str] = (),
    *,
    places: Mapping[Answer, str] | None = None,
    replace: bool = False,
    skip: bool = False,
) -> Receipt:
    """Add `answers` to the ledger. The caller must have held its lock since reading it."""
    by_study: dict[str, dict[object, Answer]] = {}
    for answer in answers:
        by_study.setdefault(answer.id, {}).pop(answer.key, None)
        by_study[answer.id][answer.key] = answer
    # A growing sheet or export repeats old answers, and a conflict is settled only once.
    seen = seen_answers(ledger)
    receipt, set_aside, conflicts = Receipt(passed_over=list(faults)), [], 0
    for study, distinct in by_study.items():
        held, (*others, last) = ledger.answers.get(study), distinct.values()
        if (others and not replace) or (held and held.key != last.key and not replace):
            rivals = [a for a in distinct.values() if not held or a.key != held.key]
            fresh = [answer for answer in rivals if answer.key not in seen]
            set_aside += fresh
            conflicts += bool(fresh)
            receipt.passed_over.append(_conflict(ledger, held, rivals, places or {}, not fresh))
            continue
        set_aside += [answer for answer in others if answer.key not in seen]
        if not held:
            receipt.new.append(last)
        elif held.key != last.key:
            receipt.corrected.append(last)
        else:
            receipt.unchanged += 1
    if (faults or conflicts) and not skip:
        raise _refusal(name, len(faults), conflicts, receipt.passed_over)

    accepted = receipt.new + receipt.corrected
    sha256 = hashlib.sha256(original).hexdigest() if original else ""
    if (
        accepted
        or set_aside
        or (original and all(s.sha256 != sha256 for s in ledger.active_submissions))
    ):
        receipt.number = len(ledger.submissions) + 1
        entry = Submission(receipt.number, now(), reader, name, sha256, accepted, set_aside)
        add_submission(ledger.folder, entry, original)
    return receipt


def seen_answers(ledger: Ledger, undone_too: bool = False) -> set[object]:
    entries = ledger.submissions if undone_too else ledger.active_submissions
    return {answer.key for entry in entries for answer in (*entry.accepted, *entry.set_aside)}


def undo(folder: CampaignFolder, number: int | None, reader: str) -> Submission:
    """Undo a submission, by default the latest, and return it. Its files are kept."""
    with folder.lock_ledger():
        ledger = Ledger.read(folder)
        chosen = [entry for entry in ledger.active_submissions if number in (None, entry.number)]
        if not chosen:
            raise BicalError(
                f"There is no submission {f'{number} ' if number else ''}to undo. "
                "`bical campaign history` lists them."
            )
        entry = Submission(len(ledger.submissions) + 1, now(), reader, undoes=chosen[-1].number)
        add_submission(folder, entry)
    return chosen[-1]


def quoted(answer: Answer) -> str:
    text = f"unusable: {answer.unusable}" if answer.unusable else answer.report
    return repr(text if len(text) <= 70 else text[:69] + "…")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _conflict(
    ledger: Ledger,
    held: Answer | None,
    rivals: list[Answer],
    places: Mapping[Answer, str],
    settled: bool,
) -> str:
    code = ledger.studies.at[rivals[0].id, "code"]
    theirs = " and ".join(f"{quoted(answer)} by {answer.reader}" for answer in rivals)
    ours = f", but the campaign has {quoted(held)} by {held.reader}" if held else ""
    rows = "".join(f"{places[answer]}, " for answer in rivals if answer in places)
    return f"{rows}id {code!r}: the file has {theirs}{ours}{' (seen before)' if settled else ''}"


def _refusal(name: str, faults: int, conflicts: int, lines: list[str]) -> BicalError:
    found = {"rows with an unknown id or a spoilt report": faults, "conflicting answers": conflicts}
    counts = "; ".join(f"{what}: {count:,}" for what, count in found.items() if count)
    replace = ", or --replace to use the file's newest answer for a study" if conflicts else ""
    more = [f"and {len(lines) - _SHOWN:,} more"] if len(lines) > _SHOWN else []
    return BicalError(
        f"Nothing in {printable(name)} was taken ({counts}). Correct it, or add --skip to take "
        f"its other rows{replace}.",
        "\n".join([*map(printable, lines[:_SHOWN]), *more]),
    )
