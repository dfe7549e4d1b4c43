"""What the lead sees and does: who has done what, settling a study, uploads and downloads."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from bical.campaign import answers, exports
from bical.campaign.ledger import LEAD, ROOM, add_submission
from bical.campaign.room import jobs, people
from bical.campaign.room.queue import Queue
from bical.campaign.room.state import Readings, Room, StalePageError
from bical.campaign.room.statistics import report_times
from bical.campaign.room.text import Text, make_answer
from bical.compute.cache import digest
from bical.compute.files import make_folder, scratch_path
from bical.errors import BicalError

_LEAST_FREE_BYTES = 2**24


def summarise_readers(room: Room, queue: Queue) -> list[dict[str, Any]]:
    """Return a row for each reader. One who has answered only in files has no `person`."""
    readings = queue.readings
    given = {(answer.reader, s): answer for s, answer in readings.ledger.answers.items()}
    given |= {key: reading.answer for key, reading in readings.signed.items()}
    counts = Counter((answer.reader, bool(answer.unusable)) for answer in given.values())
    skipped = Counter(reader for reader, _ in queue.skips)
    holding = Counter((queue.on_sheets | queue.holders).values())
    medians = report_times(readings).groupby("reader")["minutes"].median().to_dict()
    active = room.database.run("SELECT reader, MAX(active_at) FROM assignments GROUP BY reader")
    away = {name: (time.time() - then) / 60 for name, then in active}
    known = {person.name: person for person in people.everyone(room) if not person.is_lead}
    return [
        {
            "name": name,
            "person": known.get(name),
            "reports": counts[name, False],
            "unusable": counts[name, True],
            "skipped": skipped[name],
            "holding": holding[name],
            "median_minutes": medians.get(name),
            "minutes_away": away.get(name),
        }
        for name in dict.fromkeys([*known, *holding, *(name for name, _ in counts)])
    ]


def count_waiting(queue: Queue) -> dict[str, int]:
    """Count the studies that wait for a first report, by where they are, and for a second."""
    waiting, out = set(queue.unanswered), queue.holders.keys() | queue.on_sheets.keys()
    return {
        "In the queue": len(waiting - out),
        "Being read": len(waiting & queue.holders.keys()),
        "On a reader's sheet": len(queue.on_sheets.keys() - queue.holders.keys()),
        "Awaiting a second reader": len(queue.read_once),
    }


def list_studies(queue: Queue, reader: str = "") -> list[tuple[str, str]]:
    """Return each study that is waiting or answered, with a few words on where it stands.

    The waiting ones come first, and then the latest answered. With `reader`, only theirs.
    """
    readings, rows = queue.readings, []
    skipped_by: dict[str, list[str]] = {}
    for name, study in sorted(queue.skips):
        skipped_by.setdefault(study, []).append(name)
    for study in queue.unanswered:
        names = skipped_by.get(study, [])
        if holder := queue.holders.get(study) or queue.on_sheets.get(study):
            rows.append((study, f"With {holder}", [holder, *names]))
        else:
            rows.append((study, f"Skipped by {', '.join(names)}" if names else "Waiting", names))
    for study, answer in reversed(readings.ledger.answers.items()):
        names = list(dict.fromkeys([*readings.opinions[study], answer.reader]))
        what = "Unusable" if answer.unusable else "Reported"
        rows.append((study, f"{what}: {', '.join(names)}", names))
    return [(study, state) for study, state, names in rows if not reader or reader in names]


def problems(room: Room) -> list[str]:
    """Say what holds up the background work. A full disk may have kept it from saying so itself."""
    found = [room.worker_problem, *(job.error for job in jobs.read_jobs(room).values())]
    if shutil.disk_usage(room.folder.path).free < _LEAST_FREE_BYTES:
        found.append(
            "The campaign's disk is full. Free some space, and the work goes on by itself."
        )
    return list(dict.fromkeys(filter(None, found)))


def answers_version(readings: Readings, study: str) -> str:
    """Return a text that changes whenever any answer to the study does."""
    given = [readings.ledger.answers.get(study), *readings.opinions.get(study, {}).values()]
    return digest([answer and asdict(answer) for answer in given])


def settle(room: Room, study: str, text: Text, unusable: str, version: str) -> None:
    """Make this the study's answer, whatever its readers said. Their own reports are kept.

    The lead's form starts from the answer that stands, so if it comes back with both a report and a
    reason, the one that was changed counts. `version` is the `answers_version` that it showed.
    """
    text, unusable = text.checked(), unusable.strip()
    with room.writing() as readings:
        if version != answers_version(readings, study):
            raise StalePageError(
                "This study's answers have changed since you opened it, so nothing was saved. "
                "Copy what you have typed, and reload."
            )
        held = readings.ledger.answers.get(study)
        if unusable and text.report and text.report != Text.of(held.report if held else "").report:
            if not held or unusable != held.unusable:
                raise BicalError("Give either a report or why the study is unusable, and not both.")
            unusable = ""
        answer = make_answer(study, text, unusable or None, LEAD, room.findings_to_tick)
        add_submission(readings.ledger, LEAD, ROOM, accepted=[answer])


def submit_upload(
    room: Room, name: str, content: BinaryIO, reader: str, **options: Any
) -> answers.Receipt:
    """Call `answers.submit` for a file that came from a browser under this `name`."""
    plain = re.sub(r"[^\w .()-]", "_", PurePosixPath(name.replace("\\", "/")).name)
    with scratch_path(room.folder.room.parent) as scratch:
        file = make_folder(scratch) / (plain[-60:].lstrip(". ") or "upload")
        with file.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        try:
            return answers.submit(room.folder, file, reader.strip() or "unnamed", **options)
        except BicalError as error:
            texts = (text.replace(f"{scratch}/", "") for text in (str(error), error.details))
            raise BicalError(*texts) from None


@contextmanager
def labelled_set(room: Room) -> Iterator[Path]:
    """Yield a zip of the pseudonymised export, which is removed afterwards."""
    ledger = room.ledger()
    with scratch_path(room.folder.room_model.parent) as scratch:
        manifest = scratch / "labelled" / "labelled.csv"
        exports.check_targets(ledger, manifest, None)
        exports.export_manifest(ledger, manifest)
        jobs.zip_folder(manifest.parent, scratch / "labelled.zip")
        yield scratch / "labelled.zip"
