import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from bical.data.dataset import COLUMNS
from bical.data.datasets import iu_xray, mimic
from bical.data.datasets.layouts import read_dataset
from bical.data.findings import FINDINGS
from bical.data.labels import label_columns
from bical.data.settings import DataSettings
from bical.errors import BicalError
from tests.data.datasets.mimic_tree import mimic_images, write_mimic_tree, write_reports

IMAGES = mimic_images()
STUDIES = IMAGES["study_id"].nunique()


def read(folder, **settings):
    assert not iu_xray.read(folder, DataSettings())
    return mimic.read(folder.absolute(), DataSettings(**settings))


def edit(folder, name, change):
    file = folder / f"mimic-cxr-2.0.0-{name}.csv.gz"
    change(pd.read_csv(file, dtype=str)).to_csv(file, index=False)


def assert_whole(dataset):
    studies = dataset.images
    assert list(studies.columns) == [*COLUMNS, *FINDINGS]
    for ours, theirs in {
        "id": "dicom_id",
        "patient_id": "subject_id",
        "study_id": "study_id",
        "view": "ViewPosition",
    }.items():
        assert studies[ours].tolist() == IMAGES[theirs].tolist()
    assert studies["report"].tolist() == (IMAGES["findings"] + " " + IMAGES["impression"]).tolist()
    assert studies["split"].tolist() == IMAGES["split"].replace("validate", "validation").tolist()
    pd.testing.assert_frame_equal(studies[list(FINDINGS)], IMAGES[list(FINDINGS)])
    assert all(Path(image).is_absolute() and Path(image).is_file() for image in studies["image"])
    assert dataset.left_out == {}
    assert dataset.notes == ("Images whose view the metadata does not give: 7.",)


@pytest.mark.parametrize("gzipped", [True, False])
@pytest.mark.parametrize("reports", ["zip", "files", "sectioned"])
def test_every_form_gives_what_was_written(tmp_path, monkeypatch, reports, gzipped):
    monkeypatch.chdir(tmp_path)
    assert_whole(read(write_mimic_tree("data", reports=reports, gzipped=gzipped)))


@pytest.mark.parametrize(
    ("form", "target"),
    [
        ("zip", "."),
        ("zip", "mimic-cxr-reports.zip"),
        ("files", "."),
        ("files", "files"),
        ("sectioned", "."),
        ("sectioned", "mimic_cxr_sectioned.csv"),
    ],
)
def test_reports_in_another_folder(tmp_path, form, target):
    folder = write_mimic_tree(tmp_path / "jpg", reports=None)
    write_reports(tmp_path / "text", IMAGES, form)
    assert_whole(read(folder, reports=tmp_path / "text" / target))


def test_the_folders_that_wget_makes_are_looked_through(tmp_path):
    write_mimic_tree(tmp_path / "physionet.org/files/mimic-cxr-jpg/2.1.0")
    assert_whole(read(tmp_path))


def test_missing_reports_name_the_setting(tmp_path):
    folder = write_mimic_tree(tmp_path, 2, reports=None)
    with pytest.raises(BicalError, match=r"Set data\.reports"):
        read(folder)
    with pytest.raises(BicalError, match=r"not at data\.reports"):
        read(folder, reports=tmp_path / "nowhere")


def test_images_with_no_tables_name_the_file_to_get(tmp_path):
    for table in write_mimic_tree(tmp_path, 2).glob("*.csv.gz"):
        table.unlink()
    with pytest.raises(BicalError, match=r"split\.csv\.gz is missing"):
        read(tmp_path)


