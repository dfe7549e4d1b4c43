"""Drafts as a FHIR R4 transaction of preliminary `DiagnosticReport` resources."""

import base64
import html
import json
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.valuerep import DA, TM

from bical.compute.cache import digest
from bical.compute.files import write_text
from bical.drafts.drafting import PRELIMINARY, Drafted, printable
from bical.drafts.inputs import Request
from bical.generator.drafts import Draft, names
from bical.pacs.reports import text, time_zone

Json = dict[str, Any]

_HL7 = "http://terminology.hl7.org/CodeSystem"
_BY_A_MODEL = {
    "system": f"{_HL7}/v3-ObservationValue",
    "code": "AIAST",
    "display": "Artificial Intelligence asserted",
}
_RADIOLOGY = {"system": f"{_HL7}/v2-0074", "code": "RAD", "display": "Radiology"}
_IMAGING_REPORT = {"system": "http://loinc.org", "code": "18748-4"}
_ACCESSION = {"system": f"{_HL7}/v2-0203", "code": "ACSN"}
_URI = "urn:ietf:rfc:3986"
# Every id and system that bical makes is a UUID in this namespace, so it must never change.
_NAMESPACE = uuid.UUID("5c0b7f0e-6a53-4d0c-9b1f-3e8a41d7c2b6")


@dataclass(frozen=True)
class Systems:
    """The URIs under which a site's FHIR server knows patient ids and accession numbers."""

    patient: str = ""
    accession: str = ""


def write_bundle(
    drafts: Sequence[Drafted], model_id: str, target: Path, systems: Systems = Systems()
) -> int:
    """Return the number of reports. A server creates each one unless it has it already."""
    now, entries = datetime.now(UTC).isoformat(timespec="seconds"), {}
    for request, draft in drafts:
        report = diagnostic_report(request, draft, model_id, systems) | {"issued": now}
        url = f"urn:uuid:{report['id']}"
        # A PUT would overwrite a report that somebody has since corrected.
        create = {"method": "POST", "url": "DiagnosticReport"}
        create["ifNoneExist"] = f"identifier={_URI}|{url}"
        entries[url] = {"fullUrl": url, "resource": report, "request": create}
    bundle: Json = {"resourceType": "Bundle", "type": "transaction", "timestamp": now}
    if entries:
        bundle["entry"] = list(entries.values())
    write_text(json.dumps(bundle, indent=1, ensure_ascii=False), target)
    return len(entries)


def draft_uuid(request: Request, draft: Draft, model_id: str) -> uuid.UUID:
    """Identify a draft by its study, its model and what it says.

    The probabilities follow from those, but their last digits vary with the batch and the machine.
    """
    images = [image.digest for image in request.study.images] if request.study else []
    study = (request.patient_id, request.study_uid or (request.id, images))
    says = (draft.sections, draft.warning, names(draft.suggested), draft.not_assessed)
    return uuid.uuid5(_NAMESPACE, digest(study, model_id, says))


