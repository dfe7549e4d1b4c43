"""Where an experiment's trials run: in this process, in processes beside it, or in a work pool."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from bical.config.settings import Settings
from bical.errors import BicalError, ReportedError
from bical.store import RunFolder, Trial
from flows.runtime import pools
from flows.runtime.hardware import share_machine
from flows.runtime.side_by_side import run_side_by_side
from flows.trial import postpone_curves
from flows.trial import trial as trial_flow

log = logging.getLogger("bical")

Failures = dict[Trial, ReportedError]


@dataclass(frozen=True)
class Dispatch:
    workers: int = 1
    """Trials at once, on this machine."""
    only: int | None = None
    """Run just this trial, counted from 0."""
    pool: Literal["auto", "cpu", "gpu"] | None = None
    """Send the trials to this work pool."""

    def check(self, settings: Settings) -> None:
        count = len(settings.strategies) * len(settings.seeds)
        if self.only is not None and self.only >= count:
            raise BicalError(f"--trial counts from 0 to {count - 1} here; --dry-run lists them.")
        if self.pool:
            pools.choose(self.pool)
        else:
            settings.runtime.check()


def run_trials(
    run: RunFolder, trials: Sequence[Trial], settings: Settings, dispatch: Dispatch
) -> Failures:
    """Run the trials and return their failures. One failure does not stop the other trials."""
    calls: dict[Trial, dict[str, Any]] = {
        trial: {
            "run": str(run.path),
            "strategy": trial.strategy,
            "seed": trial.seed,
            "rounds": settings.rounds,
            "runtime": asdict(settings.runtime),
        }
        for trial in trials
    }
    if dispatch.pool:
        return pools.run_in_pool(calls, pools.choose(dispatch.pool))
    if dispatch.workers > 1:
        slots = share_machine(dispatch.workers, settings.runtime.device)
        return run_side_by_side("flows.trial:trial", calls, slots)
    failures: Failures = {}
    postpone_curves(run)
    for trial, call in calls.items():
        try:
            trial_flow(**call)
        except ReportedError as error:
            log.warning("%s failed: %s", trial, error)
            failures[trial] = error
    return failures
