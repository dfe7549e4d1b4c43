import numpy as np
import pytest
from sklearn.metrics import f1_score

from bical.classifier import scores
from bical.classifier.labels import UNKNOWN, Label

YES_NO = Label("a", ("negative", "positive"))
THREE = Label("b", ("negative", "positive", "uncertain"))


def overconfident(factor, count=4000):
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 3, count)
    targets = (rng.random(count) < 1 / (1 + np.exp(-odds))).astype(int)[:, None]
    return np.column_stack([np.zeros(count), factor * odds]), targets


def test_macro_f1_is_scikit_learns_and_skips_unknown_answers():
    rng = np.random.default_rng(0)
    said, true = rng.integers(3, size=(2, 200, 1))
    assert scores.macro_f1(said, true, [THREE]) == pytest.approx(
        f1_score(true, said, average="macro")
    )
    said, true = rng.integers(2, size=(2, 200, 2))
    true[:50] = UNKNOWN
    expected = f1_score(true[50:], said[50:], average="macro")
    assert scores.macro_f1(said, true, [YES_NO, YES_NO]) == pytest.approx(expected)


def test_the_temperature_undoes_overconfidence():
    logits, targets = overconfident(3)
    temperature = scores.fit_temperature(logits, targets, [YES_NO])
    assert temperature == pytest.approx(3, rel=0.08)
    before, after = (
        scores.calibration_error(scores.answer(logits, [YES_NO], value), targets)
        for value in (1, temperature)
    )
    assert after < 0.02 and before > 0.08


def test_texts_without_an_error_do_not_sharpen_confidence():
    assert scores.fit_temperature(np.array([[0.0, 1], [1, 0]]), np.array([[1], [0]]), [YES_NO]) == 1


def test_the_threshold_defers_its_share_and_that_raises_f1():
    logits, targets = overconfident(1)
    answers = scores.answer(logits, [YES_NO])
    deferred = answers.confidence < scores.review_threshold(answers.confidence, 0.1)
    assert deferred.sum() == 400
    assert scores.review_threshold(answers.confidence, 0) == 0
    curve = scores.deferral_curve(answers, targets, [YES_NO]).set_index("deferred")
    expected = f1_score(targets[~deferred], answers.classes[~deferred])
    assert curve.loc[0.1, "kept"] == pytest.approx(expected)
    assert curve.loc[0, "kept"] < curve.loc[0.1, "kept"] < curve.loc[0.1, "reviewed"]
