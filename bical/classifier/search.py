"""A search over a classifier's settings, which any number of processes share through its folder.

Optuna's journal file holds the trials. A process holds a lock while it runs one, so a running trial
whose lock is free was killed, and is run again.
"""

import json
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from bical.classifier import building, space
from bical.classifier.folder import ClassifierFolder
from bical.classifier.model import new_classifier
from bical.classifier.saving import load_classifier, save_record, save_weights
from bical.classifier.settings import ClassifierSettings
from bical.classifier.splits import Splits
from bical.classifier.train import DivergedError
from bical.compute.files import make_file, remove, write_text
from bical.compute.seeds import derive_seed
from bical.errors import BicalError
from bical.tracking.client import tracked

log = logging.getLogger(__name__)

_COUNTED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING)
_RANDOM_TRIALS = 5


@dataclass(frozen=True)
class Search:
    splits: Splits
    settings: ClassifierSettings
    folder: ClassifierFolder

    def open(self) -> None:
        """Start the search, or check that the one in the folder is the same."""
        search, file = self.settings.search, self.folder.search / "search.json"
        space.planned(self.settings)
        new = building.identity(self.splits, self.settings)
        new |= {f"search.{k}": v for k, v in search.model_dump(exclude={"trials"}).items()}
        self.folder.check_writable()
        with self.folder.lock():
            if file.exists():
                old = json.loads(file.read_bytes())["identity"]
                building.check_same_classifier(old, new, self.folder.path, "Give another --out.")
            elif self.folder.record_file.exists():
                raise BicalError(f"{self.folder.path} holds a classifier. Give another --out.")
            else:
                write_text(json.dumps({"format": 1, "identity": new}, indent=2), file)

    def run_trial(self) -> FrozenTrial | None:
        """Run the next trial that nobody has taken. None if there is none."""
        with ExitStack() as held:
            with self._study() as study:
                if (trial := self._take(study)) is None:
                    return None
                held.enter_context(self._trial_lock(trial.number))
            log.info("Trial %d: %s", trial.number, _describe(trial.params))
            try:
                value = self._train(trial)
            except DivergedError:
                value = None
            with self._study() as study:
                state = TrialState.PRUNED if value is None else TrialState.COMPLETE
                done = trial.study.tell(trial, value, state)
                best = best_trial(trial.study.trials)
                for other in trial.study.trials:
                    if other.state.is_finished() and not (best and other.number == best.number):
                        remove(self._model(other.number).path)
            return done

    def finish(self, write_page: Callable[..., None]) -> building.Outcome | None:
        """Make the best trial's model the folder's classifier. None while others still run.

        `write_page` is a `PageWriter` that also takes the `trials`.
        """
        with self._study() as study:
            trials = study.get_trials(states=_COUNTED)
            if any(trial.state == TrialState.RUNNING for trial in trials):
                return None
            if (best := best_trial(trials)) is None:
                raise BicalError("Every trial diverged. Search over lower learning rates.")
            settings = space.with_values(self.settings, best.params)
            classifier = load_classifier(self._model(best.number), settings.runtime)
            chosen = settings.model_dump_json(include={"seed", "model", "training"}, indent=2)
            write_text(chosen, self.folder.search / "best.json")
            log.info("The best is trial %d: %s", best.number, _describe(best.params))
            save_weights(classifier, self.folder)
            history, write = best.user_attrs["history"], partial(write_page, trials=trials)
            return building.finish(classifier, self.splits, settings, history, self.folder, write)

    def trials(self) -> list[FrozenTrial]:
        with self._study() as study:
            return study.get_trials(states=_COUNTED)

    def _take(self, study: optuna.Study) -> Trial | None:
        for running in study.get_trials(states=[TrialState.RUNNING]):
            try:
                with self._trial_lock(running.number).acquire(blocking=False):
                    log.info("Trial %d was interrupted, and starts again.", running.number)
                    study.enqueue_trial(
                        running.system_attrs.get("fixed_params", {}) | running.params
                    )
                    study.tell(running.number, state=TrialState.FAIL)
            except Timeout:
                pass
        taken, planned = len(study.get_trials(states=_COUNTED)), space.planned(self.settings)
        search = self.settings.search
        if taken >= min(search.trials, len(planned) if search.sampler == "grid" else math.inf):
            return None
        if taken < len(planned) and not study.get_trials(states=[TrialState.WAITING]):
            study.enqueue_trial(planned[taken])
        # Seeded by the trial's place, so that neither a restart nor a second worker repeats a draw.
        seed = derive_seed(self.settings.seed, "classifier", "search", taken) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        return study.ask(space.distributions(self.settings))

    def _train(self, trial: Trial) -> float | None:
        """Train one trial. Return its validation macro F1, or None if it was stopped early."""
        settings = space.with_values(self.settings, trial.params)
        classifier, history = new_classifier(self.splits.train, settings), []
        name = f"trial {trial.number}"
        with tracked(settings.tracking, self.folder.path, "search", name, settings) as send:
            for row in building.train_epochs(classifier, self.splits, settings, send):
                value = 0.0 if math.isnan(f1 := row["validation_macro_f1"]) else f1
                history.append(row | {"validation_macro_f1": value})
                trial.report(value, int(row["epoch"]))
                if trial.should_prune() and row["epoch"] < row["epochs"]:
                    log.info("Trial %d is behind, and stops here.", trial.number)
                    return None
        trial.set_user_attr("history", history)
        model = self._model(trial.number)
        # Under the lock, since finishing a folder sweeps away files that are half written.
        with self.folder.lock():
            save_weights(classifier, model)
            save_record(classifier, settings.model, model, {})
        return value

    @contextmanager
    def _study(self) -> Iterator[optuna.Study]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        halving = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
        journal = make_file(self.folder.search / "journal.log")
        # Optuna's own lock is a file that outlives a killed process.
        lock: Any = FileLock(journal.with_suffix(".lock"))
        with self.folder.lock():
            with lock:
                _drop_torn_line(journal)
            yield optuna.create_study(
                storage=JournalStorage(JournalFileBackend(str(journal), lock)),
                study_name="classifier",
                direction="maximize",
                pruner=halving if self.settings.search.halving else optuna.pruners.NopPruner(),
                load_if_exists=True,
            )

    def _trial_lock(self, number: int) -> FileLock:
        return FileLock(self.folder.search / f".trial-{number}.lock")

    def _model(self, number: int) -> ClassifierFolder:
        return ClassifierFolder(self.folder.search / f"trial-{number}")


def setting_text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _describe(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={setting_text(value)}" for name, value in values.items())


def best_trial(trials: Sequence[FrozenTrial]) -> FrozenTrial | None:
    """The finished trial with the highest macro F1. The lower validation loss breaks a tie."""
    return max(
        (trial for trial in trials if trial.state == TrialState.COMPLETE),
        key=lambda trial: (trial.value, -trial.user_attrs["history"][-1]["validation_loss"]),
        default=None,
    )


def _drop_torn_line(journal: Path) -> None:
    """A process that was killed while it wrote leaves half a line, which would spoil the next."""
    if not (content := journal.read_bytes()).endswith(b"\n"):
        with journal.open("r+b") as file:
            file.truncate(content.rfind(b"\n") + 1)
