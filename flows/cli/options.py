"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

_PRESETS = "composed, small, guided, vision-language, paper or paper-ablation."

Preset = Annotated[str | None, typer.Option(help=_PRESETS, show_default="composed")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings, laid over the preset.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change one setting. Can be repeated."),
]
Encoding = Annotated[
    str, typer.Option(help="The table's encoding, such as cp1252 for Excel's plain CSV on Windows.")
]
TrainedModel = Annotated[Path, typer.Argument(help="A run, a campaign or an exported model.")]
Strategy = Annotated[str | None, typer.Option(help="Only this strategy of a run.")]
Seed = Annotated[int | None, typer.Option(help="Only this seed of a run.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]

TABLE_FILE = "A CSV, TSV, xlsx, JSON Lines or Parquet file."
