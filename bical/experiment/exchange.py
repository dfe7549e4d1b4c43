"""A run's generations out to another scorer, and that scorer's values for each study back in."""

import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.files import write_parquet
from bical.data.io.tables import match_columns, read_table, row_name, write_table
from bical.data.labels import read_answer
from bical.errors import BicalError
from bical.experiment.scoring import read_pairs, score_rows
from bical.store import RoundFolder, RunFolder
from bical.store.tables import rebuild_tables

log = logging.getLogger(__name__)

PLACE = ["strategy", "seed", "round"]
_TEXT = ["reference", "generated"]
# Files with no format number say nothing about which way their scores point.
_FORMAT = 2


def choose_rounds(
    run: RunFolder, choice: Mapping[str, object], all_rounds: bool = False
) -> dict[tuple[str, int, int], RoundFolder]:
    """Finished rounds by `PLACE`. Where `choice` names no round, each trial's last."""
    chosen = {(t.strategy, t.seed, folder.number): folder for t, folder in run.finished_rounds()}
    if not chosen:
        raise BicalError(f"{run.path} has no finished round yet.")
    for position, name in enumerate(PLACE):
        if (value := choice.get(name)) is not None:
            known = ", ".join(dict.fromkeys(str(place[position]) for place in chosen))
            chosen = {place: f for place, f in chosen.items() if str(place[position]) == str(value)}
            if not chosen:
                raise BicalError(
                    f"{run.path} has finished no such {name}. Choose from: {known}.",
                    f"Asked for: {str(value)[:80]!r}.",
                )
    if all_rounds:
        return chosen
    last = {place[:2]: place for place in chosen}
    return {place: chosen[place] for place in last.values()}


def export_generations(
    run: RunFolder, out: Path, choice: Mapping[str, object], all_rounds: bool = False
) -> int:
    """Write id, reference, generated and `PLACE` for the chosen rounds. Returns the row count."""
    parts = [
        read_pairs(run, folder).assign(**dict(zip(PLACE, place, strict=True)))
        for place, folder in choose_rounds(run, choice, all_rounds).items()
    ]
    table = pd.concat(parts, ignore_index=True)
    if run.record()["settings"].get("labeler", {}).get("given_with_reports"):
        table["reference"] = [read_answer(answer)[0] for answer in table["reference"]]
    write_table(table, out)
    return sum(map(len, parts))


def import_scores(
    run: RunFolder,
    path: Path,
    scorer: str,
    choice: Mapping[str, object],
    encoding: str = "utf-8-sig",
    lower_is_better: Iterable[str] = (),
) -> tuple[list[str], int]:
    """Store a table's columns of numbers as the metrics SCORER.COLUMN: all of it, or nothing.

    Rows are matched on id and on those of `PLACE` that the table or `choice` gives. A round's
    earlier import from this scorer is replaced. `lower_is_better` names the columns that count
    errors. Returns the metrics and the number of rounds.
    """
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", scorer, re.ASCII):
        raise BicalError("--scorer takes up to 40 letters, digits, - and _, such as radeval.")
    table = read_table(path, ["id"], encoding=encoding)
    given = match_columns(table, [*PLACE, *_TEXT])
    table = table.rename(columns={column: name for name, column in given.items()})
    scores = _read_scores(path, table, scorer)
    lower = [metric for text in lower_is_better for metric in _named(text, scores, scorer)]
    for name in PLACE:
        if name not in given:
            table[name] = "" if choice.get(name) is None else str(choice[name])
        elif choice.get(name) is not None:
            raise BicalError(f"{path} has its own {name} column, so leave out --{name}.")
    table[PLACE] = table[PLACE].apply(lambda column: column.str.strip().str.lower())
    # Tools that pass through floats write seed 1 as 1.0.
    table[PLACE[1:]] = table[PLACE[1:]].replace(r"[.,]0+$", "", regex=True)

    accepted: dict[RoundFolder, pd.DataFrame] = {}
    for place, rows in table.groupby(PLACE, sort=False):
        named = {name: value for name, value in zip(PLACE, place, strict=True) if value}
        folder, *others = set(choose_rounds(run, named).values())
        if others:
            raise BicalError(
                f"{path} does not say which trial its rows score. Keep the strategy, seed and "
                "round columns that `bical export` wrote, or give --strategy and --seed."
            )
        _check_rows(path, rows, folder, ", ".join(f"{k} {v}" for k, v in named.items()))
        accepted[folder] = rows[["id"]].join(scores)
    for folder, values in accepted.items():
        means = {"": values.drop(columns="id").mean().to_dict()}
        values.attrs = {"format": _FORMAT, "lower_is_better": lower}
        with run.lock_round(folder):
            write_parquet(values, folder.outside_scores(scorer))
            rows = score_rows(run, folder, scorer, "", "outside", means)
            write_parquet(rows, folder.scores(scorer, "outside"))
    rebuild_tables(run)
    return list(scores.columns), len(accepted)


