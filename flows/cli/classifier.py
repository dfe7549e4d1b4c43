"""`bical classifier`: train, tune, predict, explain and map."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bical.errors import BicalError
from flows.cli.options import TABLE_FILE, Encoding, Overrides

if TYPE_CHECKING:
    import pandas as pd

    from bical.classifier.building import Outcome
    from bical.classifier.model import Classifier
    from bical.classifier.settings import ClassifierSettings

app = typer.Typer(no_args_is_help=True, help="Train, tune and explain a classifier of reports.")


Table = Annotated[Path, typer.Argument(help=TABLE_FILE)]
Folder = Annotated[Path, typer.Option(metavar="MODEL_DIR", help="The classifier's folder.")]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL_DIR", help="A trained folder, or a Hugging Face sequence classifier."
    ),
]
Recipe = Annotated[str, typer.Option(help="small, radbert or chexbert.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings, laid over the recipe.")]
TextColumn = Annotated[str, typer.Option(help="The column of reports.", show_default="text")]
Labels = Annotated[
    str, typer.Option(metavar="A,B", help="The columns to learn. By default, those of 1, 0 and -1.")
]
Positive = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="Learn this value against all others. Can be repeated."),
]
Blank = Annotated[str, typer.Option(help="What an empty label is: unknown, class or negative.")]
Classes = Annotated[str, typer.Option(metavar="A,B", help="Names for a published model's classes.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


@app.command()
def train(
    table: Table,
    out: Folder,
    text_column: TextColumn = "",
    labels: Labels = "",
    positive: Positive = None,
    blank: Blank = "",
    recipe: Recipe = "small",
    config: Config = None,
    overrides: Overrides = None,
    encoding: Encoding = "",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a classifier that is in the folder.")
    ] = False,
) -> None:
    """Fine-tune an encoder on labelled reports, and write its evaluation."""
    reading = {"text_column": text_column, "labels": labels, "positive": positive, "blank": blank}
    settings = _settings(recipe, config, overrides, encoding=encoding, **reading)
    _run_flow("train", table, out, settings, overwrite=overwrite)


@app.command()
def tune(
    table: Table,
    out: Folder,
    text_column: TextColumn = "",
    labels: Labels = "",
    positive: Positive = None,
    blank: Blank = "",
    recipe: Recipe = "small",
    config: Config = None,
    overrides: Overrides = None,
    encoding: Encoding = "",
    trials: Annotated[
        int | None,
        typer.Option(help="The number of trials, counting those already run.", show_default="20"),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many trials run at once.")] = 1,
) -> None:
    """Search for the best settings and keep that classifier. Run it again to resume."""
    if trials is not None:
        overrides = [*(overrides or []), f"search.trials={trials}"]
    reading = {"text_column": text_column, "labels": labels, "positive": positive, "blank": blank}
    settings = _settings(recipe, config, overrides, encoding=encoding, **reading)
    _run_flow("tune", table, out, settings, workers=workers)


@app.command()
def predict(
    model: Model,
    table: Table,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The table to write.")],
    text_column: TextColumn = "text",
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Mark reports below this confidence for review."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for every class.")
    ] = False,
    classes: Classes = "",
    encoding: Encoding = "utf-8-sig",
    device: Device = "auto",
) -> None:
    """Add each label, its confidence and needs_review to a table of reports."""
    reports = _read(table, encoding, out, (), text_column)
    from bical.classifier.predict import predict
    from bical.data.io.report_tables import write_with_columns

    classifier = _open(model, classes, device)
    added = predict(classifier, reports[text_column].tolist(), threshold, probabilities)
    write_with_columns(reports, added, out)
    print(f"Wrote {len(added):,} rows to {out}. To review: {added['needs_review'].sum():,}.")


@app.command()
def explain(
    model: Model,
    table: Table,
    out: Annotated[Path, typer.Option(metavar="FILE", help="An HTML page, or a table of words.")],
    text_column: TextColumn = "text",
    labels: Annotated[
        str, typer.Option(metavar="A,B", help="The labels to explain. By default, those found.")
    ] = "",
    rows: Annotated[
        str, typer.Option(metavar="3,17", help="Rows, numbered as in your spreadsheet.")
    ] = "",
    limit: Annotated[
        int, typer.Option(min=1, help="How many reports to explain, without --rows.")
    ] = 10,
    classes: Classes = "",
    encoding: Encoding = "utf-8-sig",
    device: Device = "auto",
) -> None:
    """Highlight the words behind each answer, by integrated gradients."""
    if not all(row.isdecimal() and len(row) < 12 for row in _listed(rows)):
        raise BicalError("Write --rows as numbers with commas between them, such as 3,17.")
    reports = _read(table, encoding, out, (".html",), text_column)
    texts, chosen = reports[text_column], list(dict.fromkeys(map(int, _listed(rows))))
    if stray := [row for row in chosen if row not in texts.index]:
        raise BicalError(
            f"--rows {stray[0]}: {table} has no report in that row. Its reports are in rows "
            f"{texts.index.min()} to {texts.index.max()}, numbered as in your spreadsheet."
        )
    written = texts.index[texts.str.strip() != ""].tolist()
    if not chosen and len(written) > limit:
        print(f"Explaining the first {limit} reports. --rows or --limit chooses others.")
    if not (chosen := chosen or written[:limit]):
        raise BicalError(f"{table} has no reports in its column {text_column!r}.")
    from bical.data.io.report_tables import row_ids
    from bical.report.classifier.explanation_page import write_explanations

    classifier, ids = _open(model, classes, device), row_ids(reports)
    write_explanations(classifier, model, texts.loc[chosen], ids, _listed(labels), out)
    print(f"Explained {len(chosen):,} report(s) in {out}. It holds their text.")


@app.command("map")
def map_(
    model: Model,
    table: Table,
    out: Annotated[Path, typer.Option(metavar="FILE", help="HTML, PNG, SVG, PDF or a table.")],
    text_column: TextColumn = "text",
    colour: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Colour by this column, not by the answers."),
    ] = None,
    clusters: Annotated[
        int | None, typer.Option(min=1, help="How many clusters. By default, one a colour.")
    ] = None,
    limit: Annotated[int, typer.Option(min=5, help="Sample this many reports.")] = 1000,
    before: Annotated[
        str | None, typer.Option(metavar="ENCODER", help="The encoder before fine-tuning.")
    ] = None,
    classes: Classes = "",
    encoding: Encoding = "utf-8-sig",
    device: Device = "auto",
) -> None:
    """Draw the reports with t-SNE and k-means, before and after fine-tuning."""
    pictures = (".html", ".png", ".svg", ".pdf")
    reports = _read(table, encoding, out, pictures, text_column, *filter(None, [colour]))
    from bical.classifier.saving import trained_folder
    from bical.report.classifier.map_page import sample_reports, write_map

    reports, classifier = sample_reports(reports, text_column, limit), _open(model, classes, device)
    if not before and (folder := trained_folder(model)):
        before = folder.record().model.encoder
    write_map(classifier, model, before, reports, text_column, colour, clusters, out)
    print(f"Mapped {len(reports):,} distinct reports in {out}.")


@app.command("settings")
def show_settings(
    recipe: Recipe = "small", config: Config = None, overrides: Overrides = None
) -> None:
    """Print every setting with its value and meaning, as a file for --config."""
    from bical.schema.describe import describe

    print(describe(_settings(recipe, config, overrides)))


def _settings(
    recipe: str, config: Path | None, overrides: list[str] | None, **table: object
) -> ClassifierSettings:
    from bical.classifier.settings import resolve_classifier

    return resolve_classifier(recipe, config, overrides or [], **table)


def _run_flow(name: str, table: Path, out: Path, settings: ClassifierSettings, **more: int) -> None:
    """Check the arguments first, so that a mistake is reported before a server starts."""
    from bical.classifier.examples import read_splits
    from bical.classifier.folder import ClassifierFolder
    from bical.compute.models import resolve_model
    from bical.tracking.client import check_tracking

    check_tracking(settings.tracking)
    read_splits(table, settings)
    resolve_model(settings.model.encoder)
    ClassifierFolder(out).check_writable()
    from flows.runtime.server import any_server

    with any_server() as ready:
        from flows import classifier

        ready()
        outcome = getattr(classifier, name)(table.absolute(), out.absolute(), settings, **more)
    if outcome:
        _print_outcome(outcome)
    else:
        print("No trial is left to start. The job that finishes last writes the classifier.")


def _open(model: str, classes: str, device: str) -> Classifier:
    runtime = _settings("small", None, [f"runtime.device={device}"]).runtime
    from bical.classifier.saving import open_classifier

    return open_classifier(model, runtime, _listed(classes))


def _read(
    table: Path, encoding: str, out: Path, suffixes: tuple[str, ...], text: str, *columns: str
) -> pd.DataFrame:
    """Read the reports, once `out` is known to be a table or to have one of `suffixes`."""
    from bical.data.io.report_tables import check_out, read_reports

    check_out(out, table, suffixes)
    return read_reports(table, text, encoding, *columns)


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _print_outcome(outcome: Outcome) -> None:
    from bical.report.classifier.evaluation_page import macro_basis

    classes, found = outcome.classes, outcome.summary
    shown = classes[classes["in_macro"]].drop(columns="in_macro")
    print(
        shown.to_string(index=False, float_format="{:.3f}".format, na_rep="–"),
        f"Macro F1 on {found['texts']:,.0f} {outcome.split} texts: {found['macro_f1']:.3f} "
        f"over {macro_basis(classes)}, or "
        f"{found['macro_f1_kept']:.3f} with {found['deferred']:.0%} deferred.",
        outcome.page,
        sep="\n\n",
    )
