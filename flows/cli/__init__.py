"""The `bical` command. Commands import what they need when run, so that `--help` is quick."""

import gc
import sys

import typer

from bical.errors import BicalError, ReportedError, report_storage_errors
from flows.cli import (
    campaign,
    classifier,
    data,
    draft,
    encoders,
    evaluate,
    label,
    machine,
    pacs,
    report,
    run,
    score,
    serve,
)
from flows.runtime.console import log_to_console

_INTERRUPTED = 130  # The status that Typer exits with after Ctrl-C.

app = typer.Typer(
    help="Active learning for chest X-ray report generation. For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (run, draft, evaluate, encoders, report, label, score, serve, machine):
    app.add_typer(commands.app)
app.add_typer(campaign.app, name="campaign")
app.add_typer(classifier.app, name="classifier")
app.add_typer(data.app, name="data")
app.add_typer(pacs.app, name="pacs")
app.add_typer(machine.models_app, name="models")


def main() -> None:
    log_to_console()
    try:
        with report_storage_errors():
            app()
    except ReportedError as error:
        print(f"Error: {error}\n{error.details}".rstrip(), file=sys.stderr)
        sys.exit(2 if isinstance(error, BicalError) else 1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            print("\nStopped. To resume, run the same command again.", file=sys.stderr)
        raise
    finally:
        gc.freeze()  # Python would spend a second collecting garbage as it exits.
