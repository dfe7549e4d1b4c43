"""What every generator must do, through the same calls that a run makes."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from safetensors.numpy import load_file, save_file

from bical.compute.runtime import Runtime
from bical.config.generators import GeneratorPlan, plan_generator
from bical.config.resolve import resolve_settings
from bical.data.studies import Studies, Study
from bical.errors import BicalError
from bical.generator import PROBABILITY, Context, registry
from bical.generator.drafts import write_drafts
from bical.generator.exported import export_beats_template, open_export, write_export
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler
from tests.generator.vision_language.world import write_chat_model
from tests.tiny import REPORTS, write_images

CPU = Runtime("cpu", "fp32")
TEXTS = REPORTS * 3
# A preset each, and last the manual's example of a generator from another package.
CASES = ["composed", "small", "guided", "paper", "vision-language", "plug-in"]


@dataclass
class Trained:
    plan: GeneratorPlan
    folder: Path
    history: pd.DataFrame
    written: pd.DataFrame
    called_the_labeler: bool

    def open(self, *methods):
        """A copy of the saved model. The test is skipped if it lacks an optional method."""
        if not all(hasattr(self.plan.cls, method) for method in methods):
            pytest.skip("it lacks this optional method")
        return self.plan.open(Context(CPU), self.folder)


def label(texts, strict=False):
    return label_reports(RulesLabeler(), texts, strict)


def settings_of(case, models):
    values = {
        "training": {"epochs": 2, "batch": 4, "max_tokens": 16, "learning_rate": 0.01},
        "decoding": {"max_new_tokens": 6},
        "generator": {"encoder": str(models / "dinov2"), "width": 32, "layers": 1, "grid": 2},
        "composed": {"encoder": str(models / "dinov2"), "grid": 2},
    }
    if case == "paper":
        values["generator"] |= {"encoder": str(models / "vit"), "decoder": str(models / "gpt2")}
    if case == "vision-language":
        values["vision_language"] = {"model": str(models / "chat")}
    if case == "plug-in":
        values["generator"]["kind"] = "tests.release.plugins:Retrieval"
    return resolve_settings("small" if case == "plug-in" else case, overrides=values)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), len(TEXTS))


@pytest.fixture(scope="module", params=CASES)
def trained(request, models, studies, tmp_path_factory):
    models = shutil.copytree(models, tmp_path_factory.mktemp("pretrained") / "models")
    if request.param == "vision-language":
        write_chat_model(models / "chat", "idefics3")
    plan, calls = plan_generator(settings_of(request.param, models)), []

    def noting_label(texts, strict=False):
        calls.append(texts)
        return label(texts, strict)

    generator = plan.open(Context(CPU, 1, noting_label))
    history = generator.fit(studies, TEXTS)
    generator.save(folder := tmp_path_factory.mktemp("saved"))
    return Trained(plan, folder, history, generator.generate(studies), bool(calls))


def test_every_built_in_generator_is_among_the_cases(models):
    assert {settings_of(case, models).generator.kind for case in CASES} > set(registry._BUILT_IN)


def test_it_writes_a_row_for_each_study(trained, studies):
    assert np.isfinite(trained.history[["step", "loss"]]).all(axis=None) and len(trained.history)
    assert list(trained.written.index) == list(range(len(studies)))
    assert all(isinstance(text, str) for text in trained.written["generated"])
    assert (trained.written["log_probability"] <= 0).all()
    probabilities = trained.written.filter(like=PROBABILITY).to_numpy()
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert len(write_drafts(trained.open(), studies)) == len(studies)


def test_a_saved_model_writes_the_same_for_a_study_in_any_batch(trained, studies):
    generator = trained.open()
    for rows in ([7], [5, 2, 5, 0]):
        expected = trained.written.iloc[rows].reset_index(drop=True)
        assert_frame_equal(generator.generate(studies[rows]), expected, atol=1e-4)
    assert not {".pt", ".bin", ".pkl"} & {path.suffix for path in trained.folder.rglob("*")}


def test_training_repeats_under_its_seed(trained, studies):
    again = trained.plan.open(Context(CPU, 1, label))
    assert_frame_equal(again.fit(studies, TEXTS), trained.history)
    assert_frame_equal(again.generate(studies), trained.written)


def test_its_traits_are_true(trained, studies):
    traits = trained.plan.traits
    assert traits.uses_labeler == trained.called_the_labeler
    assert {use.model for use in traits.model_uses} <= set(traits.models)
    if not traits.uses_whole_study:
        further = studies.members[0].images
        told = Studies(tuple(Study(study.images + further, "Cough.") for study in studies))
        assert_frame_equal(trained.open().generate(told), trained.written, atol=1e-4)


def test_dropout_passes_differ_repeat_and_leave_no_trace(trained, studies):
    generator = trained.open("generate_with_dropout")
    before = generator.generate(studies[:4])
    passes = generator.generate_with_dropout(studies[:4], 3, 1)
    assert list(passes["pass"]) == [0, 1, 2] * 4
    assert (passes["log_probability"].to_numpy().reshape(-1, 3).var(axis=1) > 0).all()
    assert passes.equals(generator.generate_with_dropout(studies[:4], 3, 1))
    assert not passes.equals(generator.generate_with_dropout(studies[:4], 3, 2))
    assert generator.generate(studies[:4]).equals(before)


def test_log_probabilities_are_a_distribution_for_each_token(trained, studies):
    first, second = trained.open("log_probabilities").log_probabilities(studies[:2], REPORTS[0])
    assert isinstance(first, np.ndarray) and first.shape == second.shape
    np.testing.assert_allclose(np.exp(first).sum(1), 1, atol=1e-4)
    assert not np.array_equal(first, second)


def test_finding_probabilities_are_those_of_the_reports(trained, studies):
    found = trained.open("finding_probabilities").finding_probabilities(studies)
    expected = trained.written.filter(like=PROBABILITY)
    assert_frame_equal(found.add_prefix(PROBABILITY), expected, atol=1e-4)


def test_embeddings_tell_studies_apart(trained, studies):
    generator = trained.open("embed")
    vectors = generator.embed(studies[:4])
    assert vectors.ndim == 2 and len(np.unique(vectors, axis=0)) == 4
    np.testing.assert_allclose(generator.embed(studies[[2]]), vectors[[2]], atol=1e-4)


def test_an_export_uses_the_cache_and_can_do_without_it(
    trained, studies, tmp_path, cache, monkeypatch
):
    generator, folder = trained.open("export"), tmp_path / "export"
    generator.generate(studies)
    shards = set(cache.rglob("*.npy"))
    guided = "findings" in trained.written
    write_export(trained.plan.kind, generator, studies[:2], folder, beats_template=guided)
    assert export_beats_template(folder) == guided
    assert_frame_equal(open_export(folder, CPU).generate(studies), trained.written, atol=1e-3)
    assert shards and set(cache.rglob("*.npy")) == shards

    if not any("pixels" in shard.parent.name for shard in shards):
        monkeypatch.setenv("BICAL_CACHE", str(folder / "bical.json/cannot-be-made"))
        assert_frame_equal(open_export(folder, CPU).generate(studies), trained.written, atol=1e-3)


def test_overwritten_bytes_in_the_cache_change_no_report(trained, studies, cache):
    trained.open().generate(studies)
    for shard in (shards := list(cache.rglob("*.npy"))):
        with shard.open("r+b") as file:
            file.seek(shard.stat().st_size // 2)
            file.write(b"\x3c" * 256)  # As floats of any width, these are small and finite.
    assert_frame_equal(trained.open().generate(studies), trained.written, atol=1e-4)
    assert len(list(cache.rglob("*.npy"))) > len(shards)


def test_weights_that_are_not_finite_give_an_error_and_no_report(trained, studies, tmp_path):
    def spoilt(arrays):
        return {k: np.full_like(v, np.nan) if v.dtype.kind == "f" else v for k, v in arrays.items()}

    folder = shutil.copytree(trained.folder, tmp_path / "model")
    for file in folder.glob("*.safetensors"):
        save_file(spoilt(load_file(file)), file, {"format": "pt"})
    for file in folder.glob("*.npz"):
        np.savez(file, **spoilt(dict(np.load(file))))
    if not [*folder.glob("*.safetensors"), *folder.glob("*.npz")]:
        pytest.skip("it has no weights")
    for use in (lambda model, some: model.generate(some), write_drafts):
        with pytest.raises(BicalError, match="damaged"):
            use(trained.plan.open(Context(CPU), folder), studies[:2])


@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("generate", pd.DataFrame({"log_probability": [-1, np.nan]})),
        ("generate", pd.DataFrame({"log_probability": [-1], f"{PROBABILITY}Edema": [np.inf]})),
        ("generate_with_dropout", pd.DataFrame({"log_probability": [-np.inf]})),
        ("finding_probabilities", pd.DataFrame({"Edema": [0.5, None]})),
        ("log_probabilities", [np.array([[-1, np.nan]])]),
    ],
)
def test_a_plug_in_s_numbers_are_checked_too(method, result):
    plan = GeneratorPlan("mine", lambda *_: SimpleNamespace(**{method: lambda: result}), None, ())
    with pytest.raises(BicalError, match="not finite"):
        list(getattr(plan.open(Context(CPU)), method)())


def test_a_class_that_is_no_generator_is_told_what_it_lacks():
    with pytest.raises(BicalError, match="lacks Settings, traits, fit"):
        registry.generator_class("tests.release.plugins:Longest")
