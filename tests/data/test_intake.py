from pathlib import Path

import pandas as pd
import pydicom
import pytest

from bical.campaign.ledger import Ledger
from bical.data.intake import load_studies
from bical.data.prepare import prepare
from bical.data.settings import DataSettings
from bical.data.studies import Studies
from bical.drafts.inputs import read_requests
from tests.campaign.world import begin, write_dicom
from tests.data.chests import write_chests
from tests.data.manifests import write_manifest


def load(path, **settings):
    return load_studies(path, DataSettings(**settings))


def names(intake):
    return [Path(image).name for image in intake.rows["image"]]


def view_code(value="", meaning=""):
    code = pydicom.Dataset()
    code.CodeValue, code.CodeMeaning = value, meaning
    return {"ViewPosition": "", "ViewCodeSequence": [code]}


DERIVED = {"ImageType": ["DERIVED", "PRIMARY"]}
RAW = {"ImageType": ["ORIGINAL", "PRIMARY"], "PresentationIntentType": "FOR PROCESSING"}


def test_runs_campaigns_and_drafts_make_the_same_studies(tmp_path, models):
    headers = {
        "a1": (1, view_code("399173006")),
        "a2": (1, DERIVED),
        "a3": (1, view_code("399348003") | {"Manufacturer": "Acme", "PatientAge": "018M"}),
        "b": (2, {}),
        "c": (3, {"StudyInstanceUID": "1.2.826.99.2"}),
        "ct": (4, {"Modality": "CT"}),
        "side": (5, {"ViewPosition": "LL"}),
    }
    for name, (patient, tags) in headers.items():
        write_dicom(tmp_path / "data" / name, patient, **tags)
    files = [*headers, *write_chests(tmp_path / "data", "LFL")]
    table = {"image": files, "study_id": [""] * 7 + ["d", "d", "e"], "report": "Clear lungs."}
    pd.DataFrame(table).to_csv(path := tmp_path / "data/manifest.csv", index=False)

    run = prepare(path, DataSettings(validation_share=0), "test", None)
    campaign = Ledger.read(begin(tmp_path / "campaign", path, models, test=1)).studies
    drafted = {one.id: one.study for one in read_requests([path], DataSettings()) if one.study}
    assert sorted(drafted) == ["1.png", "a3", "b", "c"]
    assert dict(zip(run.studies["id"], Studies.from_table(run.studies), strict=True)) == drafted
    assert dict(zip(campaign.index, Studies.from_table(campaign), strict=True)) == drafted
    first = drafted["a3"]
    assert (first.view, first.age, first.machine, len(first.images)) == ("AP", 1.5, "Acme", 3)
    assert run.left_out == {"not a radiograph": 1, "lateral only": 2}


@pytest.mark.parametrize(
    ("first", "second", "images"),
    [
        (view_code(meaning="Left lateral"), view_code(meaning="postero-anterior"), 2),
        (view_code("R-10232") | {"ViewPosition": "PA"}, {}, 2),
        ({"ViewPosition": "", "SeriesDescription": "CHEST_LAT"}, {"ViewPosition": ""}, 2),
        (DERIVED, {"ViewPosition": ""}, 2),
        ({"SeriesDescription": "PA bone suppression"}, {}, 2),
        ({"ViewPosition": "LL"}, DERIVED, 2),
        (RAW, DERIVED, 1),
        ({"BodyPartExamined": "ABDOMEN"}, {"BodyPartExamined": "THX"}, 1),
    ],
)
def test_the_main_image_is_the_original_frontal_view(tmp_path, first, second, images):
    write_dicom(tmp_path / "a", 1, **first)
    write_dicom(tmp_path / "b", 1, **second)
    intake = load(tmp_path)
    assert names(intake) == ["b"] and len(intake.rows["other_images"].item()) + 1 == images


@pytest.mark.parametrize("settings", [{}, {"subset": 0.5}])
@pytest.mark.parametrize("views", [["", ""], ["PA", "PA"], ["AP", "?"]])
def test_the_pixels_decide_where_tags_are_missing_or_disagree(tmp_path, views, settings):
    images = write_chests(tmp_path / "chests", "LF")
    intake = load(write_manifest(tmp_path, 2, image=images, study_id="s", view=views), **settings)
    assert names(intake) == ["1.png"]
    assert intake.rows["other_images"].item() == [{"image": images[0], "view": "LATERAL"}]
    assert list(intake.disputed_views()) == images[: bool(views[0])]


def test_a_lateral_tag_stands_unless_its_studys_tags_are_swapped(tmp_path):
    images = write_chests(tmp_path / "chests", "LFF")
    columns = {"study_id": list("aab"), "view": ["PA", "LL", "LL"]}
    path = write_manifest(tmp_path, 3, image=images, **columns)
    assert names(load(path)) == ["1.png"]
    assert names(load(path, detect_views=True)) == ["1.png", "2.png"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"PatientID": "Another"}),
        ({}, {"PatientName": "Another^Person"}),
        ({"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19600101"}),
    ],
)
def test_two_patients_are_never_one_study(tmp_path, one, other):
    write_dicom(tmp_path / "a", 1, **one)
    write_dicom(tmp_path / "a-side", 1, ViewPosition="LL", **one)
    write_dicom(tmp_path / "b", 1, **other)
    (tmp_path / "t.csv").write_text("image,study_id,report\na,s,\na-side,s,Clear.\nb,s,\n")
    for source in (tmp_path, tmp_path / "t.csv"):
        intake = load(source)
        assert names(intake) == ["a", "b"] and list(map(len, intake.rows["other_images"])) == [1, 0]
    assert intake.rows["report"].tolist() == ["Clear.", ""]


def test_every_study_is_kept_or_counted(tmp_path):
    path = write_manifest(
        tmp_path,
        9,
        study_id=[*"aabbcdef", ""],
        view=["L", "PA", "L", "PA", "PA", "PA", "Axial", "PA", "Lateral"],
        modality=["X-ray"] * 7 + ["CT", "DX"],
        report=["Clear.", "", "", " ", *["Edema."] * 5],
        image=["" if n == 5 else f"images/{n}.png" for n in range(9)],
        age=["", "61", "", "", "6 months", *[""] * 4],
    )
    intake = load_studies(path, DataSettings(), needs_reports=True)
    kept = intake.rows[["id", "report", "age"]].to_numpy().tolist()
    assert kept == [["001", "Clear.", 61], ["004", "Edema.", 0.5]]
    assert intake.counts() == {
        "no image listed": 1,
        "no report text": 1,
        "not a radiograph": 2,
        "lateral only": 1,
    }
    assert any("study_id column" in note for note in intake.notes)
    assert load(path, unit="image").rows["id"].tolist() == ["000", "001", "002", "003", "004"]
