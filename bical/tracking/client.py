"""Optional logging to Weights & Biases. It is given numbers and settings, and nothing else."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bical.compute.cache import digest
from bical.compute.files import claim_folder
from bical.errors import BicalError
from bical.schema.layers import flatten
from bical.schema.section import Section
from bical.tracking.settings import TrackingSettings

Send = Callable[[Mapping[str, float]], None]

# Groups of settings that name no column, class or file of the user's.
_SHARED = {"seed", "rounds", "batch", "model", "training", "generator", "decoding", "encoders"}
_NAME = re.compile(r"\w[\w.@-]*(/[\w.@-]+)?")
# Left to itself, the client records the command line, the console, the host, the code and git.
_PRIVATE: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "disable_job_creation": True,
    "host": "",
    "program": "bical",
    "program_abspath": "bical",
    "program_relpath": "bical",
    "save_code": False,
    "silent": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def check_tracking(tracking: TrackingSettings) -> None:
    if tracking.wandb != "disabled" and not find_spec("wandb"):
        raise BicalError(
            'Weights & Biases is not installed. Run `pip install ".[wandb]"` in bical\'s '
            "checkout, or set tracking.wandb=disabled."
        )


@contextmanager
def tracked(
    tracking: TrackingSettings, folder: Path, kind: str, name: str, settings: Section, **more: Any
) -> Iterator[Send]:
    """One run of Weights & Biases, kept under `folder`, and grouped with that folder's others."""
    if tracking.wandb == "disabled":
        yield lambda values: None
        return
    check_tracking(tracking)
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    try:
        run = wandb.init(
            mode=tracking.wandb,
            project=tracking.project,
            entity=tracking.entity,
            dir=folder,
            group=f"{kind}-{digest(folder.absolute())[:8]}",
            job_type=kind,
            name=name,
            config=shared_settings(settings) | more,
            reinit="create_new",
            settings=wandb.Settings(**_PRIVATE),
        )
    except wandb.Error as error:
        raise BicalError(
            "Weights & Biases did not start. Check tracking.project and run `wandb login`, or set "
            "tracking.wandb=offline.",
            str(error),
        ) from None
    try:
        with run:
            yield lambda values: run.log({key: float(value) for key, value in values.items()})
    finally:
        claim_folder(folder / "wandb")


def shared_settings(settings: Section) -> dict[str, Any]:
    """Numbers, choices and hub names. A local model or file is only said to be one."""
    values = flatten(settings.model_dump(mode="json", include=_SHARED))
    return {
        key: "local" if isinstance(value, str) and not _NAME.fullmatch(value) else value
        for key, value in values.items()
        if not key.startswith("training.class_weights")
    }
