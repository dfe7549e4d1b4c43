"""Corpus BLEU and mean ROUGE, from counts for each study.

nltk and rouge-score give the same values, and the tests hold these to them. They are not called
because every round needs the counts of each study, for thousands of studies.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bical.metrics.protocols import Protocol

ORDERS = (1, 2, 3, 4)
ROUGES = ("rouge_1", "rouge_2", "rouge_l")
TEXT_METRICS = (*(f"bleu_{n}" for n in ORDERS), *ROUGES)
TALLY_COLUMNS = (
    *(f"matched_{n}" for n in ORDERS),
    *(f"written_{n}" for n in ORDERS),
    *ROUGES,
    "generated_length",
    "reference_length",
    "studies",
)


@dataclass(frozen=True)
class _Parsed:
    length: int
    ngrams: list[Counter]
    rouge_tokens: Sequence[str]
    rouge_ngrams: list[Counter]


def text_tally(
    references: Iterable[str], generated: Iterable[str], protocol: Protocol
) -> np.ndarray:
    """Counts of shape (studies, TALLY_COLUMNS). Each distinct pair is compared once."""

    @lru_cache(maxsize=512)
    def parse(text: str) -> _Parsed:
        bleu, rouge = protocol.bleu_tokens(text), protocol.rouge_tokens(text)
        return _Parsed(
            len(bleu),
            [_ngrams(bleu, n) for n in ORDERS],
            rouge,
            [_ngrams(rouge, n) for n in (1, 2)],
        )

    pairs = list(zip(references, generated, strict=True))
    counts = {
        pair: _compare(parse(pair[0]), parse(pair[1]), protocol) for pair in sorted(set(pairs))
    }
    return np.array([counts[pair] for pair in pairs], float).reshape(-1, len(TALLY_COLUMNS))


def text_metrics(total: np.ndarray) -> dict[str, np.ndarray]:
    """`TEXT_METRICS` from a tally summed over studies, of shape (..., TALLY_COLUMNS)."""
    matched, written, rouges, rest = np.split(np.moveaxis(total, -1, 0), [4, 8, 11])
    generated_length, reference_length, studies = rest
    brevity = np.exp(np.minimum(0, 1 - reference_length / np.maximum(generated_length, 1)))
    products = np.cumprod(matched / np.maximum(written, 1), axis=0)
    bleus = [brevity * products[n - 1] ** (1 / n) for n in ORDERS]
    return dict(zip(TEXT_METRICS, [*bleus, *(rouges / studies)], strict=True))


def best_fixed_report(reports: Sequence[str], protocol: Protocol) -> str:
    """The report with the highest BLEU-4 when it is given in place of each of the others."""

    def occurrences(tokens: Sequence[str], n: int) -> list[tuple[tuple, int]]:
        # Numbering an n-gram's repeats turns BLEU's clipped count into plain membership.
        return [(ngram, k) for ngram, count in _ngrams(tokens, n).items() for k in range(count)]

    tokenised = [protocol.bleu_tokens(report) for report in reports]
    lengths = np.array([len(tokens) for tokens in tokenised])
    others = max(1, len(reports) - 1)
    totals = {
        "generated_length": lengths * others,
        "reference_length": lengths.sum() - lengths,
        "studies": np.full(len(reports), others),
    }
    for n in ORDERS:
        holders = Counter(key for tokens in tokenised for key in occurrences(tokens, n))
        matched = [sum(holders[key] - 1 for key in occurrences(tokens, n)) for tokens in tokenised]
        totals[f"matched_{n}"] = np.array(matched)
        totals[f"written_{n}"] = np.maximum(protocol.fewest_ngrams, lengths - n + 1) * others
    total = np.column_stack([totals.get(name, np.zeros(len(reports))) for name in TALLY_COLUMNS])
    return reports[int(text_metrics(total)["bleu_4"].argmax())]


def _compare(reference: _Parsed, generated: _Parsed, protocol: Protocol) -> list[float]:
    common = _longest_common_subsequence(reference.rouge_tokens, generated.rouge_tokens)
    return [
        *map(_overlap, reference.ngrams, generated.ngrams),
        *(max(protocol.fewest_ngrams, generated.length - n + 1) for n in ORDERS),
        *(
            _f_measure(_overlap(wanted, written), wanted.total(), written.total())
            for wanted, written in zip(reference.rouge_ngrams, generated.rouge_ngrams, strict=True)
        ),
        _f_measure(
            common, len(reference.rouge_tokens), len(generated.rouge_tokens), protocol.rouge_l_beta
        ),
        generated.length,
        reference.length,
        1,
    ]


def _ngrams(tokens: Sequence[str], n: int) -> Counter:
    return Counter(zip(*(tokens[start:] for start in range(n)), strict=False))


def _overlap(first: Counter, second: Counter) -> int:
    return sum(min(first[ngram], second[ngram]) for ngram in first.keys() & second.keys())


def _f_measure(matched: int, wanted: int, written: int, beta: float = 1.0) -> float:
    return (1 + beta**2) * matched / (beta**2 * wanted + written) if matched else 0.0


def _longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Its length. A row of the usual table is kept as the bits of one integer."""
    places: dict[str, int] = {}
    for place, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << place
    row = ones = (1 << len(first)) - 1
    for token in second:
        matches = row & places.get(token, 0)
        row = ((row + matches) | (row - matches)) & ones
    return len(first) - row.bit_count()
