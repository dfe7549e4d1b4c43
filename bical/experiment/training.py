"""The steps that train the generator: on a text corpus at the start, and in each round."""

from pathlib import Path
from typing import Any

import pandas as pd

from bical.compute.files import atomic, write_parquet, write_text
from bical.config.generators import plan_generator
from bical.config.settings import Settings
from bical.data.studies import Studies
from bical.experiment.preflight import read_corpus
from bical.experiment.rounds import Round, open_generator, run_labeler, with_epochs
from bical.experiment.timing import timed
from bical.generator import Generator
from bical.labelers.given import LabelledReport
from bical.store import RunFolder
from bical.store.tables import read_studies


@timed("fine-tune")
def fine_tune(round_: Round) -> pd.DataFrame:
    """Train on everything that is labelled. Return the loss at each step."""
    folder, model = round_.folder, round_.model_to_train()
    labelled = pd.read_parquet(folder.labelled)
    reports = labelled["report"].tolist()
    if round_.settings.labeler.given:
        reports = list(map(LabelledReport.of, reports))
    history = model.fit(round_.studies(labelled["id"]), reports)
    write_parquet(history, folder.training_log)
    if plan_generator(round_.settings).traits.uses_labeler:
        write_text(run_labeler(round_.settings).version, folder.labeler_version)
    _save(model, folder.model)
    return history


@timed("adapt decoder")
def adapt_decoder(run: RunFolder, settings: Settings) -> pd.DataFrame:
    """Train the starting model on `start.corpus`, without images. Return the loss at each step."""
    adapting = with_epochs(settings, settings.start.corpus_epochs)
    model: Any = open_generator(adapting, settings.start.model)
    example = Studies.from_table(read_studies(run.studies, "train").head(1))
    history = model.adapt(read_corpus(settings), example)
    _save(model, run.adapted_model)
    return history


def _save(model: Generator, target: Path) -> None:
    with atomic(target) as folder:
        folder.mkdir()
        model.save(folder)
