"""Sort a report's sentences by section: leave out the history, and set addenda apart."""

from collections.abc import Iterator
from typing import NamedTuple

from bical.labelers.rules.sentences import Gap, Sentence
from bical.labelers.rules.vocabulary import Role, Vocabulary
from bical.labelers.rules.words import DASH, END

_SEPARATORS = (":", DASH)
_DESCRIBING = {"assertion", "weak_assertion", "location"}
_LONGEST_LABEL = 8  # words before a colon


class Report(NamedTuple):
    """The sentences that describe the image."""

    body: list[Sentence]
    addenda: list[Sentence]


class _Section(NamedTuple):
    role: Role | None
    heading_size: int
    sentences: list[Sentence]


def read_sections(sentences: list[Sentence], vocabulary: Vocabulary) -> Report:
    starts = vocabulary.heading_starts
    if not any(one.words[0] in starts and _heading(one, vocabulary)[0] for one in sentences):
        return Report(list(_without_titles(sentences, vocabulary)), [])
    sections, report = list(_sections(sentences, vocabulary)), Report([], [])
    has_body = has_addendum = correcting = False
    for section, is_last in _describing_the_image(sections, vocabulary):
        role, kept = section.role, list(_without_titles(section.sentences, vocabulary))
        # An addendum below the report may have headings of its own. One above it ends at the next
        # heading or, if there is none, with its paragraph.
        if role == Role.ADDENDUM and is_last and not has_body:
            end = _first_after(section.sentences, _content_start(section), Gap.LINE)
            report.addenda.extend(section.sentences[:end])
            kept, correcting = section.sentences[end:], False
        elif role == Role.ADDENDUM:
            correcting = True
        elif role == Role.ORIGINAL or (has_addendum and not has_body):
            correcting = False
        if correcting:
            report.addenda.extend(kept)
            has_addendum = has_addendum or _says_anything(kept, vocabulary)
        else:
            report.body.extend(kept)
            has_body = has_body or _says_anything(kept, vocabulary)
    return report


def _describing_the_image(
    sections: list[_Section], vocabulary: Vocabulary
) -> Iterator[tuple[_Section, bool]]:
    """Yield each section, less any history or superseded reading, and whether it is the last."""
    roles = [section.role for section in sections]
    last_findings = max((n for n, role in enumerate(roles) if role == Role.FINDINGS), default=-1)
    last_original = max((n for n, role in enumerate(roles) if role == Role.ORIGINAL), default=-1)
    superseded = begun = False
    for number, section in enumerate(sections):
        role, kept = section.role, section.sentences
        following = roles[number + 1] if number + 1 < len(roles) else None
        begun = begun or role in (Role.FINDINGS, Role.CONCLUSION)
        before_findings = number < last_findings and not begun
        superseded = number < last_original and (superseded or role == Role.PRELIMINARY)
        if superseded:
            continue
        if role == Role.HISTORY or (role == Role.REFERRAL and before_findings):
            # Without a heading for the findings, they may follow the history unannounced.
            sure = following == Role.OTHER or last_findings >= 0
            kept = [] if number < last_findings else _after_history(section, vocabulary, sure)
        elif role is None and before_findings:
            kept = [one for one in kept if not _is_preamble(one.words, vocabulary)]
        yield section._replace(sentences=kept), following is None


def _sections(sentences: list[Sentence], vocabulary: Vocabulary) -> Iterator[_Section]:
    section = _Section(None, 0, [])
    for sentence in sentences:
        role, size = _heading(sentence, vocabulary)
        if role:
            if section.sentences:
                yield section
            section = _Section(role, size, [])
        section.sentences.append(sentence)
    yield section


def _heading(sentence: Sentence, vocabulary: Vocabulary) -> tuple[Role | None, int]:
    """Return the role and length of the heading that starts a sentence, if one does."""
    words, written = sentence.words, sentence.written
    role, size = vocabulary.leading_heading(words)
    if not role:
        return None, 0
    if words[size] in _SEPARATORS:
        return role, size + 1
    if role == Role.OTHER:
        return None, 0
    if words[size] == END or (role == Role.ADDENDUM and words[size] != "of"):
        return role, size
    if role == Role.HISTORY:  # "History of present illness:"
        end = next((n for n, word in enumerate(words[:_LONGEST_LABEL]) if word in _SEPARATORS), 0)
        terms = vocabulary.terms(words[:end])
        if end and not any(term.kinds & {"finding", "verb"} for term in terms):
            return role, end + 1
    # Only its capitals set the heading off in "HISTORY cough" and "History Cough".
    in_capitals = written[size - 1].isupper() and len(written[size - 1]) > 3
    stands_out = written[size].istitle() or (in_capitals and written[size].islower())
    if role == Role.FINDINGS and stands_out:  # but not in "Report Signed By"
        stands_out = _says_anything([sentence], vocabulary)
    return (role, size) if stands_out and words[size] != "of" else (None, 0)


