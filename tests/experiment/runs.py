"""Small experiments without Prefect, and comparing their folders."""

from contextlib import nullcontext
from unittest.mock import patch

import pandas as pd

import bical
from bical.store import RunFolder
from bical.store.tables import rebuild_tables


def run(data, out, overrides, preset="small", page=False):
    """Drawing the report takes longer than a tiny run, so only tests that look at it do."""
    with nullcontext() if page else patch("bical.report.publish.write_report"):
        folder = bical.run(data, preset, overrides, out)
    rebuild_tables(RunFolder(folder))
    return folder


def tiny_overrides(models):
    return [
        "generator.kind=encoder-decoder",
        f"generator.encoder={models / 'dinov2'}",
        f"encoders.image={models / 'dinov2'}",
        f"encoders.text={models / 'megatron'}",
        *("generator.width=32", "generator.layers=1", "generator.grid=2"),
        *("training.epochs=25", "training.learning_rate=0.01", "training.warmup_steps=2"),
        *("decoding.max_new_tokens=24", "runtime.device=cpu"),
        *("seeds=0", "rounds=3", "batch=4"),
    ]


def tiny_paper_overrides(models):
    return [
        f"generator.encoder={models / 'vit'}",
        f"generator.decoder={models / 'gpt2'}",
        f"encoders.image={models / 'dinov2'}",
        f"encoders.text={models / 'megatron'}",
        *("decoding.max_new_tokens=6", "training.max_tokens=24", "runtime.device=cpu"),
        *("training.learning_rate=0.01", "training.warmup_steps=3"),
    ]


def flags(overrides):
    return [part for override in overrides for part in ("--set", override)]


def table(folder, name):
    found = pd.read_parquet(folder / f"{name}.parquet")
    found = found.sort_values(["strategy", "seed", "round"], kind="stable", ignore_index=True)
    return found[sorted(found.columns)]


def assert_same_results(first, second):
    for name in ("selections", "metrics"):
        pd.testing.assert_frame_equal(table(first, name), table(second, name), check_exact=True)
    # Metrics are coarse; these are not.
    paths = [path.relative_to(first) for path in first.rglob("generations.parquet")]
    assert paths
    for path in paths:
        assert pd.read_parquet(first / path).equals(pd.read_parquet(second / path)), path


def work_done(folder):
    """When each file of a round or of the shared steps was written."""
    patterns = ("trials/**/*", "first-round/**/*", "embeddings/*", "neighbours/*")
    files = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in files}
