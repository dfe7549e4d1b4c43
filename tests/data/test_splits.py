import numpy as np
import pandas as pd
import pytest

from bical.data.splits import count_leaks, split_by_patient

SIZES = {"test": 150, "validation": 100}


def studies(seed, count=1000):
    rng = np.random.default_rng(seed)
    keys = {"patient_id": rng.integers(count // 2, size=count), "study_id": np.arange(count)}
    return pd.DataFrame(keys | {"content": rng.integers(count * 10, size=count)}).astype(str)


def split(table, seed=0):
    return split_by_patient(table, table["content"], SIZES, seed)


@pytest.mark.parametrize("seed", range(5))
def test_no_patient_or_image_is_on_two_sides(seed):
    table = studies(seed)
    assert (table.groupby("content")["patient_id"].nunique() > 1).any()
    splits = split(table)
    for key in ("patient_id", "content"):
        assert splits.groupby(table[key]).nunique().max() == 1
    assert all(abs((splits == name).sum() - size) <= 5 for name, size in SIZES.items())


def test_the_split_depends_on_the_seed_and_not_on_row_order():
    table = studies(0)
    assert split(table.sample(frac=1, random_state=1)).sort_index().equals(split(table))
    assert (split(table, seed=1) != split(table)).mean() > 0.2


def test_most_studies_keep_their_split_when_the_data_grows():
    table = studies(0)
    assert (split(table[:950]) == split(table)[:950]).mean() > 0.9


def test_a_patient_id_in_another_case_is_the_same_patient():
    table = studies(0).assign(patient_id=[f"{p}{n}" for p in "pP" for n in range(500)])
    splits = split(table).tolist()
    assert splits[:500] == splits[500:]


def test_leaks_are_counted_once_each():
    splits = pd.Series(["train", "test", "validation", "train", "train"])
    assert count_leaks(splits, pd.Series(list("aaabb"))) == 1
