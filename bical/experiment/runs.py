"""Start a run folder, or take one up again."""

import logging
import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bical import __version__
from bical.compute.cache import warn_once
from bical.compute.files import claim_folder, sweep
from bical.compute.plugins import code_digest, is_class_path
from bical.compute.records import Record
from bical.config.generators import plan_generator
from bical.config.resolve import Request
from bical.config.settings import Settings
from bical.config.stored import recorded_settings, stored_settings
from bical.config.strategies import named_strategies
from bical.data.dataset import Dataset
from bical.data.datasets.layouts import may_give_labels, read_dataset
from bical.data.findings import FINDINGS
from bical.data.prepare import Prepared, prepare
from bical.errors import BicalError
from bical.experiment import preflight
from bical.experiment.identity import check_same_run, run_name, same_settings
from bical.experiment.rounds import run_labeler
from bical.experiment.splits import draw_splits
from bical.labelers import label_reports, warn_if_unfamiliar
from bical.labelers.loading import for_dataset
from bical.store import RunFolder, Trial
from bical.store.folders import is_free
from bical.store.migrations import EARLIER_PRESET, REMOVED_SETTINGS, earlier_defaults
from bical.store.tables import read_studies, write_if_changed

log = logging.getLogger(__name__)

_LIBRARIES = ("torch", "transformers", "numpy", "pandas", "pillow", "prefect")
_MADE_UP_NAME = re.compile(r".+-[0-9a-f]{10}([0-9a-f]{2})?")
# These say what to do this time, and are no part of the experiment that a folder holds.
_NOT_KEPT = ("strategies", "seeds", "rounds", "runtime", "tracking", "report")
# A learning curve needs about five points.
_FEWEST_ROUNDS = 5
_SMALLER_BATCHES = (50, 20, 10, 5, 2)


def runs_folder() -> Path:
    """Where runs go when no folder is given."""
    return Path(os.environ.get("BICAL_RUNS") or "runs").expanduser().absolute()


def find_run(name: str) -> RunFolder:
    """A run's path, or `latest`: the one in `runs_folder` that was opened last."""
    if name.strip() != "latest":
        return RunFolder.open(name.strip())
    found = [run for run in map(RunFolder, runs_folder().glob("*")) if run.record_file.is_file()]
    if not found:
        raise BicalError(f"There is no run in {runs_folder()} yet. Run an experiment first.")
    return RunFolder.open(max(found, key=lambda run: run.record_file.stat().st_mtime).path)


class Plan(NamedTuple):
    """What a request comes to, once its data has been read."""

    settings: Settings
    data: Prepared
    folder: RunFolder | None
    """None for a run that is to be named after its identity."""


def plan_run(data: Path, request: Request, out: Path | None, dry_run: bool = False) -> Plan:
    """Read the data, and settle what the request leaves open. Nothing is written.

    A run that exists keeps the defaults that it was made with. A new one takes today's. A `dry_run`
    goes on where this machine lacks a file or a library that the settings name.
    """
    run = RunFolder(out.expanduser().absolute()) if out else None
    earlier = None if run else _earlier_run(data, request)
    settings = earlier.settings if earlier else _settings_in(run, request)
    dataset = None
    # The data's findings decide which settings can work. Other data is slow to list, so it waits.
    if not earlier and may_give_labels(data.expanduser(), settings.data):
        dataset = read_dataset(data, settings.data, needs_reports=True)
    if settings.labeler.given and not (dataset and dataset.findings):
        raise BicalError("labeler.given is set, but no labels are. Set data.columns.labels.")
    if dataset and dataset.findings:
        settings = preflight.with_given_labels(settings, for_dataset(settings.labeler, dataset))
    if not dry_run:
        preflight.check_settings(settings)
    plan = earlier or _read_data(data, settings, run, dataset)
    preflight.check_data(plan.data, plan.settings)
    return plan


def start_run(data: Path, request: Request, out: Path | None) -> tuple[RunFolder, Settings]:
    """Make the run folder, or extend it. Returns it, and the settings to run its trials with."""
    plan = plan_run(data, request, out)
    return _write_run(plan), plan.settings


def _settings_in(run: RunFolder | None, request: Request) -> Settings:
    """Return the settings of a request for this folder, which may hold a run already."""
    if not (run and run.record_file.exists()):
        return request.settings()
    record = run.record()
    stored = record["settings"]
    if request.preset is None:
        kept = {name: value for name, value in stored.items() if name not in _NOT_KEPT}
        # Another strategy's variant may name a class that only some notebook has.
        wanted = request.settings().strategies
        kept["variants"] = {name: v for name, v in stored["variants"].items() if name in wanted}
        return request.settings(kept, _carried_over(stored))
    earlier = earlier_defaults(request.preset) if record.get("earlier_defaults") else {}
    return request.settings(earlier, {"batch": stored["batch"]}, _carried_over(stored))


