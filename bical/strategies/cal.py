"""Contrastive active learning (Margatina et al. 2021), adapted to a generator.

A study is worth a label when the model treats it unlike its `k` nearest labelled images, which
`image_encoder` finds. A neighbour's report is fed to the decoder under both images. The score is
KL(neighbour ‖ candidate), averaged over the report's tokens and then over the neighbours.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bical.compute.options import option
from bical.compute.progress import track
from bical.strategies.query import Needs, Query


@dataclass(frozen=True)
class CAL:
    k: int = option(10, "How many nearest labelled images are compared.", ge=1, le=1000)
    image_encoder: str = option("generator", "The encoder that finds them.")

    version: ClassVar[int] = 1

    @property
    def needs(self) -> Needs:
        return Needs(
            image_embeddings=True,
            image_encoder=self.image_encoder,
            log_probabilities=True,
            labelled=True,
        )

    def select(self, query: Query) -> pd.DataFrame:
        from bical.encoders.neighbours import nearest_among

        images, labelled = query.image_embeddings, np.sort(query.labelled)
        nearest = nearest_among(images[query.candidates], images[labelled], self.k)
        total = np.zeros(len(query.candidates))
        # Going neighbour by neighbour computes each one's own distributions only once.
        for neighbour in track(np.unique(nearest), "Comparing with labelled studies"):
            rows = np.flatnonzero((nearest == neighbour).any(axis=1))
            study = labelled[neighbour]
            ids = [study, *query.candidates[rows]]
            total[rows] += _divergences(query.log_probabilities(ids, study))
        return query.pick_highest(total / nearest.shape[1])


def _divergences(distributions: Iterator[Any]) -> list[float]:
    """Return KL(first ‖ other) for each of the others, which are arrays or tensors.

    Tensors are reduced on their device, and only the one number for each is copied from it.
    """
    import torch

    own = next(distributions)
    library: Any = torch if isinstance(own, torch.Tensor) else np
    weights = library.exp(own) / len(own)
    sums = [(weights * (own - other)).sum(dtype=library.float64) for other in distributions]
    return list(library.stack(sums).tolist())
