"""The findings that one sentence mentions, and what it says of each.

A finding is either named ("cardiomegaly") or told as a site and a description ("the heart is
enlarged"). No step looks more than a few terms around, so time is linear in the sentence's length.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bical.labelers.rules import scope
from bical.labelers.rules.context import read_terms
from bical.labelers.rules.scope import BACKWARD, BREAKS, FORWARD, JOINERS
from bical.labelers.rules.structured import Answer, answer_to
from bical.labelers.rules.vocabulary import DEVICES, OTHER, Grammar, Term, Vocabulary, kinds_of

POSITIVE, NEGATIVE, UNCERTAIN = 1, 0, -1
_HEART = "Cardiomegaly"
# "The nodule is indeterminate" doubts what it is, and not that it is there.
_OF_MANY_KINDS = ("Lung Lesion", "Lung Opacity", "Fracture", OTHER)

_NEAR = 5  # words
_REACH = 12  # terms
_DENIALS = ("negation", "negation_after", "resolution", "resolution_after")
_REMOVALS = ("removal", "removal_after")
_HEDGES = ("hedge", "hedge_after", "interpretation")
_ENDS_NOUN = {"finding", "description", "verb", "negation", "location", *JOINERS, *BREAKS}
_COPULAS = {"verb", "colon", "pause", "negation", "hedge", "assertion", "link"}

_NORMAL_RATIO = 0.5
_NUMBER = r"(\d{1,3}(?:\.\d{1,6})?)"
_RATIO = re.compile(
    r"(?:(>|<|(?:greater|more|less) than|over|above|exceed\w*|under|below) )?"
    rf"(?<![\d.]){_NUMBER}(?![\d.])( %| per ?cent)?(?:(?: [cm]m)? (?:/|:|to|of|out of) {_NUMBER})?"
)
_LESS = ("<", "less than", "under", "below")


class Mention(NamedTuple):
    finding: str
    label: int
    terms: tuple[Term, ...]
    """The phrases that decided it."""


def find_mentions(words: Sequence[str], vocabulary: Vocabulary) -> Iterator[Mention]:
    terms, grammar = read_terms(words, vocabulary), vocabulary.grammar
    kinds = kinds_of(terms)
    found = list(_named(terms)) if "finding" in kinds else []
    if ":" in words:
        answers = {index: answer_to(words, terms, index, grammar) for index, _ in found}
        for index, mention in found:
            if (answer := answers[index]) and answer[0] != Answer.NOTHING:
                label = NEGATIVE if answer[0] == Answer.NO else UNCERTAIN
                yield Mention(mention.finding, label, mention.terms + answer[1])
        found = [(index, mention) for index, mention in found if not answers[index]]
    if "placement" in kinds and "finding" not in kinds and grammar.not_devices.isdisjoint(words):
        found += _unnamed_device(terms)
    if "site" in kinds:
        found += _described(terms) if "description" in kinds else []
        said = [mention for _, mention in found]
        measured = list(_measured(words, terms, said)) if "ratio" in kinds else []
        yield from measured
        yield from _left_open(terms, {mention.finding for mention in said + measured})
    if not found:
        return
    passes = [scope.cues_before(words, terms, grammar.nouns)] if kinds & FORWARD else []
    passes += [scope.cues_after(terms)] if kinds & BACKWARD else []
    unchanged: set[int] = set()  # where the cues start that deny only a change
    for index, (finding, label, evidence) in found:
        cues = dict(filter(None, [governing[index] for governing in passes]))
        if "not_about_image" in cues:
            continue
        if finding == DEVICES and scope.is_only_advised(words, terms, index, grammar):
            continue
        if cues and label == POSITIVE:
            cues = _cues_that_apply(words, terms, index, cues, grammar, unchanged)
        label, cue = _decide(terms, index, finding, label, cues)
        yield Mention(finding, label, (*evidence, cue) if cue else evidence)


def _cues_that_apply(
    words: Sequence[str],
    terms: list[Term],
    index: int,
    cues: dict[str, Term],
    grammar: Grammar,
    unchanged: set[int],
) -> dict[str, Term]:
    """Drop the cues that reach a finding but are about something else, such as its size."""
    term, applying = terms[index], {}
    for kind, cue in cues.items():
        if kind == "negation" and cue.start in unchanged:
            applying["no_change"] = cue  # "No obvious change in the effusion or edema."
        elif kind in ("negation", "negation_after", "hedge_after", "unknown_nature") and (
            head := scope.governing_word(words, terms, index, cue, grammar)
        ):
            if kind == "negation" and head in grammar.changes and "finding" in term.kinds:
                unchanged.add(cue.start)
                applying["no_change"] = cue
        elif kind not in ("negation", "hedge") or not _is_separate_device(terms, index, cue):
            applying[kind] = cue
    return applying


def _is_separate_device(terms: list[Term], index: int, cue: Term) -> bool:
    """Devices and diseases share a list only with "or": not in "no pneumothorax, NG tube"."""
    if DEVICES not in terms[index].meaning.findings:
        return False
    before = [term for term in terms[max(index - _REACH, 0) : index] if term.start >= cue.stop]
    diseases = [n for n, term in enumerate(before) if term.meaning.findings - {DEVICES}]
    if not diseases:
        return False
    around = before[diseases[-1] :] + terms[index + 1 : index + 2]
    return not any(term.kinds & {"or", "link", "interpretation"} for term in around)


def _decide(
    terms: list[Term], index: int, finding: str, label: int, cues: dict[str, Term]
) -> tuple[int, Term | None]:
    """Return a mention's label under the cues that apply to it, and the cue that decided it."""
    if not cues and label != POSITIVE:
        return label, None
    denials = _DENIALS + _REMOVALS if finding == DEVICES else _DENIALS
    if cue := next((cues[kind] for kind in denials if kind in cues), None):
        # "Not normal" does not say what is wrong, and "neither can be excluded" denies nothing.
        not_normal = label == NEGATIVE and cue.stop == terms[index].start
        not_excluded = "exclusion" in cues.get("negation_after", cue).kinds and "negation" in cues
        return UNCERTAIN if not_normal or not_excluded else NEGATIVE, cue
    if label != POSITIVE:
        return label, None
    hedges = _HEDGES if finding in _OF_MANY_KINDS else (*_HEDGES, "unknown_nature")
    cue = next((cues[kind] for kind in hedges if kind in cues), None)
    if not cue and finding != DEVICES and "no_change" not in cues:
        cue = _alternative(terms, index, finding)
    return UNCERTAIN if cue else POSITIVE, cue


