"""Open the trained model of a run, a campaign or an exported folder."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from bical.campaign.ledger import Ledger
from bical.campaign.models import latest_model
from bical.campaign.results import latest_against_template
from bical.compute.runtime import Runtime
from bical.config.settings import Settings
from bical.config.stored import recorded_settings
from bical.data.findings import FINDINGS
from bical.errors import BicalError
from bical.evaluation.frozen_training import record_training
from bical.experiment.rounds import Round, open_generator, run_labeler
from bical.experiment.scoring import round_against_template
from bical.experiment.training import InputsChangedError, fit_drafting_model
from bical.generator.exported import (
    EXPORT_RECORD,
    UNKNOWN_TRAINING,
    TrainingRecord,
    export_beats_template,
    export_training,
    model_id,
    open_export,
)
from bical.labelers import load_labeler
from bical.labelers.settings import LabelerSettings
from bical.store import CampaignFolder, RoundFolder, RunFolder, Trial
from bical.store.damage import report_corrupt_files
from bical.store.tables import read_studies

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    generator: Any
    """It has `generate`, and may have the optional methods of `bical.generator.interface`."""
    source: Path
    """The run, campaign or exported model."""
    folder: Path
    """Where the generator is saved."""
    studies_file: Path | None = None
    """Lists the pool that it learnt from. An exported model has no such list."""
    beats_template: Callable[[], bool] = lambda: False
    """Whether it was better than the normal template on test studies. That takes time to tell."""
    training: Callable[[], TrainingRecord] = lambda: UNKNOWN_TRAINING
    settings: Settings | None = None
    """Those of its run or campaign. An exported model has none."""

    @cached_property
    def id(self) -> str:
        return model_id(self.folder)

    @cached_property
    def labeler(self) -> LabelerSettings:
        """What reads reports for this model: its own labeler, or else the list that fits it."""
        if self.settings and not self.settings.labeler.given:
            return self.settings.labeler
        is_wider = not set(getattr(self.generator, "findings", ())) <= set(FINDINGS)
        return LabelerSettings(findings="wider" if is_wider else "chexpert")

    @cached_property
    def findings(self) -> list[str]:
        """A text model's findings are those that its labeler can read from its text."""
        own = getattr(self.generator, "findings", None)
        return list(own or load_labeler(self.labeler).findings)


def open_model(
    source: str | Path, strategy: str | None = None, seed: int | None = None, device: str = "auto"
) -> Model:
    """Open the model that had the most labels. In a run, `strategy` and `seed` narrow that down."""
    path, runtime = Path(source).expanduser().absolute(), Runtime(device=device)
    runtime.check()
    with report_corrupt_files(path):
        return _open(path, strategy, seed, runtime)


def _open(path: Path, strategy: str | None, seed: int | None, runtime: Runtime) -> Model:
    campaign, is_export = CampaignFolder(path), (path / EXPORT_RECORD.file_name).exists()
    if not (is_export or campaign.record_file.exists()):
        run = RunFolder.open(path)
        settings = _on_this_machine(recorded_settings(run), runtime)
        trial, chosen = _choose_round(run, strategy, seed)
        try:
            saved = fit_drafting_model(Round(run, trial, chosen.number, settings))
        except InputsChangedError as error:
            saved = chosen.model
            log.warning("%s Until then, the round's own, less accurate model is used.", error)
        return Model(
            open_generator(settings, saved),
            path,
            saved,
            run.studies,
            lambda: round_against_template(run, chosen, run_labeler(settings)).better,
            lambda: record_training(read_studies(run.studies), chosen, settings),
            settings,
        )
    if (strategy, seed) != (None, None):
        raise BicalError(f"{path} has one model. Leave out --strategy and --seed.")
    if is_export:
        checks = (partial(export_beats_template, path), partial(export_training, path))
        return Model(open_export(path, runtime), path, path, None, *checks)
    ledger = Ledger.read(campaign)
    latest = latest_model(ledger)
    log.info(
        "Using the model of %d of %d reports", len(latest.reports), len(ledger.reports("train"))
    )
    settings = _on_this_machine(ledger.settings, runtime)
    return Model(
        open_generator(settings, latest.saved),
        path,
        latest.saved,
        campaign.studies,
        lambda: latest_against_template(ledger).better,
        lambda: record_training(ledger.studies, latest.folder, settings),
        settings,
    )


def _on_this_machine(settings: Settings, runtime: Runtime) -> Settings:
    """Take this machine's runtime, but keep the encoder precision that the model learnt from."""
    runtime = replace(runtime, encoder_precision=settings.runtime.encoder_precision)
    return settings.model_copy(update={"runtime": runtime})


def _choose_round(
    run: RunFolder, strategy: str | None, seed: int | None
) -> tuple[Trial, RoundFolder]:
    """Go by labels, then by the run's order. Going by score would tune on the test set."""
    kept = [(trial, folder) for trial, folder in run.finished_rounds() if folder.model.exists()]
    chosen = [(t, f) for t, f in kept if strategy in (None, t.strategy) and seed in (None, t.seed)]
    if not chosen:
        names = ", ".join(dict.fromkeys(str(trial) for trial, _ in kept))
        cure = f"It has models for {names}." if kept else "Let it finish a round first."
        raise BicalError(f"{run.path} has no such model. {cure}")
    sizes = [len(pd.read_parquet(folder.labelled, columns=["id"])) for _, folder in chosen]
    trial, folder = chosen[sizes.index(max(sizes))]
    log.info("Using %s, round %d (%d labels)", trial, folder.number, max(sizes))
    return trial, folder
