"""The same tests on the CPU and, where there is one, on a GPU in its own precision."""

from dataclasses import replace

import pytest
import torch
from pandas.testing import assert_frame_equal

from bical.compute.runtime import Runtime
from bical.generator.encoder_decoder import decode
from tests.tiny import DEVICES, REPORTS, open_generator, recipe, write_images


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), 4)


@pytest.fixture(scope="module", params=DEVICES)
def runtime(request):
    return Runtime(request.param, "bf16" if request.param == "cpu" else "auto")


@pytest.fixture(scope="module", params=["small", "paper"])
def trained(request, runtime, models, images, tmp_path_factory):
    generator = open_generator(recipe(models, request.param, epochs=200), runtime)
    history = generator.fit(images, REPORTS)
    generator.save(folder := tmp_path_factory.mktemp("trained"))
    return generator, history, folder


def test_training_in_mixed_precision_learns_and_keeps_fp32_weights(trained, runtime):
    generator, history, _ = trained
    assert history["loss"].iloc[-1] < history["loss"].iloc[0] / 10
    kinds = {(weight.device.type, weight.dtype) for weight in generator.network.parameters()}
    assert kinds == {(runtime.device, torch.float32)}


def test_generation_agrees_with_fp32_on_the_cpu(trained, images):
    generator, _, folder = trained
    expected = open_generator(generator.settings, Runtime("cpu", "fp32"), 0, folder).generate(
        images
    )
    assert list(expected["generated"]) == REPORTS
    assert_frame_equal(generator.generate(images), expected, atol=0.02)


def test_dropout_passes_differ_from_each_other_and_repeat_under_a_seed(trained, images):
    passes = trained[0].generate_with_dropout(images, 3, seed=1)
    assert (passes["log_probability"].to_numpy().reshape(-1, 3).var(axis=1) > 0).all()
    assert_frame_equal(trained[0].generate_with_dropout(images, 3, seed=1), passes, atol=1e-5)


def test_generation_goes_on_in_halves_when_memory_runs_out(trained, images, monkeypatch, caplog):
    generator, _, folder = trained
    cache = decode.KVCache

    def fits_two(decoder, states, *rest):
        if len(states) > 2:
            if states.is_cuda:
                states.new_empty(2**45)  # more than any GPU has
            raise torch.OutOfMemoryError
        return cache(decoder, states, *rest)

    monkeypatch.setattr(decode, "KVCache", fits_two)
    runtime = replace(generator.runtime, generation_batch=4)
    written = open_generator(generator.settings, runtime, 0, folder).generate(images)
    assert list(written["generated"]) == REPORTS
    assert "batches of 2" in caplog.text
