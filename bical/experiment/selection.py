"""The steps that choose a batch and have it labelled."""

import pandas as pd

from bical.compute.files import write_parquet
from bical.experiment.rounds import Round
from bical.experiment.timing import timed
from bical.store.tables import read_reports, read_small
from bical.strategies.query import Query, acquire


@timed("select batch")
def select_batch(round_: Round) -> tuple[Query, pd.DataFrame]:
    """Return what the strategy was asked, and its picks."""
    query = round_.query()
    picks = acquire(round_.strategy, query)
    write_parquet(picks, round_.folder.selection)
    return query, picks


@timed("label batch")
def label_batch(round_: Round) -> pd.DataFrame:
    """Return the id and report of everything that is labelled now.

    This is the only place where the loop reads a report of the pool.
    """
    answers = read_reports(round_.run, read_small(round_.folder.selection)["id"])
    labelled = pd.concat([round_.already_labelled, answers]).sort_values("id")
    write_parquet(labelled, round_.folder.labelled)
    return labelled
