"""The flow of one trial: the library's loop, with a Prefect task for each step."""

import time
from dataclasses import replace
from pathlib import Path

from prefect import flow

from bical.compute.runtime import Runtime
from bical.config.stored import recorded_settings
from bical.experiment.loop import run_trial
from bical.experiment.rounds import Round
from bical.experiment.runs import trials_of
from bical.store import RunFolder
from tasks.loop import TASK_STEPS
from tasks.results import gather_results
from tasks.step import publishing_in_background, redact_errors

# A round can be quicker than drawing the curves, so they are not drawn after every one.
_CURVES_EVERY_SECONDS = 60


@flow(name="trial", flow_run_name="{strategy} seed {seed}")
def trial(
    run: Path, strategy: str, seed: int, rounds: int | None = None, runtime: Runtime | None = None
) -> None:
    """Run one trial of a run that `experiment` has opened."""
    folder, last_drawn = RunFolder.open(run), time.monotonic()

    def draw_curves(round_: Round) -> None:
        nonlocal last_drawn
        if time.monotonic() - last_drawn > _CURVES_EVERY_SECONDS:
            gather_results(folder, round_.settings)
            last_drawn = time.monotonic()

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
        with publishing_in_background():
            run_trial(folder, one, settings, replace(TASK_STEPS, after_round=draw_curves))
        gather_results(folder, settings)