def _is_preamble(words: list[str], vocabulary: Vocabulary) -> bool:
    """Whether a sentence above the findings is a history, or has a heading that we do not know."""
    if ":" not in words[:_LONGEST_LABEL]:
        return not vocabulary.grammar.history.isdisjoint(words)
    label = vocabulary.terms(words[: words.index(":")])
    return not any(term.kinds & {"finding", "site"} for term in label)


def _content_start(section: _Section) -> int:
    """Return the number of the first sentence that holds more than the heading."""
    return 0 if len(section.sentences[0].words) > section.heading_size + 1 else 1


def _first_after(sentences: list[Sentence], number: int, least: Gap) -> int:
    """Return where the next paragraph starts or, with none, the next line; or else the end."""
    later = range(number + 1, len(sentences))
    gap = max([least, *(sentences[n].gap for n in later)])
    return next((n for n in later if sentences[n].gap == gap), len(sentences))


def _after_history(section: _Section, vocabulary: Vocabulary, sure: bool) -> list[Sentence]:
    """Return the sentences from where a history gives way to findings that have no heading.

    A history is a paragraph, or else a line, or else a sentence, and goes on while it sounds like
    one. If we are `sure` that findings stand elsewhere, only a plain observation or a new paragraph
    ends it.
    """
    sentences, first, grammar = section.sentences, _content_start(section), vocabulary.grammar
    end = _first_after(sentences, first, Gap.PARAGRAPH if sure else Gap.LINE)
    for number in range(first + 1, len(sentences)):
        words, gap = sentences[number].words, sentences[number].gap
        terms = vocabulary.terms(words)
        kinds = set[str]().union(*(term.kinds for term in terms))
        observes = _is_observation(words, kinds, vocabulary)
        at_length = "finding" in kinds and len(terms) > 3
        like_history = "not_about_image" in kinds or not grammar.history.isdisjoint(words)
        like_history = like_history or not (at_length or grammar.history_hints.isdisjoint(words))
        if like_history:
            starts = gap == Gap.PARAGRAPH or (observes and gap == Gap.LINE)
        elif number >= end:
            is_on_image = kinds & {"finding", "site"} or not grammar.anatomy.isdisjoint(words)
            starts = gap == Gap.PARAGRAPH or bool(is_on_image)
        else:
            # A bare name, as in "History: Cough. Pneumonia.", is more likely a diagnosis.
            described = "finding" in kinds and bool(kinds & _DESCRIBING)
            is_last_block = end == len(sentences) and (gap == Gap.LINE or not sure)
            follows_line = gap == Gap.LINE and first == 0 and not sure
            starts = observes or (described and (is_last_block or follows_line))
        if starts:
            return sentences[number:]
    return []


def _is_observation(words: list[str], kinds: set[str], vocabulary: Vocabulary) -> bool:
    if "finding" in kinds and kinds & {"negation", "negation_after", "colon"}:
        return True
    if "site" in kinds and kinds & {"description", "state"}:
        return True
    return bool(kinds & {"finding", "site"}) and bool(vocabulary.grammar.observing & {*words})


def _says_anything(sentences: list[Sentence], vocabulary: Vocabulary) -> bool:
    terms = (term for sentence in sentences for term in vocabulary.terms(sentence.words))
    return any(term.kinds & {"finding", "description", "state"} for term in terms)


def _without_titles(sentences: list[Sentence], vocabulary: Vocabulary) -> Iterator[Sentence]:
    """Leave out the examination's name, as in "CHEST PORT 1 VIEW", where a port is no device."""
    title, opening = vocabulary.grammar.title, vocabulary.grammar.opening
    for sentence in sentences:
        words, size = sentence.words, 0
        if words[0] not in title:
            yield sentence
            continue
        while words[size] in title or words[size].isdigit() or words[size] in (":", DASH, ",", "/"):
            size += 1
        names = [word for word in words[:size] if word in title]
        ends = words[size] == END or words[size] in opening or words[size - 1] in _SEPARATORS
        if len(names) < 2 or not ends:
            yield sentence
        elif words[size] != END:
            yield Sentence(words[size:], sentence.written[size:], sentence.gap)
