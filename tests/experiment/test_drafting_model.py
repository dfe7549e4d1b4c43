"""Rounds fit the quick model. The one that drafts is fitted once, when it is first needed."""

import logging
import os
import shutil

import pandas as pd
import pytest

from bical.campaign.advance import advance
from bical.campaign.start import start as start_campaign
from bical.config.resolve import resolve_settings
from bical.drafts.models import open_model
from bical.generator.composed.generator import Composed
from bical.store import CampaignFolder
from tests.experiment.runs import run
from tests.tiny import write_images


@pytest.fixture
def fits(monkeypatch):
    """The setting `patch_network` and the number of studies of each fit."""
    made, fit = [], Composed.fit

    def recorded(self, studies, reports):
        made.append((self._options.patch_network, len(studies)))
        return fit(self, studies, reports)

    monkeypatch.setattr(Composed, "fit", recorded)
    return made


@pytest.fixture
def settings(models, tmp_path):
    images = write_images(tmp_path / "images", 20, 0).paths
    reports = ["The heart is enlarged.", "The lungs are clear."] * 10
    pd.DataFrame({"image": images, "report": reports}).to_csv(tmp_path / "data.csv", index=False)
    tiny = [f"composed.encoder={models / 'dinov2'}", "composed.grid=2", "runtime.device=cpu"]
    return [*tiny, "strategies=random", "seeds=0", "rounds=2", "batch=4"]


@pytest.fixture
def start(settings, tmp_path):
    data = tmp_path / "data.csv"
    return lambda *more: run(data, tmp_path / "run", [*settings, *more], "composed")


def test_it_is_fitted_at_first_need_and_pruned_with_its_round(start, fits):
    folder = start()
    assert fits == [("drafts", 4), ("drafts", 8)]
    first, again = open_model(folder), open_model(folder)
    assert fits[2:] == [("always", 8)]
    assert first.folder == again.folder == folder / "trials/random/seed-0/round-02/drafting-model"
    start("rounds=3", "composed.patch_network=never")
    assert not first.folder.exists()
    assert open_model(folder).folder.name == "model" and fits[3:] == [("never", 12)]


def test_a_read_only_run_keeps_it_in_the_cache(start, fits, monkeypatch, caplog):
    folder = start()
    files = set(folder.rglob("*"))
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)
    with caplog.at_level(logging.INFO, "bical"):
        assert open_model(folder).folder == open_model(folder).folder
    assert fits[2:] == [("always", 8)] and set(folder.rglob("*")) == files
    assert "read-only" in caplog.text


def test_without_its_images_a_run_says_that_it_drafts_with_the_quick_model(start, tmp_path, caplog):
    folder = start()
    shutil.move(tmp_path / "images", tmp_path / "moved")
    assert open_model(folder).folder.name == "model"
    assert "8 of the 8 labelled images are missing or changed" in caplog.text
    shutil.move(tmp_path / "moved", tmp_path / "images")
    assert open_model(folder).folder.name == "drafting-model"


def test_a_campaign_fits_and_scores_it_at_once_and_selects_with_the_quick_one(
    settings, fits, tmp_path, monkeypatch
):
    loaded, load = [], Composed.load
    monkeypatch.setattr(Composed, "load", lambda *both: (loaded.append(both[1].name), load(*both)))
    table = pd.read_csv(tmp_path / "data.csv").assign(split=["train"] * 16 + ["test"] * 4)
    table.assign(report=table["report"][:8]).to_csv(tmp_path / "data.csv", index=False)
    chosen = resolve_settings("composed", overrides=[*settings, "strategies=findings"])
    start_campaign(tmp_path / "campaign", tmp_path / "data.csv", chosen)
    advance(CampaignFolder.open(tmp_path / "campaign"))
    assert loaded == ["drafting-model", "model"]
    assert open_model(tmp_path / "campaign").folder.name == "drafting-model"
    assert [network for network, _ in fits] == ["drafts", "always"]
