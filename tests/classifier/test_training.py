from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bical.classifier import train
from bical.classifier.building import Evaluation
from bical.classifier.examples import Splits, read_examples
from bical.classifier.labels import UNKNOWN, Label
from bical.classifier.model import new_classifier
from bical.classifier.settings import FineTuning, TableSettings, resolve_classifier
from bical.classifier.train import class_weights, epoch_rows, fine_tune, weighted_loss
from bical.errors import BicalError
from tests.classifier import world

PARTS = {"H": "head.", "1": "encoder.encoder.layer.1.", "0": "encoder.encoder.layer.0."}
PARTS["E"] = "encoder.embeddings."


@pytest.fixture(scope="module")
def examples(table):
    return read_examples(table, TableSettings())


@pytest.mark.parametrize(
    ("unfreezing", "moving"),
    [
        ("head", ["H", "H", "H", "H"]),
        ("all", ["H10E"] * 4),
        ("gradual", ["H", "H1", "H10", "H10E"]),
        ("head-then-all", ["H", *["H10E"] * 4]),
    ],
)
def test_frozen_layers_do_not_move_and_the_others_do(encoder, examples, unfreezing, moving):
    changes = (f"training.unfreezing={unfreezing}", "training.epochs=4", "training.weight_decay=1")
    settings, few = world.settings(encoder, *changes), examples.take(np.arange(16))
    classifier = new_classifier(few, settings)

    def weights():
        return {name: p.detach().clone() for name, p in classifier.network.named_parameters()}

    before = weights()
    for _, parts in zip(fine_tune(classifier, few, settings), moving, strict=True):
        after, prefixes = weights(), tuple(PARTS[part] for part in parts)
        moved = {name for name in after if not after[name].equal(before[name])}
        assert all(name.startswith(prefixes) for name in moved)
        assert {n for n in after if n.startswith(prefixes) and n.endswith("weight")} <= moved
        before = after


@pytest.mark.parametrize(
    ("schedule", "decay", "rates"),
    [
        ("constant", 1, [1, 1, 1, 1, 1, 1]),
        ("constant", 0.1, [1, 1, 1, 1, 0.55, 0.1]),
        ("triangular", 1, [0.1, 0.55, 1, 0.55, 0.2125, 0.1]),
        ("triangular", 0.1, [0.1, 0.55, 1, 0.55, 0.2125 * 0.55, 0.01]),
    ],
)
def test_each_schedule_has_its_known_values(schedule, decay, rates):
    training = FineTuning(
        schedule=schedule, momentum_schedule=schedule, final_decay=decay, peak=0.2, momentum=0.8
    )
    places = [0, 0.1, 0.2, 0.6, 0.9, 1]
    assert [train.rate_factor(training, at) for at in places] == pytest.approx(rates)
    momenta = [0.8] * 6 if schedule == "constant" else [0.8, 0.75, 0.7, 0.75, 0.7875, 0.8]
    assert [train.momentum(training, at) for at in places] == pytest.approx(momenta)


def test_the_optimiser_follows_the_radbert_recipe(encoder, examples):
    changes = [f"model.encoder={encoder}", "training.layer_factor=0.5"]
    settings, few = resolve_classifier("radbert", None, changes), examples.take(np.arange(24))
    steps = []

    def watch(optimiser, *_):
        assert type(optimiser) is torch.optim.AdamW
        groups = optimiser.param_groups
        steps.append(([group["lr"] for group in groups[::2]], groups[0]["betas"][0]))

    with register_optimizer_step_pre_hook(watch):
        list(fine_tune(new_classifier(few, settings), few, settings))
    assert len(steps) == 4 * 3
    assert steps[0][0][0] == pytest.approx(2.06e-6) and steps[0][1] == 0.8
    rates, momentum = steps[3 + 2]  # a quarter of the way through the second stage
    assert rates == pytest.approx([6.29e-5, 6.29e-5, 6.29e-5 / 2, 6.29e-5 / 4])
    assert momentum == pytest.approx(0.7)
    assert steps[-1][0][0] == pytest.approx(6.29e-7)


