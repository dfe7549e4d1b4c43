"""List every study in a range of dates, from a server that may cut its answers short unasked.

An answer is taken as whole if the server has given a longer one. Any other search is asked again in
parts: fewer days, and within one day, times of day and the endings of ids.
"""

import re
import string
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial

from pydicom import Dataset

from bical.pacs.reports import text
from bical.pacs.server import Pacs

Query = dict[str, str]
Split = Callable[[Query, list[Dataset]], list[Query]]
"""Divides a search, given its results so far. It returns no parts if it cannot."""

# The modality is no filter: some servers apply it after their limit, which hides the cut.
_FIELDS = dict.fromkeys(
    (
        *("StudyInstanceUID", "StudyDate", "StudyTime", "AccessionNumber", "PatientID"),
        *("StudyDescription", "ModalitiesInStudy"),
        *("NumberOfStudyRelatedSeries", "NumberOfStudyRelatedInstances"),
    ),
    "",
)
_LOWEST_LIMIT = 5
"""A server is not expected to cut an answer to fewer results than this without saying so."""
_ENDINGS = string.digits + string.ascii_uppercase


class Search:
    def __init__(self, pacs: Pacs) -> None:
        self.pacs = pacs
        self.studies: dict[str, Dataset] = {}
        self.doubtful: list[str] = []
        """The days or accession numbers for which the server may have further studies."""
        self._longest = _LOWEST_LIMIT

    def by_accession(self, number: str) -> bool:
        """Return whether there is a study with exactly this number."""
        rows, cut = self.pacs.find("STUDY", _FIELDS | {"AccessionNumber": number})
        rows = [row for row in rows if text(row, "AccessionNumber").upper() == number.upper()]
        self._keep(rows)
        self.doubtful += [number] if cut else []
        return bool(rows)

    def by_date(self, first: date, last: date) -> None:
        days = f"{first:%Y%m%d}" + ("" if first == last else f"-{last:%Y%m%d}")
        query = _FIELDS | {"StudyDate": days}
        rows, whole = self._ask(query)
        if whole:
            return
        if first < last:
            middle = first + (last - first) // 2
            self.by_date(first, middle)
            self.by_date(middle + timedelta(1), last)
            return
        # Both are asked, as a study with no time, or with an odd id, can escape one of them.
        splits: list[Split] = [_by_time, partial(_by_ending, "PatientID")]
        found = [self._in_parts(query, rows, split) for split in splits]
        if not any(found) and not self._in_parts(
            query, rows, partial(_by_ending, "AccessionNumber")
        ):
            self.doubtful.append(str(first))

    def _ask(self, query: Query) -> tuple[list[Dataset], bool]:
        rows, cut = self.pacs.find("STUDY", query)
        self._longest = max(self._longest, len(rows))
        first, last = query["StudyDate"][:8], query["StudyDate"][-8:]
        # A study with no date matches every range.
        self._keep(
            [row for row in rows if first <= text(row, "StudyDate").replace(".", "") <= last]
        )
        return rows, not cut and len(rows) < self._longest

    def _keep(self, rows: list[Dataset]) -> None:
        self.studies |= {text(row, "StudyInstanceUID"): row for row in rows}

    def _in_parts(self, query: Query, rows: list[Dataset], split: Split) -> set[str] | None:
        """Return the UIDs in all parts, or None if a part is cut or they miss any of `rows`."""
        parts, found, failed = split(query, rows), set(), False
        for part in parts:
            some, whole = self._ask(part)
            uids = _uids(some) if whole else self._in_parts(part, some, split)
            found |= uids or set()
            failed |= uids is None
        return found if parts and not failed and _uids(rows) <= found else None


def _uids(rows: list[Dataset]) -> set[str]:
    return {text(row, "StudyInstanceUID") for row in rows}


def _by_time(query: Query, rows: list[Dataset]) -> list[Query]:
    """The halves share their bound, so no time lies between them however it is written."""
    start, _, end = query["StudyTime"].partition("-")
    stated = [text(row, "StudyTime").replace(":", "") for row in rows]
    times = sorted({time[:6].ljust(6, "0") for time in stated if time[:2].isdigit()})
    inside = [time for time in times if start < time < (end or "24")]
    if len(times) < 2 or not inside:
        return []
    middle = inside[len(inside) // 2]
    return [query | {"StudyTime": span} for span in (f"{start}-{middle}", f"{middle}-{end}")]


def _by_ending(key: str, query: Query, rows: list[Dataset]) -> list[Query]:
    """Ids differ most in their last characters."""
    ending, values = query[key].lstrip("*"), {text(row, key) for row in rows}
    obeyed = all(value.upper().endswith(ending.upper()) for value in values if value)
    if len(values) < 2 or not obeyed or (ending and ending == query[key]):
        return []
    marks = sorted({*_ENDINGS, *re.findall(r"[a-z_./-]", "".join(values))})
    patterns = [ending, *(f"*{mark}{ending}" for mark in marks)]
    return [query | {key: pattern} for pattern in patterns if pattern]
