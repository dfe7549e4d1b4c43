"""The strategies that cover the image space, against slow, literal versions and planted cases."""

import dataclasses
import math
from collections import Counter
from statistics import fmean

import numpy as np
import pandas as pd
import pytest

from bical.errors import BicalError
from bical.strategies import Query, Vectors, maxherding, strategy_class, typiclust
from bical.strategies.query import acquire

KINDS = ["coreset", "typiclust", "maxherding", "idds"]


def pick(kind, images, labelled, size, seed=0, candidates=None, **parameters):
    """Ids are row numbers, and the labelled studies are the first rows."""
    ids = np.arange(len(images))
    query = Query(
        ids[labelled:] if candidates is None else candidates,
        ids[:labelled],
        size,
        np.random.default_rng(seed),
        image_embeddings=Vectors.of(ids, images),
    )
    return acquire(strategy_class(kind)(**parameters), query)


def clustered(studies, seed=0):
    """Four clusters, and some images twice."""
    rng = np.random.default_rng(seed)
    images = rng.normal(size=(4, 6))[rng.integers(4, size=studies)]
    images += 0.5 * rng.normal(size=images.shape)
    images[-6:] = images[rng.integers(studies - 6, size=6)]
    return images


def planted(*sizes):
    """Tight clusters at right angles, one after another, and the cluster of each row."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(clusters), 8))
    return np.eye(8)[clusters] + 0.02 * noise, clusters


def unit(images):
    return (images / np.linalg.norm(images, axis=1, keepdims=True)).tolist()


def check_each_pick(picks, scores_before):
    """`scores_before(picked)` gives the score of each study that could be picked next."""
    ids = list(picks["id"])
    for n, (name, score, tie) in enumerate(picks[["id", "score", "tie"]].values):
        scores = scores_before(ids[:n])
        best = max(scores.values())
        assert scores[name] == pytest.approx(best, abs=1e-9)
        assert score == pytest.approx(best, rel=1e-5, abs=5e-6)
        yield tie, any(best - scores[other] < 1e-9 for other in scores if other not in ids)


def coreset(x, labelled, unlabelled):
    return min((math.dist(x, other) for other in labelled), default=2)


def idds(x, labelled, unlabelled, weight=0.667):
    def similarity(others):
        return fmean([sum(a * b for a, b in zip(x, y, strict=True)) for y in others] or [0])

    others = [other for other in unlabelled if other is not x]
    return weight * similarity(others) - (1 - weight) * similarity(labelled)


def coverage_gain(x, labelled, unlabelled, lengthscale=1):
    everything = np.array(labelled + unlabelled)

    def coverage(centres):
        apart = np.linalg.norm(everything[:, None] - np.reshape(centres, (-1, len(x))), axis=2)
        return np.exp(-((apart / lengthscale) ** 2)).max(axis=1, initial=0).sum()

    return coverage([*labelled, x]) - coverage(labelled)


@pytest.mark.parametrize(("labelled", "size"), [(0, 8), (9, 12), (14, 26)])
@pytest.mark.parametrize(
    ("kind", "formula", "parameters"),
    [
        ("coreset", coreset, {}),
        ("idds", idds, {}),
        ("idds", idds, {"weight": 0.2}),
        ("maxherding", coverage_gain, {}),
        ("maxherding", coverage_gain, {"lengthscale": 0.4}),
    ],
)
def test_each_pick_is_the_formulas_best(monkeypatch, kind, formula, parameters, labelled, size):
    monkeypatch.setattr(maxherding, "_TILE", 7)
    monkeypatch.setattr(maxherding, "_BLOCK", 3)
    images = clustered(40, size)
    points = unit(images)

    def scores_before(picked):
        known = [*range(labelled), *picked]
        rest = {row: x for row, x in enumerate(points) if row not in known}
        centres, others = [points[row] for row in known], list(rest.values())
        return {row: formula(x, centres, others, **parameters) for row, x in rest.items()}

    picks = pick(kind, images, labelled, size, **parameters)
    for marked, passed_over in check_each_pick(picks, scores_before):
        assert marked == passed_over


def test_maxherding_bounds_its_gains_from_above():
    points = np.array(unit(np.random.default_rng(0).normal(1, 0.3, (150, 2048))))
    points[100:] = points[0]
    coverage, rows = maxherding._Coverage(points, points[:5], 1.0), np.arange(150)
    for bounds in (coverage.all_bounds(), coverage.bounds(rows)):
        assert ((bounds - coverage.gains(rows)) > 0).all()
        assert bounds == pytest.approx(coverage.gains(rows), abs=0.01)


@pytest.mark.parametrize(
    ("studies", "labelled", "size", "parameters"),
    [
        (80, 0, 6, {}),
        (150, 45, 12, {}),
        (50, 6, 40, {"max_clusters": 9}),
        (290, 3, 3, {"max_clusters": 1, "k": 3}),
    ],
)
def test_typiclust_is_the_authors_procedure(monkeypatch, studies, labelled, size, parameters):
    found, cluster = [], typiclust.cluster

    def recorded(points, count, rng):
        assert count == min(labelled + size, parameters.get("max_clusters", 500))
        found.extend(cluster(points, count, rng))
        return np.array(found)

    monkeypatch.setattr(typiclust, "cluster", recorded)
    images = clustered(studies)
    picks, points = pick("typiclust", images, labelled, size, **parameters), unit(images)
    clusters = np.roll(found, labelled).tolist()
    sizes, labels = Counter(clusters), Counter(clusters[:labelled])
    assert list(picks["cluster"]) == [clusters[row] for row in picks["id"]]
    turns, claims = Counter(), []

    def claim(name):
        return turns[name], sizes[name] <= 5, labels[name], -sizes[name]

    def scores_before(picked):
        left = [row for row in range(labelled, studies) if row not in picked]
        name = picks["cluster"][len(picked)]
        claims.append(claim(name))
        assert claim(name) == min(claim(clusters[row]) for row in left)
        turns[name] += 1
        members = [row for row in left if clusters[row] == name]
        k = min(parameters.get("k", 20), len(members) // 2)

        def typicality(row):
            apart = sorted(math.dist(points[row], points[other]) for other in members)
            return 1 / (fmean(apart[1 : k + 1]) + 1e-5) if k else 0

        return {row: typicality(row) for row in members}

    ties = list(check_each_pick(picks, scores_before))
    waiting = {claim(clusters[row]) for row in set(range(labelled, studies)) - set(picks["id"])}
    for (marked, passed_over), own in zip(ties, claims, strict=True):
        assert marked == (passed_over or own in waiting)


def test_coreset_picks_the_outlier_and_then_the_cluster_without_a_label():
    images, clusters = planted(30, 20, 1)
    images[-1] = -images[0]
    assert list(clusters[pick("coreset", images, 3, 2)["id"]]) == [2, 1]


@pytest.mark.parametrize("kind", ["typiclust", "maxherding"])
def test_clusters_without_a_label_come_largest_first_and_the_outlier_not_at_all(kind):
    images, clusters = planted(40, 10, 30, 20, 1)
    images[-1] = images[-2] + 0.6 * images[-1]
    picks = pick(kind, images, 1, 3)
    assert list(clusters[picks["id"]]) == [2, 3, 1]


@pytest.mark.parametrize("kind", ["typiclust", "maxherding", "idds"])
def test_the_first_pick_of_all_is_the_middle_of_the_cluster(kind):
    images, _ = planted(40)
    images[17] = images.mean(axis=0)
    assert list(pick(kind, images, 0, 1)["id"]) == [17]


def test_typiclust_takes_small_clusters_last_but_before_a_second_pick_from_any():
    images, clusters = planted(30, 4, 2)
    assert list(clusters[pick("typiclust", images, 1, 4, max_clusters=3)["id"]]) == [0, 1, 2, 0]


def test_idds_picks_from_the_large_cluster_without_labels():
    images, clusters = planted(40, 30, 5, 1)
    assert clusters[pick("idds", images, 5, 1)["id"][0]] == 1


@pytest.mark.parametrize("kind", ["coreset", "maxherding"])
def test_a_copy_of_a_labelled_or_picked_image_comes_last(kind):
    images = np.tile(np.random.default_rng(0).normal(size=(8, 768)), (2, 1))
    picks = pick(kind, images, 2, 8)
    assert sorted(picks["id"][:6] % 8) == [2, 3, 4, 5, 6, 7]
    assert list(picks["score"][6:]) == [0, 0]


@pytest.mark.parametrize("kind", KINDS)
class TestEach:
    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("value", [0, 1])
    def test_the_seed_chooses_among_copies_of_one_image(self, kind, value):
        batches = [pick(kind, np.full((30, 7), value), 2, 4, seed) for seed in (0, 1)]
        assert all(picks["tie"].all() for picks in batches)
        assert set(batches[0]["id"]) != set(batches[1]["id"])

    def test_nothing_is_a_tie_when_all_are_taken(self, kind):
        assert not pick(kind, np.ones((9, 7)), 2, 7)["tie"].any()

    def test_repeats_exactly_in_any_row_order(self, kind):
        images, order = clustered(120), np.random.default_rng(0).permutation(np.arange(40, 120))
        first, second = (pick(kind, images, 40, 20, 5, rows) for rows in (None, order))
        pd.testing.assert_frame_equal(first, second, check_exact=True)

    def test_studies_outside_a_sample_of_candidates_count_for_nothing(self, kind):
        images = clustered(60)
        sampled = pick(kind, images, 5, 6, candidates=np.arange(5, 30))
        pd.testing.assert_frame_equal(sampled, pick(kind, images[:30], 5, 6))

    @pytest.mark.parametrize("row", [0, 19])
    def test_nan_in_an_embedding_is_an_error(self, kind, row):
        images = clustered(20)
        images[row, 2] = np.nan
        with pytest.raises(BicalError, match="1 of 20 image embeddings hold NaN"):
            pick(kind, images, 3, 2)

    def test_asks_for_its_own_encoder(self, kind):
        strategy = dataclasses.replace(strategy_class(kind)(), image_encoder="chess")
        assert strategy.needs.image_encoder == "chess" and not strategy.needs.generating
