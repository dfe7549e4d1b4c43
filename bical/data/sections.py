"""Split a free-text report into its sections, and join findings and impression into a report."""

import difflib
import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

if TYPE_CHECKING:  # Generators import this module where pydantic may be missing.
    from bical.data.settings import DataSettings

HEADING_WORDS = {
    "findings": ("findings", "finding"),
    "impression": ("impression", "impressions", "conclusion", "conclusions", "summary"),
    "other": (
        *("history", "indication", "indications", "reason", "clinical", "information"),
        *("comparison", "comparisons", "reference", "technique", "date"),
        *("recommendation", "recommendations", "notification", "comment", "comments", "wet"),
    ),
    "procedure": ("exam", "examination", "study", "procedure"),
    "view": ("chest", "view", "views", "radiograph", "radiographs", "portable"),
}
"""What a word in a heading says about the text under it."""

_ROLE_OF = {word: role for role, words in HEADING_WORDS.items() for word in words}
_LONG_WORDS = [word for word in _ROLE_OF if len(word) >= 7]
_SHORTEST_DESCRIPTION = 8  # Fewer words under a view's name are a date or a technique.

_FINAL_REPORT = re.compile(r"^[ \t]*FINAL REPORT\b", re.MULTILINE)
_ADDENDUM = re.compile(r"^[ \t]*(?:FINAL )?ADDENDUM\b", re.MULTILINE)
# Three underscores stand for a removed word. A long row of them is a rule between parts.
_RULE = re.compile(r"[_=-]{10,}")
_HEADING = re.compile(
    r"""^[ \t]*(?:
        ([A-Z][A-Za-z ,/&()-]{1,70}):                                  # opens a line
        | (FINDINGS?|IMPRESSIONS?|CONCLUSIONS?)(?:[.;]|[ \t]*$)        # lacks its colon
    ) | (?<=[. ])(FINDINGS|IMPRESSION):                                # follows a sentence
    """,
    re.MULTILINE | re.VERBOSE,
)
_OUR_HEADINGS = re.compile(r"(?:FINDINGS: (.*?))?(?:(?:\A|\n)IMPRESSION: (.*))?", re.DOTALL)
_CAPITALS = re.compile(r"^ ?([A-Z][A-Z ()/,-]*):(?=\s|\Z)", re.MULTILINE)
_VIEW_NAME = re.compile(r"\b(PA|AP|FRONTAL|LATERAL|LAT|RIBS)\b")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_INDICATION = re.compile(r"indication|history|reason|clinical info", re.IGNORECASE)
_END_OF_INDICATION = re.compile(r"\n[ \t]*\n|\b(?:findings?|impression):", re.IGNORECASE)


class Sections(NamedTuple):
    findings: str
    impression: str

    def with_headings(self) -> str:
        """Write the sections that are filled in under headings. `read_sections` undoes this."""
        sections = {"FINDINGS": self.findings.strip(), "IMPRESSION": self.impression.strip()}
        return "\n".join(f"{name}: {text}" for name, text in sections.items() if text)


class Part(NamedTuple):
    """A heading and the text under it."""

    kind: str
    """`findings`, `impression`, `unheaded`, `preliminary`, `addendum`, `view` (a heading such as
    "PORTABLE CHEST:"), or the name of a minor section such as `history`."""
    start: int
    """Where its heading starts in the report."""
    text: str
    heading: str = ""


def split_report(report: str) -> list[Part]:
    """Return every part of the report, in order. The first starts at 0."""
    text, first, last = _final_report(report)
    parts = [Part("preliminary", 0, text[:first])] if first else []
    kind, start, heading, body = "unheaded", first, "", first
    for match in _HEADING.finditer(text, first, last):
        name = match[1] or match[2] or match[3]
        role = _role(name)
        # An unknown heading, such as "LUNGS:", is a part of the section that it stands in.
        if role is None or (role == "view" and kind in Sections._fields):
            continue
        if match.start() > start:
            parts.append(Part(kind, start, text[body : match.start()], heading))
        known = [word for word in re.findall("[a-z]+", name.lower()) if word in _ROLE_OF]
        kind = (known or [role])[-1] if role == "other" else role
        kind = "other" if role == "other" and kind in (*Sections._fields, "view") else kind
        start, heading, body = match.start(), name, match.end()
    parts.append(Part(kind, start, text[body:last], heading))
    return [*parts, Part("addendum", last, text[last:])] if last < len(text) else parts


def read_sections(report: str) -> Sections:
    """Return the findings and the impression. Text under no heading counts as findings."""
    if match := _OUR_HEADINGS.fullmatch(report):
        return Sections(match[1] or "", match[2] or "")
    if split_report(report) == [Part("unheaded", 0, report)]:
        return Sections(report.strip(), "")
    return find_sections(report, keep_unheaded=True)


def find_sections(report: str, keep_unheaded: bool = False) -> Sections:
    """Return the findings and the impression, each on one line, or "" if there is none.

    Only the final report is read, not a preliminary reading or an addendum. The parts under a
    repeated heading are joined. A report with no findings heading may have them under the name of
    its views, such as "PORTABLE CHEST:", or with `keep_unheaded`, under no heading at all.
    """
    parts = split_report(report)

    def under(kind: str) -> list[str]:
        return [part.text for part in parts if part.kind == kind]

    described = [text for text in under("view") if len(text.split()) >= _SHORTEST_DESCRIPTION]
    findings = _join(under("findings")) or _join(described)
    if keep_unheaded and not findings:
        findings = _join(_unheaded_paragraphs(parts))
    return Sections(findings, _join(under("impression")))


