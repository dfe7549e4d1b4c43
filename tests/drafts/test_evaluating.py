import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import bical
from bical.data.datasets.phantoms import write_phantoms
from bical.data.io.tables import read_table, write_table
from bical.data.studies import Studies
from bical.drafts.evaluating import check_new_studies
from bical.drafts.labelled import Options
from bical.drafts.models import open_model
from bical.errors import BicalError
from bical.generator.drafts import Draft, Prediction
from bical.generator.exported import write_export
from tests.campaign.world import command
from tests.flows.runs import read_all


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Other phantoms than the model learnt from, of other patients."""
    path = write_phantoms(tmp_path_factory.mktemp("site"), 90, seed=5)
    table = read_table(path).drop(columns="split", errors="ignore")
    table["patient_id"] = "site-" + table["patient_id"]
    write_table(table.assign(ward=[["<b>A", "B"][n % 2] for n in range(len(table))]), path)
    return path


def test_the_command_scores_the_drafts_that_a_reader_gets(composed_run, site, tmp_path):
    said = command("evaluate", composed_run, site, "--by", "ward,sex", "--out", tmp_path)
    metrics = pd.read_parquet(tmp_path / "metrics.parquet")
    assert list(metrics) == "by group finding metric value low high positives".split()  # noqa: SIM905
    drafts = bical.draft(composed_run, site)
    reports = read_table(site).set_index("id")["report"][drafts["id"]]
    truth = bical.label(reports)["Cardiomegaly"] == 1
    own = metrics.query("by == 'all' and finding == 'Cardiomegaly'").set_index("metric")
    expected = roc_auc_score(truth, drafts["probability: Cardiomegaly"])
    assert own.at["auc", "value"] == pytest.approx(expected, abs=0.005)
    flagged = (drafts["findings"] + drafts["suggested"]).str.contains("Cardiomegaly")
    assert own.at["sensitivity", "value"] == pytest.approx(flagged[truth].mean())

    page = (tmp_path / "report.html").read_text()
    assert drafts.at[0, "model"] in page
    assert "&lt;b&gt;A" in page
    assert "<b>A" not in page
    assert "too few cases" in said
    assert "No normal studies can be set aside" in said
    aside = bical.draft(composed_run, site, set_aside=1, evaluation=tmp_path)
    assert not aside["set_aside"].any()
    assert "set_aside" not in drafts

    record = json.loads((tmp_path / "evaluation.json").read_text())
    record["set_aside_below"]["5"] = limit = drafts["priority"].median()
    (tmp_path / "evaluation.json").write_text(json.dumps(record))
    aside = bical.draft(composed_run, site, set_aside=5, evaluation=tmp_path)
    assert aside["set_aside"].any()
    assert aside.query("set_aside").eval(f"priority <= {limit} and warning == ''").all()
    with pytest.raises(BicalError, match="holds other files"):
        bical.evaluate(composed_run, site, out=composed_run)


def test_what_a_model_learnt_from_is_left_out(composed_run, manifest, site, phantoms, tmp_path):
    model = open_model(composed_run, None, None, "cpu")
    learnt = pd.read_parquet(model.folder.parent / "labelled.parquet")["id"]
    patient = read_table(manifest).set_index("id").at[learnt[0], "patient_id"]
    table = read_table(site)
    returning = table["patient_id"] == table["patient_id"].iloc[0]
    write_table(
        table.assign(patient_id=table["patient_id"].mask(returning, patient)),
        again := site.with_name("again.csv"),
    )
    examples = Studies.of(phantoms[:1])
    write_export("composed", model.generator, examples, tmp_path / "m", training=model.training())
    assert f'"{patient}"' not in (tmp_path / "m/bical.json").read_text()
    for source in (composed_run, tmp_path / "m"):
        assert ": 24." in command("evaluate", source, manifest, "--out", tmp_path / "out")
    command("evaluate", tmp_path / "m", again, "--out", tmp_path / "out")
    kept = pd.read_parquet(tmp_path / "out/predictions.parquet")["id"]
    assert len(kept)
    assert not kept.isin(table["id"][returning]).any()

    write_export("composed", model.generator, examples, tmp_path / "old")
    said = command("evaluate", tmp_path / "old", manifest, "--out", tmp_path / "out")
    assert "cannot tell all that it learnt from" in said


def test_local_thresholds_are_judged_on_other_patients(composed_run, site, tmp_path):
    copy, out = tmp_path / "copy", tmp_path / "out"
    after = bical.evaluate(composed_run, site, out=out, local_thresholds=copy)
    before = pd.read_parquet(out / "other-metrics.parquet")
    aucs = [m.query("metric == 'auc' and finding == 'Cardiomegaly'") for m in (before, after)]
    assert aucs[0]["value"].item() == pytest.approx(aucs[1]["value"].item())
    ids = {open_model(source, None, None, "cpu").id for source in (composed_run, copy)}
    assert len(ids) == 2
    # The copy knows the patients who set its thresholds, so it leaves the same ones out again.
    pd.testing.assert_frame_equal(bical.evaluate(copy, site), after)
    with pytest.raises(BicalError, match="not a finished evaluation of this model"):
        bical.draft(composed_run, site, set_aside=5, evaluation=out)


def test_a_text_model_has_no_auc(small_run, composed_run, manifest, site, tmp_path):
    metrics = bical.evaluate(small_run, site, against=composed_run, out=tmp_path / "out")
    assert metrics.query("metric == 'auc'")["value"].isna().all()
    assert metrics.query("metric == 'specificity'")["value"].notna().all()
    with pytest.raises(BicalError, match="preset composed"):
        bical.evaluate(small_run, manifest, local_thresholds=tmp_path / "copy")


def test_the_monitor_takes_each_study_once(composed_run, site, tmp_path):
    model, table = open_model(composed_run, None, None, "cpu"), read_table(site)
    sizes = []
    for share in (0.5, 0.5, 0.6, 1):
        write_table(table[: int(share * len(table))], so_far := site.with_name("so-far.csv"))
        check = check_new_studies(model, so_far, tmp_path, Options(), None, 30)
        sizes.append((check.trend["period"].nunique(), check.waiting > 0))
    assert sizes == [(1, False), (1, False), (1, True), (2, False)]
    assert not check.shifts


def test_a_critical_finding_comes_first():
    def draft(normal, *suggested, **more):
        named = tuple(Prediction(name, 0.2) for name in suggested)
        return Draft(suggested=named, probabilities={"No Finding": normal}, **more)

    ordered = [draft(0.9), draft(0.01, "Edema"), Draft(), draft(0.7, "Pneumothorax")]
    assert [one.priority for one in ordered] == pytest.approx([0.1, 0.99, 1, 1.2])
    assert draft(0.7, "Edema", critical=("Edema",)).only_suggesting("Why.").priority == 1.2


def test_the_deployments_publish_no_patient_data_and_fail_on_a_shift(
    prefect, composed_run, site, tmp_path
):
    from flows import evaluate as flows

    form, out = {"model": str(composed_run), "data": str(site)}, str(tmp_path / "evaluation")
    flows.evaluate(**form, out=out, by="ward")
    table = read_table(site)
    for name in table["image"]:  # Another machine, whose films are darker and noisier.
        pixels = np.asarray(Image.open(site.parent / name).convert("L")) * 0.6
        pixels += np.random.default_rng(0).uniform(0, 60, pixels.shape)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
    write_table(table, tmp_path / "new.csv")
    form |= {"out": str(tmp_path / "monitor"), "baseline": out, "fewest": 30}
    flows.monitor(**form)
    with pytest.raises(BicalError, match="images have shifted"):
        flows.monitor(**form | {"data": str(tmp_path / "new.csv")})
    artifacts = read_all("artifacts")
    assert {"metrics", "report", "monitor-trend"} <= {one["key"] for one in artifacts}
    stored = json.dumps([artifacts, read_all("flow_runs"), read_all("task_runs")])
    for private in (table["patient_id"].iloc[0], table["image"].iloc[0], "<b>A"):
        assert private not in stored
