import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal

from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.generator.encoder_decoder.decode import beam_search
from bical.generator.encoder_decoder.settings import Decoding, Training
from bical.generator.train import learning_rate
from tests.tiny import REPORTS, open_generator, recipe, write_images

CPU = Runtime(device="cpu")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), 12)


@pytest.fixture(scope="module", params=["small", "paper"])
def trained(request, models, images, tmp_path_factory):
    """A folder, so that each test loads a copy of its own."""
    plan = recipe(models, request.param, epochs=250)
    generator = open_generator(plan, Runtime())
    history = generator.fit(images[:4], REPORTS)
    folder = tmp_path_factory.mktemp("trained")
    generator.save(folder)
    return plan, folder, history, generator.generate(images)


def load(trained, batch=64, **decoding):
    plan = replace(trained[0], decoding=replace(trained[0].decoding, **decoding))
    return open_generator(plan, Runtime(device="cpu", generation_batch=batch), 0, trained[1])


def encode(generator, images):
    inputs = torch.from_numpy(generator.inputs.features(images))
    if generator.network.config.grid:
        return generator.network.bridge(inputs)
    return generator.network.encode(generator.inputs.preprocessing.normalise(inputs))


def forced_log_probability(generator, image, text):
    """By transformers' own loss, which shifts the labels itself."""
    end = generator.network.end
    ids = torch.tensor([[end, *generator.tokenizer(text)["input_ids"], end]])
    with torch.no_grad():
        states = encode(generator, image)
        return -generator.network.decoder(ids, encoder_hidden_states=states, labels=ids).loss.item()


def test_overfits_four_reports_writes_each_for_its_image_and_stops(trained):
    _, _, history, generations = trained
    assert list(generations["generated"][:4]) == REPORTS
    assert history["loss"].iloc[-1] < history["loss"].iloc[0] / 10


@pytest.mark.parametrize("decoding", [{}, {"beams": 3}, {"no_repeat_ngram": 2}])
def test_a_study_is_the_same_alone_and_in_any_batch(trained, images, decoding):
    alone = load(trained, 1, **decoding).generate(images)
    for batch in (5, 64):
        assert_frame_equal(load(trained, batch, **decoding).generate(images), alone, atol=1e-5)


@pytest.mark.parametrize("decoding", [{}, {"beams": 3}])
def test_log_probability_equals_a_teacher_forced_pass(trained, images, decoding):
    generator = load(trained, **decoding)
    expected = [forced_log_probability(generator, images[[n]], REPORTS[n]) for n in range(4)]
    found = generator.generate(images[:4])["log_probability"]
    assert list(found) == pytest.approx(expected, abs=1e-5)


def test_banned_repeats_keep_the_models_own_probabilities(models, images):
    from bical.generator.encoder_decoder.decode import greedy
    from tests.generator.encoder_decoder.reference import mean_log_probabilities

    generator = open_generator(recipe(models, "paper"), CPU)
    generator.generate(images[:1])
    with torch.no_grad():
        states = encode(generator, images)
        generator.network.end = 5  # an untrained model only repeats its first token
        reports, found = greedy(generator.network, states, Decoding(12, no_repeat_ngram=1))
        assert all(len(set(ids)) == len(ids) > 1 for ids in reports)
        expected = mean_log_probabilities(generator.network, states, reports)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("beams", "longest", "ngram"), [(2, 30, 0), (3, 30, 3), (5, 9, 2), (4, 1, 0)]
)
def test_beam_search_finds_the_same_reports_as_transformers(trained, images, beams, longest, ngram):
    generator, decoding = load(trained), Decoding(longest, beams, ngram)
    network, end = generator.network, generator.network.end
    with torch.no_grad():
        # Noise makes the model unsure, so that beams change places and searches end apart.
        states = encode(generator, images)
        states += states.std() * torch.randn(states.shape, generator=torch.manual_seed(0))
        network.decoder.transformer.ln_f.weight /= 2
        found = network.generate_from(states, do_sample=False, **decoding.options())
        reports, _ = beam_search(network, states, decoding)
    expected = [ids[: ids.index(end) + 1] if end in ids else ids for ids in found[:, 1:].tolist()]
    assert reports == expected


