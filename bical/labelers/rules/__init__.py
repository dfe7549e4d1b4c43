"""The default labeler: phrases and cues from vocabulary.yaml, with nothing to download.

A report passes through `cleaning`, `sentences` and `sections`. In each sentence that is left,
`context` finds the terms, `mentions` the findings, and `scope` the cues that reach them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from bical.compute.cache import digest
from bical.data.findings import NO_FINDING
from bical.labelers.language import is_readable
from bical.labelers.rules.cleaning import clean
from bical.labelers.rules.mentions import (
    DEVICES,
    NEGATIVE,
    POSITIVE,
    UNCERTAIN,
    Mention,
    find_mentions,
)
from bical.labelers.rules.sections import read_sections
from bical.labelers.rules.sentences import Sentence, split_passages, split_sentences
from bical.labelers.rules.vocabulary import OTHER, Term, Vocabulary
from bical.labelers.rules.vocabulary_file import load_vocabulary
from bical.labelers.rules.words import Words, plain
from bical.labelers.settings import LabelerSettings

VERSION = 2
"""Raise it when any text gets other labels, so that cached labels and scores are made again."""

_STRENGTH = {NEGATIVE: 0, UNCERTAIN: 1, POSITIVE: 2}
_NAMES = {NEGATIVE: "negative", UNCERTAIN: "uncertain", POSITIVE: "positive"}

_Found = tuple[Sentence, Mention]


class RulesLabeler:
    name = "rules"

    def __init__(self, extra_vocabulary: Path | None = None) -> None:
        self._vocabulary = load_vocabulary(extra_vocabulary) if extra_vocabulary else _built_in()
        self.findings = self._vocabulary.findings
        self.version = str(VERSION)
        if extra_vocabulary:
            self.version += f"+{digest(extra_vocabulary.read_text(encoding='utf-8'))[:12]}"

    def label(self, texts: Sequence[str]) -> np.ndarray:
        # Radiologists reuse their sentences.
        split, mentions = lru_cache(10_000)(self._split), lru_cache(10_000)(self._mentions)
        rows = []
        for text in texts:
            labels = _combine(mention for _, mention in self._read(text, split, mentions))
            rows.append([labels.get(finding, np.nan) for finding in self.findings])
        return np.array(rows, dtype=float).reshape(len(texts), len(self.findings))

    def explain(self, text: str) -> list[str]:
        """Quote the words behind each mention: `Pleural Effusion negative: No … effusion`."""
        lines = [
            f"{finding} {_NAMES[label]}: {_quote(sentence.written, terms)}"
            for sentence, (finding, label, terms) in self._read(text, self._split, self._mentions)
            if (finding, label) != (OTHER, NEGATIVE)
        ]
        return list(dict.fromkeys(lines))

    def normal(self, texts: Sequence[str]) -> np.ndarray:
        """Return, for each text, whether a person may be told that it is a normal report."""
        labels = self.label(texts)
        return (labels[:, 0] == POSITIVE) & ~(np.abs(labels[:, 1:]) == 1).any(axis=1)

    def can_read(self, text: str) -> bool:
        """Whether the text is an English report, and not empty, foreign, an id or a file name."""
        return is_readable(clean(text, self._vocabulary), self._vocabulary.speller.recognises)

    def knows(self, word: str) -> bool:
        """Whether the vocabulary has this word anywhere."""
        return self._vocabulary.speller.is_known(plain(word))

    def _split(self, passage: str) -> list[Sentence]:
        return split_sentences(passage, self._vocabulary)

    def _mentions(self, words: Words) -> list[Mention]:
        return list(find_mentions(words, self._vocabulary))

    def _read(
        self,
        text: str,
        split: Callable[[str], list[Sentence]],
        mentions: Callable[[Words], list[Mention]],
    ) -> list[_Found]:
        """Return the report's mentions, without those that an addendum takes back."""
        passages = split_passages(clean(text, self._vocabulary), self._vocabulary)
        sentences = [sentence for passage in passages for sentence in split(passage)]
        report = read_sections(sentences, self._vocabulary)
        body = [(one, found) for one in report.body for found in mentions(tuple(one.words))]
        if not report.addenda:
            return body
        addenda = [(one, found) for one in report.addenda for found in mentions(tuple(one.words))]
        return _apply_addenda(body, addenda, self._vocabulary)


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
