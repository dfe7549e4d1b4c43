"""The best-guess report: the normal template, with each finding in place of what it contradicts."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from bical.generator.composed.sentences import trim
from bical.generator.composed.wording import Wording
from bical.generator.composed.words import OVERALL, lexicon, words_of

MARK = "[check]"


class Report(NamedTuple):
    findings: str
    impression: str
    text: str
    """Both sections, under headings if the site uses them."""


def compose(
    wording: Wording,
    stated: Collection[str] = (),
    hedged: Collection[str] = (),
    firm: bool = False,
    marked: Collection[str] = (),
) -> Report:
    """`firm` allows the site's own normal impression, for a study with nothing to report.

    The sentences of the stated findings that are `marked` end in `MARK`.
    """

    def mark(finding: str, sentence: str) -> str:
        return f"{sentence.removesuffix('.')} {MARK}." if finding in marked else sentence

    named = sorted([*stated, *hedged], key=lambda name: position(wording.built_in(name)))
    slots = _normal_sentences(wording, list(map(wording.built_in, named)), firm)
    for finding in named:
        statement = wording.statements[finding]
        sentence = statement.findings if finding in stated else statement.hedged
        known_as = wording.built_in(finding)
        slots[_slot(wording.template, known_as)].append(
            (position(known_as), mark(finding, sentence))
        )
    conclusions = [
        mark(name, wording.statements[name].impression) for name in named if name in stated
    ]
    conclusions += [wording.statements[name].hedged for name in named if name in hedged]

    in_order = (text for slot in slots for _, text in sorted(slot, key=lambda line: line[0]))
    findings = " ".join(dict.fromkeys(in_order))
    normal = wording.impression if firm else wording.cautious_impression
    impression = " ".join(dict.fromkeys(conclusions)) or normal
    return Report(findings, impression, under_headings(wording, findings, impression))


def under_headings(wording: Wording, findings: str, impression: str) -> str:
    """Join the sections that are not empty, under headings if the site uses them."""
    if not wording.headings:
        return f"{findings} {impression}".strip()
    sections = {"FINDINGS": findings, "IMPRESSION": impression}
    return "\n".join(f"{heading}: {text}" for heading, text in sections.items() if text)


def contradicts(finding: str, text: str, denials: Mapping[str, list[str]]) -> bool:
    """Whether a normal sentence, or a part of one, cannot stand beside this finding."""
    return _is_about(finding, text) or finding in denials.get(text, ())


@lru_cache(maxsize=1 << 14)
def _is_about(finding: str, text: str) -> bool:
    known = lexicon()
    entry, subjects = known.entry(finding), known.subjects_of(text)
    if OVERALL in subjects or names(finding, text):
        return True
    if not entry.contradicts:  # it could be anywhere, so no anatomy is called normal
        return not known.anatomy.isdisjoint(words_of(text))
    return not set(subjects).isdisjoint(entry.contradicts)


@lru_cache(maxsize=1 << 14)
def names(finding: str, text: str) -> bool:
    """Whether the text holds one of the finding's own words, in the singular or the plural."""
    stems = tuple(term[:-1] if len(term) > 5 else term for term in lexicon().entry(finding).terms)
    return any(word.startswith(stems) for word in words_of(text))


def fill(wanted: Iterable[str], candidates: Iterable[str]) -> list[str]:
    """Take each candidate in turn that is only about wanted subjects which are still open."""
    open_subjects, taken = set(wanted), []
    for sentence in candidates:
        subjects = set(lexicon().subjects_of(sentence))
        if subjects and subjects <= open_subjects:
            open_subjects -= subjects
            taken.append(sentence)
    return taken


def _normal_sentences(
    wording: Wording, named: list[str], firm: bool
) -> list[list[tuple[int, str]]]:
    """What is left of each sentence of the template, with positions, and then an empty slot."""
    known = lexicon()

    def unwanted(text: str) -> bool:
        claims_all = not firm and OVERALL in known.subjects_of(text)
        return claims_all or any(contradicts(finding, text, wording.denials) for finding in named)

    slots = []
    for sentence in wording.template:
        if not unwanted(sentence):
            kept = [sentence]
        elif (trimmed := trim(sentence, unwanted)) and trimmed != sentence:
            kept = [trimmed]
        else:
            others = (other for other in wording.template if other != sentence)
            covered = {subject for other in others for subject in known.subjects_of(other)}
            gap = set(known.subjects_of(sentence)) - covered
            fitting = (
                spare for spare in wording.spares if gap.issuperset(known.subjects_of(spare))
            )
            kept = fill(gap, filterfalse(unwanted, fitting))
        slots.append([(known.position(known.subjects_of(text)), text) for text in kept])
    return [*slots, []]


@lru_cache(maxsize=1024)
def position(finding: str) -> int:
    """Where the finding's sentence goes in a report."""
    return lexicon().position(lexicon().entry(finding).contradicts[:1])


@lru_cache(maxsize=1024)
def _slot(template: tuple[str, ...], finding: str) -> int:
    """The sentence of the template on the finding's subject, or else the first on a later one."""
    known = lexicon()
    subjects = [known.subjects_of(sentence) for sentence in template]
    home = known.entry(finding).contradicts[:1]
    same = (slot for slot, own in enumerate(subjects) if home and home[0] in own)
    later = (
        slot
        for slot, own in enumerate(subjects)
        if set(own) - {OVERALL} and known.position(own) > position(finding)
    )
    return next(same, next(later, len(subjects)))
