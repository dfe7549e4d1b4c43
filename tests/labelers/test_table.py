"""`bical label`, from the command line in."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from bical.data.findings import FINDINGS
from bical.data.io.tables import read_table
from bical.errors import BicalError
from flows.cli.label import app, labeler_settings


def label(*arguments):
    result = CliRunner().invoke(app, ["label", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def reports(tmp_path):
    path = tmp_path / "reports.csv"
    path.write_text('id,text\n007,"No\neffusion."\n1e5,Possible oedema\nNA,\n=1+1,None\n')
    return path


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl"])
def test_rows_and_columns_are_kept_and_labels_added(reports, name):
    out = reports.with_name(name)
    assert "4 rows" in label(reports, "--out", out, "--explain")
    table = read_table(out)
    assert list(table) == ["id", "text", *FINDINGS, "explanation"]
    assert table[["id", "text"]].to_numpy().tolist() == read_table(reports).to_numpy().tolist()
    assert list(table["Pleural Effusion"]) == ["0", "", "", ""]
    assert list(table["Edema"]) == ["", "-1", "", ""]
    assert table["explanation"].iloc[1] == "Edema uncertain: Possible oedema"


def test_the_explanation_says_why_a_report_is_not_normal(tmp_path):
    (tmp_path / "in.csv").write_text("text\nLungs clear. Swallowed coin.\nKein Pneumothorax.\n")
    label(tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--explain")
    assert list(read_table(tmp_path / "out.csv")["explanation"]) == [
        "Not known to be normal: Swallowed coin",
        "Not read: it is no English chest X-ray report",
    ]


def test_label_columns_in_the_input_survive_any_number_of_passes(tmp_path):
    (tmp_path / "0.csv").write_text("text,edema\nNo edema,yes\n")
    for step in range(3):
        label(tmp_path / f"{step}.csv", "--out", tmp_path / f"{step + 1}.csv")
    row = read_table(tmp_path / "3.csv").iloc[0]
    assert len(row) == 2 + 3 * 14
    assert (row["edema (input)"], row["Edema (input 2)"], row["Edema"]) == ("yes", "0", "0")


def test_a_blank_row_in_a_table_of_one_column_keeps_its_place(tmp_path):
    (tmp_path / "in.csv").write_text('text\n"Left effusion."\n""\n"Heart is enlarged."\n')
    label(tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert list(table["No Finding"]) == ["", "", ""]
    assert list(table["Pleural Effusion"]) == ["1", "", ""]
    assert list(table["Cardiomegaly"]) == ["", "", "1"]


def test_another_column_and_encoding(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("n;Informe\n1;Sin neumotórax\n", encoding="cp1252")
    options = ["--text-column", "informe", "--encoding", "cp1252"]
    label(tmp_path / "in.csv", "--out", tmp_path / "out.csv", *options)
    assert read_table(tmp_path / "out.csv")["informe"].iloc[0] == "Sin neumotórax"
    assert "1 of 1 reports do not look English" in caplog.text


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("reports.csv", [], "being read"),
        ("out.docx", [], "must name"),
        ("out.csv", ["--text-column", "report"], "report"),
        ("out.csv", ["--labeler", "chexbert", "--explain"], "only with the rules"),
        ("out.csv", ["--set", "rounds=3"], "only labeler"),
    ],
)
def test_a_mistake_writes_nothing(reports, out, options, message):
    before = reports.read_bytes()
    with pytest.raises(BicalError, match=message):
        label(reports, "--out", reports.with_name(out), *options)
    assert [path.read_bytes() for path in reports.parent.iterdir()] == [before]


def test_the_option_and_overrides_make_the_settings():
    settings = labeler_settings("chexpert", ["labeler.workers=8"])
    assert (settings.name, settings.workers) == ("chexpert", 8)
    assert labeler_settings(None, None).name == "rules"
