"""Settle what a term means where that depends on the words around it.

"Resolved" denies nothing in "has not fully resolved", "lesion" is a finding only in the lung, and
"N" is an answer only after a question. Each step takes a sentence's terms and returns new ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from bical.labelers.rules.vocabulary import Grammar, Meaning, Term, Vocabulary, kinds_of
from bical.labelers.rules.words import (
    DASH,
    END,
    MINUS,
    SEPARATORS,
    SIGNS,
    UNTICKED,
    is_adverb,
)

_NO_SIGNS = {MINUS, UNTICKED}
_CHECKLIST_MARKS = {*SIGNS, *SEPARATORS}
ENDINGS = {"resolution", "resolution_after", "removal", "removal_after"}
_EXCLUSIONS = {"exclusion", "excluding"}
_AMBIGUOUS = {"likeness", "artefact", "suffix_negation", "in_context", "property", *_EXCLUSIONS}
_LINKING_VERBS = ("is", "are", "appear", "look", "within", ":")
_LINKING_WORDS = (",", "and", "/", "in", "of", "both", "their", "its", "with", "regard", "to")
_NEAR = 7  # words
_CONTEXT = 12  # words


def read_terms(words: Sequence[str], vocabulary: Vocabulary) -> list[Term]:
    terms, answers = vocabulary.terms(words), vocabulary.grammar.answers
    if (kinds := kinds_of(terms)) & _AMBIGUOUS or kinds & ENDINGS:
        terms = _settle(words, terms, vocabulary)
    is_answered = not answers.isdisjoint([words[term.stop] for term in terms[:-1]])
    if is_answered or not _CHECKLIST_MARKS.isdisjoint(words):
        return _with_answers(words, terms, vocabulary.grammar)
    return terms


def _as(term: Term, *kinds: str) -> Term:
    return Term(term.start, term.stop, set(kinds), Meaning())


def _settle(words: Sequence[str], terms: list[Term], vocabulary: Vocabulary) -> list[Term]:
    grammar = vocabulary.grammar
    has_artefact = any("artefact" in term.kinds for term in terms)
    named = {n for t in terms if t.kinds == {"finding"} for n in range(t.start, t.stop)}
    settled: list[Term] = []
    subject_end = 0
    for index, term in enumerate(terms):
        kinds = term.kinds
        since = max(subject_end, term.start - _NEAR)
        before = words[since : term.start]
        if kinds & _EXCLUSIONS:
            later = terms[index + 1 : index + 1 + _NEAR]
            term = _exclusion(words, term, since, later, grammar)
            while settled and settled[-1].stop > term.start:
                settled.pop()
        elif kinds & ENDINGS:
            is_partial = not grammar.partly.isdisjoint(words[term.start : term.stop])
            if is_partial or _is_unfinished(before, words[term.stop : term.stop + 3], vocabulary):
                term = _as(term, "no_change")
        elif "likeness" in kinds:
            term = _as(term, "negation" if has_artefact else "interpretation")
        elif "artefact" in kinds:
            term = _as(term, "negation_after") if _explains_away(terms, index) else _as(term)
        elif "suffix_negation" in kinds:
            term = _as(term, "negation_after") if subject_end and not before else _as(term)
        elif "property" in kinds and _is_called_normal(words, term, grammar):
            term = _as(term)
        elif "in_context" in kinds:
            term = _in_context(words, term, named, vocabulary)
        if term is terms[index] and kinds == {"in_context"}:
            continue
        if term is terms[index] or term.kinds:
            settled.append(term)
        if "finding" in term.kinds or words[term.start] == "but":
            subject_end = term.stop
    return settled


def _exclusion(
    words: Sequence[str], term: Term, since: int, later: list[Term], grammar: Grammar
) -> Term:
    """Read "excluded" or "exclude" with the words from `since` that may turn it into a doubt.

    The new term starts at the first such word, so it spans any aside: "cannot, however, exclude".
    """
    turning = grammar.unsettled if "exclusion" in term.kinds else grammar.unable
    start = next((n for n in range(since, term.start) if words[n] in turning), term.start)
    if "exclusion" in term.kinds:
        return term if start == term.start else Term(start, term.stop, {"hedge_after"}, Meaning())
    clause = takewhile(lambda one: not one.kinds & {"clause", "attachment", "and"}, later)
    if not any(one.kinds & {"finding", "description"} for one in clause):
        return Term(start, term.stop, {"hedge", "hedge_after"}, Meaning())
    # "A scan is advised to exclude a mass" says nothing of this image.
    is_purpose = start == term.start > 1 and words[start - 1] == "to" and words[start - 2].isalpha()
    return Term(start, term.stop, {"not_about_image" if is_purpose else "hedge"}, Meaning())


def _is_unfinished(before: Sequence[str], after: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whether a resolution or removal is denied, partial, or still to come."""
    grammar = vocabulary.grammar
    for word in reversed(before):
        if word in grammar.unsettled or word in grammar.partly:
            return True
        if not (word in grammar.fillers or is_adverb(word)):
            break
    for word in after:
        if word in grammar.partly or word in grammar.advised:
            return True
        if word not in grammar.fillers:
            break
    return False


