"""A user's table of labelled reports, as distinct texts with class numbers, in three splits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bical.classifier.labels import BLANK, CODES, NEGATIVE, POSITIVE, UNCERTAIN, UNKNOWN, Label
from bical.classifier.settings import ClassifierSettings, TableSettings
from bical.compute.seeds import derive_rng
from bical.data.io.cells import column_key
from bical.data.io.report_tables import read_reports, refuse_with_id, row_ids
from bical.data.io.tables import match_columns
from bical.data.sections import one_line
from bical.data.splits import patient_groups
from bical.errors import BicalError

MAX_CLASSES = 100
MAX_LABELS = 500

_SPELLINGS = {
    BLANK: ("", "nan", "na", "n/a", "null"),
    NEGATIVE: ("0", "false", "no", NEGATIVE),
    POSITIVE: ("1", "true", "yes", POSITIVE),
    UNCERTAIN: ("-1", UNCERTAIN),
}
_CLASS_OF = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_PATIENTS = ("patient_id", "subject_id")
_NOT_LABELS = ("id", "study_id", "split", "fold", "view", "needs_review", *_PATIENTS)
_FEW = 10


@dataclass(frozen=True)
class Examples:
    labels: tuple[Label, ...]
    texts: np.ndarray
    targets: np.ndarray
    """(texts, labels) class numbers, or UNKNOWN."""
    groups: np.ndarray
    """Examples that share a text or a patient have the same group."""
    rows: np.ndarray
    """Each example's first row in the table, numbered as the user sees it."""
    ids: np.ndarray
    """The id in that row, or ""."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the table was read."""

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, which: np.ndarray) -> "Examples":
        names = ("texts", "targets", "groups", "rows", "ids")
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    def counts(self) -> list[np.ndarray]:
        """For each label, the examples of each class."""
        return [
            np.bincount(column[column != UNKNOWN], minlength=len(label.classes))
            for label, column in zip(self.labels, self.targets.T, strict=True)
        ]


@dataclass(frozen=True)
class Splits:
    train: Examples
    validation: Examples
    test: Examples
    notes: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, Examples]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def sizes(self) -> str:
        return ", ".join(f"{len(part):,} {name}" for name, part in self.parts.items())


def read_splits(table: Path, settings: ClassifierSettings) -> Splits:
    return split_examples(read_examples(table, settings.table), settings.table, settings.seed)


def read_examples(path: Path, settings: TableSettings) -> Examples:
    """Rows with the same text and the same labels are one example."""
    asked = [*dict.fromkeys(settings.labels), *filter(None, [settings.patient_column])]
    table = read_reports(path, settings.text_column, settings.encoding, *asked)
    texts = table[settings.text_column]
    keys = texts.map(one_line).str.casefold()
    notes = []
    if empty := int((keys == "").sum()):
        notes.append(f"Rows left out for having no report: {empty:,}.")
        table, texts, keys = table[keys != ""], texts[keys != ""], keys[keys != ""]
    if table.empty:
        raise BicalError(f"{path} has no reports in its column {settings.text_column!r}.")

    names = list(dict.fromkeys(settings.labels)) or _label_columns(path, table, settings, notes)
    if len(names) > MAX_LABELS:
        raise BicalError(f"{path} has over {MAX_LABELS} labels. Choose some with --labels.")
    cells = {name: _classes(path, table, name, settings.positive) for name in names}
    blank = _blank_meaning(cells, settings.blank, notes)
    labels, targets = _encode(cells, blank, bool(settings.labels), notes)

    groups = _groups(table, keys, settings)
    first = ~pd.DataFrame(targets).assign(text=keys.to_numpy()).duplicated().to_numpy()
    wanted = first & (targets != UNKNOWN).any(axis=1)
    if disputed := keys[wanted][keys[wanted].duplicated()].nunique():
        notes.append(f"Texts whose rows disagree on a label: {disputed:,}. Each reading is kept.")
    rows, ids = table.index.to_numpy(), row_ids(table).to_numpy(object)
    every = Examples(labels, texts.to_numpy(object), targets, groups, rows, ids, tuple(notes))
    return every.take(wanted)


