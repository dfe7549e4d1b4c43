"""The error rates of drafts, on simulated probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from bical.generator.composed.calibration import sigmoid
from bical.generator.composed.thresholds import NEVER, learn_thresholds, thresholds_of, upper_bound


def simulate(rng, count, skill=2.0, offset=-2.5):
    probabilities = sigmoid(skill * rng.normal(size=count) + offset)
    return probabilities, rng.random(count) < probabilities


def test_the_bound_is_clopper_and_pearsons():
    exact = binomtest(3, 40, alternative="less").proportion_ci(0.9).high
    assert upper_bound(np.array(3), np.array(40), 0.9) == pytest.approx(exact)


@pytest.mark.parametrize("count", [100, 1000])
@pytest.mark.parametrize("skewed", [False, True])
def test_at_most_a_tenth_of_cases_are_denied_however_the_labelled_were_picked(count, skewed):
    rng, missed = np.random.default_rng(0), []
    unseen, has = simulate(rng, 50_000)
    for _ in range(60):
        pool, present = simulate(rng, 5 * count)
        picked = np.arange(count)
        if skewed:  # A fifth at random, and then the likeliest.
            first = count // 5
            picked = np.r_[:first, first + np.argsort(-pool[first:])[: count - first]]
        learnt = learn_thresholds(pool[picked], present[picked], pool)
        missed.append((unseen[has] < learnt.deny_below).mean())
    assert np.mean(missed) <= 0.1
    assert count < 1000 or np.mean(missed) > 0.03


def test_a_critical_finding_needs_far_more_cases_to_be_denied():
    rng = np.random.default_rng(0)
    some, many = simulate(rng, 500), simulate(rng, 5000)
    assert learn_thresholds(*some, some[0]).deny_below > 0
    assert learn_thresholds(*some, some[0], critical=True).deny_below == 0
    strict = learn_thresholds(*many, many[0], critical=True)
    assert 0 < strict.denied_wrongly < 0.02 * strict.positives


def test_probabilities_that_know_nothing_allow_nothing():
    rng = np.random.default_rng(0)
    probabilities, present = simulate(rng, 1000)
    learnt = learn_thresholds(rng.permutation(probabilities), present, probabilities)
    assert (learnt.suggest_from, learnt.state_from, learnt.deny_below) == (NEVER, NEVER, 0)


def test_a_finding_is_stated_only_if_its_statements_were_mostly_right():
    rng = np.random.default_rng(0)
    probabilities, present = simulate(rng, 1000)
    assert learn_thresholds(probabilities, present, probabilities).state_from < 0.6
    too_sure = learn_thresholds(probabilities, present & (rng.random(1000) < 0.4), probabilities)
    assert (too_sure.suggest_from < 1, too_sure.state_from) == (True, NEVER)
    assert learn_thresholds(probabilities[:40], present[:40], probabilities).state_from == NEVER


def test_no_finding_has_the_thresholds_of_any_abnormality():
    abnormal, present = simulate(np.random.default_rng(0), 1000, offset=0)
    labels, normal = pd.DataFrame({"No Finding": 1.0 * ~present}), 1 - abnormal[:, None]
    learnt = thresholds_of(labels, normal, normal)["No Finding"]
    assert (learnt.positives, learnt.state_from) == (present.sum(), NEVER)
    assert learnt.deny_below == pytest.approx(0.13)
