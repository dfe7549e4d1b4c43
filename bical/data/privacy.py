"""The one way out for patient data: names for studies and files, screened text, and clean images.

Whatever writes a sheet, an export, a download or a page for other people calls this module. It
looks for what is known or likely to identify somebody. It cannot prove that nothing does.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image, ImageDraw

from bical.compute.cache import digest
from bical.compute.files import atomic
from bical.data.io.headers import read_header
from bical.data.io.images import load_image

IsWord = Callable[[str], bool]
"""Tells whether a word is ordinary in a report, as `RulesLabeler().knows` does."""

REMOVED = "[removed]"
PSEUDONYM = re.compile(r"s[0-9a-f]{12}", re.IGNORECASE)

_LETTERS = re.compile(r"[^\W\d_]+")
# A shorter number is a serial number, a year or a measurement.
_LONG_NUMBER = re.compile(r"[1-9]\d{4,}")
_WORDS_OF_FILES = {"img", "image", "images", "dicom", "dcm", "png", "jpg", "jpeg", "tif", "tiff"}
_WORDS_OF_FILES |= {"file", "files", "scan", "scans", "case", "cases", "train", "val", "valid"}
_WORDS_OF_FILES |= {"patient", "patients", "subject", "study", "studies", "exam", "chest", "xray"}

_NAME = r"(?![Xx]{2,}\b)[^\W\d_a-z][\w'’-]+"  # Anonymised reports have XXXX for a name.
_IDENTIFIER = re.compile(
    rf"""\b(?:Mr|Mrs|Ms|Miss|Dr|Prof|MR\.|MRS|DR)(?:\.\ ?|\ )(?:[A-Z]\.\ ?)*{_NAME}
    | \b(?:mr|mrs|dr)\.?\ (?!is\b|x+\b)[a-z][\w'’-]+
    | \b(?i:patient|pt)\ ?:\ ?{_NAME}
    | \b(?i:name|surname)\ ?:\ ?(?![Xx]{{2,}}\b)[^\W\d][\w'’-]+(?:,?\ [^\W\d][\w'’-]+)?
    | \b(?i:(?:signed|dictated|reported|read|referred)\ by):?\ {_NAME}
    | \b{_NAME},?\ (?:MD|M\.D|RN|FRCR|MBBS)\b
    | \b{_NAME}\^{_NAME}
    | \b(?i:mrn|nhs|ssn|dob|d\.o\.b|born|date\ of\ birth|accession|(?:hospital|record)\ n\w*|id)
        [^\w\n]{{0,4}}(?i:no\.?\ |number\ )?[A-Z]{{0,3}}\d[\d/.-]+\d
    | (?<![\w.])[A-Za-z]{{0,4}}\d{{6,}}
    | \b\d{{3}}[ -]\d{{2,3}}[ -]\d{{4}}\b
    | (?<![\w.+-])[\w.+-]+@\w+\.[\w.]+
    """,
    re.VERBOSE,
)
_FULL_NAME = re.compile(rf"\b(?=(({_NAME}),? (?:[A-Z]\.? )?({_NAME})))")
_SHOWS_PATIENT = re.compile(
    r"who the patient|name|identi|burn(?:ed|t)|privacy|anonym|personal|patient(?:'s)? (?:det|inf|"
    r"dat|lab|num|id)|\b(?:phi|pii|mrn|dob|id|face)\b|date of birth",
    re.IGNORECASE,
)


def pseudonym(secret: str, study_id: str) -> str:
    """Return a name for a study that cannot be traced back without the `secret`."""
    return f"s{digest(secret, study_id)[:12]}"


def public_ids(studies: pd.DataFrame, pseudonyms: pd.Series) -> pd.Series:
    """Return each study's id if readers may see it, and its pseudonym if not.

    An id is hidden if it is an image's path, looks like a record number, or shares a name or a long
    number with the image's path, the patient's id or the DICOM header. `studies` has the columns
    `id`, `image` and `patient_id`, and may have `accession`, `study_uid` and `identifiers`.
    """
    ids = studies["id"]
    # A word in most ids, as in cxr-1 and cxr-2, is a prefix, unless it is written as a name is.
    uses = Counter(word for name in ids for word in set(_LETTERS.findall(name)))
    common = (word for word, count in uses.items() if count > max(len(ids) / 2, 4))
    prefixes = {word.lower() for word in common if not word.istitle()}
    # Where few ids of one form have a long number, it is a serial number that grew long.
    forms = ids.str.replace(r"\d+", "0", regex=True)
    is_serial = ids.str.contains(_LONG_NUMBER.pattern).groupby(forms).transform("mean") < 0.05

    def is_telling(study: Mapping[str, Any], serial: bool) -> bool:
        name = re.sub(r"~[0-9a-f]{8}$", "", study["id"])  # Intake adds this to a repeated path.
        patient = "" if study["patient_id"] == study["id"] else study["patient_id"]
        path = re.sub(r"\d", " ", study["image"]) if serial else study["image"]
        sources = [path, patient, study.get("accession", ""), study.get("study_uid", "")]
        header = [text.casefold() for text in study.get("identifiers", ()) if len(text) > 3]
        return bool(
            f"/{study['image']}".endswith(f"/{name.lstrip('/')}")
            or (_telling_parts(name) - prefixes) & _telling_parts(" ".join(sources))
            or any(text in name.casefold() for text in header)
            or re.search(r"(?i)(?<![a-z])(mrn|nhs|ssn)[\W_]?\d", name)
        )

    hidden = list(map(is_telling, studies.to_dict("records"), is_serial))
    return ids.mask(pd.Series(hidden, studies.index, bool), pseudonyms)


def _telling_parts(text: str) -> set[str]:
    words = {word.lower() for word in _LETTERS.findall(text) if len(word) > 2}
    return (words - _WORDS_OF_FILES) | set(_LONG_NUMBER.findall(text))


def known_identifiers(study: Mapping[str, Any], is_word: IsWord) -> set[str]:
    """Return the names and numbers in a study's ids, DICOM headers, and file and folder names.

    `study` is a row of a table of studies. Only `image` is required.
    """
    paths = [Path(image["image"]) for image in (study, *study.get("other_images", ()))]
    ids = [study.get(name, "") for name in ("patient_id", "accession", "study_uid")]
    # Far up a path, only a capitalised word or a long number is likely to be somebody's.
    folders = [part for path in paths for part in path.parts[:-2] if not part.islower()]
    names = [*ids, *folders, *(part for path in paths for part in path.parts[-2:])]
    found = {part for part in _telling_parts(" ".join(names)) if not is_word(part)}
    found |= {text for text in ids if len(text) > 4 and not is_word(text)}
    return found | {text for path in paths for text in read_header(path).identifiers if text[2:]}


def find_identifier(text: str, known: Iterable[str], is_word: IsWord) -> str:
    """Return the first part of a text that may be a name or a record number, or "" if none is.

    `known` are the study's `known_identifiers`.
    """
    start, end = min(_suspect_spans(text, known, is_word), default=(0, 0))
    return text[start:end]


def redact(text: str, known: Iterable[str], is_word: IsWord) -> str:
    """Replace whatever may identify somebody with `REMOVED`. Other texts are returned unchanged.

    A text that names somebody once may do so again, so it also loses its other unknown capitalised
    words and its long numbers.
    """
    if not (spans := list(_suspect_spans(text, known, is_word))):
        return text
    spans += [
        m.span() for m in re.finditer(rf"\b{_NAME}|\d[\d/.-]{{3,}}\d", text) if not is_word(m[0])
    ]
    characters = list(text)
    for start, end in spans:
        characters[start:end] = "\0" * (end - start)
    return re.sub(r"\0+(?:[ ,^_]*\0+)*", REMOVED, "".join(characters))


def _suspect_spans(text: str, known: Iterable[str], is_word: IsWord) -> Iterator[tuple[int, int]]:
    lower = text.lower()
    for value in (value for value in known if value and value.lower() in lower):
        # A name may touch digits and a number letters, as in Smith123 and MRN0012345.
        edge = r"\d" if value.isdecimal() else r"[^\W\d_]" if value.isalpha() else r"[^\W_]"
        pattern = rf"(?<!{edge}){'0*' * value.isdecimal()}{re.escape(value)}(?!{edge})"
        for match in re.finditer(pattern, text, re.IGNORECASE):
            # For a patient called Small, "Small effusion" at the start of a sentence is no name.
            starts_sentence = text[: match.start()].rstrip(" ")[-1:] in ".:\n"
            if not is_word(match[0]) or (match[0][0].isupper() and not starts_sentence):
                yield match.span()
    yield from (match.span() for match in _IDENTIFIER.finditer(text))
    for match in _FULL_NAME.finditer(text):
        first, last = (not (is_word(word) or _is_acronym(word)) for word in (match[2], match[3]))
        # Within a sentence the capitals are enough, even if the surname is a word, such as White.
        within = re.search(r"\b[a-z]+ $", text[max(match.start() - 20, 0) : match.start()])
        if first and (last or (within and match[1].istitle() and "," not in match[1])):
            yield match.span(1)


def _is_acronym(word: str) -> bool:
    return (word.isupper() and len(word) < 4) or any(map(str.isdigit, word))


def shows_patient(reason: str) -> bool:
    """Whether a reader's reason for calling an image unusable is that it identifies the patient."""
    return bool(_SHOWS_PATIENT.search(reason))


def has_burned_in_text(image: str | Path, certainly: bool = False) -> bool:
    """Whether an image's DICOM header says so or, unless `certainly`, gives reason to suspect it.

    Screen captures and scans are suspect. The pixels are not searched.
    """
    header = read_header(Path(image))
    return header.declares_burned_in if certainly else header.burned_in


def image_name(study_pseudonym: str, place: int = 1) -> str:
    """Return the file name for a copy of a study's image. The main image has `place` 1."""
    return f"{study_pseudonym}.png" if place == 1 else f"{study_pseudonym}-{place}.png"


def copy_image(source: str | Path, target: Path) -> None:
    """Write the image's pixels as a full-size 8-bit PNG, with none of its file's metadata."""
    image = load_image(source)
    with atomic(target) as partial:
        Image.frombytes("L", image.size, image.tobytes()).save(partial, compress_level=2)


def write_placeholder(target: Path) -> None:
    """Write a notice in place of an image that is held back."""
    notice = Image.new("L", (512, 512))
    text = "This image is held back,\nbecause it may show\nwho the patient is."
    ImageDraw.Draw(notice).text((256, 256), text, 255, anchor="mm", align="center", font_size=32)
    with atomic(target) as partial:
        notice.save(partial)
