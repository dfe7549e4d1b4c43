"""Timing two ways of doing one job, in turns."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import torch


@dataclass(frozen=True)
class Comparison:
    work: str
    ours: list[float]
    baseline: list[float]
    agreement: str

    @property
    def ratio(self) -> float:
        return median(self.baseline) / median(self.ours)

    def __str__(self) -> str:
        ours, theirs = (
            f"{median(side):.2f} s ({min(side):.2f} to {max(side):.2f})"
            for side in (self.ours, self.baseline)
        )
        return (
            f"{self.ratio:.2f}×\n  {self.work}\n  ours {ours}, baseline {theirs}, over "
            f"{len(self.ours)} turn(s)\n  {self.agreement}"
        )


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def in_turns(
    work: str,
    ours: Callable[[], Any],
    baseline: Callable[[], Any],
    agree: Callable[[Any, Any], str],
    turns: int,
) -> Comparison:
    """`agree` describes how the two results match, or stops the benchmark."""
    times: dict[Callable[[], Any], list[float]] = {ours: [], baseline: []}
    for turn in range(turns):
        results = {}
        for job in (baseline, ours) if turn % 2 else (ours, baseline):
            seconds, results[job] = timed(job)
            times[job].append(seconds)
        agreement = agree(results[ours], results[baseline])
        print(f"{work}: {times[ours][-1]:.1f} s, {times[baseline][-1]:.1f} s", file=sys.stderr)
    return Comparison(work, times[ours], times[baseline], agreement)


def require(condition: bool, what: str) -> str:
    if not condition:
        sys.exit(f"The two sides disagree: {what}")
    return what
