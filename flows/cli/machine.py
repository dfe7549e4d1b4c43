"""`bical doctor` and `bical models fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import Config, Overrides, Preset

app = typer.Typer()
models_app = typer.Typer(help="Pretrained models.", no_args_is_help=True)


@app.command()
def doctor(preset: Preset = None, config: Config = None, overrides: Overrides = None) -> None:
    """Check devices, models, labelers, disk and Prefect. Status 1 if the preset cannot run."""
    from bical.config.resolve import resolve_settings
    from flows.cli.doctor import examine

    checks = list(examine(resolve_settings(preset, config, overrides or [])))
    width = max(len(subject) for _, subject, _ in checks)
    for state, subject, detail in checks:
        print(f"{state:<8} {subject:<{width}}  {detail}")
    raise typer.Exit(int(any(state == "problem" for state, _, _ in checks)))


@models_app.command()
def fetch(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")],
    preset: Preset = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Copy every hub model that a preset needs into DIR, for a machine with no network."""
    from bical.compute.models import copy_model
    from bical.config.resolve import resolve_settings
    from bical.experiment.encoders import CHESS
    from bical.experiment.preflight import hub_models, image_encoders

    settings = resolve_settings(preset, config, overrides or [])
    for name in hub_models(settings):
        print(copy_model(name, folder))
    if CHESS in image_encoders(settings):
        print("CheSS is not on the hub. Download it from https://github.com/mi2rl/CheSS.")
    print(f"On the other machine: export BICAL_MODELS={folder.absolute()}, or wherever you put it.")
