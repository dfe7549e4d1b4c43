"""In-domain diversity sampling (Tsvigun et al. 2022), applied to images.

A study is worth a label when it is like the unlabelled images and unlike the labelled ones. The
score is `weight` × its mean cosine similarity to the other candidates − (1 − `weight`) × that to
the labelled studies. Each pick counts as labelled for the next.

One pick moves those means very little, so a batch can hold near-duplicates. The authors' code
(https://github.com/AIRI-Institute/al_ats) embeds documents, and first merges exact copies.
"""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from bical.compute.options import option
from bical.strategies.greedy import GreedyPicks, ImageStrategy, image_vectors
from bical.strategies.query import Query


@dataclass(frozen=True)
class IDDS(ImageStrategy):
    weight: float = option(0.667, "The weight of similarity to unlabelled images.", ge=0, le=1)

    version: ClassVar[int] = 1

    def select(self, query: Query) -> pd.DataFrame:
        batch, (points, labelled) = GreedyPicks(query), image_vectors(query)
        # A sum of dot products is one dot product with the sum. Each study omits itself.
        to_others = points @ points.sum(axis=0) - points.any(axis=1)
        to_labelled = points @ labelled.sum(axis=0)
        for picked in range(query.size):
            like = to_others / max(len(points) - picked - 1, 1)
            known = to_labelled / max(len(labelled) + picked, 1)
            row = batch.take(self.weight * like - (1 - self.weight) * known)
            similarity = points @ points[row]
            to_others -= similarity
            to_labelled += similarity
        return batch.picks()
