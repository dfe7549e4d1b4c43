"""A real Orthanc on this machine, and the synthetic files that it holds."""

import io
import json
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
from pydicom import Dataset, FileMetaDataset, dcmread, uid

from tests.drafts.world import film
from tests.processes import wait_until

PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
USER, PASSWORD = "reader", "pässw0rd-of-the-test"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Orthanc:
    """Its DICOM port listens on every interface, so it must hold test data only."""

    def __init__(self, folder, **settings):
        self.program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
        if not (self.program and PLUGIN.exists()):
            pytest.skip("Debian's orthanc and orthanc-dicomweb are not installed")
        pytest.importorskip("pynetdicom")
        self.folder, self.http, self.port, self.move_port = folder, *(free_port() for _ in range(3))
        self.web = f"http://127.0.0.1:{self.http}/dicom-web"
        self.dicom = f"dicom://ORTHANC@127.0.0.1:{self.port}"
        self.api = httpx.Client(
            base_url=f"http://127.0.0.1:{self.http}",
            auth=(USER, PASSWORD),
            trust_env=False,
            timeout=60,
        )
        usual = {
            "StorageDirectory": str(folder / "storage"),
            "SyncStorageArea": False,
            "HttpPort": self.http,
            "HttpThreadsCount": 4,
            "DicomPort": self.port,
            "DicomAet": "ORTHANC",
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowStore": False,
            "DicomAlwaysAllowEcho": False,
            "DicomModalities": {"bical": ["BICAL", "127.0.0.1", self.move_port]},
            "AuthenticationEnabled": True,
            "RegisteredUsers": {USER: PASSWORD},
            "Plugins": [str(PLUGIN)],
        }
        (folder / "config.json").write_text(json.dumps(usual | settings))

    def start(self):
        log = self.folder / "log"
        with log.open("w") as file:
            command = [self.program, self.folder / "config.json"]
            self.process = subprocess.Popen(command, stdout=file, stderr=file)
        wait_until(lambda: "Orthanc has started" in log.read_text() or self.process.poll())
        assert self.process.poll() is None, log.read_text()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.api.close()
        self.kill()

    def add(self, *instances):
        """Return the id under which Orthanc holds the last one."""
        for instance in instances:
            instance.save_as(content := io.BytesIO(), enforce_file_format=True)
            stored = self.api.post("/instances", content=content.getvalue()).raise_for_status()
        return stored.json()["ID"]

    def drafts(self):
        query = {"Level": "Series", "Expand": True, "Query": {"SeriesNumber": "9001"}}
        series = self.api.post("/tools/find", json=query).json()
        files = [
            self.api.get(f"/instances/{id_}/file") for one in series for id_ in one["Instances"]
        ]
        return [dcmread(io.BytesIO(file.content)) for file in files]


def dataset(**tags):
    made = Dataset()
    made.update(tags)
    return made


def instance(study, series=1, pixels=None, **tags):
    """A frontal chest film of the study with this number, unless `tags` say otherwise."""
    usual = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": f"2.25.{study}.{series}.1",
        "SeriesInstanceUID": f"2.25.{study}.{series}",
        "StudyInstanceUID": f"2.25.{study}",
        "PatientName": f"Surname{study}^Zoë",
        "PatientID": f"MRN{study:05}",
        "AccessionNumber": f"00{770000 + study}",
        "StudyDate": "20240131",
        "StudyTime": f"{study % 24:02}{study % 60:02}00",
        "Modality": "DX",
        "BodyPartExamined": "CHEST",
    }
    made = dataset(**{name: value for name, value in (usual | tags).items() if value is not None})
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if made.Modality != "SR":
        pixels = film(seed=[study, series]) if pixels is None else pixels
        made.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    return made


def code(value, meaning):
    return [dataset(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def item(meaning, content, value="1"):
    """A text, or a container of the items in a list."""
    tags = {"ValueType": "TEXT", "TextValue": content}
    if isinstance(content, list):
        tags = {"ValueType": "CONTAINER", "ContentSequence": content}
    return dataset(
        RelationshipType="CONTAINS", ConceptNameCodeSequence=code(value, meaning), **tags
    )


def report(study, items, series=50, **tags):
    usual = {
        "SOPClassUID": uid.BasicTextSRStorage,
        "Modality": "SR",
        "BodyPartExamined": None,
        "VerificationFlag": "VERIFIED",
        "ConceptNameCodeSequence": code("18748-4", "Diagnostic Imaging Report"),
        "ContentSequence": items,
    }
    return instance(study, series, **usual | tags)


def sections(findings, impression):
    return [
        item("Findings", [item("Finding", findings)]),
        item("Impressions", [item("Impression", impression)]),
    ]


def pulled_uids(folder):
    return sorted(dcmread(file).SOPInstanceUID for file in folder.glob("[!.]*/*.dcm"))
