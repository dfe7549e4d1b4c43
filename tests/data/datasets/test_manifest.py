import pytest

from bical.data.dataset import COLUMNS, DETAILS
from bical.data.datasets.layouts import read_dataset
from bical.data.settings import DataSettings
from bical.errors import BicalError
from tests.data.manifests import write_manifest


def read(path, **settings):
    return read_dataset(path, DataSettings(**settings), needs_reports=True)


def test_two_columns_are_enough(tmp_path):
    studies = read(write_manifest(tmp_path, 2, id=None, report=["None", "NA"])).images
    assert set(studies.columns) == {*COLUMNS, *DETAILS}
    assert studies["id"].tolist() == ["images/0.png", "images/1.png"]
    assert studies["image"].tolist() == [str(tmp_path / name) for name in studies["id"]]
    assert studies["report"].tolist() == ["None", "NA"]
    assert studies["patient_id"].is_unique


def test_a_manifest_saved_on_windows(tmp_path):
    (tmp_path / "Manifest.CSV").write_bytes(
        "Chest films;;;;;\r\n\r\nID;Patient ID;IMAGE;Report;Split;edema\r\n"
        '007;1e5; .\\images\\a.png;"Œdème.\r\nStable. ";Val;-1,0\r\n'.encode("cp1252")
    )
    assert read(tmp_path, encoding="cp1252").images.loc[0, [*COLUMNS, "Edema"]].to_dict() == {
        "id": "007",
        "patient_id": "1e5",
        "study_id": "007",
        "image": str(tmp_path / "images" / "a.png"),
        "view": "",
        "split": "validation",
        "report": "Œdème.\nStable.",
        "Edema": -1,
        "indication": "",
    }


def test_a_title_as_wide_as_the_header(tmp_path):
    (tmp_path / "manifest.csv").write_text("Exported,May\nimage,report\na.png,Clear.\n")
    assert read(tmp_path).images["report"].tolist() == ["Clear."]


def test_other_column_names_and_separators_are_settings(tmp_path):
    (tmp_path / "m.csv").write_text("image~caption~subject\n/a.png~Clear.~p1\n")
    with pytest.raises(BicalError, match=r"data\.separator"):
        read(tmp_path / "m.csv")
    with pytest.raises(BicalError, match=r"data\.columns\.report to"):
        read(tmp_path / "m.csv", separator="~")
    columns = {"report": "caption", "patient_id": "subject"}
    studies = read(tmp_path / "m.csv", separator="~", columns=columns).images
    assert studies.loc[0, ["image", "report", "patient_id"]].tolist() == ["/a.png", "Clear.", "p1"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"report": None}, "no column 'report'"),
        ({"id": ["secret", "b", "secret "]}, "repeated id in row 4"),
        ({"id": None, "image": ["secret.png"] * 3}, "repeated image in row 3 .* 1 more"),
        ({"id": ["a", "", "c"]}, "blank id in row 3"),
        ({"split": ["train", "holdout", "test"]}, "split that is not .* row 3"),
        ({"split": ["train", "test", ""]}, "split that is not .* row 4"),
        ({"image": ["a.png", "C:\\secret\\b.png", "c.png"]}, "Windows drive in row 3"),
        ({"Edema": ["1", "0", "secret"]}, "'Edema' .* row 4"),
    ],
)
def test_bad_rows_are_named_by_number(tmp_path, columns, message):
    with pytest.raises(BicalError, match=message) as caught:
        read(write_manifest(tmp_path, 3, **columns))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("columns", "settings", "report"),
    [
        ({"Findings": "Hazy base", "Impression": "Pneumonia."}, {}, "Hazy base. Pneumonia."),
        ({"findings": "", "impression": "Pneumonia."}, {}, "Pneumonia."),
        ({"report": "No pneumonia.", "impression": "Pneumonia"}, {}, "No pneumonia. Pneumonia"),
        (
            {"report": "Hazy base\nPneumonia.", "impression": "Pneumonia."},
            {},
            "Hazy base\nPneumonia.",
        ),
        (
            {"a": "Hazy.", "b": "Flu."},
            {"columns": {"report": "a", "impression": "b"}},
            "Hazy. Flu.",
        ),
        ({"a": "Hazy.", "impression": "Flu."}, {"columns": {"report": "a"}}, "Hazy."),
        ({"findings": "Hazy.", "impression": "Flu."}, {"text": "impression"}, "Flu."),
        ({"report": "Hazy.", "impression": "Flu."}, {"as_given": True}, "Hazy."),
    ],
)
def test_the_columns_of_two_sections_make_one_report(tmp_path, columns, settings, report):
    path = write_manifest(tmp_path, 1, **{"report": None} | columns)
    assert read(path, **settings).images["report"].tolist() == [report]


