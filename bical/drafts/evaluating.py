"""Evaluate a trained model on labelled studies: once, or period by period while it is in use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.files import locked, make_folder, write_parquet
from bical.config.resolve import Overrides, override_texts
from bical.data.findings import NO_FINDING
from bical.data.labels import read_answer
from bical.data.splits import split_by_patient
from bical.drafts.drafting import make_drafts
from bical.drafts.labelled import LabelledStudies, Options, read_labelled
from bical.drafts.local import check_local, write_local_copy
from bical.drafts.models import Model, open_model
from bical.encoders.chest_trained import training_data_notes
from bical.errors import BicalError
from bical.evaluation.frozen import ANY, Outcomes, compare_models, names_in, tabulate
from bical.evaluation.frozen_findings import Matching, match_findings
from bical.evaluation.frozen_training import describe_studies, seen_images, seen_patients
from bical.evaluation.monitor import find_shifts, trend
from bical.evaluation.template import count_corrections
from bical.evaluation.worklist import EvaluationFolder
from bical.generator.drafts import ALWAYS_CRITICAL, Draft
from bical.generator.familiarity import UNFAMILIAR_BATCH
from bical.report.model_card import ModelCard, write_model_card
from bical.report.page import Card
from bical.report.samples import study_card
from bical.store.folders import is_free

_MOST_MISSES, _MOST_MISSES_OF_A_FINDING = 8, 2
_FEWEST_TO_SPLIT = 40


def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    out: str | Path | None = None,
    by: str | Sequence[str] = (),
    against: str | Path | None = None,
    local_thresholds: str | Path | None = None,
    match: Sequence[str] = (),
    weights: str | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    settings: Overrides = (),
) -> pd.DataFrame:
    """Do what `bical evaluate` does, and return the table of metrics.parquet.

    The arguments are the command's: see docs/guides/evaluate.md. With no `out`, no page is written.
    """
    opened = open_model(model, strategy, seed, device)
    options = Options(by, match, weights, override_texts(settings))
    return evaluate_model(opened, data, out, options, against, local_thresholds, device).metrics


def evaluate_model(
    model: Model,
    data: str | Path,
    out: str | Path | None,
    options: Options,
    against: str | Path | None = None,
    local_copy: str | Path | None = None,
    device: str = "auto",
) -> ModelCard:
    """With `local_copy`, half of the patients set a copy's thresholds, and the rest judge it."""
    other = open_model(against, device=device) if against else None
    folder = EvaluationFolder(Path(out).expanduser().absolute()) if out else None
    if folder and not (is_free(folder.path) or folder.record_file.exists()):
        raise BicalError(f"{folder.path} holds other files. Give a new or empty folder.")
    target = Path(local_copy).expanduser().absolute() if local_copy else None
    if target:
        check_local(model, target)
        if other or (folder and folder.path.is_relative_to(target)):
            raise BicalError(
                "A copy with local thresholds needs a folder of its own, and is compared with its "
                "original. Give another folder, and leave out --against."
            )
    studies = read_labelled(data, model, options)
    for one in filter(None, (model, other)):
        studies = _without_training(one, studies)
    if target:
        setting, studies = _halves(studies)
        write_local_copy(model, setting, target)
        model, other = open_model(target, device=device), model
    card, theirs = _model_card(model, studies), None
    if other:
        theirs = _model_card(other, studies)
        name = "its original" if target else f"the model {other.id}"
        comparison = compare_models(card.predictions, theirs.predictions)
        facts = [*card.facts, ("Compared with", f"{other.id}. {other.training().description}")]
        card = replace(card, other=name, comparison=comparison, facts=facts)
    if folder:
        _write(folder, card, theirs)
    return card


@dataclass(frozen=True)
class Check:
    """What the monitor has found. It holds no patient data."""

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
        studies = _without_training(
            model, studies.without(studies.rows["digest"].isin(seen), "seen")
        )
        if is_enough := len(studies.rows) >= max(fewest, 1):
            add(_predict(model, studies)[0])
    shifts = find_shifts(periods[0], periods[-1]) if len(periods) > 1 else []
    return Check(trend(periods), shifts, 0 if is_enough else len(studies.rows))


def _without_training(model: Model, studies: LabelledStudies) -> LabelledStudies:
    """Leave out the studies that the model learnt from, and their patients' other studies."""
    record, rows = model.training(), studies.rows
    learnt, same_id = seen_images(record, rows), seen_patients(record, rows)
    # Two hospitals can both number their patients from 1.
    is_serial = rows.loc[same_id, "patient_id"].str.fullmatch(r"\d{1,5}")
    if same_id.any() and is_serial.all() and not learnt.any():
        drafts = _drafts(model, studies)
        if any(UNFAMILIAR_BATCH in draft.warning for draft in drafts):
            studies = studies.noting(
                f"{same_id.sum():,} studies have a patient number that the model {model.id} knows. "
                "They are kept, as the numbers are short, no image is shared, and the images look "
                "like another site's."
            )
            same_id[:] = False
    related = rows["patient"].isin(rows.loc[learnt | same_id, "patient"]) & ~learnt
    studies = studies.without(learnt, f"learnt from by the model {model.id}")
    return studies.without(related, f"of a patient whom the model {model.id} learnt from")


