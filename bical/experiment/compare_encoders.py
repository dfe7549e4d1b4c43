"""Compare frozen image encoders on the user's labels, by cross-validating the findings model."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bical.compute.models import model_size, resolve_model
from bical.compute.progress import track
from bical.compute.seeds import derive_rng
from bical.config.generators import plan_generator
from bical.config.resolve import Request
from bical.config.settings import Settings
from bical.data.findings import NO_FINDING
from bical.data.intake import load_studies
from bical.data.prepare import assign_splits
from bical.data.splits import find_leaks, patient_groups, split_by_patient
from bical.data.studies import Studies
from bical.data.verify import content_keys, refuse_if_all_missing
from bical.encoders.image import ImageEncoder
from bical.encoders.table import read_embeddings
from bical.errors import BicalError
from bical.evaluation.intervals import ALPHA, interval, patient_weights
from bical.experiment.rounds import open_generator, run_labeler
from bical.generator.composed.settings import ComposedOptions
from bical.generator.model_checks import check_model
from bical.labelers import label_reports
from bical.labelers.given import LabelledReport
from bical.labelers.loading import for_dataset
from bical.labelers.settings import LabelerSettings
from bical.metrics.auc import auc_metrics
from bical.metrics.clinical import finding_metric
from bical.schema.layers import read_override

FOLDS = 5
FEWEST_PATIENTS = 10
"""A finding is scored if this many patients have it, and this many do not."""
MEAN = "Mean"

_ENCODING = ("encoder", "depths", "pixels", "grid")
_RESAMPLES = 1000
# The bootstrap takes the predictions as fixed, but the folds' models share their training studies.
# This is Nadeau and Bengio's correction. Without it, two equal encoders differ one time in five.
_WIDENING = np.sqrt(1 + FOLDS / (FOLDS - 1))


@dataclass(frozen=True)
class LabelledSample:
    """The studies that all encoders are compared on."""

    rows: pd.DataFrame
    """The columns of a run's studies, with `patient` and `fold`."""
    truth: pd.DataFrame
    """The labels of the findings that are common enough to score."""


class Cost(NamedTuple):
    seconds_an_image: float
    cached_bytes_an_image: int
    model_bytes: int
    pixels: int


def candidate_settings(layers: Sequence[Mapping[str, Any]], text: str = "") -> Settings:
    """Read `NAME[:depths=…][:pixels=…][:grid=…]`, over the settings that all encoders share."""
    name, *options = re.split(r":(?=\w+=)", text)
    if wrong := [option for option in options if option.partition("=")[0] not in _ENCODING[1:]]:
        raise BicalError(f"An encoder can be followed by depths, pixels and grid, not {wrong[0]}.")
    own = [read_override(f"composed.{option}") for option in options]
    own += [{"composed": {"encoder": name}}] if name else []
    closed_form = {"generator": {"kind": "composed"}, "composed": {"patch_network": "never"}}
    return Request(None, (*layers, *own, closed_form)).settings()


def encoding_of(options: ComposedOptions) -> dict[str, str]:
    """Return the encoder, and those of its settings that are not its defaults, as for `--set`."""
    own, usual = asdict(options), asdict(ComposedOptions(options.encoder))
    own["depths"], usual["depths"] = (",".join(map(str, o["depths"])) for o in (own, usual))
    return {key: str(own[key]) for key in _ENCODING if key == "encoder" or own[key] != usual[key]}


def set_options(options: ComposedOptions) -> str:
    """Return the command-line options that choose this encoder."""
    texts = (f"composed.{key}={value}" for key, value in encoding_of(options).items())
    return " ".join(f"--set {shlex.quote(text)}" for text in texts)


def read_pool(
    data: Path, settings: Settings, count: int
) -> tuple[pd.DataFrame, LabelerSettings, list[str]]:
    """Return about `count` studies, their labeler and notes. None is of a run's test patients."""
    intake = load_studies(data, settings.data, needs_reports=True)
    if intake.rows.empty or (intake.rows["report"] == "").all():
        raise BicalError(f"{data} has no study with an image and a report or labels.")
    refuse_if_all_missing(intake.rows["image"])
    assign_splits(intake, settings.data, "test")
    rows = intake.rows.replace({"split": {"validation": "train"}})
    rows = rows.assign(digest=content_keys(rows["image"]))
    rows = rows[(rows["split"] == "train") & ~find_leaks(rows, rows["digest"], "test")]
    if rows.empty:
        raise BicalError(f"{data} has only test patients, and those must not choose an encoder.")
    intake.rows = sample_patients(rows, count, settings.data.seed)
    wanted = len(intake.rows)
    intake.drop_unreadable()
    if unreadable := wanted - len(intake.rows):
        intake.notes.append(
            f"Studies whose image cannot be read, and are left out: {unreadable:,}."
        )
    return intake.rows, for_dataset(settings.labeler, intake.dataset), intake.notes


