"""The paths of a run's files. Each docstring gives a table's columns, or says what it holds."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bical.compute.files import locked, make_file, remove, write_text
from bical.compute.records import Entry, RecordedFolder, RecordFormat
from bical.store.migrations import run_from_version_1, run_from_version_2

FULL_TUNE = "full-tune"


@dataclass(frozen=True)
class Trial:
    """One strategy, by its name in the run, with one seed."""

    strategy: str
    seed: int
    shares_first_round: bool = True

    def __str__(self) -> str:
        return f"{self.strategy} seed {self.seed}"


@dataclass(frozen=True)
class RoundFolder:
    """One round. It selects with the last round's model, then trains, generates and scores."""

    path: Path
    number: int

    pool_generations = Entry("pool-generations.parquet")
    """id, generated, log_probability: what the last round's model wrote for the pool."""
    dropout_passes = Entry("dropout-passes.parquet")
    """id, pass, generated, log_probability."""
    text_embeddings = Entry("text-embeddings.parquet")
    """text, embedding: a row for each distinct text in `pool_generations`."""
    image_embeddings = Entry("image-embeddings.parquet")
    """id, embedding, from the generator's own encoder."""
    neighbours = Entry("neighbours.parquet")
    """id, nearest, furthest (row numbers in this table), by `image_embeddings`."""
    finding_probabilities = Entry("finding-probabilities.parquet")
    """id and a column a finding: what the last round's model predicts for the pool."""
    selection = Entry("selection.parquet")
    """id, score, tie (whether a tie decided the pick) and the strategy's own columns."""
    labelled = Entry("labelled.parquet")
    """id, report: everything answered up to and including this round."""
    model = Entry("model")
    drafting_model = Entry("drafting-model")
    """`model` with the patch network added, where `composed.patch_network` is `drafts`."""
    training_log = Entry("training.parquet")
    """step, epoch, loss, learning_rate."""
    labeler_version = Entry("labeler-version.txt")
    """Text: the version of the labeler whose findings this round's model learnt from."""
    generations = Entry("generations.parquet")
    """id, generated, log_probability: this round's model on the scored split."""

    def prune(self) -> None:
        """Remove what is large, and needed only until the next round has finished."""
        tables = (self.image_embeddings, self.neighbours, self.text_embeddings)
        for path in (self.model, self.drafting_model, *tables, self.finding_probabilities):
            remove(path)

    def findings(self, labeler: str) -> Path:
        """id, side (reference or generated) and a column a finding, by that labeler."""
        return self.path / f"findings-{labeler}.parquet"

    def scores(self, labeler: str, protocol: str) -> Path:
        """n_labelled, split, labeler, protocol, convention, metric, value."""
        return self.path / f"scores-{labeler}-{protocol}.parquet"

    def text_tally(self, protocol: str) -> Path:
        """id, the counts behind BLEU and ROUGE, and any added metrics, for the bootstrap."""
        return self.path / f"text-tally-{protocol}.parquet"

    def all_scores(self) -> list[Path]:
        return sorted(self.path.glob("scores-*.parquet"))

    def added_scores(self, name: str) -> Path:
        """id and an added metric's values for each study."""
        return self.path / f"added-{name}.parquet"

    def outside_scores(self, scorer: str) -> Path:
        """id and a column a metric: an outside scorer's values for each study."""
        return self.path / f"outside-{scorer}.parquet"

    def timings(self) -> dict[str, float]:
        """Seconds by step."""
        return _read_timings(self.path)

    def record_time(self, step: str, seconds: float) -> None:
        _record_time(self.path, step, seconds)

    @property
    def finished(self) -> bool:
        outputs = (self.path / "finished", self.selection, self.labelled, self.generations)
        return all(path.exists() for path in outputs)

    def mark_finished(self) -> None:
        write_text("", self.path / "finished")


