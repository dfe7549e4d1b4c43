"""These tests hold the two promises made to users of a release. Never loosen one to make it pass.

Each archive was made by `make_release.py`, with the code of the commit that it is named after.
"""

import json
import tarfile
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from tests.release.scenario import ORIGIN

RELEASES = ["ce0f1c4", "0208c82"]


@cache
def described(release):
    """A release's public names, and what its stored folders drafted and reported."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        return json.load(archive.extractfile("./release.json"))


def unpack(release, folder, monkeypatch):
    """A fresh copy of a release's folders, as if they had been made in `folder`."""

    def moved(path):
        return path.replace(str(ORIGIN), str(folder))

    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    for path in folder.rglob("studies.parquet"):
        studies = pd.read_parquet(path)
        studies.assign(image=studies["image"].map(moved)).to_parquet(path, index=False)
    monkeypatch.setenv("BICAL_MODELS", str(folder / "models"))
    monkeypatch.setenv("BICAL_RUNS", str(folder / "runs"))
    return folder


@pytest.fixture
def released():
    return described("ce0f1c4")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    return unpack("ce0f1c4", tmp_path, monkeypatch)


@pytest.fixture
def stored_0208c82(tmp_path, monkeypatch):
    return unpack("0208c82", tmp_path, monkeypatch)