@pytest.mark.parametrize("reports", ["zip", "files", "sectioned"])
def test_a_partial_download_accounts_for_every_study(tmp_path, reports):
    folder = write_mimic_tree(tmp_path, reports=None)
    shutil.rmtree(folder / "files/p11")
    here = IMAGES[~IMAGES["path"].str.startswith("p11")]
    halved, absent, empty = here["study_id"].unique()[:3]
    (folder / "files" / here["path"].iloc[0]).unlink()
    texts = IMAGES[IMAGES["study_id"] != absent].copy()
    texts.loc[texts["study_id"] == empty, ["findings", "impression"]] = ["", "___."]
    write_reports(folder, texts, reports)
    edit(folder, "chexpert", lambda table: table[table["study_id"] != halved])

    dataset = read(folder)
    assert dataset.left_out == {
        "image files missing": STUDIES - here["study_id"].nunique(),
        "no report": 1,
        "no report text": 1,
    }
    assert dataset.images["study_id"].nunique() + sum(dataset.left_out.values()) == STUDIES
    assert dataset.notes[1:] == (
        "Image files missing from studies that have another image: 1.",
        "Studies with no row of labels, which count as blank: 1.",
    )
    assert dataset.images.set_index("study_id").loc[halved, list(FINDINGS)].isna().all()


@pytest.mark.parametrize("reports", ["zip", "sectioned", "r2gen"])
def test_with_no_images_every_study_is_left_out(tmp_path, reports):
    shutil.rmtree(
        next(p for p in write_mimic_tree(tmp_path, reports=reports).iterdir() if p.is_dir())
    )
    dataset = read(tmp_path)
    assert dataset.images.empty
    assert dataset.left_out == {"image files missing": STUDIES}


@pytest.mark.parametrize(("reports", "expected"), [("zip", "___ with cough."), ("sectioned", "")])
def test_the_indication_comes_from_the_whole_report(tmp_path, reports, expected):
    studies = read(write_mimic_tree(tmp_path, reports=reports)).images
    assert studies["indication"][0] == expected


@pytest.mark.parametrize("reports", ["files", "sectioned"])
def test_a_report_with_no_headings_is_kept(tmp_path, reports):
    write_mimic_tree(tmp_path, 1, reports=reports)
    for file in tmp_path.rglob("s*.txt"):
        file.write_text("   FINAL REPORT\n HISTORY: Cough.\n \n Lungs are clear.\n")
    for file in tmp_path.glob("*sectioned*"):
        table = pd.read_csv(file).assign(findings="", impression="")
        table.assign(last_paragraph="Lungs are clear.").to_csv(file, index=False)
    assert read(tmp_path, as_given=True).images.empty
    for rules in ("bical", "mimic-cxr"):
        assert set(read(tmp_path, sections=rules).images["report"]) == {"Lungs are clear."}


def test_images_in_another_folder(tmp_path):
    (write_mimic_tree(tmp_path / "tables") / "files").rename(tmp_path / "jpg")
    assert_whole(read(tmp_path / "tables", image_folder=tmp_path / "jpg"))


def test_the_text_setting_picks_the_section(tmp_path):
    dataset = read(write_mimic_tree(tmp_path), text="impression")
    assert dataset.images["report"].tolist() == IMAGES["impression"].tolist()


@pytest.mark.parametrize(("table", "column"), [("split", "split"), ("metadata", "view")])
def test_one_missing_table_is_noted(tmp_path, table, column):
    (write_mimic_tree(tmp_path) / f"mimic-cxr-2.0.0-{table}.csv.gz").unlink()
    dataset = read(tmp_path)
    assert dataset.images[column].tolist() == [""] * len(IMAGES)
    assert table in dataset.notes[0]


def test_negbio_labels_stand_in_for_chexpert(tmp_path):
    labels = write_mimic_tree(tmp_path) / "mimic-cxr-2.0.0-chexpert.csv.gz"
    labels.rename(tmp_path / "mimic-cxr-2.0.0-negbio.csv.gz")
    assert_whole(read(tmp_path))


def test_its_own_labels_can_be_the_truth(tmp_path):
    settings = DataSettings(columns={"labels": "Cardiomegaly"})
    dataset = read_dataset(write_mimic_tree(tmp_path), settings, needs_reports=True)
    found = label_columns(dataset.images["report"], dataset.findings)["Cardiomegaly"]
    assert found.tolist() == dataset.images["Cardiomegaly"].fillna(0).tolist() and found.any()


