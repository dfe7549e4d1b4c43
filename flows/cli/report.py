"""`bical report`, and `bical export` and `bical import` for outside scorers."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.label import Labeler
from flows.cli.options import TABLE_FILE, Encoding, Overrides, Seed, Strategy
from flows.cli.output import print_report
from flows.cli.score import Metrics, Protocol

app = typer.Typer()

Run = Annotated[Path, typer.Argument(help="A run folder.")]
Round = Annotated[int | None, typer.Option("--round", help="One round, in place of the last.")]


@app.command()
def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders made on the same data.")
    ],
    labeler: Labeler = None,
    protocol: Annotated[
        list[Protocol] | None,
        typer.Option(help="In place of the run's. Can be repeated: the first leads."),
    ] = None,
    metrics: Metrics = None,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of RUN/report.html.")
    ] = None,
) -> None:
    """Write the HTML report. With another labeler, protocol or metric, first score the run."""
    from bical.config.stored import scoring_settings
    from bical.labelers import load_labeler
    from bical.metrics.added import read_metrics
    from bical.report import write_report
    from bical.report.results import reading
    from bical.store import RunFolder

    folders = [RunFolder.open(path) for path in runs]
    chosen = [choice.value for choice in protocol or []]
    settings = scoring_settings(folders[0], overrides or [], labeler, chosen)
    scorer, protocols = load_labeler(settings.labeler), settings.scoring.protocols
    added = read_metrics([*settings.scoring.metrics, *(metrics or [])])
    with reading(folders):
        print_report(write_report(folders, settings.report, scorer, protocols, out, added))


@app.command()
def export(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help=TABLE_FILE)],
    strategy: Strategy = None,
    seed: Seed = None,
    number: Round = None,
    all_rounds: Annotated[
        bool, typer.Option("--all-rounds", help="Every round, not only the last.")
    ] = False,
) -> None:
    """Write id, reference and generated for an outside scorer: by default, every last round."""
    from bical.experiment.exchange import export_generations
    from bical.store import RunFolder
    from bical.store.damage import report_corrupt_files

    choice = {"strategy": strategy, "seed": seed, "round": number}
    with report_corrupt_files(run):
        rows = export_generations(RunFolder.open(run), out, choice, all_rounds)
    print(f"Wrote {rows:,} rows to {out}. They hold the data set's reports.")


@app.command("import")
def import_(
    run: Run,
    file: Annotated[Path, typer.Argument(help="An exported table with columns of scores added.")],
    scorer: Annotated[str, typer.Option(metavar="NAME", help="Metrics are named NAME.COLUMN.")],
    strategy: Strategy = None,
    seed: Seed = None,
    number: Round = None,
    lower_is_better: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The columns that count errors, so that lower is better."),
    ] = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Add an outside scorer's values for each study to a run's comparisons."""
    from bical.experiment.exchange import import_scores
    from bical.store import RunFolder
    from bical.store.damage import report_corrupt_files

    choice = {"strategy": strategy, "seed": seed, "round": number}
    with report_corrupt_files(run):
        metrics, rounds = import_scores(
            RunFolder.open(run), file, scorer, choice, encoding, lower_is_better or []
        )
    print(f"Imported {', '.join(metrics)}. Rounds: {rounds}. `bical report {run}` compares them.")
