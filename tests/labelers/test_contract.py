"""What every labeler must do. Add a new one to `labeler`."""

import re

import numpy as np
import pytest

from bical.labelers import can_read, label_reports, load_labeler
from bical.labelers.settings import BUILT_IN, LabelerSettings
from tests.classifier.conftest import encoder, table, trained  # noqa: F401 (fixtures)
from tests.labelers import test_chexbert, test_chexpert
from tests.labelers.test_chexbert import published  # noqa: F401
from tests.labelers.test_chexpert import checkout  # noqa: F401

REPORTS = [
    "No effusion.",
    'Mild cardiomegaly, "stable".\r\nSmall effusion\0 \U0001f642',
    "The lungs are clear. " * 300,
    "Mild edema.",
    "No effusion.",
]


@pytest.fixture(params=[*BUILT_IN, "classifier", "plug-in"])
def labeler(request, tmp_path):
    fixture = request.getfixturevalue
    match request.param:
        case "chexpert":
            return test_chexpert.load(fixture("checkout"))
        case "chexbert":
            return test_chexbert.load(fixture("published").state_dict(), tmp_path)
        case "classifier":
            return load_labeler(LabelerSettings(name=str(fixture("trained"))))
        case "plug-in":
            return load_labeler(LabelerSettings(name="tests.labelers.test_loading:Shouting"))
    return load_labeler(LabelerSettings(name=request.param))


def test_the_contract(labeler):
    findings = list(labeler.findings)
    assert re.fullmatch(r"[\w.+-]+", labeler.name + labeler.version)
    assert len(set(findings)) == len(findings) > 0
    assert label_reports(labeler, []).shape == (0, len(findings))

    labels = labeler.label(REPORTS)
    assert labels.shape == (len(REPORTS), len(findings))
    assert (np.isin(labels, [1, 0, -1]) | np.isnan(labels)).all()
    # A report's labels do not depend on its place, its batch or the cache.
    np.testing.assert_array_equal(labeler.label(REPORTS[3:0:-1]), labels[3:0:-1])
    for _ in range(2):
        np.testing.assert_array_equal(label_reports(labeler, REPORTS), labels)

    strict = label_reports(labeler, REPORTS, strict=True)
    others = strict.drop(columns="No Finding")
    assert strict["No Finding"].isin([0, 1]).all()
    assert not others[strict["No Finding"] == 1].isin([1, -1]).any(axis=None)

    unreadable = ["", " \n"] + ["Kein Pneumothorax."] * (labeler.name in BUILT_IN)
    assert not can_read(labeler, unreadable).any()
    assert label_reports(labeler, unreadable, strict=True).isna().all(axis=None)
