"""The background work: picking, training, drafts, the model to download and the campaign's report.

Each kind of job has one row in the table `jobs`. The server runs `keep_working` in a process of its
own, and the two talk only through that table. A job can be run again at any point, with no harm.
"""

import logging
import time
import traceback
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bical.campaign import exports, models
from bical.campaign.advance import advance, prepare
from bical.campaign.ledger import Ledger, now
from bical.campaign.results import write_report
from bical.campaign.room import assistance
from bical.campaign.room.queue import Queue
from bical.campaign.room.state import Room
from bical.compute.files import atomic, make_file, scratch_path
from bical.compute.runtime import Runtime
from bical.errors import BicalError, ReportedError, storage_error
from bical.experiment.loop import PLAIN_STEPS
from bical.experiment.rounds import Round

log = logging.getLogger(__name__)

PICK, PACK, DRAFT, TRAIN, REPORT, ENCODE = "pick", "pack", "draft", "train", "report", "encode"
WAITING, RUNNING, FAILED, DONE = "waiting", "running", "failed", "done"

_POLL_SECONDS, _RETRY_SECONDS = 0.5, 60
# While reports are coming in, rewriting the campaign's report takes at most a tenth of the time.
_REST_AFTER_REPORT = 9


@dataclass(frozen=True)
class Job:
    """A row of the table. Nothing in it names a patient."""

    kind: str
    state: str = DONE
    batch: int = 0
    """The number of the next batch, when the job was asked for or fell due."""
    not_before: float = 0
    error: str = ""
    made_from: str = ""
    """The version of the packed model, or the `ledger_version` that the report shows."""
    summary: str = ""
    """How many reports the packed model learnt from, or the report's forecast."""

    def __str__(self) -> str:
        if self.kind == PICK and self.batch == 1:
            return "Picking batch 1"
        return _JOBS[self.kind][0].format(self.batch)

    @property
    def may_start(self) -> bool:
        """A model that could not be packed waits for the lead to ask again."""
        return time.time() >= self.not_before and (self.kind, self.state) != (PACK, FAILED)


def read_jobs(room: Room) -> dict[str, Job]:
    """Return the job of each kind, the most pressing first."""
    stored = {row[0]: Job(*row) for row in room.database.run("SELECT * FROM jobs")}
    return {kind: stored.get(kind, Job(kind)) for kind in _JOBS}


def ask_for_batch(room: Room) -> None:
    """Have the next batch picked now, although the open one is not nearly done."""
    if not any((ledger := room.ledger()).next_sizes()):
        raise BicalError(ledger.why_no_batch().replace("`", ""))
    _update(room, PICK, state=WAITING, batch=len(ledger.batches) + 1, not_before=0, error="")


def ask_for_model(room: Room) -> None:
    """Have a model of all reports so far trained, and packed for the lead to download."""
    if room.ledger().reports("train").empty:
        raise BicalError("There can be no model yet, as there is no report to learn from.")
    _update(room, PACK, state=WAITING, not_before=0, error="")


def record_interruption(room: Room, message: str) -> None:
    """Mark the job that was running as failed, after the process that ran it has ended."""
    statement = "UPDATE jobs SET state = ?, error = ? WHERE state = ?"
    room.database.run(statement, FAILED, message, RUNNING)


def packed_reports(room: Room) -> int:
    """Return how many reports the packed model learnt, or 0 if there is none or one has changed."""
    job = read_jobs(room)[PACK]
    is_usable = job.made_from and models.is_current(room.ledger(), job.made_from)
    return int(job.summary) if is_usable and room.folder.room_model.exists() else 0


def ledger_version(ledger: Ledger) -> str:
    return str((len(ledger.submissions), len(ledger.batches), *ledger.stamp))


def keep_working(room: Room, runtime: Runtime) -> None:
    """Work whenever something has changed. It ends only if the room's own files cannot be used."""
    idle_at = None
    while True:
        queue, jobs = Queue.read(room), read_jobs(room).values()
        ready = [(job.state, job.may_start) for job in jobs]
        state = (ledger_version(queue.readings.ledger), queue.needs_a_batch, queue.options, ready)
        if state != idle_at:
            idle_at = None if work_once(room, runtime) else state
        time.sleep(_POLL_SECONDS)


def work_once(room: Room, runtime: Runtime) -> bool:
    """Run the most pressing job that is asked for, due or unfinished. Return whether one ran."""
    queue = Queue.read(room)
    for job in read_jobs(room).values():
        if job.may_start and ((is_due := _is_due(job, queue)) or job.state != DONE):
            number = len(queue.readings.ledger.batches) + 1
            _run(room, replace(job, batch=number) if is_due else job, runtime)
            return True
    return False