def _measured(words: Sequence[str], terms: list[Term], others: list[Mention]) -> Iterator[Mention]:
    called_normal = any((one.finding, one.label) == (_HEART, NEGATIVE) for one in others)
    for term in terms:
        if "ratio" in term.kinds and (ratio := _read_ratio(words[term.stop : term.stop + _REACH])):
            # A little over the limit is often normal on a portable film, if the reader says so.
            enlarged = ratio > _NORMAL_RATIO + 0.05 * called_normal
            yield Mention(_HEART, POSITIVE if enlarged else NEGATIVE, (term,))


def _read_ratio(words: Sequence[str]) -> float | None:
    """Return the first plausible cardiothoracic ratio: 0.55, 55%, 17/31 or 17 cm : 31 cm."""
    for match in _RATIO.finditer(" ".join(words)):
        comparison, first, percent, second = match.groups()
        ratio = float(first)
        if second and not percent and ratio > 1 and 0.25 < ratio / (float(second) or 1) < 0.9:
            ratio /= float(second)
        elif ratio > 1:
            ratio /= 100
        if 0.25 < ratio < 0.95:
            return ratio + (0 if not comparison else -0.001 if comparison in _LESS else 0.001)
    return None


def _named(terms: list[Term]) -> Iterator[tuple[int, Mention]]:
    for index, term in enumerate(terms):
        if "finding" not in term.kinds:
            continue
        meaning = term.meaning
        for finding in sorted(meaning.findings):
            if finding not in meaning.named_by and any(
                finding in near.meaning.unless_near for near in _neighbours(terms, index)
            ):
                continue
            label = UNCERTAIN if finding in meaning.hinted_by else POSITIVE
            yield index, Mention(finding, label, (term,))


def _unnamed_device(terms: list[Term]) -> list[tuple[int, Mention]]:
    """Devices have more names than any list holds, but what is "in situ" is nearly always one."""
    index, term = next(pair for pair in enumerate(terms) if "placement" in pair[1].kinds)
    has_subject = term.start > 0 and not any("site" in other.kinds for other in terms[:index])
    return [(index, Mention(DEVICES, POSITIVE, (term,)))] if has_subject else []


def _neighbours(terms: list[Term], index: int) -> Iterator[Term]:
    """The terms within a few words, on either side, in the same item of a list."""
    term = terms[index]
    for side in (terms[index + 1 : index + 1 + _NEAR], terms[max(index - _NEAR, 0) : index][::-1]):
        for near in side:
            gap = max(near.start - term.stop, term.start - near.stop)
            if gap >= _NEAR or near.kinds & BREAKS or near.kinds & JOINERS:
                break
            yield near


def _alternative(terms: list[Term], index: int, finding: str) -> Term | None:
    """The "or" that makes a finding one of two guesses, as in "atelectasis or scarring"."""
    ahead, behind = terms[index + 1 : index + 4], terms[max(index - 3, 0) : index][::-1]
    if ahead and ahead[0].start > terms[index].stop:
        ahead = []
    for side in (ahead, behind):
        if side and "or" in side[0].kinds:
            other = next((term for term in side[1:] if "finding" in term.kinds), None)
            if "hedge" in side[0].kinds or (other and finding not in other.meaning.findings):
                return side[0]
    return None


