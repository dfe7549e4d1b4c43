"""The campaign's form, up to its first suspension."""

import json

import pytest

from bical.campaign.ledger import Ledger
from bical.data.io.tables import read_table, write_table
from bical.errors import BicalError
from bical.store import CampaignFolder
from flows import campaign
from tests.flows.runs import read_all


@pytest.fixture
def submit(prefect, manifest, tmp_path, monkeypatch):
    """Submit the form, and return what the Resume dialog would say."""
    rows = read_table(manifest)
    images = rows[["id", "patient_id"]].assign(image=f"{manifest.parent}/" + rows["image"])
    write_table(images, tmp_path / "images.csv")
    monkeypatch.chdir(tmp_path)
    said = []
    monkeypatch.setattr(campaign, "_suspend", lambda turn, message: said.append(message))
    return lambda **fields: campaign.campaign(**fields) or said.pop()


def test_as_it_stands_the_form_asks_for_data(submit):
    with pytest.raises(BicalError, match="fill in `data`"):
        submit()


def test_a_first_start_that_fails_leaves_the_settings_open(submit, tiny, tmp_path):
    with pytest.raises(BicalError, match=r"was not started.*runtime.device=cuda:99"):
        submit(data="images.csv", settings=[*tiny, "runtime.device=cuda:99"])
    assert "Batch 1 needs" in submit(data="images.csv", settings=tiny)
    assert Ledger.read(CampaignFolder(tmp_path / "campaign")).settings.runtime.device == "cpu"


def test_a_field_that_cannot_take_effect_stops_the_run_before_any_change(submit, tiny, tmp_path):
    def stored():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    with pytest.raises(BicalError, match=r"was not started.*accession"):
        submit(data="images.csv", settings=tiny, pacs=True)
    submit(data="images.csv", budget=10, settings=tiny)
    before = stored()
    for name, value in {"data": "images.csv", "preset": "paper", "drafts": True}.items():
        with pytest.raises(BicalError, match=f"`{name}` cannot take effect"):
            submit(budget=14, **{name: value})
    assert stored() == before

    assert "Batch 1 needs" in submit(budget=14)
    cards = [one for one in read_all("artifacts") if one["key"] == "campaign"]
    facts = json.loads(max(cards, key=lambda card: card["created"])["data"])
    assert {"what": "Budget", "value": 14} in facts


def test_a_resumed_run_says_which_rows_it_waits_for(submit, tiny, tmp_path):
    submit(data="images.csv", settings=tiny, sheet="csv")
    folder = CampaignFolder(tmp_path / "campaign")
    assert "no file was submitted" in campaign._submit(folder, campaign.Answers())[0]

    sheet = read_table(path := folder.sheet(1, ".csv")).assign(report="The lungs are clear.")
    sheet.loc[sheet.index[[0, 2]], "report"] = ["N/A", "same as above"]
    write_table(sheet, path)
    news, accepted = campaign._submit(folder, campaign.Answers(path=str(path)))
    assert accepted and "clearly unusable: row 2, row 4." in news
    assert not any(text in news for text in ("N/A", "same as", *sheet["id"]))
