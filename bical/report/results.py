"""What one run or several have finished, gathered by strategy."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bical.compute.cache import digest
from bical.compute.seeds import derive_rng
from bical.config.scoring import ReportSettings
from bical.config.stored import recorded_settings
from bical.errors import BicalError
from bical.evaluation.controls import fixed_report_scores
from bical.evaluation.intervals import patient_weights
from bical.evaluation.model import Evaluation, evaluate
from bical.evaluation.scores import Tally
from bical.experiment.exchange import imported_as_lower
from bical.experiment.identity import can_be_paired
from bical.experiment.scoring import read_pairs, read_patients, read_tally
from bical.labelers import Labeler
from bical.metrics.added import ADDED_SCORES, CIDER
from bical.metrics.protocols import convention_of
from bical.report.wording import metric_heading
from bical.store import FULL_TUNE, RoundFolder, RunFolder
from bical.store.damage import report_corrupt_files
from bical.store.tables import read_small

RANDOM = "random"

# These change what a strategy picks, but not what random picks or what full tune learns.
_SELECTION_SETTINGS = {"encoders", "candidates"}
_TALLIES_KEPT = 128


@dataclass(frozen=True, eq=False)
class Round:
    run: RunFolder
    folder: RoundFolder
    n_labelled: int
    shared: bool
    """Whether this is the first round, which all strategies of a seed share."""
    scores: dict[str, dict[str, float]]
    """By protocol, then by metric. Imported scores are under every protocol."""

    @cached_property
    def scored(self) -> pd.Index:
        """The sorted ids of its scored studies. With repeated splits, they differ by seed."""
        ids = read_small(self.folder.generations, ["id"])["id"]
        return pd.Index(ids).sort_values()


@dataclass(eq=False)
class Arm:
    """One arm of the experiment: a strategy with all of its trials."""

    name: str
    kind: str
    parameters: dict[str, Any]
    run: RunFolder
    setup: int
    """Arms are paired only within a setup: the same data, model, training and batches."""
    is_baseline: bool
    trials: dict[int, list[Round]] = field(default_factory=dict)
    planned: dict[int, int] = field(default_factory=dict)
    """How many rounds each seed was to have."""

    @property
    def is_ceiling(self) -> bool:
        return self.kind == FULL_TUNE

    @property
    def rounds(self) -> list[Round]:
        return [round_ for rounds in self.trials.values() for round_ in rounds]

    @property
    def last_rounds(self) -> list[Round]:
        """The round with the most labels, from each seed that has reached it."""
        most = max(round_.n_labelled for round_ in self.rounds)
        return [rounds[-1] for rounds in self.trials.values() if rounds[-1].n_labelled == most]

    def last_scores(self, protocol: str) -> pd.DataFrame:
        """The scores of `last_rounds`, with a row for each seed and a column for each metric."""
        return pd.DataFrame([round_.scores[protocol] for round_ in self.last_rounds])

    def curve(self, protocol: str, metric: str) -> pd.DataFrame:
        """The metric by number of labels (rows) and seed (columns)."""
        values = {
            seed: {r.n_labelled: r.scores[protocol].get(metric) for r in rounds}
            for seed, rounds in self.trials.items()
        }
        return pd.DataFrame(values, dtype=float).dropna(how="all").sort_index()


@dataclass(frozen=True, eq=False)
class Results:
    runs: Sequence[RunFolder]
    settings: ReportSettings
    labeler: Labeler
    protocols: Sequence[str]
    planned: list[Arm]
    """Baselines first and ceilings last, with those that have finished nothing."""
    patients: pd.Series
    """The patient of every study that some seed scored, indexed by id and sorted by it."""

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in self.planned if arm.trials]

    @property
    def protocol(self) -> str:
        return self.protocols[0]

    @cached_property
    def added(self) -> list[str]:
        """The scores of added metrics that any round has."""
        return list(filter(self.has, ADDED_SCORES))

    @cached_property
    def imported(self) -> list[str]:
        """The metrics that came from outside scorers."""
        scores = (round_.scores[self.protocol] for arm in self.arms for round_ in arm.rounds)
        return sorted({metric for values in scores for metric in values if "." in metric})

    @property
    def further(self) -> list[str]:
        """The added and the imported scores."""
        return [*self.added, *self.imported]

    def wants_lower(self, metric: str) -> bool:
        return self.settings.wants_lower(metric) or metric in self._imported_as_lower

    def heading(self, metric: str, called: str = "") -> str:
        """The heading of `metric` or of what it is `called`, with an arrow if lower is better."""
        return metric_heading(called or metric) + (" ↓" if self.wants_lower(metric) else "")

    @cached_property
    def _imported_as_lower(self) -> set[str]:
        scorers = {metric.partition(".")[0] for metric in self.imported}
        folders = {round_.folder for arm in self.arms for round_ in arm.rounds}
        return {m for f in folders for scorer in scorers for m in imported_as_lower(f, scorer)}

    def convention(self, protocol: str) -> str:
        return convention_of(protocol, self.settings.convention)

    def baseline(self, arm: Arm) -> Arm | None:
        baselines = (a for a in self.arms if a.is_baseline and a.setup == arm.setup)
        return next(baselines, None)

    def tally(self, round_: Round) -> Tally:
        """Its rows are in the order of `round_.scored`."""
        return self._read_tally(round_.folder)

    @cached_property
    def _read_tally(self) -> Callable[[RoundFolder], Tally]:
        """The verdict and the forecast read the same rounds."""
        return lru_cache(_TALLIES_KEPT)(lambda own: read_tally(own, self.labeler, self.protocol))

    def weights(self, round_: Round) -> np.ndarray:
        """Return the round's part of one bootstrap of all patients, which every trial shares."""
        own = self._weights[:, self.patients.index.get_indexer(round_.scored)]
        own[~own.any(axis=1)] = 1  # A sample can miss all of a very small split.
        return own

    @cached_property
    def _weights(self) -> np.ndarray:
        return patient_weights(self.patients.tolist(), derive_rng(0, "bootstrap"))

    @cached_property
    def evaluations(self) -> dict[str, list[Evaluation]]:
        """By strategy, the evaluation of the last round of each seed that has reached it."""
        labeler, convention = self.labeler, self.convention(self.protocol)
        found: dict[str, list[Evaluation]] = {arm.name: [] for arm in self.arms}
        fixed = {}  # The first trial that scored a set of studies chooses their fixed report.
        for arm in self.arms:
            for round_ in arm.last_rounds:
                folder, studies = round_.folder, tuple(round_.scored)
                outputs = pd.read_parquet(folder.generations).sort_values("id")
                references = read_pairs(round_.run, folder).sort_values("id")["reference"].tolist()
                if studies not in fixed:
                    labelled = pd.read_parquet(folder.labelled).sort_values("id")["report"]
                    with_cider = CIDER in self.added
                    fixed[studies] = fixed_report_scores(
                        labelled, references, labeler, self.protocol, convention, with_cider
                    )
                patients, tally = self.patients[round_.scored].tolist(), self.tally(round_)
                found[arm.name].append(
                    evaluate(
                        references, outputs, patients, tally, fixed[studies], labeler, convention
                    )
                )
        return found

    def has(self, metric: str) -> bool:
        """Whether any round has a score for this metric."""
        return any(metric in r.scores[self.protocol] for arm in self.arms for r in arm.rounds)


