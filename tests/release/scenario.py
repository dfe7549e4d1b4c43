"""The commands that made the stored folders. The tests run them again to extend those folders."""

from pathlib import Path

import pandas as pd

from tests.release.surface import command

# The stored tables name their images under this folder.
ORIGIN = Path("/tmp/bical-release")

_SHARED = [
    "encoders.image=tiny/dinov2",
    "encoders.text=tiny/megatron",
    "training.learning_rate=0.01",
    "training.warmup_steps=2",
    "decoding.max_new_tokens=24",
    "runtime.device=cpu",
    "seeds=0",
    "batch=6",
]
_FROZEN = [
    "generator.encoder=tiny/dinov2",
    "generator.width=16",
    "generator.layers=1",
    "generator.grid=2",
    "training.epochs=25",
]
_PRETRAINED = ["generator.encoder=tiny/vit", "generator.decoder=tiny/gpt2", "training.epochs=12"]
SETTINGS = {
    "small": [*_SHARED, *_FROZEN],
    "guided": [*_SHARED, *_FROZEN],
    "paper": [*_SHARED, *_PRETRAINED],
}
"""By preset, for ce0f1c4's folders."""


def flags(settings):
    return [part for setting in settings for part in ("--set", setting)]


_SMALL_MODEL = ["generator.width=16", "generator.layers=1", "decoding.max_new_tokens=24"]
COMMANDS = {"default": flags(_SMALL_MODEL), "composed": ["--preset", "composed"]}
"""The options that made 0208c82's folders. `default` names no preset."""


def run(folder, preset, rounds):
    """Start, resume or extend the run of this preset."""
    extent = ["--strategies", "random,bical", "--rounds", rounds, "--out", folder / f"run-{preset}"]
    named = [] if preset == "small" else ["--preset", preset]  # It was the default.
    command("run", folder / "data", *named, *flags(SETTINGS[preset]), *extent)


def answer(folder, sheet):
    """Fill a batch's sheet with the phantoms' own reports."""
    reports = pd.read_csv(folder / "data/manifest.csv", dtype=str).set_index("id")["report"]
    rows = pd.read_csv(sheet, dtype=str)
    rows.assign(report=rows["id"].map(reports)).to_csv(sheet, index=False)
    return sheet


def images(folder):
    return sorted((folder / "data").rglob("*.png"))[:4]
