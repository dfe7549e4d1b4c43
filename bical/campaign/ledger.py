"""A campaign's record of batches and answers. Entries are only ever added to it."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bical.compute.cache import file_digests
from bical.compute.files import atomic, write_text
from bical.compute.runtime import Runtime
from bical.config.resolve import with_overrides
from bical.config.settings import Settings
from bical.config.stored import read_stored_settings
from bical.data import privacy
from bical.data.labels import read_answer
from bical.data.studies import Studies
from bical.data.verify import file_problems
from bical.errors import BicalError, writing
from bical.labelers.rules import RulesLabeler
from bical.store import CampaignFolder
from bical.store.damage import report_corrupt_files
from bical.store.tables import read_studies

LEAD = "lead"
"""The lead's name, also as the reader of a report that the lead has settled."""
ROOM = "reading room"
"""What a submission from the reading room has in place of a file's name."""


@dataclass(frozen=True)
class Answer:
    id: str
    report: str = ""
    unusable: str = ""
    """The reader's reason. With one, any `report` is kept but not used."""
    reader: str = ""

    @property
    def key(self) -> tuple[str, str | None]:
        """The study and the normalised text, which is equal if only white space differs."""
        words = " ".join(unicodedata.normalize("NFC", self.report).split())
        return self.id, None if self.unusable else words


@dataclass(frozen=True)
class Signing:
    """How a reader in the reading room came to an answer."""

    findings: str
    impression: str
    prefill: str
    """What the form started from: "template", "draft" or "nothing"."""
    prefilled: str
    """The text that it started from."""
    randomised: bool
    """Whether there was a draft, and chance decided if the reader got it."""
    seconds: float
    """The reader's time on the study so far, earlier signings included."""
    stated: Sequence[str] = ()
    """The findings that the model put in the form."""
    suggested: Sequence[str] = ()
    """The findings that the model offered beside the form."""
    accepted: Sequence[str] = ()
    """The suggestions that the reader accepted."""


@dataclass(frozen=True)
class Submission:
    """A file of answers, one answer from the reading room, or the undoing of either."""

    number: int
    time: str
    reader: str
    file: str = ""
    sha256: str = ""
    accepted: Sequence[Answer] = ()
    set_aside: Sequence[Answer] = ()
    """Answers that conflicted with another, and were not taken."""
    undoes: int | None = None
    signing: Signing | None = None


@dataclass(frozen=True)
class Batch:
    number: int
    time: str
    ids: list[str]
    """As the readers get them: the picks and any test studies, shuffled."""
    picks: list[dict[str, Any]] = field(default_factory=list)
    """The strategy's table: id, score and its own columns."""
    labelled: list[str] = field(default_factory=list)
    """The studies that the picking model had learnt from."""


