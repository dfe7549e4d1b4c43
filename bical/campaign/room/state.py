"""An open reading room: its database, and the campaign's ledger kept up to date in memory."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bical.campaign.ledger import Answer, Ledger, Signing
from bical.campaign.room.database import Database
from bical.campaign.room.options import Options, adopt_site_template, read_options
from bical.data.io.images import decode_deep
from bical.data.io.pixels import DeepImage, UnreadableError
from bical.errors import BicalError
from bical.labelers.rules import RulesLabeler
from bical.store import CampaignFolder


class NotFoundError(LookupError):
    """There is no such study, image or reader, or none that this person may see."""


class StalePageError(BicalError):
    """The study's answers have changed since the page that would replace them was loaded."""


@dataclass(frozen=True)
class Reading:
    """A reader's latest signed answer for a study."""

    submission: int
    answer: Answer
    signing: Signing


@dataclass(frozen=True)
class Readings:
    """Who has read which study. The first answer stands until the lead settles the study."""

    ledger: Ledger
    signed: dict[tuple[str, str], Reading]
    """By reader and study."""
    opinions: dict[str, dict[str, Answer]]
    """By study, each reader's latest answer, in the order that they first gave one."""
    settled: set[str]
    """The studies whose answer was decided after their last opinion."""

    @classmethod
    def of(cls, ledger: Ledger) -> "Readings":
        signed, settled = {}, set[str]()
        opinions: dict[str, dict[str, Answer]] = defaultdict(dict)
        for entry in ledger.active_submissions:
            if entry.signing:
                [answer] = (*entry.accepted, *entry.set_aside)
                signed[answer.reader, answer.id] = Reading(entry.number, answer, entry.signing)
                opinions[answer.id][answer.reader] = answer
                settled.discard(answer.id)
                continue
            for answer in entry.accepted:  # A sheet's or the lead's answer replaces any other.
                if len(opinions[answer.id]) > 1:
                    settled.add(answer.id)
                else:
                    opinions[answer.id] = {answer.reader: answer}
        return cls(ledger, signed, dict(opinions), settled)

    @cached_property
    def order(self) -> list[str]:
        """The studies of every batch, in the order that they are handed out."""
        return [study for batch in self.ledger.batches for study in batch.ids]


class Room:
    """Threads can share one, and several processes can each have one for the same campaign."""

    def __init__(self, folder: CampaignFolder) -> None:
        self.folder = folder
        self._readings = Readings.of(Ledger.read(folder))
        self.database = Database(folder.room)
        self.upcoming: dict[str, str] = {}
        """By reader, the study that they will probably get next, so that its images can load."""
        self.worker_problem = ""
        """Why no process is doing the background work. It is in memory, as the disk may be full."""
        self._refreshing, self._writing = threading.Lock(), threading.Lock()
        self._aliases: dict[str, str] = {}

    def readings(self) -> Readings:
        """Return them as they are now, with whatever other processes have added."""
        with self._refreshing:
            if (ledger := self._readings.ledger.refreshed()) is not self._readings.ledger:
                self._readings = Readings.of(ledger)
            return self._readings

    def ledger(self) -> Ledger:
        return self.readings().ledger

    @cached_property
    def findings_to_tick(self) -> tuple[str, ...]:
        """The findings of a campaign with labels. It is empty where readers write reports."""
        return self.ledger().settings.labeler.given

    def options(self) -> Options:
        return read_options(self.database)

    @contextmanager
    def writing(self) -> Iterator[Readings]:
        """Hold the ledger's lock. Threads queue for it here, as a file's lock is only polled."""
        with self._writing, self.folder.lock_ledger():
            yield self.readings()

    def study(self, alias: str) -> str:
        """Return the id behind an alias. Addresses use aliases, as an id can name a patient."""
        if len(studies := self.ledger().studies) != len(self._aliases):
            self._aliases = dict(zip(studies["alias"].tolist(), studies.index, strict=True))
        if alias not in self._aliases:
            raise NotFoundError
        return self._aliases[alias]

    def describe(self, study: str) -> dict[str, Any]:
        """Return what a browser is told of a study. By default it has no path or identifier."""
        ledger = self.ledger()
        row, is_asked_for = ledger.studies.loc[study], self.options().identifiers
        numbers = {"Accession": row["accession"], "Study UID": row["study_uid"]}
        return {
            "alias": row["alias"],
            "code": row["code"],
            "indication": ledger.redact(study, row["indication"]),
            "views": [row["view"], *(other["view"] for other in row["other_images"])],
            "identifiers": {name: n for name, n in numbers.items() if n and is_asked_for},
        }

    def image_paths(self, study: str) -> list[Path]:
        """The main image comes first."""
        row = self.ledger().studies.loc[study]
        return [Path(row["image"]), *(Path(other["image"]) for other in row["other_images"])]

    def load_image(self, study: str, place: int) -> DeepImage:
        if not 0 <= place < len(paths := self.image_paths(study)):
            raise NotFoundError
        try:
            return decode_deep(paths[place])
        except UnreadableError as error:
            raise BicalError(f"This image cannot be read: {error}. Tell the lead.") from error


@contextmanager
def open_room(folder: CampaignFolder) -> Iterator[Room]:
    """Open a campaign's reading room, for one server at a time."""
    lock = FileLock(folder.room_lock)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise BicalError(
            f"The reading room of {folder.path} is open already. The lead's page adds readers."
        ) from None
    except OSError as error:
        raise BicalError(f"Cannot write in {folder.path}: {error.strerror}.") from None
    try:
        room = Room(folder)
        with closing(room.database):
            with folder.lock_ledger():
                # The record gets today's version, since an older bical cannot read what is signed.
                folder.write_record(folder.record())
            adopt_site_template(room.database, room.ledger().settings.composed.template)
            RulesLabeler()  # Signing uses it, and no reader should wait while it loads.
            yield room
    finally:
        lock.release()
