"""The vectors that BiCAL compares generated reports by."""

import numpy as np
import pytest

from bical.compute.runtime import Runtime
from bical.encoders.text import TextEncoder
from bical.store.tables import read_arrays
from tests.experiment.runs import run


@pytest.mark.parametrize(
    ("preset", "by_sentence", "is_mean"),
    [("composed", "true", True), ("composed", "false", False), ("small", "true", False)],
)
def test_only_a_composed_report_is_the_mean_of_its_sentences(
    manifest, models, tiny, tmp_path, preset, by_sentence, is_mean
):
    own = [f"{name}={models / 'dinov2'}" for name in ("composed.encoder", "encoders.image")]
    own = [*own, f"encoders.text={models / 'megatron'}"] if preset == "composed" else tiny
    short = ["strategies=bical", "seeds=0", "rounds=2", "batch=8"]
    folder = run(manifest, tmp_path, [*own, *short, f"encoders.by_sentence={by_sentence}"], preset)

    stored = read_arrays(next(folder.rglob("text-embeddings.parquet")))
    encoder = TextEncoder(str(models / "megatron"), Runtime(device="cpu"))
    for text, vector in zip(stored["text"], stored["embedding"], strict=True):
        parts = text.replace(". ", ".\n").splitlines() if is_mean else [text]
        np.testing.assert_allclose(vector, encoder.embed(parts).mean(0), atol=1e-6)
    assert preset == "small" or all(". " in text for text in stored["text"])
