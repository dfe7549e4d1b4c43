"""Each strategy against the baseline, which is usually random selection, in plain words."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from bical.errors import BicalError
from bical.evaluation.comparisons import Comparison, Curves, compare, holm
from bical.evaluation.intervals import ALPHA
from bical.metrics.added import ADDED_SCORES
from bical.report.page import Table
from bical.report.results import Arm, Results, Round
from bical.report.wording import (
    MISSING,
    count,
    listed,
    metric_title,
    p_value,
    signed,
    with_interval,
)
from bical.store import RoundFolder

_UNMEASURED = "Nothing could be measured"


@dataclass(frozen=True)
class Verdict:
    arm: Arm
    baseline: str
    outcome: str
    """better, worse, no clear difference or no verdict."""
    reason: str
    comparison: Comparison | None
    adjusted_p: float

    @property
    def tone(self) -> str:
        return {"better": "good", "worse": "bad"}.get(self.outcome, "plain")

    @property
    def heading(self) -> str:
        if self.outcome == "no verdict":
            return f"{self.arm.name}: no verdict."
        word = "from" if self.outcome == "no clear difference" else "than"
        return f"{self.arm.name}: {self.outcome} {word} {self.baseline}."

    def __str__(self) -> str:
        return f"{self.heading} {self.reason}"


def judge(results: Results, metric: str) -> list[Verdict]:
    """Compare each strategy with the baseline, allowing for their number. The best comes first."""
    resampled: dict[RoundFolder, np.ndarray] = {}

    def curves(arm: Arm) -> Curves:
        for round_ in arm.rounds:
            if round_.folder not in resampled and metric in round_.scores[results.protocol]:
                resampled[round_.folder] = resample(results, round_, metric)
        return {
            seed: {r.n_labelled: resampled[r.folder] for r in rounds if r.folder in resampled}
            for seed, rounds in arm.trials.items()
        }

    lower_is_better = results.wants_lower(metric)
    comparisons: dict[Arm, Comparison | None] = {}
    for arm in results.planned:
        if not arm.is_baseline and not arm.is_ceiling:
            baseline = results.baseline(arm)
            shared = {round_.n_labelled for round_ in arm.rounds if round_.shared}
            comparisons[arm] = compare(
                curves(arm), curves(baseline) if baseline else {}, shared, lower_is_better
            )
    unmeasured = [arm for arm, found in comparisons.items() if found and _is_exactly_zero(found)]
    comparisons |= dict.fromkeys(unmeasured)
    adjusted = holm([found.area.p if found else np.nan for found in comparisons.values()])
    tests = int(np.isfinite(adjusted).sum())
    verdicts = []
    for (arm, comparison), p in zip(comparisons.items(), adjusted, strict=True):
        if arm in unmeasured:
            outcome, reason = "no verdict", _why_unmeasured(results, arm, metric)
        elif comparison is None:
            outcome, reason = "no verdict", _why_not(results, arm)
        else:
            outcome = _outcome(comparison.area.mean, p, lower_is_better)
            reason = _describe(comparison, arm, metric, p, tests)
            reason += " Lower is better." if lower_is_better else ""
        verdicts.append(Verdict(arm, results.settings.baseline, outcome, reason, comparison, p))
    sign = 1 if lower_is_better else -1
    return sorted(verdicts, key=lambda v: sign * v.comparison.area.mean if v.comparison else np.inf)


def overall(verdicts: Sequence[Verdict], results: Results) -> str:
    """One sentence that sums up the verdicts."""
    baseline, metric = results.settings.baseline, metric_title(results.settings.endpoint)
    if not verdicts:
        return f"No verdict: there is no strategy here to compare with {baseline}."
    if all(verdict.reason.startswith(_UNMEASURED) for verdict in verdicts):
        return f"{_UNMEASURED}: every strategy has the same {metric} as {baseline} in every round."
    if all(verdict.outcome == "no verdict" for verdict in verdicts):
        return f"No verdict: no strategy can be compared with {baseline} yet."
    better, worse = ([v.arm.name for v in verdicts if v.outcome == o] for o in ("better", "worse"))
    gain = f"{listed(better)} did better" if better else "no strategy did clearly better"
    loss = f", and {listed(worse)} did worse" if worse else ""
    return f"In {metric}, {gain} than {baseline}{loss}."


def comparison_table(verdicts: Sequence[Verdict], metric: str, name: str, title: str) -> Table:
    compared = [(verdict, verdict.comparison) for verdict in verdicts if verdict.comparison]
    shown = pd.DataFrame(
        {
            "Strategy": verdict.arm.name,
            "Seeds": str(len(found.seeds)),
            "Rounds": str(len(found.budgets)),
            "Over the curve": with_interval(astuple(found.area)[:3], signed),
            "Holm's p": p_value(verdict.adjusted_p),
            "At the last round": with_interval(astuple(found.last)[:3], signed),
            "Labels to match": labels_to_match(found),
        }
        for verdict, found in compared
    )
    data = pd.DataFrame(comparison_row(verdict, metric) for verdict, _ in compared)
    reached = sorted({found.baseline_labels_to_match for _, found in compared})
    own = listed([f"{n:,}" for n in reached] or [MISSING])
    baseline = verdicts[0].baseline
    note = (
        f"Strategy minus {baseline} in {metric_title(metric)}, with 95% intervals. Labels to "
        f"match: where the mean curve first reaches {baseline}'s last score, with the range that "
        f"the seeds and patients leave open. The baseline's own curve gets there at {own}."
    )
    return Table(name, title, shown, data, note)


def comparison_row(verdict: Verdict, metric: str) -> dict[str, object]:
    """The numbers behind a verdict. It is empty if there was nothing to compare."""
    if (found := verdict.comparison) is None:
        return {}
    return {
        "strategy": verdict.arm.name,
        "metric": metric,
        "seeds": len(found.seeds),
        "rounds": len(found.budgets),
        "n_labelled": found.budgets[-1],
        **{f"area_{key}": value for key, value in vars(found.area).items()},
        "area_holm_p": verdict.adjusted_p,
        **{f"last_{key}": value for key, value in vars(found.last).items()},
        "labels_to_match": found.labels_to_match,
        "labels_to_match_low": found.labels_interval[0],
        "labels_to_match_high": found.labels_interval[1],
        "random_labels_to_match": found.baseline_labels_to_match,
    }


def labels_to_match(found: Comparison) -> str:
    needed = f"{found.labels_to_match:,}" if found.labels_to_match else "not reached"
    if len(found.seeds) == 1:
        return needed
    low, high = (f"{n:,}" if n else f"over {found.budgets[-1]:,}" for n in found.labels_interval)
    return f"{needed} ({low})" if low == high else f"{needed} ({low} to {high})"


def resample(results: Results, round_: Round, metric: str) -> np.ndarray:
    """Return a round's score, followed by its value in each bootstrap sample of patients."""
    weights = results.weights(round_)
    if "." in metric:
        path = round_.folder.outside_scores(metric.partition(".")[0])
    elif metric in ADDED_SCORES:
        path = round_.folder.text_tally(results.protocol)
    else:
        convention, tally = results.convention(results.protocol), results.tally(round_)
        # The usual endpoints are among the first, which spares resampling every finding's AUC.
        for score in (tally.clinical, tally.resampled):
            if (values := score(convention, weights).get(metric)) is not None:
                return values
        raise BicalError(f"{metric} describes a round, and cannot be compared over patients.")
    studies = pd.read_parquet(path, columns=["id", metric]).set_index("id")
    return weights @ studies.loc[round_.scored, metric].to_numpy() / weights.sum(axis=1)


