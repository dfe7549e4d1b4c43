"""Texts as tf-idf vectors. Words are hashed, so a saved model holds no word of any indication."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch

# The first letters stand for a word, so that "pneumothoraces" is "pneumothorax". A run of X marks
# what de-identification removed.
_STEM = re.compile(r"\b(?!xx)([^\W\d_]{2,7})[^\W\d_]*")


def term_counts(texts: Sequence[str], buckets: int, pairs: bool = False) -> torch.Tensor:
    """(N, buckets): the damped count of each word and, with `pairs`, of each two in a row."""
    found = [_buckets_of(text, buckets, pairs) for text in texts]
    rows = np.repeat(np.arange(len(texts)), [len(own) for own, _ in found])
    table = torch.zeros(len(texts), buckets)
    if len(rows):
        columns, counts = (
            torch.from_numpy(np.concatenate(part)) for part in zip(*found, strict=True)
        )
        table[rows, columns] = 1 + counts.log()
    return table


@lru_cache(maxsize=1 << 14)
def _buckets_of(text: str, buckets: int, pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    terms = _STEM.findall(text.lower())
    if pairs:
        terms += [" ".join(pair) for pair in pairwise(terms)]
    hashed = np.array([zlib.crc32(term.encode()) % buckets for term in terms], np.int64)
    return np.unique(hashed, return_counts=True)


def inverse_frequencies(counts: torch.Tensor) -> torch.Tensor:
    """A weight for each bucket. One that fewer than two texts use can teach nothing, and gets 0."""
    texts = (counts > 0).sum(0)
    return (1 + ((1 + len(counts)) / (1 + texts)).log()) * (texts >= 2)


def tf_idf(counts: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.normalize(counts * weights)
