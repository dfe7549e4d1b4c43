"""Small campaigns. Their batches are picked at random here, which needs no model or server."""

import numpy as np
import pandas as pd
import pydicom
from pydicom import uid
from typer.testing import CliRunner

from bical.campaign.advance import advance
from bical.campaign.ledger import Ledger
from bical.campaign.start import start
from bical.config.resolve import resolve_settings
from bical.data.io.tables import write_table
from bical.experiment.loop import Steps
from bical.store import CampaignFolder
from flows.cli import app
from tests.tiny import write_images

IDS = ["007", "7", "0012", "1e5", "12345678901234567890", "3-4", "=cmd", "é<b>"]


def settings(models, *overrides):
    chosen = [f"generator.encoder={models / 'dinov2'}", "strategies=random", "batch=100"]
    chosen += overrides
    return resolve_settings("small", overrides=chosen)


def write_manifest(folder, ids, seed=0, **columns):
    images = write_images(folder, len(ids), seed).paths
    write_table(pd.DataFrame({"id": ids, "image": images, **columns}), folder / "manifest.csv")
    return folder / "manifest.csv"


def begin(folder, data, models, *overrides, **options):
    start(folder, data, settings(models, *overrides), **options)
    return CampaignFolder.open(folder)


def pick(campaign):
    """Pick a further batch, and train nothing."""
    skipped = dict.fromkeys(["embed_images", "fine_tune", "generate_for_scoring"], lambda *_: None)
    advance(campaign, further=True, steps=Steps(**skipped))
    return Ledger.read(campaign).batches[-1]


def sheet(path, reports, **columns):
    write_table(pd.DataFrame({"id": list(reports), "report": reports.values(), **columns}), path)
    return path


def reports(campaign):
    return {study: answer.report for study, answer in Ledger.read(campaign).answers.items()}


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def write_dicom(path, number, pixels=True, **tags):
    """A frontal chest film of patient `number`, unless `tags` say otherwise."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    usual = {
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(path)]),
        "PatientName": f"Surname{number}^Given",
        "PatientID": f"MRN{number:05}",
        "PatientAge": "050Y",
        "AccessionNumber": f"00{number + 770000}",
        "StudyInstanceUID": f"1.2.826.99.{number}",
        "Modality": "DX",
        "BodyPartExamined": "CHEST",
        "ViewPosition": "PA",
    }
    dataset.update(usual | tags)
    if pixels:
        noise = np.random.default_rng(list(str(path).encode())).integers(0, 4096, (16, 16))
        dataset.set_pixel_data(noise.astype(np.uint16), "MONOCHROME2", 12)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
