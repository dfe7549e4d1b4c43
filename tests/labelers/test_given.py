"""Runs and campaigns whose labels are given."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import average_precision_score, roc_auc_score

from bical.campaign import answers, sheets
from bical.campaign.advance import advance
from bical.campaign.ledger import Ledger
from bical.campaign.results import write_report as write_campaign_report
from bical.campaign.room import reader
from bical.campaign.room.people import opening_links
from bical.campaign.room.state import open_room
from bical.campaign.start import start
from bical.config.resolve import read_request
from bical.data.io.tables import read_table, write_table
from bical.drafts.drafting import draft_reports
from bical.errors import BicalError
from bical.experiment.loop import run_trial
from bical.experiment.runs import plan_run, start_run, trials_of
from bical.generator.composed.generator import Composed
from bical.generator.drafts import Draft, Prediction
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION, auc_metrics
from bical.report.publish import publish_report
from bical.store import CampaignFolder
from flows.web.room.app import create_app
from flows.web.room.site import listen
from tests.campaign.room.world import settle, take, take_picked, typed, with_drafts
from tests.end_to_end.browser import screenshot

NAMES = ["Effusion", "big_heart", "Mass"]
TEXT_METRIC = re.compile("bleu|rouge|word.edits", re.IGNORECASE)


@pytest.fixture
def table(manifest):
    """The phantoms, with random labels under other names than the labeler's."""
    rows = pd.read_csv(manifest)
    rows[NAMES] = np.random.default_rng(0).integers(0, 2, (len(rows), len(NAMES)))
    rows["image"] = [str(manifest.parent / image) for image in rows["image"]]
    return rows[["id", "patient_id", "image", "report", *NAMES]]


def request(models, *overrides, preset="composed"):
    chosen = [f"composed.encoder={models / 'dinov2'}", "composed.grid=2", "strategies=random"]
    chosen += ["seeds=0", "rounds=2", "batch=10", "data.columns.labels=[Effusion,big_heart,Mass]"]
    return read_request(preset, None, [*chosen, *overrides])


def finished_run(table, folder, asked):
    write_table(table, folder / "data.csv")
    run, settings = start_run(folder / "data.csv", asked, folder / "run")
    for trial in trials_of(run, settings):
        run_trial(run, trial, settings)
    return run, settings


def visible(page):
    return re.sub(r"base64,[^\"')]+", "", page.read_text())


def test_average_precision_equals_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"A": rng.random(60) < 0.3}, dtype=float)
    chances = pd.DataFrame({"A": rng.random(60).round(1)})
    weights = np.vstack([np.ones(60), rng.integers(0, 3, 60)])
    found = auc_metrics(truth, chances, "positive", weights, with_precision=True)
    for metric, score in ((MEAN_AUC, roc_auc_score), (MEAN_PRECISION, average_precision_score)):
        expected = [score(truth["A"], chances["A"], sample_weight=row) for row in weights]
        assert found[metric] == pytest.approx(expected)


def test_a_run_on_labels_alone_scores_no_text_and_uses_no_unbought_label(table, models, tmp_path):
    table = table.drop(columns="report")
    asked = request(models, "strategies=findings")
    run, settings = finished_run(table, tmp_path, asked)
    report = publish_report(run, settings)
    assert settings.report.endpoint == MEAN_AUC
    assert list(report.summary.columns[3:5]) == ["macro AUC", "average precision"]
    assert not TEXT_METRIC.search(visible(report.path) + " ".join(report.summary.columns))
    assert not pd.read_parquet(run.metrics)["metric"].str.contains(TEXT_METRIC).any()
    drafts = draft_reports(run.path, table["image"][:1].tolist())
    assert list(drafts.filter(like="probability: ")) == [f"probability: {n}" for n in NAMES]
    assert plan_run(tmp_path / "data.csv", asked, run.path).settings == settings

    last = run.round(trials_of(run, settings)[0], 2)
    pool = pd.read_parquet(run.studies).query("split == 'train'")["id"]
    unbought = table["id"].isin(pool) & ~table["id"].isin(pd.read_parquet(last.labelled)["id"])
    table.loc[unbought, NAMES] = 1 - table.loc[unbought, NAMES]
    (tmp_path / "flipped").mkdir()
    other, _ = finished_run(table, tmp_path / "flipped", asked)
    again = other.round(trials_of(other, settings)[0], 2)
    assert unbought.any()
    pd.testing.assert_frame_equal(*(pd.read_parquet(f.generations) for f in (last, again)))


def test_with_reports_the_labels_are_the_truth(table, models, tmp_path, monkeypatch):
    learnt, fit = [], Composed.fit
    monkeypatch.setattr(Composed, "fit", lambda *given: learnt.extend(given[2]) or fit(*given))
    run, settings = finished_run(table.assign(Mass=1), tmp_path, request(models, "rounds=1"))
    publish_report(run, settings)
    scores = pd.read_parquet(run.metrics).query("convention == 'positive'").set_index("metric")
    assert scores.at["finding_mass_support", "value"] == run.record()["data"]["scored"]
    assert scores.at["finding_mass_recall", "value"] == 1
    assert scores.at["bleu_1", "value"] > 0
    assert set(learnt) <= set(table["report"])


