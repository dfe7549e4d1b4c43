import numpy as np
import pytest

from bical.evaluation.forecast import COVERAGE, LUCK, forecast, forecast_gain


def exact(scores):
    """A curve with no error from the test sample."""
    return {labels: np.full(11, score) for labels, score in scores.items()}


def test_each_doubling_adds_what_the_earlier_ones_did():
    curve = exact({50: 0.10, 100: 0.13, 200: 0.16})
    assert forecast_gain(curve, 200).expected == pytest.approx(0.03)
    assert forecast_gain(curve, 600).expected == pytest.approx(0.06)
    assert forecast_gain(curve, 200).high == pytest.approx(0.03 + 1.2816 * LUCK, abs=1e-5)


def test_the_next_batch_and_a_doubling_stand_beside_their_cost():
    curves = [exact({50: 0.1, 100: 0.1 + step, 200: 0.1 + 2 * step}) for step in (0.02, 0.04)]
    rows = forecast(curves, 40, minutes=3)
    assert rows[["more", "hours"]].to_numpy().tolist() == [[40, 2], [200, 10]]
    assert rows["expected"].tolist() == pytest.approx([0.03 * np.log2(1.2), 0.03])


def test_an_early_rise_does_not_hide_a_plateau():
    curve = exact({25: 0.1, 50: 0.2, 200: 0.4, 400: 0.4, 800: 0.4})
    assert forecast_gain(curve, 800).expected == pytest.approx(0)


def test_an_erratic_curve_has_a_wider_range():
    smooth, erratic = (
        forecast_gain(exact({100: 0.2, 200: middle, 400: 0.3}), 100) for middle in (0.25, 0.35)
    )
    assert erratic.expected == pytest.approx(smooth.expected)
    assert erratic.high - erratic.low > 3 * (smooth.high - smooth.low)


def test_no_score_is_forecast_to_pass_one():
    gain = forecast_gain(exact({50: 0.5, 100: 0.75, 200: 0.95}), 200)
    assert gain.low < gain.expected == gain.high == pytest.approx(0.05)


def test_the_range_holds_its_coverage_where_its_assumptions_hold():
    rng, labels, held = np.random.default_rng(0), np.arange(100, 700, 100), []
    for _ in range(1000):
        observed = 0.03 * np.log2(labels) + rng.normal(0, 0.02, len(labels))
        resampled = observed[:, None] + rng.normal(0, 0.02, (len(labels), 100))
        curve = dict(zip(labels, np.column_stack([observed, resampled]), strict=True))
        gain = forecast_gain(curve, 600)
        held.append(gain.low <= 0.03 + rng.normal(0, LUCK) <= gain.high)
    assert np.mean(held) == pytest.approx(COVERAGE, abs=0.06)
