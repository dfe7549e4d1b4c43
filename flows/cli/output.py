"""What several commands print."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bical.report import Report


def print_report(report: Report) -> None:
    table = report.summary.to_string(index=False)
    print(table, report.overall, *report.verdicts, report.path, sep="\n\n")


def size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):,.0f} MB"
