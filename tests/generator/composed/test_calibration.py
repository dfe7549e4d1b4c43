import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from bical.generator.composed.calibration import fit_logistic, safe_risk, sigmoid, thresholds
from bical.generator.ridge import blocks_of, ridge, ridge_in_blocks


@pytest.mark.parametrize("groups", [np.arange(12), np.array([3, 0, 3, 1, 1, 3, 2, 4, 5, 6, 0, 7])])
def test_held_out_scores_equal_refitting_without_each_group(groups):
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(12, 30)), rng.normal(size=(12, 2))
    held_out = ridge(points @ points.T, targets, 0.7, groups=groups)[1]
    with_constant = np.c_[points, np.ones(12)]
    for row in range(12):
        rest = groups != groups[row]
        slow = Ridge(0.7, fit_intercept=False).fit(with_constant[rest], targets[rest])
        assert held_out[row] == pytest.approx(slow.predict(with_constant[[row]])[0])


def test_with_many_labels_platt_scaling_is_logistic_regression():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 1))
    present = rng.random(scores.shape) < sigmoid(1.7 * scores - 3)
    weights = np.where(present[:, 0], 0.5, 1.1)
    slow = LogisticRegression(C=1e6).fit(scores, present[:, 0], weights)
    slope, intercept = fit_logistic(scores, present, weights)
    assert [*slope, *intercept] == pytest.approx([*slow.coef_[0], *slow.intercept_], abs=0.02)


@pytest.mark.parametrize("present", [[0] * 9, [1] * 9, [1] * 4 + [0] * 5])
def test_a_higher_score_never_means_a_lower_probability(present):
    slope, intercept = fit_logistic(
        np.linspace(-2, 2, 9)[:, None], np.array(present)[:, None], np.ones(9)
    )
    assert slope > 0 and np.isfinite(intercept)


def test_a_sure_predictor_names_its_positives_and_a_weak_one_is_held_back():
    sure = np.r_[np.full(100, 0.98), np.full(900, 0.002)]
    probabilities = np.c_[sure, np.linspace(0.06, 0.04, 1000)]
    named = [
        (probabilities >= thresholds(probabilities, beta, 1000)).sum(0) for beta in (0.5, 1, 2)
    ]
    assert [row[0] for row in named] == [100, 100, 100]
    assert [row[1] for row in named] == pytest.approx([37, 75, 150], abs=1)


def test_few_studies_cannot_show_that_misses_are_rare():
    risks = np.linspace(0, 1, 400)
    assert safe_risk(risks[:20], np.zeros(20, bool), 0.05) < 0
    assert 0.5 < safe_risk(risks, risks > 0.5, 0.05) < 0.53
    assert safe_risk(risks, np.arange(400) % 10 == 0, 0.05) < 0


def test_held_out_scores_of_blocks_equal_the_mean_of_models_that_never_saw_the_row():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(12, 30)).astype(np.float32), rng.normal(size=(12, 2))
    groups = np.arange(12) // 2
    blocks = blocks_of(groups, 5)
    assert [groups[rows].tolist() for rows in blocks] == [[0, 0, 3, 3], [1, 1, 4, 4], [2, 2, 5, 5]]
    fit = ridge_in_blocks(
        points.__getitem__, lambda rows: points[rows] @ points[rows].T, blocks, targets, 0.7, groups
    )
    with_constant = np.c_[points, np.ones(12)]
    for row in range(12):
        rests = [rows[groups[rows] != groups[row]] for rows in blocks]
        slow = [
            Ridge(0.7, fit_intercept=False)
            .fit(with_constant[rows], targets[rows])
            .predict(with_constant[[row]])[0]
            for rows in rests
        ]
        assert fit.held_out[row] == pytest.approx(np.mean(slow, 0), abs=1e-4)
