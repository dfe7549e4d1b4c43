"""The default labeler: phrases and cues from vocabulary.yaml, with nothing to download.

A report passes through `cleaning`, `sentences`, `sections`, `boilerplate` and `other_side`. In each
sentence that is left, `context` finds the terms, `mentions` the findings, and `scope` the cues that
reach them. `structured` reads headings and their answers, and `normal` judges what is normal.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np

from bical.data.findings import NO_FINDING
from bical.labelers.language import is_readable, looks_foreign
from bical.labelers.rules.boilerplate import without_boilerplate
from bical.labelers.rules.cleaning import clean
from bical.labelers.rules.mentions import (
    NEGATIVE,
    POSITIVE,
    UNCERTAIN,
    Mention,
    find_mentions,
)
from bical.labelers.rules.normal import Verdict, judge
from bical.labelers.rules.other_side import with_other_sides
from bical.labelers.rules.sections import Report, read_sections
from bical.labelers.rules.sentences import Sentence, split_passages, split_sentences
from bical.labelers.rules.vocabulary import DEVICES, OTHER, Term, Vocabulary
from bical.labelers.rules.vocabulary_file import load_vocabulary
from bical.labelers.rules.words import Words, plain
from bical.labelers.settings import LabelerSettings

VERSION = 3
"""Raise it when any text gets other labels, so that cached labels and scores are made again."""

_STRENGTH = {NEGATIVE: 0, UNCERTAIN: 1, POSITIVE: 2}
_NAMES = {NEGATIVE: "negative", UNCERTAIN: "uncertain", POSITIVE: "positive"}

_Found = tuple[Sentence, Mention]


class RulesLabeler:
    name = "rules"

    def __init__(self, extra_vocabulary: Path | None = None) -> None:
        self._vocabulary = load_vocabulary(extra_vocabulary) if extra_vocabulary else _built_in()
        self.findings = self._vocabulary.findings
        self.version = f"{VERSION}+{self._vocabulary.digest}" if extra_vocabulary else str(VERSION)

    def label(self, texts: Sequence[str]) -> np.ndarray:
        """Return the labels, with No Finding as CheXpert defines it. See also `normal`."""
        reader, rows = _Reader(self._vocabulary), []
        for text in texts:
            labels = _combine(mention for _, mention in reader.mentions(text))
            rows.append([labels.get(finding, np.nan) for finding in self.findings])
        return np.array(rows, dtype=float).reshape(len(texts), len(self.findings))

    def normal(self, texts: Sequence[str]) -> np.ndarray:
        """Return, for each text, whether a person may be told that it is a normal report.

        Some sentence must say that something is normal, and each of the others must be understood.
        """
        reader = _Reader(self._vocabulary)
        verdicts = ({verdict for _, verdict in reader.verdicts(text)} for text in texts)
        return np.array([own - {Verdict.SILENT} == {Verdict.NORMAL} for own in verdicts], bool)

    def can_read(self, text: str) -> bool:
        """Whether the text is an English report, and not empty, foreign, an id or a file name."""
        speller = self._vocabulary.speller
        return is_readable(clean(text, self._vocabulary), speller.is_known, speller.recognises)

    def explain(self, text: str) -> list[str]:
        """Quote the words behind each mention: `Pleural Effusion negative: No … effusion`."""
        lines = [
            f"{finding} {_NAMES[label]}: {_quote(sentence.written, terms)}"
            for sentence, (finding, label, terms) in _Reader(self._vocabulary).mentions(text)
            if (finding, label) != (OTHER, NEGATIVE)
        ]
        return list(dict.fromkeys(lines))

    def not_understood(self, text: str) -> list[str]:
        """Quote the sentences that name no finding, and yet keep the report from being normal."""
        reader = _Reader(self._vocabulary)
        return [
            " ".join(filter(None, sentence.written))
            for sentence, verdict in reader.verdicts(text)
            if verdict == Verdict.NOT_NORMAL
            and all(mention.label == NEGATIVE for mention in reader.mentions_in(sentence))
        ]

    def knows(self, word: str) -> bool:
        """Whether the vocabulary has this word anywhere."""
        return self._vocabulary.speller.is_known(plain(word))


class _Reader:
    """Reads a batch of reports, and each sentence once, since radiologists reuse theirs."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._split = lru_cache(10_000)(partial(split_sentences, vocabulary=vocabulary))
        self._found: dict[Words, list[Mention]] = {}

    def mentions(self, text: str) -> list[_Found]:
        """Return the report's mentions, without those that an addendum takes back."""
        body, addenda = (
            [(sentence, mention) for sentence in part for mention in self.mentions_in(sentence)]
            for part in self._report(text)
        )
        return _apply_addenda(body, addenda, self._vocabulary) if addenda else body

    def verdicts(self, text: str) -> list[tuple[Sentence, Verdict]]:
        return [
            (sentence, judge(sentence.words, self.mentions_in(sentence), self._vocabulary))
            for part in self._report(text)
            for sentence in part
        ]

    def mentions_in(self, sentence: Sentence) -> list[Mention]:
        words, vocabulary = tuple(sentence.words), self._vocabulary
        if words not in self._found:
            # A bilingual report's "Kein Pneumothorax" must not count as a pneumothorax.
            is_foreign = looks_foreign(" ".join(sentence.written), vocabulary.speller.is_known)
            self._found[words] = [] if is_foreign else list(find_mentions(words, vocabulary))
        return self._found[words]

    def _report(self, text: str) -> Report:
        """Return the sentences that describe the image."""
        vocabulary = self._vocabulary
        passages = split_passages(clean(text, vocabulary), vocabulary)
        sentences = [sentence for passage in passages for sentence in self._split(passage)]
        parts = (
            filter(None, (without_boilerplate(one, vocabulary.grammar) for one in part))
            for part in read_sections(sentences, vocabulary)
        )
        return Report(*(list(with_other_sides(part, vocabulary)) for part in parts))


