"""Starting an experiment, or a campaign's round, from a terminal or a notebook."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from bical.config.resolve import Request

if TYPE_CHECKING:
    from bical.campaign.ledger import Ledger
    from bical.report import Report


def launch(
    data: Path, request: Request, out: Path | None, workers: int = 1, only: int | None = None
) -> Report | None:
    """Run the experiment's flow, on an embedded server unless Prefect is set to use another."""
    with ExitStack() as stack:
        if only is not None and not os.environ.get("PREFECT_API_URL"):
            # The jobs of an array would otherwise share one SQLite file over the network.
            os.environ.setdefault(
                "PREFECT_HOME", stack.enter_context(tempfile.TemporaryDirectory())
            )
        from flows.runtime.server import any_server

        # The server starts while the data is read, so a mistake is named without waiting for it.
        ready = stack.enter_context(any_server())
        from bical.experiment.runs import start_run
        from flows.dispatch import Dispatch
        from flows.experiment import experiment

        dispatch = Dispatch(workers, only)
        dispatch.check(request.settings())
        run, settings = start_run(data, request, out)
        ready()
        return experiment(run, settings, dispatch)


def advance_campaign(
    ledger: Ledger, hardware: Sequence[str], pick: bool = False, further: bool = False
) -> Ledger:
    """Train what a campaign lacks, and `pick` a batch. `hardware` is as for `--set runtime.*`."""
    from bical.campaign.models import untrained_models
    from bical.campaign.start import with_overrides

    runtime = with_overrides(ledger.settings, hardware, "runtime").runtime
    if not (pick or untrained_models(ledger)):
        return ledger
    from flows.runtime.server import any_server

    with any_server() as ready:
        from flows.campaign import advance

        runtime.check()
        ready()
        advance(ledger.folder.path, pick, further, runtime)
    return ledger.read(ledger.folder)
