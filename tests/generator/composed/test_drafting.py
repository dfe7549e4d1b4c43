"""From probabilities and thresholds to a draft's text."""

from dataclasses import replace

import pandas as pd
import pytest

from bical.data.findings import FINDINGS
from bical.generator.composed.drafting import accept, drafts_from
from bical.generator.composed.learning import learn_wording
from bical.generator.composed.thresholds import Thresholds
from bical.generator.composed.wording import SiteWording
from tests.generator.composed.world import label

TEMPLATE = (
    "The heart is normal in size.",
    "The mediastinum is unremarkable.",
    "The lungs are clear.",
    "No pleural effusion or pneumothorax.",
    "No acute bony abnormality.",
)
NORMAL = "No acute cardiopulmonary abnormality."
LEARNT = Thresholds(100, suggest_from=0.15, state_from=0.6, deny_below=0.05)
LUNGS = ["Lung Lesion", "Lung Opacity", "Edema", "Consolidation", "Pneumonia", "Atelectasis"]


@pytest.fixture(scope="module")
def wording():
    site = SiteWording(TEMPLATE, NORMAL)
    return learn_wording([NORMAL], label([NORMAL]), FINDINGS[1:], label, site, headings=False)


def draft(wording, known, **chances):
    """Every finding is improbable, but for `chances`. Only the `known` ones have thresholds."""
    row = dict.fromkeys(FINDINGS, 0.001) | {"No Finding": 0.99}
    row |= {name.replace("_", " "): chance for name, chance in chances.items()}
    thresholds = {name: LEARNT if name in known else Thresholds(0) for name in FINDINGS}
    return drafts_from(pd.DataFrame([row]), thresholds, wording)[0]


def test_a_model_with_no_evidence_says_nothing_and_shows_no_number(wording):
    silent = draft(wording, [], Cardiomegaly=0.9)
    assert (silent.text, silent.suggested, silent.shown_probabilities) == ("", (), {})
    assert silent.not_assessed == FINDINGS[1:] and len(silent.probabilities) == 14


@pytest.mark.parametrize(
    ("chance", "text", "suggested"),
    [
        (0.7, "There is a pleural effusion.", []),
        (0.3, "", ["Pleural Effusion (30%)"]),
        (0.1, "", []),
        (0.01, "No pleural effusion.", []),
    ],
)
def test_a_finding_is_stated_suggested_left_open_or_denied(wording, chance, text, suggested):
    written = draft(wording, ["Pleural Effusion"], Pleural_Effusion=chance)
    assert (written.text, list(map(str, written.suggested))) == (text, suggested)
    assert written.shown_probabilities == {"Pleural Effusion": chance}
    assert written.impression_section == ""


@pytest.mark.parametrize("unknown", FINDINGS)
def test_no_sentence_denies_a_finding_that_cannot_be_denied(wording, unknown):
    written = draft(wording, set(FINDINGS) - {unknown})
    assert written.text and NORMAL not in written.text and unknown not in written.denied
    if unknown != "No Finding":
        assert label([written.text])[unknown].isna().all()
    if unknown in [*LUNGS, "No Finding"]:
        assert "clear" not in written.text
    if unknown in LUNGS:
        assert "opacity" not in written.text


def test_the_whole_template_needs_every_denial(wording):
    assert draft(wording, FINDINGS).text == " ".join([*TEMPLATE, NORMAL])
    assert NORMAL not in draft(wording, FINDINGS, No_Finding=0.8).text


def test_a_denial_does_not_stand_beside_a_suggestion_that_it_contradicts(wording):
    written = draft(wording, FINDINGS, Pneumonia=0.3)
    assert "consolidation" not in written.text and "Consolidation" not in written.denied


def test_a_sites_sentence_that_denies_more_than_the_list_is_not_used(wording):
    own = replace(wording, template=("No pleural effusion or foreign body.",), spares=())
    assert draft(own, ["Pleural Effusion"]).text == "No pleural effusion."


def test_the_impression_holds_only_a_sites_own_conclusion(wording):
    own = replace(wording, conclusions={"Cardiomegaly": "Echo is advised."}, headings=True)
    written = draft(own, ["Cardiomegaly"], Cardiomegaly=0.9)
    assert written.text == "FINDINGS: There is cardiomegaly.\nIMPRESSION: Echo is advised."


def test_outside_what_it_learnt_from_a_draft_only_suggests(wording):
    written = draft(wording, FINDINGS, Cardiomegaly=0.9, Edema=0.2).only_suggesting("A child.")
    assert (written.text, written.stated, written.denied) == ("", (), ())
    assert list(written.shown_probabilities) == ["Cardiomegaly", "Edema"]
    assert [one.finding for one in written.suggested] == ["Cardiomegaly", "Edema"]


def test_accepting_a_suggestion_takes_out_what_it_contradicts_and_nothing_else(wording):
    [effusion] = draft(wording, FINDINGS, Pleural_Effusion=0.3).suggested
    typed = "Heart size is normal.\nno pleural effusion or pneumothorax. A 3.5 cm mass"
    left = accept(typed, NORMAL, effusion, "left")
    assert left == (
        "Heart size is normal.\nThere is a left pleural effusion. No pneumothorax. A 3.5 cm mass",
        "",
    )
    assert accept(*left, effusion, "right")[0] == left[0].replace("left", "right")
    assert accept("", "", effusion) == ("There is a pleural effusion.", "")
