"""The flows as Prefect's UI shows them. A docstring's Args are its form's help text."""

import logging
from pathlib import Path
from typing import Literal, TypeAlias

from prefect import flow

from bical.compute.runtime import Runtime
from bical.config.resolve import DEFAULT_PRESET, preset_names, read_request
from bical.config.scoring import Protocol
from bical.config.stored import scoring_settings
from bical.data.datasets.demo import demo_data
from bical.errors import BicalError
from bical.experiment.runs import find_run
from flows import trial as trials
from flows.dispatch import Dispatch
from flows.experiment import finish_run
from flows.fields import Count, read_path
from tasks import results
from tasks.data import start_run
from tasks.step import redact_errors

log = logging.getLogger("bical")

Preset: TypeAlias = Literal[*preset_names()]  # type: ignore[valid-type]

# Prefect copies a default before each run, and a form needs a list.
# ruff: noqa: B006


@flow(name="experiment")
def experiment(
    data: str = "",
    preset: Preset = DEFAULT_PRESET,
    strategies: list[str] = [],
    seeds: list[Count] = [],
    rounds: Count = 0,
    batch: Count = 0,
    settings: list[str] = [],
    config: str = "",
    out: str = "",
    pool: Literal["auto", "cpu", "gpu"] = "auto",
) -> None:
    """Compare strategies. Trials go to a work pool, and only what is missing is done.

    Args:
        data: A manifest, NIH's or CheXpert's table, or an IU X-Ray or MIMIC-CXR folder, as the
            workers see it. Empty runs the demo on synthetic data, and 'phantoms' gives that data
            to any preset.
        preset: The settings to start from.
        strategies: Empty uses the preset's. For a variant that is not offered here, add
            'strategies=a,b' under settings.
        seeds: Each strategy runs once with each seed. Empty uses the preset's.
        rounds: Rounds in each trial. 0 uses the preset's, or as many as the pool allows.
        batch: Labels bought in each round. 0 uses the preset's, or a number that fits the pool.
        settings: Changes to single settings, such as 'training.epochs=4'. For a manifest with
            labels, name their column: 'data.columns.labels=findings'.
        config: A YAML file of settings, laid over the preset.
        out: The run folder. Empty names one after the data and the settings.
        pool: Where trials run. 'auto' is the GPU pool if it has a worker.
    """
    with redact_errors("reading the form", None):
        extent = {"strategies": strategies, "seeds": seeds, "rounds": rounds, "batch": batch}
        given = {name: value for name, value in extent.items() if value}
        own, folder = None if data.strip() == "phantoms" else read_path(data), read_path(out)
        chosen = _choose_preset(preset, data, folder)
        request = read_request(chosen, read_path(config), settings, synthetic=not own, **given)
        dispatch = Dispatch(pool=pool)
        dispatch.check(request.settings())
        if not own:
            log.warning("This run uses synthetic phantoms. For your own studies, fill in `data`.")
        source = own or demo_data()
    finish_run(*start_run(source, request, folder), dispatch)


@flow(name="trial")
def trial(
    run: str = "latest",
    strategy: str = "random",
    seed: Count = 0,
    rounds: Count = 0,
    runtime: Runtime | None = None,
) -> None:
    """Run or resume one trial.

    Args:
        run: A run folder. 'latest' is the last one opened without 'out'.
        strategy: One of the run's strategies, by name.
        seed: One of the run's seeds.
        rounds: Stop after this round. 0 runs them all.
        runtime: How to use the hardware. Empty keeps the run's.
    """
    trials.trial.fn(find_run(run).path, strategy, seed, rounds, runtime)


@flow(name="rescore")
def rescore(
    run: str = "latest",
    labeler: str = "rules",
    protocols: list[Protocol] = [],
    settings: list[str] = [],
) -> None:
    """Score every finished round again, and write the report with those scores.

    Args:
        run: A run folder. 'latest' is the last one opened without 'out'.
        labeler: rules, chexpert, chexbert, or a trained classifier's folder.
        protocols: Ways of computing the metrics. Empty uses the run's.
        settings: The labeler's settings, such as 'labeler.checkpoint=models/chexbert.pth'.
    """
    folder = find_run(run)
    with redact_errors("reading the form", folder):
        resolved = scoring_settings(folder, settings, labeler, protocols)
    results.rescore(folder, resolved)
    results.write_report(folder, resolved)


@flow(name="report")
def report(
    run: str = "latest", other_runs: list[str] = [], settings: list[str] = [], out: str = ""
) -> None:
    """Write the HTML report.

    Args:
        run: A run folder. 'latest' is the last one opened without 'out'.
        other_runs: More runs on the same data, to compare on one page. These need 'out'.
        settings: The report's settings, such as 'report.endpoint=bleu_4'.
        out: The page to write. Empty is report.html in the run.
    """
    folder, others = find_run(run), tuple(map(find_run, other_runs))
    with redact_errors("reading the form", folder):
        resolved = scoring_settings(folder, settings)
    results.write_report(folder, resolved, others, read_path(out))


def _choose_preset(preset: str, data: str, out: Path | None) -> str | None:
    """A form always names a preset, so its default can mean the demo, or a stored run's own."""
    if data.strip():
        return None if out and preset == DEFAULT_PRESET else preset
    if preset not in (DEFAULT_PRESET, "demo"):
        raise BicalError(
            "Fill in `data` with a manifest or a data set's folder, or with 'phantoms' to try "
            "this preset on synthetic data."
        )
    return "demo"