def imported_as_lower(folder: RoundFolder, scorer: str) -> list[str]:
    """The scorer's metrics for which the round's import said that lower is better."""
    path = folder.outside_scores(scorer)
    about = pd.read_parquet(path, columns=[]).attrs if path.exists() else {}
    return list(about.get("lower_is_better", []))


def _named(columns: str, scores: pd.DataFrame, scorer: str) -> list[str]:
    """The metrics of one column, or of several with commas between them."""
    for names in ([columns], columns.split(",")):
        metrics = [f"{scorer}.{_plain_name(name.removeprefix(f'{scorer}.'))}" for name in names]
        if set(metrics) <= set(scores.columns):
            return metrics
    known = ", ".join(metric.partition(".")[2] for metric in scores.columns)
    raise BicalError(f"--lower-is-better takes columns of scores. The table has {known}.")


def _plain_name(column: str) -> str:
    return "_".join(re.findall(r"\w+", column.lower()))


def _read_scores(path: Path, table: pd.DataFrame, scorer: str) -> pd.DataFrame:
    scores = {}
    for column in table.columns.drop(["id", *PLACE, *_TEXT], errors="ignore"):
        name = _plain_name(column)
        # A score is never so large that a comma in it could be separating thousands.
        cells = table[column].str.strip().str.replace(",", ".").str.replace("−", "-")
        values = pd.to_numeric(cells, errors="coerce")
        bad = ~np.isfinite(values.to_numpy(float))
        if bad.all() or not name or column.startswith("Unnamed: "):
            log.info("Left out the column %r, which is not a named score.", column[:40])
        elif bad.any():
            row = table.index[bad.argmax()]
            raise BicalError(
                f"{path} has no number in {row_name(table, row)} of the column {column[:40]!r}. "
                "Every study needs a score: fill it in, or remove the column.",
                row_name(table, row, with_id=True),
            )
        elif f"{scorer}.{name}" in scores:
            raise BicalError(f"Two columns of {path} would both be named {name}. Rename one.")
        else:
            scores[f"{scorer}.{name}"] = values.astype(float)
    if not scores:
        raise BicalError(f"{path} has no column of scores. It needs a number for each study.")
    return pd.DataFrame(scores)


def _check_rows(path: Path, rows: pd.DataFrame, folder: RoundFolder, place: str) -> None:
    generated = pd.read_parquet(folder.generations).set_index("id")["generated"]
    ids, where = rows["id"], f" for {place}" if place else ""
    faults = {
        "are not scored studies of this run": ids[~ids.isin(generated.index)],
        "come more than once": ids[ids.duplicated()],
        "are missing": generated.index.difference(ids),
    }
    for fault, found in faults.items():
        if len(found):
            raise BicalError(
                f"In {path}, {len(found)} ids {fault}{where}. Each round needs one row for each "
                "study, with the id, strategy, seed and round that `bical export` wrote.",
                "The first: " + ", ".join(repr(name[:80]) for name in list(found)[:5]),
            )
    if "generated" in rows:
        ours, theirs = (
            texts.str.lower().str.replace(r"\W", "", regex=True)
            for texts in (ids.map(generated), rows["generated"])
        )
        if changed := int((ours != theirs).sum()):
            raise BicalError(
                f"In {path}, {changed} generated reports{where} are not this run's. Check the "
                "run and the round, or remove that column if the scorer rewrote the text."
            )
