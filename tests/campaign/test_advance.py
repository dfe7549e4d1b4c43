"""Campaigns through the command line, with tiny models and no network."""

import json
import logging
import shutil
import socket
from unittest.mock import patch

import pandas as pd
import pytest
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image

from bical.campaign.advance import advance
from bical.campaign.ledger import Ledger
from bical.campaign.models import (
    is_current,
    latest_generator,
    latest_model,
    planned_models,
    untrained_models,
)
from bical.compute.runtime import Runtime
from bical.data.datasets.phantoms import write_phantoms
from bical.data.io.tables import read_table, write_table
from bical.data.studies import Studies
from bical.drafts.drafting import draft_reports
from bical.errors import BicalError
from bical.generator.drafts import names, write_drafts
from bical.generator.exported import export_beats_template
from bical.store import CampaignFolder
from tests.campaign.world import command, sheet, write_manifest
from tests.experiment.runs import flags, run, table, tiny_paper_overrides


@pytest.fixture(autouse=True)
def no_page():
    """Drawing it takes longer than a tiny round. test_results.py looks at it."""
    with (
        patch("bical.campaign.results._sections", return_value={}),
        patch("tasks.campaign.curve_figure"),
    ):
        yield


class Desk:
    """Answers a campaign from a data set's own reports."""

    def __init__(self, folder, manifest):
        self.folder, self.path = folder, folder / "campaign"
        self.rows = read_table(manifest).set_index("id")[["patient_id", "image", "report"]]
        self.rows["image"] = f"{manifest.parent}/" + self.rows["image"]

    def __call__(self, name, *options):
        return command("campaign", name, self.path, *options)

    @property
    def ledger(self):
        return Ledger.read(CampaignFolder(self.path))

    def manifest(self, name, rows):
        write_table(rows.reset_index(), self.folder / name)
        return self.folder / name

    def next(self, *options):
        self("next", "--out", self.folder / "batch.csv", *options)
        return read_table(self.folder / "batch.csv")

    def answer(self, ids):
        self("submit", sheet(self.folder / "answers.csv", self.rows["report"][list(ids)].to_dict()))

    def learnt(self):
        """The reports of the last model, as its own folder has them."""
        folder = planned_models(self.ledger)[-1].folder
        assert folder.model.exists()
        return pd.read_parquet(folder.labelled).set_index("id")["report"].to_dict()


@pytest.mark.parametrize("preset", ["small", pytest.param("paper", marks=pytest.mark.slow)])
def test_it_picks_what_the_simulation_picks(prefect, manifest, tiny, models, tmp_path, preset):
    desk, quick = Desk(tmp_path, manifest), [*tiny, "training.epochs=12"]
    longer = ["batch=4", "training.epochs=40", "decoding.max_new_tokens=16"]
    overrides = quick if preset == "small" else [*tiny_paper_overrides(models), *longer]
    overrides += ["strategies=bical", "seeds=3", "rounds=3", "candidates=20"]
    overrides += ["labeler.findings=chexpert"]  # A campaign would take the wider list.
    tested = desk.rows["patient_id"].isin(desk.rows["patient_id"].unique()[:5])
    rows = desk.rows.assign(split=tested.map({True: "test", False: "train"}))
    run(desk.manifest("known.csv", rows), tmp_path / "run", overrides, preset)

    unreported = desk.manifest("unreported.csv", rows.drop(columns="report"))
    desk("init", unreported, "--preset", preset, *flags(overrides))
    for _ in range(3):
        ids = desk.next()["id"]
        desk.answer(ids[:1:-1])
        desk.answer(ids[:2])
    assert "The budget is spent" in desk("next", "--out", tmp_path / "none.csv")

    simulated = table(tmp_path / "run", "selections")
    picks = pd.DataFrame([row for batch in desk.ledger.batches for row in batch.picks])
    assert picks["id"].tolist() == simulated["id"].tolist()
    assert picks["score"].tolist() == pytest.approx(simulated["score"].tolist(), abs=1e-9)
    assert picks["score"][4:].nunique() > 2
    last = pd.read_parquet(tmp_path / "run/trials/bical/seed-3/round-03/generations.parquet")
    assert pd.read_parquet(planned_models(desk.ledger)[-1].folder.generations).equals(last)
    curve = pd.DataFrame(json.loads(desk("status", "--json"))["curve"])
    scores = table(tmp_path / "run", "metrics").query("protocol == 'words'")
    both = curve.merge(scores[scores["convention"] == "positive"], on=["n_labelled", "metric"])
    assert len(both) == len(curve) >= 12
    assert both["value_x"].tolist() == pytest.approx(both["value_y"].tolist())


