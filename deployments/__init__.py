"""The deployments that `bical serve` and `bical register` create."""

from dataclasses import dataclass, field
from typing import Any

REVISION = "2"
"""Raise it when a pool or description changes here. A server then takes the new ones, once."""


@dataclass(frozen=True)
class Deployment:
    flow: str
    """A flow in `module`."""
    name: str
    description: str
    pool: str = "control"
    parameters: dict[str, Any] = field(default_factory=dict)
    cron: str | None = None
    """Created switched off."""
    module: str = "flows.forms"


def _paper(preset: str, data: str) -> dict[str, Any]:
    settings = ["runtime.deepspeed=true", "encoders.chess=models/chess.pth.tar"]
    return {"data": data, "preset": preset, "pool": "gpu", "settings": settings}


_TRIAL = "One strategy with one seed, in a run that an experiment has opened."
_JOB = "The training that campaign, train and tune send to a worker. You need not start it."

DEPLOYMENTS = (
    Deployment(
        "experiment",
        "custom",
        "Compare strategies on any data. As it stands, the form runs the demo on synthetic data.",
    ),
    Deployment(
        "experiment",
        "paper-mimic-cxr",
        "The paper's comparison on a stratified tenth of MIMIC-CXR.",
        parameters=_paper("paper", "data/mimic-cxr"),
    ),
    Deployment(
        "experiment",
        "paper-iu-xray",
        "The paper's comparison on IU X-Ray.",
        parameters=_paper("paper", "data/iu-xray"),
    ),
    Deployment(
        "experiment",
        "paper-ablation",
        "The paper's ablation over c, on MIMIC-CXR. It adds to the run of paper-mimic-cxr.",
        parameters=_paper("paper-ablation", "data/mimic-cxr"),
    ),
    Deployment(
        "experiment",
        "weekly",
        "A rerun on Sundays at 02:00 UTC. It trains nothing unless the data or the settings have "
        "changed. Set its data, then switch its schedule on.",
        parameters={"data": "data/manifest.csv"},
        cron="0 2 * * 0",
    ),
    Deployment("trial", "cpu", _TRIAL, pool="cpu"),
    Deployment("trial", "gpu", _TRIAL, pool="gpu"),
    Deployment("job", "cpu", _JOB, pool="cpu", module="flows.jobs"),
    Deployment("job", "gpu", _JOB, pool="gpu", module="flows.jobs"),
    Deployment("rescore", "rescore", "Score a run with another labeler or protocol. No training."),
    Deployment("report", "report", "Write the HTML report of one run, or of several together."),
    Deployment(
        "campaign",
        "campaign",
        "Write a campaign's next batch, wait for its answers, and go on. For a new campaign, fill "
        "in its data.",
        module="flows.campaign",
    ),
    Deployment(
        "pacs",
        "nightly",
        "Pull new chest radiographs from a PACS at 01:00 UTC, and add them to a campaign or draft "
        "them. Set its source, then switch its schedule on.",
        cron="0 1 * * *",
        module="flows.pacs",
    ),
    Deployment(
        "evaluate",
        "evaluate",
        "Test a trained model on labelled studies, and write its model card.",
        module="flows.evaluate",
    ),
    Deployment(
        "monitor",
        "monitor",
        "On Mondays at 03:00 UTC, compare new signed reports with a model's drafts, and fail if "
        "something has shifted. Set its model and data, then switch its schedule on.",
        cron="0 3 * * 1",
        module="flows.evaluate",
    ),
    Deployment(
        "train_classifier",
        "train",
        "Fine-tune a report classifier on a table of labelled reports.",
        module="flows.classifier",
    ),
    Deployment(
        "tune_classifier",
        "tune",
        "Search a report classifier's settings. Several runs on one folder share the search.",
        module="flows.classifier",
    ),
)
