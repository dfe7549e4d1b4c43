import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from safetensors.numpy import load_file

from bical.compute.files import remove
from bical.data.findings import FINDINGS
from bical.data.studies import Studies
from bical.drafts.drafting import draft_reports
from bical.drafts.models import open_model
from bical.errors import BicalError
from bical.strategies import kinds, strategy_class
from bical.strategies.bical import BiCAL
from tests.experiment.runs import assert_same_results, run, table, work_done


@pytest.fixture(scope="module")
def finished(manifest, tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    run(manifest, out, tiny, page=True)
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def edited(manifest, target, edit):
    rows = pd.read_csv(manifest, dtype=str)
    rows["image"] = [str(manifest.parent / image) for image in rows["image"]]
    edit(rows)
    rows.to_csv(target, index=False)
    return target


def test_the_run_folder(finished):
    picks, metrics = table(finished, "selections"), table(finished, "metrics")
    studies = pd.read_parquet(finished / "studies.parquet").set_index("id")
    assert picks.groupby("strategy")["id"].nunique().to_dict() == {"bical": 12, "random": 12}
    assert set(studies.loc[picks["id"], "split"]) == {"train"}
    assert picks.query("round == 1").groupby("strategy")["id"].agg(tuple).nunique() == 1
    assert picks.query("strategy == 'bical' and round == 3")["s_close"].max() > 0
    assert set(zip(metrics["round"], metrics["n_labelled"], strict=True)) == {
        (1, 4),
        (2, 8),
        (3, 12),
    }
    assert {"bleu_1", "bleu_4", "rouge_2", "rouge_l", "clinical_macro_f1"} <= set(metrics["metric"])
    assert "report" not in studies
    assert "synthetic" in (finished / "report.html").read_text()

    def holding(name):
        return {str(path.parent.relative_to(finished)) for path in finished.rglob(name)}

    last = {f"trials/{name}/seed-0/round-03" for name in ("bical", "random")}
    assert holding("model") == {"first-round/seed-0", *last}
    assert holding("pool-generations.parquet") == {
        f"trials/bical/seed-0/round-0{n}" for n in (2, 3)
    }
    record = json.loads((finished / "run.json").read_text())
    assert record["format_version"] == 3 and record["circumstances"][0]["hardware"]["threads"] == 1


def test_a_finished_run_that_was_moved_repeats_no_work(manifest, tiny, copy):
    before = work_done(copy)
    run(manifest, copy, tiny)
    run(manifest, copy, [*tiny, "rounds=2", "runtime.inference_batch=3"])
    assert work_done(copy) == before
    assert table(copy, "metrics")["round"].max() == 3


def test_a_run_takes_more_rounds_seeds_and_strategies(manifest, tiny, finished, tmp_path):
    run(manifest, tmp_path, [*tiny, "strategies=bical", "rounds=1"])
    first = work_done(tmp_path)
    run(manifest, tmp_path, [*tiny, "strategies=bical", "rounds=2"])
    run(manifest, tmp_path, tiny)
    assert_same_results(finished, tmp_path)
    assert first.items() <= work_done(tmp_path).items()
    run(manifest, tmp_path, [*tiny, "strategies=random", "seeds=5", "rounds=1"])
    picks = table(tmp_path, "selections").query("strategy == 'random' and round == 1")
    assert picks.groupby("seed")["id"].agg(frozenset).nunique() == 2


def test_deleted_outputs_are_computed_again(manifest, tiny, finished, copy):
    (copy / "trials/bical/seed-0/round-02/generations.parquet").unlink()  # its model was pruned
    shutil.rmtree(copy / "trials/random/seed-0/round-03/model")
    shutil.rmtree(copy / "trials/bical/seed-0/round-03")
    shutil.rmtree(copy / "embeddings")
    (copy / "metrics.parquet").unlink()
    run(manifest, copy, tiny)
    assert_same_results(finished, copy)
    assert work_done(copy).keys() == work_done(finished).keys()


ON_FINDINGS = [kind for kind in kinds() if strategy_class(kind)().needs.finding_probabilities]
OTHER_KINDS = [kind for kind in kinds() if kind not in ON_FINDINGS]


@pytest.mark.parametrize(
    ("preset", "strategies"),
    [("small", OTHER_KINDS), ("guided", ["bical"]), ("composed", ON_FINDINGS)],
)
def test_reports_that_were_never_picked_reach_nothing(
    manifest, models, tiny, tmp_path, preset, strategies
):
    own = [f"composed.encoder={models / 'dinov2'}", "seeds=0"] if preset == "composed" else tiny
    overrides = [*own, f"strategies={','.join(strategies)}", "rounds=2", "batch=3"]
    run(manifest, tmp_path / "true", overrides, preset)
    studies = pd.read_parquet(tmp_path / "true/studies.parquet").query("split == 'train'")
    hidden = set(studies["id"]) - set(table(tmp_path / "true", "selections")["id"])
    assert len(hidden) >= 5

    def replace(rows):
        rows.loc[rows["id"].isin(hidden), "report"] = "Zygomatic quartz. A rib fracture!"

    run(edited(manifest, tmp_path / "other.csv", replace), tmp_path / "other", overrides, preset)
    assert_same_results(tmp_path / "true", tmp_path / "other")
    weights = [
        path.relative_to(tmp_path / "true") for path in tmp_path.glob("true/**/*.safetensors")
    ]
    names = {name for path in weights for name in load_file(tmp_path / "true" / path)}
    assert ("guide.vectors" in names) == (preset == "guided")
    for path in weights:
        assert (tmp_path / "true" / path).read_bytes() == (tmp_path / "other" / path).read_bytes()


def test_a_guided_run_predicts_its_findings_and_keeps_to_its_labeler(manifest, tiny, tmp_path):
    out, overrides = tmp_path / "run", [*tiny, "strategies=random", "rounds=1", "batch=16"]
    run(manifest, out, overrides, "guided")
    studies = Studies.of(list(pd.read_parquet(out / "studies.parquet")["image"]))
    predicted = open_model(out, None, None, "cpu").generator.generate(studies)["findings"]
    named = set(predicted.str.split("; ").explode()) - {""}
    assert named and named < set(FINDINGS)
    (tmp_path / "words.yaml").write_text("ignored: [stent]")
    with pytest.raises(BicalError, match="findings from another labeler"):
        run(manifest, out, [*overrides, f"labeler.vocabulary={tmp_path}/words.yaml"], "guided")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("training.epochs=3", "training.epochs=25, not 3"),
        ("batch=5", "batch=4, not 5"),
        ("data.seed=1", "data.seed=0, not 1"),
        ("variants.bical.c=0.25", "strategy bical with c=0.5, not 0.25"),
    ],
)
def test_another_experiment_is_refused_by_name(manifest, tiny, copy, change, message):
    record = (copy / "run.json").read_text()
    with pytest.raises(BicalError, match=message):
        run(manifest, copy, [*tiny, change])
    assert (copy / "run.json").read_text() == record


