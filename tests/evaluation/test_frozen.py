import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from benchmarks.evaluation_coverage import WORLDS, World, coverage, false_alarms
from bical.errors import BicalError
from bical.evaluation.frozen import ANY, compare_models, measure
from bical.evaluation.frozen_findings import match_findings
from bical.evaluation.monitor import find_shifts
from bical.evaluation.subgroups import find_gaps, groups_of
from bical.evaluation.worklist import set_aside

TRUTH, PROBABILITY, SUGGESTED = (f"{k}: {ANY}" for k in ("truth", "probability", "suggested"))


def draw(seed=0, **world):
    return World(**world).draw(np.random.default_rng(seed))


@pytest.mark.parametrize("enriched", [False, True])
def test_the_values_are_scikit_learns(enriched):
    table = draw(enriched=enriched, more_studies=1).round({PROBABILITY: 2})  # with ties
    truth, flagged, weights = table[TRUTH], table[SUGGESTED], {"sample_weight": table["weight"]}
    expected = {
        "auc": metrics.roc_auc_score(truth, table[PROBABILITY], **weights),
        "brier": metrics.brier_score_loss(truth, table[PROBABILITY], **weights),
        "sensitivity": metrics.recall_score(truth, flagged, **weights),
        "specificity": metrics.recall_score(~truth, ~flagged, **weights),
        "ppv": metrics.precision_score(truth, flagged, **weights),
        "npv": metrics.precision_score(~truth, ~flagged, **weights),
    }
    found = measure(table).set_index("metric")
    assert found["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert set(found["positives"]) == {truth.sum()}


@pytest.mark.parametrize(("found", "cases"), [(0, 1), (0, 7), (3, 7), (7, 7), (180, 200)])
def test_intervals_are_scipys_exact_ones_and_copies_of_a_study_add_nothing(found, cases):
    table = draw()[:cases].assign(**{TRUTH: True, f"stated: {ANY}": False})
    table[SUGGESTED] = np.arange(cases) < found
    for copies in (1, 3):
        row = measure(pd.concat([table] * copies)).set_index("metric").loc["sensitivity"]
        assert (row["low"], row["high"]) == pytest.approx(binomtest(found, cases).proportion_ci())


@pytest.mark.parametrize("name", ["repeated patients", "enriched", "all three"])
def test_intervals_and_the_set_aside_bound_hold(name):
    assert min(coverage(WORLDS[name], 150).values()) >= 0.93


def test_chance_seldom_makes_a_shift_a_gap_or_a_better_model():
    assert max(false_alarms(WORLDS["repeated patients"], 40).values()) <= 0.05


def test_real_shifts_gaps_and_better_models_are_found():
    good, poor = draw(separation=2), draw(1, separation=0.3)
    assert any("AUC went from" in shift for shift in find_shifts(good, poor))
    assert not any("AUC" in shift for shift in find_shifts(poor, good))
    assert "images have shifted" in find_shifts(good, good.assign(doubted=good.index < 80))[0]

    both = pd.concat([good, poor.assign(patient=poor["patient"] + 1000)], ignore_index=True)
    groups = {"by: view": ["PA"] * 400 + ["AP"] * 400, "by: sex": ["F", "M"] * 400}
    real = find_gaps(both.assign(**groups)).query("real and metric == 'auc'")
    assert real[["group", "against"]].to_numpy().tolist() == [["AP", "PA"]]

    noise = np.random.default_rng(0).uniform(0.3, 1, 400)
    worse = good.assign(**{PROBABILITY: good[PROBABILITY] * noise**3})
    assert compare_models(good, worse).query("clear and value > 0")["metric"].tolist() == ["auc"]


def test_nothing_is_set_aside_without_enough_cases_or_while_in_doubt():
    table = draw(separation=4)
    cases, normal = table[table[TRUTH]], table[~table[TRUTH]]
    assert set_aside(pd.concat([cases[:59], normal]), 0.05).normal.value > 0.5
    assert set_aside(pd.concat([cases[:58], normal]), 0.05).threshold == 0
    assert set_aside(table.assign(doubted=True), 0.05).threshold == 0


def test_findings_are_matched_across_lists():
    chexpert = ["No Finding", "Lung Lesion", "Pleural Effusion", "Edema", "Fracture"]
    nih = ["edema", "Effusion", "Mass", "Nodule", "Hernia"]
    matching = match_findings(chexpert, nih)
    expected = {"Lung Lesion": ("Mass", "Nodule"), "Pleural Effusion": ("Effusion",)}
    assert {m.name: m.data for m in matching.matches} == expected | {"Edema": ("edema",)}
    assert (matching.untested, matching.unknown) == (["Fracture"], ["Hernia"])
    assert match_findings(nih, chexpert).matches[-1].name == "Mass or Nodule"

    given = match_findings(chexpert, nih, ["lung lesion=Mass", "Edema="])
    assert (given.matches[0].data, given.untested) == (("Mass",), ["Fracture", "Edema"])
    with pytest.raises(BicalError, match="model's findings come first"):
        match_findings(chexpert, nih, ["Mass=Lung Lesion"])


def test_groups():
    studies = pd.DataFrame({"age": [17.9, 18, 80, np.nan, 414], "sex": ["", "", "", "F", ""]})
    cells = pd.DataFrame({"Patient Gender": ["male", "M ", "Female", "", ""]})
    ages = ["under 18", "18 to 39", "80 and over", "unknown", "unknown"]
    assert list(groups_of("Age", studies, cells)) == ages
    assert list(groups_of("sex", studies, cells)) == ["M", "M", "F", "F", "unknown"]
    many = pd.DataFrame({"bmi": map(str, range(20, 40)), "ward": [f"w{n}" for n in range(20)]})
    assert list(groups_of("bmi", many, many).unique())[:2] == ["20 to 24", "25 to 29"]
    assert list(groups_of("ward", many, many)).count("all others") == 8
    with pytest.raises(BicalError, match="no column 'site'"):
        groups_of("site", studies, cells)
