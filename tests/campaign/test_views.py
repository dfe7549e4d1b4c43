"""Sheets, Label Studio and exports have all of a study's views, and its indication."""

import json
import re

import openpyxl
import pytest
from label_studio_sdk.label_interface import LabelInterface

from bical.campaign.answers import submit
from bical.campaign.ledger import Ledger
from bical.data import load_image
from bical.data.intake import load_studies
from bical.data.io.tables import read_table, write_table
from bical.data.settings import DataSettings
from tests.campaign.world import begin, command, pick, reports, sheet, write_manifest


@pytest.fixture
def two_views(tmp_path, models):
    columns = {
        "study_id": list("aabcd"),
        "view": ["LATERAL", "PA", "PA", "PA", "PA"],
        "indication": ["=Cough <b>", "=Cough <b>", "", "Fever", "Pain"],
        "split": ["train"] * 4 + ["test"],
    }
    data = write_manifest(tmp_path / "data", ["a-side", "a", "b", "c", "d"], **columns)
    pick(folder := begin(tmp_path / "campaign", data, models))
    return folder


def test_a_workbook_links_to_every_view(two_views, tmp_path):
    command("campaign", "next", two_views.path, "--out", out := tmp_path / "batch.xlsx")
    cells = [cell for row in openpyxl.load_workbook(out).active for cell in row]
    links = [cell.hyperlink.target for cell in cells if cell.hyperlink]
    assert len(links) == 5 and all((tmp_path / link).is_file() for link in links)


def test_a_sheet_and_an_export(two_views, tmp_path):
    command("campaign", "next", two_views.path, "--out", out := tmp_path / "out/batch.csv")
    table = read_table(out).set_index("id")
    assert (table.at["a", "indication"], table.at["b", "image_2"]) == ("=Cough <b>", "")
    lateral = load_image(tmp_path / "data/0.png").tobytes()
    assert load_image(out.parent / table.at["a", "image_2"]).tobytes() == lateral
    page = (out.parent / "batch-files/contact-sheet.html").read_text()
    assert page.count("<img") == 5 and "Indication: =Cough &lt;b&gt;" in page

    write_table(table.assign(report="Clear.").reset_index(), out)
    submit(two_views, out, "A")
    assert len(reports(two_views)) == 4
    command("campaign", "export", two_views.path, "--manifest", tmp_path / "labelled.csv")
    exported = load_studies(tmp_path / "labelled.csv", DataSettings()).rows.set_index("indication")
    [further] = exported.at["=Cough <b>", "other_images"]
    assert len(exported) == 4
    assert further["view"] == "LATERAL" and load_image(further["image"]).tobytes() == lateral

    command("campaign", "add", two_views.path, out.parent / "batch-files")
    assert len(Ledger.read(two_views).studies) == 4


def test_label_studio(two_views, tmp_path):
    command("campaign", "next", two_views.path, "--out", tmp_path / "tasks.json")
    interface = LabelInterface((tmp_path / "tasks-files/labelling-config.xml").read_text())
    interface.validate()
    tasks = json.loads((tmp_path / "tasks.json").read_bytes())
    assert all(map(interface.validate_task, tasks))
    shown = {task["data"]["indication"]: len(task["data"]["images"]) for task in tasks}
    assert shown == {"=Cough <b>": 2, "": 1, "Fever": 1, "Pain": 1}


def test_writing_a_batch_again_renumbers_nothing(two_views, tmp_path):
    def write(name):
        command("campaign", "next", two_views.path, "--out", tmp_path / name)
        page = (tmp_path / "batch-files/contact-sheet.html").read_text()
        return read_table(tmp_path / name), re.findall(r"(\w) <small>number (\d)", page), page

    table, cards, _ = write("batch.csv")
    assert cards == [(study, str(row)) for row, study in enumerate(table["id"], 2)]
    submit(two_views, sheet(tmp_path / "a.csv", {cards[0][0]: "Clear."}), "A")
    table, left, page = write("batch.csv")
    assert left == cards[1:] == list(zip(table["id"], table["number"], strict=True))
    assert f"Answered already: number 2 ({cards[0][0]})" in page
