"""A campaign's test sample: how large it must be, enlarging it, and its sampling weights.

The sample grows by draws. The table of studies has each test study's `draw`, and for every study
and draw a column `chance in draw N`. A study's weight is 1 over its chance of being in any draw.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bical.campaign.ledger import Ledger, among
from bical.campaign.models import latest_generator
from bical.compute.files import write_parquet
from bical.compute.runtime import Runtime
from bical.compute.seeds import derive_rng
from bical.data.findings import NO_FINDING
from bical.data.splits import patient_groups
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.evaluation.frozen import FEWEST_CASES, WANTED_CASES, studies_needed
from bical.generator.composed.words import spelt_as
from bical.labelers import label_reports, load_labeler
from bical.store import CampaignFolder

WEIGHT = "sampling_weight"

_CHANCE = "chance in draw "
# Patients are ranked by the model, and cut at these quantiles. An enriched draw takes the parts at
# these relative rates. Steeper ones would leave a few heavy studies to decide every estimate.
_CUTS, _ENRICHED_RATES = (0.5, 0.8, 0.95), (1, 2, 4, 8)
_TYPICAL_RATES = {"a common finding (10%)": 0.1, "one in 3%": 0.03, "a rare one (1%)": 0.01}
_FEWEST_REPORTS = 30


def sampling_weights(ledger: Ledger) -> pd.Series:
    """Return how many studies each reported test study stands for, relative to the others."""
    studies = ledger.studies[ledger.studies["split"] == "test"]
    answered = pd.Series(among(studies.index, ledger.answers), studies.index)
    missed = pd.Series(1.0, studies.index)
    for column in studies.filter(like=_CHANCE):
        # A draw is reported in random order, so a part of it is a smaller draw.
        drawn = studies["draw"] == int(column.removeprefix(_CHANCE))
        missed *= 1 - studies[column].fillna(0) * answered[drawn].mean()
    weights = (1 / (1 - missed.mask(missed == 1, 0)))[ledger.reports("test").index]
    return weights / weights.mean()


def describe_needs(ledger: Ledger) -> list[str]:
    """Say how many test studies each finding needs, from the reports so far if there are enough."""
    size, test = len(ledger.usable("test")), ledger.reports("test")
    lead = (
        f"The test sample has {size:,} studies. A finding is judged from {FEWEST_CASES} cases, and "
        f"{WANTED_CASES} give its sensitivity to within 19 points. Studies for {WANTED_CASES} cases"
    )
    end = "`bical campaign test --add N` enlarges it, and --enrich draws likelier cases."
    reports = test if len(test) >= _FEWEST_REPORTS else pd.concat([test, ledger.reports("train")])
    if len(reports) < _FEWEST_REPORTS:
        needs = (f"{studies_needed(rate, 1)} for {what}" for what, rate in _TYPICAL_RATES.items())
        return [f"{lead}: {'; '.join(needs)}. Pneumothorax is usually rare. {end}"]
    labels = label_reports(load_labeler(ledger.settings.labeler), reports).eq(1)
    labels = labels.drop(columns=NO_FINDING, errors="ignore")
    is_random = reports is test
    weights = sampling_weights(ledger).to_numpy() if is_random else np.ones(len(reports))
    lines = [
        f"  {name}: {studies_needed(weights @ labels[name], len(reports))} (cases so far: {cases})"
        for name, cases in labels.sum().sort_values(ascending=False, kind="stable").items()
    ]
    source = "test reports" if is_random else "reports, which may not be a random sample"
    return [f"{lead}, at the rates of the {len(reports):,} {source}:", *lines, end]


def enlarge(folder: CampaignFolder, size: int, enrich: Sequence[str], runtime: Runtime) -> int:
    """Move about `size` studies from the pool to the test sample, and return how many it was.

    Whole patients are drawn, from those who are in no batch and have no report. The strategy has
    picked the abnormal-looking ones, so each part of the model's ranking is drawn in proportion to
    its size in the whole pool. The budget grows by the number drawn.
    """
    with folder.lock_work():
        ledger = Ledger.read(folder)
        scores = _scores(ledger, enrich, runtime)
        with folder.lock_ledger():
            ledger = ledger.refreshed()
            studies = _with_draw(ledger, size, scores, bool(enrich))
            added = int((studies["split"] != ledger.studies["split"]).sum())
            write_parquet(studies.reset_index(), folder.studies)
            folder.write_record(folder.record() | {"budget": ledger.record["budget"] + added})
    return added


def _scores(ledger: Ledger, enrich: Sequence[str], runtime: Runtime) -> pd.Series:
    """Rank the studies by the findings to `enrich`, or else by any abnormality."""
    can_rank = ledger.settings.generator.kind == "composed" and len(ledger.reports("train"))
    if enrich and not can_rank:
        raise BicalError("--enrich needs a model of the preset composed. Submit a batch first.")
    if not (enrich or (can_rank and ledger.asked)):
        return pd.Series(dtype=float)
    rows = ledger.studies.drop(index=list(ledger.unusable))
    ledger.check_images(rows.index)
    generator = latest_generator(ledger, runtime, for_pool=True)
    names = spelt_as(enrich, generator.findings, "--enrich")  # type: ignore[attr-defined]
    table = generator.finding_probabilities(Studies.from_table(rows))  # type: ignore[attr-defined]
    findings = table[list(names)] if names else table.drop(columns=NO_FINDING, errors="ignore")
    return findings.rank(pct=True).max(axis=1).set_axis(rows.index)


def _with_draw(ledger: Ledger, size: int, scores: pd.Series, enriched: bool) -> pd.DataFrame:
    studies = ledger.studies.copy()
    is_test = studies["split"] == "test"
    if "draw" not in studies:
        studies = studies.assign(draw=np.where(is_test, 0, np.nan), enriched=False)
        studies[f"{_CHANCE}0"] = is_test.mean()
    number = int(studies["draw"].max()) + 1
    patient = pd.Series(patient_groups(studies, studies["digest"]), studies.index)
    score = scores.reindex(studies.index).fillna(0).groupby(patient).transform("max")
    part = pd.Series(np.searchsorted(score.quantile(_CUTS), score), studies.index)
    is_free = pd.Series(studies.index.isin(ledger.unasked("train")), studies.index)
    is_free = is_free.groupby(patient).transform("all")
    if size > is_free.sum() - 2:
        raise BicalError(
            f"The pool has only {is_free.sum():,} studies whose patients are in no batch and have "
            "no report. Ask for fewer, or add images first."
        )
    rates = part.map(dict(enumerate(_ENRICHED_RATES))) if enriched else part * 0 + 1
    rng, chances = derive_rng(ledger.settings.seeds[0], number, "test draw"), {}
    for name, own in patient[~is_test].groupby(part):
        free = own[is_free].unique()
        share = size * rates[own.index[0]] / rates[~is_test].sum()
        drawn = rng.permutation(free)[: max(round(share * own.nunique()), 1)]
        chances[name] = len(drawn) / own.nunique()
        studies.loc[patient.isin(drawn), ["split", "draw", "enriched"]] = "test", number, enriched
    return studies.assign(**{f"{_CHANCE}{number}": part.map(chances).fillna(0.0)})
