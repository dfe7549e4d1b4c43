"""How far a cue such as "no" or "has resolved" reaches in its sentence, and what it is about.

Each function makes one pass over the sentence's terms or looks only a few terms around, so time
is linear. The kinds of term are described in vocabulary.yaml.
"""

from collections.abc import Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from bical.labelers.rules.vocabulary import Grammar, Term, kinds_of
from bical.labelers.rules.words import is_adverb

JOINERS = {"comma", "and", "or"}
BREAKS = {"clause", "attachment"}

_EITHER_WAY = ("hedge", "negation", "removal", "resolution")
FORWARD = {*_EITHER_WAY, "interpretation", "no_change", "not_about_image"}
BACKWARD = {*(f"{kind}_after" for kind in _EITHER_WAY), "unknown_nature"}
_ENDS_SUBJECT = {"verb", "link", "attachment", "pause", *FORWARD}
_SUBJECTS = {"finding", "site"}
_LIST = 10  # terms
_LONGEST_NOUN_PHRASE = 7  # words
_REACH = 16  # words
_ENDS_NOUN_PHRASE = {"verb", "link", "colon", *FORWARD, *BREAKS, *JOINERS}


class Cue(NamedTuple):
    kind: str
    term: Term


def cues_before(words: Sequence[str], terms: list[Term], nouns: Set[str]) -> list[Cue | None]:
    """For each term, the earlier cue that still holds there."""
    governing: list[Cue | None] = []
    cue = None
    joiner: set[str] = set()  # what has joined a new item on since the last finding
    listed: list[Term] = []  # the latest findings and joining words since the cue
    item_has_finding = cue_has_finding = finished = False
    for index, term in enumerate(terms):
        kinds = term.kinds
        if cue:
            after_noun = words[term.start - 1] in nouns
            # "No effusion is seen" is complete, unless it goes on "to suggest" something.
            goes_on = kinds & {"interpretation", "link", "or"}
            finished = (finished or "verb" in kinds) and not goes_on
            if (
                (kinds & BREAKS and not _is_cues_own_verb(term, cue, cue_has_finding))
                or ("pause" in kinds and (item_has_finding or after_noun))
                or ("ends_negation" in kinds and cue.kind == "negation")
                or (finished and (kinds & JOINERS or (cue_has_finding and kinds & _SUBJECTS)))
                or _starts_statement(terms, index, cue, joiner)
                or ("comma" in kinds and _closes_list(terms, index, cue, listed, after_noun))
            ):
                cue = None
            listed = [*listed[-_LIST:], term] if kinds & {"finding", *JOINERS} else listed
        governing.append(cue)

        # A word that can look either way, such as "resolved", looks back if there is anything to.
        if kinds & FORWARD and not (kinds & BACKWARD and item_has_finding):
            kind = min(kinds & FORWARD)
            if not cue or _replaces(kind, cue, joiner):
                cue, joiner, cue_has_finding, finished = Cue(kind, term), set(), False, False
                listed = []
        if "finding" in kinds:
            joiner, item_has_finding, cue_has_finding = set(), True, True
        elif kinds & JOINERS or kinds & BREAKS:
            joiner, item_has_finding = kinds & {"comma", "and"}, False
    return governing


def _starts_statement(terms: list[Term], index: int, cue: Cue, joiner: set[str]) -> bool:
    """Whether a list has given way to a new statement, as in "no pneumothorax, small effusion"."""
    term, previous = terms[index], terms[index - 1]
    # Generated reports often have no commas.
    runs_on = "finding" in previous.kinds and previous.stop == term.start
    if not (joiner or runs_on):
        return False
    # ", in the right setting," is an aside.
    if any("location" in near.kinds for near in terms[max(index - 2, 0) : index]) and not runs_on:
        return False
    ahead = terms[index + 1 : index + _LIST]
    if term.kinds & _SUBJECTS:
        predicate = next((near for near in ahead if "verb" not in near.kinds), term)
        return bool(joiner) and "state" in predicate.kinds and not _opens_item(predicate, ahead)
    if cue.kind in ("removal", "resolution", "no_change") and "and" in joiner:
        return False
    if any("comma" in one.kinds and "or" in two.kinds for one, two in pairwise(ahead)):
        return False
    if "weak_assertion" in term.kinds:
        return not any("or" in near.kinds for near in ahead)
    return "assertion" in term.kinds or (cue.kind == "not_about_image" and "verb" in term.kinds)


