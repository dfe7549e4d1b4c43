"""What a run refuses to mix, and how runs of earlier releases are taken up."""

import json
import shutil
from dataclasses import dataclass

import pytest

from bical.compute.plugins import class_path
from bical.config.resolve import read_request, resolve_settings
from bical.errors import BicalError
from bical.experiment.preflight import hub_models
from bical.experiment.runs import plan_run
from bical.generator.encoder_decoder.generator import EncoderDecoder
from bical.labelers import rules
from bical.store import RunFolder
from bical.store.migrations import TRAINING_LABELER
from bical.strategies import Needs
from tests.experiment.runs import run
from tests.release.conftest import stored  # noqa: F401 (a fixture)
from tests.release.scenario import SETTINGS

RETRIEVAL = "generator.kind=tests.release.plugins:Retrieval"
ONE_ROUND = ["strategies=random", "rounds=1", "training.epochs=1"]


def test_a_plug_ins_encoder_is_fetched_and_fingerprinted(
    manifest, tiny, models, tmp_path, monkeypatch
):
    encoder = shutil.copytree(models / "dinov2", tmp_path / "models/lab/encoder")
    monkeypatch.setenv("BICAL_MODELS", str(tmp_path / "models"))
    overrides = [*tiny, *ONE_ROUND, RETRIEVAL, "generator.encoder=lab/encoder"]
    assert hub_models(resolve_settings(overrides=overrides)) == ["lab/encoder"]
    run(manifest, tmp_path / "run", overrides)
    shutil.copy(models / "vit/model.safetensors", encoder)
    with pytest.raises(BicalError, match="another revision of lab/encoder"):
        run(manifest, tmp_path / "run", overrides)


def test_another_version_of_the_generator_is_refused(manifest, tiny, tmp_path, monkeypatch):
    run(manifest, tmp_path, [*tiny, *ONE_ROUND])
    monkeypatch.setattr(EncoderDecoder, "version", EncoderDecoder.version + 1)
    with pytest.raises(BicalError, match="another version of its generator"):
        run(manifest, tmp_path, [*tiny, *ONE_ROUND])


def test_a_guided_run_outlasts_a_new_version_of_the_rules(manifest, tiny, tmp_path, monkeypatch):
    first = rules.VERSION
    run(manifest, tmp_path, [*tiny, *ONE_ROUND], "guided")
    monkeypatch.setattr(rules, "VERSION", first + 1)
    run(manifest, tmp_path, [*tiny, *ONE_ROUND, "rounds=2"], "guided")
    rounds = [folder for _, folder in RunFolder(tmp_path).finished_rounds()]
    assert [folder.labeler_version.read_text() for folder in rounds] == [f"{first}", f"{first + 1}"]


@pytest.mark.parametrize("preset", [None, "guided", "paper"])
def test_a_released_run_is_found_under_its_released_name(stored, preset):  # noqa: F811
    (stored / "runs").mkdir()
    folder = (stored / f"run-{preset or 'small'}").rename(stored / "runs/manifest-0123456789")
    overrides = [*SETTINGS[preset or "small"], "strategies=random", "rounds=1"]
    same, other = (read_request(preset, None, [*overrides, *more]) for more in ([], ["batch=5"]))
    assert plan_run(stored / "data", same, None).folder == RunFolder(folder)
    assert plan_run(stored / "data", other, None).folder is None


def test_a_released_run_with_a_vocabulary_keeps_to_one(stored):  # noqa: F811
    folder, words = stored / "run-guided", stored / "words.yaml"
    record = json.loads((folder / "run.json").read_text())
    record["models"][TRAINING_LABELER]["fingerprint"] = "0123456789ab"
    (folder / "run.json").write_text(json.dumps(record))
    plain = [*SETTINGS["guided"], "strategies=random", "rounds=1"]
    with pytest.raises(BicalError, match="findings from another labeler"):
        run(stored / "data", folder, plain, "guided")
    words.write_text("ignored: [stent]")
    run(stored / "data", folder, [*plain, f"labeler.vocabulary={words}"], "guided")
    words.write_text("ignored: [clip]")
    with pytest.raises(BicalError, match="findings from another labeler"):
        run(stored / "data", folder, [*plain, f"labeler.vocabulary={words}"], "guided")


def test_an_edited_strategy_keeps_its_rounds_with_a_warning(manifest, tiny, tmp_path, caplog):
    def define(sign):
        names = {"dataclass": dataclass, "Needs": Needs, "__name__": __name__}
        code = f"""
@dataclass(frozen=True)
class Edited:
    version, needs = 1, Needs()

    def select(self, query):
        return query.pick_highest([{sign} * n for n in range(len(query.candidates))])
"""
        exec(code, names)
        return class_path(names["Edited"])

    quick = [*tiny, "rounds=2", "training.epochs=1", "decoding.max_new_tokens=2"]
    for sign, warned in ((1, False), (1, False), (-1, True), (-1, True)):
        caplog.clear()
        run(manifest, tmp_path, [*quick, f"strategies={define(sign)}"])
        assert ("The code of the strategy edited has changed" in caplog.text) == warned