def diagnostic_report(request: Request, draft: Draft, model_id: str, systems: Systems) -> Json:
    """FHIR has no flag for "unverified", so every text in the report starts by saying so."""
    warning = draft.warning and f"Warning: {draft.warning}"
    sections = [f"{heading}: {words}" for heading, words in draft.sections.items()]
    conclusion = [printable(part) for part in (PRELIMINARY, warning, *sections) if part]
    paragraphs = [*conclusion, *map(printable, draft.side_notes), f"Model: {model_id}."]
    narrative = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
    own_id, model = draft_uuid(request, draft, model_id), {"system": _own_system("model")}
    # pydicom's warnings about odd values quote them, and they can be names.
    with warnings.catch_warnings(action="ignore"):
        header = Dataset()
        if request.study and request.dicom:
            header = dcmread(request.study.images[0].path, force=True, stop_before_pixels=True)
        context = _links(request, header, systems) | _effective(header)
    report = {
        "resourceType": "DiagnosticReport",
        "id": str(own_id),
        "meta": {"security": [_BY_A_MODEL], "tag": [model | {"code": model_id}]},
        "text": {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{narrative}</div>',
        },
        "identifier": [
            {"system": _own_system("study"), "value": _value(request.id)},
            {"system": _URI, "value": own_id.urn},
        ],
        "status": "preliminary",
        "category": [{"coding": [_RADIOLOGY]}],
        "code": {"coding": [_IMAGING_REPORT], "text": "Chest radiograph report, unverified draft"},
        **context,
        "conclusion": "\n\n".join(conclusion),
        "presentedForm": [
            {
                "contentType": "text/plain; charset=utf-8",
                "data": base64.b64encode("\n\n".join(paragraphs).encode()).decode(),
            }
        ],
    }
    if probabilities := draft.shown_probabilities:
        shared = {key: context[key] for key in ("subject", "effectiveDateTime") if key in context}
        device = {"type": "Device", "identifier": model | {"value": model_id}}
        report["contained"] = [_observation(probabilities) | shared | {"device": device}]
        report["result"] = [{"reference": "#probabilities"}]
    return report


def _links(request: Request, header: Dataset, systems: Systems) -> Json:
    """Refer to the patient, order and study by their identifiers, as no server is known."""
    links: Json = {}
    if request.patient_id:
        issuer = [*header.get("IssuerOfPatientIDQualifiersSequence", []), header]
        system = systems.patient or _issuers_system("patient", issuer)
        identifier = {"system": system, "value": _value(request.patient_id)}
        links["subject"] = {"type": "Patient", "identifier": identifier}
    if request.accession:
        issuer = header.get("IssuerOfAccessionNumberSequence", [])
        system = systems.accession or _issuers_system("accession", issuer)
        accession = {
            "type": {"coding": [_ACCESSION]},
            "system": system,
            "value": _value(request.accession),
        }
        links["basedOn"] = [{"type": "ServiceRequest", "identifier": accession}]
    if request.study_uid:
        study = {"system": "urn:dicom:uid", "value": f"urn:oid:{_value(request.study_uid)}"}
        links["imagingStudy"] = [{"type": "ImagingStudy", "identifier": study}]
    return links


def _issuers_system(kind: str, issuers: Sequence[Dataset]) -> str:
    """Use the issuer's universal id if a header gives one, and else make a system of its name."""
    prefixes = {"ISO": "urn:oid:", "UUID": "urn:uuid:", "URI": ""}
    for issuer in issuers:
        name, form = text(issuer, "UniversalEntityID"), text(issuer, "UniversalEntityIDType")
        if len(name.split()) == 1 and form in prefixes:
            return prefixes[form] + (name.lower() if form == "UUID" else name)
    keys = ("IssuerOfPatientID", "LocalNamespaceEntityID")
    return _own_system(kind + "".join(text(issuer, key) for issuer in issuers for key in keys))


def _own_system(name: str) -> str:
    return uuid.uuid5(_NAMESPACE, name).urn


def _effective(header: Dataset) -> Json:
    """FHIR allows no time without its zone, so a header that names none gives only the date."""
    found: Json = {}
    with suppress(ValueError):
        if day := DA(text(header, "StudyDate")):
            found["effectiveDateTime"] = day.isoformat()
            if (zone := time_zone(header)) and (time := TM(text(header, "StudyTime"))) is not None:
                found["effectiveDateTime"] = datetime.combine(day, time, zone).isoformat()
    return found


def _observation(probabilities: dict[str, float]) -> Json:
    unit = {"unit": "%", "system": "http://unitsofmeasure.org", "code": "%"}
    return {
        "resourceType": "Observation",
        "id": "probabilities",
        "status": "preliminary",
        "code": {"text": "A model's probability of each finding"},
        "component": [
            {
                "code": {"text": f"Probability of {finding}"},
                "valueQuantity": {"value": round(100 * probability, 2), **unit},
            }
            for finding, probability in probabilities.items()
        ],
    }


def _value(words: str) -> str:
    return printable(words).strip()
