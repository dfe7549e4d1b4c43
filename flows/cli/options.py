"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Preset = Annotated[str, typer.Option(help="small, guided, paper or paper-ablation.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings, laid over the preset.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change one setting. Can be repeated."),
]

TABLE_FILE = "A CSV, TSV, xlsx, JSON Lines or Parquet file."
