"""Running the experiment's flow and the `bical` command, and reading what Prefect stored."""

import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from prefect import get_client

from bical.config.resolve import read_request
from bical.experiment.runs import start_run
from bical.store.tables import rebuild_tables

BICAL = str(Path(sys.executable).parent / "bical")


@contextmanager
def undrawn():
    with (
        patch("tasks.results.write_report", side_effect=lambda run, *_: rebuild_tables(run)),
        patch("tasks.loop.loss_curve", return_value=b""),
        patch("tasks.loop.score_distributions", return_value=b""),
        patch("bical.report.learning_curves_png", return_value=b""),
    ):
        yield


def run(data, out, overrides, preset="small", page=False, **dispatch):
    """Drawing takes longer than a tiny run, so only tests that look at the page and plots do."""
    from flows.dispatch import Dispatch
    from flows.experiment import experiment

    folder, settings = start_run(data, read_request(preset, None, overrides), out)
    with nullcontext() if page else undrawn():
        return experiment(folder, settings, Dispatch(**dispatch))


def bical(*arguments, **options):
    return subprocess.run([BICAL, *map(str, arguments)], capture_output=True, text=True, **options)


def read_all(kind):
    """Every artifact, task run or flow run on the server, as dicts."""
    rows = []
    with get_client(sync_client=True) as client:
        while page := client.request("POST", f"/{kind}/filter", json={"offset": len(rows)}).json():
            rows += page
    return rows
