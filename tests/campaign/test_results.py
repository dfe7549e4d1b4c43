"""Campaigns whose models' reports are written here, so that what they deserve is known."""

import json
import re

import pandas as pd
import pytest

from bical.campaign import results
from bical.campaign.answers import submit, undo
from bical.campaign.ledger import Answer, Ledger, Signing, add_submission
from bical.campaign.models import planned_models
from bical.compute.files import write_parquet
from bical.evaluation.scores import score_reports
from bical.labelers.rules import RulesLabeler
from tests.campaign.world import begin, command, pick, sheet, write_manifest

NORMAL = "The lungs are clear and the heart is normal in size."
TRUE = ["There is cardiomegaly.", "There is a pleural effusion.", NORMAL] * 8
IDS = [f"t{n:02}" for n in range(len(TRUE))]


def right_for(studies):
    return TRUE[:studies] + [NORMAL] * (len(TRUE) - studies)


@pytest.fixture
def three_rounds(tmp_path, models):
    split, reports = ["test"] * len(IDS) + ["train"] * 12, TRUE + [""] * 12
    data = write_manifest(tmp_path / "data", [*IDS, *"abcdefghijkl"], split=split, report=reports)
    campaign = begin(tmp_path / "c", data, models, "batch=2", "labeler.findings=chexpert")
    for report in TRUE[:3]:
        answers = sheet(tmp_path / "a.csv", dict.fromkeys(pick(campaign).ids, report))
        submit(campaign, answers, "<script>")
    return campaign


def train(campaign, *written, **columns):
    """Stand in for the last models, which wrote these texts for the test sample."""
    for model, texts in zip(
        planned_models(Ledger.read(campaign))[::-1], written[::-1], strict=False
    ):
        write_parquet(model.reports.reset_index(), model.folder.labelled)
        outputs = pd.DataFrame({"id": IDS, "generated": texts, **columns})
        write_parquet(outputs, model.folder.generations)
        model.folder.model.mkdir(exist_ok=True)


def status(campaign):
    text = command("campaign", "status", campaign.path, "--json")
    return json.loads(text, parse_constant=pytest.fail)


def test_a_model_that_calls_every_study_normal_has_no_forecast_and_gives_no_drafts(three_rounds):
    train(three_rounds, *[right_for(0)] * 3)
    found = status(three_rounds)
    assert found["forecast"] == [] and "above its controls" in found["forecast_text"]
    assert found["found"]["Cardiomegaly"] == {"found": 0, "missed": 8, "false": 0}
    assert (found["template"]["denied"], found["template"]["better"]) == (16, False)
    assert "states no finding" in found["drafts_withheld"]
    command("campaign", "status", three_rounds.path)
    page = three_rounds.report.read_text()
    assert "not shown to be better than the template" in page and "withheld" not in page


def test_the_forecast_stands_beside_the_readers_time(three_rounds):
    train(three_rounds, right_for(3), right_for(12), TRUE)
    found = status(three_rounds)
    assert [(row["more"], row["low"] > 0) for row in found["forecast"]] == [(2, True), (6, True)]
    assert "4 minutes of readers' time, at an assumed 2" in found["forecast_text"]
    # Three of 14 findings occur, each in a third of the studies.
    expected = {"model": 3 / 14, "shuffled": 1 / 14, "fixed": 0.5 / 14}
    assert found["controls"]["clinical_macro_f1"] == pytest.approx(expected, abs=0.01)
    assert found["findings"]["Cardiomegaly"] == {"training": 2, "last_batch": 0, "test": 8}

    for study, report in zip(IDS[:5], TRUE, strict=False):
        signed = {
            "accepted": [Answer(study, report)],
            "signing": Signing("", "", "", "", False, 300),
        }
        add_submission(Ledger.read(three_rounds), "A", **signed)
    said = command("campaign", "status", three_rounds.path)
    assert "10 minutes of readers' time, at the readers' own 5 minutes a report" in said
    page = three_rounds.report.read_text()
    assert all(f'id="{name}"' in page for name in ("forecast", "drafts", "controls", "found"))
    assert "<script>" not in page


def test_a_test_sample_that_is_too_small_is_said_to_stay_so(campaign):
    assert "no forecast, however many batches" in status(campaign)["forecast_text"]