@contextmanager
def reading(runs: Iterable[RunFolder]) -> Iterator[None]:
    """If the block fails because a file of these runs is damaged, say which file."""
    with ExitStack() as stack:
        for run in runs:
            stack.enter_context(report_corrupt_files(run.path))
        yield


def check_mergeable(runs: Sequence[RunFolder]) -> None:
    def basis(run: RunFolder) -> dict[str, object]:
        record = run.record()
        split = record["settings"]["scoring"]["split"]
        studies = pd.read_parquet(run.studies, columns=["id", "split"])
        return {
            "data": record["data"]["fingerprint"],
            "scored split (scoring.split)": split,
            "scoring.repeated_splits": record["settings"]["scoring"].get("repeated_splits", False),
            "scored studies": set(studies.loc[studies["split"] == split, "id"]),
        }

    for run in runs:
        if not any(run.finished_rounds()):
            raise BicalError(f"{run.path} has no finished round to report on yet.")
    first = basis(runs[0])
    for run in runs[1:]:
        for name, value in basis(run).items():
            if value != first[name]:
                raise BicalError(
                    f"{runs[0].path} and {run.path} differ in their {name}, so their scores "
                    "cannot be compared. Report on each by itself."
                )


def gather(
    runs: Sequence[RunFolder], settings: ReportSettings, labeler: Labeler, protocols: Sequence[str]
) -> Results:
    """Read runs that are already scored. A strategy that several runs share becomes one arm."""
    arms: dict[str, Arm] = {}
    setups: list[dict[str, Any]] = []
    for run in runs:
        record = run.record()
        alike = (place for place, other in enumerate(setups) if can_be_paired(record, other))
        setup = next(alike, len(setups))
        if setup == len(setups):
            setups.append(record)
        finished = _read_rounds(run, settings, labeler, protocols)
        selection = recorded_settings(run).model_dump(include=_SELECTION_SETTINGS)
        for name, strategy in record["strategies"].items():
            kind = strategy["kind"]
            is_baseline = settings.baseline == name or settings.baseline == kind == RANDOM
            arm = arms.setdefault(
                digest(setup, name, strategy, None if kind in (RANDOM, FULL_TUNE) else selection),
                Arm(name, kind, strategy["parameters"], run, setup, is_baseline),
            )
            for seed in record["seeds"]:
                planned = 1 if arm.is_ceiling else record["rounds"]
                arm.planned[seed] = max(planned, arm.planned.get(seed, 0))
                # The same seed in two runs is the same trial, and is counted once.
                if len(rounds := finished.get((name, seed), [])) > len(arm.trials.get(seed, [])):
                    arm.trials[seed] = rounds
    ordered = sorted(arms.values(), key=lambda arm: (not arm.is_baseline, arm.is_ceiling))
    _add_run_to_names(ordered, runs)
    firsts = [rounds[0] for arm in ordered for rounds in arm.trials.values()]
    ids = sorted({study for round_ in firsts for study in round_.scored})
    patients = pd.Series(read_patients(runs[0], ids), ids)
    return Results(runs, settings, labeler, protocols, ordered, patients)


