"""Read what a DICOM header says about its patient, study and image."""

import re
import warnings
from collections.abc import MutableSequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bical.compute.progress import track
from bical.data.io.images import dicom_reader, file_problem, is_dicom
from bical.data.views import standard_view

ORIGINAL, DERIVED, FOR_PROCESSING = range(3)

# Scanned and converted films are often OT or SC, so only other modalities rule a file out.
_RADIOGRAPHS = ("", "CR", "DX", "DR", "RG", "OT", "SC")
_CHEST = re.compile(r"chest|thora(x|cic cav)|t[oó]rax|torace|lung|cxr|\bribs?\b|heart", re.I)
_ELSEWHERE = re.compile(
    r"\b(abdomen|kub|pelvis|hip|femur|knee|tibia|ankle|foot|shoulder|humerus|elbow|forearm|wrist|"
    r"hand|finger|skull|neck|[a-z]{0,2}spine|head|brain|breast|extremity|arm|leg|thumb|toe|jaw|"
    r"sinus|orbit|clavicle|scapula|sacrum|coccyx|calcaneus|patella|abdomenpelvis|abd|face|nose|"
    r"mandible|maxilla|tmj|fibula|thigh|calf|radius|ulna|\w*(limb|joint)|(low|upp)er\w+)s?\b",
    re.I,
)
# DICOM PS3.16, context group 4010: each view's SNOMED CT code, then its older codes.
_VIEW_CODES = {
    **dict.fromkeys(("272479007", "R-40888", "R-10214"), "PA"),
    **dict.fromkeys(("399348003", "R-10206"), "AP"),
    **dict.fromkeys(("399033003", "R-10202"), "FRONTAL"),
    **dict.fromkeys(("399067008", "R-102CD"), "LATERAL"),
    **dict.fromkeys(("399173006", "R-10236"), "LL"),
    **dict.fromkeys(("399198007", "R-10232"), "RL"),
}
_SIDEWAYS = ("LATERAL", "LL", "RL", "OBLIQUE")
_PROCESSED = re.compile(r"soft.?tissue|\bbone\b|suppress|subtract|enhanc|\bcad\b", re.I)
_DX_FOR_PROCESSING = "1.2.840.10008.5.1.4.1.1.1.1.1"
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_YEARS = {"Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


@dataclass(frozen=True)
class Header:
    """Text is "" where the header has none. The defaults stand for a file that is not DICOM."""

    dicom: bool = False
    has_pixels: bool = True
    radiograph: bool = True
    chest: bool | None = None
    patient: str = ""
    """The patient's id, or else their name and date of birth."""
    patient_name: str = ""
    birth_date: str = ""
    study_uid: str = ""
    accession: str = ""
    header_view: str = ""
    processing: int = ORIGINAL
    age: float = float("nan")
    sex: str = ""
    machine: str = ""
    """The manufacturer and model, but never a station's name or a serial number."""
    declares_burned_in: bool = False
    burned_in: bool = False
    """It says that text is burned in, or is a screen capture or scan that does not deny it."""
    identifiers: tuple[str, ...] = ()
    """The names and numbers by which its patient could be found."""


def read_headers(images: pd.Series) -> pd.DataFrame:
    """Return each image's `Header` as a row."""
    paths = track(images.tolist(), "Reading headers")
    return pd.DataFrame([vars(read_header(Path(path))) for path in paths], index=images.index)


def read_header(path: Path) -> Header:
    """Read a file's header. This never fails: a damaged file is named when it is decoded."""
    if file_problem(path):
        return Header()
    with path.open("rb") as file:
        if not is_dicom(file):
            return Header()
        pydicom = dicom_reader().pydicom
        try:
            # Its warnings about odd values quote them, and they can be names.
            with warnings.catch_warnings(action="ignore"):
                return describe_header(pydicom.dcmread(file, force=True, stop_before_pixels=True))
        except Exception:  # as in `decode`
            return Header(dicom=True)


def read_text(dataset: Any, keyword: str) -> str:
    """Return an attribute as its file spells it, or the meanings of a sequence's codes."""
    value = dataset.get(keyword) or ""
    if keyword.endswith("Sequence"):
        return ", ".join(read_text(code, "CodeMeaning") for code in value)
    return "\\".join(map(str, value if isinstance(value, MutableSequence) else [value])).strip()


def describe_header(dataset: Any) -> Header:
    """Describe a pydicom data set."""
    text = partial(read_text, dataset)
    part, name, born = text("BodyPartExamined"), text("PatientName"), text("PatientBirthDate")
    series = [text(name).replace("_", " ") for name in ("SeriesDescription", "ProtocolName")]
    descriptions = (part.replace("_", " "), " ".join(series), text("StudyDescription"))
    chest = next((says for says in map(_describes_chest, descriptions) if says is not None), None)
    processing = ORIGINAL
    if "DERIVED" in text("ImageType").upper() or _PROCESSED.search(series[0]):
        processing = DERIVED
    intent = text("PresentationIntentType").upper()
    if "PROCESSING" in intent or text("SOPClassUID") == _DX_FOR_PROCESSING:
        processing = FOR_PROCESSING
    burned_in = text("BurnedInAnnotation").upper()
    numbers = ("PatientID", "AccessionNumber", "StudyInstanceUID", "SOPInstanceUID")
    return Header(
        dicom=True,
        has_pixels="Rows" in dataset,
        radiograph=text("Modality").upper() in _RADIOGRAPHS,
        chest=chest,
        patient=text("PatientID") or (f"{name} {born}".strip() if name else ""),
        patient_name=" ".join(sorted(re.findall(r"\w+", name.casefold()))),
        birth_date=born,
        study_uid=text("StudyInstanceUID"),
        accession=text("AccessionNumber"),
        header_view=_view(dataset, text("ViewPosition"), series),
        processing=processing,
        sex=text("PatientSex").upper(),
        machine=f"{text('Manufacturer')} {text('ManufacturerModelName')}".strip(),
        declares_burned_in=burned_in == "YES",
        age=read_age(text("PatientAge"), born, text("StudyDate")),
        burned_in=burned_in == "YES"
        or (burned_in != "NO" and text("SOPClassUID").startswith(_SECONDARY_CAPTURE)),
        identifiers=tuple(filter(None, [*map(text, numbers), *re.split(r"[\^= ]", name)])),
    )


def _view(dataset: Any, position: str, descriptions: list[str]) -> str:
    """Return the view, or "" if the tags disagree. Descriptions count only where both are blank."""
    stated = [standard_view(position)]
    for code in (dataset.get("ViewCodeSequence") or [])[:1]:
        meaning = standard_view(str(code.get("CodeMeaning") or ""))
        stated.append(_VIEW_CODES.get(code.get("CodeValue"), meaning))
    if len({view in _SIDEWAYS for view in stated if view}) > 1:
        return ""
    views = (*stated, *map(standard_view, descriptions))
    return next((view for view in views if view not in ("", "SLICE")), "")


def _describes_chest(description: str) -> bool | None:
    if _CHEST.search(description):
        return True
    return False if _ELSEWHERE.search(description) else None


def read_age(stated: str, born: str = "", taken: str = "") -> float:
    """Return the age in years, or NaN. Anonymisers often leave 000Y, which is taken as unknown."""
    found = re.fullmatch(r"(\d{1,3}(?:[.,]\d+)?)\+? ?(?:([YMWD])[A-Z]*)?", stated.upper())
    if found and not re.fullmatch("0+Y|00+", found[0]):
        return float(found[1].replace(",", ".")) * _YEARS[found[2] or "Y"]
    try:
        start, end = (datetime.strptime(day, "%Y%m%d") for day in (born, taken))
    except ValueError:
        return float("nan")
    return end.year - start.year - ((end.month, end.day) < (start.month, start.day))
