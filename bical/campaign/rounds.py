"""Old names, until their callers have switched to `models`."""

from collections.abc import Sequence

import pandas as pd

from bical.campaign import models
from bical.campaign.ledger import Ledger
from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.store import RoundFolder

Stage, stages, curve_stages = models.Model, models.planned_models, models.curve_models
written_for_test, stages_to_learn = models.outputs_on_test, models.untrained_models
latest_generator = models.latest_generator


def latest_model(ledger: Ledger) -> tuple[RoundFolder, int]:
    model = models.latest_model(ledger)
    return model.folder, len(model.reports)


def draft(ledger: Ledger, ids: Sequence[str], runtime: Runtime) -> pd.DataFrame:
    studies = Studies.from_table(ledger.studies.loc[list(ids)])
    return latest_generator(ledger, runtime).generate(studies).set_axis(list(ids))