def _outcome(mean: float, p: float, lower_is_better: bool) -> str:
    if np.isnan(p):
        return "no verdict"
    if p >= ALPHA:
        return "no clear difference"
    return "better" if (mean < 0) == lower_is_better else "worse"


def _why_not(results: Results, arm: Arm) -> str:
    if not arm.trials:
        return "It has finished no round."
    name = results.settings.baseline
    if results.baseline(arm) is None:
        return f"There is no {name} baseline with the same settings to compare it with."
    return f"It and {name} have no scored round in common after the first batch that they share."


def _is_exactly_zero(comparison: Comparison) -> bool:
    """With one seed the interval is NaN, which is not above zero either."""
    return comparison.area.mean == comparison.last.mean == 0 and not comparison.area.high > 0


def _why_unmeasured(results: Results, arm: Arm, metric: str) -> str:
    if all(r.scores[results.protocol]["distinct_outputs"] == 1 for r in arm.rounds):
        cause = "each of its models wrote the same report for every study"
    else:
        cause = f"its {metric_title(metric)} equals {results.settings.baseline}'s in every round"
    return f"{_UNMEASURED}: {cause}. More labels may tell them apart."


def _describe(comparison: Comparison, arm: Arm, metric: str, p: float, tests: int) -> str:
    area, seeds, budgets = comparison.area, comparison.seeds, comparison.budgets
    where = f"Averaged from {budgets[0]:,} to" if len(budgets) > 1 else "At"
    text = (
        f"{where} {budgets[-1]:,} labels, it differs by {signed(area.mean)} in "
        f"{metric_title(metric)}"
    )
    if len(seeds) == 1:
        text += ". One seed cannot tell that from chance: run three or more."
    else:
        text += f" (95% interval {signed(area.low)} to {signed(area.high)}; {len(seeds)} seeds)."
    if area.p < ALPHA <= p:
        text += f" With {tests} strategies compared, that could still be chance."
    if len(seeds) < len(arm.planned) or len(budgets) < max(arm.planned.values()):
        text += (
            f" This uses the {count(len(budgets), 'round')} of {count(len(seeds), 'seed')} "
            "that both sides have."
        )
    return text
