"""`bical score`: the metrics of any table of generated reports."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.label import Labeler, labeler_settings
from flows.cli.options import TABLE_FILE, Encoding, Overrides

app = typer.Typer()


class Protocol(StrEnum):
    WORDS = "words"
    COCO = "coco"
    PAPER = "paper"


class Convention(StrEnum):
    POSITIVE = "positive"
    POSITIVE_OR_UNCERTAIN = "positive-or-uncertain"
    MENTION = "mention"


Metrics = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B",
        help="Metrics to add: cider, and with RadEval bertscore, radgraph, radcliq, ratescore or "
        "green.",
    ),
]


@app.command()
def score(
    table: Annotated[Path, typer.Argument(help=TABLE_FILE)],
    reference: Annotated[str, typer.Option(help="The column of true reports.")] = "reference",
    generated: Annotated[str, typer.Option(help="The column of generated reports.")] = "generated",
    protocol: Annotated[
        Protocol, typer.Option(help="coco is what most papers use; paper is BiCAL's.")
    ] = Protocol.WORDS,
    convention: Annotated[
        Convention | None,
        typer.Option(help="What counts as present. By default positive, or mention under paper."),
    ] = None,
    metrics: Metrics = None,
    labeler: Labeler = None,
    overrides: Overrides = None,
    encoding: Encoding = "utf-8-sig",
    as_json: Annotated[bool, typer.Option("--json", help="Print one flat JSON object.")] = False,
) -> None:
    """Score generated reports against references: BLEU, ROUGE, word edits and clinical F1."""
    import pandas as pd

    from bical.data.io.pairs import read_pair_table
    from bical.evaluation.scores import score_reports
    from bical.evaluation.template import compare_with_template
    from bical.generator.interface import PROBABILITY
    from bical.labelers import load_labeler, warn_if_unfamiliar
    from bical.metrics.added import read_metrics
    from bical.metrics.protocols import convention_of

    added = read_metrics(metrics or [])
    reader = load_labeler(labeler_settings(labeler, overrides))
    probabilities = [PROBABILITY + finding for finding in reader.findings]
    pairs = read_pair_table(table, reference, generated, encoding, probabilities)
    first = [own[0] for own in pairs.references]
    warn_if_unfamiliar(reader, first, f"reports in {reference!r}")
    warn_if_unfamiliar(reader, pairs.generated, f"reports in {generated!r}")

    studies, counted = len(first), convention_of(protocol, convention and convention.value)
    scores = score_reports(
        pairs.references, pairs.generated, reader, protocol, counted, pairs.probabilities, added
    )
    # The table names no patients, so each row counts as one.
    outputs, patients = pd.DataFrame({"generated": pairs.generated}), list(map(str, range(studies)))
    template = compare_with_template(first, outputs, patients, reader)
    basis = {"protocol": protocol.value, "labeler": reader.name, "convention": counted}
    if as_json:
        about = {"studies": studies, **basis, "labeler_version": reader.version}
        edits = {"corrections": template.corrections, "template_corrections": template.real}
        print(json.dumps(about | scores | edits, indent=2, allow_nan=False))
    else:
        named = ", ".join(f"{name} {value}" for name, value in basis.items())
        print(f"{studies:,} reports, {scores['distinct_outputs']:,.0f} distinct outputs; {named}")
        print(_layout(scores, reader.findings))
        outcome = "Better" if template.better else "Not shown to be better"
        print(f"\n{outcome} than the template. {template.reason}")


def _layout(scores: dict[str, float], findings: Sequence[str]) -> str:
    from bical.metrics.added import ADDED_METRICS, ADDED_SCORES
    from bical.metrics.auc import MEAN_AUC
    from bical.metrics.clinical import MEASURES, finding_metric
    from bical.metrics.text import TEXT_METRICS
    from bical.report.wording import metric_heading

    measures = [*MEASURES, "support", *(["auc"] if MEAN_AUC in scores else [])]
    prefixes = {finding: finding_metric(finding, "") for finding in findings} | {"": ""}
    for group, title in (("", ""), ("five_", "five findings, ")):
        for mean, label in (("macro", "macro"), ("micro", "micro"), ("report", "per report")):
            if f"clinical_{group}{mean}_f1" in scores:
                prefixes[f"{title}{label}".capitalize()] = f"clinical_{group}{mean}_"

    def cell(metric: str) -> str:
        form = ",.0f" if metric.endswith("support") else ".4f"
        return format(scores[metric], form) if metric in scores else ""

    width = max(map(len, prefixes))
    added = [
        f"{metric_heading(name)}: {cell(name)}"
        + (" (lower is better)" if ADDED_METRICS[metric].lower_is_better else "")
        for name, metric in ADDED_SCORES.items()
        if name in scores
    ]
    lines = [
        "",
        "".join(f"{metric_heading(name):<9}" for name in TEXT_METRICS),
        "".join(f"{cell(name):<9}" for name in TEXT_METRICS),
        "",
        *added,
        f"Word edits to reach a reference: {scores['word_edits']:.1f}, against "
        f"{scores['template_word_edits']:.1f} from the most typical normal reference.",
        "",
        " " * width + "".join(f"{metric_heading(measure):>11}" for measure in measures),
        *(
            f"{name:<{width}}" + "".join(f"{cell(prefix + measure):>11}" for measure in measures)
            for name, prefix in prefixes.items()
        ),
    ]
    return "\n".join(line.rstrip() for line in lines)
