"""How many words must be inserted, deleted or replaced to turn a report into its reference."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from bical.metrics.protocols import words
from bical.metrics.text import References, each_reference

EDIT_METRICS = ("word_edits", "template_word_edits")

_MOST_COMPARED = 500
_MOST_WORDS = 300


def word_edits(references: Sequence[References], generated: Sequence[str]) -> np.ndarray:
    """For each study, the edits to its nearest reference. Case and punctuation are ignored."""
    return np.array(
        [
            min(Levenshtein.distance(_words(output), _words(text)) for text in each_reference(own))
            for own, output in zip(references, generated, strict=True)
        ]
    )


def most_typical(reports: Sequence[str]) -> list[str]:
    """Distinct reports, starting with the one that needs the fewest edits to become the others.

    Every pair is compared, so only an even sample of the reports and their first words is used.
    """
    ordered = sorted(reports)
    sample = ordered[:: -(-len(ordered) // _MOST_COMPARED)]
    tokens = [_words(report)[:_MOST_WORDS] for report in sample]
    edits = process.cdist(tokens, tokens, scorer=Levenshtein.distance, workers=-1).sum(axis=1)
    return list(dict.fromkeys(sample[place] for place in edits.argsort(kind="stable")))


@lru_cache(2**13)  # Every round has the same references.
def _words(text: str) -> tuple[str, ...]:
    return tuple(word for word in words(text) if any(map(str.isalnum, word)))
