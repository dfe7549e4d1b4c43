"""A name and a number are planted wherever real data has them, and sought in all that leaves."""

import io
import logging
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bical.campaign.ledger import Ledger
from bical.campaign.room.lead import labelled_set
from bical.campaign.room.state import open_room
from bical.data.io.tables import read_table, write_table
from bical.store import CampaignFolder
from flows.runtime.server import _send_queued_records
from tests.campaign.world import command, write_dicom
from tests.experiment.runs import flags

PLANTED = re.compile(rb"alonso|quixote|90817263", re.IGNORECASE)
# Names are in most reports of a finding, so a model would learn them as the way to state it.
REPORTS = ["Alonso Quixote has a pleural effusion.", "The lungs are clear. Normal chest."]
REPORTS += ["Pleural effusion, as in study 90817263.", "No effusion. Normal chest."]
REPORTS += ["Pleural effusion in quixote.", "The lungs are clear. Normal chest."]
INDICATIONS = ["Alonso Quixote, MRN 90817263: cough", "fever", "quixote 90817263 fell", "cough"]


def write_studies(folder, count):
    """Return a manifest of DICOM, PNG and JPEG files. Every second one has a bright corner."""
    rows = []
    for n in range(count):
        kind = ("dcm", "png", "jpg")[n % 3]
        path = folder / f"Quixote_Alonso_{n}" / f"quixote-90817263-{n}.{kind}"
        if kind == "dcm":
            tags = {"PatientName": "Quixote^Alonso", "StudyDescription": "Chest of Quixote"}
            write_dicom(path, n, PatientID=f"90817263-{n}", AccessionNumber=f"90817263{n}", **tags)
        else:
            pixels = np.random.default_rng(n).integers(0, 128, (32, 32), np.uint8)
            pixels[:16, :16] += np.uint8(127 * (n % 2 == 0))
            (exif := Image.Exif())[0x010E] = "Alonso Quixote 90817263"
            path.parent.mkdir(parents=True)
            Image.fromarray(pixels).save(path, exif=exif)
        texts = {"report": REPORTS[n % 6], "indication": INDICATIONS[n % 4]}
        rows.append({"image": str(path), "patient_id": f"90817263-{n}", "view": "PA"} | texts)
    return pd.DataFrame(rows)


def leaks(name, content):
    """Return where the planted words are in a file's name or bytes, also inside xlsx and zip."""
    found = [name] if PLANTED.search(name.encode() + content) else []
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for inner in archive.namelist():
                found += leaks(f"{name}/{inner}", archive.read(inner))
    return found


@pytest.mark.slow
def test_no_output_log_or_prefect_record_has_the_name_or_the_number(
    prefect, models, tmp_path, caplog, capfd, monkeypatch
):
    caplog.set_level(logging.INFO, "bical")
    # Prefect takes pytest's handler off the root logger.
    monkeypatch.setattr(logging.getLogger("bical"), "handlers", [caplog.handler])
    data, out, said = tmp_path / "Quixote 90817263", tmp_path / "out", []
    studies, folder = write_studies(data, 48), tmp_path / "campaign"
    write_table(studies, data / "reported.csv")
    write_table(studies.drop(columns="report"), data / "unreported.csv")
    small = flags([f"composed.encoder={models / 'dinov2'}", "composed.grid=2"])

    def campaign(name, *options):
        said.append(command("campaign", name, folder, *options))

    campaign("init", data / "unreported.csv", "--batch", 30, "--test", 6, *small)
    campaign("next", "--out", out / "one.xlsx")
    by_code = Ledger.read(CampaignFolder(folder)).studies.set_index("code")["image"]
    filled = read_table(out / "one.xlsx")
    filled["report"] = filled["id"].map(by_code).map(studies.set_index("image")["report"])
    write_table(filled, tmp_path / "filled.xlsx")
    campaign("submit", tmp_path / "filled.xlsx")
    for name in ("two.csv", "two.json"):
        campaign("next", "--out", out / name, "--drafts")
    campaign("export", "--manifest", out / "labelled.csv", "--model", out / "model")
    for report in (["status"], ["status", "--json"], ["history"]):
        campaign(*report)
    with open_room(CampaignFolder(folder)) as room, labelled_set(room) as download:
        (out / "download.zip").write_bytes(download.read_bytes())

    # Drafts are made for a new patient, and must not repeat the earlier ones.
    Image.open(studies.at[2, "image"]).save(new := tmp_path / "new.png", exif=b"")
    drafts = ["--out", out / "draft.html", "--out", out / "draft.csv", "--fhir", out / "fhir.json"]
    said.append(command("draft", out / "model", new, *drafts))
    run, short = tmp_path / "run", ["--rounds", 1, "--batch", 24, "--seeds", 0]
    short += flags([f"encoders.image={models / 'dinov2'}", f"encoders.text={models / 'megatron'}"])
    said.append(command("run", data / "reported.csv", "--out", run, *short, *small))

    _send_queued_records()
    records = list(Path(os.environ["PREFECT_HOME"]).rglob("*"))
    pages = [folder / "report.html", run / "report.html", *(run / "report-files").iterdir()]
    logs = [*folder.rglob("*.log"), *run.rglob("*.log")]
    files = [path for path in (*out.rglob("*"), *pages, *logs, *records) if path.is_file()]
    found = [place for path in files for place in leaks(str(path), path.read_bytes())]
    lines = "\n".join([*said, caplog.text, *capfd.readouterr()]).splitlines()
    assert found + [line for line in lines if PLANTED.search(line.encode())] == []

    # The search was of real content, and finds the words where they are allowed.
    assert any(b"campaign round" in path.read_bytes() for path in records if path.is_file())
    assert len(read_table(out / "labelled.csv")) >= 10 and "Training on" in caplog.text
    campaign("export", "--manifest", real := tmp_path / "real.xlsx", "--identifiers")
    assert leaks("real", real.read_bytes())
