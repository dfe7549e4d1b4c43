"""Drafts as DICOM Structured Reports that join the study of their images."""

import re
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path

import highdicom as hd
import pydicom
from pydicom.datadict import dictionary_VR
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, MAX_VALUE_LEN, TM

from bical import __version__
from bical.compute.cache import digest
from bical.compute.files import atomic
from bical.compute.progress import track
from bical.data.io.headers import read_header
from bical.drafts.drafting import PRELIMINARY, Drafted, printable
from bical.drafts.fhir import draft_uuid
from bical.drafts.inputs import Request
from bical.generator.drafts import Draft
from bical.pacs.protocol import StudyError
from bical.pacs.reports import (
    OUR_MANUFACTURER,
    OUR_SCHEME,
    OUR_SERIES,
    requests_in,
    text,
    time_zone,
)

_TEMPLATE = "2000"  # Basic Diagnostic Imaging Report, in PS3.16.
_SERIES_NUMBER = 9001
_SECTIONS = {
    "Findings": (codes.cid7001.Findings, codes.DCM.Finding),
    "Impression": (codes.cid7001.Impressions, codes.DCM.Impression),
}
_REFERENCES = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_PATIENT = ("PatientID", "PatientName")
_TEXTS = ("AccessionNumber", "StudyID", "ReferringPhysicianName", "StudyDescription")
_IF_PRESENT = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence"),
    "IssuerOfAccessionNumberSequence",
)
_REQUEST = (
    *("PlacerOrderNumberImagingServiceRequest", "FillerOrderNumberImagingServiceRequest"),
    *("RequestedProcedureID", "RequestedProcedureDescription", "ReasonForTheRequestedProcedure"),
)
_MOMENTS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}

_CONTAINS = hd.sr.RelationshipTypeValues.CONTAINS


class _NoReportError(Exception):
    """A study cannot be given a structured report. The text is the reason, in a few words."""


def write_structured_reports(
    drafts: Sequence[Drafted],
    model_id: str,
    folder: Path | None,
    send: Callable[[pydicom.Dataset], None] | None = None,
) -> tuple[dict[str, str], dict[str, str]]:
    """Write each DICOM study's report to `folder`, `send` it, or both.

    Return the reasons, by id, for the studies that have no report and for those not sent.
    """
    skipped, unsent = {}, {}
    for request, draft in track(drafts, "Sending DICOM SR" if send else "Writing DICOM SR"):
        try:
            # pydicom's and highdicom's warnings about odd values quote them, and they can be names.
            with warnings.catch_warnings(action="ignore"):
                report = structured_report(request, draft, model_id)
                if folder:
                    with atomic(folder / _file_name(report, request)) as path:
                        report.save_as(path, enforce_file_format=True)
                if send:
                    send(report)
        except _NoReportError as error:
            skipped[request.id] = str(error)
        except StudyError as error:
            unsent[request.id] = str(error)
    return skipped, unsent


def structured_report(request: Request, draft: Draft, model_id: str) -> pydicom.Dataset:
    """Make an Enhanced SR that is marked PRELIMINARY, UNVERIFIED and PARTIAL."""
    if not (request.study and request.dicom):
        raise _NoReportError("its image is not DICOM, so there is no study to join")
    paths = [Path(image.path) for image in request.study.images]
    headers = [
        pydicom.dcmread(path, force=True, stop_before_pixels=True)
        for path in paths
        if read_header(path).dicom
    ]
    sources = [_source(header, request.accession) for header in headers]
    if len({(source.PatientID, source.StudyInstanceUID) for source in sources}) > 1:
        raise _NoReportError("its images belong to different patients or DICOM studies")
    key = (draft_uuid(request, draft, model_id), sorted(one.SOPInstanceUID for one in sources))
    now = datetime.now(time_zone(headers[0]) or _local_zone(sources[0].StudyDate))
    report = hd.sr.EnhancedSR(
        sources,
        _content(draft, sources, model_id),
        series_instance_uid=_uid("series", key),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=_uid("instance", key),
        instance_number=1,
        manufacturer=OUR_MANUFACTURER,
        manufacturer_model_name=model_id,
        software_versions=__version__,
        series_description=OUR_SERIES,
        specific_character_set="ISO_IR 192",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(OUR_SCHEME, name="bical")],
        requested_procedures=[_request(headers[0], sources[0])],
        is_complete=False,
        is_final=False,
        is_verified=False,
    )
    # The offset holds for every time in the file, the study's included.
    report.TimezoneOffsetFromUTC = f"{now:%z}"[:5]
    report.ContentDate = report.InstanceCreationDate = DA(f"{now:%Y%m%d}")
    report.ContentTime = report.InstanceCreationTime = TM(f"{now:%H%M%S}")
    return report


def _uid(*parts: object) -> str:
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, digest(OUR_SCHEME, parts)).int}"


def _local_zone(day: str) -> tzinfo | None:
    """Return this machine's offset on the study's day, or else today."""
    with suppress(ValueError, OverflowError):
        return datetime.strptime(day, "%Y%m%d").replace(hour=12).astimezone().tzinfo
    return datetime.now().astimezone().tzinfo


