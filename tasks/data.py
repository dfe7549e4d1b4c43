"""From the data on disk to a run folder."""

from pathlib import Path

import pandas as pd

from bical.config.resolve import Request
from bical.config.settings import Settings
from bical.experiment import runs
from bical.store import RunFolder
from tasks.artifacts import publish_facts, publish_table
from tasks.step import step


@step("read studies")
def start_run(data: Path, request: Request, out: Path | None) -> tuple[RunFolder, Settings]:
    run, settings = runs.start_run(data, request, out)
    show_studies.fn(run)
    return run, settings


@step("show studies")
def show_studies(run: RunFolder) -> None:
    about = run.record()["data"]
    facts = {"run folder": str(run.path)} | {
        key: about[key] for key in ("layout", "pool", "scored")
    }
    facts |= {f"note {number}": note for number, note in enumerate(runs.data_notes(about), 1)}
    publish_facts("studies", facts, "The studies that were read, and those that were left out")
    if run.subset.exists():
        description = "Each label's share before and after the subset was drawn, in percent"
        publish_table("subset", pd.read_parquet(run.subset), description)