def _predict(model: Model, studies: LabelledStudies) -> tuple[pd.DataFrame, Matching, list[Draft]]:
    """Return the table of predictions, how the findings were matched, and the drafts."""
    if studies.rows.empty:
        raise BicalError(f"No study is left to test the model on. Left out: {studies.reasons}")
    drafts = _drafts(model, studies)
    matching = match_findings(model.findings, list(studies.truth), studies.given_matches)
    own = studies.rows.filter(regex="^(id|digest|patient|weight|by: .*)$").reset_index(drop=True)
    return own.join(tabulate(drafts, studies.truth, matching.matches)), matching, drafts


def _drafts(model: Model, studies: LabelledStudies) -> list[Draft]:
    return [draft for _, draft in make_drafts(model, studies.rows["request"].tolist()).items]


def _halves(studies: LabelledStudies) -> tuple[LabelledStudies, LabelledStudies]:
    rows = studies.rows
    if rows["patient"].nunique() < _FEWEST_TO_SPLIT:
        raise BicalError(
            f"Local thresholds need at least {_FEWEST_TO_SPLIT} patients that the model has not "
            f"learnt from, and there are {rows['patient'].nunique()}. Several hundred are better."
        )
    judges = split_by_patient(rows, rows["digest"], {"test": len(rows) // 2}, 0) == "test"
    return studies.without(judges, "kept"), studies.without(~judges, "used to set the thresholds")


def _model_card(model: Model, studies: LabelledStudies) -> ModelCard:
    predictions, matching, drafts = _predict(model, studies)
    record, findings = model.training(), [match.name for match in matching.matches]
    real, stated, denied, suggested = (
        predictions[[f"{kind}: {name}" for name in findings]].to_numpy(bool)
        for kind in ("truth", "stated", "denied", "suggested")
    )
    critical = [
        n for n in model.findings if n in drafts[0].critical or n.casefold() == ALWAYS_CRITICAL
    ]
    encoder, images = getattr(model.generator, "encoder_name", ""), studies.rows["image"].tolist()
    facts = [
        ("What it learnt from", record.description),
        ("Tested on", f"{describe_studies(studies.rows)}, from {studies.name}."),
        ("The truth", studies.truth_source),
        ("Left out", studies.reasons or "Nothing."),
        ("Notes", "\n".join(studies.notes)),
    ]
    return ModelCard(
        model.id,
        predictions,
        matching,
        count_corrections(real, stated, denied, suggested, predictions["patient"].tolist()),
        critical,
        facts,
        _cautions(record.complete, drafts) + training_data_notes(encoder, images),
        _worst_misses(predictions, studies, drafts, critical),
    )


def _cautions(knows_its_training: bool, drafts: list[Draft]) -> list[str]:
    cautions = []
    if not knows_its_training:
        cautions.append(
            "This model cannot tell all that it learnt from, so those studies could not be left "
            "out. If any are among these, the figures are too good."
        )
    doubts = pd.Series([draft.doubt for draft in drafts if draft.doubt])
    if len(doubts) > 0.05 * len(drafts):
        cautions.append(
            f"The model doubts {len(doubts):,} of these {len(drafts):,} studies, and there it "
            f"states and denies nothing. The commonest reason: {doubts.mode()[0]} "
            "For a new site, the option --local-thresholds makes a copy that knows its images."
        )
    return cautions


def _worst_misses(
    predictions: pd.DataFrame, studies: LabelledStudies, drafts: list[Draft], critical: list[str]
) -> list[Card]:
    """Denied cases come first, then critical ones, and then those with the lowest probability."""
    missed = []
    for name in [name for name in names_in(predictions) if name != ANY] or [ANY]:
        own = Outcomes.of(predictions, name)
        chance = np.zeros(len(drafts)) if own.probability is None else own.probability
        rows = np.flatnonzero(own.truth & ~own.flagged).tolist()
        ranks = sorted((not own.denied[n], name not in critical, chance[n], n, name) for n in rows)
        missed += ranks[:_MOST_MISSES_OF_A_FINDING]
    cards: dict[int, Card] = {}
    for is_silent, _, _, place, name in sorted(missed):
        if place not in cards and len(cards) < _MOST_MISSES:
            row, truth = studies.rows.iloc[place], studies.truth.iloc[place].drop(NO_FINDING)
            texts = [
                ("Findings", ", ".join(truth.index[truth])),
                ("Report", read_answer(row["report"])[0]),
            ]
            texts += [("Draft", drafts[place].text or "(Nothing is stated or denied.)")]
            texts += [("Beside it", " ".join(drafts[place].side_notes))]
            title = f"{name}: {'not flagged' if is_silent else 'denied'} (row {place})"
            cards[place] = study_card(title, row.to_dict(), texts)
    return list(cards.values())


def _write(folder: EvaluationFolder, card: ModelCard, other: ModelCard | None) -> None:
    folder.write_record({})  # If this is stopped, no thresholds of an earlier evaluation remain.
    write_parquet(card.metrics, folder.metrics)
    write_parquet(card.predictions, folder.predictions)
    folder.other_metrics.unlink(missing_ok=True)
    if other:
        write_parquet(other.metrics, folder.other_metrics)
    write_model_card(card, folder.report)
    folder.write_thresholds(card.model_id, card.worklist)
