"""A campaign in Prefect's UI: pick a batch, hand it out, suspend, take the answers, and refit."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Literal

from prefect import flow, get_client
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput
from prefect.runtime import flow_run
from pydantic import Field

from bical.campaign.advance import advance as advance_with
from bical.campaign.changes import set_budget
from bical.campaign.ledger import Ledger
from bical.campaign.models import untrained_models
from bical.campaign.sheets import Extras, check_request
from bical.campaign.start import campaign_settings, describe_plan, start
from bical.compute.files import remove
from bical.compute.runtime import Runtime
from bical.config.resolve import DEFAULT_PRESET
from bical.config.settings import Settings
from bical.errors import BicalError, ReportedError
from bical.experiment.runs import runs_folder
from bical.report.wording import listed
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
        steps.report_progress(folder)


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
        data: Only for a new campaign: a folder of images, or a manifest. `bical campaign init`
            starts a campaign with more options.
        preset: Only for a new campaign: the settings to start from.
        batch: Only for a new campaign: studies picked in each round. 0 fits it to the budget.
        budget: Reports in all. 0 keeps an existing campaign's budget, and gives a new one a
            budget that fits its images.
        settings: Only for a new campaign: changes to single settings, such as 'seeds=1'.
        sheet: What the readers get.
        drafts: Include the model's drafts, which can bias the readers.
        pacs: Include accession numbers and study UIDs, for readers who may know the patients.
    """
    place = CampaignFolder(read_path(folder) or Path("campaign").absolute())
    suffix, extras = _SUFFIXES[sheet], Extras(drafts, pacs)
    with get_client(sync_client=True) as client:
        this_run = client.read_flow_run(flow_run.id)
    turn = len(this_run.empirical_policy.pause_keys or ())

    news, accepted = "", True
    if turn:
        # A resumed run starts again from the top. Its last suspension returns what was entered.
        # The earlier ones are never repeated, as their files may since have been changed or undone.
        news, accepted = _submit(place, _suspend(turn, ""))
    elif not place.record_file.exists():
        with redact_errors("starting the campaign", None):
            chosen = campaign_settings(preset, None, settings, batch or None)
            _start(place, data, chosen, budget, suffix, extras)
    elif this_run.run_count == 1 or not _was_started_after(place, this_run.start_time):
        own_preset = preset != DEFAULT_PRESET
        fields = {"data": data.strip(), "preset": own_preset, "batch": batch, "settings": settings}
        filled = [name for name, value in fields.items() if value]
        with redact_errors("reading the form", None):
            _reopen(place, budget, filled, suffix, extras)
    if news:
        log.log(logging.INFO if accepted else logging.WARNING, "%s", news)

    ledger = Ledger.read(place)
    if not ledger.open_batches or (drafts and untrained_models(ledger)):
        pools.run_on_worker(advance, path=place.path, pick=not ledger.open_batches, report=False)
    steps.report_progress(place)
    ledger = Ledger.read(place)
    if accepted and not ledger.open_batches:
        log.info("%s", ledger.why_no_batch())
        return
    request = _hand_out(ledger, suffix, extras)
    log.info("%s\n%s", request, _HOW_TO_RESUME)
    _suspend(turn + 1, f"{news}\n{request}".strip())


def _start(
    folder: CampaignFolder, data: str, settings: Settings, budget: int, suffix: str, extras: Extras
) -> None:
    """Start a campaign and pick its first batch. If that fails, the folder is left empty."""
    if not (source := read_path(data)):
        raise BicalError(
            f"There is no campaign in {folder.path} yet. To start one, fill in `data` with a "
            "folder of images or a manifest."
        )
    admitted = start(folder.path, source, settings, budget=budget or None)
    ledger = Ledger.read(folder)
    left_out = [f"Left out, {why}: {n:,}." for why, n in admitted.left_out.items()]
    log.info("%s", "\n".join([*left_out, *admitted.notes, *describe_plan(ledger)]))
    try:
        check_request(ledger, folder.sheet(1, suffix), extras)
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


def _was_started_after(folder: CampaignFolder, time: datetime | None) -> bool:
    """A run that is retried may find the campaign that its own first attempt started."""
    return bool(time and datetime.fromisoformat(folder.record()["started"]) >= time)


def _reopen(
    folder: CampaignFolder, budget: int, for_new: list[str], suffix: str, extras: Extras
) -> None:
    """Apply a new budget, unless some field cannot take effect. Then nothing is changed."""
    if for_new:
        raise BicalError(
            f"{folder.path} is a campaign already, so {_quoted(for_new)} cannot take effect. "
            "Nothing was changed. For a new campaign, choose another `folder`. To go on with this "
            "one, fill in only its `folder`; `bical campaign add` gives it more images."
        )
    ledger = Ledger.read(folder)
    ticked = [name for name in ("drafts", "pacs") if getattr(extras, name)]
    for batch in ledger.open_batches:
        if ticked and (out := folder.sheet(batch.number, suffix)).exists():
            raise BicalError(
                f"Batch {batch.number} is already with its readers, so {_quoted(ticked)} cannot "
                f"take effect. Nothing was changed. Submit its answers first, or move {out} away "
                "to have it written again."
            )
    check_request(ledger, folder.sheet(len(ledger.batches) + 1, suffix), extras)
    if budget and budget != folder.record()["budget"]:
        set_budget(folder, budget)
        log.info("The budget is now %d reports.", budget)


def _quoted(fields: list[str]) -> str:
    return listed(f"`{name}`" for name in fields)


def _hand_out(ledger: Ledger, suffix: str, extras: Extras) -> str:
    """Write the open batches' sheets, and return what the readers are to do with them."""
    folder, lines = ledger.folder, []
    for batch in ledger.open_batches:
        out = folder.sheet(batch.number, suffix)
        if not out.exists():  # Otherwise someone may be typing in it.
            steps.write_batch(folder, batch.number, out, extras)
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


def _submit(folder: CampaignFolder, given: Answers) -> tuple[str, bool]:
    """Return what to tell the user, and whether all is well. If it is not, the run asks again."""
    if not (file := read_path(given.path)):
        if Ledger.read(folder).open_batches:
            return "`path` was empty, so no file was submitted.", False
        return "", True  # The answers came by the command line or the reading room.
    options = (given.reader.strip() or "unnamed", given.replace, given.skip, given.encoding)
    try:
        return steps.submit_answers(folder, file, *options), True
    except BicalError as error:
        return str(error), False