def test_a_column_of_findings_alone_is_no_report(tmp_path):
    path = write_manifest(tmp_path, 1, report=None, findings="Effusion|Mass")
    assert read_dataset(path, DataSettings()).images["report"].tolist() == [""]


def test_studies_numbered_within_each_patient_stay_apart(tmp_path):
    path = write_manifest(tmp_path, patient_id=list("ppqq"), study_id=list("1112"))
    assert read(path).images["study_id"].tolist() == ["p/1", "p/1", "q/1", "q/2"]


def test_a_whole_number_written_as_a_float_is_the_same_patient(tmp_path):
    path = write_manifest(tmp_path, patient_id=["12", "12.0", "012", "1.2.0"])
    assert read(path).images["patient_id"].tolist() == ["12", "12", "012", "1.2.0"]


def test_blank_ids_match_no_other_row(tmp_path):
    path = write_manifest(tmp_path, 3, study_id=["001", "", ""], patient_id=["002", "", ""])
    assert read(path).images["patient_id"].nunique() == 3


def test_a_folder_of_images_has_no_reports(tmp_path):
    write_manifest(tmp_path, 2).unlink()
    (tmp_path / "images" / "._0.png").write_text("left by macOS")
    (tmp_path / "README").write_text("not an image")
    (tmp_path / "1.2.840.5").write_bytes(bytes(128) + b"DICM")
    studies = read(tmp_path).images
    assert studies["id"].tolist() == ["1.2.840.5", "images/0.png", "images/1.png"]
    assert set(studies["report"]) == {""}


def test_a_folder_with_no_data_or_two_manifests_is_refused(tmp_path):
    with pytest.raises(BicalError, match="holds no manifest"):
        read(tmp_path)
    write_manifest(tmp_path)
    (tmp_path / "manifest.jsonl").touch()
    with pytest.raises(BicalError, match=r"manifest\.csv and manifest\.jsonl"):
        read(tmp_path)


def test_a_row_that_lists_several_images_is_one_study(tmp_path):
    (tmp_path / "t.json").write_text(
        '{"s1": {"files": ["l.png", "f.png"], "view": ["LL", "PA"], "report": "A.", "Edema": 1},'
        ' "s2": {"files": ["g.png"], "report": "B."}, "s3": {"files": [], "report": "C."}}'
    )
    dataset = read(tmp_path / "t.json", columns={"image": "files"})
    assert dataset.images[["id", "study_id", "view"]].to_numpy().tolist() == [
        ["s1/1", "s1", "LL"],
        ["s1/2", "s1", "PA"],
        ["s2", "image:s2", ""],
    ]
    assert dataset.images["Edema"][0] == 1 and dataset.left_out == {"no image listed": 1}


def test_a_refused_rows_id_is_in_the_details_alone(tmp_path):
    (tmp_path / "manifest.csv").write_text("Title\nid,image,report\nx9,a,A.\n\nx9,b,B.\n")
    with pytest.raises(BicalError, match=r"repeated id in row 5\.") as caught:
        read(tmp_path)
    assert caught.value.details == "row 5 (id x9)" and "x9" not in str(caught.value)
