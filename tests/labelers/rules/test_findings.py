"""The wider list, and a site's own changes to its findings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bical.data.findings import FINDINGS
from bical.errors import BicalError
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler


def read(labeler, text):
    row = pd.Series(labeler.label([text])[0], labeler.findings)
    return row.dropna().to_dict()


@pytest.fixture
def site(tmp_path):
    def load(lines, wider=False):
        (tmp_path / "ours.yaml").write_text(lines)
        return RulesLabeler(tmp_path / "ours.yaml", wider)

    return load


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Emphysematous changes.", {"Emphysema": 1}),
        ("No emphysema or scoliosis.", {"Emphysema": 0, "Scoliosis": 0}),
        ("Extensive subcutaneous emphysema.", {}),
        ("Emphysema in the left chest wall.", {}),
        ("History: COPD. Findings: Over-inflated lungs.", {"Hyperinflation": 1}),
        ("Lung volumes are low.", {"Low Lung Volumes": 1}),
        ("Decreased left lung volume loss.", {}),
        ("Basal atelectasis or scarring.", {"Scarring": -1}),
        ("The aorta is tortuous and calcified.", {"Tortuous Aorta": 1, "Aortic Calcification": 1}),
        ("Unfolded aorta and a calcified granuloma.", {"Tortuous Aorta": 1, "Granuloma": 1}),
        ("Calcified aortic valve.", {}),
        ("Possible hiatus hernia.", {"Hiatal Hernia": -1}),
        ("Elevation of the right hemidiaphragm.", {"Raised Diaphragm": 1}),
        ("The diaphragm is not raised.", {"Raised Diaphragm": 0}),
        ("Normal thoracic kyphosis.", {}),
        ("Osteopenic spine with spondylosis.", {"Osteopenia": 1, "Degenerative Change": 1}),
    ],
)
def test_the_wider_list_reads_its_findings(text, expected):
    found = read(RulesLabeler(wider=True), text)
    assert {name: found[name] for name in found.keys() - set(FINDINGS)} == expected


def test_further_findings_change_no_label_of_the_others(site):
    texts = pd.read_csv(Path(__file__).with_name("wordings.csv"))["text"].tolist()[::4]
    further = site("add: {Rib Fracture: [], Wet: [effusion, edema]}", wider=True)
    ours, usual = further.label(texts), RulesLabeler().label(texts)
    np.testing.assert_array_equal(ours[:, 1:14], usual[:, 1:])
    assert (ours[:, -1] == 1).sum() > 20


def test_the_wider_list_calls_only_a_normal_report_no_finding():
    texts = ["Lungs are clear.", "Lungs are clear. Tortuous aorta.", "Lungs are clear. Mastectomy."]
    assert (label_reports(RulesLabeler(), texts)["No Finding"] == 1).all()
    assert label_reports(RulesLabeler(wider=True), texts)["No Finding"].eq(1).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "lines",
    [
        "add: [Emphysema]",
        "add: emphysema",
        "add: {Emphysema: [emphysema]}",
        "add:\n  Emphysema:\n",
        "add:\n  - Emphysema: emphysema, copd\n",
        "findings: {Emphysema: {named_by: [emphysema]}}",
    ],
)
def test_emphysema_does_not_catch_subcutaneous_emphysema(site, lines):
    labeler = site(lines)
    assert labeler.findings == (*FINDINGS, "Emphysema")
    assert read(labeler, "Severe emphysema.") == {"Emphysema": 1}
    assert read(labeler, "Subcutaneous emphysema.") == {}


def test_an_added_finding_is_found_inside_other_phrases_and_has_its_exceptions(site):
    labeler = site("add:\n  Nodule:\n  Cyst: {phrases: cystic, unless: cystic fibrosis}")
    assert read(labeler, "Pulmonary nodules.") == {"Lung Lesion": 1, "Nodule": 1}
    assert read(labeler, "No cyst.") == {"No Finding": 1, "Cyst": 0}
    assert read(labeler, "Thyroid nodule. Cystic fibrosis.") == {}


def test_findings_are_dropped_renamed_merged_and_redefined(site):
    labeler = site(
        "drop: [fracture, Edema]\nadd: {Edema: wet lung}\n"
        "rename: {Lung Lesion: Spot, Emphysema: COPD, Hyperinflation: COPD}",
        wider=True,
    )
    assert labeler.renamed == {"Spot": "Lung Lesion", "COPD": "Emphysema"}
    assert read(labeler, "Rib fracture. Heart failure.") == {"Cardiomegaly": -1}
    assert read(labeler, "A mass. Wet lungs.") == {"Spot": 1, "Edema": 1}
    assert read(labeler, "No emphysema. Hyperinflated.") == {"COPD": 1}
    assert labeler.version != RulesLabeler(wider=True).version != RulesLabeler().version


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("drop: [Oedemma]", "no finding that can be dropped or renamed"),
        ("drop: [No Finding]", "cannot be added, dropped or renamed"),
        ("add: {no finding: fine}", "cannot be added, dropped or renamed"),
        ("rename: {Edema: ''}", "needs a letter"),
        ("rename: [Edema]", "rename has the wrong form"),
        ("add: ['a; b']", "cannot hold"),
        ("add: {Cyst: {except: renal}}", "add.Cyst.except is not a known key"),
        (f"drop: {list(FINDINGS[1:])}", "drops every finding"),
    ],
)
def test_a_mistake_is_named(site, lines, message):
    with pytest.raises(BicalError, match=message):
        site(lines)
