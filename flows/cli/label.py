"""`bical label`, `bical findings`, and the choice of labeler that other commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bical.errors import BicalError
from flows.cli.options import TABLE_FILE, Encoding, Overrides

if TYPE_CHECKING:
    from bical.labelers.settings import LabelerSettings

app = typer.Typer()

Labeler = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|MODEL_DIR",
        help="rules (the default), chexpert, chexbert, a trained classifier's folder, or a "
        "plug-in. Configure it with --set labeler.KEY=VALUE.",
    ),
]


def labeler_settings(name: str | None, overrides: list[str] | None) -> "LabelerSettings":
    """Return the settings that `--labeler NAME` and `--set labeler.KEY=VALUE` ask for."""
    from bical.config.resolve import resolve_settings

    overrides = list(overrides or [])
    for override in overrides:
        if not override.startswith("labeler."):
            raise BicalError(f"--set {override}: only labeler.* settings apply to this command.")
    if name is not None:
        overrides.append(f"labeler.name={json.dumps(name, ensure_ascii=False)}")
    return resolve_settings(preset=None, config=None, overrides=overrides).labeler


@app.command()
def label(
    table: Annotated[Path, typer.Argument(help=TABLE_FILE)],
    out: Annotated[Path, typer.Option(help="The table to write, in any of those formats.")],
    text_column: Annotated[str, typer.Option(help="The column that holds the reports.")] = "text",
    labeler: Labeler = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add a column with the words behind each label.")
    ] = False,
    encoding: Encoding = "utf-8-sig",
    overrides: Overrides = None,
) -> None:
    """Add a column for each finding: 1 positive, 0 negative, -1 uncertain, blank not mentioned.

    No Finding is 1 only if the whole report is understood and normal.
    """
    from bical.labelers import load_labeler
    from bical.labelers.table import label_table, summarise

    settings = labeler_settings(labeler, overrides)
    if explain and settings.name != "rules":
        raise BicalError(
            "--explain works only with the rules labeler. For a trained classifier, use "
            "`bical classifier explain`."
        )
    labels = label_table(
        load_labeler(settings), table, out, text_column, encoding=encoding, explain=explain
    )
    typer.echo(f"Wrote {len(labels):,} rows to {out}, labelled with {settings.name}.\n")
    typer.echo(summarise(labels).to_string())


@app.command()
def findings(
    source: Annotated[Path, typer.Argument(help="A campaign's folder, or a table of reports.")],
    changes: Annotated[
        Path | None, typer.Argument(help="A YAML file that adds, drops or renames findings.")
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Make the campaign use these findings from now on.")
    ] = False,
    show: Annotated[int, typer.Option(min=0, help="The most reports to quote a finding.")] = 10,
    text_column: Annotated[str, typer.Option(help="A table's column of reports.")] = "text",
    encoding: Encoding = "utf-8-sig",
    overrides: Overrides = None,
) -> None:
    """Count the reports of each finding, and show which ones a change of findings would match."""
    from bical.campaign.changes import apply_findings
    from bical.campaign.ledger import Ledger
    from bical.config.resolve import with_overrides
    from bical.config.settings import Settings
    from bical.data.io.report_tables import read_reports
    from bical.data.io.tables import row_name
    from bical.labelers.preview import preview
    from bical.store import CampaignFolder

    folder = CampaignFolder(source.expanduser().absolute())
    if folder.path.is_dir():
        ledger = Ledger.read(folder)
        settings, reports = ledger.settings, ledger.reports()
        reports.index = ledger.studies.loc[reports.index, "code"]  # the ids that readers see
    elif apply:
        raise BicalError("--apply needs a campaign. Elsewhere, use --set labeler.vocabulary=FILE.")
    else:
        settings, table = Settings(), read_reports(source, text_column, encoding)
        names = [row_name(table, row, with_id=True) for row in table.index]
        reports = table[text_column].set_axis(names)
    new = with_overrides(settings, overrides or [], "labeler").labeler
    if changes:
        new = new.model_copy(update={"vocabulary": changes.expanduser().absolute()})
    typer.echo(preview(reports, settings.labeler, new, show))
    if apply:
        apply_findings(ledger, new)
        typer.echo("\nThe campaign now uses these findings, and will train its models again.")
    elif new != settings.labeler and folder.path.is_dir():
        typer.echo("\nNothing has changed yet. To use these findings, add --apply.")
