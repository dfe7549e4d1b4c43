"""Drafts as DICOM Structured Reports that join the study of their images."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import pydicom
from pydicom import uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from bical import __version__
from bical.compute.cache import digest
from bical.compute.files import atomic
from bical.compute.progress import track
from bical.data.io.headers import read_header
from bical.drafts.drafting import PRELIMINARY, Drafted
from bical.drafts.inputs import Request
from bical.drafts.text import printable
from bical.generator.drafts import Draft

_SCHEME = "99BICAL"
_SERIES_NUMBER = 9001
_SECTIONS = {
    "Findings": (codes.cid7001.Findings, codes.DCM.Finding),
    "Impression": (codes.cid7001.Impressions, codes.DCM.Impression),
}
_REFERENCES = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_TEXTS = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_IF_PRESENT = ("IssuerOfPatientID", "IssuerOfAccessionNumberSequence", "StudyDescription")
_MOMENTS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}
_ACCESSION_LENGTH = 16

_CONTAINS = hd.sr.RelationshipTypeValues.CONTAINS


class _NoReportError(Exception):
    """A study cannot be given a structured report. The text is the reason, in a few words."""


def write_structured_reports(drafts: Sequence[Drafted], folder: Path) -> dict[str, str]:
    """Write a file for each DICOM study. Return the reason for each of the others, by its id."""
    skipped = {}
    for request, draft in track(drafts, "Writing DICOM SR"):
        try:
            # pydicom's and highdicom's warnings about odd values quote them, and they can be names.
            with warnings.catch_warnings(action="ignore"):
                report = structured_report(request, draft)
                with atomic(folder / _file_name(report, request)) as path:
                    report.save_as(path, enforce_file_format=True)
        except _NoReportError as error:
            skipped[request.id] = str(error)
    return skipped


def structured_report(request: Request, draft: Draft) -> pydicom.Dataset:
    """Make an Enhanced SR that is marked PRELIMINARY, UNVERIFIED and PARTIAL."""
    if not (request.study and request.dicom):
        raise _NoReportError("its image is not DICOM, so there is no study to join")
    paths = [Path(image.path) for image in request.study.images]
    sources = [_source(path, request.accession) for path in paths if read_header(path).dicom]
    if len({(source.PatientID, source.StudyInstanceUID) for source in sources}) > 1:
        raise _NoReportError("its images belong to different patients or DICOM studies")
    return hd.sr.EnhancedSR(
        sources,
        _content(draft, sources),
        series_instance_uid=uid.generate_uid(None),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=uid.generate_uid(None),
        instance_number=1,
        manufacturer="bical",
        software_versions=__version__,
        series_description="Unverified draft by a model, for research only",
        specific_character_set="ISO_IR 192",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(_SCHEME, name="bical")],
        is_complete=False,
        is_final=False,
        is_verified=False,
    )


def _source(path: Path, accession: str) -> pydicom.Dataset:
    """Return what a report takes from a header, with blanks for what is missing or invalid.

    Anonymisers often drop attributes that the standard requires, or leave words in a date.
    """
    header, source = pydicom.dcmread(path, force=True, stop_before_pixels=True), pydicom.Dataset()
    header.decode()
    for keyword in _REFERENCES:
        if not header.get(keyword):
            raise _NoReportError(f"its header has no {keyword}")
        source[keyword] = header[keyword]
    if source.SOPClassUID.type != "SOP Class":
        raise _NoReportError("its image is of a private SOP class")
    for keyword in _TEXTS:
        setattr(source, keyword, header.get(keyword) or "")
    for keyword in filter(header.get, _IF_PRESENT):
        source[keyword] = header[keyword]
    for keyword, parse in _MOMENTS.items():
        try:
            setattr(source, keyword, str(parse(str(header.get(keyword) or "")) or ""))
        except ValueError:
            setattr(source, keyword, "")
    source.PatientSex = header.PatientSex if header.get("PatientSex") in ("M", "F", "O") else ""
    if not source.AccessionNumber and len(accession) <= _ACCESSION_LENGTH:
        source.AccessionNumber = accession
    return source


def _content(draft: Draft, sources: Sequence[pydicom.Dataset]) -> hd.sr.ContainerContentItem:
    """Use the standard's title and headings for an imaging report, and add the probabilities."""
    observer = hd.sr.DeviceObserverIdentifyingAttributes(
        uid.generate_uid(entropy_srcs=["bical", __version__]), name=f"bical {__version__}"
    )
    cautions = [PRELIMINARY, draft.warning and f"Warning: {draft.warning}", *draft.side_notes]
    summary = codes.cid7001.Summary
    items = [
        *hd.sr.LanguageOfContentItemAndDescendants(hd.sr.CodedConcept("en", "RFC5646", "English")),
        *hd.sr.ObserverContext(codes.DCM.Device, observer),
        _section(summary, [_text(summary, text) for text in cautions if text]),
    ]
    for heading, text in draft.sections.items():
        title, element = _SECTIONS[heading]
        items.append(_section(title, [_text(element, text)]))
    if draft.shown_probabilities:
        numbers = [_probability(*finding) for finding in draft.shown_probabilities.items()]
        items.append(_section(Code("PROBABILITIES", _SCHEME, "Model's probabilities"), numbers))
    images = [
        hd.sr.ImageContentItem(
            codes.DCM.SourceOfMeasurement,
            source.SOPClassUID,
            source.SOPInstanceUID,
            relationship_type=_CONTAINS,
        )
        for source in sources
    ]
    items.append(_section(codes.cid7001.KeyImages, images))
    root = hd.sr.ContainerContentItem(codes.cid7000.DiagnosticImagingReport, False)
    root.ContentSequence = hd.sr.ContentSequence(items)
    return root


def _section(title: Code, items: Sequence[hd.sr.ContentItem]) -> hd.sr.ContainerContentItem:
    section = hd.sr.ContainerContentItem(title, False, relationship_type=_CONTAINS)
    section.ContentSequence = hd.sr.ContentSequence(items)
    return section


def _text(name: Code, text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(name, printable(text).replace("\n", "\r\n"), _CONTAINS)


def _probability(finding: str, probability: float) -> hd.sr.NumContentItem:
    # A site's classifier can name any finding, so the code is made from the name.
    name = Code(digest(finding)[:12], _SCHEME, f"Probability of {finding}"[:64].replace("\\", "/"))
    unit = Code("%", "UCUM", "percent")
    return hd.sr.NumContentItem(name, round(100 * probability, 2), unit, None, _CONTAINS)


def _file_name(report: pydicom.Dataset, request: Request) -> str:
    """The same study gets the same name, so drafting again replaces its file."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", str(report.AccessionNumber)).strip("-") or "draft"
    assert request.study
    key = digest(report.StudyInstanceUID, request.study.images[0].digest, request.id)
    return f"{label}-{key[:12]}.dcm"
