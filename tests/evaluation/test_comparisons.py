import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bical.evaluation.comparisons import compare, holm, paired_difference
from bical.evaluation.intervals import ALPHA, patient_weights
from bical.metrics.clinical import clinical_metrics, clinical_tally

PATIENTS, STUDIES_EACH = 100, 3


def simulate(experiments, seed_share, planted=0.0, strategies=1, seeds=3):
    """The share of experiments in which a difference is declared (if planted, in the first).

    A difference's estimate has variance 1: `seed_share` of it from seeds and the rest from test
    patients, whose studies all move together. `planted` is so in standard deviations.
    """
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(PATIENTS), STUDIES_EACH)
    weights = patient_weights(patient.astype(str), rng)
    weights /= weights.sum(axis=1, keepdims=True)
    declared = 0
    for _ in range(experiments):
        by_seed = rng.normal(0, np.sqrt(seed_share * seeds / 2), (1 + strategies, seeds, 1))
        spread = np.sqrt((1 - seed_share) * PATIENTS / 2)
        by_patient = rng.normal(0, spread, (1 + strategies, 1, PATIENTS))[..., patient]
        values = by_seed + by_patient @ weights.T
        values[1] += planted
        p = holm([paired_difference(arm - values[0]).p for arm in values[1:]])
        declared += (p[0] if planted else p.min()) < ALPHA
    share = declared / experiments
    print(f"{seeds=} {strategies=} {seed_share=} {planted=}: {share:.3f} of {experiments}")
    return share


@pytest.mark.parametrize("seed_share", [0, 0.1, 0.5, 0.9, 1])
def test_equally_good_strategies_are_seldom_told_apart(seed_share):
    # 5%, and two standard errors of the simulation.
    assert simulate(2000, seed_share) <= 0.06


def test_that_holds_across_seven_strategies():
    assert simulate(500, 0.5, strategies=7) <= 0.05


@pytest.mark.parametrize(("strategies", "seeds", "least"), [(1, 3, 0.8), (7, 3, 0.25), (7, 5, 0.7)])
def test_a_difference_of_five_standard_deviations_is_found(strategies, seeds, least):
    assert simulate(500, 0.5, planted=5, strategies=strategies, seeds=seeds) >= least


def test_the_level_holds_for_macro_f1_with_rare_findings():
    rng = np.random.default_rng(0)
    weights = patient_weights(np.arange(200).astype(str), rng, 200)
    findings, shares = list("abcd"), np.array([0.02, 0.05, 0.2, 0.4])
    declared = 0
    for _ in range(200):
        truth = rng.random((200, 4)) < shares
        values = []
        for _strategy in range(2):
            # A strategy gets the same patients right in every seed, up to that seed's skill.
            difficulty, guess = rng.random((200, 4)), rng.random((200, 4)) < shares
            for skill in rng.normal(0.5, 0.08, 3):
                sides = (truth, np.where(difficulty < skill, truth, guess))
                frames = (pd.DataFrame(side, columns=findings) for side in sides)
                total = weights @ clinical_tally(*frames, "positive", 0)
                values.append(clinical_metrics(total, findings, 0)["clinical_macro_f1"])
        declared += paired_difference(np.subtract(values[:3], values[3:])).p < ALPHA
    assert declared / 200 <= 0.05


def flat(*values):
    """One resampled value for each, with no noise from patients."""
    return np.repeat(np.array(values, float)[:, None], 5, axis=1)


def curve(*values):
    return dict(zip((100, 200, 400), flat(*values), strict=False))


def test_without_noise_from_patients_it_is_the_paired_t_test():
    found, test = paired_difference(flat(0.1, 0.3, 0.25)), stats.ttest_1samp([0.1, 0.3, 0.25], 0)
    assert (found.low, found.high) == pytest.approx(test.confidence_interval())
    assert found.p == pytest.approx(test.pvalue)


def test_identical_results_differ_by_nothing():
    assert vars(paired_difference(flat(0, 0, 0))) == {"mean": 0, "low": 0, "high": 0, "p": 1}


