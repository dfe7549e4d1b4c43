"""How often the code reads a tensor's values, each of which would make a CPU wait for a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.generator.encoder_decoder import decode
from bical.generator.settings import Decoding, Training
from bical.generator.train import train
from bical.strategies.cal import CAL
from tests.generator.encoder_decoder.test_gpt2 import images, network
from tests.strategies.world import make_world
from tests.tiny import REPORTS, open_generator, recipe, write_images

READS = {"item", "tolist", "numpy", "cpu", "nonzero", "__int__", "__float__", "__bool__"}


class Reads(TorchFunctionMode):
    """Lists the size of each tensor that is read. Indexing with a mask reads the mask."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in READS:
            self.sizes.append(args[0].numel())
        elif function.__name__.endswith("etitem__") and getattr(args[1], "dtype", 0) == torch.bool:
            self.sizes.append(args[1].numel())
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(("passes", "ngram"), [(1, 0), (3, 2)])
@torch.no_grad()
def test_decoding_as_on_a_gpu_writes_the_same_with_fewer_reads(monkeypatch, passes, ngram):
    model, decoding = network(), Decoding(max_new_tokens=21, no_repeat_ngram=ngram)
    with Reads() as every_step:
        expected = decode.greedy(model, images(40), decoding, passes)
    monkeypatch.setitem(decode._STEPS_BETWEEN_CHECKS, "cpu", decode._STEPS_BETWEEN_CHECKS["cuda"])
    with Reads() as seldom:
        reports, log_probabilities = decode.greedy(model, images(40), decoding, passes)
    assert len({len(ids) for ids in reports}) >= 3
    assert reports == expected[0] and log_probabilities == pytest.approx(expected[1], abs=1e-5)
    assert len(seldom.sizes) < len(every_step.sizes) / 2


def test_training_reads_its_losses_once_in_32_steps(models, tmp_path):
    generator = open_generator(recipe(models, "small", epochs=70), Runtime("cpu"))
    studies = write_images(tmp_path, 4)
    generator.fit(studies, REPORTS)
    with Reads() as reads:
        history = generator.fit(studies, REPORTS)
    assert list(history["step"]) == list(range(71, 141))
    # The masks of padding are made and read on the CPU, whatever the device.
    mask = len(REPORTS) * max(map(len, generator.tokenize(REPORTS)))
    assert [size for size in reads.sizes if size != mask] == [32, 32, 6]


def test_a_loss_that_is_not_finite_is_reported_with_its_own_step():
    layer, factors = torch.nn.Linear(1, 1), iter([1] * 34 + [np.nan] * 99)
    with pytest.raises(BicalError, match="became nan at step 35"):
        plan = (Training(epochs=99), Runtime("cpu"), 0, 0)
        train(layer, list, lambda _: layer.weight.sum() * next(factors), np.ones(1), *plan)


def test_cal_reads_only_its_divergences_from_the_device():
    world, strategy = make_world(), CAL()
    on_cpu = world.query(strategy, 30)
    on_device = replace(
        on_cpu,
        log_probabilities=lambda *ids: map(torch.tensor, world.distributions(*ids)),
    )
    with Reads() as usual:
        expected = strategy.select(on_cpu)
    with Reads() as reads:
        picks = strategy.select(on_device)
    assert list(picks["id"]) == list(expected["id"])
    assert list(picks["score"]) == pytest.approx(list(expected["score"]))
    assert sum(reads.sizes) - sum(usual.sizes) == len(on_cpu.candidates) * strategy.k
