"""`bical label`, and the choice of labeler that other commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bical.errors import BicalError
from flows.cli.options import Overrides

if TYPE_CHECKING:
    from bical.config.labeler import LabelerSettings

app = typer.Typer()

Labeler = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="rules (the default), chexpert or chexbert. Set it up with --set labeler.KEY=VALUE.",
    ),
]


def labeler_settings(name: str | None, overrides: list[str] | None) -> "LabelerSettings":
    """The settings that `--labeler NAME` and `--set labeler.KEY=VALUE` ask for."""
    from bical.config.resolve import resolve_settings

    overrides = list(overrides or [])
    for override in overrides:
        if not override.startswith("labeler."):
            raise BicalError(f"--set {override}: only labeler.* settings apply to this command.")
    if name is not None:
        overrides.append(f"labeler.name={json.dumps(name)}")
    return resolve_settings(preset="small", config=None, overrides=overrides).labeler
