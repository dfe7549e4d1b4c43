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

TABLE_FILE = "A CSV, TSV, xlsx, JSON Lines or Parquet file."
