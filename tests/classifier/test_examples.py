import numpy as np
import pandas as pd
import pytest

from bical.classifier.examples import assign_parts, read_examples, split_examples
from bical.classifier.labels import UNKNOWN, Label
from bical.classifier.settings import TableSettings
from bical.errors import BicalError
from tests.classifier import world


def read(folder, settings=None, **columns):
    count = len(next(iter(columns.values())))
    table = pd.DataFrame({"text": [f"report {n}" for n in range(count)]} | columns)
    return read_examples(world.write(table, folder), TableSettings(**(settings or {})))


def test_the_labels_are_the_columns_of_codes_however_they_are_spelt(tmp_path):
    examples = read(
        tmp_path,
        id=["0", "1", "1", "0"],
        age=["61", "1", "45", "70"],
        site=["a", "b", "a", "b"],
        Edema=["1.0", "0", " Yes", "FALSE"],
        Mass=["−1", "1,0", "0e0", "None"],
    )
    assert examples.labels == (
        Label("Edema", ("negative", "positive")),
        Label("Mass", ("blank", "negative", "positive", "uncertain")),
    )
    assert examples.targets.T.tolist() == [[1, 0, 1, 0], [3, 2, 1, 0]]
    assert "'age', 'site'" in examples.notes[0]


def test_a_slip_in_a_column_of_codes_is_named_by_its_row(tmp_path):
    with pytest.raises(BicalError, match=r"'Edema' .* row 4") as caught:
        read(tmp_path, Edema=["1", "0", "l", "0"])
    assert "'l'" not in str(caught.value)


@pytest.mark.parametrize(
    ("blank", "cells", "classes", "third"),
    [
        ("unknown", ["1", "0", "", "-1"], ("negative", "positive", "uncertain"), UNKNOWN),
        ("class", ["1", "0", "", "0"], ("blank", "negative", "positive"), 0),
        ("negative", ["1", "1", "", "1"], ("negative", "positive"), 0),
        ("auto", ["1", "0", "", "0"], ("negative", "positive"), UNKNOWN),
        ("auto", ["1", "0", "", "-1"], ("blank", "negative", "positive", "uncertain"), 0),
        ("auto", ["1", "1", "", ""], ("blank", "positive"), 0),
    ],
)
def test_what_a_blank_means(tmp_path, blank, cells, classes, third):
    examples = read(tmp_path, {"blank": blank}, Edema=cells, Mass=["0", "1", "0", "1"])
    assert (examples.labels[0].classes, examples.targets[2, 0]) == (classes, third)


def test_named_classes_and_one_against_the_others(tmp_path):
    cells = ["SARS", "COVID-19", "covid-19 ", "COVID-19", "COVID-19, ARDS", "None", ""]
    named = read(tmp_path, {"labels": ["Finding"]}, finding=cells)
    assert named.labels[0].classes == ("COVID-19", "COVID-19, ARDS", "None", "SARS")
    chosen = {"labels": ["finding"], "positive": ["COVID-19", "COVID-19, ARDS"]}
    assert read(tmp_path, chosen, finding=cells).targets[:, 0].tolist() == [0, 1, 1, 1, 1, 0]


def test_a_class_with_no_examples_is_named(tmp_path):
    columns = {"Edema": ["0", "0", "0"], "Mass": ["1", "0", "1"]}
    with pytest.raises(BicalError, match="'Edema' has no examples of the class 'positive'"):
        read(tmp_path, {"labels": ["Edema", "Mass"]}, **columns)
    found = read(tmp_path, **columns)
    assert [label.name for label in found.labels] == ["Mass"]
    assert "'Edema' has no examples of the class 'positive'" in found.notes[0]
    with pytest.raises(BicalError, match="class 'MERS' has no examples"):
        read(tmp_path, {"labels": ["f"], "positive": ["MERS"]}, f=["SARS", "flu"])


@pytest.mark.parametrize(
    ("settings", "columns", "message"),
    [
        ({"text_column": "report"}, {"a": ["1"]}, "--text-column"),
        ({}, {"a": ["x", "y"]}, "--labels"),
        ({"labels": ["b"]}, {"a": ["1"]}, "no column 'b'"),
        ({}, {"text": [" ", ""], "a": ["1", "0"]}, "no reports"),
        ({"labels": ["a"]}, {"a": [f"x{n}" for n in range(101)]}, "101 different values"),
    ],
)
def test_refusals(tmp_path, settings, columns, message):
    with pytest.raises(BicalError, match=message):
        read(tmp_path, settings, **columns)


@pytest.mark.parametrize("seed", range(3))
def test_neither_a_text_nor_a_patient_straddles_a_split(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "text": [f"report {n}" for n in rng.integers(500, size=300)],
            "Patient ID": [f"p{n}" if n < 300 else "" for n in rng.integers(400, size=300)],
            "Edema": rng.integers(2, size=300),
        }
    )
    typed = table.assign(text=table["text"].mask(rng.random(300) < 0.5, table["text"].str.upper()))
    splits = split_examples(
        read_examples(world.write(typed, tmp_path), TableSettings()), TableSettings(), seed
    )
    of_text = {}
    for name, part in splits.parts.items():
        assert len(part) > 10
        assert all(of_text.setdefault(text.lower(), name) == name for text in part.texts)
    sides = table["text"].map(of_text).groupby(table["Patient ID"]).nunique()
    assert sides.drop("").max() == 1 and sides[""] == 3


def test_each_part_gets_its_share_of_a_rare_class_and_training_gets_the_only_one(tmp_path):
    examples = read(tmp_path, rare=[1] * 10 + [0] * 290, single=[0] * 299 + [1])
    for seed in range(5):
        parts = assign_parts(examples, [0.8, 0.1, 0.1], seed)
        assert np.bincount(parts[:10]).tolist() == [8, 1, 1] and parts[-1] == 0
        assert np.abs(np.bincount(parts) - [240, 30, 30]).max() <= 2


def test_one_patient_cannot_be_split(tmp_path):
    examples = read(tmp_path, patient_id=["a"] * 20, Edema=[0, 1] * 10)
    with pytest.raises(BicalError, match="left for validation"):
        split_examples(examples, TableSettings(), 0)
