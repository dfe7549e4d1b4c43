"""BLEUVar against nltk's sentence BLEU, and on reports that are too short for it."""

import math
from itertools import permutations
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from bical.strategies import Query, bleuvar


def select(reports, size=1):
    """The picks and every score, from a list of passes for each study."""
    rows = [(row, n, text) for row, texts in enumerate(reports) for n, text in enumerate(texts)]
    passes = pd.DataFrame(rows, columns=["id", "pass", "generated"]).set_index("id")
    query = Query(
        np.arange(len(reports)),
        np.array([]),
        size,
        np.random.default_rng(0),
        dropout_passes=passes.assign(log_probability=-1.0).sample(frac=1, random_state=0),
    )
    return bleuvar.BLEUVar(len(reports[0])).select(query), list(query.scores["score"])


@pytest.mark.parametrize("block", [17, 20_000])
def test_is_the_mean_over_ordered_pairs(monkeypatch, block):
    monkeypatch.setattr(bleuvar, "_PAIRS", block)
    rng, smoothing = np.random.default_rng(0), SmoothingFunction().method2
    texts = [" ".join(rng.choice(list("abcd"), rng.integers(4, 15))) for _ in range(15)]
    reports = rng.choice([*texts, "w x y z"], (20, 4)).tolist()
    expected = [
        fmean(
            (1 - sentence_bleu([a.split()], b.split(), smoothing_function=smoothing)) ** 2
            for a, b in permutations(passes, 2)
        )
        for passes in reports
    ]
    assert select(reports)[1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("first", "second", "bleus"),
    [
        ("", "", [1]),
        ("", " ", [1]),
        ("", "normal", [0]),
        ("normal", "normal", [1]),
        ("normal", "edema", [0]),
        ("No effusion.", "no effusion .", [1]),
        ("mild edema", "edema", [(1 / 2 * 1 / 2) ** 0.25, math.exp(-1)]),
    ],
)
def test_short_reports(first, second, bleus):
    assert select([[first, second]])[1] == pytest.approx([fmean((1 - b) ** 2 for b in bleus)])


def test_picks_the_study_whose_report_changes_most():
    usual = "The lungs are clear."
    reports = [[usual] * 3 for _ in range(20)]
    reports[7] = [usual, "Large left effusion.", "There is a pneumothorax."]
    reports[3] = [usual, usual, "The lungs are clear today."]
    picks, _ = select(reports, 3)
    assert list(picks["id"][:2]) == [7, 3]
    assert list(picks["tie"]) == [False, False, True]


def test_each_distinct_pair_is_compared_once(monkeypatch):
    compared, bleu = [], bleuvar._bleu_both_ways

    def counted(texts, sides):
        compared.extend("".join(sorted(texts[side] for side in pair)) for pair in sides.T)
        return bleu(texts, sides)

    monkeypatch.setattr(bleuvar, "_bleu_both_ways", counted)
    select([["a", "b", "a"], ["b", "a", "c"]] * 10)
    assert sorted(compared) == ["aa", "ab", "ac", "bc"]
