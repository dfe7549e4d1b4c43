"""Rounds fit the quick model. The one that drafts is fitted once, when it is first needed."""

import logging
import os
import shutil

import pytest

from bical.drafts.models import open_model
from bical.generator.composed.generator import Composed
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
def start(models, tmp_path):
    images = write_images(tmp_path / "images", 20, 0).paths
    reports = ["The heart is enlarged.", "The lungs are clear."] * 10
    rows = "".join(f"{image},{report}\n" for image, report in zip(images, reports, strict=True))
    (tmp_path / "data.csv").write_text(f"image,report\n{rows}")
    usual = [f"composed.encoder={models / 'dinov2'}", "composed.grid=2", "runtime.device=cpu"]
    usual += ["strategies=random", "seeds=0", "rounds=2", "batch=4"]
    return lambda *more: run(tmp_path / "data.csv", tmp_path / "run", [*usual, *more], "composed")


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
