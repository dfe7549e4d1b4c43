"""Read structured reports, where a finding's name is a heading and its answer follows.

A heading is not a mention: in "Pneumothorax: none", only the answer says whether there is one.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise, takewhile

from bical.labelers.rules.scope import BREAKS, FORWARD, JOINERS
from bical.labelers.rules.vocabulary import DEVICES, Grammar, Term, Vocabulary, kinds_of
from bical.labelers.rules.words import BULLET, DASH, END, is_adverb

_LONGEST_HEADING = 10  # words
_LONGEST_ANSWER = 16  # terms
_TOPICS = {"finding", "site"}
_IN_HEADING = _TOPICS | JOINERS

Line = tuple[list[str], list[str]]
"""A line's words, as the vocabulary spells them and as they are written."""


class Answer(Enum):
    NOTHING = auto()
    """The heading is only a topic: there is no answer, or the answer names the finding itself."""
    NO = auto()
    MAYBE = auto()


def join_headings(lines: list[Line], vocabulary: Vocabulary) -> Iterator[Line]:
    """Put a heading that has a line of its own in front of each line that answers it."""
    grammar = vocabulary.grammar
    filled = [number for number, (words, _) in enumerate(lines) if words]
    following = dict(pairwise(filled))
    heading: Line | None = None
    is_answered = continues = False
    for number, line in enumerate(lines):
        words, written = _without_bullet(line)
        if not words:
            yield line
            continue
        below = lines[following[number]][0] if number in following else []
        if not continues and _is_heading_line(words, written, below, vocabulary):
            size = len(words) - (words[-1] in (":", "?"))
            heading, is_answered = ([*words[:size], ":"], [*written[:size], ":"]), False
            if below and _answers(heading[0], below, is_answered, vocabulary):
                yield [], []
            else:
                yield [BULLET, *heading[0], END], [BULLET, *heading[1], END]
            continue
        if heading and _answers(heading[0], line[0], is_answered, vocabulary):
            is_answered = True
            yield [BULLET, *heading[0], *words], [BULLET, *heading[1], *written]
        else:
            heading = heading if line[0][0] == BULLET else None
            yield line
        continues = words[-1] != ":" and words[-1] in grammar.unfinished | grammar.modifiers
        continues = continues and words[-1] not in grammar.answers | grammar.sides


def _without_bullet(line: Line) -> Line:
    start = line[0][:1] == [BULLET]
    return line[0][start:], line[1][start:]


