"""Old names, until their callers have switched to `answers` and `Ledger.find_identifier`."""

from collections.abc import Iterable

from bical.campaign.answers import _why_unclear as why_held_back
from bical.campaign.answers import visible
from bical.data import privacy
from bical.labelers.rules import RulesLabeler

__all__ = ["find_identifier", "visible", "why_held_back"]


def find_identifier(report: str, known: Iterable[str] = ()) -> str:
    return privacy.find_identifier(report, [k for k in known if k[3:]], RulesLabeler().knows)
