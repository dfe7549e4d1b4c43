"""Decide whether a sentence shows that a study is normal.

No list of abnormalities is complete, so this works the other way round: every word must be one
that normal reports use, or else be denied. A sentence with any other word is not understood.
"""

from collections.abc import Iterator, Sequence, Set
from enum import Enum

from bical.labelers.rules.context import read_terms
from bical.labelers.rules.mentions import NEGATIVE, Mention
from bical.labelers.rules.scope import BREAKS
from bical.labelers.rules.vocabulary import Grammar, Term, Vocabulary
from bical.labelers.rules.words import END

_LONGEST_DENIAL = 40  # words
_ENDS_CLAUSE = {"pause", *BREAKS}
_ENDS_ITEM = {"comma", "and", *_ENDS_CLAUSE}
_SEEN_TO_BE = {"verb", "location"}

_Kinds = Sequence[Set[str]]
"""For each word of a sentence, the kinds of the term that it belongs to."""


class Verdict(Enum):
    NORMAL = "normal"
    SILENT = "says nothing of the image"
    NOT_NORMAL = "abnormal, or not understood"


def judge(words: Sequence[str], mentions: list[Mention], vocabulary: Vocabulary) -> Verdict:
    """Judge one sentence, given the findings that it mentions."""
    if any(mention.label != NEGATIVE for mention in mentions):
        return Verdict.NOT_NORMAL
    grammar = vocabulary.grammar
    kinds: list[Set[str]] = [frozenset()] * len(words)
    for term in read_terms(words, vocabulary):
        for position in _positions(term):
            kinds[position] = term.kinds
    for position, word in enumerate(words):
        if word in grammar.after_anatomy and words[position - 1] in grammar.anatomy:
            kinds[position] = kinds[position] or {"site"}
    end = _start_of_notice(words, kinds, grammar)
    words, kinds = words[:end], kinds[:end]
    if not grammar.comparing.isdisjoint(words):
        return Verdict.NOT_NORMAL
    heading = _size_of_heading(words, kinds, bool(mentions), grammar)

    # The positions of the words that say that something is normal.
    normal = {n for mention in mentions for term in mention.terms for n in _positions(term)}
    for position, word in enumerate(words):
        if kinds[position] & {"no_change", "above_normal"}:
            return Verdict.NOT_NORMAL
        if "normal" in kinds[position] or word in grammar.healthy:
            normal.add(position)
    for start, stop in _spans(kinds, _ENDS_CLAUSE):
        denied = _denied(words[start:stop], kinds[start:stop], grammar)
        if denied is None:
            return Verdict.NOT_NORMAL
        normal.update(start + position for position in denied)

    for position, word in enumerate(words):
        is_understood = position < heading or position in normal
        if not (is_understood or _is_harmless(word, kinds[position], grammar)):
            return Verdict.NOT_NORMAL
    if _names_anatomy_without_verdict(words, kinds, normal, grammar):
        return Verdict.NOT_NORMAL
    return Verdict.NORMAL if normal else Verdict.SILENT


def _positions(term: Term) -> range:
    return range(term.start, term.stop)


