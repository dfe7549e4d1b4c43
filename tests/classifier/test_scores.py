import numpy as np
import pytest
from sklearn.metrics import f1_score

from bical.classifier import scores
from bical.classifier.examples import Examples
from bical.classifier.labels import UNKNOWN, Label
from bical.classifier.scores import choose_review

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


def test_doubt_is_the_expected_loss_of_f1_and_puts_a_rare_miss_first():
    labels = (YES_NO, Label("rare", YES_NO.classes))
    targets = np.column_stack([np.arange(1000) < 200, np.arange(1000) < 20]).astype(int)
    training = Examples(labels, np.arange(1000), targets, *[np.arange(1000)] * 3)
    chances = np.array([[0.1, 1e-9], [1e-9, 0.1], [0.55, 1e-9], [0.9, 1e-9]])
    logits = np.log(np.stack([1 - chances, chances], axis=2)).reshape(4, 4)
    answers = scores.answer(logits, labels)
    review = choose_review(answers, 0.25, training)
    assert review.needed(answers).tolist() == [False, True, False, False]

    def f1_with(report):  # of a large set at F1 0.85, once this report has joined it
        true, said = np.array([200e3, 20e3]), chances[report] > 0.5
        return (
            2 * (0.85 * true + said * chances[report]) / (2 * true + said + chances[report])
        ).sum()

    losses = [(1.7 - f1_with(report)) * 2e6 for report in range(4)]
    np.testing.assert_allclose(review.doubt(answers), losses, rtol=1e-3)
    assert not choose_review(answers, 0, training).needed(answers).any()


def test_the_threshold_defers_its_share_and_that_raises_f1():
    logits, targets = overconfident(1)
    answers = scores.answer(logits, [YES_NO])
    review = choose_review(answers, 0.1)
    deferred = review.needed(answers)
    assert deferred.sum() == 400
    curve = scores.deferral_curve(answers, review.doubt(answers), targets, [YES_NO])
    curve = curve.set_index("deferred")
    expected = f1_score(targets[~deferred], answers.classes[~deferred])
    assert curve.loc[0.1, "kept"] == pytest.approx(expected)
    assert curve.loc[0, "kept"] < curve.loc[0.1, "kept"] < curve.loc[0.1, "reviewed"]
