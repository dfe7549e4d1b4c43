import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bical.evaluation.template import TemplateComparison, compare_with_template
from bical.labelers.rules import RulesLabeler

HEART, FLUID = "There is cardiomegaly.", "There is a pleural effusion."
NORMAL = "The lungs are clear and the heart is normal in size."


def compare(references, generated, patients=None, **columns):
    outputs = pd.DataFrame({"generated": generated, **columns})
    patients = patients or [str(row) for row in range(len(references))]
    return compare_with_template(references, outputs, patients, RulesLabeler())


def test_a_text_is_its_own_draft():
    found = compare([HEART, FLUID, FLUID, NORMAL], [HEART, NORMAL, f"{HEART} No effusion.", FLUID])
    assert (found.real, found.stated, found.right, found.denied) == (3, 3, 1, 2)
    assert found.corrections == 4 and not found.better and not found.best_guess


def test_recorded_drafts_are_counted_in_place_of_the_best_guess():
    references, probability = [HEART, FLUID, f"{HEART} {FLUID}"], {"probability: Edema": 0.5}
    found = compare(
        references,
        ["There is edema."] * 3,
        stated=["Cardiomegaly", "", ""],
        denied=["Edema", "Edema; Pleural Effusion", ""],
        suggested=["", "Fracture", "Cardiomegaly; Pleural Effusion"],
        **probability,
    )
    assert (found.real, found.stated, found.right, found.denied) == (4, 1, 1, 1)
    assert (found.suggested, found.suggested_right, found.corrections) == (3, 2, 3)
    assert not found.best_guess
    assert "best-guess reports need 0" in compare(references, references, **probability).reason


def test_a_model_that_was_never_scored_is_not_better():
    assert compare([], []) == TemplateComparison() and not TemplateComparison().better


@pytest.mark.parametrize(("right", "wrong"), [(5, 0), (6, 0), (8, 1), (9, 2), (15, 6), (17, 6)])
def test_it_agrees_with_the_exact_sign_test(right, wrong):
    references = [HEART] * right + [NORMAL] * (wrong + 30)
    found = compare(references, [HEART] * (right + wrong) + [NORMAL] * 30)
    assert found.better == (stats.binomtest(right, right + wrong).pvalue < 0.05)


def test_one_patients_many_studies_count_as_one_patient():
    reports = [HEART] * 10 + [NORMAL] * 10
    assert compare(reports, reports).better
    found = compare(reports, reports, patients=["a"] * 10 + list("bcdefghijk"))
    assert not found.better and "could be chance" in found.reason


def test_the_same_text_for_every_study_is_not_better_even_where_it_saves_corrections():
    found = compare([HEART] * 27 + [NORMAL] * 3, [HEART] * 30)
    assert found.saved > found.margin and not found.better


def test_shuffled_is_the_mean_over_orders():
    references, generated = [HEART, FLUID, NORMAL, HEART], [HEART, HEART, FLUID, NORMAL]
    turns = [compare(references, np.roll(generated, n)).corrections for n in range(4)]
    assert compare(references, generated).shuffled == pytest.approx(np.mean(turns))
