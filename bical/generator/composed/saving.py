"""A trained composed generator, and the folder that holds it."""

import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from bical.compute.records import Record, RecordFormat
from bical.encoders.settings import Encoding
from bical.errors import DamagedError
from bical.generator.composed.decisions import Decisions
from bical.generator.composed.findings import FindingsModel
from bical.generator.composed.patches import PatchNetwork
from bical.generator.composed.summary import summary
from bical.generator.composed.thresholds import SUGGEST_FROM, Thresholds, upper_bound
from bical.generator.composed.vectors import Scaler
from bical.generator.composed.wording import Wording
from bical.generator.familiarity import KnownImages, KnownKinds


def _add_thresholds(record: Record) -> Record:
    """Version 1 kept no held-out probabilities, so its drafts can neither state nor deny.

    They suggest the findings that its best guess named rightly more often than chance would.
    """
    counts, thresholds = record.pop("records"), {}
    for name in record["decisions"]["findings"]:
        own = counts.get(name, {"positives": 0, "stated": 0, "found": 0})
        thresholds[name] = {"positives": own["positives"]}
        least_right = 1 - upper_bound(own["stated"] - own["found"], own["stated"], 0.95)
        if least_right > own["positives"] / record["labelled"] > 0:
            thresholds[name]["suggest_from"] = SUGGEST_FROM
    del record["decisions"]["drafted_normal"], record["decisions"]["missed"]
    misread = [name for name, own in counts.items() if not own["read_back"]]
    return record | {"thresholds": thresholds, "misread": misread, "known_kinds": {}}


def _add_mirror(record: Record) -> Record:
    """Version 3 may also have a patch network."""
    return record | {"mirror": 0.0}


RECORD = RecordFormat("composed model", "composed.json", [_add_thresholds, _add_mirror])
_ARRAYS, _KNOWN, _NETWORK = "findings.npz", "known_", "network_"


@dataclass(frozen=True)
class Trained:
    """It holds no image, no indication, and no sentence that a draft could not hold."""

    encoding: Encoding
    model: FindingsModel
    view_centres: np.ndarray
    usual_distance: float
    """The distance from the average frontal image beyond which an image is unfamiliar."""
    decisions: Decisions
    wording: Wording
    labelled: int
    thresholds: Mapping[str, Thresholds]
    misread: list[str]
    """The findings that the labeler does not read back from their sentences."""
    known_kinds: KnownKinds
    known_images: KnownImages | None
    network: PatchNetwork | None


def save_trained(trained: Trained, folder: Path) -> None:
    """Also write learnt.md and wording.yaml, which are for people and are never read back."""
    model = trained.model
    own = {f.name: getattr(part, f.name) for part in (model, model.scaler) for f in fields(part)}
    arrays: dict[str, Any] = {n: array for n, array in own.items() if isinstance(array, np.ndarray)}
    if network := trained.network:
        weights = {_NETWORK + name: array for name, array in network.weights.items()}
        arrays |= weights | {"projection": network.projection, "patch_pixels": network.pixels}
    if trained.known_images:
        arrays |= {_KNOWN + name: array for name, array in vars(trained.known_images).items()}
    np.savez(folder / _ARRAYS, view_centres=trained.view_centres, **arrays)
    record = {
        "encoding": asdict(trained.encoding),
        "mirror": model.scaler.mirror,
        "usual_distance": trained.usual_distance,
        "decisions": asdict(trained.decisions),
        "wording": asdict(trained.wording),
        "labelled": trained.labelled,
        "thresholds": {name: asdict(own) for name, own in trained.thresholds.items()},
        "misread": trained.misread,
        "known_kinds": asdict(trained.known_kinds),
    }
    RECORD.write(folder, record)
    text = summary(trained.labelled, trained.thresholds, trained.misread)
    (folder / "learnt.md").write_text(text, encoding="utf-8")
    (folder / "wording.yaml").write_text(trained.wording.as_site_file(), encoding="utf-8")


def load_trained(folder: Path) -> Trained:
    record = RECORD.read(folder)
    try:
        with np.load(folder / _ARRAYS) as stored:
            arrays = dict(stored, mirror=record["mirror"])
        scaler = Scaler(**{field.name: arrays.pop(field.name) for field in fields(Scaler)})
        known, weights = _take(arrays, _KNOWN), _take(arrays, _NETWORK)
        network = None
        if weights:
            projection, pixels = arrays.pop("projection"), int(arrays.pop("patch_pixels"))
            network = PatchNetwork(projection, weights, pixels)
        centres, encoding = arrays.pop("view_centres"), record["encoding"]
        return Trained(
            Encoding(**encoding | {"depths": tuple(encoding["depths"])}),
            FindingsModel(scaler, **arrays),
            centres,
            record["usual_distance"],
            Decisions(**record["decisions"]),
            Wording.from_record(record["wording"]),
            record["labelled"],
            {name: Thresholds(**own) for name, own in record["thresholds"].items()},
            record["misread"],
            KnownKinds(**record["known_kinds"]),
            KnownImages(**known) if known else None,
            network,
        )
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise DamagedError(
            f"The model in {folder} is damaged. Restore it from a backup."
        ) from error


def _take(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Remove the arrays whose names have this prefix, and return them without it."""
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays.pop(name) for name in names}