def test_one_seed_gives_no_interval():
    found = paired_difference(flat(0.9))
    assert found.mean == 0.9
    assert np.isnan([found.low, found.high, found.p]).all()


def test_a_patients_studies_are_resampled_together():
    weights = patient_weights(["a", "b", "a", "c"], np.random.default_rng(0))
    assert (weights[0] == 1).all()
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, 1:].sum(axis=1) == 3).all()
    assert weights[:, 0].std() > 0.5


def test_holm():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.9])
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def test_area_last_round_and_labels_needed():
    ours, theirs = ({0: side, 1: side} for side in (curve(0.1, 0.4, 0.5), curve(0.1, 0.2, 0.4)))
    found = compare(ours, theirs)
    assert found.area.mean == pytest.approx((100 * 0.1 + 200 * 0.15) / 300)
    assert found.last.mean == pytest.approx(0.1)
    assert (found.labels_to_match, found.baseline_labels_to_match) == (200, 400)
    assert compare(theirs, ours).labels_to_match is None
    assert compare(theirs, ours, lower_is_better=True).labels_to_match == 100


@pytest.mark.parametrize(
    ("rounds", "seeds", "budgets"),
    [
        ((3, 3, 1), (0, 1), (100, 200, 400)),
        ((3, 3, 2), (0, 1, 2), (100, 200)),
        ((3, 2, 1), (0, 1), (100, 200)),
        ((3, 1, 1), (0,), (100, 200, 400)),
    ],
)
def test_ragged_trials_are_compared_on_what_both_finished(rounds, seeds, budgets):
    ours = {seed: curve(*[0.5] * count) for seed, count in enumerate(rounds)}
    found = compare(ours, dict.fromkeys(range(4), curve(0.5, 0.4, 0.4)), shared={100})
    assert (found.seeds, found.budgets) == (seeds, budgets)


def test_a_shared_first_round_alone_compares_nothing():
    assert compare({0: curve(0.5)}, {0: curve(0.5, 0.6)}, shared={100}) is None


def test_the_labels_needed_have_a_range_that_widens_with_the_noise():
    def curves(means, noise):
        return {
            seed: {100 * n: np.full(3, mean + noise * seed) for n, mean in enumerate(means, 1)}
            for seed in (-1, 0, 1)
        }

    baseline, rising = curves([0.1, 0.2, 0.3, 0.35, 0.4], 0), [0.1, 0.3, 0.42, 0.5, 0.6]
    ranges = [compare(curves(rising, noise), baseline).labels_interval for noise in (0, 0.05, 0.1)]
    assert ranges == [(300, 300), (200, 500), (200, None)]
    assert compare(curves([0.1] * 5, 0.01), baseline).labels_interval == (None, None)
    falling = curves([-mean for mean in rising], 0.05), curves([0, 0, 0, 0, -0.4], 0)
    assert compare(*falling, lower_is_better=True).labels_interval == (200, 500)


@pytest.mark.parametrize("splits", [3, 10])
def test_repeated_splits_of_the_same_patients_seldom_give_a_false_win(splits):
    """Two strategies are equal over all patients, but each suits some patients better."""
    rng, patients, trials = np.random.default_rng(0), 300, 400
    weights, ours, naive = patient_weights(range(patients), rng, 200), 0, 0
    for _ in range(trials):
        advantage, differences = rng.normal(size=patients), []
        for _ in range(splits):
            scored = rng.choice(patients, patients // 4, replace=False)
            values = advantage[scored] + rng.normal(0, 0.5, len(scored)) + rng.normal(0, 0.03)
            differences.append(weights[:, scored] @ values / weights[:, scored].sum(axis=1))
        ours += paired_difference(np.array(differences)).p < ALPHA
        naive += stats.ttest_1samp(np.array(differences)[:, 0], 0).pvalue < ALPHA
    print(
        f"False wins with {splits} splits: {ours / trials:.1%}; by a t-test, {naive / trials:.1%}"
    )
    assert ours / trials <= ALPHA < naive / trials
