"""The patch network, with a tiny random encoder, on small marks that can be anywhere."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from bical.compute.cache import cache_folder
from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.encoders.pixels import Preprocessing
from bical.generator.composed import patches
from bical.generator.exported import open_export, write_export
from tests.generator.composed.world import NORMAL, composed

LEARNT, FINDING = 100, "Lung Lesion"


@pytest.fixture(autouse=True, scope="module")
def few_images_are_enough():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patches, "FEWEST_IMAGES", 40)
        patch.setattr(patches, "_CASES_FOR_A_MAP", {"lung lesion": 50, "edema": 1})
        yield


def marked_images(folder, count, seed=0):
    """Every other image has a stripe in one cell of 4 × 4. Its brightness is the usual one."""
    rng, paths, cells = np.random.default_rng(seed), [], []
    for number in range(count):
        pixels, (row, column) = rng.normal(120, 25, (32, 32)), rng.integers(0, 4, 2)
        if number % 2:
            pixels[8 * row : 8 * row + 8, 8 * column : 8 * column + 8] += np.tile([50, -50], 4)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
        paths.append(folder / f"{number}.png")
        cells.append((row, column))
    return Studies.of(paths), np.arange(count) % 2 == 1, np.array(cells)


def reports_of(has):
    return np.where(has, "There is a lung nodule.", NORMAL).tolist()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return marked_images(tmp_path_factory.mktemp("marks"), 160)


@pytest.fixture(scope="module")
def trained(models, world):
    generator = composed(models, patch_network="always", pixels=32)  # A mark then fills a patch.
    generator.fit(world[0][:LEARNT], reports_of(world[1][:LEARNT]))
    return generator


def test_it_finds_a_small_mark_better_than_the_ridge_alone(trained, models, world):
    studies, has, _ = world
    ridge = composed(models)
    ridge.fit(studies[:LEARNT], reports_of(has[:LEARNT]))
    ours, theirs = (
        roc_auc_score(has[LEARNT:], model.finding_probabilities(studies[LEARNT:])[FINDING])
        for model in (trained, ridge)
    )
    assert ours > 0.9 and ours > theirs + 0.05
    assert not ridge.heat_maps(studies[:2]).any()


def test_the_heat_map_is_highest_at_the_mark_and_other_findings_get_none(trained, world):
    studies, has, cells = world
    maps = trained.heat_maps(studies[LEARNT:])[has[LEARNT:]]
    at = trained.findings.index(FINDING)
    peaks = np.array([np.unravel_index(heat.argmax(), heat.shape) for heat in maps[:, at]]) // 3
    assert (peaks == cells[LEARNT:][has[LEARNT:]]).all(1).mean() > 0.8
    assert not np.delete(maps, at, 1).any()


def test_it_survives_saving_and_export_and_drafting_adds_no_patches_to_the_cache(
    trained, models, tmp_path
):
    def cached_patches():
        return sorted((cache_folder() / "arrays").glob("projected-patches-*/*.npy"))

    new, before = marked_images(tmp_path, 4, seed=1)[0], cached_patches()
    (tmp_path / "saved").mkdir()
    trained.save(tmp_path / "saved")
    loaded = composed(models)
    loaded.load(tmp_path / "saved")
    found = loaded.finding_probabilities(new)
    assert cached_patches() == before
    np.testing.assert_allclose(found, trained.finding_probabilities(new), atol=1e-5)
    write_export("composed", loaded, new[:2], tmp_path / "export")
    exported = open_export(tmp_path / "export", Runtime(device="cpu"))
    np.testing.assert_allclose(exported.finding_probabilities(new), found, atol=1e-3)
    before = cached_patches()
    every_round = composed(models, patch_network="always")
    every_round.load(tmp_path / "saved")
    every_round.finding_probabilities(marked_images(tmp_path, 1, seed=3)[0])
    assert cached_patches() != before


@pytest.mark.parametrize(
    ("encoder", "chosen", "read_at"), [("dinov2", None, 48), ("dinov2", 32, 32), ("vit", None, 32)]
)
def test_only_a_dinov2_of_no_chosen_size_is_shown_larger_images_and_an_export_keeps_the_size(
    models, world, tmp_path, monkeypatch, encoder, chosen, read_at
):
    studies, has = world[0][:48], world[1][:48]
    options = {"encoder": str(models / encoder), "pixels": chosen}
    generator = composed(models, patch_network="always", **options)
    generator.fit(studies, reports_of(has))
    write_export("composed", generator, studies[:2], tmp_path / "export")
    sizes, read = set(), Preprocessing.read
    monkeypatch.setattr(Preprocessing, "read", lambda p, s: sizes.add(p.size) or read(p, s))
    new = marked_images(tmp_path, 2, seed=read_at + len(encoder))[0]
    found = open_export(tmp_path / "export", Runtime(device="cpu")).finding_probabilities(new)
    assert sizes == {32, read_at}
    np.testing.assert_allclose(found, generator.finding_probabilities(new), atol=1e-3)


def test_held_out_probabilities_gain_nothing_from_a_patients_other_images(models, tmp_path):
    """The labels are random, and each patient has three images that are nearly the same."""
    rng, members = np.random.default_rng(0), []
    has = np.repeat(rng.permutation(40) % 2 == 0, 3)
    for number, pixels in enumerate(np.repeat(rng.normal(120, 40, (40, 32, 32)), 3, 0)):
        noisy = (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(path := tmp_path / f"{number}.png")
        members.append(Studies.of([path]).members[0]._replace(patient=f"p{number // 3}"))

    def stated(studies):
        generator = composed(models, patch_network="always")
        generator.fit(studies, reports_of(has))
        return sum(len(draft.stated) for draft in generator.draft(studies))

    assert stated(Studies(tuple(members))) == 0
    assert stated(Studies(tuple(study._replace(patient="") for study in members))) > 30


def test_an_image_that_is_gone_is_still_learnt_from_by_its_cached_grid(models, tmp_path, caplog):
    (folder := tmp_path / "images").mkdir()
    studies, has, _ = marked_images(folder, 50, seed=2)
    composed(models).fit(studies, reports_of(has))
    shutil.move(studies.paths[0], tmp_path)
    generator = composed(models, patch_network="always")
    generator.fit(studies, reports_of(has))
    assert "can no longer be read" in caplog.text
    assert generator.finding_probabilities(studies[:2]).notna().all(axis=None)
