"""The strategy `novelty`. What it shares with `findings` is tested there."""

import numpy as np
import pytest

from bical.strategies.novelty import Novelty
from bical.strategies.query import acquire
from tests.strategies.world import FINDINGS, make_world


def score_of(study, query, batch, sought):
    """Novelty is written in its dual form here: the variance of a Gaussian process."""
    known = query.image_embeddings[np.array([*query.labelled, *batch], object)].astype(float)
    point = query.image_embeddings[np.array([study], object)][0].astype(float)
    shared = known @ point
    novelty = point @ point - shared @ np.linalg.solve(known @ known.T + np.eye(len(known)), shared)
    chances = query.finding_probabilities[list(sought)]
    examples = (query.labelled_findings[list(sought)] == 1).sum() + chances.loc[batch].sum()
    return novelty * (1000 * chances.loc[study] / (examples + 2)).sum() ** 0.15


@pytest.mark.parametrize(("aim", "share", "drawn"), [((), 0, 0), (("Edema",), 0.25, 2)])
def test_equals_the_formula_applied_one_study_at_a_time(aim, share, drawn):
    strategy = Novelty(aim, share)
    query = make_world(studies=35).query(strategy, 8)
    picks = acquire(strategy, query)
    assert list(picks["reason"] == "random") == [True] * drawn + [False] * (8 - drawn)
    for number in range(drawn, 8):
        batch = list(picks["id"][:number])
        left = set(query.candidates) - set(batch)
        scores = {study: score_of(study, query, batch, aim or FINDINGS[1:]) for study in left}
        assert picks["id"][number] == max(scores, key=scores.get)
        assert picks["score"][number] == pytest.approx(max(scores.values()), abs=1e-5)


def test_a_batch_takes_one_of_each_group_of_copies_before_a_second():
    world = make_world(studies=40, labelled=1, collapsed=True)
    groups = np.arange(40) % 8
    world.images[:] = np.eye(16)[groups]
    group_of = dict(zip(world.ids, groups, strict=True))
    picks = acquire(Novelty(random_share=0), world.query(Novelty(), 7))
    assert {group_of[study] for study in [*picks["id"], *world.labelled]} == set(range(8))
