"""Spell out what a report says of the other side without naming the finding again.

"No left effusion, small on the right" becomes "No left effusion" and "effusion: small on the
right", which the rest of the labeler reads as it reads any other sentences.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bical.labelers.rules.context import ENDINGS
from bical.labelers.rules.scope import BACKWARD
from bical.labelers.rules.sentences import Sentence
from bical.labelers.rules.vocabulary import OTHER, Grammar, Term, Vocabulary, kinds_of
from bical.labelers.rules.words import DASH, END, is_adverb

_LONGEST_ITEM = 14  # words
_PREDICATES = {"state", "presence", "hedge", "negation", "no_change", *BACKWARD}


class _Subject(NamedTuple):
    """The finding that was named last, and what has been said of it since."""

    words: list[str]
    written: list[str]
    sides: frozenset[str]
    has_ended: bool


def with_other_sides(sentences: Iterable[Sentence], vocabulary: Vocabulary) -> Iterator[Sentence]:
    grammar, previous = vocabulary.grammar, None
    for sentence in sentences:
        if grammar.other_side.isdisjoint(sentence.words):
            yield sentence
        else:
            # A finding is remembered from the sentence before, but no longer.
            subject = _split(previous, None, vocabulary)[1] if previous else None
            yield from _split(sentence, subject, vocabulary)[0]
        previous = sentence


def _split(
    sentence: Sentence, subject: _Subject | None, vocabulary: Vocabulary
) -> tuple[list[Sentence], _Subject | None]:
    """Return the sentence, then a sentence for each item on the other side; and its subject."""
    grammar = vocabulary.grammar
    kept, added = Sentence([], [], sentence.gap), []
    for start, stop in _items(sentence.words, grammar):
        words, written = sentence.words[start:stop], sentence.written[start:stop]
        terms = vocabulary.terms(words)
        sides = grammar.sides.intersection(words)
        kinds = kinds_of(terms)
        if subject and _is_about_other_side(words, terms, subject, grammar):
            skipped = set(grammar.item_starts)
            if subject.has_ended and not kinds & BACKWARD:
                skipped |= {"not", "hasn't"}  # "The right has resolved, but the left has not."
            pairs = [pair for pair in zip(words, written, strict=True) if pair[0] not in skipped]
            plain, spelt = [word for word, _ in pairs], [word for _, word in pairs]
            added.append(
                Sentence([*subject.words, ":", *plain, END], [*subject.written, ":", *spelt, ""])
            )
            continue
        kept.words.extend(words)
        kept.written.extend(written)
        if named := [term for term in terms if term.meaning.findings - {OTHER}]:
            span = slice(named[-1].start, named[-1].stop)
            subject = _Subject(words[span], written[span], sides, bool(kinds & ENDINGS))
            if not grammar.both_sides.isdisjoint(words):
                subject = subject._replace(sides=frozenset(["both"]))
        elif subject and kinds & {"site", "finding"}:
            subject = None
        elif subject:
            has_ended = subject.has_ended or bool(kinds & ENDINGS)
            subject = subject._replace(sides=subject.sides | sides, has_ended=has_ended)
    if not added:
        return [sentence], subject
    first = [Sentence([*kept.words, END], [*kept.written, ""], kept.gap)] if kept.words else []
    return first + added, subject


def _items(words: Sequence[str], grammar: Grammar) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each item of a sentence, with its leading comma or "but"."""
    start, marks = 0, grammar.item_starts
    has_content = False
    for position, word in enumerate(words[:-1]):
        is_after_side = word == DASH and words[position - 1] in grammar.sides  # "left - none"
        if word in marks and has_content and not is_after_side:
            yield start, position
            start, has_content = position, False
        # "On the right, ..." only leads in to its item.
        has_content = has_content or not (word in marks or word in grammar.before_answer)
    yield start, len(words) - 1


def _is_about_other_side(
    words: list[str], terms: list[Term], subject: _Subject, grammar: Grammar
) -> bool:
    """Whether an item says something of the other side, and has no subject of its own."""
    sides = grammar.sides.intersection(words)
    stands_for_it = not (grammar.other_side - grammar.sides).isdisjoint(words)  # "a small one"
    has_subject = any("finding" in term.kinds or term.meaning.sites for term in terms)
    is_other = bool(sides and subject.sides and not sides & subject.sides)
    if len(words) > _LONGEST_ITEM or has_subject or not (is_other or stands_for_it):
        return False
    cues = [term for term in terms if term.kinds and not term.kinds & {"finding", "site"}]
    cues = [term for term in cues if not term.kinds & {"in_context", "or", "pause"}]
    cued = {position for term in cues for position in range(term.start, term.stop)}
    is_place = is_aside = False
    for position, word in enumerate(words):
        is_place = is_place or (word in grammar.prepositions and word != "of")
        is_aside = is_aside or word in ("since", "than", "compared", "from")
        is_listed = word in grammar.degrees or word in grammar.beside_side or is_adverb(word)
        is_where = is_place and word in grammar.anatomy
        if not (position in cued or is_listed or is_where or is_aside or word[0].isdigit()):
            return False
    return not grammar.degrees.isdisjoint(words) or any(t.kinds & _PREDICATES for t in cues)
