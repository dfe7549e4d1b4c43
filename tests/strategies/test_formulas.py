"""Each strategy against a slow, literal version of its paper's formula."""

import math
import statistics

import numpy as np
import pytest

from bical.errors import BicalError
from bical.strategies import strategy_class
from bical.strategies.bical import BiCAL, select_bical
from tests.strategies.world import make_world


def distance(a, b):
    return 1 - sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def algorithm_1(images, texts, pool, b, k, c):
    s_close, s_far = {}, {}
    for i in pool:
        others = [j for j in range(len(images)) if j != i]
        others.sort(key=lambda j: distance(images[i], images[j]))
        s_close[i] = sum(distance(texts[i], texts[j]) for j in others[:k]) / k
        s_far[i] = sum(distance(texts[i], texts[j]) for j in others[-k:]) / k
    q1 = sorted(pool, key=lambda i: -s_close[i])[: round(b * c)]
    q2 = sorted((i for i in pool if i not in q1), key=lambda i: s_far[i])[: b - len(q1)]
    return q1 + q2, s_close, s_far


@pytest.mark.parametrize(
    ("studies", "b", "k", "c"),
    [
        (60, 10, 10, 0.5),
        (60, 7, 3, 0.25),
        (40, 25, 2, 0.5),
        (30, 9, 29, 0.75),
        (300, 20, 5, 0),
        (50, 8, 4, 1),
    ],
)
def test_bical_is_algorithm_1(studies, b, k, c):
    world = make_world(studies, 12, seed=studies + b)
    known = np.isin(world.ids, world.labelled)
    pool = np.flatnonzero(~known).tolist()
    rows, s_close, s_far = algorithm_1(world.images.tolist(), world.texts.tolist(), pool, b, k, c)

    strategy = BiCAL(c, k)
    query = world.query(strategy, b)
    assert list(strategy.select(query)["id"]) == list(world.ids[rows])
    assert query.scores["s_close"] == pytest.approx([s_close[i] for i in pool], abs=1e-6)
    assert query.scores["s_far"] == pytest.approx([s_far[i] for i in pool], abs=1e-6)

    own = select_bical(world.images, world.texts, b, labelled=np.flatnonzero(known), c=c, k=k)
    assert list(own["id"]) == rows
    expected = [(s_close if n < round(b * c) else s_far)[row] for n, row in enumerate(rows)]
    assert list(own["score"]) == pytest.approx(expected, abs=1e-6)


def test_a_study_that_leads_both_halves_is_picked_once():
    images = np.array([[1, 0.0], [1, 0.1], [1, 0.2], [-1, 0.0], [-1, 0.1]])
    texts = np.array([[0, 1.0], [1, 0], [1, 0], [0, 1], [1, 0.1]])
    assert select_bical(images, texts, 4, k=1)["id"].nunique() == 4


@pytest.mark.parametrize(
    "wrong",
    [{"c": 2}, {"labelled": [99]}, {"labelled": [True] * 5}, {"text_embeddings": np.ones((4, 2))}],
)
def test_select_bical_names_bad_arguments(wrong):
    arguments = {"image_embeddings": np.eye(5), "text_embeddings": np.eye(5), "size": 2}
    with pytest.raises(BicalError):
        select_bical(**arguments | wrong)


def nsp(world, row):
    return 1 - math.exp(world.log_probability[row, 0])


def ensp(world, row):
    return 1 - statistics.mean(map(math.exp, world.log_probability[row, 1:]))


def ensv(world, row):
    return statistics.pvariance([math.exp(value) for value in world.log_probability[row, 1:]])


def cal(world, row):
    labelled = [n for n, name in enumerate(world.ids) if name in world.labelled]
    labelled.sort(key=lambda n: distance(world.images[row], world.images[n]))
    divergences = []
    for neighbour in world.ids[labelled[:10]]:
        own, candidate = world.distributions([neighbour, world.ids[row]], neighbour)
        per_token = [
            sum(math.exp(p) * (p - q) for p, q in zip(ps, qs, strict=True))
            for ps, qs in zip(own, candidate, strict=True)
        ]
        divergences.append(statistics.mean(per_token))
    return statistics.mean(divergences)


@pytest.mark.parametrize("formula", [nsp, ensp, ensv, cal])
def test_baseline_is_its_formula(formula):
    world, strategy = make_world(), strategy_class(formula.__name__)()
    expected = {
        name: formula(world, row)
        for row, name in enumerate(world.ids)
        if name not in world.labelled
    }
    picks = strategy.select(world.query(strategy, 30))
    assert list(picks["id"]) == sorted(expected, key=expected.get, reverse=True)[:30]
    assert list(picks["score"]) == pytest.approx([expected[name] for name in picks["id"]], abs=1e-6)
    assert not picks["tie"].any()


def test_random_is_uniform():
    world, strategy = make_world(12, 2), strategy_class("random")()
    picks = [
        name
        for seed in range(400)
        for name in strategy.select(world.query(strategy, 5, seed))["id"]
    ]
    counts = np.unique(picks, return_counts=True)[1]
    assert len(counts) == 10 and counts.min() > 165 and counts.max() < 235
