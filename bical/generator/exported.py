"""An exported model: a folder that drafts without its campaign or a model hub."""

from dataclasses import replace
from pathlib import Path
from typing import Any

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


def open_export(folder: Path, runtime: Runtime) -> Any:
    """Return an object with the `generate` of the generator that was exported."""
    record = EXPORT_RECORD.read(folder)
    runtime = replace(runtime, encoder_precision=record.get("encoder_precision", "fp32"))
    cls = exporting_class(str(record.get("generator")))
    return CheckedGenerator(cls.open_export(folder, runtime))
