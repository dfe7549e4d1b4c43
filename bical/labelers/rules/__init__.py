"""The default labeler: phrases and cues from vocabulary.yaml, with nothing to download.

A report passes through `cleaning` and `selection`, which uses `sentences` and `other_side`. In
each sentence that is left, `context` finds the terms, `mentions` the findings, and `scope` the cues
that reach them. `structured` reads labels and their answers, and `normal` judges what is normal.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from bical.data.findings import NO_FINDING
from bical.labelers.language import is_readable, looks_foreign
from bical.labelers.rules.cleaning import clean
from bical.labelers.rules.mentions import NEGATIVE, POSITIVE, UNCERTAIN, Mention, find_mentions
from bical.labelers.rules.normal import Verdict, judge
from bical.labelers.rules.selection import Report, read_report
from bical.labelers.rules.sentences import Sentence, split_sentences
from bical.labelers.rules.vocabulary import DEVICES, OTHER, FindingList, Term, Vocabulary
from bical.labelers.rules.vocabulary_file import load_findings
from bical.labelers.rules.words import Words, plain
from bical.labelers.settings import LabelerSettings

VERSION = 3
"""Raise it when any text gets other labels, so that cached labels and scores are made again."""

_STRENGTH = {NEGATIVE: 0, UNCERTAIN: 1, POSITIVE: 2}
_NAMES = {NEGATIVE: "negative", UNCERTAIN: "uncertain", POSITIVE: "positive"}

_Found = tuple[Sentence, Mention]


class RulesLabeler:
    name = "rules"

    def __init__(self, extra_vocabulary: Path | None = None, wider: bool = False) -> None:
        self._list, self._is_wider = load_findings(extra_vocabulary, wider), wider
        self._vocabulary, columns = self._list.vocabulary, self._list.columns
        self.findings = tuple(dict.fromkeys(columns.values()))
        self.version = "+".join(filter(None, [str(VERSION), self._list.digest]))
        # By the site's name for a finding that it has renamed, the built-in name.
        self.renamed = {
            new: old
            for old, new in reversed(columns.items())
            if columns.get(new) != new and not old.startswith("+")
        }

    def label(self, texts: Sequence[str]) -> np.ndarray:
        """Return the labels. No Finding is CheXpert's or, with the wider list, that of `normal`."""
        reader, rows = _Reader(self._list), []
        for text in texts:
            labels = _combine([mention for _, mention in reader.mentions(text)], self._list.columns)
            if self._is_wider and NO_FINDING in labels and not reader.is_normal(text):
                del labels[NO_FINDING]
            rows.append([labels.get(finding, np.nan) for finding in self.findings])
        return np.array(rows, dtype=float).reshape(len(texts), len(self.findings))

    def normal(self, texts: Sequence[str]) -> np.ndarray:
        """Return, for each text, whether a person may be told that it is a normal report.

        Some sentence must say that something is normal, and each of the others must be understood.
        """
        return np.array(list(map(_Reader(self._list).is_normal, texts)), bool)

    def can_read(self, text: str) -> bool:
        """Whether the text is an English report, and not empty, foreign, an id or a file name."""
        return _can_read(text, self._list)

    def explain(self, text: str) -> list[str]:
        """Quote the words behind each mention: `Pleural Effusion negative: No … effusion`."""
        columns = self._list.columns
        lines = [
            f"{columns.get(finding, OTHER)} {_NAMES[label]}: {_quote(sentence.written, terms)}"
            for sentence, (finding, label, terms) in _Reader(self._list).mentions(text)
            if finding in columns or label != NEGATIVE
        ]
        return list(dict.fromkeys(lines))

    def sentences_with(self, finding: str, text: str) -> list[str]:
        """Quote the sentences that state or suspect a finding."""
        return [
            " ".join(filter(None, sentence.written)).replace(" ,", ",")
            for sentence, mention in _Reader(self._list).mentions(text)
            if self._list.columns.get(mention.finding) == finding and mention.label != NEGATIVE
        ]

    def not_understood(self, text: str) -> list[str]:
        """Quote the sentences that name no finding, and yet keep the report from being normal."""
        reader = _Reader(self._list)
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

    def __init__(self, findings: FindingList) -> None:
        self._vocabulary, self._overlays = findings.vocabulary, findings.overlays
        self._split = lru_cache(10_000)(partial(split_sentences, vocabulary=self._vocabulary))
        self._found: dict[Words, list[Mention]] = {}

    def mentions(self, text: str) -> list[_Found]:
        """Return the report's mentions, without those that an addendum takes back."""
        body, addenda = (
            [(sentence, mention) for sentence in part for mention in self.mentions_in(sentence)]
            for part in self._report(text)
        )
        return _apply_addenda(body, addenda, self._vocabulary) if addenda else body

    def is_normal(self, text: str) -> bool:
        said = {verdict for _, verdict in self.verdicts(text)} - {Verdict.SILENT}
        return said == {Verdict.NORMAL}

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
            self._found[words] = [] if is_foreign else list(self._find(words))
        return self._found[words]

    def _find(self, words: Words) -> Iterator[Mention]:
        yield from find_mentions(words, self._vocabulary)
        for overlay in self._overlays:
            found = find_mentions(words, overlay)
            yield from (mention for mention in found if mention.finding in overlay.findings)

    def _report(self, text: str) -> Report:
        return read_report(clean(text, self._vocabulary), self._vocabulary, self._split)


def load_rules(settings: LabelerSettings, device: str = "cpu") -> RulesLabeler:
    return RulesLabeler(settings.vocabulary, settings.findings == "wider")


@lru_cache(2**15)  # Every round of a run asks about the same reports.
def _can_read(text: str, findings: FindingList) -> bool:
    speller = findings.vocabulary.speller
    return is_readable(clean(text, findings.vocabulary), speller.is_known, speller.recognises)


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


def _combine(mentions: list[Mention], columns: Mapping[str, str]) -> dict[str, int]:
    """Return the labels by column. Over a report, positive beats uncertain beats negative."""
    labels: dict[str, int] = {}
    for finding, label, _ in mentions:
        column = columns.get(finding, OTHER)
        if column not in labels or _STRENGTH[label] > _STRENGTH[labels[column]]:
            labels[column] = label
    if all(label == NEGATIVE or finding == DEVICES for finding, label, _ in mentions):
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
