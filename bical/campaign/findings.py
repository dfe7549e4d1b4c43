"""Change a campaign's findings. Its reports are kept, and its models are trained again."""

from pathlib import Path

import pandas as pd

from bical.campaign.ledger import Ledger
from bical.compute.files import write_text
from bical.errors import BicalError
from bical.experiment.preflight import check_settings
from bical.generator.composed.wording import read_site_file
from bical.generator.composed.words import spelt_as
from bical.labelers import load_labeler
from bical.labelers.settings import LabelerSettings


def campaign_reports(ledger: Ledger) -> pd.Series:
    """Return the reports of the pool and the test sample, by the ids that readers see."""
    reports = pd.concat([ledger.reports("train"), ledger.reports("test")])
    return reports.set_axis(ledger.studies.loc[reports.index, "code"])


def apply_findings(ledger: Ledger, labeler: LabelerSettings) -> None:
    """The campaign keeps a copy of the vocabulary, so that a later edit can be seen first too."""
    folder, options, findings = (
        ledger.folder,
        ledger.settings.composed,
        load_labeler(labeler).findings,
    )
    try:  # Other settings may name a finding that would be gone.
        check_settings(ledger.settings.model_copy(update={"labeler": labeler}))
        spelt_as(options.critical, findings, "composed.critical")
        if options.template:
            spelt_as(read_site_file(Path(options.template)).statements, findings, "The template")
    except BicalError as error:
        raise BicalError(f"The findings were not changed. {error}", error.details) from error
    text = labeler.vocabulary.read_text(encoding="utf-8-sig") if labeler.vocabulary else ""
    with folder.lock_ledger():
        record = folder.record()
        record["settings"]["labeler"] |= {"findings": labeler.findings, "vocabulary": None}
        write_text(text, folder.vocabulary)
        folder.write_record(record)
