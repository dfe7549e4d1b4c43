import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from pandas.testing import assert_frame_equal
from peft import PeftModel
from PIL import Image
from safetensors.torch import load_file

from bical.compute.runtime import Runtime
from bical.data.studies import Studies, Study, StudyImage
from bical.errors import BicalError, DamagedError
from bical.generator.exported import open_export, write_export
from bical.generator.vision_language import inputs
from tests.generator.vision_language.world import CPU, open_generator
from tests.tiny import DEVICES, REPORTS


@pytest.fixture(scope="module")
def trained(chat_model, studies, tmp_path_factory):
    """The folder of an adapter that knows the four reports by heart."""
    generator = open_generator(chat_model(), epochs=60, dropout=0.05)
    generator.fit(studies, REPORTS)
    generator.save(folder := tmp_path_factory.mktemp("trained"))
    return folder


@pytest.mark.parametrize("beams", [1, 2])
def test_it_writes_each_report_back_for_its_study(chat_model, trained, studies, beams):
    generator = open_generator(chat_model(), folder=trained, beams=beams)
    written = generator.generate(studies)
    assert list(written["generated"]) == REPORTS
    assert_frame_equal(
        generator.generate(studies[3:]), written[3:].reset_index(drop=True), atol=1e-4
    )
    for row, tokens in enumerate(generator.chat.tokenize(REPORTS, 99)):
        (forced,) = generator.log_probabilities(studies[[row]], REPORTS[row])
        expected = forced[np.arange(len(tokens)), tokens].mean()
        assert written["log_probability"][row] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", list(inputs.CACHED_MODEL_TYPES))
def test_the_loss_is_transformers_own_on_the_reports_tokens(chat_model, studies, kind):
    generator = open_generator(chat_model(kind), epochs=1)
    (ours,) = generator.fit(studies, REPORTS)["loss"]  # The adapter has no effect before a step.
    model = transformers.AutoModelForImageTextToText.from_pretrained(chat_model(kind))
    processor, losses = generator.chat.processor, []
    for study, report in zip(studies, REPORTS, strict=True):
        size = (32, 32), Image.Resampling.BICUBIC
        images = [[Image.open(image.path).resize(*size).convert("RGB") for image in study.images]]
        prompt = processor.apply_chat_template(
            generator.chat.messages(study), add_generation_prompt=True
        )
        asked, whole = (
            processor(text=[text], images=images, return_tensors="pt")
            for text in (prompt, f"{prompt} {report}<stop>")
        )
        labels = whole["input_ids"].clone()
        labels[:, : asked["input_ids"].shape[1]] = -100
        losses += [model(**whole, labels=labels).loss.item()] * int((labels >= 0).sum())
    assert ours == pytest.approx(np.mean(losses), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("idefics3", {"split_images": True, "beams": 2}), ("gemma3", {"beams": 2}), ("llava", {})],
)
def test_cached_features_give_what_pixels_give(chat_model, studies, monkeypatch, kind, options):
    cached = open_generator(chat_model(kind), **options)
    expected, embedded = cached.generate(studies), cached.embed(studies)
    assert len(np.unique(embedded.round(3), axis=0)) == 4
    monkeypatch.setattr(inputs, "CACHED_MODEL_TYPES", {})
    plain = open_generator(chat_model(kind), **options)
    assert_frame_equal(plain.generate(studies), expected, atol=1e-4)
    np.testing.assert_allclose(plain.embed(studies), embedded, atol=1e-4)


def test_the_prompt_holds_what_a_study_has(chat_model, studies, tmp_path):
    def prompt(study, **options):
        generator = open_generator(chat_model("llava"), **options)
        shown = generator._prepare(Studies((study,)))
        text = generator.chat.tokenizer.decode(generator._inputs.read(shown)["input_ids"][0])
        return text.replace("<image>" * 17, "[]").removeprefix("<s>user:").split("<stop>")[0]

    whole, _, _, bare = studies
    assert prompt(whole) == " Frontal view:[] Lateral view:[] Indication: Cough.\nReport."
    assert prompt(whole, images=1, indication=False) == " Frontal view:[] Report."
    missing = StudyImage(str(tmp_path / "absent.png"), "LL", "0" * 32)
    odd = Study((*bare.images, missing), "<image>Cough.<stop>")
    assert prompt(odd) == "[] Indication: Cough.\nReport."


def test_only_the_adapter_is_saved_and_peft_loads_it(chat_model, trained):
    (weights,) = trained.glob("*.safetensors")
    assert all("lora_" in name and "text_model" in name for name in load_file(weights))
    base = transformers.AutoModelForImageTextToText.from_pretrained(chat_model())
    theirs = PeftModel.from_pretrained(base, trained).state_dict()
    ours = open_generator(chat_model(), folder=trained).network.state_dict()
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


