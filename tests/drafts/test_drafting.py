import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bical
from bical.data.findings import FINDINGS
from bical.data.studies import Studies
from bical.drafts.models import open_model
from bical.generator import PROBABILITY
from bical.generator.exported import write_export
from bical.generator.familiarity import KnownImages
from tests.drafts.world import write_film, write_png

COLUMNS = {
    "id",
    "draft",
    "findings",
    "suggested",
    "not_assessed",
    "warning",
    "notes",
    "accession",
    "study_uid",
    "notice",
}


@pytest.fixture
def folder(tmp_path, phantoms):
    folder = tmp_path / "new"
    write_film(folder / "a.dcm", 1)
    (folder / "b.png").write_text("No image.")
    write_png(folder / "c.png", "black")
    shutil.copy(phantoms.iloc[0], folder / "d.png")
    return folder


def test_a_folder_gives_a_row_a_study_with_each_findings_probability(composed_run, folder):
    table = bical.draft(composed_run, folder).set_index("id", drop=False)
    assert set(table) > COLUMNS and list(table.index) == ["a.dcm", "b.png", "c.png", "d.png"]
    probabilities = table[[PROBABILITY + name for name in FINDINGS]]
    assert probabilities.drop("b.png").stack().between(0, 1).all()
    assert probabilities.loc["b.png"].isna().all()
    assert table.loc[["b.png", "c.png"], "draft"].tolist() == ["", ""]
    assert table.loc["a.dcm", ["accession", "study_uid"]].tolist() == ["00770001", "1.2.826.99.1"]
    assert "flat" in table.loc["c.png", "warning"] and table.loc["d.png", "warning"] == ""
    assert "Pneumothorax" in table.loc["d.png", "not_assessed"]


def test_a_manifest_is_drafted_as_the_run_drafted_it(composed_run, manifest):
    expected = pd.read_parquet(next(composed_run.rglob("generations.parquet"))).set_index("id")
    table = bical.draft(composed_run, str(manifest)).set_index("id")
    assert len(table) == 40
    pd.testing.assert_frame_equal(
        *(own.loc[expected.index].filter(like=PROBABILITY) for own in (table, expected)), atol=1e-3
    )


def test_a_generator_that_predicts_no_findings_lists_those_that_it_wrote(small_run, manifest):
    table = bical.draft(small_run, manifest)
    named = (bical.label(table["draft"]).drop(columns="No Finding") == 1).sum(axis="columns")
    assert set(table) > COLUMNS and table.filter(like=PROBABILITY).columns.empty
    assert [len(list(filter(None, cell.split("; ")))) for cell in table["findings"]] == list(named)


def test_images_named_singly_give_a_row_each(small_run, folder):
    files = [folder / "c.png", folder / "d.png", folder / "c.png"]
    table = bical.draft(small_run, files)
    assert table["image"].tolist() == list(map(str, files))
    assert table["warning"].astype(bool).tolist() == [True, False, True]


def test_a_folder_with_nothing_readable_still_gives_its_rows(small_run, tmp_path):
    (tmp_path / "a.png").touch()
    table = bical.draft(small_run, tmp_path)
    assert table[["id", "draft"]].to_numpy().tolist() == [["a.png", ""]] and table["warning"].all()


@pytest.mark.parametrize(
    ("run", "kind"), [("composed_run", "composed"), ("small_run", "encoder-decoder")]
)
def test_an_exported_model_drafts_a_folder(run, kind, folder, tmp_path, request):
    run = request.getfixturevalue(run)
    generator = open_model(run, None, None, "cpu").generator
    write_export(kind, generator, Studies.of([folder / "d.png"]), tmp_path / "model")
    exported, trained = (bical.draft(path, folder) for path in (tmp_path / "model", run))
    assert exported.iloc[3, :4].equals(trained.iloc[3, :4])
    assert "flat" in exported["warning"][2]


@pytest.mark.parametrize("run", ["composed_run", "small_run"])
def test_an_image_unlike_the_pool_is_warned_of(run, phantoms, tmp_path, request, monkeypatch):
    """The check of the view is off, so only the model's own features can tell."""
    monkeypatch.setattr("bical.drafts.inputs.DOUBTFUL", 0)
    run = request.getfixturevalue(run)
    stripes = np.tile(np.repeat([255, 0, 255, 0, 255], [12, 30, 12, 30, 12]), (96, 1))
    Image.fromarray(stripes.astype(np.uint8)).save(tmp_path / "stripes.png")
    assert "unlike" in bical.draft(run, tmp_path)["warning"][0]
    assert bical.draft(run, list(phantoms))["warning"].str.contains("unlike").mean() <= 0.1


def test_more_features_than_images_do_not_make_the_same_site_unfamiliar():
    images = np.random.default_rng(0).normal(size=(140, 1, 400))
    known = KnownImages.fit(images[:100])
    assert sum(map(bool, known.doubts(known.scores(images[100:]), True))) <= 2
    assert all(known.doubts(known.scores(images[100:] + 0.5), True))
