from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bical
from bical.campaign.advance import advance
from bical.campaign.ledger import Answer, Ledger, Submission
from bical.campaign.start import start
from bical.campaign.test_sample import _with_draw, sampling_weights
from bical.config.resolve import resolve_settings
from bical.data.datasets.phantoms import write_phantoms
from bical.data.io.tables import read_table, write_table
from bical.drafts.models import open_model
from bical.errors import BicalError
from bical.store import CampaignFolder
from tests.campaign.world import command, sheet


def test_weights_undo_the_enrichment_and_the_strategys_picks(campaign):
    def answering(ids):
        return [Submission(1, "", "a", accepted=[Answer(study, "text") for study in ids])]

    real, rng, estimates = Ledger.read(campaign), np.random.default_rng(0), []
    ids = pd.Index([f"s{n:04}" for n in range(2000)], name="id")
    for _ in range(25):
        score = pd.Series(rng.random(len(ids)), ids)
        truth = rng.random(len(ids)) < score**8
        split = np.where(np.arange(len(ids)) < 100, "test", "train")
        studies = pd.DataFrame(dict.fromkeys(["patient_id", "study_id", "digest"], ids), ids)
        picked = ids[(split == "train") & (score > 0.8) & (rng.random(len(ids)) < 0.4)]
        ledger = replace(
            real, studies=studies.assign(split=split), submissions=answering(picked), batches=[]
        )
        grown = _with_draw(ledger, 300, score, True)
        assert (grown["split"][picked] == "train").all()
        # Only half of the new draw has been reported.
        reported = ids[(grown["draw"] == 0) | ((grown["draw"] == 1) & (rng.random(len(ids)) < 0.5))]
        weights = sampling_weights(replace(ledger, studies=grown, submissions=answering(reported)))
        cases = truth[weights.index]
        estimates.append(
            np.array([cases.mean(), np.average(cases, weights=weights)]) - truth.mean()
        )
    plain, weighted = np.mean(estimates, axis=0)
    assert plain > 0.08
    assert abs(weighted) < 0.01


def test_a_test_sample_grows_and_an_earlier_model_is_exported(models, tmp_path):
    rows = read_table(data := write_phantoms(tmp_path / "data", 90)).set_index("id")
    write_table(rows.drop(columns=["report", "split"], errors="ignore").reset_index(), data)
    chosen = [f"composed.encoder={models / 'dinov2'}", "strategies=random", "batch=12"]
    start(tmp_path / "c", data, resolve_settings("composed", overrides=chosen), budget=40, test=8)
    campaign, ids = CampaignFolder.open(tmp_path / "c"), []

    def report_a_batch():
        advance(campaign)
        answers = rows["report"][Ledger.read(campaign).batches[-1].ids].to_dict()
        command("campaign", "submit", campaign.path, sheet(tmp_path / "answers.csv", answers))
        advance(campaign, pick=False)
        ids.append(open_model(campaign.path, None, None, "cpu").id)

    assert "about 3,000 for a rare one" in command("campaign", "test", campaign.path)
    with pytest.raises(BicalError, match="Submit a batch first"):
        command("campaign", "test", campaign.path, "--add", 10, "--enrich", "Cardiomegaly")
    report_a_batch()
    before = Ledger.read(campaign)
    with pytest.raises(BicalError, match="The pool has only"):
        command("campaign", "test", campaign.path, "--add", 90)
    command("campaign", "test", campaign.path, "--add", 16, "--enrich", "cardiomegaly")
    report_a_batch()
    report_a_batch()
    after = Ledger.read(campaign)
    added = len(after.usable("test")) - len(before.usable("test"))
    assert added > 8
    assert after.record["budget"] == 40 + added
    assert after.studies.groupby("patient_id")["split"].nunique().max() == 1
    assert "Cardiomegaly: about" in command("campaign", "test", campaign.path)

    exported = ["--model", tmp_path / "m", "--manifest", tmp_path / "set.csv"]
    command("campaign", "export", campaign.path, *exported, "--earlier", ids[0])
    assert open_model(tmp_path / "m", None, None, "cpu").id == ids[0] != ids[-1]
    with pytest.raises(BicalError, match=rf"It has {ids[0]} \(12 reports\)"):
        command("campaign", "export", campaign.path, "--model", tmp_path / "n", "--earlier", 5)

    # The exported set has pseudonyms and new image files, and still gives the same studies.
    sources = (campaign.path, tmp_path / "set.csv")
    own, again = (bical.evaluate(campaign.path, s).query("metric == 'prevalence'") for s in sources)
    assert own["value"].tolist() == pytest.approx(again["value"].tolist(), abs=1e-4)
    assert own["value"].iloc[0] != own["positives"].iloc[0] / len(after.reports("test"))
