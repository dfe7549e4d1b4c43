import stat
from datetime import date

import pytest
from pydicom import uid

from bical.data.intake import load_studies
from bical.data.settings import DataSettings
from bical.errors import BicalError
from bical.pacs import server
from bical.pacs.protocol import Address
from bical.pacs.pull import FETCHED, STUDIES, TO_FETCH, pull, read_accessions
from tests.drafts.world import film
from tests.pacs.world import Orthanc, dataset, free_port, instance, pulled_uids, report, sections

JANUARY = {"since": date(2024, 1, 1), "until": date(2024, 1, 31)}
REASON = [dataset(ReasonForTheRequestedProcedure="=Fièvre, toux")]


def chest_files():
    compressed = instance(2, Modality="CR", SOPClassUID=uid.ComputedRadiographyImageStorage)
    compressed.compress(uid.RLELossless, generate_instance_uid=False)
    return [
        instance(1, RequestAttributesSequence=REASON, ViewPosition="PA"),
        instance(1, 2, film("lateral"), ViewPosition="LL"),
        report(1, sections("No effusion.", "Normal.")),
        compressed,
        instance(
            3,
            AccessionNumber="A/3 &,",
            BodyPartExamined="",
            StudyDescription="XR CHEST",
            StudyDate="20240101",
        ),
        *(instance(number, StudyTime=None) for number in range(4, 9)),
    ]


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), LimitFindResults=5) as running:
        running.add(
            instance(20, Modality="CT", SOPClassUID=uid.CTImageStorage),
            report(20, sections("A nodule.", "")),
            instance(21, BodyPartExamined="KNEE"),
            instance(22, BodyPartExamined="MANDIBLE"),
            instance(23, StudyDate="20240201"),
            instance(1, 3, BodyPartExamined="ABDOMEN"),
            report(2, [], 51, SOPClassUID=uid.XRayRadiationDoseSRStorage),
            report(1, sections("A draft.", ""), 52, Manufacturer="bical"),
            *chest_files(),
        )
        yield running


@pytest.fixture(params=["web", "get", "move"])
def address(request, orthanc):
    if request.param == "web":
        return Address(orthanc.web)
    return Address(orthanc.dicom, move_port=orthanc.move_port if request.param == "move" else None)


def test_every_chest_study_and_nothing_else_comes_with_its_report(address, tmp_path):
    folder, wanted = tmp_path / "pulled", sorted(file.SOPInstanceUID for file in chest_files())
    pulled = pull(address, folder, **JANUARY)
    assert not pulled.failed and pulled.counts[STUDIES] == 8
    assert pulled_uids(folder) == wanted
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in folder.rglob("*"))

    intake = load_studies(folder, DataSettings())
    intake.drop_unreadable()
    studies = intake.rows.set_index("accession")
    first = studies.loc["00770001"]
    assert (first.report, first.indication) == ("No effusion. Normal.", "=Fièvre, toux")
    assert (first.patient_id, len(first.other_images), len(studies)) == ("MRN00001", 1, 8)

    (folder / first.image).unlink()
    again = pull(address, folder, accessions=["00770001", "A/3 &,"])
    assert not again.failed and again.counts[FETCHED] == 1 and pulled_uids(folder) == wanted


def test_a_dry_run_counts_and_writes_nothing(orthanc, tmp_path):
    counts = pull(Address(orthanc.web), tmp_path / "pulled", **JANUARY, dry_run=True).counts
    # Only its header shows that one of the reports is a draft.
    assert (counts[STUDIES], counts[TO_FETCH]) == (8, 11) and not any(tmp_path.iterdir())


def test_a_failed_study_is_named_and_a_late_report_comes_next_time(orthanc, address, tmp_path):
    day = {"StudyDate": "20230505"}
    broken = orthanc.add(instance(31, **day), instance(30, **day))
    orthanc.kill()  # It keeps new files in memory too.
    orthanc.start()
    stored = orthanc.api.get(f"/instances/{broken}/attachments/dicom/info").json()["Uuid"]
    file = next(orthanc.folder.rglob(stored))
    file.rename(tmp_path / "away")
    numbers, folder = ["00770030", "unknown", "00770031"], tmp_path / "pulled"
    pulled = pull(address, folder, accessions=numbers)
    (tmp_path / "away").rename(file)
    with pytest.raises(BicalError, match="2 of its studies") as caught:
        pulled.raise_if_incomplete()
    assert "00770030" in caught.value.details and "00770030" not in str(caught.value)
    assert "no study with this" in pulled.failed["unknown"]
    assert pulled_uids(folder) == ["2.25.31.1.1"]

    late = orthanc.add(report(31, sections("Late.", ""), **day))
    assert pull(address, folder, accessions=numbers).counts[FETCHED] == 2
    assert "Late." in (folder / "manifest.csv").read_text("utf-8-sig")
    orthanc.api.delete(f"/instances/{late}")


def test_a_pull_goes_on_through_a_restart(orthanc, address, tmp_path, monkeypatch):
    def fetch_and_kill(pacs, *uids):
        monkeypatch.setattr(server.Pacs, "fetch", fetch)
        file = fetch(pacs, *uids)
        orthanc.kill()
        return file

    def restart(*_):
        if orthanc.process.poll():
            orthanc.start()

    fetch = server.Pacs.fetch
    monkeypatch.setattr(server.Pacs, "fetch", fetch_and_kill)
    monkeypatch.setattr(server.log, "info", restart)
    pulled = pull(address, tmp_path, accessions=["00770004", "00770005"])
    assert not pulled.failed and len(pulled_uids(tmp_path)) == 2


def test_a_damaged_file_fails_only_its_own_study(orthanc, tmp_path):
    numbers = ["00770004", "00770005"]
    pull(Address(orthanc.web), tmp_path, accessions=numbers[:1])
    next(tmp_path.glob("[!.]*/*.dcm")).write_text("damaged")
    next(tmp_path.glob(".pacs/*.json")).write_text("{")
    pulled = pull(Address(orthanc.web), tmp_path, accessions=numbers)
    assert list(pulled.failed) == ["00770004 2.25.4"] and pulled.counts[FETCHED] == 1


def test_a_wrong_port_for_c_move_is_told_plainly(orthanc, tmp_path):
    pulled = pull(Address(orthanc.dicom, move_port=free_port()), tmp_path, accessions=["00770004"])
    assert "it must know the AE title BICAL" in str(pulled.failed)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give either dates"),
        ({"since": date(2024, 2, 1), "until": date(2024, 1, 1)}, "is after the last"),
        ({"accessions": ["*"]}, "match other studies"),
        (JANUARY, "holds other files"),
    ],
)
def test_a_wrong_request_is_refused_before_any_connection(tmp_path, options, words):
    (tmp_path / "manifest.csv").write_text("mine")
    with pytest.raises(BicalError, match=words):
        pull(Address(f"http://127.0.0.1:{free_port()}"), tmp_path, **options)
    assert (tmp_path / "manifest.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "\ufeff007\r\n\r\n A-2 \r\n"),
        ("list.csv", "007\nA-2\n"),
        ("list.csv", "Patient;Accession Number\n1;007\n2;\n3;A-2\n"),
    ],
)
def test_accession_numbers_are_read_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_accessions(tmp_path / name) == ["007", "A-2"]
