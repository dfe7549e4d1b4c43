"""Match a row of answers to its study, even if a spreadsheet has rewritten the id."""

import re
from collections.abc import Iterable, Set
from decimal import Decimal

import pandas as pd

from bical.data.privacy import PSEUDONYM

KEYS = ("id", "image", "accession", "study_uid")
"""The columns by which a row can name its study."""
COPY_NAME = re.compile(rf"({PSEUDONYM.pattern})\.png", re.I)

_NUMBER = re.compile(r"[+-]?(\d{1,40}[.,]?\d{0,40}|[.,]\d{1,40})(e[+-]?\d{1,3})?", re.I)
_DATE = re.compile(
    r"(\d{1,4}|[^\W\d]{3,9})[-/. :](\d{1,4}|[^\W\d]{3,9})([-/. :]\d{1,4})?( [\d:]+)?( [AP]M)?"
)


class NoMatchError(Exception):
    """A row matches no single study. The message may quote ids, so keep it out of Prefect."""


class Matcher:
    def __init__(self, studies: pd.DataFrame, asked: Set[str], cells: Iterable[str]) -> None:
        """`asked` are the studies in any batch, and `cells` are all the ids in the file."""
        self._asked, self._studies, self._cells = asked, studies, set(cells)
        self._aliases = dict(zip(studies["alias"].tolist(), studies.index.tolist(), strict=True))
        self._indexes: dict[str, dict[str | Decimal, dict[str, str]]] = {}

    def find(self, keys: dict[str, str]) -> str:
        """Return the id of the one study that fits all of the row's keys."""
        alias = COPY_NAME.search(keys.get("image", ""))
        by_image = self._aliases.get(alias[1].lower()) if alias else None
        given = {key: value for key, value in keys.items() if key != "image"}
        named = ", ".join(f"{key} {value[:80]!r}" for key, value in (given or keys).items())
        if not (given or by_image):
            raise NoMatchError(f"{named} is unknown" if keys else "it has an answer but no id")
        options = [{by_image}] if by_image else []
        for key, value in given.items():
            found = set(self._lookup(key, value))
            if by_image and _could_become(self._studies.at[by_image, _column(key)], value):
                found.add(by_image)
            # A reader may add a number from the PACS for a study whose header had none.
            if not found and key != "id" and options and self._lacks(options[0], key):
                continue
            if not found:
                raise NoMatchError(f"{key} {value[:80]!r} is unknown")
            options.append(found)
        agreed = set.intersection(*options)
        if not agreed:
            also = " and its image" if by_image else ""
            raise NoMatchError(f"{named}{also} are different studies")
        if len(agreed) > 1:
            agreed = agreed & self._asked or agreed
        if len(agreed) > 1:
            raise NoMatchError(f"{named} could be any of {len(agreed)} studies")
        return agreed.pop()

    def _lacks(self, studies: set[str], key: str) -> bool:
        return all(self._studies.at[study, key] == "" for study in studies)

    def _lookup(self, key: str, value: str) -> dict[str, str]:
        """Return the studies that `value` may mean, each with its own spelling of the value."""
        if key not in self._indexes:
            ids = self._studies.index.tolist()
            index = self._indexes[key] = {}
            values = self._studies[_column(key)].tolist()
            # An export names every study by its pseudonym, and the lead may use the real id.
            for texts in (ids, list(self._aliases), values) if key == "id" else (values,):
                for study, text in zip(ids, texts, strict=True):
                    index.setdefault(_normalise(text), {})[study] = text
        found = self._indexes[key].get(_normalise(value), {})
        exact = {study: text for study, text in found.items() if text == value}
        # Among 007 and 7, "007" can only be the first. "7" may have been either, unless the file
        # shows that its ids were left alone.
        untouched = isinstance(_normalise(value), str) or re.match(r"0\d", value)
        if exact and (untouched or self._cells.issuperset(found.values())):
            return exact
        return found


def _column(key: str) -> str:
    return "code" if key == "id" else key


def _normalise(text: str) -> str | Decimal:
    """Give 007, 7 and 7.0 one value, and ignore letter case."""
    text = text.removeprefix("'")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text.casefold()


def _could_become(original: str, cell: str) -> bool:
    """Whether a spreadsheet might show `original` so: rounded, or as a date."""
    before, after = _normalise(original), _normalise(cell)
    if isinstance(before, Decimal) and isinstance(after, Decimal):
        # A spreadsheet keeps 15 digits, and may show fewer.
        shown = Decimal("0.5").scaleb(int(after.as_tuple().exponent))
        return abs(before - after) <= max(shown, Decimal(1).scaleb(after.adjusted() - 14))
    dated = _DATE.fullmatch(original) or re.fullmatch(r"[^\W\d]{3,9}\d{1,2}", original)
    months = r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    lettered = re.search(r"[^\W\d]", original) and not re.search(months, original, re.I)
    as_date = _DATE.fullmatch(cell) or re.fullmatch(r"\d{5}", cell)  # or as its count of days
    return bool(dated and not lettered and as_date and not _same_form(original, cell))


def _same_form(first: str, second: str) -> bool:
    """Whether two texts differ only in digits, as the two ids 12-3 and 12-4 do."""
    return re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second) and (len(first) == len(second))
