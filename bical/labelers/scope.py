"""How far a cue such as "no" or "has resolved" reaches in its sentence.

Each function makes one pass over the sentence's terms and looks only a few terms around, so time
is linear. The kinds of term are described in vocabulary.yaml.
"""

from itertools import pairwise
from typing import NamedTuple

from bical.labelers.vocabulary import Term

JOINERS = {"comma", "and", "or"}
BREAKS = {"clause", "attachment"}

FORWARD = {
    "hedge",
    "interpretation",
    "negation",
    "no_change",
    "not_about_image",
    "removal",
    "resolution",
}
BACKWARD = {"hedge_after", "negation_after", "removal_after"}
_SUBJECTS = {"finding", "site"}
_LIST = 10  # terms


class Cue(NamedTuple):
    kind: str
    term: Term


def cues_before(terms: list[Term]) -> list[Cue | None]:
    """For each term, the earlier cue that still holds there."""
    governing: list[Cue | None] = []
    cue = None
    joiner: set[str] = set()  # what has joined a new item on since the last finding
    item_has_finding = cue_has_finding = finished = False
    for index, term in enumerate(terms):
        kinds = term.kinds
        if cue:
            # "No effusion is seen" is complete, unless it goes on "to suggest" something.
            finished = (finished or "verb" in kinds) and not kinds & {
                "interpretation",
                "link",
                "or",
            }
            if (
                kinds & BREAKS
                or ("ends_negation" in kinds and cue.kind == "negation")
                or (finished and (kinds & JOINERS or (cue_has_finding and kinds & _SUBJECTS)))
                or _starts_statement(terms, index, cue, joiner)
            ):
                cue = None
        governing.append(cue)

        # A word that can look either way, such as "resolved", looks back if there is anything to.
        if kinds & FORWARD and not (kinds & BACKWARD and item_has_finding):
            kind = min(kinds & FORWARD)
            if not cue or _replaces(kind, cue, joiner):
                cue, joiner, cue_has_finding, finished = Cue(kind, term), set(), False, False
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
            or (has_subject and kinds & {"verb", "link", "attachment", *FORWARD})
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
