"""`bical demo`, `bical run` and `bical settings`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.label import Labeler
from flows.cli.options import Config, Overrides, Preset
from flows.cli.output import print_report, size

if TYPE_CHECKING:
    from bical.config.resolve import Request

app = typer.Typer()

Out = Annotated[
    Path | None,
    typer.Option(metavar="RUN", help="The run folder. Without it, one is named under runs/."),
]


@app.command()
def demo(out: Out = None, overrides: Overrides = None) -> None:
    """Compare random selection with BiCAL on synthetic phantoms, in a few minutes."""
    from bical.config.resolve import read_request
    from bical.data.datasets.demo import demo_data

    request = read_request("demo", None, overrides or [], synthetic=True)
    _run_and_print(demo_data(), request, out)


@app.command()
def run(
    data: Annotated[
        Path, typer.Argument(help="A manifest with reports or labels, or a public data set.")
    ],
    preset: Preset = None,
    config: Config = None,
    overrides: Overrides = None,
    strategies: Annotated[str | None, typer.Option(metavar="A,B", help="By name.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="A trial for each.")] = None,
    rounds: Annotated[int | None, typer.Option(help="Rounds in each trial.")] = None,
    batch: Annotated[int | None, typer.Option(help="Labels in each round.")] = None,
    labeler: Labeler = None,
    out: Out = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Trials side by side.")] = 1,
    trial: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only the Nth trial, from 0.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the trials, downloads and disk, and stop.")
    ] = False,
) -> None:
    """Run an experiment. The same command again resumes it, or extends it."""
    from bical.config.resolve import read_request

    extent = {"strategies": strategies, "seeds": seeds, "rounds": rounds, "batch": batch}
    chosen = {"name": labeler} if labeler else None
    request = read_request(
        preset, config, overrides or [], synthetic=False, labeler=chosen, **extent
    )
    if dry_run:
        _print_estimate(data, request, out)
    else:
        _run_and_print(data, request, out, workers, trial)


@app.command("settings")
def show_settings(
    preset: Preset = None, config: Config = None, overrides: Overrides = None
) -> None:
    """Print every setting with its value and meaning, as a file for --config."""
    from bical.config.resolve import resolve_settings
    from bical.encoders.chest_trained import default_depths
    from bical.schema.describe import describe

    settings = resolve_settings(preset, config, overrides or [])
    values = settings.model_dump(mode="json")
    if settings.composed.depths == default_depths(settings.composed.encoder):
        values["composed"]["depths"] = []  # They then follow the encoder, if that is edited.
    print(describe(settings, values))


def _run_and_print(
    data: Path, request: Request, out: Path | None, workers: int = 1, only: int | None = None
) -> None:
    from flows.launch import launch

    if report := launch(data, request, out, workers, only):
        print_report(report)
    else:
        print(f"Trial {only} is finished. The job that finishes last writes the report.")


def _print_estimate(data: Path, request: Request, out: Path | None) -> None:
    from bical.errors import BicalError
    from bical.experiment.estimate import estimate, free_bytes
    from bical.experiment.preflight import check_settings, notes
    from bical.experiment.runs import plan_run, runs_folder

    settings, prepared, _ = plan_run(data, request, out, dry_run=True)
    pool = int((prepared.studies["split"] == "train").sum())
    scored = len(prepared.studies) - pool
    found = estimate(settings, pool, scored)
    print(
        f"{prepared.layout}: a pool of {pool:,}, and {scored:,} to score.",
        *notes(prepared, settings),
        sep="\n",
    )
    print(f"\n{found.trials.to_string(index=False)}\n")
    for name, count in found.downloads.items():
        print(
            f"To download: {name}, {size(count) if count else 'but the hub does not offer it here'}"
        )
    if not found.downloads:
        print("Nothing to download.")
    print(
        f"Run folder: about {size(found.run_bytes)} ({size(free_bytes(out or runs_folder()))} free)"
    )
    print(f"Cache: about {size(found.cache_bytes)} ({size(free_bytes())} free)")
    try:
        check_settings(settings)
    except BicalError as error:
        print(f"Not ready to run: {error}")
