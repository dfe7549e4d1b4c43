import subprocess
import sys
import time
from dataclasses import replace

import pandas as pd
import psutil
import pytest
import torch

from bical.compute.processes import is_alive
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from tests.processes import wait_until
from tests.tiny import DEVICES, REPORTS, open_generator, recipe, write_images

CPU = Runtime(device="cpu")
# Nine in batches of four: the last batch leaves a rank, or a piece, with nothing.
TEXTS = (REPORTS * 3)[:9]


def fit(models, images, runtime, guided=False, **training):
    plan = recipe(models, "paper", dropout=0, **{"learning_rate": 1e-3} | training)
    findings = pd.DataFrame({"Cardiomegaly": [text == "Cardiomegaly." for text in TEXTS]})
    generator = open_generator(plan, runtime, findings=findings if guided else None)
    return generator, generator.fit(images, TEXTS)


@pytest.mark.parametrize(
    ("ranks", "stage", "pieces"),
    [(1, 0, 1), pytest.param(2, 1, 1, marks=pytest.mark.slow), (2, 2, 2)],
)
@pytest.mark.parametrize("device", DEVICES)
def test_ranks_reach_the_weights_of_plain_training(models, tmp_path, device, ranks, stage, pieces):
    if device == "cuda" and torch.cuda.device_count() < ranks:
        pytest.skip("each rank needs a GPU")
    images, alone = write_images(tmp_path, 9), Runtime(device, "fp32")
    runtime = replace(alone, deepspeed=True, ranks=ranks, zero_stage=stage, accumulation=pieces)
    plain, expected = fit(models, images, alone, guided=ranks == 1)
    spread, history = fit(models, images, runtime, guided=ranks == 1)
    assert list(history["loss"]) == pytest.approx(list(expected["loss"]), abs=1e-5)
    assert spread.steps == plain.steps == 6
    # Training moves a weight by about 2e-3.
    ours, theirs = (dict(side.network.named_parameters()) for side in (spread, plain))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_keeps_small_updates_over_two_rounds(models, tmp_path, device, precision):
    images = write_images(tmp_path, 9)
    paper = {"learning_rate": 3e-5, "warmup_steps": 500, "schedule": "constant"}
    plan = recipe(models, "paper", dropout=0, **paper)

    def updates(runtime):
        """How far the MLP's weights have moved after each round."""
        generator = open_generator(plan, runtime)
        generator.embed(images[:1])
        weights = []
        for number in range(3):
            if number:
                generator.fit(images, TEXTS)
            mlp = generator.network.decoder.transformer.h[0].mlp
            weights.append(mlp.c_fc.weight.detach().clone())
        return torch.stack(weights[1:]) - weights[0]

    expected = updates(Runtime(device, "fp32"))
    found = updates(Runtime(device, precision, deepspeed=True, ranks=1))
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours != 0).float().mean() > 0.99
        assert (ours - theirs).norm() < 0.1 * theirs.norm()


def test_a_failing_rank_fails_with_its_message(models, tmp_path):
    runtime, others = replace(CPU, deepspeed=True, ranks=2), set(psutil.Process().children())
    with pytest.raises(BicalError, match=r"rank \d failed: The training loss became nan"):
        fit(models, write_images(tmp_path, 9), runtime, learning_rate=1e30)
    assert set(psutil.Process().children()) <= others


@pytest.mark.slow
def test_ranks_listen_on_loopback_and_die_with_their_parent(models, tmp_path, cache):
    # Like many users' scripts, it has no `__main__` guard.
    (script := tmp_path / "script.py").write_text(
        "import sys; from pathlib import Path; sys.path.insert(0, '.');"
        "from tests.generator.distributed.test_deepspeed import *;"
        "fit(Path(sys.argv[1]), write_images(Path(sys.argv[2]), 9),"
        " replace(CPU, deepspeed=True, ranks=2), epochs=10**5)"
    )
    with subprocess.Popen([sys.executable, script, models, tmp_path]) as parent:

        def listening():
            sockets = [
                c for rank in psutil.Process(parent.pid).children() for c in rank.net_connections()
            ]
            return [c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN]

        try:
            wait_until(lambda: len(listening()) >= 2)
            time.sleep(2)
            assert set(listening()) <= {"127.0.0.1", "::1"}
            ranks = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    wait_until(lambda: not any(map(is_alive, ranks)), 30)
    assert not list(cache.glob(".partial-*/*"))
