"""What every installed strategy must do. A new one is picked up by its name."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from bical.errors import BicalError
from bical.strategies import kinds, strategy_class
from bical.strategies.badge import BADGE
from bical.strategies.novelty import Novelty
from bical.strategies.query import acquire
from tests.strategies.world import make_world


def reads_outputs(needs):
    """Whether it is given what the generator writes or predicts."""
    writing = needs.generating or needs.dropout_passes or needs.log_probabilities
    return writing or needs.finding_probabilities


@pytest.fixture(params=sorted(kinds()))
def strategy(request):
    return strategy_class(request.param)()


def test_is_a_frozen_dataclass_with_a_version(strategy):
    assert dataclasses.is_dataclass(strategy) and strategy.__dataclass_params__.frozen
    assert strategy.version >= 1


@pytest.mark.parametrize("collapsed", [False, True])
@pytest.mark.parametrize("size", [1, 7, 45])
def test_picks_exactly_that_many_distinct_unlabelled_ids(strategy, size, collapsed):
    world = make_world(collapsed=collapsed)
    picks = strategy.select(world.query(strategy, size))
    assert len(picks) == picks["id"].nunique() == size
    assert set(picks["id"]) <= set(world.ids) - set(world.labelled)
    assert np.isfinite(picks["score"]).all()


@pytest.mark.parametrize("collapsed", [False, True])
def test_the_seed_decides_and_row_order_does_not(strategy, collapsed):
    world = make_world(collapsed=collapsed)
    shuffled = np.random.default_rng(1).permutation(len(world.ids))
    first, second = (acquire(strategy, world.query(strategy, 9, 3, o)) for o in (None, shuffled))
    pd.testing.assert_frame_equal(first, second, atol=2e-6)


def test_ties_are_broken_by_the_seed(strategy):
    world = make_world(collapsed=True)
    first, second = (acquire(strategy, world.query(strategy, 9, seed)) for seed in (0, 1))
    if reads_outputs(strategy.needs) and not isinstance(strategy, Novelty):  # Its images differ.
        # A random draw is no tie.
        drawn = isinstance(strategy, BADGE) | (first.get("reason") == "random")
        assert (first["tie"] | drawn).all()
    if first["score"].nunique() == 1:
        assert set(first["id"]) != set(second["id"])
    else:
        assert not first["tie"].all()


def test_fewer_studies_than_neighbours_and_duplicate_images(strategy):
    world = make_world(studies=4, labelled=1)
    world.images[:] = world.images[0]
    picks = acquire(strategy, world.query(strategy, 3))
    assert set(picks["id"]) == set(world.ids) - set(world.labelled)


def test_picks_with_nothing_labelled_unless_it_says_that_it_cannot(strategy):
    world = make_world(labelled=int(strategy.needs.labelled))
    assert len(acquire(strategy, world.query(strategy, 5))) == 5


def test_nan_is_an_error(strategy):
    world = make_world()
    world.texts[:30] = world.log_probability[:30] = world.logits[:30] = np.nan
    world.probabilities[:30] = np.nan
    if reads_outputs(strategy.needs):
        with pytest.raises(BicalError, match="NaN"):
            acquire(strategy, world.query(strategy, 5))
    else:
        assert len(acquire(strategy, world.query(strategy, 5))) == 5


@pytest.mark.parametrize("fault", ["labelled", "repeated", "positions", "short"])
def test_the_loop_refuses_picks_that_break_the_contract(fault):
    class Careless:
        needs = strategy_class("random").needs

        def select(self, query):
            ids = {
                "labelled": query.labelled[:3],
                "repeated": query.candidates[[0, 0, 1]],
                "positions": [0, 1, 2],
                "short": query.candidates[:2],
            }[fault]
            return pd.DataFrame({"id": ids, "score": 1.0})

    with pytest.raises(BicalError, match="Careless must return 3 distinct candidates"):
        acquire(Careless(), make_world().query(Careless(), 3))