def _described(terms: list[Term]) -> Iterator[tuple[int, Mention]]:
    for index, term in enumerate(terms):
        if "description" not in term.kinds:
            continue
        for site in _sites_described(terms, index):
            for finding in sorted(site.meaning.sites):
                if finding in term.meaning.described_as or "above_normal" in term.kinds:
                    yield index, Mention(finding, POSITIVE, (site, term))
                elif "normal" in term.kinds:
                    yield index, Mention(finding, NEGATIVE, (site, term))


def _sites_described(terms: list[Term], index: int) -> list[Term]:
    before, directly = _sites_before(terms, index)
    after = _sites_after(terms, index)
    # In "Chest: enlarged heart", the site before is only a heading.
    if before and directly and after and "colon" not in terms[index - 1].kinds:
        runs_on = before[0].meaning.sites or _has_predicate(terms, terms.index(after[0], index))
        return before if runs_on else after
    if after or directly:
        return after or before
    # "The heart is stable and mildly enlarged", but not "... and enlarged something else".
    ends_item = all(
        term.start == terms[index].stop and term.kinds & {"clause", "attachment", *JOINERS}
        for term in terms[index + 1 : index + 2]
    )
    return before if ends_item or "normal" in terms[index].kinds else []


def _sites_before(terms: list[Term], index: int) -> tuple[list[Term], bool]:
    """The subjects of a description, and whether only "is" or the like parts them from it."""
    sites: list[Term] = []
    directly, joined = terms[index].start - terms[index - 1].stop <= 2, True
    for position in reversed(range(max(index - _REACH, 0), index)):
        term = terms[position]
        if terms[position + 1].start - term.stop > _NEAR:
            break
        if "site" in term.kinds:
            if not joined or _is_led_by_description(terms, position) or _is_place(terms, position):
                break
            sites.append(term)
            joined = False
        elif term.kinds & {"finding", "description"}:
            break
        elif not sites:
            directly = directly and bool(term.kinds & _COPULAS) and not _is_predicate(term)
        elif _joins_sites(term, terms[index]):
            joined = True
        elif term.kinds & {"comma", "verb", *BREAKS} or ("state" in term.kinds and joined):
            break
    return sites, directly


def _joins_sites(term: Term, description: Term) -> bool:
    """Whole lists are called normal, but "enlarged" seldom reaches across a comma."""
    if "comma" in term.kinds:
        return not (description.meaning.described_as or "above_normal" in description.kinds)
    return "and" in term.kinds or "or" in term.kinds


def _is_place(terms: list[Term], index: int) -> bool:
    """As in "the opacity behind the heart has increased"."""
    start = terms[index].start
    before = terms[max(index - 2, 0) : index]
    return any("location" in term.kinds and start - term.stop <= 1 for term in before) and not any(
        term.kinds & JOINERS for term in before
    )


def _has_predicate(terms: list[Term], index: int) -> bool:
    following = terms[index + 1 : index + 2]
    return any(term.kinds & {"verb", "description", "state"} for term in following)


def _is_predicate(term: Term) -> bool:
    return "state" in term.kinds and "verb" not in term.kinds


def _is_led_by_description(terms: list[Term], index: int) -> bool:
    """As in "normal heart", but not in "lungs are normal heart is enlarged"."""
    if not index or "description" not in terms[index - 1].kinds:
        return False
    has_subject = index > 1 and terms[index - 2].kinds & {"site", "verb"}
    return not has_subject and not terms[index + 1].kinds & {"verb", "description"}


def _sites_after(terms: list[Term], index: int) -> list[Term]:
    """As in "enlargement of the heart" and "normal heart size and mediastinal contour"."""
    sites: list[Term] = []
    joined = True
    for position in range(index + 1, min(index + _REACH, len(terms))):
        term = terms[position]
        if term.start - terms[position - 1].stop > 2:
            break
        if "site" in term.kinds:
            if sites and (_has_predicate(terms, position) or not joined):
                break
            sites.append(term)
            joined = False
        elif _joins_sites(term, terms[index]):
            if not sites and "comma" in term.kinds:
                break
            joined = True
        elif term.kinds & _ENDS_NOUN or (sites and "state" in term.kinds):
            break
    return sites


def _left_open(terms: list[Term], settled: set[str]) -> Iterator[Mention]:
    """That the heart size "is stable" says neither that it is large nor that it is not."""
    for index, term in enumerate(terms):
        if term.meaning.left_open_by:
            before, directly = _sites_before(terms, index)
            for site in before if before and directly else _sites_after(terms, index):
                for finding in sorted(site.meaning.sites & term.meaning.left_open_by - settled):
                    yield Mention(finding, UNCERTAIN, (site, term))