def _carried_over(stored: Record) -> Record:
    """The settings that a run keeps even when it is given a preset."""
    runtime = {"encoder_precision": stored["runtime"].get("encoder_precision", "fp32")}
    network = stored.get("composed", {}).get("patch_network")
    return {"runtime": runtime, "composed": {"patch_network": network} if network else {}}


def _earlier_run(data: Path, request: Request) -> Plan | None:
    """Find the run that the same command made, under another name, with an earlier release."""
    request = replace(request, preset=request.preset or EARLIER_PRESET)
    for path in sorted(runs_folder().glob("*/run.json")):
        with suppress(BicalError):  # It is another experiment, or not one that we can read.
            record = (run := RunFolder(path.parent)).record()
            if not (record.get("earlier_defaults") and _MADE_UP_NAME.fullmatch(run.path.name)):
                continue
            settings = request.settings(
                earlier_defaults(request.preset), _carried_over(record["settings"])
            )
            if not same_settings(recorded_settings(run), settings):
                continue
            plan = _read_data(data, settings, run)
            check_same_run(record, _describe_run(plan), str(run.path))
            return plan
    return None


def prepare_data(
    data: Path, settings: Settings, run: RunFolder | None = None, dataset: Dataset | None = None
) -> Prepared:
    """Read, split, subset and verify the studies. An existing `run` keeps its detected views."""

    def label(texts: Sequence[str]) -> pd.DataFrame:
        return label_reports(run_labeler(settings), texts)

    return prepare(
        data,
        settings.data,
        settings.scoring.split,
        label,
        validation_in_pool=settings.scoring.repeated_splits,
        stored=read_studies(run.studies) if run and run.studies.exists() else None,
        dataset=dataset,
    )


def _read_data(
    data: Path, settings: Settings, run: RunFolder | None, dataset: Dataset | None = None
) -> Plan:
    prepared = prepare_data(data, settings, run if settings.data.detect_views else None, dataset)
    pool = preflight.pickable(prepared)
    record = run.record() if run and run.record_file.exists() else {}
    fitted = fit_budget(settings, pool, record.get("rounds", 1))
    notes = []
    if fitted != settings:
        notes.append(
            f"To fit the pool of {pool:,} studies, the budget is {fitted.rounds} round(s) of "
            f"{fitted.batch:,} labels. Choose another with --rounds and --batch."
        )
    if record.get("earlier_defaults"):
        notes.append(
            "An earlier bical began this run, so it keeps that release's defaults, with the "
            f"generator {settings.generator.kind}. A new folder (--out) gets today's."
        )
    return Plan(fitted, replace(prepared, notes=(*prepared.notes, *notes)), run)


