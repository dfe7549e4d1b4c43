import json
import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bical.data.dataset import COLUMNS
from bical.data.datasets import iu_xray, mimic
from bical.data.io import archives
from bical.data.settings import DataSettings
from bical.errors import BicalError
from flows.cli.data import app
from tests.data.datasets.iu_files import IMAGES, REPORTS, tgz, write_files

PROJECTIONS = (
    b"uid,filename,projection\n1,1_IM-0001-4001.dcm.png,Frontal\n1,1_IM-0001-3001.dcm.png,Lateral\n"
    b"2,2_IM-0002-1001.dcm.png,Lateral\n3,3_IM-0003-1001.dcm.png,Frontal\n"
)


def read(folder, **settings):
    assert not mimic.read(folder, DataSettings())
    return iu_xray.read(folder.absolute(), DataSettings(**settings))


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.mark.parametrize(
    "reports", [{"NLMCXR_reports.tgz": tgz(REPORTS)}, REPORTS, under("NLMCXR_reports", REPORTS)]
)
@pytest.mark.parametrize(
    "images", [{"NLMCXR_png.tgz": tgz(IMAGES)}, IMAGES, under("NLMCXR_png", IMAGES)]
)
def test_open_i_packed_or_not(tmp_path, reports, images):
    before = set(write_files(tmp_path, reports | images).rglob("*"))
    dataset = read(tmp_path)
    studies = dataset.images
    assert set(tmp_path.rglob("*")) == before
    assert tuple(studies.columns) == COLUMNS
    assert studies["id"].tolist() == [name.removesuffix(".png") for name in IMAGES][:3]
    assert [Path(image).read_bytes() for image in studies["image"]] == list(IMAGES.values())[:3]
    assert studies["report"].tolist() == ["Lungs clear & expanded. Normal."] * 2 + ["Mass."]
    assert dataset.left_out == {"no image listed": 1, "image files missing": 1, "no report text": 1}
    assert dataset.notes[-1] == "Image files missing from studies that have another image: 1."


def test_images_are_unpacked_again_only_if_the_archive_changes(tmp_path):
    write_files(tmp_path, REPORTS | {"NLMCXR_png.tgz": tgz(IMAGES)})
    image = Path(read(tmp_path).images["image"][0])
    inode = image.stat().st_ino
    assert Path(read(tmp_path).images["image"][0]).stat().st_ino == inode
    write_files(tmp_path, {"NLMCXR_png.tgz": tgz(dict.fromkeys(IMAGES, b"new"))})
    assert Path(read(tmp_path).images["image"][0]).read_bytes() == b"new"


def test_open_i_with_no_images_counts_every_study(tmp_path):
    dataset = read(write_files(tmp_path, REPORTS))
    assert dataset.left_out == {"no image listed": 1, "image files missing": 4}


def test_open_i_takes_views_from_kaggles_table(tmp_path):
    write_files(tmp_path, REPORTS | IMAGES | {"indiana_projections.csv": PROJECTIONS})
    assert read(tmp_path).images["view"].tolist() == ["lateral", "frontal", "lateral"]


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (b"<html>Try later</html>", "not an archive"),
        (tgz(REPORTS)[:-30], "cut off"),
        (tgz({"readme.txt": b""}), "no XML reports"),
        (tgz({"1.xml": b"<eCitation>"}), "not plain XML"),
        (tgz({"1.xml": b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}), "not plain XML"),
        (tgz({"1.xml": b"<other/>"}), "not an Open-i report"),
        (tgz({"1.xml": b" " * (iu_xray.MAX_REPORT_BYTES + 1)}), "over the limit"),
    ],
    ids=range(7),
)
def test_bad_reports_are_refused(tmp_path, archive, message):
    with pytest.raises(BicalError, match=message):
        read(write_files(tmp_path, {"NLMCXR_reports.tgz": archive}))


