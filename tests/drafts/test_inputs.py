from pathlib import Path

import pandas as pd
import pytest

from bical.drafts.inputs import data_settings
from bical.errors import BicalError
from tests.campaign.world import write_dicom
from tests.drafts.world import requests_by_id, write_film, write_png


def images(request):
    return [(Path(image.path).name, image.view) for image in request.study.images]


def test_headers_group_a_folders_files_into_studies(tmp_path):
    write_film(tmp_path / "a/1", 1, "lateral", ViewPosition="LL")
    write_film(tmp_path / "b/2", 1)
    write_film(tmp_path / "b/3", 2)
    write_dicom(tmp_path / "b/report", 2, pixels=False, Modality="SR")
    write_png(tmp_path / "plain.png")
    (tmp_path / "read me.txt").write_text("No image.")
    found = requests_by_id(tmp_path)
    assert list(found) == ["b/2", "b/3", "plain.png"]
    assert images(found["b/2"]) == [("2", "PA"), ("1", "LL")]
    first, plain = found["b/2"], found["plain.png"]
    assert (first.accession, first.study_uid) == ("00770001", "1.2.826.99.1")
    assert first.patient_id == "MRN00001"
    assert (plain.accession, plain.study_uid, plain.patient_id, plain.study_id) == ("",) * 4
    assert not any(request.warnings for request in found.values())


@pytest.mark.parametrize(
    ("view", "tags", "words", "drafted"),
    [
        ("frontal", {"BodyPartExamined": "KNEE"}, "not a chest", False),
        ("frontal", {"Modality": "CT"}, "not a radiograph", False),
        ("frontal", {"ViewPosition": "LL"}, "only a lateral view", False),
        ("black", {}, "nearly flat", True),
    ],
)
def test_a_doubtful_image_keeps_its_row_with_one_warning(tmp_path, view, tags, words, drafted):
    file = write_film(tmp_path / "film.dcm", 1, view, **tags)
    for source in (tmp_path, file):
        [request] = requests_by_id(source).values()
        [warning] = request.warnings
        assert words in warning and bool(request.study) == drafted


def test_a_study_leaves_out_the_images_that_cannot_serve_and_says_why(tmp_path):
    cut = write_film(tmp_path / "1.dcm", 1)
    cut.write_bytes(cut.read_bytes()[:-3000])
    write_film(tmp_path / "2.dcm", 1, BodyPartExamined="ABDOMEN")
    write_film(tmp_path / "3.dcm", 1, "black")
    write_film(tmp_path / "4.dcm", 1)
    [request] = requests_by_id(tmp_path).values()
    assert images(request) == [("4.dcm", "PA")]
    reasons = [warning.partition("(")[2] for warning in request.warnings]
    assert reasons == ["unreadable: cut off or damaged).", "not a chest).", "nearly flat)."]


def test_an_unreadable_file_keeps_its_row_in_a_folder_and_is_refused_by_name(tmp_path):
    good = write_png(tmp_path / "good.png")
    (tmp_path / "copy.png").write_bytes(good.read_bytes())
    (tmp_path / "bad.png").write_text("No image.")
    (tmp_path / "empty.jpg").touch()
    found = requests_by_id(tmp_path)
    assert [name for name, request in found.items() if request.study] == ["copy.png", "good.png"]
    assert "cannot be read: empty" in found["empty.jpg"].warnings[0] and "bad.png" in found
    with pytest.raises(BicalError, match="1 of 2 images cannot be read"):
        requests_by_id(good, tmp_path / "bad.png")


def test_a_manifest_gives_studies_views_indications_and_numbers(tmp_path):
    write_png(tmp_path / "side.png", "lateral")
    write_png(tmp_path / "front.png")
    rows = {
        "id": ["x", "007", "z"],
        "file": ["side.png", "front.png", "gone.png"],
        "study_id": ["s1", "s1", "s2"],
        "view": ["lateral", "frontal", ""],
        "indication": ["Cough", "", ""],
        "Accession Number": ["0042", "0042", ""],
    }
    pd.DataFrame(rows).to_csv(tmp_path / "new.csv", index=False)
    columns = data_settings(["data.columns.image=file"]).columns
    found = requests_by_id(tmp_path / "new.csv", columns=columns)
    assert list(found) == ["007", "z"] and "missing" in found["z"].warnings[0]
    first = found["007"]
    assert images(first) == [("front.png", "FRONTAL"), ("side.png", "LATERAL")]
    assert (first.study.indication, first.accession, first.study_id) == ("Cough", "0042", "s1")
    assert first.patient_id == ""
    assert len(requests_by_id(tmp_path / "new.csv", columns=columns, unit="image")) == 3


def test_a_manifests_row_with_no_image_keeps_its_row(tmp_path):
    write_png(tmp_path / "1.png")
    (tmp_path / "new.csv").write_text("image,indication\n,Fever\n\n1.png,Cough\n,Pain\n")
    found = requests_by_id(tmp_path / "new.csv")
    assert list(found) == ["1.png", "row 2", "row 5"]
    assert "lists no image" in found["row 5"].warnings[0]


def test_images_named_singly_get_a_row_each_and_two_folders_keep_their_ids_apart(tmp_path):
    files = [write_film(tmp_path / name / "1.dcm", 1) for name in "ab"]
    assert list(requests_by_id(*files)) == list(map(str, files))
    assert list(requests_by_id(tmp_path / "a", tmp_path / "b")) == list(map(str, files))


def test_only_data_settings_apply():
    with pytest.raises(BicalError, match=r"only data\.\* can change"):
        data_settings(["decoding.beams=4"])
