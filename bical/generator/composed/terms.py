"""Texts as tf-idf vectors. Words are hashed, so a saved model holds no word of any indication."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

# The first letters stand for a word, so that "pneumothoraces" is "pneumothorax". A run of X marks
# what de-identification removed.
_STEM = re.compile(r"\b(?!xx)([^\W\d_]{2,7})[^\W\d_]*")
_RARE_SHARE = 0.02


class TermCounts(NamedTuple):
    """A sparse table with a row a text and a column a bucket."""

    shape: tuple[int, int]
    rows: np.ndarray
    buckets: np.ndarray
    counts: np.ndarray


def term_counts(texts: Sequence[str], buckets: int, pairs: bool = False) -> TermCounts:
    """Count each word and, with `pairs`, each two in a row."""
    found = [_buckets_of(text, buckets, pairs) for text in texts]
    rows = np.repeat(np.arange(len(texts)), [len(own) for own, _ in found])
    return TermCounts((len(texts), buckets), rows, *map(np.concatenate, zip(*found, strict=True)))


@lru_cache(maxsize=1 << 14)
def _buckets_of(text: str, buckets: int, pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    terms = _STEM.findall(text.lower())
    if pairs:
        terms += [" ".join(pair) for pair in pairwise(terms)]
    hashed = np.array([zlib.crc32(term.encode()) % buckets for term in terms], np.int64)
    return np.unique(hashed, return_counts=True)


def inverse_frequencies(table: TermCounts) -> np.ndarray:
    """A weight for each bucket. One that fewer than two texts use can teach nothing, and gets 0."""
    texts = np.bincount(table.buckets, minlength=table.shape[1])
    return np.asarray((1 + np.log((1 + table.shape[0]) / (1 + texts))) * (texts >= 2), np.float32)


def tf_idf(table: TermCounts, weights: np.ndarray) -> np.ndarray:
    """Return a unit vector a text, over the buckets that have a weight."""
    return np.asarray(_sparse_tf_idf(table, weights).toarray())


def similarities(table: TermCounts) -> np.ndarray:
    """Return the (texts, texts) dot products of the texts' tf-idf vectors."""
    vectors = _sparse_tf_idf(table, inverse_frequencies(table))
    # Most terms are rare, and multiplying their zeros would take most of the time.
    is_rare = (vectors > 0).sum(0) < _RARE_SHARE * table.shape[0]
    rare, common = vectors[:, is_rare], vectors[:, ~is_rare].toarray()
    return np.asarray((rare @ rare.T).toarray() + common @ common.T)


def _sparse_tf_idf(table: TermCounts, weights: np.ndarray) -> Any:
    from scipy.sparse import csr_array  # A bare GPU machine can import this package without it.

    values = (1 + np.log(table.counts)) * weights[table.buckets]
    lengths = np.sqrt(np.bincount(table.rows, values**2, table.shape[0]))
    columns, used = np.cumsum(weights > 0) - 1, values > 0
    rows, shape = table.rows[used], (table.shape[0], columns[-1] + 1)
    cells = (values[used] / lengths[rows], (rows, columns[table.buckets[used]]))
    return csr_array(cells, shape, np.float32)
