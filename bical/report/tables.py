"""The tables of each strategy at its last round."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from bical.compute.cache import digest
from bical.labelers.given import has_labels_only
from bical.metrics.added import ADDED_METRICS
from bical.metrics.auc import MEAN_AUC, MEAN_PRECISION
from bical.metrics.clinical import MEASURES, finding_metric
from bical.metrics.protocols import PROTOCOLS
from bical.metrics.text import TEXT_METRICS
from bical.report.page import Block, Table, Text
from bical.report.results import Arm, Results
from bical.report.wording import MISSING, metric_heading, number, score_format, with_spread
from bical.strategies.bical import BiCAL

MACRO_AND_MICRO = {
    f"clinical_{mean}_{measure}": metric_heading(f"{mean}_{measure}")
    for mean in ("macro", "micro")
    for measure in MEASURES
}
_OTHER_MEANS = {
    metric: metric_heading(metric).replace("Clinical p", "P")
    for metric in (
        *(f"clinical_report_{measure}" for measure in MEASURES),
        "clinical_five_macro_f1",
        "clinical_five_micro_f1",
    )
}
_AUC_NOTE = (
    "The AUC is of the generator's probabilities, and 0.5 is chance. It needs references with and "
    "without the finding, and the macro AUC is the mean of those that have one."
)


def score_tables(results: Results, protocol: str) -> list[Block]:
    """Clinical, text, added and imported metrics, and any ablation over BiCAL's c."""
    arms = {arm.name: arm for arm in results.arms}
    spread = f"Mean ± standard deviation over seeds. Protocol: {protocol}."
    clinical = (
        f"{spread} Labeler: {results.labeler.name}. Convention: {results.convention(protocol)}."
    )
    further = {metric: results.heading(metric) for metric in results.further}
    added_text = [name for name, metric in ADDED_METRICS.items() if metric.kind == "text"]
    text = {metric: metric_heading(metric) for metric in (*TEXT_METRICS, *added_text)}
    main = MACRO_AND_MICRO | {MEAN_AUC: "Macro AUC", MEAN_PRECISION: "Average precision"}
    wanted = [
        ("clinical", "Clinical metrics", arms, main, clinical),
        ("text", "Text metrics", arms, text, spread),
        ("clinical-other", "Other clinical means", arms, _OTHER_MEANS, clinical),
    ]
    if others := {metric: name for metric, name in further.items() if metric not in text}:
        wanted.append(("added", "Added and imported metrics", arms, others, spread))
    for place, family in enumerate(_ablations(results), 1):
        name, title = "ablation" if place == 1 else f"ablation-{place}", "BiCAL's contrastive ratio"
        wanted.append((name, title, family, MACRO_AND_MICRO | further, clinical))
    return [
        Table(f"{name}-{protocol}", title, *last_round(rows, headings, protocol), note)
        for name, title, rows, headings, note in wanted
        if name != "text" or not has_labels_only(results.labeler)
    ]


def finding_tables(results: Results, protocol: str) -> list[Block]:
    """F1, precision, recall and any AUC of each finding."""
    findings = list(results.labeler.findings)
    means = {arm.name: arm.last_scores(protocol).mean() for arm in results.arms}
    support = next(iter(means.values()))[[finding_metric(f, "support") for f in findings]]
    rows = pd.DataFrame({"Observation": findings, "Support": support.to_numpy(int)})
    shown = pd.DataFrame({"Finding": findings, "Support": rows["Support"].map("{:,}".format)})
    note = (
        "Mean over seeds. Support is the number of references with the finding. "
        f"Protocol: {protocol}. Convention: {results.convention(protocol)}."
    )
    tables: list[Block] = []
    if absent := int((support == 0).sum()):
        effect = (
            "Their recall counts as 1, which lifts the macro means."
            if PROTOCOLS[protocol].empty
            else f"They count as 0, so no macro mean can pass {number(1 - absent / len(findings))}."
        )
        tables.append(
            Text(f"Findings that no reference has: {absent} of {len(findings)}. {effect}")
        )
    measures = ["f1", "precision", "recall", "auc", "average_precision"]
    for measure in measures[3:] + measures[:3] if has_labels_only(results.labeler) else measures:
        metrics = [finding_metric(finding, measure) for finding in findings]
        values = pd.DataFrame(means).reindex(metrics).reset_index(drop=True)
        if values.isna().all(axis=None):  # Only some generators give the probabilities for an AUC.
            continue
        tables.append(
            Table(
                f"observation-{measure}-{protocol}",
                f"{metric_heading(measure)} of each finding",
                shown.join(values.map(number)),
                rows.join(values),
                f"{note} {_AUC_NOTE}" if measure == "auc" else note,
                shades=values,
            )
        )
    return tables


def last_round(
    arms: Mapping[str, Arm], headings: Mapping[str, str], protocol: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each arm's means and standard deviations over seeds, as text and as numbers.

    `headings` names the metrics. One that no arm has is left out.
    """
    shown, data = [], []
    for label, arm in arms.items():
        scores, labels = arm.last_scores(protocol), arm.last_rounds[0].n_labelled
        shown.append({"Strategy": label, "Labels": f"{labels:,}", "Seeds": str(len(scores))})
        data.append({"strategy": label, "n_labelled": labels, "seeds": len(scores)})
        for metric in filter(scores.columns.__contains__, headings):
            mean, spread = scores[metric].mean(), scores[metric].std()
            shown[-1][headings[metric]] = with_spread(mean, spread, score_format(metric))
            data[-1] |= {metric: mean, f"{metric}_sd": spread}
    columns = ["Strategy", "Labels", "Seeds", *headings.values()]
    return pd.DataFrame(shown).filter(columns).fillna(MISSING), pd.DataFrame(data)


def _ablations(results: Results) -> list[dict[str, Arm]]:
    """Groups of BiCALs that differ only in c, each in the order of c."""
    families = defaultdict(list)
    for arm in results.arms:
        if arm.kind == "bical":
            parameters = asdict(BiCAL()) | arm.parameters
            c, encoders = parameters.pop("c"), arm.run.record()["settings"]["encoders"]
            families[digest(arm.setup, encoders, parameters)].append((c, arm))
    return [
        {f"c = {c:g} ({arm.name})": arm for c, arm in sorted(family, key=lambda pair: pair[0])}
        for family in families.values()
        if len({c for c, _ in family}) > 1
    ]
