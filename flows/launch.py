"""Starting an experiment from a terminal or a notebook."""

from __future__ import annotations

import gc
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from bical.compute.memory import starting_up
from bical.config.resolve import Request

if TYPE_CHECKING:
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
        stack.callback(gc.unfreeze)  # A notebook's own objects can be garbage again afterwards.
        with starting_up():
            from flows.runtime.server import any_server

            # The server starts while the data is read, so a mistake is named without waiting.
            ready = stack.enter_context(any_server())
            from bical.experiment.runs import start_run
            from flows.dispatch import Dispatch
            from flows.experiment import experiment

        dispatch = Dispatch(workers, only)
        dispatch.check(request.settings())
        run, settings = start_run(data, request, out)
        ready()
        return experiment(run, settings, dispatch)
