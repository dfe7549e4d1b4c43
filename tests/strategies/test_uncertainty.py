"""Entropy, margin and BADGE against slow, literal versions of their papers."""

import itertools
import math

import numpy as np
import pytest
import torch

from bical.strategies import strategy_class
from tests.strategies.world import make_world


def label_sets(probabilities):
    """The probability of every set of labels, likeliest first."""
    answers = itertools.product(*[(p, 1 - p) for p in probabilities])
    return sorted(map(math.prod, answers), reverse=True)


def scores_and_probabilities(kind, world):
    strategy = strategy_class(kind)()
    picks = strategy.select(world.query(strategy, 45))
    rows = [list(world.ids).index(name) for name in picks["id"]]
    assert picks["score"].is_monotonic_decreasing
    return zip(picks["score"], world.probabilities[rows, 1:], strict=True)


def test_entropy_is_that_of_all_sets_of_labels():
    world = make_world()
    world.probabilities[:20, 1:3] = [0, 1]
    for score, probabilities in scores_and_probabilities("entropy", world):
        literal = -sum(p * math.log(p) for p in label_sets(probabilities) if p)
        assert score == pytest.approx(literal, abs=1e-6)


def test_margin_is_that_of_the_finding_which_parts_the_two_likeliest_sets():
    for score, probabilities in scores_and_probabilities("margin", make_world()):
        first, second = label_sets(probabilities)[:2]
        assert 1 - score == pytest.approx((first - second) / (first + second), abs=1e-6)


def gradient(embedding, probabilities):
    """Differentiate the loss of the predicted labels by the weights of a last layer."""
    weights = torch.zeros(len(probabilities), len(embedding), dtype=float, requires_grad=True)
    logits = weights @ torch.tensor(embedding, dtype=float) + torch.tensor(probabilities).logit()
    predicted = (logits > 0).double()
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, predicted, reduction="sum")
    return torch.autograd.grad(loss, weights)[0].flatten().numpy()


@pytest.mark.parametrize("seed", range(3))
def test_badge_is_k_means_plus_plus_on_the_gradients(seed):
    strategy, world = strategy_class("badge")(), make_world(seed=seed)
    query = world.query(strategy, 12, seed)
    ids, rng = np.sort(query.candidates), np.random.default_rng(seed)
    probabilities = query.finding_probabilities.loc[ids].to_numpy()[:, 1:]
    gradients = list(map(gradient, query.image_embeddings[ids], probabilities))

    rng.permutation(len(ids))  # The strategy first draws its order of ties.
    centres = [int(np.argmax([one @ one for one in gradients]))]
    while len(centres) < 12:
        squares = np.array(
            [min(((g - gradients[c]) ** 2).sum() for c in centres) for g in gradients]
        )
        centres.append(rng.choice(len(ids), p=squares / squares.sum()))
    assert list(strategy.select(query)["id"]) == list(ids[centres])