def _is_due(job: Job, queue: Queue) -> bool:
    ledger = queue.readings.ledger
    if job.kind == PICK:
        return any(ledger.next_sizes()) and queue.needs_a_batch
    if job.kind == DRAFT:
        return queue.options.drafts != "none" and assistance.are_drafts_due(ledger)
    if job.kind == TRAIN:
        is_over = not queue.unanswered and not any(ledger.next_sizes())
        return is_over and bool(models.untrained_models(ledger))
    return job.kind == REPORT and job.made_from != ledger_version(ledger)


def _run(room: Room, job: Job, runtime: Runtime) -> None:
    if job.kind != REPORT:
        log.info("%s", job)
    _update(room, job.kind, state=RUNNING, batch=job.batch, not_before=0)
    try:
        _JOBS[job.kind][1](room, job, runtime)
    except Exception as error:
        message, later = _log_failure(room, job, error), time.time() + _RETRY_SECONDS
        _update(room, job.kind, state=FAILED, error=message, not_before=later)
        return
    _update(room, job.kind, state=DONE, error="")
    if job.kind != REPORT:  # There may be a new model to show.
        _update(room, REPORT, made_from="", not_before=0)


def _update(room: Room, kind: str, **changes: Any) -> None:
    with room.database.transaction():
        job = replace(read_jobs(room)[kind], **changes)
        room.database.run("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", *astuple(job))


def _log_failure(room: Room, job: Job, error: Exception) -> str:
    """Return what may be shown. The error's own text may name a patient, and goes to a file."""
    path, cause = room.folder.work.error_log, f"It was a {type(error).__name__}."
    if isinstance(error, ReportedError):
        cause = str(error)
    elif plain := storage_error(error):
        cause = f"{str(plain).partition('. ')[0]}."  # The rest is advice for a command.
    message = f"{job} failed. {cause.replace('`', '')} The details are in {path}."
    log.warning("%s", message)
    # The disk may be what has failed.
    with suppress(OSError), make_file(path).open("a", encoding="utf-8") as file:
        lines = [f"{now()}, the reading room\n", *traceback.format_exception(error)]
        file.writelines([*lines, getattr(error, "details", ""), "\n"])
    return message


def _pick(room: Room, job: Job, runtime: Runtime) -> None:
    def select_and_draft(round_: Round) -> None:
        """The batch gets its drafts before any reader can be given a study of it."""
        PLAIN_STEPS.select_batch(round_)
        if room.options().drafts != "none":
            picks = pd.read_parquet(round_.folder.selection)["id"].tolist()
            assistance.store_drafts(room.ledger(), runtime, picks)

    runtime.check()
    steps = replace(PLAIN_STEPS, select_batch=select_and_draft)
    advance(room.folder, further=True, runtime=runtime, steps=steps, number=job.batch)
    if job.batch == 1 and any(room.ledger().next_sizes()):  # The readers have work meanwhile.
        _update(room, ENCODE, state=WAITING)


def _train(room: Room, job: Job, runtime: Runtime) -> None:
    runtime.check()
    advance(room.folder, pick=False, runtime=runtime)


def _draft(room: Room, job: Job, runtime: Runtime) -> None:
    try:
        models.latest_model(room.ledger())
    except BicalError:  # Each model has learnt a report that has changed since.
        _train(room, job, runtime)
    with room.folder.lock_work():  # Otherwise a command might prune the model.
        assistance.store_drafts(room.ledger(), runtime)


def _pack(room: Room, job: Job, runtime: Runtime) -> None:
    _train(room, job, runtime)
    folder = room.folder
    with folder.lock_work(), scratch_path(folder.room_model.parent) as scratch:
        model = models.latest_model(ledger := room.ledger())
        exports.export_model(ledger, scratch / "model")
        _update(room, PACK, made_from="")
        with atomic(folder.room_model) as partial:
            zip_folder(scratch / "model", partial)
        _update(room, PACK, made_from=model.version, summary=str(len(model.reports)))


def _report(room: Room, job: Job, runtime: Runtime) -> None:
    began, results = time.time(), write_report(room.ledger())
    later = time.time() + _REST_AFTER_REPORT * (time.time() - began)
    forecast, version = results.forecast[1], ledger_version(results.ledger)
    _update(room, REPORT, made_from=version, summary=forecast, not_before=later)


def zip_folder(folder: Path, target: Path) -> None:
    """Images and weights hardly shrink, so nothing is compressed."""
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder.parent))


# What each job is called, and what does it. The most pressing comes first.
_JOBS: dict[str, tuple[str, Callable[[Room, Job, Runtime], None]]] = {
    PICK: ("Refitting the model and picking batch {}", _pick),
    PACK: ("Training and packing the model", _pack),
    DRAFT: ("Writing drafts", _draft),
    TRAIN: ("Training the last model", _train),
    REPORT: ("Rewriting the campaign's report", _report),
    ENCODE: ("Encoding the pool's images", lambda room, _, runtime: prepare(room.folder, runtime)),
}