@pytest.mark.parametrize(
    ("preset", "override", "cause"),
    [
        ("small", "seeds=0", "has labels but no reports. Use the preset composed"),
        ("composed", "report.endpoint=bleu_4", "bleu_4 compares reports"),
        ("composed", "scoring.metrics=cider", "cider compares reports"),
    ],
)
def test_text_is_refused_before_any_image_is_read(table, models, tmp_path, preset, override, cause):
    write_table(table.drop(columns="report").assign(image=table["id"]), tmp_path / "data.csv")
    with pytest.raises(BicalError, match=cause):
        plan_run(tmp_path / "data.csv", request(models, override, preset=preset), None)


@pytest.fixture
def ticking(table, models, tmp_path):
    """A campaign on a folder of images, with its first batch picked."""
    (tmp_path / "images").mkdir()
    for image in table["image"][:14]:
        shutil.copy(image, tmp_path / "images")
    given = ["data.columns.labels=null", "labeler.given=[Effusion,Pleural_Thickening]", "batch=6"]
    start(tmp_path / "c", tmp_path / "images", request(models, *given).settings(), test=4)
    advance(folder := CampaignFolder(tmp_path / "c"))
    return folder


def test_a_sheet_has_a_column_for_each_finding(ticking, tmp_path):
    ledger, out = Ledger.read(ticking), tmp_path / "batch.xlsx"
    sheets.write_batch(ledger, ledger.batches[0], out, sheets.Extras())
    sheet, columns = read_table(out), ["No Finding", "Effusion", "Pleural_Thickening"]
    assert "report" not in sheet
    rows = ["x,,", ",TRUE,-1", ",0,0", ",,yes", "1,,", ",1,", ",1,0", "1,1,", ",left,", ",,"]
    sheet[columns] = [row.split(",") for row in rows]
    write_table(sheet.drop(columns="Effusion"), out)
    with pytest.raises(BicalError, match="no column 'Effusion'"):
        answers.submit(ticking, out, "a")
    write_table(sheet, out)
    receipt = answers.submit(ticking, out, "a")
    assert [answer.report.removeprefix("LABELS: ") for answer in receipt.new[:4]] == [
        *("No Finding", "Effusion; Pleural_Thickening?", "No Finding", "Pleural_Thickening")
    ]
    assert (receipt.held_back_rows, receipt.blank) == (["row 9", "row 10"], 1)
    assert not receipt.may_name_somebody and not receipt.unreadable

    advance(ticking, further=True)
    results = write_campaign_report(ledger := Ledger.read(ticking))
    page = ledger.folder.report
    assert results.latest and results.as_json()["controls"]
    assert not TEXT_METRIC.search(visible(page) + " ".join(results.summary()))
    assert results.findings.loc["Effusion", ["training", "test"]].sum() == 3


def test_a_reader_in_the_room_must_tick_something(ticking):
    with open_room(ticking) as room:
        study = take(room, "a")
        for text in ("", "Mass", "No Finding; Effusion"):
            with pytest.raises(BicalError, match="Tick some"):
                reader.sign(room, "a", study, typed(text))
        assert reader.sign(room, "a", study, typed("Pleural_Thickening?; Effusion")) == ""
        assert room.ledger().answers[study].report == "LABELS: Effusion; Pleural_Thickening?"
        settle(room, study, "no finding")
        assert room.ledger().answers[study].report == "LABELS: No Finding"


@pytest.mark.slow
def test_a_reader_ticks_findings_from_the_keyboard(ticking):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    suggested = (Prediction("Effusion", 0.3, "There is an effusion."),)
    with ExitStack() as stack:
        room = stack.enter_context(open_room(ticking))
        stack.enter_context(with_drafts(room, Draft(suggested=suggested, checked=True)))
        study, token = take_picked(room, "a").study, opening_links(room, ["a"], False)["a"]
        listener, site = stack.enter_context(listen("127.0.0.1", 0, ""))
        server = uvicorn.Server(uvicorn.Config(create_app(room, site), log_level="warning"))
        stack.enter_context(ThreadPoolExecutor()).submit(server.run, [listener])
        stack.callback(setattr, server, "should_exit", True)
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=chromium)
        (page := browser.new_page()).goto(site.link(token))
        expect.set_options(timeout=60_000)
        expect(page.locator("body[data-shown]")).to_be_attached()
        ticked = page.locator("#ticks label:has(:checked)")
        for key, names in [
            ("a", ["Effusion"]),
            ("0", ["No Finding"]),
            ("Shift+B", ["Pleural_Thickening"]),
            ("Alt+1", ["Effusion", "Pleural_Thickening"]),
        ]:
            page.keyboard.press(key)
            expect(ticked).to_contain_text(names)
            expect(ticked).to_have_count(len(names))
        screenshot(page, "room-ticks")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#signed")).to_contain_text("1 signed")
        expect(ticked).to_have_count(0)
        assert room.ledger().answers[study].report == "LABELS: Effusion; Pleural_Thickening?"
        page.keyboard.press("Alt+b")
        expect(ticked).to_have_count(2)