@dataclass(frozen=True)
class Ledger:
    """A campaign at one moment."""

    folder: CampaignFolder
    record: dict[str, Any]
    submissions: list[Submission]
    batches: list[Batch]
    studies: pd.DataFrame
    """Indexed by id, sorted."""
    stamp: tuple[int, ...] = ()
    """Changes when the record or the table of studies is rewritten."""
    identifiers: dict[str, frozenset[str]] = field(default_factory=dict, repr=False, compare=False)
    """By study, the names and numbers that have been read from its files so far."""

    @classmethod
    def open(cls, path: Path) -> "Ledger":
        return cls.read(CampaignFolder.open(path))

    @classmethod
    def read(cls, folder: CampaignFolder) -> "Ledger":
        # Studies are read last, so that every id named in an entry is among them.
        stamp, record = _stamp(folder), folder.record()
        try:
            with report_corrupt_files(folder.path):
                submissions = [_read_submission(path) for path in folder.submissions()]
                batches = [_read_batch(path) for path in folder.batches()]
                studies = read_studies(folder.studies)
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise BicalError(
                f"A file of {folder.path} is missing or damaged. Restore it from a backup.",
                str(error),
            ) from error
        if record.get("ids_unscreened"):
            shown = privacy.public_ids(studies.assign(id=studies.index), studies["alias"])
            studies["code"] = studies["code"].where(studies["code"] != studies.index, shown)
        return cls(folder, record, submissions, batches, studies, stamp)

    def refreshed(self) -> "Ledger":
        """The campaign as it is now. Only new entries are read, and with none this is returned."""
        submissions, batches = list(self.submissions), list(self.batches)
        try:
            while (path := self.folder.submission(len(submissions) + 1)).exists():
                submissions.append(_read_submission(path))
            while (path := self.folder.batch(len(batches) + 1)).exists():
                batches.append(_read_batch(path))
        except (OSError, ValueError, TypeError, KeyError):
            return self.read(self.folder)  # This names the damaged file.
        if _stamp(self.folder) != self.stamp:
            return self.read(self.folder)
        if (len(submissions), len(batches)) == (len(self.submissions), len(self.batches)):
            return self
        return replace(self, submissions=submissions, batches=batches)

    @cached_property
    def settings(self) -> Settings:
        stored = self.record["settings"]
        if self.folder.vocabulary.exists():  # It is not recorded, so that the campaign can move.
            own = {"vocabulary": str(self.folder.vocabulary.absolute())}
            stored = stored | {"labeler": stored["labeler"] | own}
        return read_stored_settings(stored)

    def runtime(self, overrides: Sequence[str] | None) -> Runtime:
        """Return the campaign's `runtime` settings, with any that `--set` has changed."""
        return with_overrides(self.settings, overrides or [], "runtime").runtime

    @cached_property
    def active_submissions(self) -> list[Submission]:
        """The submissions that gave answers and have not been undone."""
        undone = {entry.undoes for entry in self.submissions}
        return [s for s in self.submissions if not s.undoes and s.number not in undone]

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """The answer that counts for each study.

        A signed report that was set aside counts once the answer before it has been undone.
        """
        answers: dict[str, Answer] = {}
        for entry in self.active_submissions:
            answers |= {answer.id: answer for answer in entry.accepted}
            for signed in entry.set_aside if entry.signing else ():
                if answers.get(signed.id, signed).reader == signed.reader:
                    answers[signed.id] = signed
        return answers

    @cached_property
    def unusable(self) -> set[str]:
        return {study for study, answer in self.answers.items() if answer.unusable}

    @cached_property
    def asked(self) -> set[str]:
        return {study for batch in self.batches for study in batch.ids}

    @cached_property
    def waiting(self) -> set[str]:
        """The studies that are in a batch and have no answer yet."""
        return self.asked - self.answers.keys()

    def usable(self, split: str = "") -> pd.Index:
        ids = self.studies.index[self.studies["split"] == split] if split else self.studies.index
        return ids[~among(ids, self.unusable)]

    def reports(self, split: str = "") -> pd.Series:
        """Return the usable reports of the pool ("train"), the "test" sample or both, by id."""
        ids = self.usable(split)
        ids = ids[among(ids, self.answers)]
        return pd.Series([self.answers[study].report for study in ids.tolist()], ids, str, "report")

    def unasked(self, split: str) -> pd.Index:
        """Return the studies that are in no batch and have no answer."""
        ids = self.usable(split)
        return ids[~among(ids, self.asked | self.answers.keys())]

    def pending(self, batch: Batch) -> list[str]:
        return [study for study in batch.ids if study not in self.answers]

    @property
    def open_batches(self) -> list[Batch]:
        return [batch for batch in self.batches if self.pending(batch)]

    @property
    def budget_left(self) -> int:
        """Unusable studies, and reports that nobody asked for, do not count against the budget."""
        return max(0, int(self.record["budget"]) - len(self.asked - self.unusable))

    def next_sizes(self) -> tuple[int, int]:
        """How many studies a new batch would take from the pool, and from the test sample."""
        batch, tests = self.settings.batch, min(len(self.unasked("test")), self.budget_left)
        picks = min(batch, self.budget_left - tests, len(self.unasked("train")))
        return picks, min(tests, batch)

    def why_no_batch(self) -> str:
        if len(self.unasked("train")) or len(self.unasked("test")):
            return "The budget is spent. `bical campaign budget` raises it."
        return "No study is left to ask for. `bical campaign add` brings more."

    def counts(self) -> dict[str, int]:
        training, test = len(self.reports("train")), len(self.reports("test"))
        return {
            "labelled": training + test,
            "training": training,
            "test_labelled": test,
            "test": len(self.usable("test")),
            "pending": len(self.waiting),
            "unusable": len(self.unusable),
            "pool": len(self.unasked("train")),
            "budget": self.record["budget"],
            "budget_left": self.budget_left,
            "batches": len(self.batches),
            "submissions": len(self.active_submissions),
        }

    def find_identifier(self, study: str, text: str) -> str:
        """Return the first part of a text about this study that may identify somebody, or ""."""
        if self._is_labels(text):
            return ""
        return _find_identifier(text, self._identifiers(study))

    def redact(self, study: str, text: str) -> str:
        """Return a text about this study without whatever may identify somebody."""
        if self._is_labels(text):
            return text
        return privacy.redact(text, self._identifiers(study), RulesLabeler().knows)

    def _is_labels(self, text: str) -> bool:
        """Whether it only lists findings, whose capital letters would pass for a person's name."""
        report, labels = read_answer(text)
        given = self.settings.labeler.given
        return bool(given) and not report and labels is not None and labels.keys() <= set(given)

    def _identifiers(self, study: str) -> frozenset[str]:
        if study not in self.identifiers:
            known = privacy.known_identifiers(self.studies.loc[study], RulesLabeler().knows)
            self.identifiers[study] = frozenset(known)
        return self.identifiers[study]

    def check_images(self, ids: Iterable[str], further_images: bool = False) -> None:
        """Refuse if these studies' images are no longer the ones that joined the campaign."""
        studies = self.studies.loc[list(ids)]
        rows = [
            (code, image.path, image.digest)
            for code, study in zip(studies["code"], Studies.from_table(studies), strict=True)
            for image in study.images[: None if further_images else 1]
        ]
        images = pd.DataFrame(rows, columns=["code", "image", "digest"], dtype=str)
        images["problem"] = file_problems(images["image"])
        there = images[images["problem"] == ""]
        changed = there.index[there["digest"] != file_digests(there["image"].tolist())]
        images.loc[changed, "problem"] = "changed"
        if len(bad := images[images["problem"] != ""]):
            raise BicalError(
                f"{len(bad):,} of the campaign's images are missing or changed. Restore them, run "
                "`bical campaign add` on the folder they moved to, or submit them as unusable.",
                "\n".join(bad["code"] + ": " + bad["image"] + ": " + bad["problem"]),
            )