def run_label(run: RunFolder, runs: Sequence[RunFolder]) -> str:
    """The run folder's name, with a number if another of `runs` has the same name."""
    if sum(other.path.name == run.path.name for other in runs) > 1:
        return f"{run.path.name} {runs.index(run) + 1}"
    return run.path.name


def _add_run_to_names(arms: list[Arm], runs: Sequence[RunFolder]) -> None:
    names = Counter(arm.name for arm in arms)
    several_setups = len({arm.setup for arm in arms}) > 1
    for arm in arms:
        if several_setups or names[arm.name] > 1:
            arm.name = f"{arm.name} ({run_label(arm.run, runs)})"


def _read_rounds(
    run: RunFolder, settings: ReportSettings, labeler: Labeler, protocols: Sequence[str]
) -> dict[tuple[str, int], list[Round]]:
    if not run.metrics.exists():
        return {}
    table = pd.read_parquet(run.metrics)
    ours = (table["labeler"] == labeler.name) & (table["labeler_version"] == labeler.version)
    table = table[ours | (table["protocol"] == "outside")]
    places = table.groupby(["strategy", "seed", "round", "protocol", "convention"]).indices
    metrics, values, sizes = (table[name].to_numpy() for name in ("metric", "value", "n_labelled"))
    trials: dict[tuple[str, int], list[Round]] = {}
    for trial, folder in run.finished_rounds():
        place = (trial.strategy, trial.seed, folder.number)
        keys = {p: (*place, p, convention_of(p, settings.convention)) for p in protocols}
        # A run that is still going may have finished a round since it was scored.
        if not all(key in places for key in keys.values()):
            continue
        imported = list(places.get((*place, "outside", ""), []))
        rows = {protocol: [*places[key], *imported] for protocol, key in keys.items()}
        scores = {p: dict(zip(metrics[at], values[at], strict=True)) for p, at in rows.items()}
        n_labelled = int(sizes[rows[protocols[0]][0]])
        shared = folder.number == 1 and trial.shares_first_round
        trials.setdefault(place[:2], []).append(Round(run, folder, n_labelled, shared, scores))
    return trials
