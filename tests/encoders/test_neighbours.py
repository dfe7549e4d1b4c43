import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_distances

from bical.encoders import neighbours
from bical.encoders.neighbours import cached_neighbours, nearest_and_furthest


@pytest.mark.parametrize("tile", [2, 128, 2048])
def test_equals_a_full_sort_across_tiles(monkeypatch, tile):
    monkeypatch.setattr(neighbours, "_TILE", tile)
    vectors = np.random.default_rng(0).normal(size=(min(tile * 5 + 1, 600), 12))
    order = np.argsort(cosine_distances(vectors), axis=1)
    nearest, furthest = nearest_and_furthest(vectors, 3)
    np.testing.assert_array_equal(nearest, order[:, 1:4])
    np.testing.assert_array_equal(furthest, order[:, :-4:-1])


def test_a_duplicate_is_a_neighbour_but_a_study_is_never_its_own(caplog):
    for side in nearest_and_furthest(np.ones((4, 3)), 10):
        assert [sorted(row) for row in side] == [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert "Using 3 neighbours, not 10" in caplog.text


def test_the_cache_is_keyed_by_the_vectors_and_k(monkeypatch):
    vectors, calls = np.random.default_rng(0).normal(size=(20, 4)), []
    monkeypatch.setattr(
        neighbours, "nearest_and_furthest", lambda *a: calls.append(a) or nearest_and_furthest(*a)
    )
    for points, k in ((vectors, 2), (vectors.copy(), 2), (vectors, 3), (vectors[::-1], 2)):
        np.testing.assert_array_equal(cached_neighbours(points, k), nearest_and_furthest(points, k))
    assert len(calls) == 3


def test_bical_on_20000_studies_holds_no_square_matrix():
    script = """
import numpy as np, resource, sys
from bical.strategies.bical import select_bical
def peak(): return resource.getrusage(0).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
vectors = np.random.default_rng(0).normal(size=(20_000, 8))
select_bical(vectors[:500], vectors[:500], 100)
before = peak()
select_bical(vectors, vectors, 100)
print(peak() - before)
"""
    grown = int(subprocess.check_output([sys.executable, "-c", script]))
    assert grown < 20_000**2 / 4  # a square of single bytes would be four times this
