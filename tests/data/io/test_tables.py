import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bical.data.io.tables import read_labels, read_table, row_name, write_table
from bical.errors import BicalError

CLEAN = 'id,report\n007,None\n1e5,"Clear; no edema, no mass.\nCafé ""x"""\n3,NA\n'
EXPECTED = {
    "id": ["007", "1e5", "3"],
    "report": ["None", 'Clear; no edema, no mass.\nCafé "x"', "NA"],
}


def separated(mark):
    return pd.DataFrame(EXPECTED).to_csv(index=False, sep=mark)


def saved(tmp_path, text, name="table.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize("required", [(), ("id", "report")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        separated(";"),
        separated("\t"),
        separated("|"),
        "sep=;\n" + separated(";"),
        "Export of reports\n\n" + CLEAN,
        "Export of reports,\n,\n" + CLEAN,
        CLEAN.replace("3,", "\n,\n  \n3,") + "\n,\n",
        CLEAN.replace("3,", "id,report\n3,"),
        CLEAN.replace("id,report", "id,report,,"),
        CLEAN.rstrip(),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text, required):
    assert read_table(saved(tmp_path, text), required).to_dict("list") == EXPECTED


def test_required_columns_take_the_asked_spelling_and_others_keep_theirs(tmp_path):
    table = read_table(saved(tmp_path, " Patient ID ,Other Thing\n1,2\n"), ["patient_id"])
    assert table.to_dict("list") == {"patient_id": ["1"], "Other Thing": ["2"]}


def test_a_single_column_keeps_its_commas_and_semicolons(tmp_path):
    texts = ["No edema, no mass.", "Clear; stable.", "text follows"]
    for content in ("\n".join(texts), "\n".join(f'"{text}"' for text in texts)):
        table = read_table(saved(tmp_path, f"text\n{content}\n"), ["text"])
        assert table["text"].tolist() == texts


def test_an_unnamed_index_column_does_not_hide_the_header(tmp_path):
    table = read_table(saved(tmp_path, ",text\n0,Clear.\n1,Edema.\n"))
    assert table.to_dict("list") == {"Unnamed: 0": ["0", "1"], "text": ["Clear.", "Edema."]}


def test_a_cell_is_not_taken_for_the_header(tmp_path):
    with pytest.raises(BicalError, match="no column 'text'"):
        read_table(saved(tmp_path, "kind,body\ntext,Clear.\nscan,Edema.\n"), ["text"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_with_the_setting_that_reads_it(tmp_path, encoding):
    path = saved(tmp_path, CLEAN, encoding=encoding)
    with pytest.raises(BicalError, match=f"data.encoding.*{encoding}"):
        read_table(path)
    assert read_table(path, encoding=encoding).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "no header"),
        ("t.csv", "id,caption\n1,secret\n", "no column 'report'"),
        ("t.csv", "1,secret\n2,secret\n", "no column 'id' or 'report'"),
        ("t.csv", "id,report\n1,a\n2,secret, unquoted\n", "Row 3 .* 3 cells"),
        ("t.csv", "id,report\n1,unquoted\nsecret\n", "Row 3 .* 1 cell"),
        ("t.csv", 'id,report\n1,"secret\n2,b\n', "Row 2 .* quote"),
        ("t.csv", "id,report,Report\n1,a,b\n", "could both be 'report'"),
        ("t.csv", "id,report,x,x\n1,a,b,c\n", "two columns"),
        ("t.csv.gz", "secret", "damaged"),
        ("t.parquet", "secret", "damaged"),
        ("t.jsonl", '{"id": 1}\n["secret"]\n', "Line 2"),
        ("t.jsonl", "[" * 5000, "Line 1"),
        ("t.json", '[{"id": 1}, "secret"]', "Record 2"),
        ("t.json", '[{"id": 1,\n"report": "secret', "cut off .* line 2"),
        pytest.param("t.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("t.json", "[]", "is empty"),
        ("t.xls", "PK", "not named as a table"),
        ("t.xlsx", "PK", "not an .xlsx workbook"),
    ],
)
def test_bad_input_is_named_without_quoting_cells(tmp_path, name, text, message):
    with pytest.raises(BicalError, match=message) as caught:
        read_table(saved(tmp_path, text, name), ["id", "report"])
    assert "secret" not in str(caught.value)


