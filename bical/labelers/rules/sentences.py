"""Split a clean report into sentences.

The hard part is that a line break, or the full stop of an abbreviation, may or may not end one.
Both are decided by whether what came before is complete, and what follows starts something new.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from bical.labelers.rules.scope import BACKWARD, FORWARD, JOINERS
from bical.labelers.rules.structured import join_headings
from bical.labelers.rules.vocabulary import Vocabulary
from bical.labelers.rules.words import (
    BULLET,
    DASH,
    END,
    QUERY,
    SEPARATORS,
    SIGNS,
    is_adverb,
)

_BREAK, _FULL_LINE, _BLANK_LINE = "\n", "\n+", "\n\n"
_LINE_BREAKS = {_BREAK, _FULL_LINE, _BLANK_LINE}
_STOPS = {".", "!", ";", BULLET, *_LINE_BREAKS}
_MARKS = {*_STOPS, *SEPARATORS, "?", QUERY}
_ADJECTIVE_ENDINGS = ("ive", "ous", "ic", "al", "ar", "ary", "ory")
_NARROWEST_PAGE = 50  # characters; shorter lines are more often a list than wrapped prose
_CONTEXT = 12  # words
_LONGEST_HEADING = 5  # words


class Gap(IntEnum):
    """What parts a sentence from the one before it."""

    SPACE = 0
    LINE = 1
    PARAGRAPH = 2


class Sentence(NamedTuple):
    words: list[str]
    """As the vocabulary spells them. The last is `END`."""
    written: list[str]
    """The same words as the report spells them."""
    gap: Gap = Gap.SPACE


def split_sentences(
    text: str, vocabulary: Vocabulary, width: int = 0, is_history: bool = False
) -> list[Sentence]:
    """`width` is the length of the longest line in the report that the text is a part of."""
    words, written = _read_lines(text, vocabulary, width)
    if words and _MARKS.isdisjoint(words):
        return [Sentence([*words, END], [*written, ""])]
    return list(_Splitter(vocabulary, words, written, is_history).sentences())


def split_passages(text: str, vocabulary: Vocabulary) -> list[str]:
    """Cut a text at the full stops that surely end a sentence, so that each part can be cached."""
    if "\n" in text or BULLET in text:
        return [text]
    parts = text.removesuffix(".").split(". ")
    is_abbreviation = vocabulary.speller.is_abbreviation
    passages, start = [], 0
    for stop, (part, following) in enumerate(pairwise(parts), 1):
        last_word = part[part.rfind(" ") + 1 :]
        if following[:1].isupper() and last_word.isalpha() and not is_abbreviation(last_word):
            passages.append(". ".join(parts[start:stop]))
            start = stop
    return [*passages, ". ".join(parts[start:])]


def _read_lines(text: str, vocabulary: Vocabulary, width: int) -> tuple[list[str], list[str]]:
    """Return the words of all lines, plain and as written, with a mark for each line break."""
    if "\n" not in text:
        return vocabulary.speller.split(text)
    lines = [line.strip() for line in text.strip().split("\n")]
    words: list[str] = []
    written: list[str] = []
    length, blank = 0, False
    joined = join_headings([vocabulary.speller.split(line) for line in lines], vocabulary)
    for line, (more_words, more_written) in zip(lines, joined, strict=True):
        if not more_words:
            blank = True
            continue
        if words:
            # A line is full if the next word would not have fitted on it, give or take.
            full = length + len(line.split(maxsplit=1)[0]) >= 0.8 * width
            words.append(_BLANK_LINE if blank else _FULL_LINE if full else _BREAK)
            written.append(" " * min(length, _NARROWEST_PAGE))
        words += more_words
        written += more_written
        length, blank = len(line), False
    return words, written


@dataclass
class _Splitter:
    vocabulary: Vocabulary
    all_words: list[str]
    all_written: list[str]
    in_history: bool
    """Whether the sentence in hand starts a history, which is often a few words with no stop."""

    def sentences(self) -> Iterator[Sentence]:
        self.words: list[str] = []
        self.written: list[str] = []
        self.gap = Gap.SPACE
        lead_in = Sentence([], [])  # as "No evidence of:" is to each item of a list below it
        start = 0
        for index in [i for i, word in enumerate(self.all_words) if word in _MARKS]:
            self.words += self.all_words[start:index]
            self.written += self.all_written[start:index]
            mark, start = self.all_words[index], index + 1
            if mark == ".":
                if self.words and not (self._may_be_abbreviation(index) and self._goes_on(index)):
                    yield self._finish()
            elif mark in SEPARATORS:
                if size := self._heading_size(mark):
                    heading = self.words[-size:], self.written[-size:]
                    del self.words[-size:], self.written[-size:]
                    yield self._finish()
                    self.words, self.written = heading
                if self.words:
                    self._add(mark)
            elif mark in ("?", QUERY):
                if self._add_question_mark(index):
                    yield self._finish()
            elif mark == BULLET and self._is_lead_in():
                lead_in = self._finish()
                self.words, self.written = lead_in.words[:-1], lead_in.written[:-1]
            elif self.words and self._ends_sentence(index):
                yield self._finish()
            if mark in _LINE_BREAKS and not self.words:
                self.gap = Gap.PARAGRAPH if mark == _BLANK_LINE else Gap.LINE
                if self._ahead(index, 1) != [BULLET]:
                    lead_in = Sentence([], [])
            elif mark == BULLET and not self.words:
                self.words, self.written = lead_in.words[:-1], lead_in.written[:-1]
        self.words += self.all_words[start:]
        self.written += self.all_written[start:]
        if self.words:
            yield self._finish()

    def _add(self, mark: str) -> None:
        self.words.append(mark)
        self.written.append(mark)

    def _finish(self) -> Sentence:
        sentence = Sentence([*self.words, END], [*self.written, ""], self.gap)
        self.words, self.written, self.gap, self.in_history = [], [], Gap.SPACE, False
        return sentence

    def _ahead(self, index: int, count: int = _CONTEXT) -> list[str]:
        return self.all_words[index + 1 : index + 1 + count]

    def _phrase_after(self, index: int) -> list[str]:
        """Return the words from `index` to the end of their line or sentence."""
        ahead = self._ahead(index)
        return ahead[: next((n for n, word in enumerate(ahead) if word in _STOPS), len(ahead))]

    def _next_written(self, index: int) -> str:
        return "".join(self.all_written[index + 1 : index + 2])

    def _heading_size(self, mark: str) -> int:
        """Count the last words if they are a heading that follows a sentence with no full stop."""
        words = self.words
        for size in range(min(_LONGEST_HEADING, len(words)), 0, -1):
            if tuple(words[-size:]) in self.vocabulary.heading_phrases:
                joined = words[-size - 1 : -size] in ([], ["and"], ["/"])  # "Heart and lungs:"
                return 0 if joined or (mark == DASH and self.written[-size].islower()) else size
        return 0

    def _is_lead_in(self) -> bool:
        """Whether the words so far, such as "No evidence of:", apply to a list that follows."""
        if not self.words or self._ends_with_answer():
            return False
        kinds = self._last_item()
        is_open = self.words[-1] in (":", "of", "for") or (len(self.words) < 4 and "hedge" in kinds)
        return is_open and bool(kinds & FORWARD) and not kinds & {"finding", *BACKWARD}

    def _add_question_mark(self, index: int) -> bool:
        """Add a question mark as the right mark, and return whether it ends the sentence."""
        grammar, after = self.vocabulary.grammar, self._phrase_after(index)
        if not after and self._ahead(index, 1) in ([_BREAK], [_FULL_LINE]):
            answer = self._phrase_after(index + 1)
            after = answer if self._is_answer(answer) else []
        asks = bool(self.words) and self.words[0] in grammar.question
        if self._is_answer(after) or (asks and after and after[0] in grammar.answers):
            self._add(":")
            return False
        self._add("?")
        if not after or asks or len(self.words) == 1:
            return len(self.words) > 1 and self._ahead(index, 1) != ["?"]
        if after[0] in grammar.opening:
            return True
        if self.all_words[index] == QUERY or not self._next_written(index).istitle():
            return False
        # "Basal opacity? Pneumonia." is a query, and "Pneumonia? Small effusion." is not.
        terms = self.vocabulary.terms(after)
        is_name = bool(terms) and all("finding" in term.kinds for term in terms)
        return not (is_name and len(self.words) > 2 and "?" not in after)

    def _is_answer(self, words: list[str]) -> bool:
        """Whether these words are a bare answer, such as "No", "None seen" or "Yes, small"."""
        grammar = self.vocabulary.grammar
        if not words or words[0] not in grammar.answers | {"not"} or words[0].isdigit():
            return False
        rest = words[2:] if grammar.seen.intersection(words[1:2]) else words[1:]
        return not rest or rest[0] in (",", DASH)

    def _goes_on(self, index: int) -> bool:
        """Whether the sentence goes on after the full stop of an abbreviation."""
        after = self._phrase_after(index)
        return not after or not (
            (after[0] in self.vocabulary.grammar.opening and self._next_written(index).istitle())
            or self._ends_with_answer()
            or (self._is_complete() and self._starts_item(after))
        )

    def _ends_sentence(self, index: int) -> bool:
        mark, grammar = self.all_words[index], self.vocabulary.grammar
        if mark == BULLET:  # but not as in "no effusion (image 2) or pneumothorax"
            return self.words[-1] != ":" and grammar.continuing.isdisjoint(self._ahead(index, 1))
        return mark not in _LINE_BREAKS or self._line_ends_sentence(index)

    def _may_be_abbreviation(self, index: int) -> bool:
        """Whether the word before a full stop is a listed abbreviation, or looks like one."""
        if index + 1 == len(self.all_words):
            return False
        if self.vocabulary.speller.is_abbreviation(self.all_written[index - 1]):
            return True
        # A writer who starts sentences with a capital has not started one here.
        if not (self.all_written[index + 1].islower() and self.written[0].istitle()):
            return False
        return not (self.written[-1].isupper() or self._is_complete())

    def _line_ends_sentence(self, index: int) -> bool:
        grammar = self.vocabulary.grammar
        mark, after = self.all_words[index], self._phrase_after(index)
        if not after:  # A bullet follows.
            return not self._is_lead_in()
        first_mark = next((word for word in after[:5] if not word.isalpha() and word != "/"), "")
        if first_mark == ":" or first_mark in SIGNS or self._ends_with_answer():
            return True  # The next line has a label, such as "Effusion:", or this one is answered.
        if self._is_answer(after) and len(after) == 1 and self._ahead(index, 2)[1:] != [_BREAK]:
            return False
        if self.words[-1] in grammar.unfinished:
            return False
        if self._is_answer(after) and "finding" in self._last_item() and len(self.words) < 4:
            self._add(":")
            return False
        capital = self._next_written(index).istitle()
        is_long = mark == _FULL_LINE and len(self.all_written[index]) >= _NARROWEST_PAGE
        last = self.words[-1]
        is_adjective = last in grammar.modifiers or (is_long and last.endswith(_ADJECTIVE_ENDINGS))
        if is_adjective and not self._is_complete():
            return mark == _BLANK_LINE or (capital and after[0] in grammar.opening)
        if mark == _BLANK_LINE or capital:
            return True
        if after[0] in grammar.continuing:
            return False
        has_full_stop = self._ahead(index + len(after), 1) == ["."]
        if is_long and (has_full_stop or "or" in after):
            return False
        if self.in_history:
            is_open = self._last_item() & {"excluding", *FORWARD}  # as "rule out" is
            return not is_long and (self._is_complete() or not is_open)
        if self._is_complete():
            return self._starts_item(after)
        is_short = mark == _BREAK and not has_full_stop
        return is_short and len(self.words) > 1 and self._starts_item(after)

    def _ends_with_answer(self) -> bool:
        """As "Pneumothorax - No" does, but not "Findings: No", whose sentence may be wrapped."""
        if self.words[-1] in SIGNS:
            return True
        if self.words[-1] not in self.vocabulary.grammar.answers or len(self.words) < 2:
            return False
        terms = self.vocabulary.terms(self.words[-_CONTEXT:-1])
        if self.words[-2] in SEPARATORS:
            return any("finding" in term.kinds for term in terms)
        return len(terms) == 1 and "finding" in terms[0].kinds and self.written[-1] != "no"

    def _last_item(self) -> set[str]:
        """Return the kinds of term from the last cue or joining word onwards."""
        kinds: set[str] = set()
        for term in reversed(self.vocabulary.terms(self.words[-_CONTEXT:])):
            kinds |= term.kinds
            if term.kinds & {"link", *FORWARD, *JOINERS}:
                break
        return kinds

    def _is_complete(self) -> bool:
        """Whether the sentence could end here, with no cue or list waiting for its object."""
        grammar, words = self.vocabulary.grammar, self.words[-_CONTEXT:]
        if words[-1] in grammar.nouns or words[-1] in grammar.seen:
            return True
        terms, item = self.vocabulary.terms(words), self._last_item()
        last = terms[-1].kinds if terms and terms[-1].stop == len(words) else set()
        if words[-1] in grammar.unfinished or "location" in last:
            return False
        if words[-1] in grammar.modifiers:  # "on the right", but not "in the right"
            return "finding" in item and words[-3:-1] == ["on", "the"]
        if last & {"state", "description"}:
            return any(term.kinds & {"finding", "site", "verb"} for term in terms[-3:-1]) and (
                not terms[-2].kinds & JOINERS
            )
        if words[-1].endswith(_ADJECTIVE_ENDINGS):
            return False
        if last & {"finding", *BACKWARD} or {"site", "description"} <= item:
            return True
        return "finding" in item and ("location" in item or is_adverb(words[-1]))

    def _starts_item(self, words: list[str]) -> bool:
        """Whether these words name something new, and do not just finish the words before."""
        if words[0] in self.vocabulary.grammar.continuing:
            return False
        last = self.words[-3:]
        if any(t.start < len(last) < t.stop for t in self.vocabulary.terms([*last, *words])):
            return False  # as "mass" and "effect" do
        for term in self.vocabulary.terms(words):
            if term.kinds & {"finding", "site"}:
                return True
            if term.kinds & {"verb", *JOINERS} and words[0] not in self.vocabulary.grammar.opening:
                return False
        return words[0] in self.vocabulary.grammar.opening
