"""The word lists of words.yaml: what a sentence is about, and what a finding contradicts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import yaml

from bical.errors import BicalError

OVERALL = "overall"
"""The subject of a sentence about the whole study, such as "No acute abnormality"."""

Words = frozenset[str]


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+(?:-\w+)*", text.lower())


def spelt_as(given: Iterable[str], findings: Iterable[str], setting: str) -> list[str]:
    """Return a user's names of findings in the labeler's spelling, and refuse any other name."""

    def key(name: str) -> tuple[str, ...]:
        return tuple(words_of(name.replace("_", " ")))

    spelling = {key(finding): finding for finding in findings}
    if unknown := [name for name in given if key(name) not in spelling]:
        raise BicalError(
            f"{setting} names {unknown[0]!r}, which the labeler does not know. "
            f"Its findings are {', '.join(spelling.values())}."
        )
    return [spelling[key(name)] for name in given]


@dataclass(frozen=True)
class Entry:
    """How one finding is spoken of. words.yaml explains the fields."""

    terms: Words
    companions: Words
    contradicts: tuple[str, ...]
    """It is empty for a site's finding whose name does not say where it is."""
    phrase: str
    sentence: str = ""
    kinds: tuple[str, ...] = ()
    has_sides: bool = True
    is_incidental: bool = False


@dataclass(frozen=True, eq=False)
class Lexicon:
    """There is only one, so its methods can remember their answers."""

    subjects: Mapping[str, Words]
    """Each subject's words, in the order of a report."""
    anatomy: Words
    abnormalities: Words
    findings: Mapping[str, Entry]
    countable: Words
    grammar: Words
    denial: Words
    normal: Words
    descriptive: Words
    overall: Words
    unpredicted: Words
    places: Words
    fallback_normal: tuple[str, ...]
    fallback_impression: str
    fallback_cautious_impression: str

    @cached_property
    def normal_vocabulary(self) -> Words:
        """Every word that a normal sentence may hold."""
        general = self.grammar | self.denial | self.normal | self.descriptive
        return general | self.anatomy | self.abnormalities

    @lru_cache(maxsize=1 << 14)  # noqa: B019
    def subjects_of(self, text: str) -> tuple[str, ...]:
        """What a sentence is about, in the order of a report."""
        words = set(words_of(text))
        named = [subject for subject, own in self.subjects.items() if own & words]
        if "cardiopulmonary" in words or (not named and words & self.overall):
            named.append(OVERALL)
        return tuple(named)

    def position(self, subjects: Iterable[str]) -> int:
        """Where a sentence on these subjects goes. One with no known subject goes last."""
        order = list(self.subjects)
        return min((order.index(name) for name in subjects if name in order), default=len(order))

    @lru_cache(maxsize=1024)  # noqa: B019
    def entry(self, finding: str) -> Entry:
        """The entry of a built-in finding, or one made from the name of a site's own."""
        name = " ".join(words_of(finding.replace("_", " ")))
        if name in self.findings:
            return self.findings[name]
        words = frozenset(name.split())
        terms = words & self.abnormalities or words - self.anatomy - self.descriptive or words
        # "Enlarged" is a term of cardiomegaly, but an enlarged hilum is no such finding.
        for known in self.findings.values():
            if known.terms & words & self.abnormalities:
                return Entry(terms, words | known.companions, known.contradicts, name)
        subjects = [subject for subject in self.subjects_of(name) if subject != OVERALL]
        if {"airspaces", "nodules"} & set(subjects):
            subjects.append("lungs")
        return Entry(terms, words, tuple(subjects), name)


@cache
def lexicon() -> Lexicon:
    lists = yaml.safe_load(Path(__file__).with_name("words.yaml").read_text(encoding="utf-8"))

    def words(*texts: str) -> Words:
        return frozenset(word for text in texts for word in text.split())

    subjects, fallback = lists["subjects"], lists["fallback"]
    plain = ("countable", "grammar", "denial", "normal", "descriptive", "overall")
    return Lexicon(
        subjects={name: words(*kinds.values()) for name, kinds in subjects.items()},
        anatomy=words(*(kinds.get("anatomy", "") for kinds in subjects.values())),
        abnormalities=words(*(kinds.get("abnormalities", "") for kinds in subjects.values())),
        findings={
            name.lower(): Entry(
                words(entry["terms"]),
                words(entry.get("with", "")),
                tuple(entry["contradicts"]),
                entry["phrase"],
                entry.get("sentence", ""),
                tuple(entry.get("kinds", ())),
                entry.get("sides", True),
                entry.get("incidental", False),
            )
            for name, entry in lists["findings"].items()
        },
        unpredicted=words(*lists["unpredicted"].values()),
        places=words(lists["unpredicted"]["side"], lists["unpredicted"]["place"]),
        fallback_normal=tuple(fallback["normal"]),
        fallback_impression=fallback["impression"],
        fallback_cautious_impression=fallback["cautious_impression"],
        **{name: words(lists[name]) for name in plain},
    )
