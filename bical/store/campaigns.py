"""The paths of a labelling campaign's files, and what each holds."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bical.compute.files import claim_folder, locked
from bical.compute.records import Entry, RecordedFolder, RecordFormat
from bical.errors import BicalError
from bical.store.folders import RoundFolder, RunFolder
from bical.store.migrations import campaign_from_version_1, campaign_from_version_2


@dataclass(frozen=True)
class CampaignFolder(RecordedFolder):
    """Its record has the start time, budget, filters, salt and settings."""

    FORMAT = RecordFormat(
        "campaign", "campaign.json", [campaign_from_version_1, campaign_from_version_2]
    )

    studies = Entry("studies.parquet")
    """A run's columns, and `alias` (the study's pseudonym), `code` (the id that readers see),
    `dicom`, `accession`, `study_uid` and `burned_in`."""
    left_out = Entry("left-out.csv")
    """image, reason."""
    to_check = Entry("to-check.csv")
    """image, reason: the images that are nearly flat, or whose view is disputed."""
    held_back = Entry("held-back.csv")
    """id, pseudonym, reason, found: what the last pseudonymised export left out."""
    vocabulary = Entry("vocabulary.yaml")
    """The site's findings, as `bical findings --apply` last stored them."""
    report = Entry("report.html")
    room = Entry("room/room.sqlite")
    """The reading room's people and options, who was given which study, and unsigned typing."""
    room_drafts = Entry("work/room/drafts.json")
    """The latest model's drafts of the studies that are waiting."""
    room_model = Entry("work/room/model.zip")
    """The exported model, for the lead to download."""
    room_lock = Entry(".locks/room")
    """Held by the process that serves the reading room."""

    def batch(self, number: int) -> Path:
        return self.path / "batches" / f"{number:04d}.json"

    def batches(self) -> list[Path]:
        return _numbered(self.batch(0).parent)

    def submission(self, number: int) -> Path:
        """A folder, never changed once it is there: entry.json, and the file as it came."""
        return self.path / "submissions" / f"{number:04d}"

    def submissions(self) -> list[Path]:
        return _numbered(self.submission(0).parent)

    def sheet(self, number: int, suffix: str) -> Path:
        """Where the deployment puts a batch for its readers."""
        return self.path / "to-report" / f"batch-{number:02d}{suffix}"

    @property
    def work(self) -> RunFolder:
        """The run that the loop works in. All of it can be made again from the files above."""
        return RunFolder(self.path / "work")

    def round(self, phase: str, number: int, key: str) -> RoundFolder:
        """A round's `selecting` or `learning` phase. `key` is a digest of all that it reads."""
        return RoundFolder(self.work.path / phase / f"round-{number:02d}-{key[:12]}", number)

    def rounds(self, phase: str) -> list[RoundFolder]:
        paths = sorted((self.work.path / phase).glob("round-*"))
        return [RoundFolder(path, int(path.name.split("-")[1])) for path in paths]

    def lock_ledger(self) -> AbstractContextManager[None]:
        """Held briefly, by whoever adds studies or a submission, or changes the record."""
        return locked(claim_folder(self.path) / ".locks" / "ledger", "this campaign's submissions")

    def lock_work(self) -> AbstractContextManager[None]:
        """Held while training and picking a batch, which a submission need not wait for."""
        return locked(claim_folder(self.path) / ".locks" / "work", "this campaign's model")


def _numbered(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("[0-9]*") if path.stem.isdecimal()]
    paths.sort(key=lambda path: int(path.stem))
    if [int(path.stem) for path in paths] != list(range(1, len(paths) + 1)):
        raise BicalError(f"{folder} lacks some of its numbered entries. Restore it from a backup.")
    return paths