def _is_cues_own_verb(term: Term, cue: Cue, cue_has_finding: bool) -> bool:
    """As "shows" is in "neither lung shows consolidation"."""
    return "showing" in term.kinds and "quantifier" in cue.term.kinds and not cue_has_finding


def _closes_list(
    terms: list[Term], index: int, cue: Cue, listed: list[Term], after_noun: bool
) -> bool:
    """Whether a denial ends at this comma, as in "no pneumothorax, atelectasis at the base"."""
    if cue.kind != "negation":
        return False
    ahead = terms[index + 1 : index + 2 * _LIST]
    if any("or" in term.kinds for term in ahead[: _item_end(ahead, _LIST)]):
        return False
    item = ahead[: _item_end(ahead, 1)]
    kinds = kinds_of(item)
    if "finding" not in kinds or item[0].kinds & {"link", "interpretation"}:
        return False
    if "predicate_negation" in cue.term.kinds:
        return True  # "Heart not enlarged, edema."
    if any("or" in term.kinds for term in listed):
        return len(item) > 1 and not item[0].kinds & JOINERS  # The list has had its last item.
    # A list of two would have "or". This is a second statement if it has anything of its own.
    is_second = (bool(listed) or after_noun) and not any(term.kinds & JOINERS for term in listed)
    rest = ahead[: _item_end(ahead, 2)]
    is_last = not any("and" in one.kinds and "finding" in two.kinds for one, two in pairwise(rest))
    has_predicate = bool(kinds & {"location", "presence", "state", "link"}) and "hedge" not in kinds
    is_alone = not listed and len(item) == len(rest)  # "No acute disease, cardiomegaly."
    return is_second and is_last and (has_predicate or is_alone)


def _item_end(terms: list[Term], count: int) -> int:
    """Return how many terms the next `count` items of a list have."""
    for index, term in enumerate(terms):
        count -= "comma" in term.kinds
        if not count or not BREAKS.isdisjoint(term.kinds) or (index and "negation" in term.kinds):
            return index
    return len(terms)


def _opens_item(word: Term, terms: list[Term]) -> bool:
    return any("finding" in term.kinds and term.start == word.stop for term in terms)


def _replaces(kind: str, cue: Cue, joiner: set[str]) -> bool:
    if cue.kind == "not_about_image":
        return "comma" in joiner
    if cue.kind == "negation" and kind in ("hedge", "interpretation"):
        # "No opacity to suggest pneumonia" denies both; "no opacity, possible effusion" does not.
        return bool(joiner)
    return True


def cues_after(terms: list[Term]) -> list[Cue | None]:
    """For each term, the later cue that reaches back to it."""
    governing: list[Cue | None] = []
    cue = None
    has_subject = in_list = False
    for index in reversed(range(len(terms))):
        term = terms[index]
        kinds = term.kinds
        if kinds & BACKWARD:
            cue = None if _looks_forward(terms, index) else Cue(min(kinds & BACKWARD), term)
            has_subject = in_list = False
        elif cue and "comma" in kinds:
            following = terms[index + 1]
            if following.start == term.stop and following.kinds & {"verb", *BACKWARD}:
                in_list = True  # "The effusion, seen before, has resolved."
            elif not in_list or ("and" in following.kinds and not _has_comma_before(terms, index)):
                cue = None
        elif cue and (
            "clause" in kinds
            or (has_subject and kinds & _ENDS_SUBJECT and "or" not in kinds)
            or (has_subject and "state" in kinds and terms[index + 1].kinds & JOINERS)
            or (not has_subject and _starts_other_subject(terms, index))
            or (has_subject and _runs_on(term, terms[index + 1]))
        ):
            cue = None
        governing.append(cue)
        has_subject = has_subject or "finding" in kinds
        in_list = in_list or (has_subject and bool(kinds & {"and", "or"}))
    return governing[::-1]


def _looks_forward(terms: list[Term], index: int) -> bool:
    """As "resolved" does in "cardiomegaly and resolved effusion"."""
    return bool(terms[index].kinds & FORWARD and index and terms[index - 1].kinds & JOINERS)


def _starts_other_subject(terms: list[Term], index: int) -> bool:
    """As "and" does in "an effusion and the diaphragm is not seen"."""
    if not terms[index].kinds & {"and", "attachment"} or "site" in terms[index - 1].kinds:
        return False
    return any("site" in term.kinds for term in terms[index + 1 : index + 4])