def _codes(values: pd.Index) -> dict[str, str | None]:
    """Each value's class, or None if it is no code."""
    codes = {}
    for value in values:
        text = value.strip().casefold()
        with suppress(ValueError):
            text = format(float(text.replace("−", "-").replace(",", ".")), "g")
        codes[value] = _CLASS_OF.get(text)
    # Among codes, "None" is how Python wrote a blank. Among names, it is a name.
    if {value.strip().casefold() for value in codes if codes[value] is None} == {"none"}:
        return {value: code or BLANK for value, code in codes.items()}
    return codes


def _label_columns(
    path: Path, table: pd.DataFrame, settings: TableSettings, notes: list[str]
) -> list[str]:
    others = [settings.text_column, settings.patient_column or "", *_NOT_LABELS]
    skipped = set(map(column_key, others))
    found, passed = [], []
    for column in table.columns:
        if column_key(column) in skipped or column.startswith("Unnamed: "):
            continue
        counts = table[column].value_counts()
        codes = _codes(counts.index).values()
        strays = counts[[code is None for code in codes]]
        if strays.empty:
            found.append(column)
            continue
        if POSITIVE in codes:
            _refuse_strays(path, table, column, strays)
        passed.append(repr(column[:40]))
    if not found or settings.positive:
        raise BicalError(
            f"Name the columns of {path} to learn with --labels. Without it, they are those that "
            "hold only 1, 0, -1, yes, no or blanks.",
            "Its columns are: " + ", ".join(repr(name[:40]) for name in table.columns[:40]),
        )
    if passed:
        notes.append(f"Not learnt, as they hold more than 1, 0 and -1: {', '.join(passed[:20])}.")
    return found


def _refuse_strays(path: Path, table: pd.DataFrame, column: str, strays: pd.Series) -> None:
    """Refuse a column of codes with a few typing errors, which would be taken for classes."""
    if strays.sum() <= max(1, 0.01 * len(table)):
        wrong = table[column].isin(strays.index)
        fault = f"something other than a label under {column!r}"
        cure = "Use 1 (positive), 0 (negative), -1 (uncertain) or blank."
        value = f"The value is {table.at[wrong.idxmax(), column][:80]!r}."
        refuse_with_id(path, table, wrong, fault, cure, value)


def _classes(path: Path, table: pd.DataFrame, column: str, positive: tuple[str, ...]) -> pd.Series:
    """Each cell's class. Names that differ in case or spacing get their commonest spelling."""
    cells = table[column]
    counts = cells.value_counts()
    codes = _codes(counts.index)
    keys = {cell: one_line(cell).casefold() for cell in codes if codes[cell] != BLANK}
    if positive:
        wanted = {one_line(value).casefold(): value for value in positive}
        if missing := [value for key, value in wanted.items() if key not in keys.values()]:
            raise BicalError(
                f"The class {missing[0]!r} has no examples in the column {cells.name!r}. "
                "Check --positive."
            )
        names = {cell: POSITIVE if key in wanted else NEGATIVE for cell, key in keys.items()}
        return cells.map(names).fillna(BLANK)
    strays = counts[[code is None for code in codes.values()]]
    if strays.empty:
        return cells.map(codes)
    if POSITIVE in codes.values():
        _refuse_strays(path, table, column, strays)
    spellings = {key: one_line(cell) for cell, key in reversed(keys.items())}
    if len(spellings) > MAX_CLASSES:
        raise BicalError(
            f"The column {cells.name!r} has {len(spellings):,} different values, and a label may "
            f"have {MAX_CLASSES} classes. Check --labels, or choose values with --positive."
        )
    return cells.map({cell: spellings[key] for cell, key in keys.items()}).fillna(BLANK)


def _blank_meaning(cells: dict[str, pd.Series], setting: str, notes: list[str]) -> str:
    kinds = [set(column.unique()) for column in cells.values()]
    if setting != "auto" or not any(BLANK in kind for kind in kinds):
        return setting
    if any({BLANK, UNCERTAIN} <= kind <= set(CODES) or kind == {BLANK, POSITIVE} for kind in kinds):
        notes.append("A blank is read as a class, 'not mentioned'. --blank changes that.")
        return "class"
    notes.append("A blank is read as unknown, and is not learnt from. --blank changes that.")
    return "unknown"


