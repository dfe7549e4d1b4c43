"""Record what a model learnt from, and find those studies and patients in other data."""

import pandas as pd

from bical.config.settings import Settings
from bical.data.views import projection
from bical.generator.exported import TrainingRecord, hidden
from bical.store import RoundFolder


def record_training(
    studies: pd.DataFrame, round_: RoundFolder, settings: Settings
) -> TrainingRecord:
    """`studies` is the table of the run or the campaign whose round trained the model."""
    studies = studies.loc[pd.read_parquet(round_.labelled, columns=["id"])["id"]]
    kind = settings.generator.kind
    encoder = f" on the frozen encoder {settings.composed.encoder.rsplit('/')[-1]}"
    description = (
        f"The generator {kind}{encoder if kind == 'composed' else ''} learnt from "
        f"{describe_studies(studies)}."
    )
    if settings.start.model:
        description += " It started from an earlier model, whose studies are not recorded."
    return TrainingRecord.of(studies, description, complete=not settings.start.model)


def describe_studies(studies: pd.DataFrame) -> str:
    """Give their number, and the views, ages and machines as far as those are known."""
    rows = studies.reindex(columns=["view", "age", "machine"])
    views, ages = rows["view"].fillna("").map(projection), rows["age"].dropna()
    details = [f"{count:,} {view}" for view, count in views[views != ""].value_counts().items()]
    if len(ages):
        details.append("half aged {:.0f} to {:.0f}".format(*ages.quantile([0.25, 0.75])))
    if machines := rows["machine"].replace("", None).nunique():
        details.append(f"machines: {machines}")
    patients = studies["patient_id"].str.casefold().nunique()
    known = ", ".join(details) or "views, ages and machines not recorded"
    return f"{len(studies):,} studies of {patients:,} patients ({known})"


def seen_images(record: TrainingRecord, studies: pd.DataFrame) -> pd.Series:
    """Mark the studies that the model learnt from, or that hold one of those images."""
    known = set(record.images)
    names = zip(studies["id"], studies["digest"], studies["other_images"], strict=True)
    seen = [
        not known.isdisjoint(hidden([name.partition("#")[0], main, *(o["digest"] for o in others)]))
        for name, main, others in names
    ]
    return pd.Series(seen, studies.index, bool)


def seen_patients(record: TrainingRecord, studies: pd.DataFrame) -> pd.Series:
    """Mark the studies whose patient has the id of one that the model learnt from."""
    same = pd.Series(hidden(studies["patient_id"]), studies.index, object).isin(
        set(record.patients)
    )
    return same & ~studies["unknown_patient"]
