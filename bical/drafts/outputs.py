"""Where drafts go: files, a PACS or the terminal. Each is checked before the work is done."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from bical.data.io.tables import find_manifests, table_format, write_table
from bical.drafts.drafting import NOTICE, Drafted, Drafts
from bical.drafts.fhir import Systems, write_bundle
from bical.drafts.inputs import Request
from bical.drafts.models import Model
from bical.drafts.page import write_page
from bical.errors import BicalError, writing
from bical.generator.drafts import Draft
from bical.pacs.protocol import Address
from bical.pacs.server import connect

_PAGES = (".html", ".htm")
_MOST_NAMED, _MOST_WARNINGS = 5, 10


class UnsentError(BicalError):
    """The PACS did not take some drafts. `reasons` says why, by id."""

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(
            f"The PACS did not take {len(reasons):,} of the drafts. Everything else is done, and "
            "sending again makes no second copies.",
            "\n".join(f"{study!r}: {why}" for study, why in reasons.items()),
        )
        self.reasons = reasons


@dataclass(frozen=True)
class Outputs:
    files: Sequence[Path] = ()
    """Tables and pages."""
    dicom_sr: Path | None = None
    fhir: Path | None = None
    send: Address | None = None
    systems: Systems = field(default_factory=Systems)

    def check(self, sources: Sequence[Path]) -> None:
        """Refuse an output that is of an unknown kind, cannot be written, or is an input."""
        for file in self.files:
            if not (table_format(file) or file.suffix.lower() in _PAGES):
                raise BicalError(
                    f"--out {file} must name an .html page, or a .csv, .tsv, .xlsx, .jsonl or "
                    ".parquet table. For DICOM, use --dicom-sr FOLDER."
                )
        if self.fhir and self.fhir.suffix.lower() != ".json":
            raise BicalError(f"--fhir {self.fhir} must name a .json file.")
        for system in filter(None, (self.systems.patient, self.systems.accession)):
            if not (self.fhir and re.fullmatch(r"(?i)[a-z][a-z0-9+.-]*:\S+", system)):
                raise BicalError(
                    f"The system {system} must be a URI, such as urn:oid:1.2.3, and needs --fhir."
                )
        manifests = [file for source in sources for file in find_manifests(source)]
        taken = {path.resolve() for path in (*sources, *manifests)}
        for file in filter(None, [*self.files, self.fhir]):
            if file.is_dir():
                raise BicalError(f"{file} is a folder. Give the name of a file to write.")
            if file.resolve() in taken:
                raise BicalError(f"{file} is an input, or is named twice. Give another name.")
            taken.add(file.resolve())
            _check_writable(file, file.parent)
        if self.dicom_sr:
            _check_writable(self.dicom_sr, self.dicom_sr)
        if self.send:
            with connect(self.send, sending=True):
                pass

    def check_model(self, model: Model) -> None:
        """Refuse to send a text model's own output to a reporting system until it has earned it."""
        is_checked = hasattr(model.generator, "draft")
        if (self.dicom_sr or self.fhir or self.send) and not (is_checked or model.beats_template()):
            raise BicalError(
                "This model gives no probabilities, and it has not been shown to beat the normal "
                "template on test studies, so its text does not go to a reporting system. Use "
                "--out to read its drafts, or use a model of the preset composed."
            )

    def check_studies(self, requests: Sequence[Request]) -> None:
        if (self.dicom_sr or self.send) and not any(request.dicom for request in requests):
            raise BicalError(
                "A DICOM SR joins the study of its images, and none of these images is DICOM. "
                "Give the DICOM files, or use --fhir or --out, which take any image."
            )

    def write(self, drafts: Drafts) -> Iterator[str]:
        """Write each output, and yield the lines to print. With no output, they are the drafts."""
        if self.files or self.dicom_sr or self.fhir or self.send:
            yield from self._write_each(drafts)
            yield from _warning_lines(drafts)
        else:
            yield from _draft_lines(drafts)
        if drafts.set_aside_below is not None:
            count = sum(drafts.is_set_aside(draft) for _, draft in drafts.items)
            yield f"Set aside: {count:,} of {len(drafts.items):,}."
        yield NOTICE

    def _write_each(self, drafts: Drafts) -> Iterator[str]:
        for file in self.files:
            with writing(file):
                if table_format(file):
                    write_table(drafts.table(), file)
                else:
                    write_page(drafts, file)
            yield f"Wrote {sum(bool(one.study) for one, _ in drafts.items):,} draft(s) to {file}."
        unfit = {one.id: "it has no draft" for one, draft in drafts.items if not _has_draft(draft)}
        reports = [(one, draft) for one, draft in drafts.items if _has_draft(draft)]
        if self.fhir:
            with writing(self.fhir):
                count = write_bundle(reports, drafts.model.id, self.fhir, self.systems)
            yield f"Wrote {count:,} FHIR report(s) to {self.fhir}."
            yield from _left_out(unfit)
        if self.dicom_sr or self.send:
            yield from self._write_dicom(reports, drafts.model.id, unfit)

    def _write_dicom(
        self, reports: Sequence[Drafted], model_id: str, unfit: dict[str, str]
    ) -> Iterator[str]:
        # highdicom takes a second or two to import.
        from bical.drafts.dicom_sr import write_structured_reports

        with (
            connect(self.send, sending=True) if self.send else nullcontext() as pacs,
            writing(self.dicom_sr) if self.dicom_sr else nullcontext(),
        ):
            send = pacs.store if pacs else None
            skipped, unsent = write_structured_reports(reports, model_id, self.dicom_sr, send)
        count = len(reports) - len(skipped)
        if self.dicom_sr:
            yield f"Wrote {count:,} DICOM SR file(s) to {self.dicom_sr}."
        if self.send:
            yield f"{self.send} has stored {count - len(unsent):,} draft(s)."
        yield from _left_out(unfit | skipped)
        if unsent:
            raise UnsentError(unsent)


