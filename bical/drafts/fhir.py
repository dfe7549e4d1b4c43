"""Drafts as a FHIR R4 Bundle of preliminary `DiagnosticReport` resources."""

import base64
import html
import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bical.compute.files import write_text
from bical.drafts.drafting import PRELIMINARY, Drafted
from bical.drafts.inputs import Request
from bical.drafts.text import printable
from bical.generator.drafts import Draft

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


def write_bundle(drafts: Sequence[Drafted], target: Path) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    bundle: Json = {"resourceType": "Bundle", "type": "collection", "timestamp": now}
    if drafts:
        reports = [diagnostic_report(request, draft, now) for request, draft in drafts]
        bundle["entry"] = [{"fullUrl": f"urn:uuid:{one['id']}", "resource": one} for one in reports]
    write_text(json.dumps(bundle, indent=1, ensure_ascii=False), target)


def diagnostic_report(request: Request, draft: Draft, issued: str) -> Json:
    """FHIR has no flag for "unverified", so every text in the report starts by saying so."""
    warning = draft.warning and f"Warning: {draft.warning}"
    sections = [f"{heading}: {text}" for heading, text in draft.sections.items()]
    conclusion = [printable(part) for part in (PRELIMINARY, warning, *sections) if part]
    paragraphs = [*conclusion, *map(printable, draft.side_notes)]
    text = "\n\n".join(paragraphs)
    narrative = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
    report = {
        "resourceType": "DiagnosticReport",
        "id": str(uuid.uuid4()),
        "meta": {"security": [_BY_A_MODEL]},
        "text": {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{narrative}</div>',
        },
        "identifier": [{"value": _value(request.id)}],
        "status": "preliminary",
        "category": [{"coding": [_RADIOLOGY]}],
        "code": {"coding": [_IMAGING_REPORT], "text": "Chest radiograph report, unverified draft"},
        **_links(request),
        "issued": issued,
        "conclusion": "\n\n".join(conclusion),
        "presentedForm": [
            {
                "contentType": "text/plain; charset=utf-8",
                "data": base64.b64encode(text.encode()).decode(),
            }
        ],
    }
    if probabilities := draft.shown_probabilities:
        report["contained"] = [_observation(probabilities)]
        report["result"] = [{"reference": "#probabilities"}]
    return report


def _links(request: Request) -> Json:
    """Refer to the patient, order and study by their identifiers, as no server is known."""
    links: Json = {}
    if request.patient_id:
        identifier = {"value": _value(request.patient_id)}
        links["subject"] = {"type": "Patient", "identifier": identifier}
    if request.accession:
        accession = {"type": {"coding": [_ACCESSION]}, "value": _value(request.accession)}
        links["basedOn"] = [{"type": "ServiceRequest", "identifier": accession}]
    if request.study_uid:
        study = {"system": "urn:dicom:uid", "value": f"urn:oid:{_value(request.study_uid)}"}
        links["imagingStudy"] = [{"type": "ImagingStudy", "identifier": study}]
    return links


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


def _value(text: str) -> str:
    return printable(text).strip()