def _source(header: pydicom.Dataset, accession: str) -> pydicom.Dataset:
    """Return what a report takes from a header, with blanks for what is missing or invalid.

    Anonymisers often drop attributes that the standard requires, or leave words in a date.
    """
    source = pydicom.Dataset()
    header.decode()
    for keyword in _REFERENCES:
        if not header.get(keyword):
            raise _NoReportError(f"its header has no {keyword}")
        source[keyword] = header[keyword]
    if source.SOPClassUID.type != "SOP Class":
        raise _NoReportError("its image is of a private SOP class")
    for keyword in _PATIENT:  # Were these changed, a PACS would file it under another patient.
        if "\\" in text(header, keyword):
            raise _NoReportError(f"its header has more than one {keyword}")
        setattr(source, keyword, header.get(keyword) or "")
    for keyword in _TEXTS:
        setattr(source, keyword, _valid(keyword, text(header, keyword)))
    for keyword in filter(header.get, _IF_PRESENT):
        source[keyword] = header[keyword]
    for keyword, parse in _MOMENTS.items():
        try:
            setattr(source, keyword, str(parse(str(header.get(keyword) or "")) or ""))
        except ValueError:
            setattr(source, keyword, "")
    source.PatientSex = header.PatientSex if header.get("PatientSex") in ("M", "F", "O") else ""
    if not header.get("AccessionNumber"):
        source.AccessionNumber = _valid("AccessionNumber", accession)
    return source


def _valid(keyword: str, value: str) -> str:
    """Return "" for a value that the attribute cannot hold. A backslash would make two of it."""
    fits = len(value) <= MAX_VALUE_LEN.get(dictionary_VR(keyword), 64)
    return value if fits and value.isprintable() and "\\" not in value else ""


def _request(header: pydicom.Dataset, source: pydicom.Dataset) -> pydicom.Dataset:
    """Describe the order that the report answers, as far as the image's header does."""
    request, places = pydicom.Dataset(), requests_in(header)
    for keyword in ("StudyInstanceUID", "AccessionNumber", "IssuerOfAccessionNumberSequence"):
        if keyword in source:
            request[keyword] = source[keyword]
    for keyword in _REQUEST:
        values = (_valid(keyword, text(place, keyword)) for place in places)
        setattr(request, keyword, next(filter(None, values), ""))
    procedures = (place.get("RequestedProcedureCodeSequence") for place in places)
    request.RequestedProcedureCodeSequence = list(next(filter(None, procedures), []))[:1]
    request.ReferencedStudySequence = []
    return request


def _content(
    draft: Draft, sources: Sequence[pydicom.Dataset], model_id: str
) -> hd.sr.ContainerContentItem:
    """Use the standard's title and headings for an imaging report, and add the probabilities."""
    observer = hd.sr.DeviceObserverIdentifyingAttributes(
        _uid("model", model_id), name=f"bical {__version__}", model_name=model_id
    )
    cautions = [PRELIMINARY, draft.warning and f"Warning: {draft.warning}", *draft.side_notes]
    summary = codes.cid7001.Summary
    items = [
        *hd.sr.LanguageOfContentItemAndDescendants(hd.sr.CodedConcept("en", "RFC5646", "English")),
        *hd.sr.ObserverContext(codes.DCM.Device, observer),
        _section(summary, [_text(summary, words) for words in cautions if words]),
    ]
    for heading, words in draft.sections.items():
        title, element = _SECTIONS[heading]
        items.append(_section(title, [_text(element, words)]))
    if draft.shown_probabilities:
        numbers = [_probability(*finding) for finding in draft.shown_probabilities.items()]
        items.append(_section(Code("PROBABILITIES", OUR_SCHEME, "Model's probabilities"), numbers))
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
    root = hd.sr.ContainerContentItem(codes.cid7000.DiagnosticImagingReport, False, _TEMPLATE)
    root.ContentSequence = hd.sr.ContentSequence(items)
    return root


def _section(title: Code, items: Sequence[hd.sr.ContentItem]) -> hd.sr.ContainerContentItem:
    section = hd.sr.ContainerContentItem(title, False, relationship_type=_CONTAINS)
    section.ContentSequence = hd.sr.ContentSequence(items)
    return section


def _text(name: Code, words: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(name, printable(words).replace("\n", "\r\n"), _CONTAINS)


def _probability(finding: str, probability: float) -> hd.sr.NumContentItem:
    # A site's classifier can name any finding, so the code is made from the name.
    name = Code(
        digest(finding)[:12], OUR_SCHEME, f"Probability of {finding}"[:64].replace("\\", "/")
    )
    unit = Code("%", "UCUM", "percent")
    return hd.sr.NumContentItem(name, round(100 * probability, 2), unit, None, _CONTAINS)


def _file_name(report: pydicom.Dataset, request: Request) -> str:
    """The same study gets the same name, so drafting again replaces its file."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", str(report.AccessionNumber)).strip("-") or "draft"
    assert request.study
    key = digest(report.StudyInstanceUID, request.study.images[0].digest, request.id)
    return f"{label}-{key[:12]}.dcm"
