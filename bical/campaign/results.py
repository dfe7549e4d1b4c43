"""A campaign's models on its test sample."""

from contextlib import suppress

import pandas as pd

from bical.campaign.ledger import Ledger
from bical.campaign.rounds import latest_model
from bical.evaluation.template import TemplateComparison, compare_with_template
from bical.labelers import load_labeler
from bical.store import RoundFolder
from bical.store.damage import naming_damage


def latest_against_template(ledger: Ledger) -> TemplateComparison:
    """Compare the model that drafts and exports use with the template, on today's test reports."""
    references = ledger.reports("test")
    outputs = _test_outputs(ledger, latest_model(ledger)[0], references.index)
    if outputs is None:
        return TemplateComparison()
    labeler = load_labeler(ledger.settings.labeler)
    patients = _patients(ledger, references.index)
    return compare_with_template(references.tolist(), outputs, patients, labeler)


def _test_outputs(ledger: Ledger, folder: RoundFolder, ids: pd.Index) -> pd.DataFrame | None:
    """Return what the folder's model wrote for these studies, unless it has yet to write some."""
    # Another process may be pruning the folder.
    with naming_damage(ledger.folder.path), suppress(FileNotFoundError):
        outputs = pd.read_parquet(folder.generations).set_index("id")
        if len(ids) and ids.isin(outputs.index).all():
            return outputs.loc[ids]
    return None


def _patients(ledger: Ledger, ids: pd.Index) -> list[str]:
    patients = ledger.studies.loc[ids, "patient_id"].str.casefold()
    return list(patients.where(patients != "", ids))