def test_the_size_limit_holds_after_unzipping(tmp_path, monkeypatch):
    monkeypatch.setattr("bical.data.io.cells.MAX_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 1000))
    with pytest.raises(BicalError, match="too large"):
        read_table(tmp_path / "t.csv.gz")


def test_a_report_of_a_megabyte_is_read(tmp_path):
    table = read_table(saved(tmp_path, "id,report\n1," + "word " * 200_000), ["report"])
    assert len(table["report"].iloc[0]) == 1_000_000


def test_typed_cells_become_text(tmp_path):
    frame = pd.DataFrame({"id": [50414267123.0, np.nan], "n": [1, 2], "tags": [["a"], None]})
    frame.to_parquet(tmp_path / "t.parquet")
    lines = '{"id": 50414267123, "n": 1, "tags": ["a"]}\n\n{"id": null, "n": 2}\n'
    for path in (tmp_path / "t.parquet", saved(tmp_path, lines, "t.jsonl")):
        expected = {"id": ["50414267123", ""], "n": ["1", "2"], "tags": ['["a"]', ""]}
        assert read_table(path).to_dict("list") == expected


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+x", "- small effusion", "-1", "-0.5", "plain"]
    write_table(pd.DataFrame({"=head": cells, "label": -1.0}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=head", *("'" + cell for cell in cells[:4]), *cells[4:])
    assert set(second[1:]) == {"-1.0"}
    assert read_table(tmp_path / "t.csv")["=head"].tolist() == cells


@pytest.mark.parametrize(
    "name", ["t.csv", "t.tsv", "t.csv.gz", "t.jsonl.gz", "t.json", "t.parquet"]
)
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(cells=st.lists(st.text("'\"=-+@,;|\t\r\n 1é\u2028", max_size=6), min_size=1, max_size=4))
def test_what_is_written_reads_back(tmp_path_factory, name, cells):
    path = tmp_path_factory.getbasetemp() / name
    frame = pd.DataFrame({"id": [f"00{n}" for n in range(len(cells))], "text": cells})
    write_table(frame, path)
    assert read_table(path).to_dict("list") == frame.to_dict("list")


def test_labels_are_matched_by_name():
    frame = pd.DataFrame(
        {"pleural_effusion": ["1.0", "", "-1,0"], "x": "?", "EDEMA": ["0", "TRUE", "NaN"]}
    )
    expected = pd.DataFrame({"Edema": [0, 1, np.nan], "Pleural Effusion": [1, np.nan, -1]})
    pd.testing.assert_frame_equal(read_labels(frame), expected)


@pytest.mark.parametrize("value", ["2", "0.5", "maybe"])
def test_a_bad_label_is_named(value):
    with pytest.raises(BicalError, match=r"'Edema' .* row 2"):
        read_labels(pd.DataFrame({"Edema": ["1", value]}, index=[1, 2]))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.csv", "id,report\na,x\nb,y\n", ["row 2", "row 3"]),
        ("t.csv", 'Title\n\nid,report\na,"x\ny"\n\n,\nid,report\nb,y\n', ["row 4", "row 8"]),
        ("t.csv", "sep=;\nid;report\na;x\nb;y\n", ["row 2", "row 3"]),
        ("t.jsonl", '{"id": "a", "report": "x"}\n\n{"id": "b"}\n', ["line 1", "line 3"]),
        ("t.json", '[{"id": "a", "report": "x"},\n\n{"id": "b"}]', ["record 1", "record 2"]),
    ],
)
def test_a_row_is_named_as_the_user_sees_it(tmp_path, name, text, expected):
    table = read_table(saved(tmp_path, text, name), ["id", "report"])
    assert [row_name(table, number) for number in table.index] == expected
    assert row_name(table[table["id"] == "b"], table.index[1], True) == f"{expected[1]} (id b)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('text\nA.\n""\nB.\n', ["A.", "", "B."]),
        ("text\r\n\r\nA.\r\n \r\n\r\nB.\r\n\r\n\r\n", ["", "A.", "", "", "B."]),
        ('text\nA.\n""\n', ["A.", ""]),
        ("text,,\nA.,,\n,,\nB.,,\n,,\n", ["A.", "", "B."]),
    ],
)
def test_a_blank_row_in_a_single_column_is_an_empty_text(tmp_path, text, expected):
    table = read_table(saved(tmp_path, text), ["text"])
    assert table["text"].to_dict() == dict(enumerate(expected, 2))


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_table_with_no_rows_keeps_its_columns(tmp_path, name):
    write_table(pd.DataFrame(columns=["id", "report"]), tmp_path / name)
    assert read_table(tmp_path / name).to_dict("list") == {"id": [], "report": []}
