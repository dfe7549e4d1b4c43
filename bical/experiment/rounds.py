"""A round's inputs: its pool, its models and its strategy's query. `loop.py` runs the round."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bical.compute.seeds import derive_rng, derive_seed
from bical.config.generators import plan_generator
from bical.config.settings import Settings
from bical.config.strategies import NamedStrategy, named_strategy
from bical.data.studies import Studies
from bical.experiment.encoders import OWN_ENCODER, encoder_key
from bical.experiment.scoring import added_metrics, is_scored
from bical.experiment.splits import Split, read_split
from bical.generator import Context, Generator
from bical.labelers import Labeler, label_reports, load_labeler
from bical.labelers.given import LabelledReport, without_labels
from bical.store import FULL_TUNE, RoundFolder, RunFolder, Trial
from bical.store.tables import read_arrays, read_small
from bical.strategies import Needs, Neighbours, Query, Strategy, Vectors
from bical.strategies.random import Random

log = logging.getLogger(__name__)


def run_labeler(settings: Settings) -> Labeler:
    return load_labeler(settings.labeler, str(settings.runtime.torch_device()))


def open_generator(
    settings: Settings,
    folder: Path | None = None,
    seed: int = 0,
    pool: Callable[[], Studies] | None = None,
) -> Generator:
    """Return the run's generator, with the model that was saved in `folder`, or else untrained."""

    def label(texts: Sequence[str], strict: bool = False) -> pd.DataFrame:
        answers = [text.answer if isinstance(text, LabelledReport) else text for text in texts]
        return label_reports(run_labeler(settings), answers, strict)

    return plan_generator(settings).open(Context(settings.runtime, seed, label, pool), folder)


def drafting_folder(folder: RoundFolder, settings: Settings) -> Path:
    """Return where a round keeps the model that drafts, whether or not it has been fitted yet."""
    return folder.drafting_model if settings.has_drafting_model else folder.model


def with_epochs(settings: Settings, epochs: int) -> Settings:
    return settings.model_copy(update={"training": replace(settings.training, epochs=epochs)})


