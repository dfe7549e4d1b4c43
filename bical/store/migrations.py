"""Read the records of runs and campaigns that earlier releases stored."""

from collections.abc import Mapping
from typing import Any

from bical.compute.records import Record

TRAINING_LABELER = "guidance.labeler"
"""The entry in a record's `models` for the labeler that the generator learns findings from."""

EARLIER_PRESET = "small"
"""The preset that versions 1 and 2 of a run were made with, if none was named."""

REMOVED_SETTINGS = {
    "training.warmup_over": "trial",
    "guidance.balance": 0.2,
    "guidance.excess": 1.5,
    "composed.hedge_below": 0.0,
    "composed.normal_miss_rate": 0.05,
}
"""The settings that earlier releases had, each with the one value that is now used."""

_EARLIER_COMPOSED = {"findings_model": 1, "patch_network": "never"}
_WHOLE_REPORTS = {"by_sentence": False}

# Version 1 stored a hash of the rules labeler's source code and of any vocabulary file.
_RELEASED_RULES = "26c47c4fc98b"


def earlier_defaults(preset: str | None) -> Record:
    """Return the defaults of versions 1 and 2 of a run, where today's differ.

    The command that made such a run is read with these, so that it still resumes that run.
    """
    data = {"text": "findings-else-impression", "as_given": True, "keep_leaks": True}
    if preset == "demo":
        trained = {"generator": {"kind": "encoder-decoder"}, "training": {"batch": 8, "epochs": 14}}
        return {"data": data, **trained}
    if preset == "composed":
        composed = {"depths": [0.33, 0.5, 0.67], **_EARLIER_COMPOSED}
        return {"data": data, "batch": 100, "composed": composed, "encoders": _WHOLE_REPORTS}
    return {"data": data, "batch": 100}


def drop_removed_settings(values: Mapping[str, Any], prefix: str = "") -> tuple[Record, Record]:
    """Return the values without the removed settings, and those of them that had been changed."""
    kept: Record = {}
    changed: Record = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            kept[key], below = drop_removed_settings(value, f"{name}.")
            changed |= below
        elif name not in REMOVED_SETTINGS:
            kept[key] = value
        elif value != REMOVED_SETTINGS[name]:
            changed[name] = value
    return kept, changed


def run_from_version_1(record: Record) -> Record:
    """Version 2 has the generator's version, and tells the labeler's files from its version.

    Its studies also have further images and an indication, which `read_studies` fills in.
    """
    models = dict(record["models"])
    labeler = models.get(TRAINING_LABELER)
    if labeler and labeler["revision"] == "rules":
        if labeler["fingerprint"] == _RELEASED_RULES:
            models[TRAINING_LABELER] = {"revision": "rules", "fingerprint": "built-in"}
        else:  # The file's own digest cannot be had from the hash, so any file is accepted once.
            models[TRAINING_LABELER] = {"revision": "rules with a vocabulary", "fingerprint": None}
    built_in = record["settings"]["generator"]["kind"] == "encoder-decoder"
    return record | {"models": models, "generator_version": 1 if built_in else None}


def run_from_version_2(record: Record) -> Record:
    """Version 3 has other defaults, and checks the data's views and split. These runs do not."""
    record = _with_todays_settings(record)
    record["settings"]["data"] |= {"as_given": True, "keep_leaks": True}
    return record | {"earlier_defaults": True}


def campaign_from_version_1(record: Record) -> Record:
    """Only the table of studies differs, and `read_studies` fills in what that lacks."""
    return record


def campaign_from_version_2(record: Record) -> Record:
    """Version 2 showed readers ids that could name a patient, so `Ledger.read` hides those.

    Version 3 also records which suggestions a reader accepted.
    """
    return _with_todays_settings(record) | {"ids_unscreened": True}


def _with_todays_settings(record: Record) -> Record:
    """The releases had another findings model. `join_run` warns of any `removed_settings`."""
    settings, changed = drop_removed_settings(record["settings"])
    if "composed" in settings:
        settings["composed"] |= _EARLIER_COMPOSED
        settings["encoders"] = settings.get("encoders", {}) | _WHOLE_REPORTS
    return record | {"settings": settings, "removed_settings": changed}
