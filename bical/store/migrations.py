"""Read the records of runs and campaigns that earlier releases stored."""

from bical.compute.records import Record

TRAINING_LABELER = "guidance.labeler"
"""The entry in a record's `models` for the labeler that the generator learns findings from."""

EARLIER_PRESET = "small"
"""The preset that versions 1 and 2 of a run were made with, if none was named."""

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
    return {"data": data, "batch": 100}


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
    settings = record["settings"]
    data = settings["data"] | {"as_given": True, "keep_leaks": True}
    return record | {"settings": settings | {"data": data}, "earlier_defaults": True}


def campaign_from_version_1(record: Record) -> Record:
    """Only the table of studies differs, and `read_studies` fills in what that lacks."""
    return record
