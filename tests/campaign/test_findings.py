"""A campaign's findings: the wider list by default, and a site's changes at any time."""

import numpy as np
import pandas as pd
import pytest

from bical.campaign.advance import advance
from bical.campaign.exports import export_model
from bical.campaign.ledger import Ledger
from bical.campaign.models import latest_generator, untrained_models
from bical.compute.runtime import Runtime
from bical.data.findings import FINDINGS
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.generator.composed.drafting import accept
from bical.labelers import load_labeler
from bical.store import CampaignFolder
from tests.campaign.world import command, write_manifest
from tests.experiment.runs import flags

IDS = [f"n{number}" for number in range(68)]
REPORTS = [
    "Left pneumothorax. Subcutaneous emphysema.",
    "The lungs are clear. No pneumothorax.",
    "Severe emphysema. Funnel chest.",
]


@pytest.fixture
def folder(tmp_path):
    """It learns from the user's own features, which tell the three reports apart."""
    vectors = np.eye(5)[np.arange(68) % 3] + np.random.default_rng(0).normal(0, 0.05, (68, 5))
    np.savez(tmp_path / "features.npz", id=IDS, embedding=vectors * 1e6)
    reports, split = REPORTS * 20 + [""] * 8, ["train"] * 66 + ["test"] * 2
    data = write_manifest(tmp_path / "data", IDS, report=reports, split=split)
    settings = [f"composed.encoder={tmp_path}/features.npz", "batch=2"]
    settings.append("variants.findings.aim=emphysema")
    command("campaign", "init", tmp_path / "campaign", data, *flags(settings))
    return CampaignFolder(tmp_path / "campaign")


def findings_of(folder):
    return load_labeler(Ledger.read(folder).settings.labeler).findings


def test_a_stored_campaign_keeps_the_14_until_it_asks_for_more(folder):
    assert len(wider := findings_of(folder)) > len(FINDINGS)
    record = folder.record()
    del record["settings"]["labeler"]["findings"]
    folder.write_record(record)
    assert findings_of(folder) == FINDINGS
    command("findings", folder.path, "--set", "labeler.findings=wider", "--apply")
    assert findings_of(folder) == wider


def test_a_change_is_shown_first_and_then_learnt(folder, tmp_path):
    advance(folder, pick=False)
    changes, before = tmp_path / "ours.yaml", findings_of(folder)
    changes.write_text("drop: Emphysema")
    with pytest.raises(BicalError, match=r"not changed.*cannot aim at"):
        command("findings", folder.path, changes, "--apply")

    changes.write_text("add: {Pectus: funnel chest}\ndrop: Kyphosis\nrename: {Pneumothorax: PTX}")
    shown = command("findings", folder.path, changes, "--show", "1")
    assert "new, +20" in shown and "was Pneumothorax" in shown and "Dropped: Kyphosis" in shown
    assert ": Funnel chest" in shown and "19 more" in shown
    assert findings_of(folder) == before and not untrained_models(Ledger.read(folder))

    command("findings", folder.path, changes, "--apply")
    changes.unlink()
    assert untrained_models(Ledger.read(folder))
    advance(folder)
    ledger = Ledger.read(folder)
    generator = latest_generator(ledger, Runtime())
    air, normal, funnel = generator.draft(Studies.from_table(ledger.studies.loc[IDS[60:63]]))
    assert [one.finding for one in air.stated] == list(air.critical) == ["PTX"]
    assert air.text == "There is a pneumothorax."
    assert {one.finding for one in funnel.stated} == {"Emphysema", "Pectus"}
    assert "clear" not in funnel.text and not normal.stated
    assert not any(generator.doubts(Studies.from_table(ledger.studies), as_batch=True))
    assert accept("No pneumothorax.", "", air.stated[0])[0] == air.text
    picks = pd.DataFrame(ledger.batches[0].picks)
    assert "n62" in set(picks["id"]) or "n65" in set(picks["id"])


def test_a_model_of_own_features_says_what_it_cannot_do(folder, tmp_path):
    advance(folder, pick=False)
    ledger = Ledger.read(folder)
    new = Studies.from_table(ledger.studies[:1].set_axis(["new"]))
    with pytest.raises(BicalError, match=r"features.npz lacks 1 id"):
        latest_generator(ledger, Runtime()).draft(new)
    with pytest.raises(BicalError, match=r"own features.*cannot be exported"):
        export_model(ledger, tmp_path / "model")
    assert not (tmp_path / "model").exists()