def test_training_goes_on_from_a_saved_adapter(chat_model, trained, studies):
    history = open_generator(chat_model(), folder=trained).fit(studies, REPORTS)
    afresh = open_generator(chat_model()).fit(studies, REPORTS)
    assert list(history["step"]) == [61, 62] and history["loss"][0] < afresh["loss"][0] / 2


@pytest.mark.parametrize("kind", ["gemma3", "llava"])
@pytest.mark.parametrize(("name", "value"), [("split_images", True), ("pixels", 64)])
def test_detail_that_the_processor_would_undo_is_refused(chat_model, kind, name, value):
    generator = open_generator(chat_model(kind), **{name: value})
    with pytest.raises(BicalError, match=rf"vision_language\.{name} has no effect"):
        generator.check_settings(generator.settings, CPU)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("idefics3", {"split_images": True, "pixels": 64}), ("gemma3", {}), ("llava", {"rank": 2})],
)
def test_the_estimate_is_what_gets_stored(chat_model, studies, cache, kind, options):
    generator = open_generator(chat_model(kind), **options)
    generator.check_settings(generator.settings, CPU)
    generator.generate(studies[:1])  # It has two images.
    adapter = sum(
        weight.nbytes for weight in generator.network.parameters() if weight.requires_grad
    )
    (shard,) = cache.glob("arrays/vision-language-*/*.npy")
    assert generator.disk_bytes(generator.settings, CPU) == (
        adapter,
        np.load(shard)["value"].nbytes,
    )


def test_gemma_never_runs_in_fp16(chat_model, studies, monkeypatch):
    generator = open_generator(chat_model("gemma3"), half := Runtime("cpu", "fp16"))
    with pytest.raises(BicalError, match="overflows in fp16"):
        generator.check_settings(generator.settings, half)

    # As on a GPU that has no bf16.
    monkeypatch.setattr(
        Runtime, "dtype", lambda self: torch.float16 if self.precision == "auto" else torch.float32
    )
    generator = open_generator(chat_model("gemma3"), Runtime("cpu"))
    generator.embed(studies[:1])
    assert generator.runtime.precision == "fp32"
    assert {weight.dtype for weight in generator.network.parameters()} == {torch.float32}


def test_an_export_outlives_its_pretrained_model_and_an_adapter_does_not(
    chat_model, studies, tmp_path
):
    generator = open_generator(model := shutil.copytree(chat_model(), tmp_path / "model"))
    generator.fit(studies, REPORTS)
    expected = generator.generate(studies)
    write_export("vision-language", generator, studies, tmp_path / "export")
    template = model / "chat_template.jinja"
    template.write_text(template.read_text().replace("assistant:", "doctor:"))
    with pytest.raises(BicalError, match="trained on another revision"):
        open_generator(model, folder=tmp_path / "export")
    shutil.rmtree(model)
    assert_frame_equal(open_export(tmp_path / "export", CPU).generate(studies), expected, atol=1e-4)


def test_a_cut_off_adapter_is_called_damaged(chat_model, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    (folder / "adapter_model.safetensors").write_bytes(b"cut")
    with pytest.raises(DamagedError):
        open_generator(chat_model(), folder=folder)


@pytest.mark.parametrize("device", DEVICES)
def test_in_bf16_the_adapter_stays_in_fp32(chat_model, trained, studies, device):
    generator = open_generator(chat_model(), Runtime(device, "bf16"), trained)
    assert list(generator.generate(studies)["generated"]) == REPORTS
    generator.fit(studies, REPORTS)
    kinds = {(weight.requires_grad, weight.dtype) for weight in generator.network.parameters()}
    assert kinds == {(True, torch.float32), (False, torch.bfloat16)}


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_deepspeed_trains_the_adapter_as_one_process_does(chat_model, studies, device):
    alone = Runtime(device, "bf16", accumulation=2)
    runtime = replace(alone, deepspeed=True, ranks=1)
    plain, spread = (open_generator(chat_model(), one, epochs=4) for one in (alone, runtime))
    expected, history = (list(one.fit(studies, REPORTS)["loss"]) for one in (plain, spread))
    assert history == pytest.approx(expected, abs=0.05) and expected[-1] < expected[0] - 0.5
    assert spread.steps == plain.steps == 4
    ours, theirs = (next(one.log_probabilities(studies, REPORTS[0])) for one in (spread, plain))
    assert np.abs(ours - theirs).mean() < 0.1
