"""The preset `composed` in runs and campaigns."""

import shutil
from unittest.mock import patch

import pandas as pd
import pytest

from bical.campaign.advance import advance
from bical.campaign.exports import export_model
from bical.campaign.ledger import Ledger
from bical.campaign.start import start
from bical.config.resolve import resolve_settings
from bical.drafts.drafting import draft_reports
from bical.errors import BicalError
from bical.store import CampaignFolder
from tests.campaign.world import command, sheet
from tests.experiment.runs import assert_same_results, run, table

PLANTED = "The diaphragm is unremarkable. The heart size is enlarged. There is a fracture."


@pytest.fixture(scope="module")
def rows(clinic):
    return clinic[:50].drop(columns="findings").assign(split=["train"] * 40 + ["test"] * 10)


@pytest.fixture(scope="module")
def settings(models):
    names = [f"{name}={models / 'dinov2'}" for name in ("composed.encoder", "encoders.image")]
    names.append(f"encoders.text={models / 'megatron'}")
    return [*names, "composed.grid=4", "runtime.device=cpu", "seeds=0", "rounds=2", "batch=10"]


def run_on(rows, folder, settings):
    rows.to_csv(folder.with_suffix(".csv"), index=False)
    return run(folder.with_suffix(".csv"), folder, settings, "composed")


def saved_models(folder):
    paths = [*folder.rglob("model/composed.json"), *folder.rglob("model/findings.npz")]
    assert paths
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_reports_that_were_never_picked_reach_nothing(rows, settings, tmp_path):
    settings = [*settings, "strategies=bical,ensv", "rounds=2", "batch=8"]
    true = run_on(rows, tmp_path / "true", settings)
    hidden = (rows["split"] == "train") & ~rows["id"].isin(table(true, "selections")["id"])
    assert hidden.sum() >= 10
    altered = rows.assign(report=rows["report"].mask(hidden, PLANTED))
    other = run_on(altered, tmp_path / "other", settings)
    assert_same_results(true, other)
    assert saved_models(true) == saved_models(other)


def test_a_test_studys_report_never_becomes_a_sentence(rows, settings, tmp_path):
    def learnt(split):
        planted = rows.assign(report=rows["report"].mask(rows["split"] == split, PLANTED))
        options = [*settings, "strategies=random", "rounds=1", "batch=40"]
        return b"".join(saved_models(run_on(planted, tmp_path / split, options)).values())

    assert b"diaphragm is unremarkable" in learnt("train")
    from_test = learnt("test")
    assert b"diaphragm" not in from_test and b"heart size is enlarged" not in from_test


@pytest.mark.slow
def test_every_strategy_runs_or_is_refused_by_name(rows, settings, tmp_path):
    able = "random,bical,nsp,ensp,ensv,bleuvar,coreset,typiclust,maxherding,idds,novelty,full-tune"
    out = run_on(rows, tmp_path / "run", [*settings, f"strategies={able}"])
    assert set(table(out, "metrics")["strategy"]) == set(able.split(","))
    run_on(rows, tmp_path / "own", [*settings, "strategies=bical", "encoders.image=generator"])
    for setting, message in (
        ("strategies=cal", "log_probabilities"),
        ("guidance.enabled=true", "has no guidance"),
    ):
        with pytest.raises(BicalError, match=message):
            run_on(rows, tmp_path / "refused", [*settings, setting])


def test_the_template_counts_by_its_content(rows, settings, tmp_path):
    template = tmp_path / "site.yaml"
    settings = [*settings, "strategies=random", "rounds=1"]
    with pytest.raises(BicalError, match=r"site\.yaml"):
        run_on(rows, tmp_path / "run", [*settings, f"composed.template={template}"])
    template.write_text("normal:\n  findings: Two views were read.\n")
    run_on(rows, tmp_path / "run", [*settings, f"composed.template={template}"])

    moved = template.rename(tmp_path / "moved.yaml")
    assert b"Two views were read." in b"".join(saved_models(tmp_path / "run").values())
    run_on(rows, tmp_path / "run", [*settings, f"composed.template={moved}"])
    moved.write_text("normal:\n  findings: One view was read.\n")
    for changed in ([f"composed.template={moved}"], []):
        with pytest.raises(BicalError, match=r"another composed\.template"):
            run_on(rows, tmp_path / "run", [*settings, *changed])


def test_a_campaign_learns_and_its_export_drafts_alone(rows, settings, tmp_path, cache):
    rows.drop(columns="report").to_csv(tmp_path / "images.csv", index=False)
    chosen = resolve_settings("composed", overrides=[*settings, "strategies=bical", "batch=15"])
    start(tmp_path / "campaign", tmp_path / "images.csv", chosen)
    campaign, reports = CampaignFolder.open(tmp_path / "campaign"), rows.set_index("id")["report"]
    with patch("bical.campaign.results.write_report"):
        for _ in range(2):
            advance(campaign, pick=True)
            answers = reports[Ledger.read(campaign).batches[-1].ids].to_dict()
            command("campaign", "submit", campaign.path, sheet(tmp_path / "answers.csv", answers))
        advance(campaign, pick=False)
    assert export_model(Ledger.read(campaign), tmp_path / "model") == 30

    expected = draft_reports(campaign.path, rows["image"][40:])
    assert expected["suggested"].nunique() > 1
    shutil.rmtree(campaign.path)
    shutil.rmtree(cache)
    drafted = draft_reports(tmp_path / "model", rows["image"][40:])
    pd.testing.assert_frame_equal(drafted, expected, atol=1e-3)
