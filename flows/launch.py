"""Starting an experiment from a terminal or a notebook."""

from __future__ import annotations

import gc
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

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
        from flows.runtime.server import any_server

        # The server starts while the data is read, so a mistake is named without waiting for it.
        ready = stack.enter_context(any_server())
        from bical.experiment.runs import start_run
        from flows.dispatch import Dispatch
        from flows.experiment import experiment

        dispatch = Dispatch(workers, only)
        dispatch.check(request.settings())
        run, settings = start_run(data, request, out)
        # Otherwise each full collection would go through all the objects of torch and Prefect.
        gc.freeze()
        stack.callback(gc.unfreeze)
        ready()
        return experiment(run, settings, dispatch)
