"""Reports as hospitals write them. wordings.csv is invented and model-labelled."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bical.data.sections import HEADING_WORDS
from bical.labelers import labels_to_show
from bical.labelers.rules import RulesLabeler

CASES = pd.read_csv(Path(__file__).with_name("wordings.csv"))


def wrong(cases):
    labeler = RulesLabeler()
    labels = labels_to_show(labeler, cases["text"]).to_numpy()
    found = labels[np.arange(len(cases)), cases["finding"].map(labeler.findings.index)]
    differs = np.nan_to_num(found, nan=2) != cases["expected"].fillna(2)
    return cases.assign(found=found)[differs].to_dict("records")


@pytest.mark.parametrize("kind", CASES["kind"].unique())
def test_each_kind_of_wording(kind):
    assert wrong(CASES[CASES["kind"] == kind]) == []


def test_line_endings_make_no_difference():
    cases = CASES[CASES["text"].str.contains("\n") & (CASES["kind"] != "hl7-tilde")]
    for ending in ("\r\n", "\r", " \n", "\\n", "<br>", "~"):
        assert wrong(cases.assign(text=cases["text"].str.replace("\n", ending))) == []


@pytest.mark.parametrize("name", ["wording.csv", "open/wording.csv"])
def test_the_wordings_from_bug_reports(real_data, name):
    assert wrong(pd.read_csv(real_data / "cases" / name)) == []


def test_reports_called_normal_were_coded_normal(real_data):
    studies = pd.read_csv(real_data / "iu_cxr" / "manifest.csv").drop_duplicates("study_id")
    studies = studies[studies["split"] == "validation"].dropna(subset="report")
    called, coded = RulesLabeler().normal(list(studies["report"])), studies["coded"] == "normal"
    assert coded[called].mean() > 0.95 and called[coded].mean() > 0.8


@pytest.mark.parametrize("role", ["findings", "impression"])
def test_the_headings_of_the_sections_that_a_run_keeps_end_a_history(role):
    for word in HEADING_WORDS[role]:
        text = f"HISTORY: Pneumonia.\n{word.upper()}: Effusion."
        assert RulesLabeler().explain(text) == ["Pleural Effusion positive: Effusion"], word


def test_a_header_and_a_signature_do_not_hide_the_findings():
    header, signature = "St Elsewhere Hospital\nAccession 123\n", "\nReport Signed By Dr A"
    texts = [
        header + "HISTORY: Cough.\nThere is an effusion.\nIMPRESSION: As above." + signature,
        header + "ADDENDUM: No effusion.\nFINDINGS: Small effusion." + signature,
    ]
    labeler = RulesLabeler()
    assert list(labeler.label(texts)[:, labeler.findings.index("Pleural Effusion")]) == [1, 0]


def test_an_explanation_leaves_out_what_an_addendum_took_back():
    assert RulesLabeler().explain("Small efusion.\nADDENDUM: There is no pl. effusion.") == [
        "Pleural Effusion negative: no pl effusion"
    ]


def test_colour_codes_do_not_hide_a_denial():
    assert RulesLabeler().explain("\x1b[32mNo edema\x1b[0m") == ["Edema negative: No edema"]
