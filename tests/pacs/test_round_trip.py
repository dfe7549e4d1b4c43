"""From the PACS and back, by the commands and by the flow."""

import json

import numpy as np
import pytest
from PIL import Image
from prefect import get_client
from prefect.blocks.system import Secret

from bical.campaign.advance import advance
from bical.campaign.ledger import Ledger
from bical.data.io.tables import read_table
from bical.errors import BicalError
from bical.pacs.protocol import StudyError
from bical.pacs.server import Pacs
from bical.store import CampaignFolder
from flows.pacs import pacs
from tests.campaign.world import begin, command
from tests.drafts.conftest import composed_run  # noqa: F401
from tests.pacs.world import PASSWORD, USER, Orthanc, instance, report, sections

pytestmark = pytest.mark.slow
STUDIES = range(1, 25)


@pytest.fixture
def orthanc(tmp_path_factory, manifest):
    """It holds phantoms, and a report for all but the first two."""
    rows = read_table(manifest)
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as server:
        for n, row in zip(STUDIES, rows.itertuples(), strict=False):
            pixels = np.asarray(Image.open(manifest.parent / row.image).convert("L"))
            server.add(instance(n, pixels=pixels, ReasonForTheRequestedProcedure="Hemoptysis"))
            if n > 2:
                server.add(report(n, sections(row.report, "")))
        yield server


def test_each_draft_lands_in_its_own_study_once(orthanc, models, tmp_path):
    pulled, campaign = tmp_path / "pulled", tmp_path / "campaign"
    pull = ("pacs", "pull", orthanc.dicom, pulled, "--since", "2024-01-31", "--until", "2024-01-31")
    assert "Studies with a report: 22." in command(*pull)
    manifest = (pulled / "manifest.csv").read_bytes()
    small = ["--set", f"composed.encoder={models / 'dinov2'}", "--set", "composed.min_positives=2"]
    command("campaign", "init", campaign, pulled, *small)
    ledger = Ledger.read(CampaignFolder.open(campaign))
    assert len(ledger.answers) == 22 and set(ledger.studies["indication"]) == {"Hemoptysis"}
    advance(ledger.folder, pick=False)

    for destination in (orthanc.dicom, orthanc.web):
        assert "has stored 24 draft(s)" in command("draft", campaign, pulled, "--send", destination)
    drafts = orthanc.drafts()
    assert sorted((one.PatientID, one.StudyInstanceUID) for one in drafts) == [
        (f"MRN{n:05}", f"2.25.{n}") for n in STUDIES
    ]
    assert orthanc.api.get("/statistics").json()["CountStudies"] == 24
    assert "Files fetched: 0." in command(*pull)
    assert (pulled / "manifest.csv").read_bytes() == manifest


def test_the_flow_adds_and_drafts_only_new_studies_and_tells_prefect_only_counts(
    orthanc,
    composed_run,  # noqa: F811
    models,
    prefect,
    tmp_path,
    monkeypatch,
):
    def refuse_the_second(server, draft):
        if draft.PatientID == "MRN00002":
            raise StudyError("Refused.")
        store(server, draft)

    monkeypatch.setenv("BICAL_RUNS", str(tmp_path / "runs"))
    numbers = [f"--accession=00{770000 + n}" for n in STUDIES[2:]]
    command("pacs", "pull", orthanc.web, tmp_path / "first", *numbers)
    campaign = begin(tmp_path / "campaign", tmp_path / "first", models)
    monkeypatch.delenv("BICAL_PACS_PASSWORD")
    Secret(value={"user": USER, "password": PASSWORD}).save("pacs-login", overwrite=True)
    form = {"source": orthanc.web, "folder": str(tmp_path / "first"), "since": "2024-01-01"}
    form |= {"campaign": str(campaign.path), "model": str(composed_run), "secret": "pacs-login"}

    store = Pacs.store
    with monkeypatch.context() as patch, pytest.raises(BicalError, match="did not take 1 of"):
        patch.setattr(Pacs, "store", refuse_the_second)
        pacs(**form, send_to=orthanc.web)
    assert len(Ledger.read(campaign).studies) == 24 and len(orthanc.drafts()) == 1
    pacs(**form, send_to=orthanc.web)
    assert sorted(one.PatientID for one in orthanc.drafts()) == ["MRN00001", "MRN00002"]
    assert len(read_table(max((tmp_path / "first/drafts").glob("*.csv")))) == 1

    with get_client(sync_client=True) as client:
        kept = [*client.read_artifacts(), *client.read_flow_runs(), *client.read_logs()]
    stored = json.dumps([one.model_dump(mode="json") for one in kept], ensure_ascii=False)
    assert "Files fetched" in stored and "New studies done" in stored
    secrets = (PASSWORD, "MRN000", "Surname", "0077000", "2.25.1", "Hemoptysis", ".dcm")
    assert not [secret for secret in secrets if secret in stored]
