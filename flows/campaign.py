"""A labelling campaign: a trial's loop, which stops in the middle of each round for its readers."""

import logging
from pathlib import Path
from typing import Literal

from prefect import flow, get_client
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput
from prefect.runtime import flow_run
from pydantic import Field

from bical.campaign.advance import advance as advance_with
from bical.campaign.ledger import Ledger
from bical.campaign.settings import campaign_settings
from bical.campaign.sheets import Extras
from bical.campaign.start import sample_power, set_budget, start
from bical.campaign.status import why_no_batch
from bical.compute.files import remove
from bical.compute.runtime import Runtime
from bical.config.resolve import DEFAULT_PRESET
from bical.config.settings import Settings
from bical.errors import BicalError, ReportedError
from bical.experiment.runs import runs_folder
from bical.store import CampaignFolder, RunFolder
from flows.fields import Count, read_path
from flows.runtime import pools
from tasks import campaign as steps
from tasks.artifacts import escape_markdown
from tasks.loop import TASK_STEPS
from tasks.step import redact_errors

log = logging.getLogger("bical")

_HOW_TO_RESUME = (
    "Then open the menu (⋮) at the top right of this run's page, choose Resume, and enter the "
    "file's path."
)
_SUFFIXES = {"xlsx": ".xlsx", "csv": ".csv", "label-studio": ".json"}


@flow(name="campaign round")
def advance(
    path: Path,
    pick: bool = True,
    further: bool = False,
    runtime: Runtime | None = None,
    report: bool = True,
) -> None:
    """Train on what is labelled, and `pick` a batch unless one is open or the budget is spent."""
    folder = CampaignFolder.open(path)
    with redact_errors("the campaign's round", folder.work):
        advance_with(folder, pick, further, runtime, TASK_STEPS)
    if report:
        steps.report_progress(folder.work, folder)


class Answers(RunInput):
    path: str = Field(
        "",
        description="The filled sheet or Label Studio's export, as the worker sees it. Leave it "
        "empty if the answers were submitted on the command line.",
    )
    reader: str = Field("", description="Who wrote the reports, for rows that name nobody.")
    replace: bool = Field(False, description="Let the file correct earlier answers.")
    skip: bool = Field(False, description="Take the other rows if some are unknown or conflict.")
    encoding: str = Field("utf-8-sig", description="cp1252 for Excel's plain CSV on Windows.")


@flow(name="campaign")
def campaign(
    folder: str = "campaign",
    data: str = "",
    preset: str = DEFAULT_PRESET,
    batch: Count = 0,
    budget: Count = 0,
    settings: list[str] = [],  # noqa: B006 (Prefect copies a default before each run)
    sheet: Literal["xlsx", "csv", "label-studio"] = "xlsx",
    drafts: bool = False,
    pacs: bool = False,
) -> None:
    """Write a batch, suspend until its answers are given, and go on until the budget is spent.

    Args:
        folder: The campaign's folder, as the workers see it. Batches go to its to-report folder.
        data: A folder of images, or a manifest. A new campaign needs it, and an existing one does
            not read it. `bical campaign init` starts a campaign with more options.
        preset: Only for a new campaign: the settings to start from.
        batch: Only for a new campaign: studies picked in each round. 0 uses the preset's.
        budget: Reports in all. 0 keeps an existing campaign's budget, and gives a new one ten
            batches and a test sample.
        settings: Only for a new campaign: changes to single settings, such as 'seeds=1'.
        sheet: What the readers get.
        drafts: Include the model's drafts, which can bias the readers.
        pacs: Include accession numbers and study UIDs.
    """
    place = CampaignFolder(read_path(folder) or Path("campaign").absolute())
    with get_client(sync_client=True) as client:
        turn = len(client.read_flow_run(flow_run.id).empirical_policy.pause_keys or ())

    if turn:
        # A resumed run starts again from the top. Its last suspension returns what was entered.
        # The earlier ones are never repeated, as their files may since have been changed or undone.
        warning = _submit(place, _suspend(turn, ""))
    elif place.record_file.exists():
        filled = {
            "data": data,
            "preset": preset != DEFAULT_PRESET,
            "batch": batch,
            "settings": settings,
        }
        warning = _reopen(place, budget, [name for name, value in filled.items() if value])
    else:
        with redact_errors("starting the campaign", None):
            _start(place, data, campaign_settings(preset, None, settings, batch or None), budget)
        warning = ""
    if warning:
        log.warning("%s", warning)

    if not Ledger.read(place).open_batches:
        pools.run_on_worker(advance, path=place.path, report=False)
    steps.report_progress(place.work, place)
    ledger = Ledger.read(place)
    if not ledger.open_batches and not (turn and warning):
        log.info("%s", why_no_batch(ledger))
        return
    request = _hand_out(ledger, _SUFFIXES[sheet], Extras(drafts, pacs))
    log.info("%s\n%s", request, _HOW_TO_RESUME)
    _suspend(turn + 1, f"{warning}\n{request}".strip())