def test_log_probabilities_are_the_distributions_along_a_report(trained, images):
    generator = load(trained)
    ids = [*generator.tokenizer(REPORTS[1])["input_ids"], generator.network.end]
    for number, found in enumerate(generator.log_probabilities(images[:3], REPORTS[1])):
        assert np.exp(found).sum(axis=1) == pytest.approx(np.ones(len(ids)), abs=1e-5)
        expected = forced_log_probability(generator, images[[number]], REPORTS[1])
        assert found[np.arange(len(ids)), ids].mean() == pytest.approx(expected, abs=1e-5)


def test_dropout_passes_follow_their_studies_whatever_the_batch(trained, images):
    passes = load(trained).generate_with_dropout(images, 3, seed=1)
    assert list(passes["generated"][:12:3]) == REPORTS
    assert passes.equals(load(trained, 5).generate_with_dropout(images, 3, seed=1))


def test_another_seed_trains_another_model(models, images):
    first, second = (open_generator(recipe(models, "paper"), CPU, seed) for seed in (1, 2))
    assert not first.fit(images[:4], REPORTS).equals(second.fit(images[:4], REPORTS))


def test_accumulation_leaves_the_training_as_it_was(models, images):
    plan = recipe(models, "paper", dropout=0, batch=3, epochs=3)
    whole, cut = (
        open_generator(plan, replace(CPU, accumulation=pieces)).fit(images[:4], REPORTS)
        for pieces in (1, 2)
    )
    assert_frame_equal(whole, cut, atol=1e-4)


def test_warm_up_goes_on_across_saved_rounds(models, images, tmp_path):
    plan = recipe(models, "paper", warmup_steps=500, schedule="constant", learning_rate=3e-5)
    first = open_generator(plan, CPU)
    first.fit(images[:4], REPORTS)
    first.save(tmp_path)
    history = open_generator(plan, CPU, 1, tmp_path).fit(images[:4], REPORTS)
    assert list(history["step"]) == [3, 4]
    assert list(history["learning_rate"]) == pytest.approx([3e-5 * 3 / 500, 3e-5 * 4 / 500])


@pytest.mark.parametrize(
    ("training", "step", "expected"),
    [
        ({"schedule": "constant"}, 0, 0.8),
        ({"schedule": "constant"}, 50, 1),
        ({"schedule": "cosine"}, 25, (1 + math.sqrt(0.5)) / 2),
    ],
)
def test_known_learning_rates(training, step, expected):
    plan = Training(learning_rate=1, warmup_steps=10, **training)
    assert learning_rate(plan, step, 100, earlier_steps=7) == pytest.approx(expected)


def test_a_nan_loss_stops_with_its_cause(models, images):
    generator = open_generator(recipe(models, "small", learning_rate=1e30, epochs=5), CPU)
    with pytest.raises(BicalError, match="loss became nan"):
        generator.fit(images[:4], REPORTS)


def test_the_end_token_spelt_in_a_report_is_text(models, images):
    reports = ["Clear <|endoftext|> lungs, naïve."]
    generator = open_generator(recipe(models, "small", epochs=150), CPU)
    generator.fit(images[:1], reports)
    assert list(generator.generate(images[:1])["generated"]) == reports


def test_adapting_trains_the_language_model_and_nothing_that_sees_images(models, images):
    generator = open_generator(recipe(models, "paper", epochs=20), CPU)
    generator.generate(images[:1])
    before = {name: value.clone() for name, value in generator.network.named_parameters()}
    history = generator.adapt(REPORTS, images[:1])
    assert history["loss"].iloc[-1] < history["loss"].iloc[0] - 1
    for name, value in generator.network.named_parameters():
        visual = name.startswith("backbone") or "crossattention" in name or "ln_cross_attn" in name
        assert torch.equal(value, before[name]) == visual, name
    generator.fit(images[:4], REPORTS)
    assert not torch.equal(
        generator.network.backbone.embeddings.cls_token,
        before["backbone.embeddings.cls_token"],
    )