def _explains_away(terms: list[Term], index: int) -> bool:
    """As in "the line is a skin fold", but not "may be a skin fold" or "is artefact or scar"."""
    before = list(
        takewhile(lambda t: "finding" not in t.kinds, terms[max(index - 4, 0) : index][::-1])
    )
    after = terms[index + 1 : index + 2]
    if any(term.kinds & {"hedge", "or", "negation", "interpretation"} for term in before + after):
        return False
    start = terms[index].start
    return any(term.kinds & {"verb", "link"} and start - term.stop <= 3 for term in before) and (
        not before[0].kinds & {"and", "attachment"}
    )


def _is_called_normal(words: Sequence[str], term: Term, grammar: Grammar) -> bool:
    """As "density" is in "normal in size and density" and in "density and shape are normal"."""

    def reaches_normal(side: Sequence[str], links: tuple[str, ...]) -> bool:
        rest = (word for word in side if word not in grammar.properties and word not in links)
        return next((word for word in rest if not is_adverb(word)), END) in grammar.healthy

    before = words[max(term.start - _CONTEXT, 0) : term.start][::-1]
    after = words[term.stop : term.stop + _CONTEXT]
    # "Heart normal, density at the base" starts anew.
    is_new_item = before[:1] in ([","], (",",)) and after[0] not in (END, ",", "and")
    if not is_new_item and reaches_normal(before, _LINKING_WORDS):
        return True
    subject = takewhile(lambda word: word not in _LINKING_VERBS, after)
    rest = after[sum(1 for word in subject if word in grammar.harmless) :]
    return bool(rest) and rest[0] in _LINKING_VERBS and reaches_normal(rest, _LINKING_VERBS)


def _in_context(words: Sequence[str], term: Term, taken: set[int], vocabulary: Vocabulary) -> Term:
    """Make a vague word a finding, if the nearest word that tells is one of the finding's.

    A word at a position that another finding's name has `taken` does not speak for this one.
    """
    named = set()
    for finding in term.meaning.named_in_context_by:
        fitting, other = vocabulary.contexts[finding]
        nearest_first = (
            words[position]
            for distance in range(1, _CONTEXT)
            for position in (term.start - distance, term.stop - 1 + distance)
            if 0 <= position < len(words) and (position not in taken or words[position] in other)
        )
        found = [word for word in nearest_first if word in fitting or word in other]
        # A side tells least: "fluid on the right", but not "fluid in the right shoulder".
        telling = min(found, key=vocabulary.grammar.sides.__contains__, default=None)
        if telling in fitting and telling not in other:
            named.add(finding)
    if not named:
        return term
    meaning = replace(term.meaning, named_by=term.meaning.named_by | named)
    return Term(term.start, term.stop, term.kinds | {"finding"}, meaning)


def _with_answers(words: Sequence[str], terms: list[Term], grammar: Grammar) -> list[Term]:
    """Turn the answers of a checklist into cues that reach only their own item."""
    subjects = {term.start for term in terms if "finding" in term.kinds}
    if not subjects:
        return terms
    first_sign = next((n for n, word in enumerate(words) if word in SIGNS), len(words))
    first_subject = min(subjects)
    signs_lead = first_sign < first_subject  # "(-) effusion" and not "effusion (-)"
    ends = {term.stop for term in terms if "finding" in term.kinds}
    added: list[Term] = []
    for index, word in enumerate(words):
        start = index - 1 if index and words[index - 1] in SEPARATORS else index
        if word in SIGNS and (signs_lead or words[index + 1] == "for"):
            kinds = {"clause", "negation"} if word in _NO_SIGNS else {"clause"}
            added.append(Term(start, index + 1, kinds, Meaning()))
        elif word in SIGNS or (
            word in grammar.answers
            and index > first_subject
            and (start < index or (index in ends and word.isalpha() and word not in grammar.seen))
            and _ends_answer(words, index, subjects, grammar)
        ):
            is_no = word in _NO_SIGNS or word in grammar.no
            is_yes = word in SIGNS or word in grammar.yes
            if cue := "negation_after" if is_no else "" if is_yes else "hedge_after":
                added.append(Term(start, index + 1, {cue}, Meaning()))
            added.append(Term(index + 1 if cue else start, index + 1, {"clause"}, Meaning()))
    taken = {position for term in added for position in range(term.start, term.stop)}
    kept = [term for term in terms if taken.isdisjoint(range(term.start, term.stop))]
    return sorted(kept + added, key=lambda term: (term.start, term.stop))


def _ends_answer(words: Sequence[str], index: int, subjects: set[int], grammar: Grammar) -> bool:
    """Whether the word at `index` is a whole answer, unlike "no" in "effusion: no change"."""
    after = words[index + 1 : index + 5]
    if after[0] in grammar.seen:  # "none seen"
        after = after[1:]
    if after[0] in (END, ",", DASH):
        return True
    return index + 1 in subjects and any(word in SEPARATORS for word in after)
