"""An experiment runs every strategy with every seed, and then writes the report."""

from prefect import flow

from bical.config.settings import Settings
from bical.errors import BicalError, StepError
from bical.experiment import runs
from bical.experiment.rounds import is_finished
from bical.report import Report
from bical.store import RunFolder
from bical.store.tables import rebuild_tables
from flows.dispatch import Dispatch, Failures, run_trials
from flows.progress import showing_progress
from tasks import results
from tasks.data import show_studies


@flow(name="experiment")
def experiment(run: RunFolder, settings: Settings, dispatch: Dispatch) -> Report | None:
    """The flow of `bical run`, which opens the run while Prefect is still starting."""
    show_studies(run)
    return finish_run(run, settings, dispatch)


def finish_run(run: RunFolder, settings: Settings, dispatch: Dispatch) -> Report | None:
    """Run the trials that the folder lacks, and write the report.

    Returns None if other jobs have trials still to finish.
    """
    trials = runs.trials_of(run, settings)
    mine = trials if dispatch.only is None else [trials[dispatch.only]]
    waiting = [trial for trial in mine if not is_finished(run, trial, settings)]
    with showing_progress(run, waiting, settings):
        failures = run_trials(run, waiting, settings, dispatch)
    if failures:
        report = results.write_report(run, settings) if any(run.finished_rounds()) else None
        raise _summarise(failures, len(mine), report)
    if all(is_finished(run, trial, settings) for trial in trials):
        return results.write_report(run, settings)
    rebuild_tables(run)  # A quick trial leaves that to the end, and writing the report does it too.
    return None


def _summarise(failures: Failures, total: int, report: Report | None) -> Exception:
    causes: dict[str, list[str]] = {}
    for trial, error in failures.items():
        causes.setdefault(str(error), []).append(str(trial))
    message = "\n".join(
        [
            f"{len(failures)} of {total} trials failed. Running again does only what is missing.",
            *(f"{', '.join(names)}: {cause}" for cause, names in causes.items()),
            *([f"The report covers what is finished: {report.path}"] if report else []),
        ]
    )
    details = "\n".join(sorted({error.details for error in failures.values()})).strip()
    for_the_user = all(isinstance(error, BicalError) for error in failures.values())
    return BicalError(message, details) if for_the_user else StepError(message, details)
