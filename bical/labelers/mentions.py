"""The findings that one sentence mentions, and what it says of each.

A sentence is reduced to the vocabulary's terms. One pass each way carries the cues ("no", "has
resolved") to the terms that they govern, and a third joins sites to their descriptions ("heart" to
"enlarged"). No step looks further than a few terms, so time is linear in the sentence's length.
"""

from collections.abc import Iterator
from typing import NamedTuple

from bical.labelers.vocabulary import Term

POSITIVE, NEGATIVE, UNCERTAIN = 1, 0, -1
DEVICES = "Support Devices"

# A cue is a term, so that a mention can show it. These are its kinds, strongest first.
_FORWARD = {"not_about_image", "negation", "hedge", "interpretation", "removal"}
_BACKWARD = {"negation_after", "hedge_after", "removal_after"}
_JOINERS = {"comma", "and", "or"}
_NEAR = 5  # words


class Mention(NamedTuple):
    finding: str
    label: int
    terms: tuple[Term, ...]
    """The phrases that decided it."""


class _Cue(NamedTuple):
    kind: str
    term: Term


def find_mentions(terms: list[Term]) -> Iterator[Mention]:
    before, after = _cues_before(terms), _cues_after(terms)
    for finding, index, label, evidence in (*_named(terms), *_described(terms)):
        cues = {cue.kind: cue.term for cue in (before[index], after[index]) if cue}
        if "not_about_image" in cues:
            continue
        removal = finding == DEVICES and (cues.get("removal") or cues.get("removal_after"))
        if cue := cues.get("negation") or cues.get("negation_after") or removal:
            # "Not normal" does not say what is wrong.
            label = UNCERTAIN if label == NEGATIVE and _is_just_before(cue, evidence) else NEGATIVE
        elif label == POSITIVE and (
            cue := cues.get("hedge")
            or cues.get("hedge_after")
            or cues.get("interpretation")
            or (None if finding == DEVICES else _alternative(terms, index))
        ):
            label = UNCERTAIN
        yield Mention(finding, label, (*evidence, cue) if cue else evidence)


def _is_just_before(cue: Term, evidence: tuple[Term, ...]) -> bool:
    return cue.stop == evidence[-1].start


def _cues_before(terms: list[Term]) -> list[_Cue | None]:
    """For each term, the earlier cue that still holds there."""
    governing: list[_Cue | None] = []
    cue = None
    has_object = False  # the cue has reached a finding
    new_item = False  # a comma or "and" has passed since the cue or its last finding
    finding_in_item = False
    for index, term in enumerate(terms):
        kinds = term.meaning.cues
        if cue and cue.kind != "not_about_image":
            follows_finding = has_object and _follows_finding(terms, index)
            if (
                "clause" in kinds
                or ("verb" in kinds and (has_object or new_item))
                or ("assertion" in kinds and (new_item or follows_finding))
                or ("attachment" in kinds and has_object)
                or (new_item and term.meaning.is_finding and _is_asserted_after(terms, index))
            ):
                cue = None
        elif "clause" in kinds or ("assertion" in kinds and new_item):
            cue = None
        governing.append(cue)

        if kinds & _FORWARD and not (kinds & _BACKWARD and finding_in_item):
            (kind,) = sorted(kinds & _FORWARD)[:1]
            # "No opacity to suggest pneumonia" denies both.
            if not cue or cue.kind not in ("negation", "not_about_image") or _overrides(kind, cue):
                cue, has_object, new_item = _Cue(kind, term), False, False
        if term.meaning.is_finding:
            has_object, new_item, finding_in_item = True, False, True
        elif kinds & _JOINERS or "clause" in kinds:
            new_item, finding_in_item = "or" not in kinds, False
    return governing


def _overrides(kind: str, cue: _Cue) -> bool:
    return kind != "interpretation" and (cue.kind == "negation" or kind == "negation")


def _follows_finding(terms: list[Term], index: int) -> bool:
    previous = terms[index - 1]
    return previous.meaning.is_finding and previous.stop == terms[index].start


def _is_asserted_after(terms: list[Term], index: int) -> bool:
    """As the effusion is in "no pneumothorax, effusion persists"."""
    return any("persistence" in term.meaning.cues for term in terms[index + 1 : index + 2])


def _cues_after(terms: list[Term]) -> list[_Cue | None]:
    """For each term, the later cue that reaches back to it."""
    governing: list[_Cue | None] = []
    cue = None
    has_subject = in_list = False
    for index in reversed(range(len(terms))):
        term = terms[index]
        kinds = term.meaning.cues
        if kinds & _BACKWARD:
            (kind,) = sorted(kinds & _BACKWARD)[:1]
            # ", resolved effusion" looks forward only.
            leads = kinds & _FORWARD and index and terms[index - 1].meaning.cues & _JOINERS
            cue, has_subject, in_list = None if leads else _Cue(kind, term), False, False
        elif cue and (
            "clause" in kinds
            or (has_subject and kinds & {"verb", "persistence", "attachment"})
            or (has_subject and kinds & _FORWARD)
            or (has_subject and "comma" in kinds and not in_list)
            or (kinds & _FORWARD and kinds & {"hedge", "interpretation"})
        ):
            cue = None
        governing.append(cue)
        has_subject |= term.meaning.is_finding or bool(term.meaning.sites)
        in_list |= has_subject and bool(kinds & {"and", "or"})
    return governing[::-1]


