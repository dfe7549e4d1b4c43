"""Settings as runs and campaigns store them: by their public names, as in a `--config` file.

Only these functions know the stored form. It is read back as a user's file is, so a setting that is
added later takes its default, and the classes can be rearranged as long as the names hold.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from bical.config.generators import plan_generator
from bical.config.settings import GENERATOR_SECTIONS, Settings
from bical.errors import BicalError
from bical.schema.layers import read_override, validate
from bical.store import RunFolder


def stored_settings(settings: Settings) -> dict[str, Any]:
    """The sections that belong to other kinds of generator are left out."""
    unused = set(GENERATOR_SECTIONS) - {"generator", *plan_generator(settings).sections}
    return settings.model_dump(mode="json", exclude=unused)


def read_stored_settings(stored: Mapping[str, Any]) -> Settings:
    return validate(Settings, [stored])


def recorded_settings(run: RunFolder) -> Settings:
    """The settings that a run was last started with."""
    return read_stored_settings(run.record()["settings"])


def scoring_settings(
    run: RunFolder,
    overrides: Sequence[str] = (),
    labeler: str | None = None,
    protocols: Sequence[str] = (),
) -> Settings:
    """A run's settings, with changes to those that can still change once it is made."""
    for override in overrides:
        if not override.startswith(
            ("report.", "labeler.", "scoring.protocols=", "scoring.metrics=")
        ):
            raise BicalError(
                f"The setting {override} cannot change once a run is made. Only report.*, "
                "labeler.*, scoring.protocols and scoring.metrics can."
            )
    layers = [run.record()["settings"], *map(read_override, overrides)]
    layers.append({"labeler": {"name": labeler}} if labeler else {})
    layers.append({"scoring": {"protocols": list(protocols)}} if protocols else {})
    # The run may have been made on a GPU that this machine lacks.
    return validate(Settings, [*layers, {"runtime": {"device": "auto"}}])
