"""Which study a row is about, even after a spreadsheet has rewritten its id."""

import re
from collections.abc import Iterable, Set
from decimal import Decimal

import pandas as pd

ALIAS = re.compile(r"(s[0-9a-f]{12})\.png", re.I)
_NUMBER = re.compile(r"[+-]?(\d{1,40}[.,]?\d{0,40}|[.,]\d{1,40})(e[+-]?\d{1,3})?", re.I)
_DATE = re.compile(
    r"(\d{1,4}|[^\W\d]{3,9})[-/. :](\d{1,4}|[^\W\d]{3,9})([-/. :]\d{1,4})?( [\d:]+)?( [AP]M)?"
)


class NoMatchError(Exception):
    """Its text says why, and can quote the row's ids."""


class Matcher:
    def __init__(self, studies: pd.DataFrame, asked: Set[str], cells: Iterable[str]) -> None:
        """`cells` are the keys of all the file's rows."""
        self._asked, self._studies, self._cells = asked, studies, set(cells)
        self._aliases = dict(zip(studies["alias"].tolist(), studies.index.tolist(), strict=True))
        self._indexes: dict[str, dict[str | Decimal, dict[str, str]]] = {}

    def find(self, keys: dict[str, str]) -> str:
        """The study's id. Every key that the row gives must agree."""
        alias = ALIAS.search(keys.get("image", ""))
        pictured = self._aliases.get(alias[1].lower()) if alias else None
        given = {key: value for key, value in keys.items() if key != "image"}
        named = ", ".join(f"{key} {value[:80]!r}" for key, value in (given or keys).items())
        if not (given or pictured):
            raise NoMatchError(f"{named} is unknown" if keys else "it has an answer but no id")
        options = [{pictured}] if pictured else []
        for key, value in given.items():
            found = set(self._lookup(key, value))
            if pictured and _could_become(self._studies.at[pictured, _column(key)], value):
                found.add(pictured)
            # A PACS's own number, beside an id, for a study whose header had none.
            if not found and key != "id" and options and self._lacks(options[0], key):
                continue
            if not found:
                raise NoMatchError(f"{key} {value[:80]!r} is unknown")
            options.append(found)
        agreed = set.intersection(*options)
        if not agreed:
            raise NoMatchError(f"{named}{' and its image' * bool(pictured)} are different studies")
        if len(agreed) > 1:
            agreed = agreed & self._asked or agreed
        if len(agreed) > 1:
            raise NoMatchError(f"{named} could be any of {len(agreed)} studies")
        return agreed.pop()

    def _lacks(self, studies: set[str], key: str) -> bool:
        return all(self._studies.at[study, key] == "" for study in studies)

    def _lookup(self, key: str, value: str) -> dict[str, str]:
        """The studies that `value` may stand for, each with its own spelling of it."""
        if key not in self._indexes:
            ids = self._studies.index.tolist()
            index = self._indexes[key] = {}
            for texts in [ids] * (key == "id") + [self._studies[_column(key)].tolist()]:
                for study, text in zip(ids, texts, strict=True):
                    index.setdefault(_plain(text), {})[study] = text
        found = self._indexes[key].get(_plain(value), {})
        exact = {study: text for study, text in found.items() if text == value}
        # Among 007 and 7, "007" can only be the first. "7" may have been either, unless the file
        # shows that its ids were left alone.
        untouched = isinstance(_plain(value), str) or re.match(r"0\d", value)
        if exact and (untouched or self._cells.issuperset(found.values())):
            return exact
        return found


def _column(key: str) -> str:
    return "code" if key == "id" else key


def _plain(text: str) -> str | Decimal:
    """Equal for 007, 7 and 7.0, and whatever the case."""
    text = text.removeprefix("'")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text.casefold()


def _could_become(original: str, cell: str) -> bool:
    """Whether a spreadsheet might show `original` so: rounded, or as a date."""
    before, after = _plain(original), _plain(cell)
    if isinstance(before, Decimal) and isinstance(after, Decimal):
        # It keeps 15 digits, and shows fewer.
        shown = Decimal("0.5").scaleb(int(after.as_tuple().exponent))
        return abs(before - after) <= max(shown, Decimal(1).scaleb(after.adjusted() - 14))
    dated = _DATE.fullmatch(original) or re.fullmatch(r"[^\W\d]{3,9}\d{1,2}", original)
    months = r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    lettered = re.search(r"[^\W\d]", original) and not re.search(months, original, re.I)
    as_date = _DATE.fullmatch(cell) or re.fullmatch(r"\d{5}", cell)  # or as its count of days
    return bool(dated and not lettered and as_date and not _same_form(original, cell))


def _same_form(first: str, second: str) -> bool:
    """12-3 and 12-4 are two ids, and not one id and its date."""
    return re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second) and (len(first) == len(second))