def sample_patients(rows: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Draw whole patients at random, until there are about `count` studies."""
    return rows[split_by_patient(rows, rows["digest"], {"drawn": count}, seed) == "drawn"]


def label_and_fold(rows: pd.DataFrame, settings: Settings) -> LabelledSample:
    """Read the true findings, and deal the patients into folds."""
    rows, labeler = rows.reset_index(drop=True), run_labeler(settings)
    rows = rows[label_reports(labeler, rows["report"], strict=True)[NO_FINDING].notna().to_numpy()]
    rows = rows.assign(patient=patient_groups(rows, rows["digest"]))
    labels = label_reports(labeler, rows["report"]).set_axis(rows.index)
    labels = labels.drop(columns=NO_FINDING, errors="ignore")
    has_it = (labels == 1).groupby(rows["patient"]).any()
    common = labels.columns[np.minimum(has_it.sum(), (~has_it).sum()) >= FEWEST_PATIENTS]
    if common.empty:
        raise BicalError(
            f"Among {len(rows):,} labelled studies, no finding is in at least {FEWEST_PATIENTS} "
            "patients and absent in as many, so encoders cannot be compared. Label more studies, "
            "or raise --studies."
        )
    sizes = {f"fold {number}": len(rows) // FOLDS for number in range(1, FOLDS)}
    folds = split_by_patient(rows, rows["digest"], sizes, settings.data.seed + 1)
    return LabelledSample(rows.assign(fold=folds), labels[common])


def check_encoders(candidates: Sequence[Settings], sample: LabelledSample) -> None:
    """Refuse any encoder that cannot work. No weights are downloaded until all have passed."""
    traits = [plan_generator(settings).traits for settings in candidates]
    for table in filter(None, (own.files.get("composed.encoder") for own in traits)):
        read_embeddings(table, sample.rows["id"].tolist())
    uses = [use for own in traits for use in own.model_uses]
    for use in uses:
        check_model(use)
    # A model that the hub does not offer has no size, so it comes first and fails at once.
    for use in sorted(uses, key=lambda use: model_size(use.model)[1] or 0):
        resolve_model(use.model)
        check_model(use)


def measure_cost(settings: Settings, sample: LabelledSample) -> Cost | None:
    """Time a few images, whether or not they are cached. A table of features has no cost."""
    for use in plan_generator(settings).traits.model_uses:
        if use.features:
            encoder = ImageEncoder(use.features, settings.runtime)
            measured = encoder.measure(Studies.from_table(sample.rows))
            return Cost(*measured, model_size(use.model)[0] or 0, encoder.preprocessing.size)
    return None


def held_out_probabilities(settings: Settings, sample: LabelledSample) -> pd.DataFrame:
    """Score each fold with a model of the others. Return a row a study and a column a finding."""
    rows, folds = sample.rows, []
    for _, tested in track(rows.groupby("fold"), "Cross-validating"):
        learnt, model = rows.drop(tested.index), open_generator(settings)
        reports = learnt["report"].tolist()
        if settings.labeler.given:
            reports = list(map(LabelledReport.of, reports))
        model.fit(Studies.from_table(learnt), reports)
        chances = model.finding_probabilities(Studies.from_table(tested))  # type: ignore[attr-defined]
        folds.append(chances.set_axis(tested.index))
    return pd.concat(folds).loc[rows.index, sample.truth.columns]


def _ranks_among_controls(probabilities: pd.DataFrame, sample: LabelledSample) -> pd.DataFrame:
    """Rank each study, from 0 to 1, among those of its fold that do not have the finding.

    A fold with many cases gets a model that has seen few, and so expects few, which would lower
    the AUC over all folds. These ranks keep each fold's AUC. They would inflate average precision.
    """
    scores, is_control = probabilities.to_numpy(), (sample.truth != 1).to_numpy()
    ranks = np.empty(scores.shape)
    for fold in sample.rows.groupby("fold").indices.values():
        for finding, own in enumerate(scores[fold].T):
            controls = np.sort(own[is_control[fold, finding]])
            below, up_to = controls.searchsorted(own, "left"), controls.searchsorted(own, "right")
            ranks[fold, finding] = (below + up_to + 1) / (2 * len(controls) + 2)
    return pd.DataFrame(ranks, columns=probabilities.columns)


def compare(held_out: Mapping[str, pd.DataFrame], sample: LabelledSample) -> pd.DataFrame:
    """Score each encoder's `held_out_probabilities`, and its difference from the first encoder's.

    The index is the measure (`auc` or `average_precision`), the encoder and the finding, or `MEAN`.
    The columns are `value`, `difference`, `low` and `high`. The interval resamples patients, and
    is widened for the number of encoders (Bonferroni), so that trying many finds no false winner.
    """
    patients = sample.rows["patient"].tolist()
    weights = patient_weights(patients, derive_rng(0, "encoders"), _RESAMPLES)
    ranks = [_ranks_among_controls(own, sample) for own in held_out.values()]
    alpha, table = ALPHA / (len(held_out) - 1), {}
    for measure, inputs in (("auc", ranks), ("average_precision", list(held_out.values()))):
        scores = [auc_metrics(sample.truth, own, "positive", weights, True) for own in inputs]
        metrics = {MEAN: f"clinical_macro_{measure}"}
        metrics |= {finding: finding_metric(finding, measure) for finding in sample.truth}
        for encoder, own in zip(held_out, scores, strict=True):
            for finding, metric in metrics.items():
                gain = own[metric] - scores[0][metric]
                ends = interval(gain[0] + _WIDENING * (gain - gain[0]), alpha)
                table[measure, encoder, finding] = own[metric][0], gain[0], *ends
    index = pd.MultiIndex.from_tuples(table, names=["measure", "encoder", "finding"])
    return pd.DataFrame(list(table.values()), index, ["value", "difference", "low", "high"])


def winner(comparison: pd.DataFrame) -> str | None:
    """Return the encoder with the best mean AUC, of those that clearly beat the first."""
    means = comparison.xs(("auc", MEAN), level=["measure", "finding"])
    better = means.loc[means["low"] > 0, "value"]
    return str(better.idxmax()) if len(better) else None
