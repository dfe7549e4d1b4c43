"""A run encodes and generates only what it needs, and each thing once."""

import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from bical.encoders.pixels import Preprocessing
from bical.generator.encoder_decoder.generator import EncoderDecoder
from tests.experiment.runs import run, table


@pytest.fixture
def quick(tiny):
    return [*tiny, "rounds=2", "training.epochs=1", "decoding.max_new_tokens=4"]


@pytest.fixture
def decoded(monkeypatch):
    """How often each image file was decoded for an encoder."""
    counts, read = Counter(), Preprocessing.read_one

    def counted(self, path):
        counts[Path(path).name] += 1
        return read(self, path)

    monkeypatch.setattr(Preprocessing, "read_one", counted)
    return counts


def test_random_encodes_only_the_picked_and_the_scored_images(manifest, quick, tmp_path, decoded):
    run(manifest, tmp_path, [*quick, "strategies=random"])
    studies = pd.read_parquet(tmp_path / "studies.parquet")
    used = studies["id"].isin(table(tmp_path, "selections")["id"]) | (studies["split"] == "test")
    assert not used.all()
    assert decoded == Counter(Path(image).name for image in studies.loc[used, "image"])


@pytest.mark.parametrize("preset", ["small", "composed"])
def test_generator_and_strategy_share_one_pass(manifest, models, quick, tmp_path, decoded, preset):
    encoders = [f"{name}={models / 'dinov2'}" for name in ("composed.encoder", "encoders.image")]
    own = quick if preset == "small" else [*encoders, "seeds=0", "rounds=2", "batch=4"]
    run(manifest, tmp_path, [*own, "strategies=random,coreset"], preset)
    assert len(decoded) > 30 and set(decoded.values()) == {1}


def test_strategies_share_what_the_first_model_wrote(manifest, quick, tmp_path, monkeypatch):
    sizes, generate = [], EncoderDecoder.generate

    def counted(self, studies):
        sizes.append(len(studies))
        return generate(self, studies)

    monkeypatch.setattr(EncoderDecoder, "generate", counted)
    run(manifest, tmp_path, [*quick, "strategies=nsp,bical"])
    pool = json.loads((tmp_path / "run.json").read_text())["data"]["pool"]
    assert [size for size in sizes if size > pool / 2] == [pool]
    written = pd.read_parquet(tmp_path / "trials/nsp/seed-0/round-02/pool-generations.parquet")
    assert len(written) == pool - 4


def test_bf16_is_used_only_when_asked_for_and_is_then_kept(manifest, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": True})

    def precisions_and_warning(name, *more):
        run(manifest, tmp_path / name, [*quick, "strategies=random", "rounds=1", *more])
        record = json.loads((tmp_path / name / "run.json").read_text())
        seen = {one["hardware"]["encoder_precision"] for one in record["circumstances"]}
        return seen, any("bf16 on some processors" in note for note in record["data"]["notes"])

    assert precisions_and_warning("usual") == ({"float32"}, False)
    assert precisions_and_warning("fast", "runtime.encoder_precision=auto") == ({"bfloat16"}, True)
    assert precisions_and_warning("fast", "rounds=2") == ({"bfloat16"}, True)