def fit_budget(settings: Settings, pool: int, begun: int = 1) -> Settings:
    """Lower `batch` and `rounds` until they fit the pool, unless a user or a preset chose them.

    `begun` is the number of rounds that an existing run has, whose last batch may be short.
    """
    chosen, rounds, batch = settings.model_fields_set, settings.rounds, settings.batch
    if "batch" not in chosen:
        least = rounds if "rounds" in chosen else _FEWEST_ROUNDS
        batch = next((size for size in (batch, *_SMALLER_BATCHES) if least * size <= pool), 1)
    if "rounds" not in chosen:
        rounds = min(rounds, max(pool // batch, begun))
    return settings.model_copy(update={"rounds": rounds, "batch": batch})


def _write_run(plan: Plan) -> RunFolder:
    settings, studies = plan.settings, plan.data.studies
    run, record = locate_run(plan)
    try:
        claim_folder(run.path)
    except OSError as error:
        raise BicalError(f"Cannot make {run.path}: {error.strerror}. Choose another.") from error
    with run.lock("record"):
        if run.record_file.exists():
            check_same_run(run.record(), record, str(run.path))
            record["strategy_code"] |= _code_of_finished_rounds(run, record["strategy_code"])
            record = _extended(run.record(), record)
        settings.report.check_baseline(record["strategies"])
        run.write_record(record)
        hidden = ["report", *(name for name in FINDINGS if name in studies)]
        # The paths are written anew, since the data may have moved.
        write_if_changed(studies.drop(columns=hidden), run.studies)
        write_if_changed(studies[["id", *hidden]], run.reports)
        if plan.data.subset is not None:
            write_if_changed(plan.data.subset, run.subset)
        if settings.scoring.repeated_splits:
            draw_splits(run, studies, settings)
    sweep(run.path)
    about, split = record["data"], settings.scoring.split
    log.info("Run %s: a pool of %d, and %d to score", run.path, about["pool"], about["scored"])
    for note in data_notes(about):
        log.info("%s", note)
    warn_if_unfamiliar(run_labeler(settings), studies.loc[studies["split"] == split, "report"])
    return run


def locate_run(plan: Plan) -> tuple[RunFolder, Record]:
    """Return the folder and the record that this experiment would have. Nothing is written."""
    preflight.check_models(plan.settings)
    record, models = _describe_run(plan), preflight.generator_models(plan.settings)
    run = plan.folder or RunFolder(runs_folder() / run_name(record, models))
    if not (is_free(run.path) or run.record_file.exists()):
        raise BicalError(f"{run.path} holds other files. Choose a new or empty folder.")
    return run, record


def _describe_run(plan: Plan) -> Record:
    settings, data = plan.settings, plan.data
    pool = int((data.studies["split"] == "train").sum())
    whole = plan_generator(settings).traits.uses_whole_study
    return {
        **describe_setup(settings),
        "strategies": {named.name: named.identity() for named in named_strategies(settings)},
        "strategy_code": {
            named.name: code_digest(type(named.strategy))
            for named in named_strategies(settings)
            if is_class_path(named.kind)
        },
        "seeds": list(settings.seeds),
        "rounds": settings.rounds,
        "data": {
            "layout": data.layout,
            "fingerprint": data.fingerprint,
            "whole_study_fingerprint": data.whole_study_fingerprint if whole else None,
            "pool": pool,
            "scored": len(data.studies) - pool,
            "left_out": data.left_out,
            "notes": preflight.notes(data, settings),
        },
    }


def describe_setup(settings: Settings) -> Record:
    """The part of a run's record that does not depend on its data."""
    return {
        "settings": stored_settings(settings),
        "generator_version": plan_generator(settings).cls.version,
        "models": preflight.model_fingerprints(settings),
        "circumstances": [],
    }


def data_notes(about: Record) -> list[str]:
    """Sentences for the user, from the `data` part of a run's record."""
    left_out = [f"Left out, {reason}: {count:,}." for reason, count in about["left_out"].items()]
    return [*left_out, *about["notes"]]


def trials_of(run: RunFolder, settings: Settings) -> list[Trial]:
    """The trials that these settings ask for: each strategy in turn, with every seed."""
    known = {(trial.strategy, trial.seed): trial for trial in run.trials()}
    wanted = [(name, seed) for name in settings.strategies for seed in settings.seeds]
    if any(key not in known for key in wanted) or settings.rounds > run.record()["rounds"]:
        record = run.record()
        raise BicalError(
            f"{run.path} has the strategies {', '.join(record['strategies'])}, the seeds "
            f"{record['seeds']} and {record['rounds']} rounds. Run the experiment to add more."
        )
    return [known[key] for key in wanted]


def join_run(run: RunFolder, settings: Settings) -> None:
    """Check that this machine has the run's models, and record its hardware and versions."""
    settings.runtime.check()
    here = run.record() | describe_setup(settings)
    check_same_run(run.record(), here, str(run.path))
    for name, value in here.get("removed_settings", {}).items():
        warn_once(
            f"This was begun with {name}={value}, which is no longer a setting. New rounds use "
            f"{REMOVED_SETTINGS[name]}, and so are not quite comparable with the earlier ones."
        )
    now = _circumstances(settings)
    with run.lock("record"):
        record = run.record()
        if not any(now.items() <= earlier.items() for earlier in record["circumstances"]):
            started = datetime.now(UTC).isoformat(timespec="seconds")
            record["circumstances"].append({"started": started, **now})
            run.write_record(record)


def _code_of_finished_rounds(run: RunFolder, now: dict[str, str]) -> dict[str, str]:
    """Warn if a user's strategy was edited after it picked. They may only have mended a fault."""
    picked = {
        trial.strategy
        for trial, folder in run.finished_rounds()
        if folder.number > 1 or not trial.shares_first_round
    }
    then = {n: code for n, code in run.record().get("strategy_code", {}).items() if n in picked}
    for name in sorted(name for name in then if now.get(name, then[name]) != then[name]):
        log.warning(
            "The code of the strategy %s has changed, but its finished rounds are kept. To try the "
            "new code, rename its class or use another run folder.",
            name,
        )
    return then


def _extended(old: Record, new: Record) -> Record:
    variants = old["settings"]["variants"] | new["settings"]["variants"]
    return (
        old
        | new
        | {
            "settings": new["settings"] | {"variants": variants},
            "strategies": old["strategies"] | new["strategies"],
            "seeds": sorted({*old["seeds"], *new["seeds"]}),
            "rounds": max(old["rounds"], new["rounds"]),
            "models": old["models"] | new["models"],
            "circumstances": old["circumstances"],
        }
    )


def _circumstances(settings: Settings) -> dict[str, Any]:
    import torch

    runtime = settings.runtime
    device = runtime.torch_device()
    libraries = (*_LIBRARIES, "deepspeed") if runtime.deepspeed else _LIBRARIES
    return {
        "versions": {"bical": __version__, "python": platform.python_version()}
        | {name: version(name) for name in libraries},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "cpu_capability": torch.backends.cpu.get_cpu_capability(),
            "threads": torch.get_num_threads(),
            "precision": str(runtime.dtype()).removeprefix("torch."),
            "encoder_precision": str(runtime.encoder_dtype()).removeprefix("torch."),
            "ranks": runtime.world_size(),
        },
    }
