"""TypiClust: typical images from clusters that lack labels (Hacohen, Dekel and Weinshall 2022).

k-means makes a cluster for each label that there will be after this round, up to `max_clusters`.
Clusters take turns, those with the fewest labels first and the largest of those first, and each
gives its most typical candidate. The score is typicality: 1 / the mean distance to the `k` nearest
of the cluster's other candidates.

Two things differ from the authors' code (https://github.com/avihu111/TypiClust). Distances are
Euclidean, not squared. Clusters of five or fewer go last instead of being dropped, so that a small
pool's batch does not all come from its few large clusters.
"""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.compute.options import option
from bical.strategies.greedy import GreedyPicks, ImageStrategy, blocks, distance, image_vectors
from bical.strategies.query import Query
from bical.strategies.ranking import highest, rounded

# These four values come from the authors' code.
_SMALL_CLUSTER = 5
_MOST_FOR_FULL_KMEANS = 50
_MINI_BATCH = 5000
_EPSILON = 1e-5


@dataclass(frozen=True)
class TypiClust(ImageStrategy):
    k: int = option(20, "Neighbours that typicality is measured on.", ge=1, le=1000)
    max_clusters: int = option(500, "The most clusters to make.", ge=1, le=10_000)

    version: ClassVar[int] = 1

    def select(self, query: Query) -> pd.DataFrame:
        batch, (points, labelled) = GreedyPicks(query), image_vectors(query)
        count = min(len(labelled) + query.size, self.max_clusters)
        clusters = cluster(np.concatenate([points, labelled]), count, query.rng)
        own, of_labelled = np.split(clusters, [len(points)])
        turns = _turns(own, of_labelled, query.size, query.rng)

        members = {name: np.flatnonzero(own == name) for name in turns["cluster"].unique()}
        nearest = {
            name: _nearest(points[members[name]], self.k + picks - 1)
            for name, picks in turns["cluster"].value_counts().items()
        }
        for name in turns["cluster"]:
            rows = members[name]
            batch.take(_typicality(*nearest[name], batch.left[rows], self.k), rows)
        picks = batch.picks()
        return picks.assign(tie=picks["tie"] | turns["tie"], cluster=turns["cluster"])


def cluster(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each point's cluster, numbered from 0."""
    from sklearn.cluster import KMeans, MiniBatchKMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    seed = int(rng.integers(2**32))
    if count <= _MOST_FOR_FULL_KMEANS:
        kmeans = KMeans(count, n_init=1, random_state=seed)
    else:
        kmeans = MiniBatchKMeans(count, n_init=1, batch_size=_MINI_BATCH, random_state=seed)
    # Threads add up their shares in the order that they finish, which would not repeat. The
    # warning is that duplicate images left some clusters empty.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return kmeans.fit_predict(points)


def _turns(
    own: np.ndarray, of_labelled: np.ndarray, size: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return the `cluster` of each pick, and `tie`: whether an equal cluster was left out.

    Clusters are visited in laps until they run out of candidates. Small ones go last in each lap.
    """
    labels = np.bincount(of_labelled, minlength=own.max() + 1)[own]
    sizes = np.bincount(own)[own] + labels
    lap = pd.Series(own).groupby(own).cumcount()
    claims = np.column_stack([lap, sizes <= _SMALL_CLUSTER, labels, -sizes])
    rank = np.unique(claims, axis=0, return_inverse=True)[1].ravel()
    turns = highest(np.arange(len(own)), -rank, size, rng)
    return turns.assign(cluster=own[turns["id"]])


def _nearest(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's k nearest others, nearest first, and the distances to them."""
    k = min(k, len(points) - 1)
    nearest, distances = np.empty((len(points), k), int), np.empty((len(points), k))
    for rows in blocks(len(points)):
        apart = distance(points[rows] @ points.T)
        np.fill_diagonal(apart[:, rows], np.inf)
        found = apart.argpartition(k, axis=1)[:, :k]
        order = np.take_along_axis(apart, found, 1).argsort(axis=1)
        nearest[rows] = np.take_along_axis(found, order, 1)
        distances[rows] = np.take_along_axis(apart, nearest[rows], 1)
    return nearest, distances


def _typicality(nearest: np.ndarray, distances: np.ndarray, left: np.ndarray, k: int) -> np.ndarray:
    """Measure typicality among the points `left`, on at most half of them. A lone point has 0."""
    k = min(k, left.sum() // 2)
    if not k:
        return np.zeros(len(left))
    counted = left[nearest] & (left[nearest].cumsum(axis=1) <= k)
    return 1 / (rounded((distances * counted).sum(axis=1) / k) + _EPSILON)
