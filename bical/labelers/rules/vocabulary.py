"""The words that the labeler knows, and the search for its phrases in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cached_property, lru_cache

from bical.labelers.rules.spelling import Speller
from bical.labelers.rules.words import DASH, END, Words, is_adverb

OTHER = "Other Abnormality"
"""Has no column, but rules out No Finding."""

DEVICES = "Support Devices"
LONGEST_HEADING = 5  # words

WordSet = frozenset[str]


class Role(Enum):
    """What a heading starts. Each value is the key of a list in vocabulary.yaml."""

    OTHER = "read_sections"
    FINDINGS = "findings_sections"
    CONCLUSION = "conclusion_sections"
    ADDENDUM = "addendum_sections"
    PRELIMINARY = "preliminary_sections"
    ORIGINAL = "original_sections"
    REFERRAL = "referral_sections"
    HISTORY = "skipped_sections"


@dataclass(frozen=True)
class Grammar:
    """The lists of single words under `grammar` in vocabulary.yaml, which describes them."""

    unfinished: WordSet
    modifiers: WordSet
    continuing: WordSet
    opening: WordSet
    nouns: WordSet
    title: WordSet
    history: WordSet
    history_hints: WordSet
    observing: WordSet
    quoting: WordSet
    additional: WordSet
    sides: WordSet
    question: WordSet
    yes: WordSet
    no: WordSet
    maybe: WordSet
    seen: WordSet
    unsettled: WordSet
    unable: WordSet
    partly: WordSet
    fillers: WordSet
    determiners: WordSet
    prepositions: WordSet
    evidence: WordSet
    changes: WordSet
    attributes: WordSet
    not_devices: WordSet
    advising: WordSet
    advised: WordSet
    modals: WordSet
    procedures: WordSet
    adjustments: WordSet
    topical: WordSet
    device_headings: WordSet
    before_answer: WordSet
    other_side: WordSet
    both_sides: WordSet
    item_starts: WordSet
    beside_side: WordSet
    degrees: WordSet
    properties: WordSet
    tests: WordSet
    in_boilerplate: WordSet
    healthy: WordSet
    anatomy: WordSet
    vague: WordSet
    after_anatomy: WordSet
    neutral: WordSet
    faults: WordSet
    comparing: WordSet
    notice_headings: WordSet
    alerting: WordSet
    often_misspelt: WordSet
    spelt_correctly: WordSet

    @cached_property
    def answers(self) -> WordSet:
        return self.yes | self.no | self.maybe

    @cached_property
    def harmless(self) -> WordSet:
        """The words that do not, by themselves, say that anything is wrong."""
        lists = (self.neutral, self.anatomy, self.properties, self.title, self.tests, self.seen)
        return self.healthy.union(*lists, self.vague, self.sides)

    def answer(self, word: str) -> str:
        return "yes" if word in self.yes else "no" if word in self.no else "maybe"


@dataclass
class Meaning:
    """What a phrase is listed as and, for each list that a finding has, under which findings."""

    kinds: set[str] = field(default_factory=set)
    """Names of cues, and "finding", "site", "description" or "in_context"."""
    named_by: set[str] = field(default_factory=set)
    hinted_by: set[str] = field(default_factory=set)
    loosely_named_by: set[str] = field(default_factory=set)
    unless_near: set[str] = field(default_factory=set)
    named_in_context_by: set[str] = field(default_factory=set)
    sites: set[str] = field(default_factory=set)
    described_as: set[str] = field(default_factory=set)
    left_open_by: set[str] = field(default_factory=set)

    @cached_property
    def findings(self) -> set[str]:
        return self.named_by | self.loosely_named_by | self.hinted_by

    @cached_property
    def names_something(self) -> bool:
        return bool(self.findings or self.sites or self.named_in_context_by)


@dataclass(slots=True)
class Term:
    """A known phrase, at `words[start:stop]` of a sentence."""

    start: int
    stop: int
    kinds: set[str]
    meaning: Meaning


@dataclass(slots=True)
class _Branch:
    """In a tree of phrases: the meaning of the words so far, and the words that can come next."""

    meaning: Meaning | None = None
    following: dict[str, "_Branch"] = field(default_factory=dict)


@dataclass(frozen=True)
class Vocabulary:
    meanings: dict[Words, Meaning]
    headings: dict[Words, Role]
    contexts: dict[str, tuple[WordSet, WordSet]]
    """For each finding, the words of its `context` and of its `other_context`."""
    grammar: Grammar
    abbreviations: dict[str, str]
    overlay_words: WordSet
    """The words of its overlays, which are no misspellings."""

    def terms(self, words: Sequence[str]) -> list[Term]:
        """Find the known phrases, from the left. The longest wins where several start."""
        terms = []
        first_words, length, stop = self._tree.following, len(words), 0
        for start, word in enumerate(words):
            if start >= stop and word in first_words:
                branch = first_words[word]
                end, meaning = start + 1, branch.meaning
                if branch.following and end < length:
                    following = words[end]
                    if following in branch.following or _may_interrupt(following):
                        end, meaning = _longest(branch, words, end)
                if meaning:
                    terms.append(Term(start, stop := end, meaning.kinds, meaning))
        return terms

    def leading_heading(self, words: Sequence[str]) -> tuple[Role | None, int]:
        """Return the role and length of the longest heading that `words` start with."""
        if words and words[0] in self.heading_starts:
            for size in range(min(LONGEST_HEADING, len(words)), 0, -1):
                if role := self.headings.get(tuple(words[:size])):
                    return role, size
        return None, 0

    @cached_property
    def speller(self) -> Speller:
        lists = [getattr(self.grammar, one.name) for one in fields(Grammar)]
        lists += [words for pair in self.contexts.values() for words in pair]
        known = self.overlay_words.union(*self.meanings, *self.headings, *lists)
        return Speller(known, self.grammar.often_misspelt, self.abbreviations)

    @cached_property
    def heading_starts(self) -> set[str]:
        return {words[0] for words in self.headings}

    @cached_property
    def _tree(self) -> _Branch:
        root = _Branch()
        for words, meaning in self.meanings.items():
            branch = root
            for word in words:
                if word not in branch.following:
                    branch.following[word] = _Branch()
                branch = branch.following[word]
            branch.meaning = meaning
        return root


@dataclass(frozen=True)
class Overlay(Vocabulary):
    """The phrases of further findings, which borrow the cues of `base`.

    A sentence is read once more for each overlay. So "rib fracture" can name a site's finding and
    still be a Fracture, and a site's "nodule" is found inside the built-in "pulmonary nodule".
    """

    base: Vocabulary
    findings: frozenset[str]

    def terms(self, words: Sequence[str]) -> list[Term]:
        """Find its own phrases and then, in the words that are left, those of `base`."""
        own = super().terms(words)
        if not any(term.meaning.names_something for term in own):
            return []
        taken = {position for term in own for position in range(term.start, term.stop)}
        rest = ["_" if position in taken else word for position, word in enumerate(words)]
        return sorted(own + self.base.terms(rest), key=lambda term: term.start)


@dataclass(frozen=True)
class FindingList:
    """The findings that get a column, and the vocabularies that find them."""

    columns: dict[str, str]
    """By a finding's name in the vocabularies, the name of its column. A dropped one has none."""
    vocabulary: Vocabulary
    overlays: tuple[Overlay, ...]
    digest: str
    """Of the wider list and the user's file, whatever their comments and layout, or else ""."""


@lru_cache(maxsize=1 << 14)
def _may_interrupt(word: str) -> bool:
    return word == DASH or is_adverb(word)


def _longest(
    branch: _Branch, words: Sequence[str], position: int, skips: int = 2
) -> tuple[int, Meaning | None]:
    """Follow the tree from `words[position]`, and return where the longest phrase ends.

    A dash may stand inside any phrase, and an adverb inside a cue: "cannot safely exclude".
    """
    best = position, branch.meaning
    if not branch.following or position == len(words):
        return best
    word = words[position]
    if word in branch.following:
        found = _longest(branch.following[word], words, position + 1, skips)
        best = found if found[1] else best
    if skips and _may_interrupt(word) and END not in words[position : position + 2]:
        # The phrase must go on after the interruption, so the words so far have no meaning here.
        end, meaning = _longest(_Branch(None, branch.following), words, position + 1, skips - 1)
        is_cue = meaning and meaning.kinds and not meaning.kinds & {"finding", "site"}
        if meaning and end > best[0] and (is_cue or word == DASH):
            return end, meaning
    return best