def load_rules(settings: LabelerSettings, device: str = "cpu") -> RulesLabeler:
    return RulesLabeler(settings.vocabulary)


def _apply_addenda(
    body: list[_Found], addenda: list[_Found], vocabulary: Vocabulary
) -> list[_Found]:
    """A denial or doubt in an addendum replaces what was said of that finding, on that side."""
    grammar = vocabulary.grammar
    # "The nodule described below" only quotes the report, so it is read first.
    addenda = sorted(
        addenda,
        key=lambda one: one[1].label != POSITIVE or grammar.quoting.isdisjoint(one[0].words),
    )
    standing: list[_Found] = []
    corrected: dict[str, set[frozenset[str]]] = {}
    for number, (sentence, mention) in reversed(list(enumerate(body + addenda))):
        first = min(term.start for term in mention.terms)
        last = max(term.stop for term in mention.terms)
        near = sentence.words[max(first - 4, 0) : last + 4]
        sides = grammar.sides.intersection(near)
        if not any(not s or s >= sides for s in corrected.get(mention.finding, ())):
            standing.append((sentence, mention))
        corrects = number >= len(body) and mention.label != POSITIVE and mention.finding != OTHER
        if corrects and grammar.additional.isdisjoint(sentence.words[first:last]):
            corrected.setdefault(mention.finding, set()).add(sides)
    return standing[::-1]


def _combine(mentions: Iterable[Mention]) -> dict[str, int]:
    """Over a report, positive beats uncertain beats negative."""
    labels: dict[str, int] = {}
    for finding, label, _ in mentions:
        if finding not in labels or _STRENGTH[label] > _STRENGTH[labels[finding]]:
            labels[finding] = label
    if all(label == NEGATIVE or finding == DEVICES for finding, label in labels.items()):
        labels[NO_FINDING] = POSITIVE
    return labels


def _quote(written: list[str], terms: Iterable[Term]) -> str:
    words: list[str] = []
    position = None
    for start, stop in sorted({(term.start, term.stop) for term in terms}):
        if position not in (None, start):
            words.append("…")
        words += filter(None, written[start:stop])
        position = stop
    return " ".join(words)


@cache
def _built_in() -> Vocabulary:
    return load_vocabulary()
