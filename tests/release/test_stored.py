"""What users stored with the release opens, drafts the same reports, and can be extended."""

import json

import pandas as pd
import pytest

import bical
from tests.release.scenario import SETTINGS, answer, images, run
from tests.release.surface import command


@pytest.mark.parametrize("preset", SETTINGS)
@pytest.mark.parametrize("kind", ["run", "campaign", "model"])
def test_a_stored_model_drafts_what_it_drafted_then(stored, released, kind, preset):
    drafts = bical.draft(stored / f"{kind}-{preset}", images(stored))
    was = dict(released["drafts"][f"{kind}-{preset}"])
    assert drafts["probability"].tolist() == pytest.approx(was.pop("probability"), abs=2e-3)
    # A guided model's `findings` were its predictions, and are now what its text states.
    was.pop("findings", None)
    assert drafts[list(was)].to_dict("list") == was


@pytest.mark.parametrize("preset", ["small", "paper"])
def test_a_half_finished_run_resumes_and_extends(prefect, stored, preset):
    folder = stored / f"run-{preset}"
    picks = pd.read_parquet(folder / "selections.parquet")
    kept = [path for path in folder.rglob("*.parquet") if path.stem in ("selection", "generations")]
    contents = [path.read_bytes() for path in kept]

    run(stored, preset, 3)

    assert [path.read_bytes() for path in kept] == contents
    after = pd.read_parquet(folder / "selections.parquet")
    assert len(picks.merge(after, on=["strategy", "seed", "round", "id"])) == len(picks)
    assert after.groupby("strategy")["id"].nunique().to_dict() == {"bical": 18, "random": 18}
    metrics = pd.read_parquet(folder / "metrics.parquet")
    assert metrics.groupby("strategy")["n_labelled"].unique().map(sorted).tolist() == [
        [6, 12, 18],
        [6, 12, 18],
    ]
    assert (folder / "report.html").exists()


def test_a_stored_run_is_reported_and_exported_as_it_stands(stored):
    command("report", stored / "run-guided")
    command("export", stored / "run-guided", "--out", stored / "pairs.csv", "--strategy", "random")
    assert "random" in (stored / "run-guided/report.html").read_text()
    assert set(pd.read_csv(stored / "pairs.csv")["round"]) == {2}


@pytest.mark.parametrize("preset", ["guided", "paper"])
def test_a_campaign_takes_its_open_batch_and_goes_on(prefect, stored, released, preset):
    folder, was = stored / f"campaign-{preset}", released["statuses"][preset]

    def status():
        return json.loads(command("campaign", "status", folder, "--json"))

    counts = {key: value for key, value in was.items() if isinstance(value, int)}
    assert counts.items() <= status().items()

    command("campaign", "submit", folder, answer(stored, stored / f"sheets/{preset}-2.csv"))
    command("campaign", "next", folder, "--out", stored / "third.csv", "--drafts")
    command("campaign", "export", folder, "--model", stored / "exported")

    now = status()
    assert (now["labelled"], now["batches"]) == (was["labelled"] + was["pending"], 3)
    assert sorted({point["n_labelled"] for point in now["curve"]}) == [6, 12]
    drafts = [bical.draft(path, images(stored))["draft"] for path in (folder, stored / "exported")]
    assert drafts[0].equals(drafts[1])


def test_a_stored_classifier_predicts_what_it_predicted_then(stored):
    folder, table = stored / "classifier", stored / "labelled.csv"
    command("classifier", "predict", folder, table, "--out", stored / "again.csv")
    was, now = pd.read_csv(stored / "predicted.csv"), pd.read_csv(stored / "again.csv")
    pd.testing.assert_frame_equal(now[was.columns], was, atol=2e-3)
    labels = bical.label(["the effusion is small."], labeler=str(folder))
    assert labels.loc[0].to_dict() == {"Effusion": 1, "Hernia": 0}
