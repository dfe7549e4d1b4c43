import pytest

from bical.campaign.room.state import open_room
from tests.campaign.world import IDS, begin, pick, write_dicom, write_manifest


@pytest.fixture
def campaign(tmp_path, models):
    """Every study of `IDS` is in its open batch. The last two are the test sample."""
    data = write_manifest(tmp_path / "data", IDS, split=["train"] * 6 + ["test"] * 2)
    folder = begin(tmp_path / "campaign", data, models)
    pick(folder)
    return folder


@pytest.fixture
def hospital(tmp_path, models):
    """A campaign on six DICOM files, whose paths name their patients. All are in its batch."""
    for n in range(6):
        write_dicom(tmp_path / f"pacs/Surname{n}_MRN{n:05}/1.2.826.99.{n}.dcm", n)
    folder = begin(tmp_path / "hospital", tmp_path / "pacs", models, test=1)
    pick(folder)
    return folder


@pytest.fixture
def room(campaign):
    with open_room(campaign) as opened:
        yield opened
