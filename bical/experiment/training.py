"""The steps that train the generator: on a text corpus at the start, and in each round."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bical.compute.cache import cache_folder, file_digests
from bical.compute.files import atomic, locked, write_parquet, write_text
from bical.config.generators import plan_generator
from bical.config.settings import Settings
from bical.data.io.images import file_problem
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.experiment.identity import differences
from bical.experiment.preflight import read_corpus, user_file_fingerprints
from bical.experiment.rounds import Round, drafting_folder, open_generator, run_labeler, with_epochs
from bical.experiment.timing import timed
from bical.generator import Generator
from bical.generator.composed.patches import FEWEST_IMAGES
from bical.generator.exported import model_id
from bical.labelers.given import LabelledReport
from bical.store import RunFolder
from bical.store.tables import read_small, read_studies

log = logging.getLogger(__name__)


class InputsChangedError(BicalError):
    """The files that a round learnt from are no longer what they were."""


@timed("fine-tune")
def fine_tune(round_: Round) -> pd.DataFrame:
    """Train on everything that is labelled. Return the loss at each step."""
    folder, model = round_.folder, round_.model_to_train()
    history = model.fit(*_training_set(round_))
    write_parquet(history, folder.training_log)
    if plan_generator(round_.settings).traits.uses_labeler:
        write_text(run_labeler(round_.settings).version, folder.labeler_version)
    _save(model, folder.model)
    return history


def fit_drafting_model(round_: Round) -> Path:
    """Return the folder of the model that drafts for a trained round. It is fitted only once.

    It learns from the round's labels, with the patch network that the round itself leaves out.
    """
    settings, target = round_.settings, drafting_folder(round_.folder, round_.settings)
    if not (target.exists() or os.access(target.parent, os.W_OK)):
        target = cache_folder() / "drafting-models" / model_id(round_.folder.model)
        log.info("The run folder is read-only, so the model that drafts is kept in %s", target)
    if target.exists():
        return target
    with locked(target.with_name(f".{target.name}.lock"), "the model that drafts"):
        if not target.exists():
            studies, reports = _training_set(round_)
            _check_unchanged(round_, studies)
            if len(studies) >= FEWEST_IMAGES:
                log.info(
                    "Fitting the model that drafts on every patch of %s labelled studies. This is "
                    "done once, and can take some minutes.",
                    f"{len(studies):,}",
                )
            options = replace(settings.composed, patch_network="always")
            full = settings.model_copy(update={"composed": options})
            model = open_generator(full, None, round_.seed("generator"), round_.pool_sample)
            model.fit(studies, reports)
            _save(model, target)
    return target


@timed("adapt decoder")
def adapt_decoder(run: RunFolder, settings: Settings) -> pd.DataFrame:
    """Train the starting model on `start.corpus`, without images. Return the loss at each step."""
    adapting = with_epochs(settings, settings.start.corpus_epochs)
    model: Any = open_generator(adapting, settings.start.model)
    example = Studies.from_table(read_studies(run.studies, "train").head(1))
    history = model.adapt(read_corpus(settings), example)
    _save(model, run.adapted_model)
    return history


def _training_set(round_: Round) -> tuple[Studies, list[str]]:
    labelled = read_small(round_.folder.labelled)
    reports = labelled["report"].tolist()
    if round_.settings.labeler.given:
        reports = list(map(LabelledReport.of, reports))
    return round_.pool.with_ids(labelled["id"]), reports


def _check_unchanged(round_: Round, studies: Studies) -> None:
    """A run may be asked for drafts long after its rounds, or on another machine."""
    record, cannot = round_.run.record(), "The model that drafts cannot be fitted, because"
    there = [path for path in studies.paths if not file_problem(Path(path))]
    now = dict(zip(there, file_digests(there), strict=True))
    then = zip(studies.paths, studies.digests, strict=True)
    if lost := [path for path, digest in then if now.get(path) != digest]:
        raise InputsChangedError(
            f"{cannot} {len(lost):,} of the {len(studies):,} labelled images are missing or "
            "changed. Restore them, or give `bical run` their new place, with this run as --out.",
            f"One of them is {lost[0]}",
        )
    try:
        files = user_file_fingerprints(round_.settings)
    except BicalError as error:
        raise InputsChangedError(f"{cannot} a file that it learns from is gone. {error}") from None
    if differences(record, record | {"models": record["models"] | files}):
        raise InputsChangedError(f"{cannot} the run's labeler or template has changed. Restore it.")


def _save(model: Generator, target: Path) -> None:
    with atomic(target) as folder:
        folder.mkdir()
        model.save(folder)