def _unheaded_paragraphs(parts: list[Part]) -> list[str]:
    """A minor heading, such as "HISTORY:", covers only its first paragraph."""
    found = []
    for part in parts:
        if part.kind == "impression":
            break
        if part.kind not in ("preliminary", "addendum"):
            found += _BLANK_LINE.split(part.text.strip())[bool(part.heading) :]
    titles = [t for t in found if t.isupper() and len(t.split()) <= _SHORTEST_DESCRIPTION]
    return [text for text in found if text not in titles] or (found if len(parts) == 1 else [])


def find_indication(report: str) -> str:
    """Return the report's indication and history on one line, or "".

    Models are given this text, so it must not hold what the radiologist saw. It therefore ends at
    the next blank line or heading of any kind, and nothing after the findings begin is read.
    """
    found = []
    for part in split_report(report):
        if part.kind in Sections._fields:
            break
        if _INDICATION.search(part.heading):
            following = _HEADING.search(part.text, 1)
            text = part.text[: following.start() if following else None]
            found.append(_END_OF_INDICATION.split(text.strip())[0])
    return _join(found)


def section_starts(report: str) -> list[tuple[int, str]]:
    """Return each part's offset and kind. A `view` part becomes `findings` or `technique`."""
    parts = split_report(report)
    view = "technique" if any(part.kind == "findings" for part in parts) else "findings"
    return list({part.start: view if part.kind == "view" else part.kind for part in parts}.items())


def find_mimic_sections(report: str) -> Sections:
    """Cut a report by the rules of MIMIC-CXR's authors (`section_parser.py` in MIT-LCP/mimic-cxr).

    Every heading in capitals ends a section. One that names a view, such as "PA AND LATERAL:",
    starts the findings, and the last section of each kind counts. A report that has neither kind
    gives the paragraphs that follow its last heading's own, which are returned as the impression.
    """
    body = _FINAL_REPORT.split(re.sub(r"\r\n?", "\n", report))[-1]
    body = _RULE.sub(" ", _ADDENDUM.split(body)[0])
    sections: dict[str | None, str] = {}
    current, start = None, 0
    for match in _CAPITALS.finditer(body):
        role = _role(match[1])
        if role == "view" or (role is None and _VIEW_NAME.search(match[1])):
            role = "findings"
        if text := one_line(body[start : match.start()]):
            sections[current] = text
        elif role is None and current in Sections._fields:  # "FINDINGS:" and then "LUNGS:"
            continue
        current, start = role, match.end()
    if text := one_line(body[start:]):
        sections[current] = text
    found = Sections(sections.get("findings", ""), sections.get("impression", ""))
    last_paragraphs = _BLANK_LINE.split(body[start:])[1:]
    return found if any(found) else Sections("", one_line(" ".join(last_paragraphs)))


def _final_report(report: str) -> tuple[str, int, int]:
    """Blank out banners and rules, keeping all offsets. Also return where the final report lies."""
    text = report.replace("\r\n", " \n").replace("\r", "\n")
    first = max((match.start() for match in _FINAL_REPORT.finditer(text)), default=0)
    text = _FINAL_REPORT.sub(_spaces, text)
    addendum = _ADDENDUM.search(text, first)
    return _RULE.sub(_spaces, text), first, addendum.start() if addendum else len(text)


def _spaces(match: re.Match[str]) -> str:
    return " " * len(match[0])


@lru_cache(maxsize=4096)
def _role(heading: str) -> str | None:
    words = re.findall("[a-z]+", heading.lower())
    if heading.isupper():
        roles = {_ROLE_OF.get(_respell(word)) for word in words}
    elif all(word in _ROLE_OF or word in ("and", "for", "of") for word in words):
        roles = {_ROLE_OF.get(word) for word in words}
    else:  # a sentence with a colon in it
        return None
    # "CLINICAL IMPRESSION" is the referrer's, and "FINDINGS AND IMPRESSION" is an impression.
    if "clinical" in words:
        return "other"
    for role in ("impression", "findings", "other", "view"):
        if role in roles:
            return role
    return "other" if "procedure" in roles else None


def _respell(word: str) -> str:
    close = difflib.get_close_matches(word, _LONG_WORDS, n=1, cutoff=0.86)
    return close[0] if close and word not in _ROLE_OF else word


def _join(parts: list[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, map(one_line, parts))))


def one_line(text: str) -> str:
    return " ".join(text.split())


def choose_text(sections: pd.DataFrame, settings: "DataSettings") -> pd.Series:
    """Build the report that `data.text` asks for from the columns `findings` and `impression`."""

    def both(findings: str, impression: str) -> str:
        # Without a full stop, a "no" in the findings' last sentence would reach the impression.
        if findings[-1:].isalnum() and impression and not settings.as_given:
            findings += "."
        return f"{findings} {impression}".strip()

    choose = {
        "both": both,
        "findings-else-impression": lambda findings, impression: findings or impression,
        "findings": lambda findings, impression: findings,
        "impression": lambda findings, impression: impression,
    }[settings.text]
    chosen = map(choose, map(tidy, sections["findings"]), map(tidy, sections["impression"]))
    return pd.Series(list(chosen), index=sections.index, dtype=str)


def tidy(section: str) -> str:
    """Put a section on one line. One with no letter in it, such as "___" or ".", becomes ""."""
    return one_line(section) if any(map(str.isalpha, section)) else ""
