"""Seek the images that the labelled ones explain least, and lean towards rare findings.

A study scores

    novelty × (its score in `findings`) ^ 0.15,    where    novelty = xᵀ (XᵀX + I)⁻¹ x.

`x` is the unit vector of the features that the findings model reads, and `X` has a row for each
study that is labelled or already in the batch. Novelty is the variance of a ridge regression's
prediction for the study, so taking the highest is greedy D-optimal design. It is 1
for an image that shares nothing with those rows, and each pick lowers it for similar images.

Novelty needs no example of a finding, so it works where the model cannot see one yet. `aim`,
`random_share` and the picks' columns are those of `findings`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bical.strategies.findings import Findings
from bical.strategies.greedy import GreedyPicks, blocks
from bical.strategies.query import Needs, Query

# Higher powers bought more examples, but ranked no better than random on a half abnormal pool.
_FINDINGS_POWER = 0.15


@dataclass(frozen=True)
class Novelty(Findings):
    version: ClassVar[int] = 1
    needs: ClassVar[Needs] = Needs(
        image_embeddings=True,
        image_encoder="generator",
        labelled=True,
        labelled_findings=True,
        finding_probabilities=True,
    )

    def _empty_batch(self, query: Query) -> GreedyPicks:
        return _NovelPicks(query)


class _NovelPicks(GreedyPicks):
    """A batch that weighs the scores that it is given by each candidate's novelty."""

    def __init__(self, query: Query) -> None:
        super().__init__(query)
        self._points = points = query.image_embeddings[self.ids]
        known = query.image_embeddings[np.sort(query.labelled)].astype(np.float64)
        self._inverse = np.linalg.inv(known.T @ known + np.eye(known.shape[1])).astype(np.float32)
        self._novelty = np.empty(len(points))
        for rows in blocks(len(points)):
            self._novelty[rows] = np.einsum("nd,nd->n", points[rows] @ self._inverse, points[rows])
        # A pick takes the outer product of its row here from the inverse (Sherman and Morrison).
        self._updates = np.zeros((query.size, points.shape[1]), np.float32)

    def take(self, scores: np.ndarray, rows: np.ndarray | None = None) -> int:
        novelty = self._novelty if rows is None else self._novelty[rows]
        earlier = self._updates[: len(self._rows)]
        row = super().take(novelty * scores**_FINDINGS_POWER, rows)
        point = self._points[row]
        update = self._updates[len(earlier)]
        update[:] = self._inverse @ point - (earlier @ point) @ earlier
        update /= np.sqrt(1 + self._novelty[row])
        self._novelty -= (self._points @ update) ** 2
        return row