@dataclass(frozen=True)
class Round:
    """One round of one trial. It holds only paths and settings, so a Prefect task can take it."""

    run: RunFolder
    trial: Trial
    number: int
    settings: Settings

    scores_drafting_model: ClassVar[bool] = False
    """A campaign's round fits the model that drafts at once, and scores that one."""

    def __str__(self) -> str:
        if self.shared:
            return f"seed {self.trial.seed}, round 1"
        return f"{self.trial}, round {self.number}"

    @property
    def shared(self) -> bool:
        """Whether this is the random first round that all strategies of a seed have in common."""
        return self.number == 1 and self.trial.shares_first_round

    @cached_property
    def folder(self) -> RoundFolder:
        return self.run.round(self.trial, self.number)

    @cached_property
    def previous(self) -> RoundFolder | None:
        return self.run.round(self.trial, self.number - 1) if self.number > 1 else None

    @cached_property
    def _named(self) -> NamedStrategy:
        return named_strategy(self.settings, self.trial.strategy)

    @property
    def strategy(self) -> Strategy:
        return Random() if self.shared else self._named.strategy

    @property
    def needs(self) -> Needs:
        return self.strategy.needs

    @property
    def image_encoder(self) -> str:
        return self.settings.image_encoder(self.needs)

    @property
    def uses_own_encoder(self) -> bool:
        return self.needs.image_encoding and self.image_encoder == OWN_ENCODER

    def seed(self, *place: str | int) -> int:
        """A seed for one use in this round. All strategies get the same, for a fair comparison."""
        return derive_seed(self.trial.seed, self.number, *place)

    @cached_property
    def pool(self) -> Split:
        return read_split(self.run, self.settings, self.trial.seed, "train")

    def pool_sample(self) -> Studies:
        return self.pool.sample

    @cached_property
    def already_labelled(self) -> pd.DataFrame:
        """The id and report of each study that was labelled before this round."""
        if self.previous:
            return read_small(self.previous.labelled)
        return pd.DataFrame({"id": [], "report": []}, dtype=str)

    @property
    def taken(self) -> pd.Index:
        """The ids that cannot be picked."""
        return pd.Index(self.already_labelled["id"])

    @cached_property
    def candidates(self) -> np.ndarray:
        digests = self.pool.rows["digest"]
        free = digests.index.difference(self.taken)
        if self._named.kind != FULL_TUNE:  # Offer each picture once, and none that is bought.
            pictures = pd.Series(pd.factorize(digests)[0], digests.index)
            own, bought = pictures.loc[free], pictures.drop(free)
            free = free[~(own.duplicated() | own.isin(bought)).to_numpy()]
        unlabelled = free.to_numpy()
        sample = self.settings.candidates
        if isinstance(self.strategy, Random) or not sample or sample >= len(unlabelled):
            return unlabelled
        rng = derive_rng(self.seed("candidates"))
        return np.sort(rng.choice(unlabelled, sample, replace=False))

    def ids_to_generate_for(self) -> np.ndarray:
        """The candidates, and their neighbours, labelled or not, if the strategy has any."""
        if not self.needs.neighbours:
            return self.candidates
        near, far = self._neighbours().of(self.candidates)
        return np.sort(pd.unique(np.concatenate([self.candidates, near.ravel(), far.ravel()])))

    def selecting_model(self) -> Generator:
        """Return the last round's model, or in the first round an untrained one."""
        return self._generator(self.previous.model if self.previous else None)

    def model_to_train(self) -> Generator:
        carried = self.previous if self.settings.continue_training else None
        return self._generator(carried.model if carried else None)

    @property
    def scored_model(self) -> Path:
        if self.scores_drafting_model:
            return drafting_folder(self.folder, self.settings)
        return self.folder.model

    def trained_model(self) -> Generator:
        return self._generator(self.scored_model)

    def is_scored(self) -> bool:
        protocols, added = self.settings.scoring.protocols, added_metrics(self.settings)
        return is_scored(self.folder, run_labeler(self.settings), protocols, added)

    def record_time(self, step: str, seconds: float) -> None:
        self.folder.record_time(step, seconds)

    def prune_previous(self) -> None:
        """Delete the last round's model. A shared one is kept for strategies that come later."""
        shared = self.number == 2 and self.trial.shares_first_round
        if self.previous and not shared and not self.settings.keep_models:
            self.previous.prune()

    def query(self) -> Query:
        """Gather the inputs that the strategy declares, and no others, from the earlier steps."""
        needs, folder = self.needs, self.folder
        inputs: dict[str, Any] = {}
        if needs.image_embeddings:
            arrays = read_arrays(self._image_tables()[0])
            images = Vectors.of(arrays["id"], arrays["embedding"])
            if self.settings.scoring.repeated_splits:  # The table has the scored studies too.
                ids = self.pool.rows.index.to_numpy()
                images = Vectors.of(ids, images[ids])
            inputs["image_embeddings"] = images
        if needs.neighbours:
            inputs["neighbours"] = self._neighbours()
        if needs.generating:
            inputs["generations"] = read_small(folder.pool_generations).set_index("id")
        if needs.text_embeddings:
            arrays = read_arrays(folder.text_embeddings)
            texts = Vectors.of(arrays["text"], arrays["embedding"])
            rows = inputs["generations"]["generated"].map(texts.rows)
            inputs["text_embeddings"] = replace(texts, rows=rows)
        if needs.dropout_passes:
            inputs["dropout_passes"] = read_small(folder.dropout_passes).set_index("id")
        reports = answers = self.already_labelled.set_index("id")["report"]
        if self.settings.labeler.given_with_reports:
            texts_only = without_labels(run_labeler(self.settings), answers)
            reports = pd.Series(texts_only, answers.index, str, "report")
        if needs.labelled_reports:
            inputs["labelled_reports"] = reports
        if needs.labelled_findings:
            findings = label_reports(run_labeler(self.settings), answers)
            inputs["labelled_findings"] = findings.set_axis(reports.index)
        if needs.finding_probabilities:
            table = read_small(folder.finding_probabilities)
            inputs["finding_probabilities"] = table.set_index("id")
        if needs.log_probabilities:
            model: Any = self.selecting_model()
            inputs["log_probabilities"] = lambda ids, labelled: iter(
                model.log_probabilities(self.pool.with_ids(ids), reports[labelled])
            )
        labelled = self.already_labelled["id"].to_numpy()
        rng = derive_rng(self.seed("select"))
        return Query(self.candidates, labelled, self._size(), rng, **inputs)

    def _size(self) -> int:
        left, batch = len(self.candidates), self.settings.batch
        if self._named.kind == FULL_TUNE:
            return left
        if left < batch:
            log.warning("%s takes the last %d studies, not a batch of %d", self, left, batch)
        return min(left, batch)

    def _generator(self, folder: Path | None) -> Generator:
        settings = self.settings
        if self._named.kind == FULL_TUNE and (epochs := self._named.parameters.epochs):
            settings = with_epochs(settings, epochs)
        start = self.run.adapted_model if settings.start.corpus else settings.start.model
        return open_generator(settings, folder or start, self.seed("generator"), self.pool_sample)

    def _image_tables(self) -> tuple[Path, Path]:
        if self.uses_own_encoder:
            return self.folder.image_embeddings, self.folder.neighbours
        key = encoder_key(self.image_encoder)
        seed = self.trial.seed if self.settings.scoring.repeated_splits else None
        return self.run.image_embeddings(key), self.run.neighbours(key, self.needs.neighbours, seed)

    def _neighbours(self) -> Neighbours:
        arrays = read_arrays(self._image_tables()[1])
        return Neighbours(pd.Index(arrays["id"]), arrays["nearest"], arrays["furthest"])


def planned_rounds(run: RunFolder, trial: Trial, settings: Settings) -> list[RoundFolder]:
    once = named_strategy(settings, trial.strategy).kind == FULL_TUNE
    return [run.round(trial, number) for number in range(1, 2 if once else settings.rounds + 1)]


def rounds_to_run(run: RunFolder, trial: Trial, settings: Settings) -> list[int]:
    """Return the unfinished rounds, and those whose pruned or deleted models they build on."""
    folders, numbers = planned_rounds(run, trial, settings), []
    # The last model is the trial's result, unless an earlier, longer run went on from it.
    model_wanted = not run.round(trial, len(folders) + 1).finished
    for folder in reversed(folders):
        model_wanted = not folder.finished or (model_wanted and not folder.model.exists())
        if model_wanted:
            numbers.append(folder.number)
    return numbers[::-1]


def is_finished(run: RunFolder, trial: Trial, settings: Settings) -> bool:
    return run.trial_path(trial).is_dir() and not rounds_to_run(run, trial, settings)
