"""The words that the labeler knows, and the search for its phrases in a sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import SimpleNamespace

from bical.data.sections import Headings
from bical.labelers.rules.words import DASH, END, Speller, Words, is_adverb, plain

OTHER = "Other Abnormality"
"""Has no column, but rules out No Finding."""

DEVICES = "Support Devices"

WordSet = frozenset[str]


class Grammar(SimpleNamespace):
    """Each list of single words under `grammar` in vocabulary.yaml, as a `WordSet` of its name."""

    def __init__(self, **lists: WordSet) -> None:
        super().__init__(**lists)
        self.answers = self.yes | self.no | self.maybe
        # These words do not, by themselves, say that anything is wrong.
        usual = (self.neutral, self.anatomy, self.properties, self.title, self.tests, self.seen)
        self.harmless = self.healthy.union(*usual, self.vague, self.sides)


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


def kinds_of(terms: Iterable[Term]) -> set[str]:
    return set[str]().union(*[term.kinds for term in terms])


@dataclass(slots=True)
class _Branch:
    """In a tree of phrases: the meaning of the words so far, and the words that can come next."""

    meaning: Meaning | None = None
    following: dict[str, "_Branch"] = field(default_factory=dict)


@dataclass(frozen=True)
class Vocabulary:
    meanings: dict[Words, Meaning]
    headings: Headings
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

    @cached_property
    def heading_phrases(self) -> set[Words]:
        return {tuple(map(plain, words)) for words, kind in self.headings.items() if kind}

    @cached_property
    def speller(self) -> Speller:
        lists = [*vars(self.grammar).values(), *self.heading_phrases]
        lists += [words for pair in self.contexts.values() for words in pair]
        known = self.overlay_words.union(*self.meanings, *lists)
        return Speller(known, self.grammar.often_misspelt, self.abbreviations)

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


@dataclass(frozen=True, eq=False)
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