def test_a_small_table_gets_more_epochs():
    epochs = [len(train.plan(FineTuning(), 3, steps)[0].unfrozen) for steps in (2, 50, 500)]
    assert epochs == [20, 6, 2]


def test_the_loss_weighs_classes_and_skips_unknown_answers():
    labels = [Label("a", ("negative", "positive", "uncertain")), Label("b", ("x", "y"))]
    training = FineTuning(negative_weight=0.5, class_weights={"uncertain": 3})
    weights = class_weights(labels, training)
    assert [w.tolist() for w in weights] == [[0.5, 1, 3], [0.5, 1]]
    targets = torch.tensor([[0, 1], [2, UNKNOWN]])
    loss = weighted_loss(torch.zeros(2, 5), targets, labels, weights)
    assert loss.item() == pytest.approx((3.5 * np.log(3) + np.log(2)) / 4)
    with pytest.raises(BicalError, match="class 'maybe', which has no examples"):
        class_weights(labels, FineTuning(class_weights={"maybe": 2}))


def test_rare_first_draws_by_the_root_of_rarity_and_uniform_draws_each_once(tmp_path):
    table = pd.DataFrame({"text": [f"r{n}" for n in range(100)], "a": [1] * 4 + [0] * 96})
    examples = read_examples(world.write(table, tmp_path), TableSettings())
    for rows in islice(epoch_rows(examples, "uniform", 0), 3):
        assert rows.tolist() == list(range(100))
    epochs = list(islice(epoch_rows(examples, "rare-first", 0), 20))
    assert {len(rows) for rows in epochs} == {100}
    times = np.bincount(np.concatenate(epochs))
    assert times[:4].mean() / times[4:].mean() == pytest.approx(np.sqrt(24), rel=0.03)
    assert len(set(np.concatenate(epochs[:2]))) == 100


@pytest.mark.parametrize(
    ("reads", "layers"), [("first-token", 1), ("first-token", 2), ("every-token", 2)]
)
def test_every_head_learns(encoder, examples, reads, layers):
    changes = (f"model.head_reads={reads}", f"model.head_layers={layers}", "training.epochs=8")
    settings = world.settings(encoder, *changes, "training.head_factor=2")
    classifier = new_classifier(examples, settings)
    list(fine_tune(classifier, examples, settings))
    evaluation = Evaluation(classifier, Splits(examples, examples, examples), settings)
    assert evaluation.summary["macro_f1"] > 0.9


def test_training_repeats_and_an_answer_does_not_depend_on_its_batch(encoder, examples):
    settings, found = world.settings(encoder, "training.epochs=1"), []
    for _ in range(2):
        classifier = new_classifier(examples, settings)
        list(fine_tune(classifier, examples, settings))
        found.append(classifier.logits(tokens := classifier.tokenize(examples.texts[:9])))
    assert np.array_equal(*found)
    alone = np.concatenate([classifier.logits([row]) for row in tokens])
    np.testing.assert_allclose(alone, found[0], atol=1e-4)


@pytest.mark.parametrize("name", ["RobertaModel", "DistilBertModel", "AlbertModel"])
def test_other_encoders_train_on_reports_beyond_their_limit(name, examples, tmp_path):
    world.write_encoder(tmp_path, getattr(transformers, name), max_position_embeddings=9)
    settings, few = world.settings(tmp_path, "training.epochs=1"), examples.take(np.arange(8))
    classifier = new_classifier(few, settings)
    assert np.isfinite(next(fine_tune(classifier, few, settings))["loss"])
    layers = classifier.network.layers()
    assert all(layers) and sum(map(len, layers)) == len(list(classifier.network.parameters()))


def test_an_image_model_is_refused(models, examples):
    with pytest.raises(BicalError, match="not a text encoder"):
        new_classifier(examples, world.settings(models / "vit"))