def _spans(kinds: _Kinds, enders: Set[str]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each run of words between those of the kinds `enders`."""
    start = 0
    for position, own in enumerate([*kinds, enders]):
        # A checklist's "(-)" both starts a clause and denies it.
        if own & enders:
            yield start, position
            start = position + ("negation" not in own)


def _start_of_notice(words: Sequence[str], kinds: _Kinds, grammar: Grammar) -> int:
    """Return where a signature, a header or standing advice starts, or else the sentence's end."""
    headings = {n - 1 for n, word in enumerate(words) if word == ":"}
    cues = (
        n
        for n, own in enumerate(kinds)
        if "notice" in own or (n in headings and words[n] in grammar.notice_headings)
    )
    cue = next(cues, None)
    if cue is None or not grammar.alerting.isdisjoint(words):
        return len(words)
    start = max(start for start, _ in _spans(kinds[:cue], _ENDS_ITEM))
    describes = any(
        _is_anatomy(words[n], kinds[n], grammar) or "location" in kinds[n]
        for n in range(start, cue)
    )
    return cue if describes else start


def _size_of_heading(words: Sequence[str], kinds: _Kinds, is_denied: bool, grammar: Grammar) -> int:
    """Count the words of a heading that is denied or left empty, as in "Lines: none"."""
    if ":" not in words[:-1]:
        return 0
    size = words.index(":")
    is_topic = all(
        "finding" in own or word in grammar.topical or _is_harmless(word, own, grammar)
        for word, own in zip(words[:size], kinds, strict=False)
    )
    is_denied = is_denied or words[size + 1] == END or words[size + 1] in grammar.no
    return size if is_topic and is_denied else 0


def _is_anatomy(word: str, kinds: Set[str], grammar: Grammar) -> bool:
    is_site = "site" in kinds and word not in grammar.title
    return is_site or word in grammar.anatomy or word in grammar.vague


def _is_harmless(word: str, kinds: Set[str], grammar: Grammar) -> bool:
    if "finding" in kinds:
        return False
    is_structure = kinds & {"site", "negation", "negation_after", "showing"}
    return bool(is_structure) or word in grammar.harmless or word[0].isdigit()


def _is_fault(word: str, kinds: Set[str], grammar: Grammar) -> bool:
    is_named = kinds & {"finding", "description"} and "normal" not in kinds
    return bool(is_named) or word in grammar.faults


def _denied(words: Sequence[str], kinds: _Kinds, grammar: Grammar) -> set[int] | None:
    """Return the positions of the faults that a clause denies.

    Return None if it denies what should be there: "not clear", "the left breast is absent".
    """
    denied: set[int] = set()
    for position, own in enumerate(kinds):
        if "negation_after" in own:
            if position and "negation_after" in kinds[position - 1]:
                continue
            start = max(position - _LONGEST_DENIAL, 0)
            start += max(n for n, _ in _spans(kinds[start:position], _ENDS_ITEM))
            reach, takes_any_word = range(start, position), False
        elif "negation" in own and not any("negation" in k for k in kinds[position + 1 :][:1]):
            reach = _reach(words, kinds, position + 1, grammar)
            takes_any_word = "predicate_negation" not in own
        else:
            continue
        faults = {
            n
            for n in reach
            if _is_fault(words[n], kinds[n], grammar)
            or (takes_any_word and not _is_harmless(words[n], kinds[n], grammar))
        }
        before_fault = range(reach.start, min(faults, default=reach.stop))
        if any("normal" in kinds[n] for n in before_fault):
            return None
        # "No clear evidence of a mass" denies the mass, and "not clear" the clearness.
        denies_health = any(words[n] in grammar.healthy for n in before_fault)
        if denies_health and not (faults and takes_any_word):
            return None
        is_answer = not words[position].isalpha()  # "Bones: none"
        if not (faults or is_answer or "quantifier" in own) and any(
            _is_anatomy(word, kind, grammar) and word not in grammar.vague
            for word, kind in zip(words[:_LONGEST_DENIAL], kinds, strict=False)
        ):
            return None
        denied |= faults
    return denied


def _reach(words: Sequence[str], kinds: _Kinds, start: int, grammar: Grammar) -> range:
    """Return the words that the "no" before `start` surely denies."""
    stop = min(start + _LONGEST_DENIAL, len(words))
    last_or = max((n for n in range(start, stop) if "or" in kinds[n]), default=start)
    for n in range(start, stop):
        # "No pneumothorax swallowed coin" has lost its full stop.
        runs_on = "finding" in kinds[n - 1] and not kinds[n] and n > last_or
        has_object = words[n - 1] != "acute"  # "No acute, displaced fracture"
        if (
            kinds[n] & {"negation", "colon"}
            or (kinds[n] & {"comma", "and", "verb", "location"} and n > last_or and has_object)
            or (words[n] in grammar.determiners and n > start)
            or (runs_on and words[n] not in grammar.harmless | grammar.faults)
        ):
            return range(start, n)
    return range(start, stop)


def _names_anatomy_without_verdict(
    words: Sequence[str], kinds: _Kinds, normal: set[int], grammar: Grammar
) -> bool:
    """Whether harmless words say something else than "normal": "the stomach is in the chest"."""
    for enders in (_ENDS_CLAUSE, _ENDS_ITEM):
        for start, stop in _spans(kinds, enders):
            span = range(start, stop)
            if not normal.isdisjoint(span) or ":" in words[max(start, stop - 2) : stop]:
                continue
            # A subject may wait for its verdict: "the heart, hila and lungs show no abnormality".
            is_listed = enders is _ENDS_ITEM and not any(
                kinds[n] & _SEEN_TO_BE or words[n] in grammar.sides or words[n][0].isdigit()
                for n in span
            )
            waits = stop < len(words) and kinds[stop] & {"showing", "pause"}
            if not (is_listed or waits) and any(
                _is_anatomy(words[n], kinds[n], grammar) for n in span
            ):
                return True
    return False
