"""Split studies by patient, and find the leaks in splits that were made elsewhere."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bical.compute.cache import digest


def split_by_patient(
    studies: pd.DataFrame, content: pd.Series, sizes: Mapping[str, int], seed: int
) -> pd.Series:
    """Assign about `sizes[name]` studies to each named split, and the rest to `train`.

    Studies that share a patient, a study id or an image (equal `content`) stay together. Groups are
    dealt in an order that depends only on the seed and their ids, so most keep their split when the
    data set grows.
    """
    groups = patient_groups(studies, content)
    names: dict[int, str] = {}
    for group, patient in zip(groups, studies["patient_id"].tolist(), strict=True):
        names[group] = min(names.get(group, patient), patient)
    members = Counter(groups)

    room = {name: size for name, size in sizes.items() if size}
    split_of = {}
    for group in sorted(names, key=lambda group: digest(seed, "split", names[group])):
        # An empty split may overfill, or a small one might find no group that fits.
        limits = {name: left * (2 if left == sizes[name] else 1) for name, left in room.items()}
        split = next((name for name in room if members[group] <= limits[name]), "train")
        split_of[group] = split
        if split in room:
            room[split] -= members[group]
    return pd.Series([split_of[group] for group in groups], index=studies.index, dtype="str")


def patient_groups(studies: pd.DataFrame, content: pd.Series) -> list[int]:
    """Number the groups of studies that must stay on one side of a split."""
    return _linked(studies["patient_id"].str.casefold(), studies["study_id"], content)


def _linked(*keys: pd.Series) -> list[int]:
    """Number the rows, giving one number to all rows that a chain of equal keys joins."""
    count = len(keys[0])
    rows = np.tile(np.arange(count), len(keys))
    values = np.concatenate([pd.factorize(key)[0] + count * n for n, key in enumerate(keys, 1)])
    nodes = count * (len(keys) + 1)
    graph = coo_array((np.ones(len(rows), dtype=bool), (rows, values)), shape=(nodes, nodes))
    return connected_components(graph, directed=False)[1][:count].tolist()


def find_leaks(studies: pd.DataFrame, content: pd.Series, scored_split: str) -> pd.Series:
    """Mark the training studies that share a patient, a study or an image with a scored one."""
    groups = pd.Series(patient_groups(studies, content), studies.index)
    return groups.isin(groups[studies["split"] == scored_split]) & (studies["split"] == "train")


def count_leaks(splits: pd.Series, key: pd.Series) -> int:
    """Count the values of `key` (patients, or image contents) that are in more than one split."""
    return int((splits.groupby(key.str.casefold()).nunique() > 1).sum())