def _encode(
    cells: dict[str, pd.Series], blank: str, chosen: bool, notes: list[str]
) -> tuple[tuple[Label, ...], np.ndarray]:
    labels, targets, refusals = [], [], []
    for name, column in cells.items():
        if blank == "negative":
            column = column.replace(BLANK, NEGATIVE)
        counts = column[(column != BLANK) | (blank == "class")].value_counts()
        if set(counts.index) <= set(CODES):
            classes = [code for code in CODES if code in counts]
            lacking = POSITIVE if POSITIVE not in classes else NEGATIVE
        else:
            classes = sorted(counts.index, key=lambda value: (-counts[value], value))
            lacking = f"other than {classes[0]}"
        if len(classes) < 2 or lacking == POSITIVE:
            refusals.append(f"The label {name!r} has no examples of the class {lacking!r}.")
            continue
        labels.append(Label(name, tuple(classes)))
        numbers = {value: number for number, value in enumerate(classes)}
        targets.append(column.map(numbers).fillna(UNKNOWN).to_numpy(int))
    if refusals and (chosen or not labels):
        raise BicalError(f"{refusals[0]} Add some, or check --labels and --blank.")
    notes += [f"{refusal} It is left out." for refusal in refusals]
    return tuple(labels), np.column_stack(targets)


def _groups(table: pd.DataFrame, keys: pd.Series, settings: TableSettings) -> np.ndarray:
    names = [settings.patient_column] if settings.patient_column else _PATIENTS
    column = next(iter(match_columns(table, names).values()), None)
    patients = table[column].str.strip() if column else pd.Series("", keys.index)
    # Rows with no patient are linked by their text alone.
    linked = ("patient " + patients).where(patients != "", "text " + keys)
    return np.array(patient_groups(pd.DataFrame({"patient_id": linked, "study_id": keys}), keys))


def assign_parts(examples: Examples, shares: Sequence[float], seed: int) -> np.ndarray:
    """Each example's part, by iterative stratification (Sechidis et al. 2011) of whole groups.

    Groups are assigned in the order of their rarest class, each to the part that is furthest from
    its share of that class. A class's first group goes to the largest part.
    """
    groups = np.unique(examples.groups, return_inverse=True)[1]
    holds = np.column_stack(
        [
            np.bincount(groups, weights=column == number)
            for label, column in zip(examples.labels, examples.targets.T, strict=True)
            for number in range(len(label.classes))
        ]
    )
    totals = holds.sum(axis=0)
    rarest = np.where(holds > 0, totals, np.inf).argmin(axis=1)
    shuffled = derive_rng(seed, "classifier", "split").permutation(len(holds))
    order = np.lexsort((shuffled, -np.bincount(groups), rarest, totals[rarest]))
    wanted = np.array(shares)
    assigned = np.zeros((len(wanted), holds.shape[1]))
    parts = np.empty(len(holds), int)
    for group in order:
        have, adds = assigned[:, rarest[group]], holds[group, rarest[group]]
        parts[group] = (wanted * (have.sum() + adds) - have).argmax()
        assigned[parts[group]] += holds[group]
    return parts[groups]


def split_examples(examples: Examples, settings: TableSettings, seed: int) -> Splits:
    """Keep linked examples together. Refuse a class with no training text, and note rare ones."""
    shares = [1 - settings.validation - settings.test, settings.validation, settings.test]
    parts = assign_parts(examples, shares if settings.test else shares[:2], seed)
    splits = Splits(examples.take(parts == 0), examples.take(parts == 1), examples.take(parts == 2))
    few = []
    for label, counts in zip(examples.labels, splits.train.counts(), strict=True):
        for name, count in zip(label.classes, counts, strict=True):
            if not count:
                raise BicalError(
                    f"The label {label.name!r} has no examples of the class {name!r} among the "
                    "training texts. Add some, or lower table.validation and table.test."
                )
            if count < _FEW:
                few.append(f"{label.name}: {name} ({count})")
    if not len(splits.validation):
        raise BicalError(
            f"None of the {len(examples)} distinct texts is left for validation, since rows that "
            "share a text or a patient stay together. Add reports, or raise table.validation."
        )
    rare = [f"These classes have under {_FEW} training texts: {'; '.join(few)}."] if few else []
    return replace(splits, notes=(*examples.notes, *rare))
