"""How the report names metrics and writes numbers."""

import math
import re
from collections.abc import Callable, Iterable

from bical.metrics.added import ADDED_METRICS, ADDED_SCORES

MISSING = "–"


def metric_title(metric: str) -> str:
    """`clinical_macro_f1` as "clinical macro F1". An imported metric keeps its name."""
    if "." in metric:
        return metric
    if metric in ADDED_SCORES:
        title, variant = ADDED_METRICS[ADDED_SCORES[metric]].title, metric.partition("_")[2]
        return f"{title}, {variant}" if variant else title
    if metric.startswith(("bleu_", "rouge_")):
        return metric.upper().replace("_", "-")
    title = metric.removeprefix("finding_").replace("_", " ")
    title = title.replace("clinical five", "five-finding").replace(" report ", " per-report ")
    return re.sub(r"\b(f1|auc)$", lambda measure: measure[0].upper(), title)


def metric_heading(metric: str) -> str:
    title = metric_title(metric)
    return title if "." in metric else title[0].upper() + title[1:]


def heading(column: str) -> str:
    """`needs_review` as "Needs review"."""
    return re.sub("[_-]", " ", column).capitalize()


def number(value: float, form: str = ".3f") -> str:
    return MISSING if math.isnan(value) else format(value, form).replace("-", "−")


def score_format(metric: str) -> str:
    """Counts have one decimal, and other scores have three."""
    return ".1f" if metric.endswith(("word_edits", "distinct_outputs")) else ".3f"


def score_text(value: float, metric: str) -> str:
    return number(value, score_format(metric))


def signed(value: float) -> str:
    """Write a difference with its sign, and with a fourth decimal if three would show zero."""
    return number(value, "+.4f" if 0 < abs(value) < 0.0005 else "+.3f")


def with_spread(mean: float, spread: float, form: str = ".3f") -> str:
    if math.isnan(spread):
        return number(mean, form)
    return f"{number(mean, form)} ± {number(spread, form)}"


def with_interval(estimate: Iterable[float], write: Callable[[float], str] = number) -> str:
    """Write a value, and after it in brackets the two ends of its interval, if it has them."""
    value, low, high = map(write, estimate)
    if value == MISSING:
        return value
    ends = MISSING if low == MISSING else f"{low.removesuffix('%')} to {high.removesuffix('%')}"
    return f"{value} ({ends})"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p)


def row_title(row: int, name: str) -> str:
    return f"Row {row} (id {name})" if name else f"Row {row}"


def count(n: int, one: str, many: str = "") -> str:
    return f"{n:,} {one if n == 1 else many or one + 's'}"


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last
