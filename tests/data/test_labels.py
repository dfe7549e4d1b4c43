import pandas as pd
import pytest

from bical.data.datasets.layouts import read_dataset
from bical.data.findings import FINDINGS
from bical.data.labels import label_columns, read_answer, write_answer
from bical.data.settings import DataSettings
from bical.errors import BicalError

CLEAN = [{"Effusion": 1, "Mass": 1}, {}, {"Mass": 1}, {"Effusion": 1}, {"Mass": 1}]


def read(tmp_path, needs_reports=True, blank=None, **columns):
    table = pd.DataFrame(columns)
    table.assign(image=[f"{n}.png" for n in table.index]).to_csv(tmp_path / "m.csv", index=False)
    labels = [name for name in columns if name != "report"]
    settings = DataSettings(columns={"labels": ",".join(labels)}, blank_labels=blank)
    return read_dataset(tmp_path / "m.csv", settings, needs_reports)


def labels_of(dataset):
    return [read_answer(answer)[1] for answer in dataset.images["report"]]


@pytest.mark.parametrize(
    ("both", "nothing"),
    [
        ("Effusion|Mass", "No Finding"),
        (" Mass ; Effusion;", "no_finding"),
        ("effusion, MASS", "None"),
        ("['Effusion', 'Mass']", "[]"),
        ("Effusion\nMass", "NORMAL"),
    ],
)
def test_a_list_of_findings_is_read_however_it_is_written(tmp_path, both, nothing):
    dataset = read(tmp_path, findings=[both, nothing, "Mass", "Effusion", "Mass"])
    assert dataset.findings == ("Effusion", "Mass") and not dataset.has_reports
    assert labels_of(dataset) == CLEAN


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "False"), ("yes", "No"), ("1,0", "0,0")]
)
def test_columns_of_findings_are_read_however_they_are_written(tmp_path, yes, no):
    dataset = read(tmp_path, Effusion=[yes, no, "", yes, no], Mass=[yes, "", yes, no, yes])
    assert labels_of(dataset) == CLEAN


def test_one_column_may_be_one_finding(tmp_path):
    dataset = read(tmp_path, pneumothorax=["1", "0", "-1"])
    assert labels_of(dataset) == [{"pneumothorax": 1}, {}, {"pneumothorax": -1}]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"f": ["Effusion/Mass", "Mass", "Effusion"]}, "join some findings with '/'"),
        ({"f": ["Effusion Mass", "Mass", "Effusion"]}, "join some findings with ' '"),
        ({"f": ["1", "0", "maybe"]}, "not the names of findings in row 2"),
        ({"A": ["1", "0"], "B": ["0", "2"]}, "'B' holds something other than a label in row 3"),
        ({"f": ["Mass", ""]}, "data.blank_labels"),
        ({"f": ["No Finding", "No Finding"]}, "name no finding"),
        ({"f": [f"Finding {n}" for n in range(301)]}, "there may be 300"),
    ],
)
def test_unclear_labels_are_refused_with_the_cause(tmp_path, columns, cause):
    with pytest.raises(BicalError, match=cause):
        read(tmp_path, **columns)


@pytest.mark.parametrize(
    ("blank", "in_columns", "in_a_list"),
    [
        (None, [{"A": 1}, None, {}], None),
        ("absent", [{"A": 1}, {}, {}], {}),
        ("unlabelled", [None, None, {}], None),
    ],
)
def test_what_a_blank_means(tmp_path, blank, in_columns, in_a_list):
    assert labels_of(read(tmp_path, blank=blank, A=["1", "", "0"], B=["", "", "0"])) == in_columns
    assert labels_of(read(tmp_path, blank=blank, f=["A", "", "No Finding"]))[1] == in_a_list


def test_labels_travel_below_their_report(tmp_path):
    dataset = read(tmp_path, report=["Clear.\nLABELS: B", "Mass.", ""], f=["None", "A?", "A"])
    answers = dataset.images["report"].tolist()
    assert list(map(read_answer, answers[:2])) == [("Clear.\nLABELS: B", {}), ("Mass.", {"A": -1})]
    assert dataset.has_reports and answers[2] == ""
    assert label_columns([write_answer({"a_b": 1})], ["A B", "C"]).to_numpy().tolist() == [[1, 0]]


def test_nihs_table_needs_no_settings(tmp_path):
    (tmp_path / "Data_Entry_2017.csv").write_text(
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,"
        "View Position,OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],\n"
        "00000001_000.png,Mass|Nodule,0,1,058Y,M,PA,9,9,0.1,0.1,\n"
        "00000002_000.png,No Finding,0,2,7,F,AP,9,9,0.1,0.1,\n"
    )
    (tmp_path / "test_list.txt").write_text("00000002_000.png\n")
    (file := tmp_path / "images_001/images/00000001_000.png").parent.mkdir(parents=True)
    file.touch()
    dataset = read_dataset(tmp_path, DataSettings(), needs_reports=True)
    assert labels_of(dataset) == [{"Mass": 1, "Nodule": 1}, {}]
    rows = dataset.images[["patient_id", "view", "age", "split"]].to_numpy().tolist()
    assert rows == [["1", "PA", 58, "train"], ["2", "AP", 7, "test"]]
    assert dataset.images.at[0, "image"] == str(file)


def test_chexperts_table_needs_no_settings(tmp_path):
    study = "train/patient00007/study1"
    (tmp_path / "train.csv").write_text(
        f"Path,Sex,Age,Frontal/Lateral,AP/PA,{','.join(FINDINGS)}\n"
        f"CheXpert-v1.0/{study}/view1_frontal.jpg,Male,60,Frontal,AP,,,-1.0,,,0.0,,,,,,,,1.0\n"
        f"CheXpert-v1.0/{study}/view2_lateral.jpg,Male,60,Lateral,,,,-1.0,,,0.0,,,,,,,,1.0\n"
        f"CheXpert-v1.0/train/patient00008/study1/view1_frontal.jpg,Male,9,Frontal,PA{',' * 14}\n"
    )
    (file := tmp_path / study / "view1_frontal.jpg").parent.mkdir(parents=True)
    file.touch()
    dataset = read_dataset(tmp_path / "train.csv", DataSettings(), needs_reports=True)
    assert dataset.findings == FINDINGS[1:]
    assert labels_of(dataset) == [*[{"Cardiomegaly": -1, "Support Devices": 1}] * 2, {}]
    assert dataset.images["view"].tolist() == ["AP", "LATERAL", "PA"]
    assert dataset.images["study_id"].nunique() == dataset.images["patient_id"].nunique() == 2
    assert dataset.images.at[0, "image"] == str(file)
