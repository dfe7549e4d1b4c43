"""BADGE (Ash et al. 2020): a batch whose gradients are large and unlike each other.

A study's gradient is that of its loss at a linear last layer, if the predicted labels were true.
With a sigmoid a finding, it is the outer product of (probabilities − predicted labels) and the
image's embedding. The batch is the seeding of k-means++ on the gradients. As in the authors' code,
the first pick is the longest gradient. A pick's score is its squared distance from the nearest
earlier one, and the first pick's is its squared length.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.compute.options import option
from bical.strategies.greedy import GreedyPicks, image_vectors
from bical.strategies.query import Needs, Query
from bical.strategies.uncertainty import probabilities_of

_ROUNDING = 1e-12  # Equal gradients can come out this far apart.


@dataclass(frozen=True)
class BADGE:
    image_encoder: str = option("generator", "An image encoder in place of the generator's own.")

    version: ClassVar[int] = 1

    @property
    def needs(self) -> Needs:
        return Needs(
            image_embeddings=True, image_encoder=self.image_encoder, finding_probabilities=True
        )

    def select(self, query: Query) -> pd.DataFrame:
        batch, (points, _) = GreedyPicks(query), image_vectors(query)
        probabilities = probabilities_of(query, batch.ids)
        errors = probabilities - (probabilities > 0.5)
        # The dot product of two outer products is that of their factors, so none is ever formed.
        lengths = np.einsum("nf,nf->n", errors, errors) * np.einsum("nd,nd->n", points, points)
        row, nearest = batch.take(lengths), np.full(len(points), np.inf)
        for _ in range(query.size - 1):
            products = (errors @ errors[row]) * (points @ points[row])
            nearest = np.minimum(nearest, lengths + lengths[row] - 2 * products)
            weights = np.where(batch.left & (nearest > _ROUNDING), nearest, 0)
            if weights.any():
                drawn = query.rng.choice(len(weights), 1, p=weights / weights.sum())
                row = batch.take(weights[drawn], drawn)
            else:
                row = batch.take(weights)
        return batch.picks()