def _has_draft(draft: Draft) -> bool:
    return draft.checked or bool(draft.text.strip())


def _draft_lines(drafts: Drafts) -> Iterator[str]:
    for request, draft in drafts.items:
        yield request.id
        if request.study:
            aside = ", set aside" if drafts.is_set_aside(draft) else ""
            yield f"  Priority: {draft.priority:.2f}{aside}"
            yield "  " + (draft.text or "(Nothing is stated or denied.)").replace("\n", "\n  ")
        yield from (f"  {note}" for note in draft.side_notes)
        if draft.warning:
            yield f"  Warning: {draft.warning}"


def _warning_lines(drafts: Drafts) -> Iterator[str]:
    warned = [(request.id, draft.warning) for request, draft in drafts.items if draft.warning]
    lines = [f"  {ids}: {warning}" for warning, ids in _name_studies(warned).items()]
    if warned:
        yield f"With a warning: {len(warned):,} of {len(drafts.items):,}."
    yield from lines[:_MOST_WARNINGS]
    if len(lines) > _MOST_WARNINGS:
        yield "  The table's column `warning` has the others."


def _left_out(reasons: dict[str, str]) -> list[str]:
    return [f"  Left out, as {why}: {ids}." for why, ids in _name_studies(reasons.items()).items()]


def _name_studies(reasons: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Given pairs of an id and a reason, name the first few studies that have each reason."""
    ids: dict[str, list[str]] = {}
    for study, reason in reasons:
        ids.setdefault(reason, []).append(study)
    return {
        reason: ", ".join(own[:_MOST_NAMED])
        + (f" and {len(own) - _MOST_NAMED:,} more" if len(own) > _MOST_NAMED else "")
        for reason, own in ids.items()
    }


def _check_writable(target: Path, folder: Path) -> None:
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise BicalError(f"{target} cannot be written: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BicalError(f"{target} cannot be written: there is no permission for {nearest}.")
