"""An open reading room: its database, its options, and the campaign's ledger, kept in memory."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from bical.campaign.ledger import Answer, Ledger, Signing
from bical.campaign.room.database import Database
from bical.campaign.room.text import Text
from bical.data.io.images import decode_deep
from bical.data.io.pixels import DeepImage, UnreadableError
from bical.errors import BicalError
from bical.generator.composed.wording import read_site_file
from bical.labelers.rules import RulesLabeler
from bical.store import CampaignFolder

DRAFT_SHARES = {"none": 0.0, "half": 0.5, "all": 1.0}


class NotFoundError(LookupError):
    """There is no such study, image or reader, or none that this person may see."""


class StalePageError(BicalError):
    """The study's answers have changed since the page that would replace them was loaded."""


@dataclass(frozen=True)
class Options:
    """What the lead decides. All of it can change at any time."""

    drafts: str = "none"
    """A key of `DRAFT_SHARES`: how many of the picked studies get the model's draft."""
    weak_drafts: bool = False
    """Give a text model's drafts even before they have beaten the template."""
    twice_percent: int = 0
    """How many of the studies a second reader reports too."""
    idle_minutes: int = 30
    """A study returns to the queue when its reader has been away for this long."""
    identifiers: bool = False
    """Show accession numbers and study UIDs."""
    normal_findings: str = (
        "The heart size and mediastinal contours are normal. The lungs are clear. There is no "
        "pleural effusion or pneumothorax."
    )
    normal_impression: str = "No acute cardiopulmonary abnormality."

    @property
    def template(self) -> Text:
        return Text(self.normal_findings, self.normal_impression)


_STORED_OPTIONS = TypeAdapter(Options)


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
        stored = dict(self.database.run("SELECT name, value FROM options"))
        try:
            return _STORED_OPTIONS.validate_python(stored)
        except ValueError as error:
            raise self.database.damaged() from error

    def change_options(self, **changes: Any) -> None:
        with self.database.transaction():
            options = replace(self.options(), **changes)
            if options.drafts not in DRAFT_SHARES:
                raise BicalError(f"Drafts can go to {', '.join(DRAFT_SHARES)} of the studies.")
            if not 0 <= options.twice_percent <= 100:
                raise BicalError("The share that is read twice must be from 0 to 100 percent.")
            if not 1 <= options.idle_minutes <= 10_080:
                raise BicalError("A study can be held for 1 to 10,080 minutes, which is a week.")
            text = options.template.checked()
            checked = {"normal_findings": text.findings, "normal_impression": text.impression}
            for name, value in (asdict(options) | checked).items():
                self.database.run("REPLACE INTO options VALUES (?, ?)", name, value)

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
            template = room.ledger().settings.composed.template
            if template and not room.database.run("SELECT name FROM options"):  # It is a new room.
                site = read_site_file(Path(template))
                room.change_options(
                    normal_findings=" ".join(site.template) or Options.normal_findings,
                    normal_impression=site.impression or Options.normal_impression,
                )
            RulesLabeler()  # Signing uses it, and no reader should wait while it loads.
            yield room
    finally:
        lock.release()
