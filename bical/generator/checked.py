"""Refusing numbers that are not finite, whichever generator gives them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bical.errors import BicalError
from bical.generator.interface import PROBABILITY


def require_finite(values: Any) -> Any:
    """Return the array or table. A NaN is below no threshold and above none, so it would pass."""
    if not np.isfinite(np.asarray(values, float)).all():
        raise BicalError(
            "The model gave a probability or score that is not finite, so nothing that it wrote "
            "is used. Its files may be damaged: restore them or train it again. If it runs in "
            "fp16, set runtime.precision=fp32."
        )
    return values


def _check_reports(table: pd.DataFrame) -> pd.DataFrame:
    # Minus infinity counts too: it is what a beam search makes of NaN.
    require_finite(table.filter(regex=f"^({PROBABILITY}|log_probability$)"))
    return table


def _check_distributions(distributions: Iterable[Any]) -> Iterator[Any]:
    for distribution in distributions:
        require_finite(float(distribution.max()))
        yield distribution


def _check_drafts(drafts: list[Any]) -> list[Any]:
    require_finite([value for draft in drafts for value in draft.probabilities.values()])
    return drafts


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "generate": _check_reports,
    "generate_with_dropout": _check_reports,
    "log_probabilities": _check_distributions,
    "draft": _check_drafts,
    "finding_probabilities": require_finite,
    "embed": require_finite,
    "heat_maps": require_finite,
}


class CheckedGenerator:
    """Has the same methods as the generator that it is given, and checks what they return."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        member = getattr(object.__getattribute__(self, "_generator"), name)
        if check := _CHECKS.get(name):
            return lambda *arguments, **options: check(member(*arguments, **options))
        return member