@lru_cache(maxsize=2**16)  # The reading room screens every report after each new one.
def _find_identifier(text: str, known: frozenset[str]) -> str:
    return privacy.find_identifier(text, known, RulesLabeler().knows)


def among(ids: pd.Index, chosen: Container[str]) -> np.ndarray:
    """Do what `ids.isin(chosen)` does. That is slow for text, as it converts each chosen value."""
    return np.array([study in chosen for study in ids.tolist()], dtype=bool)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def add_submission(
    ledger: Ledger, reader: str, file: str = "", original: bytes = b"", **fields: Any
) -> int:
    """Store a whole `Submission` with the `original` file, or nothing, and return its number.

    The caller must have held the ledger's lock since reading it.
    """
    folder, number = ledger.folder, len(ledger.submissions) + 1
    sha256 = hashlib.sha256(original).hexdigest() if original else ""
    entry = Submission(number, now(), reader, file, sha256, **fields)
    target, suffix = folder.submission(number), "".join(Path(file).suffixes[-2:])
    with writing(folder.path):
        with atomic(target) as partial:
            partial.mkdir()
            (partial / "entry.json").write_text(_to_json(entry), encoding="utf-8")
            if original:
                (partial / f"original{suffix}").write_bytes(original)
        # The reader may delete their file once it is accepted, so the rename must be on disk too.
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return number


def add_batch(folder: CampaignFolder, batch: Batch) -> None:
    """Store a batch. The caller holds the work's lock."""
    write_text(_to_json(batch), folder.batch(batch.number))


def _to_json(entry: Submission | Batch) -> str:
    fields = {key: value for key, value in asdict(entry).items() if value or key != "signing"}
    return json.dumps(fields, indent=1, ensure_ascii=False) + "\n"


def _stamp(folder: CampaignFolder) -> tuple[int, ...]:
    try:
        files = [path.stat() for path in (folder.record_file, folder.studies)]
    except OSError:
        return ()
    return tuple(n for file in files for n in (file.st_ino, file.st_mtime_ns, file.st_size))


def _read_batch(path: Path) -> Batch:
    return Batch(**json.loads(path.read_bytes()))


def _read_submission(folder: Path) -> Submission:
    entry = json.loads((folder / "entry.json").read_bytes())
    answers = {key: [Answer(**row) for row in entry[key]] for key in ("accepted", "set_aside")}
    signing = Signing(**entry["signing"]) if entry.get("signing") else None
    return Submission(**entry | answers | {"signing": signing})
