"""A run's results as pandas tables and matplotlib figures, for notebooks and scripts."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bical.compute.files import atomic
from bical.config.resolve import Overrides, override_texts
from bical.config.stored import scoring_settings
from bical.errors import BicalError
from bical.experiment.scoring import added_metrics, is_scored, read_pairs, rescore
from bical.labelers import load_labeler
from bical.metrics.added import ADDED_SCORES, read_metrics
from bical.report import page, paper
from bical.report.results import Results, Round, check_mergeable, gather, reading
from bical.report.verdicts import comparison_row, judge
from bical.store import RunFolder

_PICTURES = (".pdf", ".png", ".svg")


def open_run(
    path: str | Path,
    *others: str | Path,
    labeler: str | None = None,
    protocol: str | None = None,
    metrics: str | Iterable[str] = (),
    settings: Overrides = (),
) -> "Run":
    """Read what a run has finished, with any `others` on the same data, as `bical report` does.

    Another `labeler` or `protocol`, or `metrics` to add, are first scored and stored in the run.
    `settings` are changes to report.* and labeler.*: a dict, or texts as for `--set`.
    """
    added = read_metrics(metrics)
    opened = [RunFolder.open(Path(each)) for each in (path, *others)]
    runs = list({run.path.resolve(): run for run in opened}.values())
    chosen = scoring_settings(
        runs[0], override_texts(settings), labeler, [protocol] if protocol else []
    )
    reader, protocols = load_labeler(chosen.labeler), chosen.scoring.protocols[:1]
    added = read_metrics([*added, *added_metrics(chosen)])
    with reading(runs):
        check_mergeable(runs)
        for run in runs:
            try:
                rescore(run, reader, protocols, added)
            except OSError as error:
                # A folder that cannot be written to still opens, if it has the scores.
                rounds = (folder for _, folder in run.finished_rounds())
                if not run.metrics.exists() or not all(
                    is_scored(folder, reader, protocols, added) for folder in rounds
                ):
                    raise BicalError(
                        f"{run.path} lacks these scores, and they cannot be written there: "
                        f"{error.strerror}. Open a copy of the folder."
                    ) from error
        return Run(gather(runs, chosen.report, reader, protocols))


class Run:
    """The rounds that were finished when the run was opened.

    `metrics`, `picks` and `generations` begin with the columns strategy, seed, round and
    n_labelled. A first round that the strategies share is there once for each of them.
    """

    def __init__(self, results: Results) -> None:
        self._results = results

    def __repr__(self) -> str:
        strategies = ", ".join(arm.name for arm in self._results.arms)
        return f"<Run {self.path}: {strategies}>"

    @property
    def path(self) -> Path:
        return self._results.runs[0].path

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each round of each trial, and a column for each metric."""
        return self._by_round(lambda round_: pd.DataFrame([round_.scores[self._results.protocol]]))

    @cached_property
    def picks(self) -> pd.DataFrame:
        """A row for each study that was picked: id, score, tie and the strategy's own columns."""
        return self._by_round(lambda round_: pd.read_parquet(round_.folder.selection))

    @cached_property
    def generations(self) -> pd.DataFrame:
        """A row for each scored study in each round: id, reference, generated and the generator's
        own columns. It holds the data set's reports."""

        def read(round_: Round) -> pd.DataFrame:
            rest = pd.read_parquet(round_.folder.generations).drop(columns=["id", "generated"])
            return read_pairs(round_.run, round_.folder).join(rest)

        return self._by_round(read)

    def compare(self, metric: str | None = None, baseline: str | None = None) -> pd.DataFrame:
        """The report's verdicts, a row for each strategy, the best first.

        `metric` and `baseline` default to the run's. The columns area_* are the strategy minus the
        baseline over the whole curve, which decides the verdict, and last_* at the last round.
        """
        results, metric = self._results, self._metric(metric)
        with reading(results.runs):
            if baseline is not None:
                report = results.settings.model_copy(update={"baseline": baseline})
                report.check_baseline(n for run in results.runs for n in run.record()["strategies"])
                results = gather(results.runs, report, results.labeler, results.protocols)
            verdicts = judge(results, metric)
        rows = [
            {"strategy": verdict.arm.name, "baseline": verdict.baseline, "metric": metric}
            | {"verdict": verdict.outcome}
            | comparison_row(verdict, metric)
            | {"reason": verdict.reason}
            for verdict in verdicts
        ]
        table = pd.DataFrame(rows, columns=None if rows else ["strategy", "verdict"])
        return table.rename(columns={"random_labels_to_match": "baseline_labels_to_match"})

    def plot(self, metric: str | None = None, out: str | Path | None = None) -> Figure:
        """Every strategy's learning curve, in one figure that is as wide as a paper's column.

        `metric` defaults to the run's endpoint. `out` is a .pdf, .png or .svg file to write.
        """
        figure = paper.main_figure(self._results, self._metric(metric))
        if out is not None:
            with _writing(out, _PICTURES) as path:
                if path.suffix.lower() == ".pdf":
                    path.write_bytes(page.pdf(figure))
                else:
                    figure.savefig(path, dpi=300)
        return figure

    def table(self, metrics: str | Iterable[str] = ()) -> pd.DataFrame:
        """Each strategy's mean and standard deviation over seeds, at its last round.

        Unless `metrics` are named: the usual ones, and all that were added or imported.
        """
        return self._main_table(metrics).data

    def latex(self, metrics: str | Iterable[str] = (), out: str | Path | None = None) -> str:
        """`table` as LaTeX with the best in bold, for the packages booktabs and graphicx.

        `out` is a .tex file to write.
        """
        text = page.latex(self._main_table(metrics))
        if out is not None:
            with _writing(out, [".tex"]) as path:
                path.write_text(text, encoding="utf-8")
        return text

    def _main_table(self, metrics: str | Iterable[str]) -> page.Table:
        names = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics
        return paper.main_table(self._results, list(dict.fromkeys(map(self._metric, names))))

    def _metric(self, name: str | None) -> str:
        name = self._results.settings.endpoint if name is None else name
        if self._results.has(name):
            return name
        if name in ADDED_SCORES:
            cure = f"Add it with open_run(path, metrics={ADDED_SCORES[name]!r})."
        elif close := difflib.get_close_matches(str(name).lower(), self.metrics.columns[4:], n=1):
            cure = f"Did you mean {close[0]}?"
        else:
            cure = "The columns of `metrics` are those that it has."
        raise BicalError(f"The run has no scores for {name}. {cure}")

    def _by_round(self, read: Callable[[Round], pd.DataFrame]) -> pd.DataFrame:
        parts = []
        with reading(self._results.runs):
            for arm in self._results.arms:
                for seed, rounds in sorted(arm.trials.items()):
                    for round_ in rounds:
                        place = {"strategy": arm.name, "seed": seed, "round": round_.folder.number}
                        place["n_labelled"] = round_.n_labelled
                        own = read(round_).drop(columns=list(place), errors="ignore")
                        parts.append(pd.DataFrame(place, index=own.index).join(own))
        return pd.concat(parts, ignore_index=True)


@contextmanager
def _writing(out: str | Path, suffixes: Sequence[str]) -> Iterator[Path]:
    target = Path(out).expanduser()
    if target.suffix.lower() not in suffixes:
        raise BicalError(f"Give `out` a file that ends in {' or '.join(suffixes)}, not {target}.")
    try:
        with atomic(target) as path:
            yield path
    except OSError as error:
        raise BicalError(f"Cannot write {target}: {error.strerror}.") from error
