"""The flow of one trial: the library's loop, with a Prefect task for each step."""

import math
import time
from dataclasses import replace
from pathlib import Path

from prefect import flow

from bical.compute.runtime import Runtime
from bical.config.settings import Settings
from bical.config.stored import recorded_settings
from bical.experiment.loop import run_trial
from bical.experiment.runs import trials_of
from bical.store import RunFolder
from tasks.loop import TASK_STEPS
from tasks.results import gather_results
from tasks.step import publishing_in_background, redact_errors

# Rounds and trials can be quicker than drawing the curves, so those are not drawn after every one.
_CURVES_EVERY_SECONDS = 60
_DRAWN_AT: dict[Path, float] = {}


def postpone_curves(run: RunFolder) -> None:
    """Draw no curves for a minute in this process. The report may well come first."""
    _DRAWN_AT[run.path] = time.monotonic()


@flow(name="trial", flow_run_name="{strategy} seed {seed}")
def trial(
    run: Path, strategy: str, seed: int, rounds: int | None = None, runtime: Runtime | None = None
) -> None:
    """Run one trial of a run that `experiment` has opened."""
    folder, started = RunFolder.open(run), time.monotonic()

    def draw_curves(settings: Settings, if_never_drawn: float) -> None:
        if time.monotonic() - _DRAWN_AT.get(run, if_never_drawn) > _CURVES_EVERY_SECONDS:
            gather_results(folder, settings)
            _DRAWN_AT[run] = time.monotonic()

    with redact_errors(f"{strategy} seed {seed}", folder):
        settings = recorded_settings(folder)
        settings = settings.model_copy(
            update={
                "strategies": (strategy,),
                # Another strategy may be a class that only some notebook has.
                "variants": {n: v for n, v in settings.variants.items() if n == strategy},
                "seeds": (seed,),
                "rounds": rounds or folder.record()["rounds"],
                "runtime": runtime or settings.runtime,
            }
        )
        (one,) = trials_of(folder, settings)
        steps = replace(TASK_STEPS, after_round=lambda _: draw_curves(settings, started))
        with publishing_in_background():
            run_trial(folder, one, settings, steps)
        draw_curves(settings, -math.inf)  # If none have been drawn yet, draw them now.
