"""What signed reports say about the reading: agreement, wrong suggestions, and minutes a report."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import stats

from bical.campaign.ledger import LEAD
from bical.campaign.room.state import Readings
from bical.campaign.room.text import Text
from bical.data.findings import NO_FINDING
from bical.labelers import Labeler, label_reports

FEWEST_REPORTS = 10
"""Minutes with and without a draft are compared once each group has this many reports."""

_CLAUSE_END = re.compile(r"[,;]|\b(?:and|with|but|while)\b", re.IGNORECASE)
_SIDES = {
    "left": re.compile(r"\b(?:left|lt|l[ul]l|lingul\w+|bilateral\w*|bibas\w+|both)\b", re.I),
    "right": re.compile(r"\b(?:right|rt|r[uml]l|bilateral\w*|bibas\w+|both)\b", re.I),
}


@dataclass(frozen=True)
class Comparison:
    study: str
    readers: list[str]
    differences: list[str]
    """The findings that the readers differ in, and "Unusable" if only some of them say that."""
    settled: bool


@lru_cache(maxsize=20_000)
def read_findings(labeler: Labeler, report: str) -> dict[str, frozenset[str]]:
    """Return the findings that a report states or suspects, each with the sides that it gives.

    No Finding is among them only if the report is safe to call normal.
    """
    sentences = [_CLAUSE_END.split(sentence) for sentence in Text.of(report).sentences]
    texts = [report, *(clause for clauses in sentences for clause in clauses)]
    labels = label_reports(labeler, texts, strict=True)
    is_found = labels.isin([1, -1]).to_numpy()
    found = {text: set(labels.columns[row]) for text, row in zip(texts, is_found, strict=True)}
    unnamed = set(np.array(texts)[labels.drop(columns=NO_FINDING).isna().all(axis="columns")])
    sides = {name: frozenset[str]() for name in found[report]}
    for clauses in sentences:
        for clause in clauses:
            # A side can be in another clause: "effusion, right", "left and right effusions".
            others = [
                c for c in clauses if c in unnamed and (len(c.split()) < 3 or not _sides(clause))
            ]
            for name in found[clause] & sides.keys() - {NO_FINDING}:
                sides[name] |= _sides(" ".join([clause, *others]))
    return sides


def compare(readings: Readings, labeler: Labeler) -> list[Comparison]:
    """Compare every study that has several answers. Those that wait to be settled come first."""
    compared = []
    for study, own in readings.opinions.items():
        if len(own) < 2:
            continue
        reports = [read_findings(labeler, a.report) for a in own.values() if not a.unusable]
        differences = []
        for name in sorted(set().union(*reports) - {NO_FINDING}):
            if not all(name in report for report in reports):
                differences.append(name)
            elif len({report[name] for report in reports if report[name]}) > 1:
                differences.append(f"{name} (side)")
        if not differences and len({NO_FINDING in report for report in reports}) > 1:
            differences.append("Whether it is normal")
        if 0 < len(reports) < len(own):
            differences.append("Unusable")
        compared.append(Comparison(study, list(own), differences, study in readings.settled))
    return sorted(compared, key=lambda one: (one.settled, not one.differences))


def agreement_table(readings: Readings, labeler: Labeler) -> pd.DataFrame:
    """Return `count_agreement` by finding, for the first two readers of each study that has two."""
    pairs = []
    for own in readings.opinions.values():
        reports = [a.report for a in own.values() if not a.unusable and a.reader != LEAD]
        if len(reports) > 1:
            pairs.append([read_findings(labeler, report) for report in reports[:2]])
    if not pairs:
        return pd.DataFrame()
    names = list(dict.fromkeys([*labeler.findings, NO_FINDING]))
    first, second = (np.array([[n in pair[i] for n in names] for pair in pairs]) for i in (0, 1))
    other_side = [[bool(a.get(n) and b.get(n) and a[n] != b[n]) for n in names] for a, b in pairs]
    return count_agreement(first, second, np.array(other_side)).set_axis(names)


def count_agreement(first: np.ndarray, second: np.ndarray, other_side: np.ndarray) -> pd.DataFrame:
    """Compare two readers, given three (studies, findings) arrays of booleans.

    A finding's row has the counts both, other_side, first, second and neither, the share `agreed`,
    and Cohen's `kappa`, which is NaN if both readers always say the same one thing. A finding that
    they put on different sides counts as a disagreement.
    """
    cells = {
        "both": first & second & ~other_side,
        "other_side": other_side,
        "first": first & ~second,
        "second": ~first & second,
        "neither": ~first & ~second,
    }
    table = pd.DataFrame({name: studies.sum(axis=0) for name, studies in cells.items()})
    agreed, p, q = (table["both"] + table["neither"]) / len(first), first.mean(0), second.mean(0)
    by_chance = p * q + (1 - p) * (1 - q)
    kappa = (agreed - by_chance) / (1 - by_chance)
    return table.assign(agreed=agreed, kappa=kappa.where(by_chance < 1))


def suggestion_table(readings: Readings, labeler: Labeler) -> dict[str, Counter[str]]:
    """Count what readers did with the model's "suggested" findings, and with its "stated" ones.

    A finding is `taken` if the signed report has it, and for a suggestion only if the reader
    accepted it. It is `checked` if the lead has settled the study or another reader has reported it
    with no draft, and `wrong` if that report lacks it.
    """
    table = {"suggested": Counter[str](), "stated": Counter[str]()}
    for (reader, study), reading in readings.signed.items():
        how = reading.signing
        if reading.answer.unusable or not (how.suggested or how.stated):
            continue
        kept = read_findings(labeler, reading.answer.report).keys() & {*how.accepted, *how.stated}
        check = _independent_report(readings, reader, study)
        for kind, findings in (("suggested", how.suggested), ("stated", how.stated)):
            taken = kept & set(findings)
            table[kind].update(shown=len(findings), taken=len(taken))
            if check:
                wrong = taken - read_findings(labeler, check).keys()
                table[kind].update(checked=len(taken), wrong=len(wrong))
    return table


def report_times(readings: Readings) -> pd.DataFrame:
    """Return a row for each signed report: reader, drafted, randomised and minutes."""
    rows = [
        (reader, how.prefill == "draft", how.randomised, how.seconds / 60)
        for (reader, _), reading in readings.signed.items()
        if not reading.answer.unusable and (how := reading.signing)
    ]
    types = {"reader": str, "drafted": bool, "randomised": bool, "minutes": float}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def timing_table(times: pd.DataFrame) -> pd.DataFrame:
    """Return the count, median and mean of the minutes in each group that has a report."""
    drafted, randomised = times["drafted"], times["randomised"]
    groups = {"With a draft": drafted, "Without a draft": ~drafted}
    if randomised.any():
        groups["With a draft, by chance"] = randomised & drafted
        groups["Without a draft, by chance"] = randomised & ~drafted
    rows = {
        name: times.loc[which, "minutes"].agg(["count", "median", "mean"])
        for name, which in groups.items()
        if which.any()
    }
    return pd.DataFrame(rows).T


def do_drafts_save_time(times: pd.DataFrame) -> str:
    """Answer from the studies whose drafts were given by chance, with Welch's 95% interval.

    Other studies differ in more than their drafts: they came earlier, or are test studies.
    """
    fair = times[times["randomised"]]
    without, drafted = (fair.loc[fair["drafted"] == flag, "minutes"] for flag in (False, True))
    if min(len(without), len(drafted)) < FEWEST_REPORTS:
        return (
            f"Whether drafts save time cannot be told yet. That takes {FEWEST_REPORTS} reports "
            "with a draft and as many without, while drafts go to a random half. So far there are "
            f"{len(drafted):,} and {len(without):,}."
        )
    saved = without.mean() - drafted.mean()
    test = stats.ttest_ind(without, drafted, equal_var=False)
    low, high = np.nan_to_num(test.confidence_interval(), nan=saved)
    verdict = "Drafts save time" if low > 0 else "Drafts cost time"
    return (
        f"{'There is no clear difference' if low <= 0 <= high else verdict}. Where chance decided, "
        f"a draft saved {saved:.2f} minutes a report on average (95% interval {low:.2f} to "
        f"{high:.2f})."
    )


def _sides(text: str) -> frozenset[str]:
    return frozenset(side for side, words in _SIDES.items() if words.search(text))


def _independent_report(readings: Readings, reader: str, study: str) -> str:
    if study in readings.settled:
        return readings.ledger.answers[study].report
    for name, answer in readings.opinions.get(study, {}).items():
        signed = readings.signed.get((name, study))
        if (
            name != reader
            and not answer.unusable
            and not (signed and signed.signing.prefill == "draft")
        ):
            return answer.report
    return ""