@pytest.mark.parametrize("target", [".", "indiana_reports.csv"])
def test_kaggle(tmp_path, target):
    names = ("1_IM-0001-4001", "1_IM-0001-3001", "2_IM-0002-1001")
    write_files(tmp_path, {f"images/images_normalized/{name}.dcm.png": b"" for name in names})
    reports = b'UID;Findings;Impression;Indication\n1;"Lungs\nclear.";Normal.;Cough.\n'
    reports += b"2;;None\n3;A.;B.\n4;A.;B.\n"
    write_files(tmp_path, {"indiana_reports.csv": reports})
    with pytest.raises(BicalError, match=r"indiana_projections\.csv is missing"):
        read(tmp_path / target)
    write_files(tmp_path, {"indiana_projections.csv": PROJECTIONS})
    dataset = read(tmp_path / target, text="both")
    assert dataset.images[["id", "view", "report"]].to_numpy().tolist() == [
        [names[0], "frontal", "Lungs clear. Normal."],
        [names[1], "lateral", "Lungs clear. Normal."],
        [names[2], "lateral", "None"],
    ]
    assert dataset.left_out == {"no image listed": 1, "image files missing": 1}
    assert dataset.images["indication"].tolist() == ["Cough.", "Cough.", ""]


def test_an_unknown_projection_is_refused(tmp_path):
    views = {"indiana_projections.csv": PROJECTIONS.replace(b"Lateral", b"Side")}
    with pytest.raises(BicalError, match="not Frontal or Lateral in row 3"):
        read(write_files(tmp_path, REPORTS | views))


def test_r2gen(tmp_path):
    def entry(name, report="Clear."):
        return {"id": name, "report": report, "image_path": [f"{name}/0.png", f"{name}\\1.png"]}

    annotation = {
        "train": [entry("CXR1"), entry("CXR2", None), entry("CXR3") | {"image_path": []}],
        "val": [entry("CXR4")],
        "test": [entry("CXR5")],
    }
    write_files(tmp_path, {f"images/CXR{n}/{i}.png": b"" for n in (1, 2, 4) for i in (0, 1)})
    (tmp_path / "annotation.json").write_text(json.dumps(annotation, indent=2))
    dataset = read(tmp_path)
    assert dataset.images["id"].tolist() == ["CXR1_0", "CXR1_1", "CXR4_0", "CXR4_1"]
    assert dataset.images["split"].tolist() == ["train"] * 2 + ["validation"] * 2
    assert dataset.left_out == {"no image listed": 1, "image files missing": 1, "no report text": 1}


def test_real_open_i_has_its_published_counts(real_data, tmp_path):
    """Empty files stand in for the images that the test data lacks."""
    source = shutil.copy(real_data / "iu_xray/openi/NLMCXR_reports.tgz", tmp_path)
    shutil.copy(real_data / "iu_xray/kaggle/indiana_projections.csv", tmp_path)
    for _, xml in archives.contents(Path(source), ".xml", 2**20):
        for image in re.findall(r'<parentImage id="(.*?)"', xml.decode()):
            (tmp_path / f"{image}.png").touch()
    dataset = read(tmp_path, text="findings")
    assert dataset.images["study_id"].nunique() == 3337
    assert dataset.left_out == {"no image listed": 104, "no report text": 514}
    assert (
        dataset.images.set_index("study_id").loc["CXR1", "indication"].iloc[0] == "Positive TB test"
    )
    assert (dataset.images["view"] == "").sum() <= 7470 - 7466


@pytest.mark.parametrize(
    ("layout", "usable", "total"), [("openi", 20, 3955), ("kaggle", 2, 3851), ("r2gen", 3, 2955)]
)
def test_data_check_accounts_for_every_real_study(real_data, layout, usable, total):
    result = CliRunner().invoke(app, ["check", str(real_data / "iu_xray" / layout), "--json"])
    assert result.exit_code == 0, result.exception
    found = json.loads(result.stdout)
    assert (found["layout"], found["studies"]) == (f"iu-xray-{layout}", usable)
    assert found["studies"] + sum(found["left_out"].values()) == total
