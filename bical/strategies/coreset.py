"""Core-set selection by greedy k-centre (Sener and Savarese 2018).

Each pick is the image furthest from everything labelled or picked so far, so that no image is
left far from a label. The score is that distance, between the embeddings of `image_encoder`. With
nothing labelled, the first pick is random, and scores 2. The paper's refinement by integer
programming is left out.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.strategies.greedy import (
    GreedyPicks,
    ImageStrategy,
    closest_similarity,
    distance,
    image_vectors,
)
from bical.strategies.query import Query


@dataclass(frozen=True)
class CoreSet(ImageStrategy):
    version: ClassVar[int] = 1

    def select(self, query: Query) -> pd.DataFrame:
        batch, (points, labelled) = GreedyPicks(query), image_vectors(query)
        # With nothing labelled, all are as far away as unit vectors can be.
        closest = np.maximum(closest_similarity(points, labelled), -1)
        for _ in range(query.size):
            row = batch.take(distance(closest))
            closest = np.maximum(closest, points @ points[row])
        return batch.picks()