def _start(folder: CampaignFolder, data: str, settings: Settings, budget: int) -> None:
    """Start a campaign and pick its first batch. If that fails, the folder is left empty."""
    if not (source := read_path(data)):
        raise BicalError(
            f"There is no campaign in {folder.path} yet. To start one, fill in `data` with a "
            "folder of images or a manifest."
        )
    admitted = start(folder.path, source, settings, budget=budget or None)
    left_out = [f"Left out, {why}: {n:,}." for why, n in admitted.left_out.items()]
    power = sample_power(len(Ledger.read(folder).usable("test")))
    log.info("%s", "\n".join([*left_out, *admitted.notes, power]))
    try:
        pools.run_on_worker(advance, path=folder.path, report=False)
    except ReportedError as error:
        if folder.batches():
            raise
        own_log = folder.work.error_log
        details = own_log.read_text(encoding="utf-8") if own_log.exists() else ""
        for path in folder.path.glob("[!.]*"):
            remove(path)
        cause = str(error).replace(str(own_log), str(RunFolder(runs_folder()).error_log))
        raise BicalError(f"The campaign was not started. {cause}", details) from None


def _reopen(folder: CampaignFolder, budget: int, unread: list[str]) -> str:
    """Apply a new budget, and return a warning about the fields that cannot be applied."""
    if budget and budget != folder.record()["budget"]:
        set_budget(folder, budget)
        log.info("The budget is now %d reports.", budget)
    if not unread:
        return ""
    return (
        f"{folder.path} is a campaign already, so these fields were not read: {', '.join(unread)}. "
        "`bical campaign add` gives it more images. For other settings, choose a new folder."
    )


def _hand_out(ledger: Ledger, suffix: str, extras: Extras) -> str:
    """Write the open batches' sheets, and return what the readers are to do with them."""
    folder, lines = ledger.folder, []
    for batch in ledger.open_batches:
        out = folder.sheet(batch.number, suffix)
        if not out.exists():  # Otherwise someone may be typing in it.
            steps.write_batch(folder.work, folder, batch.number, out, extras)
        lines.append(f"Batch {batch.number} needs {len(ledger.pending(batch)):,} answers: {out}")
    if suffix == ".json":
        lines.append("Import the file into Label Studio, answer its tasks, and export them.")
    else:
        lines.append("Write each study's report in the `report` column, and save the file.")
    return "\n".join(lines)


def _suspend(turn: int, message: str) -> Answers:
    """End this process, unless this turn has been answered."""
    text = escape_markdown(message.replace("`", "'")).replace("\n", "\n\n")
    form = Answers.with_initial_data(description=text)
    return suspend_flow_run(wait_for_input=form, key=f"answers-{turn}", timeout=None)


def _submit(folder: CampaignFolder, given: Answers) -> str:
    """Return why the file was refused, if it was. The run then asks again, and does not fail."""
    if file := read_path(given.path):
        options = (given.reader.strip() or "unnamed", given.replace, given.skip, given.encoding)
        try:
            steps.submit_answers(folder.work, folder, file, *options)
        except BicalError as error:
            return str(error)
    return ""