@dataclass(frozen=True)
class RunFolder(RecordedFolder):
    """Its record has the settings, data, strategies, seeds, rounds, models and circumstances."""

    FORMAT = RecordFormat("run", "run.json", [run_from_version_1, run_from_version_2])

    studies = Entry("studies.parquet")
    """The pool and the scored split, without their reports. `read_studies` reads it."""
    reports = Entry("reports.parquet")
    """id, report and any of the data set's labels. Strategies and generators never see it."""
    subset = Entry("subset.parquet")
    """Each label's share before and after the subset was drawn, if one was."""
    adapted_model = Entry("adapted-model")
    """The starting model, after its decoder has read the text corpus."""
    metrics = Entry("metrics.parquet")
    selections = Entry("selections.parquet")
    report = Entry("report.html")
    error_log = Entry("errors.log")
    """The full text of failures, which Prefect is not given because it can name patients."""

    def image_embeddings(self, encoder: str) -> Path:
        """id, embedding, for every study that is in some seed's pool."""
        return self.path / "embeddings" / f"{encoder}.parquet"

    def image_encoders(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("embeddings/[!.]*.parquet"))

    def neighbours(self, encoder: str, k: int, seed: int | None = None) -> Path:
        """id, nearest, furthest (row numbers in this table). `seed` is for repeated splits."""
        which = "" if seed is None else f"-seed-{seed}"
        return self.path / "neighbours" / f"{encoder}-k{k}{which}.parquet"

    def split(self, seed: int) -> Path:
        """id, split: the seed's own split, where the run has repeated splits."""
        return self.path / "splits" / f"seed-{seed}.parquet"

    def forget_pool(self) -> None:
        """Remove the tables that have a row for each study of the pool, before it changes."""
        for name in ("embeddings", "neighbours"):
            remove(self.path / name)

    def timings(self) -> dict[str, float]:
        """Seconds by step, for the steps that all trials share."""
        return _read_timings(self.path)

    def record_time(self, step: str, seconds: float) -> None:
        with self.lock("timings"):
            _record_time(self.path, step, seconds)

    def trials(self) -> list[Trial]:
        """Every trial that the run's strategies and seeds make, started or not."""
        record = self.record()
        shared = record["settings"]["first_batch"] == "random"
        return [
            Trial(name, seed, shared and strategy["kind"] != FULL_TUNE)
            for seed in record["seeds"]
            for name, strategy in record["strategies"].items()
        ]

    def trial_path(self, trial: Trial) -> Path:
        return self.path / "trials" / trial.strategy / f"seed-{trial.seed}"

    def round(self, trial: Trial, number: int) -> RoundFolder:
        if number == 1 and trial.shares_first_round:
            return RoundFolder(self.path / "first-round" / f"seed-{trial.seed}", 1)
        return RoundFolder(self.trial_path(trial) / f"round-{number:02d}", number)

    def finished_rounds(self) -> Iterator[tuple[Trial, RoundFolder]]:
        """A shared first round comes once for each trial that has been started."""
        rounds = range(1, self.record()["rounds"] + 1)
        for trial in self.trials():
            if self.trial_path(trial).is_dir():
                folders = (self.round(trial, number) for number in rounds)
                yield from ((trial, folder) for folder in folders if folder.finished)

    def lock(self, what: str) -> AbstractContextManager[None]:
        return locked(self.path / ".locks" / what.replace(" ", "-"), what)

    def lock_round(self, folder: RoundFolder) -> AbstractContextManager[None]:
        """Held by whoever writes in a round's folder."""
        return self.lock(" ".join(folder.path.relative_to(self.path).parts))


def is_free(folder: Path) -> bool:
    """Whether there is nothing at this path, or only what a failed start left there."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(".") for path in folder.iterdir())


def _read_timings(folder: Path) -> dict[str, float]:
    path = folder / "timings.json"
    return dict(json.loads(path.read_bytes() or "{}")) if path.exists() else {}


def _record_time(folder: Path, step: str, seconds: float) -> None:
    timings = _read_timings(folder)
    timings[step] = round(timings.get(step, 0) + seconds, 3)
    # A safe write would slow every quick step. A crash can only empty this file.
    make_file(folder / "timings.json").write_text(json.dumps(timings, indent=2))