def test_nothing_stale_is_used_and_nothing_needs_the_network(
    prefect, manifest, tiny, models, tmp_path, monkeypatch
):
    # The hub's names, as `bical models fetch` lays them out, and a hub that would be asked.
    fetched = {
        "facebook/dinov2-small": "dinov2",
        "sentence-transformers/all-MiniLM-L6-v2": "megatron",
    }
    for name, model in fetched.items():
        shutil.copytree(models / model, tmp_path / "models" / name)
    monkeypatch.setenv("BICAL_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    hosts = set()

    def only_loopback(function, host):
        def guarded(*arguments, **options):
            hosts.add(name := host(arguments))
            assert name == "127.0.0.1"
            return function(*arguments, **options)

        return guarded

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback(socket.getaddrinfo, lambda a: a[0]))
    connect = only_loopback(socket.socket.connect, lambda a: a[1][0])
    monkeypatch.setattr(socket.socket, "connect", connect)

    desk = Desk(tmp_path, write_phantoms(tmp_path / "data", 40))
    first = desk.rows[:30].assign(report=desk.rows["report"][:8]).fillna("")
    overrides = [o for o in tiny if str(models) not in o]
    overrides += ["continue_training=true", "training.epochs=16"]
    desk(
        "init",
        desk.manifest("first.csv", first),
        "--budget",
        25,
        "--test",
        4,
        "--preset",
        "small",
        *flags(overrides),
    )
    given = desk.ledger.reports("train").to_dict()
    with pytest.raises(BicalError, match="bical campaign train"):
        draft_reports(desk.path, desk.rows["image"][:1])

    # Reports that came with the data train the model that picks the first batch.
    one = desk.next()
    picks = [row["id"] for row in desk.ledger.batches[0].picks]
    assert desk.learnt() == given and "s_close" in desk.ledger.batches[0].picks[0]

    # A further batch learns from part of the first, and has the new images but no unusable one.
    desk.answer(picks[:2])
    desk("submit", sheet(tmp_path / "bad.csv", {picks[2]: "unusable"}))
    desk("add", desk.manifest("more.csv", desk.rows[30:].drop(columns="report")))
    two = desk.next("--further")
    assert set(desk.learnt()) == {*given, *picks[:2]} and not set(two["id"]) & set(one["id"])
    (neighbours,) = (desk.path / "work/neighbours").iterdir()
    pool = set(pd.read_parquet(neighbours)["id"])
    assert picks[2] not in pool and pool & set(desk.rows.index[30:])
    assert not pool & set(desk.ledger.usable("test"))
    assert desk.next()["id"].equals(two["id"]) and picks[3] in set(desk.next("--number", 1)["id"])

    # A correction retires every model that saw the old report, and those that went on from them.
    before, study = {stage.folder.path for stage in planned_models(desk.ledger)}, next(iter(given))
    desk("submit", sheet(tmp_path / "fix.csv", {study: "A fracture."}), "--replace")
    assert json.loads(desk("status", "--json"))["untrained"] == 2
    with pytest.raises(BicalError, match="no model of today's reports"):
        draft_reports(desk.path, desk.rows["image"][:1])
    desk("export", "--model", tmp_path / "model")
    assert desk.learnt()[study] == "A fracture." and not any(path.exists() for path in before)
    images = desk.rows["image"][:3].tolist()
    exported, own = (
        draft_reports(path, images)["draft"] for path in (tmp_path / "model", desk.path)
    )
    assert exported.equals(own)

    desk("undo")
    desk("train")
    assert {stage.folder.path for stage in planned_models(desk.ledger)} == before
    assert desk.learnt()[study] == given[study] and hosts == {"127.0.0.1"}


def test_a_text_models_drafts_go_out_only_once_it_has_beaten_the_template(
    manifest, tiny, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("bical"), "handlers", [caplog.handler])
    desk = Desk(tmp_path, manifest)
    rows = desk.rows[:28].assign(split=["test"] * 16 + ["train"] * 12).drop(columns="patient_id")
    truth = dict(zip(rows.index[:16], ["Cardiomegaly.", "Pneumothorax."] * 8, strict=True))
    rows["report"] = rows["report"][-6:]
    options = flags([*tiny, "training.epochs=8"])
    desk(
        "init",
        desk.manifest("m.csv", rows.fillna("")),
        "--strategy=random",
        *options,
    )
    advance(desk.ledger.folder)

    def drafts_and_export(name):
        desk("export", "--model", tmp_path / name)
        return desk.next("--drafts").set_index("id"), export_beats_template(tmp_path / name)

    table, beats = drafts_and_export("unscored")
    assert "draft" not in table and not beats and "not been scored" in caplog.text
    desk("submit", sheet(tmp_path / "test.csv", truth))
    table, beats = drafts_and_export("scored")
    assert "draft" not in table and not beats and "On 16 test studies" in caplog.text

    # No tiny model is that good, so its outputs on the test sample are replaced by the truth.
    outputs = latest_model(desk.ledger).folder.generations
    written = pd.read_parquet(outputs)
    written.assign(generated=written["id"].map(truth)).to_parquet(outputs)
    table, beats = drafts_and_export("better")
    assert beats and len(table) == 4 and table["draft"].all()
    with pytest.raises(BicalError, match=r"runtime\.device=cuda:99"):
        desk.next("--drafts", "--set", "runtime.device=cuda:99")


