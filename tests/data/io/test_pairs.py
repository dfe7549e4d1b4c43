import json

import pandas as pd
import pytest

from bical.data.io.pairs import read_pair_table
from bical.errors import BicalError

TWO = ["It's clear.\nNo effusion.", 'A "small" nodule, é.']


def read(path):
    return read_pair_table(path, "reference", "generated", "utf-8-sig", ["probability: Edema"])


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "python.csv", "numpy.csv"])
def test_a_list_holds_the_references_however_it_was_saved(tmp_path, name):
    table = pd.DataFrame({"reference": [TWO, TWO[:1], []], "generated": [["a"], ["b"], ["c"]]})
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "python.csv", index=False)
    pd.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "numpy.csv", index=False)
    pairs = read(tmp_path / name)
    assert (pairs.references, pairs.generated) == ([TWO, TWO[:1], [""]], ["a", "b", "c"])


@pytest.mark.parametrize("text", ["[Portable] Clear lungs.", "[1, 2]", "['open", "[" * 5000])
def test_other_text_in_brackets_is_one_report(tmp_path, text):
    (tmp_path / "a.jsonl").write_text(json.dumps({"reference": text, "generated": "a"}))
    assert read(tmp_path / "a.jsonl").references == [[text]]


def test_probabilities_can_have_a_decimal_comma(tmp_path):
    (tmp_path / "a.csv").write_text("reference;generated;Probability: edema\na;b;0,25\n")
    found = read(tmp_path / "a.csv").probabilities["probability: Edema"]
    assert found.tolist() == [0.25]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ("""a,"['b', 'c']",0""", "list of more than 1"),
        ("a,b,high", "probability"),
        ("a,b,", "probability"),
        ("a,b,25", "probability"),
    ],
)
def test_a_bad_cell_is_named_by_its_spreadsheet_row_and_id(tmp_path, cells, problem):
    rows = ["id,reference,generated,probability: Edema", "s1,a,b,0", "", f"s2,{cells}"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(BicalError, match=f"{problem} .* in row 4") as error:
        read(tmp_path / "a.csv")
    assert "'s2'" in error.value.details and "s2" not in str(error.value)
