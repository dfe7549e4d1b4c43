"""Learning curves, scoring again, and the report."""

from pathlib import Path

from bical import report
from bical.config.settings import Settings
from bical.experiment import scoring
from bical.experiment.rounds import run_labeler
from bical.report.publish import publish_report
from bical.store import RunFolder
from bical.store.tables import rebuild_tables
from tasks.artifacts import publish_facts, publish_link, publish_plot, publish_table, remove_earlier
from tasks.step import step


@step("gather results")
def gather_results(run: RunFolder, settings: Settings) -> None:
    rebuild_tables(run)
    plot = _draw_curves(run, settings)
    remove_earlier("learning-curves")
    publish_plot("learning-curves", plot, "Learning curves so far", on_card=True)


@step("score again")
def rescore(run: RunFolder, settings: Settings) -> None:
    labeler = run_labeler(settings)
    rounds = scoring.rescore(
        run, labeler, settings.scoring.protocols, scoring.added_metrics(settings)
    )
    publish_facts("rescored", {"labeler": labeler.name, "rounds scored": rounds}, "Scoring again")


@step("write report")
def write_report(
    run: RunFolder, settings: Settings, others: tuple[RunFolder, ...] = (), out: Path | None = None
) -> report.Report:
    written = publish_report(run, settings, others, out)
    remove_earlier("results", "learning-curves", "report")
    publish_table("results", written.summary, "Each strategy's scores at its last round")
    publish_plot("learning-curves", _draw_curves(run, settings), "Learning curves", on_card=True)
    publish_link(run, written.path, [written.overall, *written.verdicts])
    return written


def _draw_curves(run: RunFolder, settings: Settings) -> bytes:
    return report.learning_curves_png(run, run_labeler(settings), settings.scoring.protocols[0])
