"""learnt.md: what a model learnt, written for the people who will use its drafts."""

from collections.abc import Mapping, Sequence

from bical.generator.composed.drafting import ANYTHING_ELSE
from bical.generator.composed.thresholds import NEVER, Thresholds


def summary(labelled: int, thresholds: Mapping[str, Thresholds], misread: Sequence[str]) -> str:
    """`misread` has the findings that the labeler does not read back from their sentences."""
    lines = [
        f"# What the model learnt from {labelled:,} reports",
        "",
        "Each labelled study was predicted by a model that had not seen its report, and the counts",
        "below are of those predictions. A finding that is never denied is listed beside a draft",
        "as not assessed. A normal impression needs every row to be denied.",
        "",
        "| Finding | Cases | Suggested from | Stated from | Right when stated | Denied below "
        "| Cases denied |",
        "|---|---|---|---|---|---|---|",
    ]
    for name, own in thresholds.items():
        cells = [
            "Any abnormality" if name == ANYTHING_ELSE else name.replace("|", r"\|"),
            f"{own.positives:,}",
            "never" if own.suggest_from == NEVER else f"{own.suggest_from:.0%}",
            "never" if own.state_from == NEVER else f"{own.state_from:.0%}",
            f"{own.stated_rightly:,} of {own.stated:,}" if own.stated else "",
            f"{own.deny_below:.1%}" if own.deny_below else "never",
            f"{own.denied_wrongly:,}" if own.deny_below else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    if misread:
        lines += [
            "",
            f"The labeler does not read these back from their sentences: {', '.join(misread)}.",
            "Give them sentences of your own in `composed.template`.",
        ]
    lines += ["", "To change the wording, copy wording.yaml, edit it and set `composed.template`."]
    return "\n".join(lines) + "\n"
