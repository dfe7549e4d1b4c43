"""Move a campaign on: refit its model to the answers so far, then pick the next batch.

The steps are those of an experiment's loop, with the same seeds, so both make the same picks.
"""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bical.campaign import models
from bical.campaign.ledger import Batch, Ledger, add_batch, now
from bical.compute.cache import digest
from bical.compute.files import remove, sweep, write_parquet
from bical.compute.records import Record
from bical.compute.runtime import Runtime
from bical.compute.seeds import derive_rng
from bical.config.settings import Settings
from bical.errors import BicalError
from bical.experiment import loop
from bical.experiment.generation import shards_of
from bical.experiment.identity import differences
from bical.experiment.preflight import user_file_fingerprints
from bical.experiment.rounds import Round
from bical.experiment.runs import describe_setup, join_run
from bical.store import CampaignFolder, RoundFolder, Trial
from bical.store.damage import report_corrupt_files
from bical.store.tables import holds

log = logging.getLogger(__name__)

_RUN_COLUMNS = ["patient_id", "study_id", "image", "view", "split", "digest"]
_RUN_COLUMNS += ["indication", "other_images", "age", "machine"]


@dataclass(frozen=True)
class CampaignRound(Round):
    """Half of a round: picking a batch or refitting. The readers work between the two."""

    own_folder: RoundFolder
    before: RoundFolder | None
    """The folder of the model that it picks with, or may go on training."""
    waiting: tuple[str, ...] = ()
    """Studies that are with the readers."""
    at_random: bool = False
    scores_drafting_model = True

    def __str__(self) -> str:
        return f"round {self.number}"

    @property
    def shared(self) -> bool:
        return self.at_random

    @cached_property
    def folder(self) -> RoundFolder:
        return self.own_folder

    @cached_property
    def previous(self) -> RoundFolder | None:
        return self.before

    @property
    def taken(self) -> pd.Index:
        return super().taken.append(pd.Index(self.waiting, dtype=str))


def advance(
    folder: CampaignFolder,
    pick: bool = True,
    further: bool = False,
    runtime: Runtime | None = None,
    steps: loop.Steps = loop.PLAIN_STEPS,
    number: int | None = None,
) -> None:
    """Train on what is labelled, and `pick` a batch if the budget allows one.

    While a batch is open, another is picked only with `further`. If the batch is to have a
    `number`, nothing is done once the campaign has that batch.
    """
    with report_corrupt_files(folder.path), folder.lock_work():
        ledger = Ledger.read(folder)
        is_picked = number is not None and len(ledger.batches) >= number
        if is_picked or (pick and ledger.open_batches and not further):
            return  # Another process picked it while this one waited.
        settings = _open_work(ledger, runtime)
        for model in models.untrained_models(ledger):
            _refit(ledger, model, settings, steps)
        if pick and any(ledger.next_sizes()):
            add_batch(folder, _pick_batch(ledger, settings, steps))
        _prune(ledger.refreshed())


def prepare(folder: CampaignFolder, runtime: Runtime) -> None:
    """Do the work on the pool that needs no report, so that the first `advance` finds it cached."""
    with report_corrupt_files(folder.path), folder.lock_work():
        settings = _open_work(Ledger.read(folder), runtime)
        loop.prepare_pool(folder.work, _trial(settings), settings, loop.PLAIN_STEPS)


def _open_work(ledger: Ledger, runtime: Runtime | None) -> Settings:
    """Make the work folder a run of today's usable studies, and return the settings to run with."""
    run, studies = ledger.folder.work, ledger.studies.drop(index=list(ledger.unusable))
    ledger.check_images(studies.index)
    sweep(run.path)
    setup = describe_setup(ledger.settings)
    if not run.record_file.exists():
        run.write_record(setup)
    if differences(run.record(), setup):
        _remove_outdated_models(ledger, setup)
    table = studies.filter(_RUN_COLUMNS).reset_index()  # Earlier releases stored no age.
    if not holds(run.studies, table):
        run.forget_pool()
        write_parquet(table, run.studies)
    settings = ledger.settings.model_copy(update={"runtime": runtime or ledger.settings.runtime})
    join_run(run, settings)
    return settings