def test_a_new_version_of_a_strategy_or_other_data_is_refused(manifest, tiny, copy, monkeypatch):
    def correct(rows):
        rows["report"] += " Corrected."

    with pytest.raises(BicalError, match="other data"):
        run(edited(manifest, copy.parent / "other.csv", correct), copy, tiny)
    monkeypatch.setattr(BiCAL, "version", 2)
    with pytest.raises(BicalError, match="version=1, not 2"):
        run(manifest, copy, tiny)


def test_the_last_batch_takes_what_is_left_and_says_so(manifest, tiny, tmp_path):
    run(
        manifest, tmp_path, [*tiny, "strategies=bical", "rounds=2", "batch=20", "training.epochs=1"]
    )
    about = json.loads((tmp_path / "run.json").read_text())["data"]
    assert table(tmp_path, "selections")["id"].nunique() == about["pool"] < 40
    assert any("last batch is short" in note for note in about["notes"])


def test_drafts_come_from_the_runs_last_model(finished):
    expected = pd.read_parquet(finished / "trials/bical/seed-0/round-03/generations.parquet")
    images = (
        pd.read_parquet(finished / "studies.parquet").set_index("id").loc[expected["id"], "image"]
    )
    drafts = draft_reports(finished, list(images), strategy="bical", device="cpu")
    assert list(drafts["draft"]) == list(expected["generated"])
    assert "research" in drafts["notice"][0]
    with pytest.raises(BicalError, match="It has models for random seed 0, bical seed 0"):
        draft_reports(finished, list(images), seed=9)
    with pytest.raises(BicalError, match="1 of 1 images cannot be read"):
        draft_reports(finished, [finished / "missing.png"])


@pytest.mark.slow
def test_a_run_needs_no_prefect(manifest, tiny, tmp_path):
    script = "import sys, bical; sys.modules['prefect'] = None; bical.run(*eval(sys.argv[1]))"
    arguments = (str(manifest), "small", [*tiny, "strategies=random", "rounds=1"], str(tmp_path))
    subprocess.run([sys.executable, "-c", script, repr(arguments)], check=True)
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("name", "deleted"),
    [
        ("trials/bical/seed-0/round-03/labelled.parquet", "it"),
        (
            "trials/bical/seed-0/round-03/model/**/*.safetensors",
            "trials/bical/seed-0/round-03/model",
        ),
    ],
)
def test_a_damaged_file_is_named_with_a_cure_that_works(
    manifest, tiny, finished, copy, name, deleted
):
    damaged = next(copy.glob(name))
    damaged.write_bytes(damaged.read_bytes()[:200])
    longer = [*tiny, "strategies=bical", "rounds=4"]
    with pytest.raises(BicalError, match="is damaged") as caught:
        run(manifest, copy, longer)
    target = deleted if deleted == "it" else copy / deleted
    assert str(caught.value).startswith(f"{damaged} is damaged. Delete {target} and start")
    remove(damaged if deleted == "it" else target)
    run(manifest, copy, longer)
    assert len(table(finished, "selections").merge(table(copy, "selections"))) == 24


def test_what_a_killed_writer_left_anywhere_in_the_run_is_swept(manifest, tiny, copy):
    litter = [copy / ".partial-0123456789ab", copy / "first-round/seed-0/.partial-0123456789ab"]
    for folder in litter:
        folder.mkdir()
        os.utime(folder, (0, 0))
    run(manifest, copy, tiny)
    assert not any(folder.exists() for folder in litter)