@pytest.fixture
def composed(tmp_path, models):
    """A campaign of `composed` whose 40 reports are learnt. A white corner means an effusion."""
    (tmp_path / "words.yaml").write_text("findings: {Edema: {named_by: [wet lung]}}")
    (tmp_path / "site.yaml").write_text("sentences: {Pleural Effusion: There is <an> effusion.}")
    ids = [f"n{number}" for number in range(48)]
    given = ["Pleural effusion. Boggy lung.", "Normal chest."] * 20 + [""] * 8
    data = write_manifest(tmp_path / "data", ids, report=given, split=["train"] * 46 + ["test"] * 2)
    for number in range(0, 48, 2):
        with Image.open(path := tmp_path / f"data/{number}.png") as image:
            image.paste(255, (0, 0, image.width // 2, image.height // 2))
            image.save(path)
    files = [f"labeler.vocabulary={tmp_path}/words.yaml", f"composed.template={tmp_path}/site.yaml"]
    overrides = [f"composed.encoder={models / 'dinov2'}", "composed.grid=2", "batch=5", *files]
    command("campaign", "init", tmp_path / "campaign", data, *flags(overrides))
    advance(folder := CampaignFolder(tmp_path / "campaign"))
    return folder


def test_every_kind_of_sheet_shows_what_the_draft_allows(composed, tmp_path):
    for name in ("batch.csv", "tasks.json"):
        command("campaign", "next", composed.path, "--out", tmp_path / name, "--drafts")
    table, ledger = read_table(tmp_path / "batch.csv").set_index("id"), Ledger.read(composed)
    pool = ledger.studies.loc[[row["id"] for row in ledger.batches[0].picks]]
    drafts = write_drafts(latest_generator(ledger, Runtime()), Studies.from_table(pool))
    shown = table.loc[pool.index]
    assert shown["draft"].tolist() == [draft.text for draft in drafts]
    assert shown["suggested"].tolist() == [names(draft.suggested) for draft in drafts]
    # It has seen no pneumothorax, so it may not deny one, although its best guess does.
    assert shown["not_assessed"].str.contains("Pneumothorax").all()
    assert (
        shown["draft"].any()
        and not shown["draft"].str.contains("(?i)pneumothorax|normal chest").any()
    )
    assert not table.drop(index=pool.index)[["draft", "not_assessed", "draft_notes"]].any(axis=None)

    page = (tmp_path / "batch-files/contact-sheet.html").read_text()
    assert page.count("Not assessed by the model") == 5 and "&lt;an&gt;" in page
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    config = (tmp_path / "tasks-files/labelling-config.xml").read_text()
    assert [task["data"]["not_assessed"] for task in tasks] == table["not_assessed"].tolist()
    assert "$not_assessed" in config
    assert all(LabelInterface(config).validate_task({"data": task["data"]}) for task in tasks)
    with pytest.raises(BicalError, match="has no report"):
        command("campaign", "submit", composed.path, tmp_path / "batch.csv")


def test_editing_the_vocabulary_or_the_template_refits(composed, tmp_path):
    def edema():
        ledger = Ledger.read(composed)
        studies = Studies.from_table(ledger.studies.loc[["n0"]])
        return latest_generator(ledger, Runtime()).finding_probabilities(studies)["Edema"].item()

    assert edema() < 0.2
    edits = {"words.yaml": "findings: {Edema: {named_by: [boggy lung]}}"}
    edits["site.yaml"] = "sentences: {Edema: There is edema.}"
    for name, text in edits.items():
        version = latest_model(ledger := Ledger.read(composed)).version
        assert is_current(ledger, version) and not untrained_models(ledger)
        (tmp_path / name).write_text(text)
        assert not is_current(ledger, version) and untrained_models(ledger)
        with pytest.raises(BicalError, match="campaign train"):
            edema()
        advance(composed, pick=False)
        assert edema() > 0.5 and not is_current(ledger, version)


def test_untrained_models_are_counted_without_reading_every_file(campaign, tmp_path, monkeypatch):
    command("campaign", "submit", campaign.path, sheet(tmp_path / "a.csv", {"0012": "Clear."}))
    monkeypatch.setattr("bical.store.damage.find_damaged", lambda _: pytest.fail("It searched."))
    assert json.loads(command("campaign", "status", campaign.path, "--json"))["untrained"] == 1
