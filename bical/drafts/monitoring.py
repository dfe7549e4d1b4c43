"""Compare a model's drafts with the reports that were signed since the last check."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bical.compute.files import locked, make_folder, write_parquet
from bical.drafts.evaluating import predict, without_training
from bical.drafts.labelled import Options, read_labelled
from bical.drafts.models import Model
from bical.evaluation.monitor import find_shifts, trend
from bical.evaluation.worklist import EvaluationFolder


@dataclass(frozen=True)
class Check:
    """It holds no patient data."""

    trend: pd.DataFrame
    shifts: list[str]
    """How the latest period differs from the baseline."""
    waiting: int
    """New studies that are too few to make a period."""


def check_new_studies(
    model: Model, data: Path, folder: Path, options: Options, baseline: Path | None, fewest: int
) -> Check:
    """Make a period of the reported studies in `data` that no earlier check has seen.

    Each model has its own periods in `folder`. The first is the `baseline` evaluation, or else the
    studies of the first check. An alarm stands until a later period is like the baseline again.
    """
    own = make_folder(folder / model.id)
    with locked(own / ".lock", "this model's monitor"):
        periods = [pd.read_parquet(path) for path in sorted(own.glob("period-*.parquet"))]

        def add(predictions: pd.DataFrame) -> None:
            write_parquet(predictions, own / f"period-{len(periods):05d}.parquet")
            periods.append(predictions)

        if baseline and not periods:
            (evaluation := EvaluationFolder.open(baseline)).check_model(model.id)
            add(pd.read_parquet(evaluation.predictions))
        studies = read_labelled(data, model, options)
        seen = {image for period in periods for image in period["digest"]}
        studies = without_training(
            model, studies.without(studies.rows["digest"].isin(seen), "seen")
        )
        if is_enough := len(studies.rows) >= max(fewest, 1):
            add(predict(model, studies)[0])
    shifts = find_shifts(periods[0], periods[-1]) if len(periods) > 1 else []
    return Check(trend(periods), shifts, 0 if is_enough else len(studies.rows))