def _remove_outdated_models(ledger: Ledger, setup: Record) -> None:
    """A site may edit its vocabulary or template. A change of pretrained model is refused."""
    run, record = ledger.folder.work, ledger.folder.work.record()
    record["models"] |= user_file_fingerprints(ledger.settings)
    record["generator_version"] = setup["generator_version"]
    if changed := differences(record, setup):
        kind, name = next(iter(changed))
        raise BicalError(
            f"The {kind} {name} has changed since this campaign's models were trained. Restore it, "
            f"or delete {run.path} to train them again. That loses no report."
        )
    log.info("The labeler, template or generator has changed, so the models are trained again.")
    for folder in (*ledger.folder.rounds("learning"), *ledger.folder.rounds("selecting")):
        remove(folder.path)
    run.write_record(record)


def _refit(ledger: Ledger, model: models.Model, settings: Settings, steps: loop.Steps) -> None:
    run, folder, trial = ledger.folder.work, model.folder, _trial(settings)
    log.info("Training on %d reports (round %d)", len(model.reports), folder.number)
    write_parquet(model.reports.reset_index(), folder.labelled)
    if models.outputs_on_test(ledger, model) is None:  # Any are of another test sample.
        remove(folder.generations)
        remove(shards_of(folder.generations))
    loop.prepare_pool(run, trial, settings, steps)
    round_ = CampaignRound(run, trial, folder.number, settings, folder, model.before)
    loop.learn(round_, steps, scored=len(ledger.usable("test")) > 0)


def _pick_batch(ledger: Ledger, settings: Settings, steps: loop.Steps) -> Batch:
    """Mix the strategy's picks with test studies, so that no reader can tell which are which."""
    number, seed, (size, tests) = len(ledger.batches) + 1, settings.seeds[0], ledger.next_sizes()
    picks = _select(ledger, settings.model_copy(update={"batch": size}), steps) if size else []
    sample = sorted(ledger.unasked("test"), key=lambda study: digest(seed, "test order", study))
    ids = [pick["id"] for pick in picks] + sample[:tests]
    order = derive_rng(seed, number, "reading order").permutation(len(ids))
    labelled = ledger.reports("train").index.tolist()
    return Batch(number, now(), [ids[place] for place in order], picks, labelled)


def _select(ledger: Ledger, settings: Settings, steps: loop.Steps) -> list[dict[str, Any]]:
    """Return the rows of the strategy's table of picks."""
    run, number, trial = ledger.folder.work, len(ledger.batches) + 1, _trial(settings)
    latest = next((model.folder for model in reversed(models.planned_models(ledger))), None)
    pool, free = ledger.usable("train"), ledger.unasked("train")
    key = digest(latest and latest.path.name, pool.tolist(), free.tolist(), settings.batch)
    folder = ledger.folder.round("selecting", number, key)
    waiting = tuple(sorted(ledger.waiting))
    at_random = settings.batch == len(free) or (latest is None and trial.shares_first_round)
    if not at_random:
        loop.prepare_pool(run, trial, settings, steps)
    round_ = CampaignRound(run, trial, number, settings, folder, latest, waiting, at_random)
    loop.select(round_, steps)
    return list(json.loads(pd.read_parquet(folder.selection).to_json(orient="records")))


def _prune(ledger: Ledger) -> None:
    """Remove the folders that are not on the curve, and large models but the last two."""
    keeps_all = ledger.settings.keep_models or ledger.settings.generator.kind == "composed"
    on_curve = [model.folder for model in models.curve_models(ledger)]
    latest = [model.folder for model in models.planned_models(ledger)[-2:]]
    with suppress(BicalError):  # If reports came while it was trained, it is no longer planned.
        latest.append(models.latest_model(ledger).folder)
    for folder in ledger.folder.rounds("learning"):
        if folder not in (*on_curve, *latest):
            remove(folder.path)
        elif folder not in latest and not keeps_all:
            folder.prune()
    for folder in ledger.folder.rounds("selecting"):
        if folder.number <= len(ledger.batches):
            remove(folder.path)


def _trial(settings: Settings) -> Trial:
    return Trial(settings.strategies[0], settings.seeds[0], settings.first_batch == "random")