def _alternative(terms: list[Term], index: int) -> Term | None:
    """The "or" that makes this finding one of two guesses, as in "atelectasis or scarring"."""
    for step in (1, -1):
        if 0 <= index + 2 * step < len(terms):
            joiner, other = terms[index + step], terms[index + 2 * step]
            gap = abs(joiner.start - terms[index].stop) if step == 1 else 0
            if "or" in joiner.meaning.cues and other.meaning.is_finding and gap == 0:
                return joiner
    return None


_Found = tuple[str, int, int, tuple[Term, ...]]
"""A finding, the index of the term that cues act on, its label without them, and its words."""


def _named(terms: list[Term]) -> Iterator[_Found]:
    for index, term in enumerate(terms):
        meaning = term.meaning
        if not meaning.is_finding or _is_heading(terms, index):
            continue
        for finding in meaning.named_by:
            yield finding, index, POSITIVE, (term,)
        for finding in meaning.hinted_by:
            yield finding, index, UNCERTAIN, (term,)
        for finding in meaning.loosely_named_by:
            if not any(finding in near.meaning.unless_near for near in _neighbours(terms, index)):
                yield finding, index, POSITIVE, (term,)


def _is_heading(terms: list[Term], index: int) -> bool:
    """In "Pneumothorax: there is no pneumothorax", the first is only a topic."""
    following = terms[index + 1 : index + 9]
    if not following or "colon" not in following[0].meaning.cues:
        return False
    names = terms[index].meaning.named_by | terms[index].meaning.loosely_named_by
    return any(
        names & (term.meaning.named_by | term.meaning.loosely_named_by) for term in following
    )


def _neighbours(terms: list[Term], index: int) -> Iterator[Term]:
    """The terms within a few words, on either side, in the same item of a list."""
    term = terms[index]
    for side in (terms[index + 1 : index + 1 + _NEAR], terms[max(index - _NEAR, 0) : index][::-1]):
        for near in side:
            gap = max(near.start - term.stop, term.start - near.stop)
            if gap >= _NEAR or near.meaning.cues & {"clause", "attachment", *_JOINERS}:
                break
            if near.meaning.is_finding and gap:
                break
            yield near


def _described(terms: list[Term]) -> Iterator[_Found]:
    """Findings told as a site and its state: "the heart is enlarged", "normal mediastinum"."""
    waiting: list[Term] = []  # sites that have no description yet
    leading = None  # the index of a description that came before its sites
    interrupted = False  # by a comma or "and", since the last site
    for index, term in enumerate(terms):
        meaning = term.meaning
        if meaning.sites or "other_site" in meaning.cues:
            if leading is not None and not _has_own_description(terms, index, leading):
                yield from _describe(terms, leading, [term])
            else:
                leading = None
                waiting = [*waiting[-_NEAR:], term]
            interrupted = False
        elif meaning.described_as or meaning.cues & {"normal", "borderline"}:
            if waiting and not (interrupted and _has_noun_after(terms, index)):
                yield from _describe(terms, index, waiting)
                leading = None
            else:
                leading = index
            waiting = []
        elif meaning.is_finding or meaning.cues & {"clause", "attachment"}:
            leading = None
            # "The heart is stable but enlarged" goes on about the heart.
            waiting, interrupted = ([] if meaning.is_finding else waiting), True
        elif meaning.cues & _JOINERS:
            interrupted = True
            if leading == index - 1 and "and" not in meaning.cues:
                leading = None
        elif "verb" in meaning.cues:
            leading = None
        if waiting and interrupted and _starts_subject(terms, index):
            waiting = []


def _starts_subject(terms: list[Term], index: int) -> bool:
    """Whether the sites so far are done with, as in "the heart is stable and the aorta is..."."""
    if not terms[index].meaning.cues & {"clause", "attachment", *_JOINERS}:
        return False
    had_predicate = not (
        terms[index - 1].meaning.sites or "other_site" in terms[index - 1].meaning.cues
    )
    ends_list = had_predicate and terms[index - 1].meaning.cues & {
        "verb",
        "assertion",
        "persistence",
    }
    if not (ends_list or terms[index].meaning.cues & {"clause", "attachment"}):
        return False
    following = terms[index + 1 : index + 4]
    for term in following:
        if term.meaning.described_as or term.meaning.cues & {"normal", "borderline"}:
            return False
        if not term.meaning.cues & {"verb", "persistence", "negation"}:
            return True
    return True


def _has_own_description(terms: list[Term], index: int, leading: int) -> bool:
    """Whether a site is beyond the reach of the description before it."""
    site = terms[index]
    if site.start - terms[index - 1].stop > 2:
        return True
    if not any(term.meaning.cues & _JOINERS for term in terms[max(leading, index - 3) : index]):
        return False
    if "normal" not in terms[leading].meaning.cues and "comma" in terms[index - 1].meaning.cues:
        return True
    return any(
        term.meaning.described_as or term.meaning.cues & {"verb", "normal", "borderline"}
        for term in terms[index + 1 : index + 2]
    )


def _has_noun_after(terms: list[Term], index: int) -> bool:
    following = terms[index + 1 : index + 2]
    return any(
        term.start > terms[index].stop
        or not term.meaning.cues & {"clause", "attachment", *_JOINERS}
        for term in following
    )


def _describe(terms: list[Term], index: int, sites: list[Term]) -> Iterator[_Found]:
    description = terms[index]
    for site in sites:
        for finding in site.meaning.sites:
            if finding in description.meaning.described_as:
                yield finding, index, POSITIVE, (site, description)
            elif "borderline" in description.meaning.cues:
                yield finding, index, UNCERTAIN, (site, description)
            elif "normal" in description.meaning.cues:
                yield finding, index, NEGATIVE, (site, description)
