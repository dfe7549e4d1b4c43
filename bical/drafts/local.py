"""Make a copy of a model whose probabilities and thresholds are set on another site's labels."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bical.compute.files import atomic
from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.drafts.labelled import LabelledStudies
from bical.drafts.models import Model
from bical.errors import BicalError
from bical.evaluation.frozen_findings import match_findings
from bical.evaluation.frozen_training import describe_studies
from bical.generator.composed.calibration import fit_logistic
from bical.generator.composed.saving import Trained, load_trained, save_trained
from bical.generator.composed.thresholds import Thresholds, thresholds_of
from bical.generator.drafts import ALWAYS_CRITICAL
from bical.generator.exported import EXPORT_RECORD, TrainingRecord, write_export
from bical.generator.familiarity import KnownImages, KnownKinds

_MOST_IMAGES = 800


def check_local(model: Model, target: Path) -> None:
    if not hasattr(model.generator, "main_images"):
        raise BicalError("Only a model of the preset composed has thresholds to set.")
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise BicalError(f"{target} is there already. Remove it, or give another name.")


def write_local_copy(model: Model, local: LabelledStudies, target: Path) -> None:
    """Export the model to `target`, set for the site of the `local` studies."""
    studies = Studies.from_table(local.rows)
    said = (
        f"It is a copy of the model {model.id}, whose probabilities and thresholds were set on "
        f"{describe_studies(local.rows)}."
    )
    training = model.training().plus(TrainingRecord.of(local.rows, said))
    with atomic(target) as folder:
        if model.settings:
            precision = model.settings.runtime.encoder_precision
            write_export("composed", model.generator, studies[:2], folder, precision)
        else:
            shutil.copytree(model.folder, folder)
        trained = _with_thresholds(load_trained(folder), model, local)
        sample = studies[:: len(studies) // _MOST_IMAGES + 1]
        images = np.concatenate(list(model.generator.main_images(sample)))
        trained = replace(
            trained,
            known_kinds=KnownKinds.of(studies),
            known_images=KnownImages.fit(images.reshape(len(images), -1, images.shape[-1])),
            usual_distance=trained.model.scaler.usual_distance(images, fitted_to_them=False),
        )
        save_trained(trained, folder)
        # With no id in its record, the copy takes one from its files.
        changes = {"id": None, "beats_template": False, "training": asdict(training)}
        EXPORT_RECORD.write(folder, EXPORT_RECORD.read(folder) | changes)


def _with_thresholds(trained: Trained, model: Model, local: LabelledStudies) -> Trained:
    """A finding is only suggested unless the local labels have that very finding."""
    findings = trained.decisions.findings
    matches = match_findings(findings, list(local.truth), local.given_matches).matches
    columns = {m.name: local.truth[list(m.data)].any(axis=1) for m in matches if len(m.model) == 1}
    truth = pd.DataFrame(columns | {NO_FINDING: local.truth[NO_FINDING]}).filter(findings)
    places, weights = list(map(findings.index, truth)), local.rows["weight"].to_numpy()
    weights = weights / weights.mean()

    probabilities = model.generator.finding_probabilities(Studies.from_table(local.rows))
    scores = logit(probabilities[truth.columns].to_numpy().clip(1e-12, 1 - 1e-12))
    centre, spread = scores.mean(0), scores.std(0) + 1e-6
    slope, intercept = fit_logistic((scores - centre) / spread, truth.to_numpy(), weights)
    scale, shift = np.ones(len(findings), np.float32), np.zeros(len(findings))
    scale[places], shift[places] = slope / spread, intercept - slope * centre / spread
    calibrated = expit(scores * scale[places] + shift[places])

    before = trained.thresholds
    critical = [n for n in findings if before[n].critical or n.casefold() == ALWAYS_CRITICAL]
    thresholds = {
        name: Thresholds(0, own.suggest_from, critical=own.critical) for name, own in before.items()
    }
    thresholds |= thresholds_of(truth, calibrated, calibrated, critical, weights=weights)
    # A finding that the model never saw has no sentence to be said in.
    unseen = set(findings) - {NO_FINDING, *trained.wording.statements}
    new = trained.model.rescaled(scale, shift)
    return replace(trained, model=new, thresholds=thresholds | {n: before[n] for n in unseen})