def _has_comma_before(terms: list[Term], index: int) -> bool:
    return any("comma" in term.kinds for term in terms[max(index - _LIST, 0) : index])


def _runs_on(term: Term, following: Term) -> bool:
    return (
        "finding" in term.kinds and term.stop == following.start and "assertion" in following.kinds
    )


def governing_word(
    words: Sequence[str], terms: list[Term], index: int, cue: Term, grammar: Grammar
) -> str | None:
    """Return the noun that `cue` is about, if the finding at `index` only belongs to that noun.

    That is "kinking" in "no kinking of the catheter" and in "no catheter kinking". There is none in
    "no evidence of effusion". Before a finding, "the" takes it for granted, whatever the noun.
    """
    term, looks_forward = terms[index], cue.start < terms[index].start
    following = words[term.stop]
    if following in grammar.attributes and term.stop != cue.start and "finding" in term.kinds:
        return following
    between = words[max(cue.stop, term.start - _REACH) : term.start]
    is_direct = grammar.prepositions.isdisjoint(between) and "with" not in between
    if looks_forward and is_direct and "quantifier" not in cue.kinds:
        return None
    limit = max(cue.stop if looks_forward else 0, term.start - _REACH)
    for earlier in reversed(terms[max(index - _REACH, 0) : index]):
        is_participle = words[earlier.start] in grammar.seen  # "the previously seen nodule"
        if "relation" in earlier.kinds and words[earlier.start - 1] in grammar.attributes:
            return words[earlier.start - 1]
        if earlier.kinds & _ENDS_NOUN_PHRASE and not is_participle:
            limit = max(limit, earlier.stop)
            break
    if "quantifier" in cue.kinds and words[limit] in grammar.determiners and limit == cue.stop:
        # "None of the fractures is displaced", but not "none of the nodules is visible".
        denies_presence = not grammar.seen.isdisjoint(words[term.stop : term.stop + _REACH])
        is_subject = not any(
            t.kinds & {"verb", "showing"} for t in terms[max(index - 3, 0) : index]
        )
        return words[cue.start] if is_subject and not denies_presence else None

    start, definite = term.start, False
    for position in reversed(range(limit + 1, term.start)):
        word = words[position]
        definite = definite or word in grammar.determiners
        if start - position > _LONGEST_NOUN_PHRASE:
            break
        if word not in grammar.prepositions:
            continue
        head = words[position - 1]
        if head in grammar.attributes or (head in grammar.changes and (definite or word != "of")):
            return head
        if head in grammar.changes and head != "change":  # unlike "no changes of edema"
            return head
        is_evidence = head in grammar.evidence and (word == "of" or start < term.start)
        if definite and looks_forward and not is_evidence:
            return head
        start, definite = position, False
    return None


def is_only_advised(words: Sequence[str], terms: list[Term], index: int, grammar: Grammar) -> bool:
    """Whether the device at `index` is advised or planned, and not yet in the patient."""
    device = terms[index]
    first, last = max(device.start - _REACH, 0), device.stop + _REACH
    if not grammar.adjustments.isdisjoint(words[first:last]):
        return False
    advice = {term.stop - 1 for term in terms[max(index - 4, 0) : index] if "advice" in term.kinds}
    for position in reversed(range(first, device.start)):
        word = words[position]
        if word in grammar.determiners and words[position + 1] not in grammar.procedures:
            return False
        if word in grammar.advising or position in advice:
            return words[device.stop] not in grammar.attributes
        if word in grammar.fillers or word in grammar.procedures or word in ("or", "/", ":"):
            continue
        is_modifier = word.isalnum() and word not in grammar.continuing | grammar.observing
        if not is_modifier or device.start - position > _LONGEST_NOUN_PHRASE:
            break
    has_modal = False
    for word, following in pairwise(words[device.stop : last]):
        if word in grammar.advised:
            return following != "by"  # "indicated by the arrow"
        if has_modal and word.endswith("ed") and word in grammar.procedures:
            return True  # "should be inserted"
        has_modal = has_modal or word in grammar.modals
        is_link = word in grammar.fillers or word in grammar.procedures or word in grammar.sides
        if not (is_link or is_adverb(word)):
            break
    return False
