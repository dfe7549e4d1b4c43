"""MaxHerding: greedy facility location (Bae, Noh and Sutherland 2024).

An image's coverage is the kernel exp(−‖a − b‖² / `lengthscale`²) between it and its closest
labelled image. Each pick is the one that adds most to the candidates' total coverage, and its
score is that gain. The kernel is that of the authors' code
(https://github.com/BorealisAI/uherding).

A gain can only shrink as the batch grows, so an old one is an upper bound. Only candidates whose
bound reaches the best gain are computed again (Minoux's lazy greedy algorithm), which gives the
same picks as computing them all.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.compute.options import option
from bical.compute.progress import track
from bical.strategies.greedy import (
    GreedyPicks,
    ImageStrategy,
    blocks,
    closest_similarity,
    image_vectors,
)
from bical.strategies.query import Query
from bical.strategies.ranking import rounded

_TILE = 1024
_BLOCK = 128
# This exceeds float32's largest error in a dot product of unit vectors.
_SLACK = 2e-5


@dataclass(frozen=True)
class MaxHerding(ImageStrategy):
    lengthscale: float = option(1.0, "The kernel's width, on unit vectors.", ge=0.05, le=10)

    version: ClassVar[int] = 1

    def select(self, query: Query) -> pd.DataFrame:
        batch = GreedyPicks(query)
        coverage = _Coverage(*image_vectors(query), self.lengthscale)
        bounds = coverage.all_bounds()
        for _ in track(range(query.size), "Picking"):
            rows = _leaders(coverage, bounds, batch.left)
            coverage.add(batch.take(bounds[rows], rows))
        return batch.picks()


class _Coverage:
    """How well each candidate is covered. Labelled images are left out, as they cannot gain.

    Exact gains are computed in float64. Upper bounds on them take half the time, in float32.
    """

    def __init__(self, points: np.ndarray, labelled: np.ndarray, lengthscale: float) -> None:
        self._points, self._rough = points, points.astype(np.float32)
        self._rate = 2 / lengthscale**2
        self._covered = self._kernel(closest_similarity(points, labelled))

    def add(self, row: int) -> None:
        self._covered = np.maximum(self._covered, self._kernel(self._points @ self._points[row]))

    def gains(self, rows: np.ndarray) -> np.ndarray:
        return _excess(self._kernel(self._points[rows] @ self._points.T), self._covered)

    def bounds(self, rows: np.ndarray) -> np.ndarray:
        kernel = self._kernel(self._rough[rows] @ self._rough.T, _SLACK)
        return _excess(kernel, self._covered.astype(np.float32))

    def all_bounds(self) -> np.ndarray:
        """The kernel is symmetric, so a tile serves both its rows and its columns."""
        bounds, covered = np.zeros(len(self._rough)), self._covered.astype(np.float32)
        tiles = list(blocks(len(bounds), _TILE))
        pairs = [(rows, columns) for n, rows in enumerate(tiles) for columns in tiles[n:]]
        for rows, columns in track(pairs, "Measuring coverage"):
            kernel = self._kernel(self._rough[rows] @ self._rough[columns].T, _SLACK)
            if rows != columns:
                bounds[columns] += _excess(kernel.T.copy("K"), covered[rows])
            bounds[rows] += _excess(kernel, covered[columns])
        return bounds

    def _kernel(self, similarity: np.ndarray, slack: float = 0) -> np.ndarray:
        """Turn dot products into kernel values, in place."""
        similarity -= 1 - slack
        similarity *= self._rate
        return np.exp(similarity, out=similarity)


def _excess(kernel: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Sum how far each row of `kernel` exceeds `covered`. This overwrites `kernel`."""
    kernel -= covered
    return np.maximum(kernel, 0, out=kernel).sum(axis=1)


def _leaders(coverage: _Coverage, bounds: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return rows that include all with the best gain, and make their `bounds` exact."""
    # A gain of zero cannot shrink.
    exact = left & (rounded(bounds) == 0)
    fresh = exact.copy()
    while True:
        best = rounded(bounds[exact]).max(initial=0)
        rows = np.flatnonzero(left & ~exact & (rounded(bounds) >= best))
        if not len(rows):
            return np.flatnonzero(exact)
        rows = rows[np.argsort(-bounds[rows], kind="stable")]
        if fresh[rows[0]]:
            rows = rows[fresh[rows]][: _BLOCK if exact.any() else 1]
            bounds[rows], exact[rows] = coverage.gains(rows), True
        else:
            rows = rows[~fresh[rows]][:_BLOCK]
            bounds[rows], fresh[rows] = coverage.bounds(rows), True
