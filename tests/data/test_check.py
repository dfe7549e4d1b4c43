import json
import shutil

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from flows.cli import app
from tests.campaign.world import write_dicom
from tests.data.datasets.mimic_tree import write_mimic_tree
from tests.data.manifests import write_manifest


def bical_data(*arguments):
    result = CliRunner().invoke(app, ["data", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def check(*arguments):
    return json.loads(bical_data("check", "--json", *arguments))


def test_phantoms_are_written_and_checked(tmp_path):
    manifest = bical_data("phantom", tmp_path, "--studies", 10).strip()
    found = check(manifest, "--set", "data.test_share=0")
    assert (found["layout"], found["studies"], found["left_out"]) == ("manifest", 10, {})
    assert found["splits"]["test"] == 0
    assert sum(found["splits"].values()) == 10


def test_bad_images_and_leaks_are_counted_rather_than_fatal(tmp_path):
    write_manifest(
        tmp_path,
        6,
        split=["train", "test"] * 3,
        patient_id=list("aabcde"),
        report=["Clear."] * 5 + [""],
    )
    shutil.copy(tmp_path / "images/0.png", tmp_path / "images/1.png")
    (tmp_path / "images/2.png").unlink()
    (tmp_path / "images/3.png").write_text("<html>")
    found = check(tmp_path)
    assert found["studies"] == 3
    assert list(found["left_out"].values()) == [1, 1, 1]
    assert found["leaks"] == {"patients": 1, "images": 1}
    assert f"{tmp_path}/images/2.png: missing" in bical_data("check", tmp_path)

    quick = check(tmp_path, "--no-decode")
    assert (quick["studies"], quick["leaks"]["images"]) == (4, None)


def test_a_folder_of_images_is_described(tmp_path):
    write_manifest(tmp_path)
    found = check(tmp_path / "images")
    assert (found["layout"], found["studies"], found["splits"]) == ("images", 4, {})


def test_data_with_nothing_usable_is_described(tmp_path):
    assert check(write_manifest(tmp_path, report=""))["left_out"] == {"no report text": 4}
    write_manifest(tmp_path)
    shutil.rmtree(tmp_path / "images")
    assert check(tmp_path)["left_out"] == {"image files missing": 4}


def test_studies_are_counted_as_studies_when_each_image_is_a_label(tmp_path):
    tree = write_mimic_tree(tmp_path, patients=5)
    by_study, by_image = check(tree), check(tree, "--set", "data.unit=image")
    assert by_study["studies"] == by_study["images"] == by_image["studies"] < by_image["images"]


def test_nearly_flat_images_are_named_and_kept(tmp_path):
    write_manifest(tmp_path)
    blank = np.random.default_rng(0).integers(240, 250, (64, 64), np.uint8)
    blank[:4], blank[30:33, 30:33] = 0, 0  # a border and a marker
    Image.fromarray(blank).save(tmp_path / "images/1.png")
    for _ in range(2):  # The second time, it is remembered.
        found = check(tmp_path)
        assert (found["studies"], found["flat"]) == (4, [str(tmp_path / "images/1.png")])
    assert f"Nearly flat images\n  {tmp_path}/images/1.png" in bical_data("check", tmp_path)


def test_two_images_that_claim_to_be_frontal_are_one_study_and_a_note(tmp_path):
    for name in "ab":
        write_dicom(tmp_path / name, 1)
    found = check(tmp_path)
    assert (found["studies"], found["views"]) == (1, {"PA": 1})
    assert any("two or more images claim to be frontal: 1." in note for note in found["notes"])


def test_the_setting_for_missing_images_is_suggested(tmp_path):
    write_manifest(tmp_path, image=["0.png", "images/1.png", "2.png", "3.png"])
    notes = " ".join(check(tmp_path)["notes"])
    assert "data.image_folder" in notes
