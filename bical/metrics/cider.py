"""CIDEr-D (Vedantam, Zitnick and Parikh, 2015), with the values that pycocoevalcap gives.

That package is not used, as it is a download of 100 MB, nearly all of it Java for other metrics.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from bical.metrics.protocols import Tokeniser
from bical.metrics.text import ORDERS, References, each_reference, ngram_counts

_LENGTH_SIGMA = 6.0


def cider(
    references: Sequence[References], generated: Sequence[str], tokens: Tokeniser
) -> np.ndarray:
    """Each study's score, from 0 to 10. N-grams that few studies' references have count most."""
    studies = [each_reference(own) for own in references]
    # The rows below are the generated reports, and then each reference. `study` is its study.
    study = np.repeat(np.arange(len(studies)), [len(own) for own in studies])
    of_study = csr_array((np.ones(len(study)), (study, np.arange(len(study)))))
    wanted = len(generated) + np.arange(len(study))
    tokenised = [tokens(text) for own in (generated, *studies) for text in own]

    cosines = np.zeros(len(study))
    for _, counts in zip(ORDERS, ngram_counts(tokenised), strict=False):
        holders = (of_study @ counts[wanted] > 0).sum(axis=0)
        vectors = (counts * np.log(len(studies) / np.maximum(holders, 1))).tocsr()
        norms = np.sqrt(vectors.power(2).sum(axis=1))
        # Repeating an n-gram more often than the reference does gains nothing.
        overlap = (vectors[study].minimum(vectors[wanted]) * vectors[wanted]).sum(axis=1)
        cosines += overlap / np.where(overlap > 0, norms[study] * norms[wanted], 1)

    # pycocoevalcap measures a text's length in bigrams.
    lengths = np.array([max(len(own) - 1, 0) for own in tokenised])
    penalty = np.exp(-((lengths[study] - lengths[wanted]) ** 2) / (2 * _LENGTH_SIGMA**2))
    return np.asarray(10 * of_study @ (penalty * cosines) / len(ORDERS) / of_study.sum(axis=1))
