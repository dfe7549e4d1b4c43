import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bical.evaluation.intervals import patient_weights
from bical.metrics.auc import auc_metrics


def test_equals_scikit_learn_in_every_bootstrap_sample_with_ties():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.choice([1, 0, -1, np.nan], (80, 2)), columns=["Edema", "Fracture"])
    probabilities = (truth.eq(1) * 0.3 + rng.random((80, 2)) * 0.7).round(1)
    weights = patient_weights([str(row // 2) for row in range(80)], rng, 5)
    found = auc_metrics(truth, probabilities[["Fracture", "Edema"]], "positive", weights)
    expected = [
        [roc_auc_score(truth[name] == 1, probabilities[name], sample_weight=row) for row in weights]
        for name in truth
    ]
    assert found["finding_edema_auc"] == pytest.approx(expected[0])
    assert found["clinical_macro_auc"] == pytest.approx(np.mean(expected, axis=0))


def test_only_findings_with_probabilities_and_both_classes_have_one():
    truth = pd.DataFrame({"Edema": [1, 0], "Fracture": [0, 0], "Mass": [1, 0], "Tube": [0, 1]})
    probabilities = pd.DataFrame({"Edema": [0.9, 0.1], "Fracture": 0.5, "Mass": 0.0})
    without_the_positive = [0, 2]
    found = auc_metrics(truth, probabilities, "positive", np.array([[1, 1], without_the_positive]))
    assert {name: values.tolist() for name, values in found.items()} == {
        "clinical_macro_auc": [0.75, 0.75],
        "finding_edema_auc": [1, 1],
        "finding_mass_auc": [0.5, 0.5],
    }
    assert auc_metrics(truth, pd.DataFrame(), "positive", np.ones((1, 2))) == {}
