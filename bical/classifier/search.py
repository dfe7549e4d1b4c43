"""A search over a classifier's settings, which any number of processes share through its folder.

Optuna's journal file holds the trials. A process holds a lock while it runs one, so a running trial
whose lock is free was killed, and is run again.
"""

import itertools
import json
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from bical.classifier import building
from bical.classifier.examples import Splits
from bical.classifier.folder import ClassifierFolder
from bical.classifier.model import new_classifier
from bical.classifier.saving import load_classifier, save_record, save_weights
from bical.classifier.settings import ClassifierSettings, FineTuning, ModelSettings
from bical.classifier.train import DivergedError
from bical.compute.files import make_file, remove, write_text
from bical.compute.seeds import derive_rng, derive_seed
from bical.errors import BicalError
from bical.schema.layers import validate
from bical.tracking.client import tracked

log = logging.getLogger(__name__)

_COUNTED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING)
_RANDOM_TRIALS = 5
MAX_GRID = 100_000

_SHAPES = CategoricalDistribution(["constant", "triangular"])
PAPER: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(1e-5, 5e-4, log=True),
    "momentum": FloatDistribution(0.8, 0.95),
    "dropout": FloatDistribution(0, 0.5),
    "weight_decay": FloatDistribution(1e-6, 1e-4, log=True),
    "epochs": IntDistribution(1, 5),
    "negative_weight": FloatDistribution(0.1, 1, log=True),
    "head_layers": CategoricalDistribution([1, 2]),
    "unfreezing": CategoricalDistribution(["head", "all", "gradual", "head-then-all"]),
    "schedule": _SHAPES,
    "momentum_schedule": _SHAPES,
    "peak": FloatDistribution(0.1, 0.5),
    "layer_factor": FloatDistribution(0.7, 1),
    "final_decay": CategoricalDistribution([0.1, 1.0]),
    "optimiser": CategoricalDistribution(["adam", "adamw"]),
}
_GRID: dict[str, list[Any]] = {
    "learning_rate": [2e-5, 6e-5, 2e-4],
    "unfreezing": ["all", "gradual", "head-then-all"],
}


@dataclass(frozen=True)
class Search:
    splits: Splits
    settings: ClassifierSettings
    folder: ClassifierFolder

    def open(self) -> None:
        """Start the search, or check that the one in the folder is the same."""
        search, file = self.settings.search, self.folder.search / "search.json"
        planned(self.settings)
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
            settings = with_values(self.settings, best.params)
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
        taken, fixed = len(study.get_trials(states=_COUNTED)), planned(self.settings)
        search = self.settings.search
        if taken >= min(search.trials, len(fixed) if search.sampler == "grid" else math.inf):
            return None
        if taken < len(fixed) and not study.get_trials(states=[TrialState.WAITING]):
            study.enqueue_trial(fixed[taken])
        # Seeded by the trial's place, so that neither a restart nor a second worker repeats a draw.
        seed = derive_seed(self.settings.seed, "classifier", "search", taken) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        return study.ask(distributions(self.settings))

    def _train(self, trial: Trial) -> float | None:
        """Train one trial. Return its validation macro F1, or None if it was stopped early."""
        settings = with_values(self.settings, trial.params)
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


def distributions(settings: ClassifierSettings) -> dict[str, BaseDistribution]:
    """Return the range of each searched setting, and refuse any value that is not valid."""
    search = settings.search
    if not search.space and search.sampler == "tpe":
        return PAPER
    space: dict[str, BaseDistribution] = {}
    for name, values in (search.space or _GRID).items():
        # Through the settings, so that "1e-4", which YAML reads as text, is a number.
        checked = [_value(with_values(settings, {name: value}), name) for value in values]
        space[name] = CategoricalDistribution(list(dict.fromkeys(checked)))
    return space


def planned(settings: ClassifierSettings) -> list[dict[str, Any]]:
    """The trials that are fixed in advance: the whole grid, or for TPE the recipe itself."""
    space: dict[str, Any] = distributions(settings)
    if settings.search.sampler == "tpe":
        own = {name: _value(settings, name) for name in space}
        return [{name: value for name, value in own.items() if _allows(space[name], value)}]
    combinations = itertools.product(*(values.choices for values in space.values()))
    grid = list(itertools.islice(combinations, MAX_GRID + 1))
    if len(grid) > MAX_GRID:
        raise BicalError(f"search.space has over {MAX_GRID:,} combinations. Use the sampler tpe.")
    # Shuffled, so that a search that stops early has still varied every setting.
    order = derive_rng(settings.seed, "classifier", "grid").permutation(len(grid))
    return [dict(zip(space, grid[place], strict=True)) for place in order]


def with_values(settings: ClassifierSettings, values: Mapping[str, Any]) -> ClassifierSettings:
    changes: dict[str, dict[str, Any]] = {"model": {}, "training": {}}
    for name, value in values.items():
        changes[_group(name)][name] = value
    layers = [settings.model_dump(), changes]
    return validate(ClassifierSettings, layers, "bical classifier settings")


def _value(settings: ClassifierSettings, name: str) -> Any:
    return getattr(getattr(settings, _group(name)), name)


def _group(name: str) -> str:
    if name not in FineTuning.model_fields | ModelSettings.model_fields:
        raise BicalError(
            f"search.space.{name} is not a setting under model or training. "
            "`bical classifier settings` lists them."
        )
    return "training" if name in FineTuning.model_fields else "model"


def _allows(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return bool(distribution.low <= value <= distribution.high)
