"""The one parser of a report's sections, and the joining of findings and impression into a report.

A heading is one of the phrases in headings.yaml, or opens a line and has a telling word before its
colon. `as_given` knows only the second sort, and must never change: published figures, stored runs
and stored classifiers rest on the text that it gives.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import product, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
import yaml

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

_KIND_OF_LIST = {"skipped": "history", "conclusion": "impression", "comment": "other"}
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
_WORD = re.compile(r"[^\W_]+")
_AFTER_PHRASE = re.compile(
    r"""[\ \t*_"')\]=#]*+(?:
        (?P<colon>:|[-–—]++(?!\w)) | (?P<line_end>$) | (?P<stop>[.;!])
        | (?=(?P<word>\w*))(?P<more>(?:[^\w:.\n]{0,3}+\w++){1,7}\W?:)?
    )""",
    re.MULTILINE | re.VERBOSE,
)
# After one of these, a heading's phrase is only the rest of a sentence: "with these findings:".
_LEADS_ON = re.compile(r"(?i)an?|the|these|this|following|and|or|of|with|acute|cardiopulmonary")
_OUR_HEADINGS = re.compile(r"(?:FINDINGS: (.*?))?(?:(?:\A|\n)IMPRESSION: (.*))?", re.DOTALL)
_CAPITALS = re.compile(r"^ ?([A-Z][A-Z ()/,-]*):(?=\s|\Z)", re.MULTILINE)
_VIEW_NAME = re.compile(r"\b(PA|AP|FRONTAL|LATERAL|LAT|RIBS)\b")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_INDICATION = re.compile(r"indication|history|reason|clinical info", re.IGNORECASE)
_END_OF_INDICATION = re.compile(r"\n[ \t]*\n|\b(?:findings?|impression):", re.IGNORECASE)

Headings = Mapping[tuple[str, ...], str]
"""The kind of each heading, by its words. The first words of a longer heading have the kind ""."""
Describes = Callable[[str], object]
"""Tells whether a text says anything of an image. Without a vocabulary, any word does."""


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
    """`findings`, `impression`, `history`, `view` (as under "PORTABLE CHEST:"), `report`,
    `addendum`, `original`, `other` or `unheaded`."""
    start: int
    """Where its heading starts in the report."""
    text: str
    heading: str = ""
    status: str = ""
    """`preliminary` if a later reading replaces it, `addendum` or `correction`, or else ""."""


class _Heading(NamedTuple):
    start: int
    end: int
    kind: str
    name: str


def read_headings(lists: Mapping[str, Iterable[str]]) -> Headings:
    """Spell out lists of phrases in the form of headings.yaml. A later list has the last word."""
    headings = {}
    for name, phrases in lists.items():
        kind = name.removesuffix("_sections")
        for phrase in phrases:
            for choice in product(*(part.split("|") for part in re.split("[()]", phrase))):
                words = tuple(map(_singular, _WORD.findall("".join(choice))))
                headings[words] = _KIND_OF_LIST.get(kind, kind)
    return {words[:size]: "" for words in headings for size in range(1, len(words))} | headings


@cache
def heading_lists() -> dict[str, list[str]]:
    return yaml.safe_load(Path(__file__).with_name("headings.yaml").read_text(encoding="utf-8"))


@cache
def usual_headings() -> Headings:
    return read_headings(heading_lists())


def split_report(
    report: str,
    as_given: bool = False,
    headings: Headings | None = None,
    describes: Describes = str.strip,
) -> list[Part]:
    """Return every part of the report, in order. The first starts at 0.

    A labeler gives the `headings` that its site has added to, and its own `describes`.
    """
    text = report.replace("\r\n", " \n").replace("\r", "\n")
    first, last = 0, len(text)
    if as_given:
        first = max((match.start() for match in _FINAL_REPORT.finditer(text)), default=0)
        text = _FINAL_REPORT.sub(_spaces, text)
        last = addendum.start() if (addendum := _ADDENDUM.search(text, first)) else last
    text = _RULE.sub(_spaces, text)
    found = {  # by where the name starts
        match.start(group): _Heading(*match.span(), role, match[group])
        for match in _HEADING.finditer(text, first, last)
        if ((group := match.lastindex or 1) == 1 or as_given) and (role := _role(match[group]))
    }
    headings = {} if as_given else headings or usual_headings()
    for listed in _listed_headings(text, headings, describes) if headings else ():
        if listed.kind != "read" or listed.start not in found:
            found[listed.start] = listed
    last_findings = max((n for n in found if found[n].kind in ("findings", "report")), default=0)

    parts, part, body, begun = [], Part("unheaded", first, ""), first, False
    for start, end, kind, name in map(found.__getitem__, sorted(found)):
        status, begun = "", begun or kind in Sections._fields
        if kind == "referral":
            kind = "history" if start < last_findings and not begun else "read"
        if kind == "other" and _INDICATION.search(name):
            kind = "history"
        # A heading such as "CHEST:" or "Lungs:" is a part of the section that it stands in.
        is_within = kind in ("view", "read") and part.kind in Sections._fields
        is_within |= part.kind == "findings" and kind == "report"
        if start < body or is_within or (kind == "read" and part.kind in ("unheaded", "view")):
            continue
        if kind == "correction":
            kind, end, name, status = part.kind.replace("history", "unheaded"), start, "", kind
        elif kind == "read":
            kind, end, name = "unheaded", start, ""
        if start > part.start:
            parts.append(part._replace(text=text[body:start]))
        part, body = Part(kind, start, "", name, status), end
    parts.append(part._replace(text=text[body:last]))
    if not as_given:
        return list(_with_status(parts, describes)) if len(parts) > 1 or part.heading else parts
    before = [Part("other", 0, text[:first], "", "preliminary")] if first else []
    return before + parts + [Part("other", last, text[last:], "", "addendum")] * (last < len(text))


def _listed_headings(text: str, headings: Headings, describes: Describes) -> Iterator[_Heading]:
    """Yield each listed phrase that stands as a heading does."""
    matches, is_lower_case, taken = list(_WORD.finditer(text)), text.lstrip()[:1].islower(), 0
    words = tuple(map(_singular, _WORD.findall(text)))
    for number in [n for n, word in enumerate(words) if (word,) in headings]:
        start, end, kind = matches[number].start(), 0, ""
        for stop in range(number + 1, len(words) + 1):
            phrase, stop_at = words[number:stop], matches[stop - 1].end()
            if phrase not in headings or re.search("[\n:.,]", text[start:stop_at]):
                break
            end, kind = (stop_at, headings[phrase]) if headings[phrase] else (end, kind)
        if start < taken or not kind or not (after := _AFTER_PHRASE.match(text, end)):
            continue
        name, taken = text[start:end], end
        previous = matches[number - 1][0] if number else ""
        gap = text[matches[number - 1].end() : start] if number else "."
        follows_stop = bool(re.search(r"[.;!?•]|\n\s*\n", gap))
        opens = follows_stop or "\n" in gap
        if not follows_stop and (_LEADS_ON.fullmatch(previous) or gap.strip() == "/"):
            continue
        following, end = after["word"] or "", after.end()
        if after["colon"]:
            stands = opens or not name.islower() or (is_lower_case and after["colon"] == ":")
        elif not opens or kind == "read" or (following == "of" and kind != "history"):
            stands = False
        elif after["line_end"] is not None:  # Here and below, it may be a wrapped sentence's end.
            stands = follows_stop or is_lower_case or not name.islower()
        elif stop_mark := after["stop"]:
            stands = follows_stop or stop_mark == ";" or (name.isupper() and not previous.isupper())
        elif (more := after["more"]) and (
            kind in ("addendum", "preliminary") or (kind == "history" and not describes(more))
        ):  # It goes on to a colon: "History of present illness:".
            stands, name = True, text[start : end - 1]
        else:
            needs_no_colon = kind == "correction" or "addend" in name.lower()
            stands, end = needs_no_colon or _stands_out(name, following), taken
        if stands:
            yield _Heading(start, end, kind, name)


def _stands_out(name: str, following: str) -> bool:
    """Whether its capitals set a heading off, as in "HISTORY cough" and "History Cough"."""
    if name.isupper():
        return len(name) > 3 and following != "of" and (following.islower() or following.istitle())
    return following.istitle() and bool(_role(name))


def _with_status(parts: list[Part], describes: Describes) -> Iterator[Part]:
    """Mark the parts that a final reading replaces, and those that belong to an addendum."""
    is_footer = parts[-1].kind == "original" and not describes(parts[-1].text)  # "FINAL REPORT"
    last = {part.kind: n for n, part in enumerate(parts[:-1] if is_footer else parts)}
    names = [part.heading.lower() for part in takewhile(lambda p: p.kind != "addendum", parts)]
    final = next((n for n, name in enumerate(names) if re.match("final (rep|imp)", name)), -1)
    status, filled = "", set[str]()  # `filled` has the statuses under which anything was said.
    for number, part in enumerate(parts):
        kind, own = part.kind, part.status
        if kind == "preliminary":
            kind = _role(part.heading.upper()) or "other"
            kind = kind if kind in Sections._fields else "report"
            status = "preliminary" if number < last.get("original", 0) else status
            own = "preliminary" if kind.replace("report", "findings") in last else own
        elif kind == "addendum":
            status = "addendum"
        # An addendum below the report may have headings of its own. One above it ends at the next.
        elif kind == "original" or (status == "addendum" and filled == {"addendum"}):
            status = ""
        if kind in Sections._fields and number < final <= last.get(kind, 0) and not status:
            own = "preliminary"
        if len(names) < len(parts) and kind != "history" and describes(part.text):
            filled |= {status} - {"preliminary"}
        yield part._replace(kind=kind, status=own if own == "preliminary" else status or own)


def read_sections(report: str) -> Sections:
    """Return the findings and the impression. Text under no heading counts as findings."""
    if match := _OUR_HEADINGS.fullmatch(report):
        return Sections(match[1] or "", match[2] or "")
    if not any(part.heading for part in split_report(report)):
        return Sections(report.strip(), "")
    return find_sections(report, keep_unheaded=True)


def find_sections(report: str, keep_unheaded: bool = False, as_given: bool = False) -> Sections:
    """Return the findings and the impression, each on one line, or "" if there is none.

    Only the final report is read, not a preliminary reading or an addendum. The parts under a
    repeated heading are joined. A report with no findings heading may have them under the name of
    its views, such as "PORTABLE CHEST:", or with `keep_unheaded`, under no heading at all.
    """
    parts = _final_parts(report, as_given)

    def under(kind: str) -> list[str]:
        return [part.text for part in parts if part.kind == kind]

    described = [text for text in under("view") if len(text.split()) >= _SHORTEST_DESCRIPTION]
    findings = _join(under("findings")) or _join(described)
    if keep_unheaded and not findings:
        findings = _join(_unheaded_paragraphs(parts))
    return Sections(findings, _join(under("impression")))


@lru_cache(maxsize=16)  # The sections and the indication of one report are asked for in turn.
def _final_parts(report: str, as_given: bool) -> list[Part]:
    return [part for part in split_report(report, as_given) if part.status in ("", "correction")]


def _unheaded_paragraphs(parts: list[Part]) -> list[str]:
    """A minor heading, such as "HISTORY:", covers only its first paragraph."""
    found = []
    for part in takewhile(lambda part: part.kind != "impression", parts):
        found += _BLANK_LINE.split(part.text.strip())[part.kind in ("history", "other", "view") :]
    titles = [t for t in found if t.isupper() and len(t.split()) <= _SHORTEST_DESCRIPTION]
    return [text for text in found if text not in titles] or (found if len(parts) == 1 else [])


def find_indication(report: str, as_given: bool = False) -> str:
    """Return the report's indication and history on one line, or "".

    Models are given this text, so it must not hold what the radiologist saw. It therefore ends at
    the next blank line or heading of any kind, and nothing after the findings begin is read.
    """
    found = []
    for part in takewhile(lambda p: p.kind not in Sections._fields, _final_parts(report, as_given)):
        if _INDICATION.search(part.heading):
            following = _HEADING.search(part.text, 1)
            text = part.text[: following.start() if following else None]
            found.append(_END_OF_INDICATION.split(text.strip())[0])
    return _join(found)


def section_starts(report: str) -> list[tuple[int, str]]:
    """Return the offset and name of each part, by which a classifier shortens a long report."""
    parts, names = split_report(report, as_given=True), {}
    view = "technique" if any(part.kind == "findings" for part in parts) else "findings"
    for kind, start, _, heading, status in parts:
        if kind in ("history", "other"):  # A minor section is named by its heading's last word.
            known = [word for word in re.findall("[a-z]+", heading.lower()) if word in _ROLE_OF]
            kind = known[-1] if known and known[-1] not in (*Sections._fields, "view") else "other"
        names[start] = status or (view if kind == "view" else kind)
    return list(names.items())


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


@lru_cache(maxsize=1 << 14)
def _singular(word: str) -> str:
    return word.lower().removesuffix("s")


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
