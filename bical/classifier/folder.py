"""A classifier's folder: its paths and its record. Reading these needs no torch."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from bical.classifier.labels import Label, Review
from bical.classifier.settings import ModelSettings
from bical.compute.files import claim_folder, locked, make_file
from bical.compute.records import Entry, RecordFormat
from bical.errors import BicalError

FORMAT = RecordFormat("trained classifier", "classifier.json", version_key="format")


class ClassifierRecord(BaseModel):
    """What classifier.json holds."""

    labels: Annotated[tuple[Label, ...], Field(min_length=1)]
    model: ModelSettings
    max_tokens: PositiveInt
    temperature: PositiveFloat
    review: Review | None = None
    about: dict[str, Any] = Field(default_factory=dict)
    """How it was made, and how it scored. Nothing that it answers depends on this."""


@dataclass(frozen=True)
class ClassifierFolder:
    path: Path

    record_file = Entry(FORMAT.file_name)
    """Written last, so a folder that has it is whole."""
    encoder = Entry("encoder")
    head = Entry("head.safetensors")
    splits = Entry("splits.parquet")
    evaluation = Entry("evaluation.html")
    search = Entry("search")

    def record(self) -> ClassifierRecord:
        try:
            return ClassifierRecord.model_validate(FORMAT.read(self.path))
        except ValidationError as error:
            raise self.damaged(error) from None

    def write_record(self, record: ClassifierRecord) -> None:
        # Through JSON text, which has null where a score is NaN.
        FORMAT.write(self.path, json.loads(record.model_dump_json()))

    def damaged(self, cause: Exception) -> BicalError:
        return BicalError(
            f"The classifier in {self.path} is damaged or incomplete. Copy the whole folder again, "
            "or train it again with --overwrite.",
            f"{type(cause).__name__}: {cause}"[:2000],
        )

    def check_writable(self) -> None:
        """Refuse a place where writing a classifier would fail, or mix with other things."""
        if self.path.exists() and not self.path.is_dir():
            raise BicalError(f"--out {self.path} is a file. Name a folder.")
        if self.path.is_dir() and not (self.path / ".classifier").exists():
            names = [path.name for path in self.path.iterdir() if not path.name.startswith(".")]
            if names and not self.record_file.exists():
                raise BicalError(f"--out {self.path} holds other files. Name a new folder.")
        try:
            make_file(claim_folder(self.path) / ".classifier")
        except OSError as error:
            raise BicalError(f"Cannot write to {self.path}: {error.strerror}.") from None

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path / ".lock", f"the classifier in {self.path}")
