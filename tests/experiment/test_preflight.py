"""What is said before any long work: refusals, the dry run, the doctor and fetched models."""

import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

import bical
from bical.compute import models as model_files
from bical.config.resolve import read_request, resolve_settings
from bical.errors import BicalError
from bical.experiment.runs import fit_budget, locate_run, plan_run
from flows.cli import app
from tests.experiment.runs import flags


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["rounds=10", "batch=100"], "The budget, 10 rounds of 100 labels, is above the pool"),
        (["encoders.image=chess"], "CheSS needs its checkpoint"),
        (["encoders.text=UFNLP/gatortron-absent"], "Cannot get the model UFNLP/gatortron-absent"),
        (["generator.encoder=/no/such/model"], "not a model folder"),
        (["generator.kind=other"], "no generator 'other'"),
        (["labeler.name=chexpert"], "chexpert"),
        (["first_batch=strategy"], "writes nothing until it has been trained"),
        (["strategies=ensv", "generator.dropout=0"], "needs generator.dropout above 0"),
        (["runtime.ranks=2"], "needs runtime.deepspeed=true"),
        ([f"runtime.device=cuda:{torch.cuda.device_count()}"], "GPU(s) that torch can use"),
    ],
)
def test_refused_before_a_run_folder_is_made(manifest, tiny, tmp_path, overrides, message):
    with pytest.raises(BicalError, match=re.escape(message)):
        bical.run(manifest, settings=[*tiny, *overrides], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_left_alone(manifest, tiny, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(BicalError, match="holds other files"):
        bical.run(manifest, settings=tiny, out=tmp_path)


def test_a_run_is_named_by_its_identity_alone(manifest, tiny, models, tmp_path):
    encoder = shutil.copytree(models / "dinov2", tmp_path / "encoder")

    def name(*overrides, data=manifest):
        request = read_request(overrides=[*tiny, f"generator.encoder={encoder}", *overrides])
        return locate_run(plan_run(data, request, None))[0].path.name

    usual = name()
    assert usual == name("seeds=7", "rounds=2", "strategies=nsp", "scoring.protocols=coco")
    assert usual == name("runtime.inference_batch=1", "variants.half={kind: bical, c: 0.1}")
    assert usual == name("variants.bical.c=0.5", "training.clip_norm=1")
    assert usual == name(data=shutil.copytree(manifest.parent, tmp_path / "moved"))
    others = [name(change) for change in ("batch=3", "variants.bical.c=0.1", "data.seed=1")]
    weights = load_file(models / "dinov2" / "model.safetensors")
    save_file({key: value + 1 for key, value in weights.items()}, encoder / "model.safetensors")
    assert len({usual, *others, name()}) == 5


def test_the_dry_run_counts_the_work_and_does_none(manifest, tiny, tmp_path):
    overrides = [*tiny, "strategies=random,ensp", "candidates=10", "encoders.text=org/absent"]
    printed = invoke(
        "run", manifest, *flags(overrides), "--dry-run", "--out", tmp_path / "run"
    ).stdout
    scored = int(re.search(r"(\d+) to score", printed)[1])
    assert re.search(rf"0 +random +0 +3 +75 +{3 * scored} ", printed)
    assert re.search(rf"1 +ensp +0 +3 +75 +{3 * scored + 2 * 10 * 10} +dropout passes", printed)
    assert "Nothing to download" in printed and not (tmp_path / "run").exists()
    printed = invoke(
        "run", manifest, *flags(overrides), "--dry-run", "--strategies", "bical"
    ).stdout
    assert "To download: org/absent" in printed
    printed = invoke("run", manifest, "--preset", "paper", "--batch", 2, "--dry-run").stdout
    assert re.search(r"26 +full-tune +2 +1 ", printed) and "Not ready to run: CheSS" in printed


def test_with_no_options_a_run_is_composed_and_fits_its_pool(manifest):
    done = invoke("run", manifest, "--dry-run")
    assert "To fit the pool of 30 studies, the budget is 6 round(s) of 5 labels" in done.stdout
    assert "optimiser" not in done.stdout and "--preset" not in done.output


@pytest.mark.parametrize(
    ("pool", "given", "budget"),
    [
        (2200, {}, (10, 100)),
        (113, {}, (5, 20)),
        (640, {}, (6, 100)),
        (3, {}, (3, 1)),
        (113, {"rounds": 10}, (10, 10)),
        (95, {}, (9, 10)),
        (113, {"batch": 30}, (3, 30)),
        (113, {"rounds": 10, "batch": 100}, (10, 100)),
        (113, {"preset": "paper"}, (10, 100)),
    ],
)
def test_only_the_part_of_a_budget_that_nobody_chose_is_fitted(pool, given, budget):
    fitted = fit_budget(resolve_settings(**given), pool)
    assert (fitted.rounds, fitted.batch) == budget


def test_a_fitted_budget_leaves_a_run_the_short_last_round_that_it_has():
    assert fit_budget(resolve_settings(), 950, begun=10).rounds == 10


def test_the_doctor_says_what_stands_in_the_way(prefect, tiny):
    assert invoke("doctor", *flags(tiny)).exit_code == 0
    result = invoke("doctor", *flags([*tiny, "encoders.image=chess", "encoders.text=org/absent"]))
    problems = [
        line.split()[1] for line in result.stdout.splitlines() if line.startswith("problem")
    ]
    assert (result.exit_code, problems) == (1, ["org/absent", "CheSS"])


def test_fetched_models_are_found_with_no_hub(models, tmp_path, monkeypatch):
    hub = {"facebook/dinov2-small": "dinov2", "sentence-transformers/all-MiniLM-L6-v2": "megatron"}
    with monkeypatch.context() as patch:
        patch.setattr(model_files, "_download", lambda name: models / hub[name])
        invoke("models", "fetch", tmp_path / "carried")
    monkeypatch.setenv("BICAL_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("BICAL_MODELS", str(tmp_path / "carried"))
    for name, source in hub.items():
        found = model_files.resolve_model(name)
        assert found.path == tmp_path / "carried" / name
        assert found.fingerprint == model_files.resolve_model(str(models / source)).fingerprint
