import shutil
from pathlib import Path

import pandas as pd
import pytest

from bical.data.datasets.image_files import find_images
from bical.data.prepare import prepare
from bical.data.settings import DataSettings
from bical.errors import BicalError
from tests.data.manifests import write_manifest

SPLITS = ["train", "train", "train", "test"]


def run(path, **settings):
    return prepare(path, DataSettings(**settings), "test", None)


@pytest.mark.parametrize("folder", [".", "images"])
@pytest.mark.parametrize("start", ["", "set/images/", "/mnt/old/images/", "D:\\set\\images\\"])
def test_a_setting_names_the_image_folder(tmp_path, start, folder):
    path = write_manifest(tmp_path, image=[f"{start}{n}.png" for n in range(4)], split=SPLITS)
    for skip in (False, True):
        with pytest.raises(BicalError, match=r"data\.image_folder"):
            run(path, skip_unreadable=skip)
    images = run(path, image_folder=tmp_path / folder).studies["image"]
    assert images.tolist() == [str(tmp_path / f"images/{n}.png") for n in range(4)]


def test_a_file_is_never_guessed(tmp_path):
    for name in ("p1/view.jpg", "a/twice.png", "b/twice.png", "shared.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    paths = pd.Series(["p2/view.jpg", "twice.png", "x/shared.png", "y/shared.png", "z/p1/view.jpg"])
    found = [Path(path).is_file() for path in find_images(paths, tmp_path, search=True)]
    assert found == [False, False, False, False, True]


@pytest.mark.parametrize("search", [False, True])
def test_a_name_may_lack_its_extension_or_have_another(tmp_path, search):
    names = ["a.dicom", "p/view1.png", "c.dcm.png", "1.2.3.dcm", "two.png", "two.jpg", "e.json"]
    (tmp_path / "p").mkdir()
    for name in names:
        (tmp_path / name).touch()
    paths = pd.Series(["a", "p/view1.jpg", "c.dcm", "1.2.3", "two", "two.jpg", "e"])
    found = [Path(path).relative_to(tmp_path) for path in find_images(paths, tmp_path, search)]
    assert list(map(str, found)) == [*names[:4], "two", "two.jpg", "e"]


@pytest.mark.parametrize(
    "embed", [lambda content: {"bytes": content, "path": "x.png"}, bytes, lambda content: [content]]
)
def test_images_inside_a_parquet_table(tmp_path, embed):
    write_manifest(tmp_path)
    contents = [(tmp_path / f"images/{n}.png").read_bytes() for n in (0, 1, 1, 3)]
    table = pd.DataFrame({"image": map(embed, contents), "report": list("abcd"), "split": SPLITS})
    table.to_parquet(tmp_path / "t.parquet")
    prepared = run(tmp_path / "t.parquet")
    files = [Path(image) for image in prepared.studies.sort_values("report")["image"]]
    assert [file.read_bytes() for file in files] == contents
    assert not prepared.studies["id"].str.contains("/").any()
    shutil.rmtree(files[0].parent)
    moved = (tmp_path / "t.parquet").rename(tmp_path / "moved.parquet")
    assert run(moved).fingerprint == prepared.fingerprint
