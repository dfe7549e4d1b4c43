"""What DICOM files say in words: a radiologist's report, and the reason for the request."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo

from pydicom import Dataset, uid

from bical.data.io.headers import read_text
from bical.data.sections import find_indication, find_sections, one_line, split_report

REPORT_CLASSES = (
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
)
OUR_MANUFACTURER, OUR_SCHEME = "bical", "99BICAL"
OUR_SERIES = "Unverified draft by a model, for research only"

# Each heading's codes (PS3.16, context groups 7001 and 7002, with their retired ones) and words.
_HEADINGS = {
    "OTHER": r"18834-2|12106[4-9]|previous|prior|compar|technique|addend|recommend|descriptions?$",
    "HISTORY": r"11329-0|18785-6|55115-0|55752-0|55108-5|12106[02]|1211(09|10)|history|indication"
    r"|reason|clinical|request|presentation",
    "IMPRESSION": r"19005-8|55110-1|55112-7|12107[2367]|121111|impression|conclusion|summary",
    "FINDINGS": r"59776-5|18782-3|12107[01]|finding",
}
_REASONS = (
    *("ReasonForTheRequestedProcedure", "ReasonForRequestedProcedureCodeSequence"),
    *("ReasonForTheImagingServiceRequest", "ReasonForStudy"),
)
_PERSON, _DEVICE = "121006", "121007"
_NOT_REPORTS = ("126000", "113701", "112000")  # Measurements, radiation doses, and chest CAD.

text = read_text  # It is called on nearly every line here, and by the writers of drafts.


def time_zone(header: Dataset) -> tzinfo | None:
    with suppress(ValueError):
        return datetime.strptime(text(header, "TimezoneOffsetFromUTC"), "%z").tzinfo
    return None


def requests_in(header: Dataset) -> list[Dataset]:
    """Return the places where an image or a report may describe its request."""
    sequences = ("RequestAttributesSequence", "ReferencedRequestSequence")
    return [*(item for name in sequences for item in header.get(name) or ()), header]


def is_by_a_machine(report: Dataset) -> bool:
    """Tell a draft of ours, even after an anonymiser, or another program's unsigned result."""
    schemes = report.get("CodingSchemeIdentificationSequence") or ()
    items = report.get("ContentSequence") or ()
    observers = {_code(item, "ConceptCodeSequence") for item in items}
    unsigned = _PERSON not in observers and text(report, "VerificationFlag") != "VERIFIED"
    return (
        text(report, "Manufacturer") == OUR_MANUFACTURER
        or any(text(scheme, "CodingSchemeDesignator") == OUR_SCHEME for scheme in schemes)
        or (_DEVICE in observers and unsigned)
    )


def is_report(file: Dataset) -> bool:
    return (
        file.get("SOPClassUID") in REPORT_CLASSES
        and _code(file) not in _NOT_REPORTS
        and not is_by_a_machine(file)
    )


def study_texts(images: Sequence[Dataset], reports: Sequence[Dataset]) -> dict[str, str]:
    """Return the indication, findings and impression. A verified, final or later report wins."""
    texts = [_report_text(report) for report in sorted(reports, key=_standing, reverse=True)]
    sections = (find_sections(one, keep_unheaded=True) for one in texts)
    findings, impression = next(filter(any, sections), ("", ""))
    places = [place for file in (*images, *reports) for place in requests_in(file)]
    reasons = [text(place, name) for name in _REASONS for place in places]
    indication = next(filter(None, [*reasons, *map(find_indication, texts)]), "")
    return {"indication": one_line(indication), "findings": findings, "impression": impression}


def _standing(report: Dataset) -> tuple[bool, bool, str]:
    return (
        text(report, "VerificationFlag") == "VERIFIED",
        text(report, "PreliminaryFlag") != "PRELIMINARY",
        text(report, "ContentDate") + text(report, "ContentTime"),
    )


def _report_text(report: Dataset) -> str:
    under = defaultdict(list)
    for heading, words in _statements(report, ""):
        under[heading].append(words)
    parts = {name: f"{name}:\n{_join(under[name])}" for name in _HEADINGS if under[name]}
    if split_report(findings := _join(under["FINDINGS"]))[0].heading:
        parts["FINDINGS"] = findings  # Some systems put a whole report there.
    body = [parts[name] for name in ("FINDINGS", "IMPRESSION") if name in parts]
    if not body and "report" in text(report, "ConceptNameCodeSequence").lower():
        body = under[""]  # The whole report is one text, which may have headings of its own.
    return "\n\n".join([parts.get("HISTORY", ""), *body])


def _join(statements: list[str]) -> str:
    """Without a full stop, the "no" of one statement would reach the next."""
    return "\n".join(words + "." * words[-1].isalnum() for words in statements)


def _statements(container: Dataset, heading: str) -> Iterator[tuple[str, str]]:
    """Yield each text or code under a container, with the heading that it stands under."""
    for item in container.get("ContentSequence") or ():
        if text(item, "RelationshipType") == "CONTAINS":
            name = f"{_code(item)} {text(item, 'ConceptNameCodeSequence')}".lower()
            own = next((one for one, words in _HEADINGS.items() if re.search(words, name)), "")
            # An impression may be an item of the findings, but a history's findings are history.
            own = own or heading if heading in ("", "FINDINGS") else heading
            if words := text(item, "TextValue") or (own and text(item, "ConceptCodeSequence")):
                yield own, words
            yield from _statements(item, own)


def _code(item: Dataset, keyword: str = "ConceptNameCodeSequence") -> str:
    return next((text(code, "CodeValue") for code in item.get(keyword) or ()), "")