def _is_topic(words: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whether the words only name findings or anatomy, as "Lines, tubes and devices" does."""
    terms = vocabulary.terms(words)
    named = {n for t in terms if t.kinds & _IN_HEADING for n in range(t.start, t.stop)}
    topical = vocabulary.grammar.topical
    return any(term.kinds & _TOPICS for term in terms) and all(
        position in named or word in topical for position, word in enumerate(words)
    )


def _is_heading_line(
    words: list[str], written: list[str], below: list[str], vocabulary: Vocabulary
) -> bool:
    if len(words) > _LONGEST_HEADING:
        return False
    if words[-1] == ":":
        kinds = kinds_of(vocabulary.terms(words))
        is_lead_in = kinds & {"verb", *FORWARD} or ":" in words[:-1]  # "The lungs are free of:"
        is_devices = vocabulary.grammar.device_headings.issuperset(words[:-1]) and len(words) > 1
        return bool(kinds & _TOPICS or is_devices) and not is_lead_in
    words, below = words[: len(words) - (words[-1] == "?")], below[below[:1] == [BULLET] :]
    if not (written[0][:1].isupper() and _is_topic(words, vocabulary)):
        return False
    # With no colon, "Cardiomegaly" is a statement unless the next line answers it.
    grammar = vocabulary.grammar
    if below and len(words) > 1 and grammar.device_headings.issuperset(words):
        return True
    first = list(takewhile(lambda word: word not in (END, ","), below))
    terms = vocabulary.terms(first)
    if words[-1] in first:  # "PNEUMOTHORAX", and below it "There is no pneumothorax."
        is_denied = any("negation" in term.kinds for term in terms[:3])
        return (
            is_denied and grammar.sides.isdisjoint(first) and grammar.additional.isdisjoint(first)
        )
    cued = {n for term in terms if not term.kinds & _TOPICS for n in range(term.start, term.stop)}
    is_statement = "otherwise" in first or not first
    return not is_statement and all(
        position in cued or word in grammar.answers or word in grammar.seen or is_adverb(word)
        for position, word in enumerate(first)
    )


def _answers(
    heading: list[str], line: list[str], is_answered: bool, vocabulary: Vocabulary
) -> bool:
    """Whether a line belongs to the heading above it, and has no heading of its own."""
    words = line[line[0] == BULLET :]
    label = list(takewhile(lambda word: word != ":", words[:_LONGEST_HEADING]))
    grammar = vocabulary.grammar
    is_detail = not grammar.sides.isdisjoint(words[:2]) or grammar.properties.issuperset(label)
    names_topic = any(term.kinds & _TOPICS for term in vocabulary.terms(words[:_LONGEST_HEADING]))
    if is_detail and not names_topic:  # "Left: small", "Size: normal"
        return True
    if ":" in words[: len(label) + 1] or tuple(words) in vocabulary.heading_phrases:
        return False
    if not is_answered:
        return True
    is_anatomy = not any("finding" in term.kinds for term in vocabulary.terms(heading))
    return line[0] == BULLET and is_anatomy and not names_topic


def answer_to(
    words: Sequence[str], terms: list[Term], index: int, grammar: Grammar
) -> tuple[Answer, tuple[Term, ...]] | None:
    """If the finding at `index` is a heading, return its answer and the terms that give it.

    Return None if it is no heading, or if its answer leaves it standing: "Effusion: small".
    """
    ahead = terms[index + 1 : index + _LONGEST_HEADING]
    rest = list(takewhile(_may_be_in_heading, ahead))
    colon = index + 1 + len(rest)
    if colon == len(terms) or words[terms[colon].start] != ":":
        return None
    before = terms[max(index - _LONGEST_HEADING, 0) : index][::-1]
    before = list(takewhile(lambda term: not term.kinds & {"colon", "clause"}, before))
    listed = list(takewhile(_may_be_in_heading, before))
    is_bare = len(listed) == len(before)  # unlike "Large effusion:" and "There is an effusion:"
    own = terms[index].meaning.findings
    commas = sum("comma" in term.kinds for term in listed + rest)
    is_list = commas > 1 or any(term.kinds & {"and", "or"} for term in rest)
    has_other = any(term.meaning.findings - own for term in rest)
    if (has_other and not is_list) or (commas and rest and not is_bare):
        return None  # "Cardiomegaly, pneumothorax: none"
    topics = own.union(*(term.meaning.findings for term in listed + rest)) if is_bare else own
    start = terms[colon].start + 1
    answer = terms[colon : colon + _LONGEST_ANSWER]
    answer = list(takewhile(lambda term: words[term.start] != END, answer))
    is_empty = words[start] == END or any("unanswered" in term.kinds for term in answer[:2])
    if is_empty:
        return (Answer.NOTHING, ()) if is_bare else None
    if any(topics & term.meaning.findings for term in answer):
        return Answer.NOTHING, ()
    if is_bare and any(own & term.meaning.sites for term in answer):
        return Answer.NOTHING, ()
    while words[start] in grammar.before_answer or words[start] in (":", DASH):
        start += 1
    later = [term for term in answer if term.stop > start]
    item = list(takewhile(lambda term: not term.kinds & {"comma", *BREAKS}, later))
    stop = min([term.start for term in later[len(item) :]] + [start + _LONGEST_ANSWER, len(words)])
    return _first_item(words[start:stop], item, is_bare and DEVICES not in own, grammar)


def _may_be_in_heading(term: Term) -> bool:
    return not term.kinds or bool(term.kinds & _IN_HEADING)


def _first_item(
    words: Sequence[str], terms: list[Term], may_be_normal: bool, grammar: Grammar
) -> tuple[Answer, tuple[Term, ...]] | None:
    """Read the start of an answer that does not name the heading's finding."""
    kinds = kinds_of(terms)
    if not words or kinds & {"no_change", "hedge_after"}:
        return None
    if terms and "negation_after" in terms[0].kinds and words[0] in grammar.no | {"not"}:
        return Answer.NO, (terms[0],)
    if "finding" in kinds:  # "Effusion: no pneumothorax", or the next heading
        first = next(n for n, term in enumerate(terms) if "finding" in term.kinds)
        is_denied = any("negation" in term.kinds for term in terms[: first if may_be_normal else 1])
        return (Answer.NOTHING, ()) if "colon" in kinds or is_denied else None
    if words[0] in grammar.no - {"0"} or (terms and terms[0].kinds & {"negation"}):
        # "Fracture: not displaced" and "Tube: no kink" deny only a property.
        is_noun = words[0] != "not"
        is_bare_denial = all(
            word in grammar.no or word in grammar.harmless or (word in grammar.faults and is_noun)
            for word in words[1:]
        )
        if may_be_normal and is_noun:  # "Pneumothorax: no pleural line", but not "no larger"
            is_comparison = "state" in kinds or not grammar.degrees.isdisjoint(words[1:])
            is_bare_denial = is_bare_denial or not is_comparison
        if is_bare_denial and grammar.attributes.isdisjoint(words) and "description" not in kinds:
            return None if not grammar.healthy.isdisjoint(words) else (Answer.NO, tuple(terms[:1]))
        return None
    if words[0] in grammar.maybe or (terms and "hedge" in terms[0].kinds):
        return Answer.MAYBE, tuple(terms[:1])
    is_normal = "normal" in kinds or not grammar.healthy.isdisjoint(words)
    is_plain = all(word in grammar.harmless for word in words) or kinds & {"site", "normal"}
    # "Opacity: central" only says where it is.
    is_placed = not kinds & {"site", "normal", "state"} and grammar.anatomy.isdisjoint(words)
    if may_be_normal and is_normal and is_plain and not is_placed and "negation" not in kinds:
        return Answer.NO, tuple(term for term in terms if term.kinds & {"site", "normal", "state"})
    return None
