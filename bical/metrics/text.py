"""Corpus BLEU and mean ROUGE, from counts for each study.

The tests hold these equal to nltk's and rouge-score's. Those libraries count a pair of texts at a
time, which would take longer than the rest of a round.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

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

_STUDIES_AT_ONCE = 2048

References = str | Sequence[str]
"""A study's true report, or several that are equally right."""


def each_reference(references: References) -> tuple[str, ...]:
    return (references,) if isinstance(references, str) else tuple(references)


def text_tally(
    references: Iterable[References], generated: Iterable[str], protocol: Protocol
) -> np.ndarray:
    """Return counts of shape (studies, TALLY_COLUMNS)."""
    pairs = zip(map(each_reference, references), generated, strict=True)
    parts = [np.empty((0, len(TALLY_COLUMNS)))]
    while some := list(islice(pairs, _STUDIES_AT_ONCE)):
        parts.append(_tally(some, protocol))
    return np.concatenate(parts)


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
    tokenised = [protocol.bleu_tokens(report) for report in reports]
    lengths = np.array([len(tokens) for tokens in tokenised])
    others = max(1, len(reports) - 1)
    totals = {
        "generated_length": lengths * others,
        "reference_length": lengths.sum() - lengths,
        "studies": np.full(len(reports), others),
    }
    for n, counts in zip(ORDERS, ngram_counts(tokenised), strict=False):
        # The kth repeat of an n-gram is matched by every other report that has a kth repeat.
        repeats = (counts > k for k in range(int(counts.data.max(initial=0))))
        matched = (has @ (has.sum(axis=0) - 1) for has in repeats)
        totals[f"matched_{n}"] = sum(matched, np.zeros(len(reports)))
        totals[f"written_{n}"] = np.maximum(protocol.fewest_ngrams, lengths - n + 1) * others
    total = np.column_stack([totals.get(name, np.zeros(len(reports))) for name in TALLY_COLUMNS])
    return reports[int(text_metrics(total)["bleu_4"].argmax())]


def _tally(pairs: list[tuple[tuple[str, ...], str]], protocol: Protocol) -> np.ndarray:
    texts = list(dict.fromkeys(text for own, output in pairs for text in (output, *own)))
    row_of, most = {text: row for row, text in enumerate(texts)}, max(len(own) for own, _ in pairs)
    written = np.array([row_of[output] for _, output in pairs])
    # (references, studies). A study with fewer references repeats them, which changes no maximum.
    wanted = np.array([[row_of[own[k % len(own)]] for own, _ in pairs] for k in range(most)])

    tokens = [_tokens(protocol.bleu_tokens, text) for text in texts]
    lengths = np.array([len(own) for own in tokens])
    shortest_first = np.sort(lengths[wanted], axis=0)
    closest = np.abs(shortest_first - lengths[written]).argmin(axis=0)
    columns = {
        "generated_length": lengths[written],
        "reference_length": shortest_first[closest, np.arange(len(pairs))],
        "studies": np.ones(len(pairs)),
    }
    for n, counts in zip(ORDERS, ngram_counts(tokens), strict=False):
        allowed = reduce(lambda one, other: one.maximum(other), (counts[rows] for rows in wanted))
        columns[f"matched_{n}"] = counts[written].minimum(allowed).sum(axis=1)
        columns[f"written_{n}"] = np.maximum(protocol.fewest_ngrams, lengths[written] - n + 1)

    tokens = [_tokens(protocol.rouge_tokens, text) for text in texts]
    for n, counts in zip((1, 2), ngram_counts(tokens), strict=False):
        common = np.array([counts[written].minimum(counts[rows]).sum(axis=1) for rows in wanted])
        sizes = np.maximum(counts.sum(axis=1), 1)
        columns[f"rouge_{n}"] = _f_measure(common / sizes[written], common / sizes[wanted])
    columns["rouge_l"] = _rouge_l(tokens, written, wanted, protocol)
    return np.column_stack([columns[name] for name in TALLY_COLUMNS])


@lru_cache(2**13)  # Every round has the same references.
def _tokens(split: Callable[[str], Sequence[str]], text: str) -> Sequence[str]:
    return split(text)


def ngram_counts(tokenised: Sequence[Sequence[str]]) -> Iterator[Any]:
    """Yield sparse counts of shape (texts, distinct n-grams), for n = 1, 2, 3 and so on."""
    from scipy.sparse import csr_array  # The strategies import this file, and work without SciPy.

    rows = np.repeat(np.arange(len(tokenised)), [len(tokens) for tokens in tokenised])
    tokens, distinct = pd.factorize(np.fromiter(chain.from_iterable(tokenised), object, len(rows)))
    ngrams, ends = tokens, np.arange(len(tokens))
    while True:
        shape = (len(tokenised), ngrams.max(initial=0) + 1)
        yield csr_array((np.ones(len(ends)), (rows[ends], ngrams)), shape)
        # Each n-gram takes one more token, unless that is beyond the end of its text.
        goes_on = np.append(rows[1:], -1)[ends] == rows[ends]
        ends = ends[goes_on] + 1
        ngrams, _ = pd.factorize(ngrams[goes_on] * len(distinct) + tokens[ends])


def _rouge_l(
    tokens: list[Sequence[str]], written: np.ndarray, wanted: np.ndarray, protocol: Protocol
) -> np.ndarray:
    from rapidfuzz.distance import LCSseq

    longest = np.vectorize(lambda one, other: LCSseq.similarity(tokens[one], tokens[other]))
    common, sizes = longest(wanted, written), np.array([max(len(own), 1) for own in tokens])
    precision, recall = common / sizes[written], common / sizes[wanted]
    if protocol.mixes_references:
        precision, recall = precision.max(0, keepdims=True), recall.max(0, keepdims=True)
    return _f_measure(precision, recall, protocol.rouge_l_beta**2)


def _f_measure(precision: np.ndarray, recall: np.ndarray, weight: float = 1) -> np.ndarray:
    """Return each study's best F-measure, from arrays of shape (references, studies)."""
    below = np.where(recall > 0, recall + weight * precision, 1)
    return np.asarray(((1 + weight) * precision * recall / below).max(axis=0))