def test_only_the_latest_models_own_test_outputs_can_beat_the_template(three_rounds):
    train(three_rounds, TRUE, TRUE)
    ledger = Ledger.read(three_rounds)
    assert results.latest_against_template(ledger).better
    assert not results.why_drafts_are_withheld(ledger)
    planned_models(ledger)[-1].folder.generations.unlink()
    assert "not been scored on any test study" in results.why_drafts_are_withheld(ledger)


def test_drafts_are_judged_apart_from_the_best_guess(three_rounds):
    probability = {"probability: Cardiomegaly": [1, 0, 0] * 8}
    train(three_rounds, TRUE, **probability)
    assert "no drafts were recorded" in command("campaign", "status", three_rounds.path)
    page = three_rounds.report.read_text()
    assert 'id="drafts"' not in page and "1.000 (1.000 to 1.000)" in page
    train(three_rounds, TRUE, stated="", denied="", suggested="Cardiomegaly", **probability)
    template = status(three_rounds)["template"]
    assert [template[key] for key in ("stated", "suggested_right", "corrections")] == [0, 8, 16]


def test_a_corrected_reference_rescores_every_point(three_rounds, tmp_path):
    train(three_rounds, right_for(0), TRUE)
    status(three_rounds)
    file = sheet(tmp_path / "b.csv", {"t00": "No cardiomegaly.", "t01": "unusable"})
    submit(three_rounds, file, "A", replace=True)
    curve = pd.DataFrame(status(three_rounds)["curve"]).set_index(["round", "metric"])["value"]
    curve = curve.drop("template_word_edits", level="metric")
    references = ["No cardiomegaly.", *TRUE[2:]]
    for number, texts in ((2, right_for(0)), (3, TRUE)):
        expected = score_reports(references, texts[:1] + texts[2:], RulesLabeler())
        assert curve[number].to_dict() == pytest.approx(
            {m: expected[m] for m in curve[number].index}
        )


def test_a_point_stays_when_reports_come_from_outside_a_batch(three_rounds, tmp_path):
    def sizes():
        return sorted({row["n_labelled"] for row in status(three_rounds)["curve"]})

    train(three_rounds, TRUE, TRUE, TRUE)
    others = Ledger.read(three_rounds).unasked("train")[:3]
    command(
        "campaign",
        "submit",
        three_rounds.path,
        sheet(tmp_path / "b.csv", dict.fromkeys(others, NORMAL)),
    )
    assert sizes() == [2, 4, 6] and "learnt from 6 of today" in three_rounds.report.read_text()
    train(three_rounds, TRUE)
    assert sizes() == [2, 4, 6, 9]
    undo(three_rounds, len(Ledger.read(three_rounds).submissions) - 1, "A")
    assert sizes() == [2, 4]


def test_every_change_rewrites_the_page_but_does_not_depend_on_it(three_rounds, tmp_path, caplog):
    def shown_after(*arguments):
        command("campaign", arguments[0], three_rounds.path, *arguments[1:])
        return three_rounds.report.read_text()

    study = Ledger.read(three_rounds).unasked("train")[0]
    answers = sheet(tmp_path / "b.csv", {study: NORMAL})
    assert "31 reports after" in shown_after("submit", answers)
    assert "30 reports after" in shown_after("undo")
    assert "Budget</dt><dd>77<" in shown_after("budget", 77)
    assert "pool</dt><dd>8<" in shown_after("add", write_manifest(tmp_path / "new", ["x", "y"], 1))

    (three_rounds.path / "report-files").rename(tmp_path / "moved")
    (three_rounds.path / "report-files").write_text("in the way")
    shown_after("submit", answers)
    assert study in Ledger.read(three_rounds).answers and "could not be rewritten" in caplog.text


@pytest.mark.parametrize(
    ("abnormal", "size", "said"),
    [(3, 30, "10% have a finding.*saved labels"), (9, 30, "30%.*no clear gain"), (15, 29, "^$")],
)
def test_the_advice_on_choosing_follows_the_test_sample(tmp_path, models, abnormal, size, said):
    # Only the wider list has scoliosis, and the pool is no random sample.
    reports = [TRUE[0]] * abnormal + ["There is scoliosis."] * (size - abnormal) + [TRUE[1]] * 4
    split = ["test"] * size + ["train"] * 4
    data = write_manifest(
        tmp_path / "data", [f"s{n}" for n in range(size + 4)], split=split, report=reports
    )
    assert re.search(said, status(begin(tmp_path / "c", data, models))["choosing_text"])
