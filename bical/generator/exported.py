"""An exported model: a folder that drafts without its campaign or a model hub."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bical.compute.cache import digest, file_digests
from bical.compute.files import atomic
from bical.compute.plugins import is_class_path
from bical.compute.records import Record, RecordFormat
from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.generator.checked import CheckedGenerator
from bical.generator.registry import generator_class


def _name_the_generator(record: Record) -> Record:
    """Version 1 could hold only one kind."""
    return record | {"generator": "encoder-decoder"}


EXPORT_RECORD = RecordFormat("model", "bical.json", [_name_the_generator])


@dataclass(frozen=True)
class TrainingRecord:
    """What a model learnt from, as counts and one-way digests. It holds no id and no image."""

    description: str
    images: Sequence[str] = ()
    """Digests of the image files, and of the pseudonyms under which a campaign exports them."""
    patients: Sequence[str] = ()
    complete: bool = True
    """It is False if the model may have learnt from other studies too."""

    @classmethod
    def of(cls, studies: pd.DataFrame, description: str, complete: bool = True) -> "TrainingRecord":
        """`studies` has `digest` and `patient_id`, and may have `alias`."""
        images = hidden(studies.filter(["digest", "alias"]).to_numpy().ravel())
        patients = hidden(studies["patient_id"])
        return cls(description, sorted(set(images)), sorted(set(patients)), complete)

    def plus(self, other: "TrainingRecord") -> "TrainingRecord":
        return TrainingRecord(
            f"{self.description} {other.description}",
            sorted({*self.images, *other.images}),
            sorted({*self.patients, *other.patients}),
            self.complete and other.complete,
        )


UNKNOWN_TRAINING = TrainingRecord("It has no record of what it learnt from.", complete=False)


def hidden(names: Iterable[str]) -> list[str]:
    """Return the digests under which a `TrainingRecord` knows these names."""
    return [digest("learnt from", name.casefold())[:16] for name in names]


def exporting_class(kind: str) -> Any:
    if is_class_path(kind):  # A folder that came from elsewhere must not choose what to import.
        raise BicalError(f"To be exported or opened, the generator '{kind}' needs an entry point.")
    found = generator_class(kind)
    if not (hasattr(found, "export") and hasattr(found, "open_export")):
        raise BicalError(f"The generator '{kind}' cannot be exported: it has no method `export`.")
    return found


def write_export(
    kind: str,
    generator: Any,
    examples: Studies,
    target: Path,
    encoder_precision: str = "fp32",
    *,
    beats_template: bool = False,
    source: Path | None = None,
    training: TrainingRecord = UNKNOWN_TRAINING,
) -> None:
    """Write the model to the new folder `target`, and check the copy on `examples`.

    `encoder_precision` is that of the frozen features that the generator learnt from.
    `beats_template` says that this model was better than the normal template on test studies.
    `source` is the folder that the generator was loaded from, whose id the export takes.
    """
    record = {
        "encoder_precision": encoder_precision,
        "beats_template": beats_template,
        "id": source and model_id(source),
        "training": asdict(training),
    }
    with atomic(target) as folder:
        folder.mkdir()
        generator.export(folder, examples)
        EXPORT_RECORD.write(folder, {"generator": kind, **record})


def model_id(folder: Path) -> str:
    """Identify a saved model by its files. An export has the id of the model that it came from."""
    if (folder / EXPORT_RECORD.file_name).exists() and (
        own := EXPORT_RECORD.read(folder).get("id")
    ):
        return str(own)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return digest(file_digests(files))[:12]


def export_beats_template(folder: Path) -> bool:
    """An export that does not say so, as none from an earlier release does, has not."""
    return EXPORT_RECORD.read(folder).get("beats_template") is True


def export_training(folder: Path) -> TrainingRecord:
    record = EXPORT_RECORD.read(folder).get("training")
    return TrainingRecord(**record) if record else UNKNOWN_TRAINING


def open_export(folder: Path, runtime: Runtime) -> Any:
    """Return an object with the `generate` of the generator that was exported."""
    record = EXPORT_RECORD.read(folder)
    runtime = replace(runtime, encoder_precision=record.get("encoder_precision", "fp32"))
    cls = exporting_class(str(record.get("generator")))
    return CheckedGenerator(cls.open_export(folder, runtime))
