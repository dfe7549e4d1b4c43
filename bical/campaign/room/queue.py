"""Who has which study, in the room or on a sheet, and which studies still want a reader."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bical.campaign.ledger import Batch
from bical.campaign.room.state import Options, Readings, Room
from bical.campaign.sheets import Extras, write_batch
from bical.errors import BicalError
from bical.store import CampaignFolder

# The states of a study that was given to a reader. One that is returned went back to the queue.
OPEN, SIGNED, SKIPPED, RETURNED = "open", "signed", "skipped", "returned"

_NEARLY_DONE, _HALF_DONE = 0.8, 0.5
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Queue:
    """The queue at one moment. Read it inside a transaction if a study is to be handed out."""

    readings: Readings
    options: Options
    holders: dict[str, str]
    """By study, the reader who has it open and has not been away for too long."""
    on_sheets: dict[str, str]
    """By study, the reader whose own sheet it was written on."""
    skips: set[tuple[str, str]]
    """Pairs of a reader and a study."""

    @classmethod
    def read(cls, room: Room) -> "Queue":
        options, run = room.options(), room.database.run
        query = "SELECT study, reader FROM assignments WHERE state = ? AND active_at > ?"
        holders = dict(run(query, OPEN, time.time() - 60 * options.idle_minutes))
        skips = set(run("SELECT reader, study FROM assignments WHERE state = ?", SKIPPED))
        sheets = run("SELECT study, reader FROM sheets")
        # The ledger is read last: a study is answered there before its reader lets go of it.
        readings = room.readings()
        on_sheets = {s: reader for s, reader in sheets if s not in readings.ledger.answers}
        return cls(readings, options, holders, on_sheets, skips)

    @cached_property
    def unanswered(self) -> list[str]:
        answers = self.readings.ledger.answers
        return [study for study in self.readings.order if study not in answers]

    @cached_property
    def read_once(self) -> list[str]:
        """The studies that have one report, and are to have two."""
        readings, share = self.readings, self.options.twice_percent / 100
        # Multiples of the golden ratio spread any share evenly, and a larger share keeps the
        # studies of a smaller one. Each batch is shuffled already.
        chosen = (s for n, s in enumerate(readings.order, 1) if n * _GOLDEN_RATIO % 1 < share)
        return [
            study
            for study in (chosen if share else ())
            if len(readings.opinions.get(study, ())) == 1
            and study in readings.ledger.answers
            and study not in readings.ledger.unusable
        ]

    def wanted_from(self, reader: str) -> list[str]:
        """The studies that need a report from this reader or another, second readings first."""
        opinions, signed = self.readings.opinions, self.readings.signed
        seconds = [
            s for s in self.read_once if reader not in opinions[s] and (reader, s) not in signed
        ]
        return seconds + self.unanswered

    def is_with_another(self, study: str, reader: str) -> bool:
        owners = (self.holders.get(study, reader), self.on_sheets.get(study, reader))
        return any(owner.casefold() != reader.casefold() for owner in owners)

    def free_for(self, reader: str) -> Iterator[str]:
        for study in self.wanted_from(reader):
            taken = study in self.holders or self.is_with_another(study, reader)
            if not taken and (reader, study) not in self.skips:
                yield study

    @property
    def needs_a_batch(self) -> bool:
        """Whether the latest batch is nearly done, or half done with nothing left to hand out.

        With nothing left, a skipped study counts as done, since nobody may ever report it.
        """
        ledger = self.readings.ledger
        if not ledger.batches or not self.unanswered:
            return True
        size, pending = len(ledger.batches[-1].ids), set(ledger.pending(ledger.batches[-1]))
        held = self.holders.keys() | self.on_sheets.keys()
        if free := set(self.unanswered) - held - {study for _, study in self.skips}:
            return (size - max(len(pending), len(free))) / size >= _NEARLY_DONE
        return (size - len(pending & held)) / size >= _HALF_DONE


def take_back(room: Room, reader: str) -> None:
    """Return to the queue what a reader has open, or on a sheet."""
    with room.database.transaction():
        statement = "UPDATE assignments SET state = ? WHERE state = ? AND reader = ?"
        room.database.run(statement, RETURNED, OPEN, reader)
        room.database.run("DELETE FROM sheets WHERE reader = ?", reader)


def end_hold(room: Room, study: str) -> None:
    """Take a study from whoever has abandoned it, before it goes to another reader."""
    statement = "UPDATE assignments SET state = ? WHERE state = ? AND study = ?"
    room.database.run(statement, RETURNED, OPEN, study)


def sheet_paths(out: Path, readers: Sequence[str]) -> dict[str, Path]:
    """Name each reader's sheet. For `batch.xlsx` and the reader `a`, it is `batch-a.xlsx`."""
    suffix = "".join(out.suffixes[-2:]) if out.suffix.lower() == ".gz" else out.suffix
    stem = out.name.removesuffix(suffix)
    plain = {name: re.sub(r"[^\w-]+", "_", name) for name in readers}
    if len({name.casefold() for name in plain.values()}) < len(readers):
        raise BicalError("Two readers' names differ too little to name their sheets. Change one.")
    return {name: out.with_name(f"{stem}-{plain[name]}{suffix}") for name in readers}


def write_sheets(
    folder: CampaignFolder, batch: Batch, paths: Mapping[str, Path], extras: Extras
) -> dict[str, int]:
    """Write a file for each reader who has studies to report, and return how many each has."""
    room, counts = Room(folder), dict.fromkeys(paths, 0)
    with closing(room.database), room.database.transaction():
        shares, ledger = _share_out(room, batch, list(paths)), room.ledger()
    for reader, share in shares.items():
        if set(share) - ledger.answers.keys():
            counts[reader] = write_batch(ledger, batch, paths[reader], extras, set(share), reader)
    return counts


def _share_out(room: Room, batch: Batch, readers: Sequence[str]) -> dict[str, list[str]]:
    """Return each reader's studies, answered ones included. Each keeps those that they had.

    The other waiting studies, unless open in the room, each go to whoever has the fewest.
    """
    queue, owners = Queue.read(room), dict(room.database.run("SELECT study, reader FROM sheets"))
    answers = queue.readings.ledger.answers
    shares = {
        name: [s for s in batch.ids if owners.get(s, "").casefold() == name.casefold()]
        for name in readers
    }
    loads = {name: sum(study not in answers for study in shares[name]) for name in readers}
    kept = {study for share in shares.values() for study in share}
    for study in queue.readings.ledger.pending(batch):
        if study not in kept and study not in queue.holders:
            name = min(readers, key=loads.__getitem__)
            shares[name].append(study)
            loads[name] += 1
            end_hold(room, study)
            room.database.run("REPLACE INTO sheets VALUES (?, ?)", study, name)
    return shares