def test_tables_saved_again_read_the_same(tmp_path):
    def resave(table):
        table = table.assign(study_id=table["study_id"] + ".0")
        return pd.concat([table, table.head(2)]).iloc[:, ::-1].rename(columns=str.upper)

    write_mimic_tree(tmp_path)
    for name in ("split", "metadata", "chexpert"):
        edit(tmp_path, name, resave)
    assert_whole(read(tmp_path))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("study_id", "5.0E+07", "study_id that is not a whole number in row 4"),
        ("split", "holdout", "not train, validate or test in row 4"),
        ("dicom_id", IMAGES["dicom_id"][0], "different rows for the same dicom_id"),
    ],
)
def test_a_bad_row_is_named_without_its_ids(tmp_path, column, value, message):
    write_mimic_tree(tmp_path)
    edit(tmp_path, "split", lambda t: t.assign(**{column: t[column].mask(t.index == 2, value)}))
    with pytest.raises(BicalError, match=message) as error:
        read(tmp_path)
    assert value not in str(error.value)


def test_a_cut_off_zip_is_refused(tmp_path):
    file = write_mimic_tree(tmp_path, 2) / "mimic-cxr-reports.zip"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(BicalError, match="cut off"):
        read(tmp_path)


@pytest.mark.parametrize("reports", ["zip", "files"])
def test_an_oversized_report_is_refused(tmp_path, monkeypatch, reports):
    monkeypatch.setattr(mimic, "MAX_REPORT_BYTES", 100)
    with pytest.raises(BicalError, match="over the limit"):
        read(write_mimic_tree(tmp_path, 2, reports=reports))


def test_a_report_in_another_encoding_names_the_setting(tmp_path):
    file = next(write_mimic_tree(tmp_path, 1, reports="files").rglob("*.txt"))
    file.write_bytes("FINDINGS: Angle of 30°.".encode("cp1252"))
    with pytest.raises(BicalError, match=r"data\.encoding"):
        read(tmp_path)
    assert set(read(tmp_path, encoding="cp1252").images["report"]) == {"Angle of 30°."}


@pytest.mark.parametrize("target", [".", "annotation.json"])
def test_r2gen_annotation(tmp_path, target):
    dataset = read(write_mimic_tree(tmp_path, reports="r2gen") / target)
    studies = dataset.images.set_index("id").loc[IMAGES["dicom_id"]]
    assert dataset.layout == "mimic-cxr-r2gen"
    assert studies["report"].tolist() == IMAGES["findings"].tolist()
    assert studies["patient_id"].tolist() == IMAGES["subject_id"].tolist()
    assert studies["split"].tolist() == IMAGES["split"].replace("validate", "validation").tolist()


def test_r2gen_annotation_takes_views_and_labels_from_tables_beside_it(tmp_path):
    write_reports(write_mimic_tree(tmp_path, reports=None), IMAGES, "r2gen")
    studies = read(tmp_path).images.set_index("id").loc[IMAGES["dicom_id"]]
    assert studies["view"].tolist() == IMAGES["ViewPosition"].tolist()
    assert studies["Cardiomegaly"].tolist() == IMAGES["Cardiomegaly"].tolist()


def test_r2gen_annotation_refuses_what_it_cannot_give(tmp_path):
    file = write_mimic_tree(tmp_path, 2, reports="r2gen") / "annotation.json"
    with pytest.raises(BicalError, match="only each report's findings"):
        read(tmp_path, text="impression")
    annotation = json.loads(file.read_text())
    annotation["train"][1]["image_path"] = ["other.png"]
    file.write_text(json.dumps(annotation))
    with pytest.raises(BicalError, match="image paths that are not like"):
        read(tmp_path)
    del annotation["train"][1]["report"]
    file.write_text(json.dumps(annotation))
    with pytest.raises(BicalError, match="entry 2 of train"):
        read(tmp_path)
    file.write_text(file.read_text()[:-20])
    with pytest.raises(BicalError, match="cut off"):
        read(tmp_path)


def test_other_paths_are_not_recognised(tmp_path):
    (tmp_path / "annotation.json").write_text('{"images": []}')
    for path in (tmp_path, tmp_path / "annotation.json", tmp_path / "nowhere"):
        assert not mimic.read(path, DataSettings())
        assert not iu_xray.read(path, DataSettings())
