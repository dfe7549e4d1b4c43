"""`bical evaluate`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import Device, Overrides, Seed, Strategy, TrainedModel

app = typer.Typer()


@app.command()
def evaluate(
    model: TrainedModel,
    data: Annotated[
        Path,
        typer.Argument(help="Studies with reports or labels, or a campaign, for its test sample."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where report.html and metrics.parquet go.")
    ] = Path("evaluation"),
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Compare groups: sex, age, view, machine or any column."),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Compare it with this model, in pairs.")
    ] = None,
    local_thresholds: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write a copy of the model here, with thresholds set on half of the patients, and "
            "evaluate that copy on the other half.",
        ),
    ] = None,
    match: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A|B",
            help="Score a finding of the model against these of the data. Can be repeated.",
        ),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column of sampling weights. By default sampling_weight, if there is one.",
        ),
    ] = None,
    strategy: Strategy = None,
    seed: Seed = None,
    device: Device = "auto",
    overrides: Overrides = None,
) -> None:
    """Test a trained model on labelled studies, and write its model card."""
    from bical.drafts.drafting import printable
    from bical.drafts.evaluating import evaluate_model
    from bical.drafts.labelled import Options
    from bical.drafts.models import open_model

    opened = open_model(model, strategy, seed, device)
    options = Options(by or (), match or (), weights, overrides or ())
    card = evaluate_model(opened, data, out, options, against, local_thresholds, device)
    lines = [f"Model: {card.model_id}", *(f"{name}: {text}" for name, text in card.facts if text)]
    lines += ["", card.summary, *card.cautions, ""]
    lines += [*(f"{heading} {text}" for _, heading, text in card.conclusions()), ""]
    for line in lines:
        print(textwrap.fill(printable(line), 100, subsequent_indent="  "))
    if local_thresholds:
        print(f"Wrote the copy with local thresholds to {local_thresholds}")
    print(f"Wrote {out / 'report.html'} and {out / 'metrics.parquet'}")
