"""Group studies by sex, age or any column, and find the gaps between groups that are not chance."""

import numpy as np
import pandas as pd

from bical.data.io.cells import column_key
from bical.errors import BicalError
from bical.evaluation.frozen import Outcomes, names_in, sample_of
from bical.evaluation.intervals import ALPHA

UNKNOWN, OTHERS = "unknown", "all others"
MOST_GROUPS = 12

_AGE_BANDS = {"under 18": 0, "18 to 39": 18, "40 to 59": 40, "60 to 79": 60, "80 and over": 80}
_OLDEST = 120
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}
_SEX_COLUMNS = ("sex", "patientsex", "gender", "patientgender")
_KNOWN = {"age": "age", "patientage": "age", "view": "view", "machine": "machine"}


def groups_of(name: str, studies: pd.DataFrame, cells: pd.DataFrame) -> pd.Categorical:
    """Return each study's group. `cells` has the manifest's own columns, in the same order."""
    key, columns = column_key(name), {column_key(column): column for column in cells}
    if _KNOWN.get(key) == "age":
        bands = pd.cut(studies["age"], [*_AGE_BANDS.values(), _OLDEST], False, list(_AGE_BANDS))
        return pd.Categorical(bands.cat.add_categories(UNKNOWN).fillna(UNKNOWN))
    if key in _SEX_COLUMNS:
        column = next((columns[own] for own in (key, *_SEX_COLUMNS) if own in columns), None)
        written = cells[column].fillna("").str.strip() if column else studies["sex"]
        written = written.mask(written == "", studies["sex"])
        return _named_groups(written.str.casefold().map(_SEXES).fillna(written))
    if key in _KNOWN:
        return _named_groups(studies[key])
    if key not in columns:
        raise BicalError(
            f"The data has no column '{name}' to group by. Give sex, age, view, machine or the "
            "name of one of the manifest's columns.",
            ", ".join(cells),
        )
    return _named_groups(cells[columns[key]])


def _named_groups(values: pd.Series) -> pd.Categorical:
    """Many numbers are cut into quarters. Of many names, the commonest keep their own group."""
    values = values.fillna("").astype(str).str.strip()
    values = values.groupby(values.str.casefold()).transform("first")
    known = values[values != ""]
    numbers = pd.to_numeric(known, errors="coerce")
    if known.nunique() > MOST_GROUPS and np.isfinite(numbers).all():
        bands = numbers.groupby(pd.qcut(numbers, 4, duplicates="drop"), observed=True)
        known = bands.transform(lambda band: f"{band.min():g} to {band.max():g}")
        order = list(known[numbers.sort_values().index].unique())
    else:
        order = sorted(known.value_counts().index[:MOST_GROUPS])
        known = known.where(known.isin(order), OTHERS)
    categories = list(dict.fromkeys([*order, OTHERS, UNKNOWN]))
    return pd.Categorical(known.reindex(values.index, fill_value=UNKNOWN), categories)


def find_gaps(predictions: pd.DataFrame) -> pd.DataFrame:
    """Compare each group with the rest, wherever both have enough cases.

    `low` and `high` bound the group's value minus the rest's. They hold for all rows at once, by
    Bonferroni's rule, and `real` says that they exclude 0.
    """
    sample, tests = sample_of(predictions), []
    outcomes = {finding: Outcomes.of(predictions, finding) for finding in names_in(predictions)}
    for by in names_in(predictions, "by"):
        column = predictions[f"by: {by}"]
        groups = [group for group in column.sort_values().unique() if group != UNKNOWN]
        for group in groups[:1] if len(groups) == 2 else groups:
            inside = (column == group).to_numpy()
            outside = ~inside & (column != UNKNOWN).to_numpy()
            rest = groups[1] if len(groups) == 2 else "the rest"
            tests += [
                ((by, group, rest, finding, metric), inside, outside)
                for finding, own in outcomes.items()
                if own.has_enough(sample, inside) and own.has_enough(sample, outside)
                for metric in ("auc", "sensitivity", "specificity")
            ]
    strict, rows = sample_of(predictions, ALPHA / max(len(tests), 1)), []
    for names, *sides in tests:
        own, other = (outcomes[names[3]].estimate(names[4], strict, side) for side in sides)
        gap = own.minus(other)
        rows.append((*names, own.value, other.value, gap.low, gap.high, gap.excludes_zero))
    columns = [
        "by",
        "group",
        "against",
        "finding",
        "metric",
        "value",
        "rest",
        "low",
        "high",
        "real",
    ]
    return pd.DataFrame(rows, columns=columns).astype({"real": bool})
