"""A campaign's models: which ones its reports call for, and which of those are trained.

A model's folder is named after a digest of all that it learns from. After a correction, an undo or
a new image the name changes, so the model is trained again and nothing has to be invalidated.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bical.campaign.ledger import Ledger, among
from bical.compute.cache import digest
from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.experiment.identity import differences
from bical.experiment.preflight import user_file_fingerprints
from bical.experiment.rounds import drafting_folder, open_generator
from bical.generator import Generator
from bical.generator.exported import model_id
from bical.store import RoundFolder
from bical.store.damage import report_corrupt_files


@dataclass(frozen=True)
class Model:
    """A point on the learning curve, whether or not it has been trained yet."""

    folder: RoundFolder
    saved: Path
    """The model that drafts, and is scored. It is `folder.model` that selects from the pool."""
    reports: pd.Series
    """The reports that it learns from, by id."""
    version: str = ""
    """Changes with its reports and with the site's vocabulary and template."""
    before: RoundFolder | None = None
    """The model that it goes on from, with `continue_training`."""


def planned_models(ledger: Ledger) -> list[Model]:
    """Return a model for what was labelled as each batch was picked, and one for all reports.

    Each has its reports as they are today. Round 0 learns from those that came with the data.
    """
    reports, models = ledger.reports("train"), list[Model]()
    site_files, further = _site_files(ledger), _further_inputs(ledger)
    # Until `advance` has removed the models of an edited file, none may pass for a planned one.
    edited = ["edited"] if site_files is None else []
    labelled = [reports[among(reports.index, set(batch.labelled))] for batch in ledger.batches]
    is_test = (ledger.studies.loc[further.index, "split"] == "test").to_numpy()
    for number, learnt in enumerate([*labelled, reports]):
        if learnt.empty or (models and learnt.index.equals(models[-1].reports.index)):
            continue
        before = models[-1].folder if models and ledger.settings.continue_training else None
        inputs = [learnt.index.tolist(), learnt.tolist(), before and before.path.name]
        inputs += further[is_test | among(further.index, set(learnt.index.tolist()))].tolist()
        folder = ledger.folder.round("learning", number, digest(*inputs, *edited))
        saved = drafting_folder(folder, ledger.settings)
        models.append(Model(folder, saved, learnt, digest(folder.path.name, site_files), before))
    return models


def untrained_models(ledger: Ledger) -> list[Model]:
    """Return the models that have no point on the curve yet, or are pruned and needed again."""
    untrained, is_needed, has_test = [], True, len(ledger.usable("test")) > 0
    for model in reversed(planned_models(ledger)):
        untested = has_test and outputs_on_test(ledger, model) is None
        is_trained = model.folder.model.exists() and model.saved.exists()
        to_train = not is_trained and (is_needed or untested)
        if to_train or untested:
            untrained.append(model)
        is_needed = to_train and model.before is not None
    return untrained[::-1]


def curve_models(ledger: Ledger) -> list[Model]:
    """Return the planned models and those that were scored between them, smallest first.

    A model of the second kind was the latest until more reports came from outside a batch. It keeps
    its point while none of its reports changes, and is never trained again.
    """
    by_size = {len(model.reports): model for model in planned_models(ledger)}
    scored = [f for f in ledger.folder.rounds("learning") if f.generations.exists()]
    for model in _current(ledger, scored):
        by_size.setdefault(len(model.reports), model)
    return [by_size[size] for size in sorted(by_size)]


def latest_model(ledger: Ledger) -> Model:
    """Return the trained model with the most reports, of those that are not out of date."""
    if not (models := _trained(ledger)):
        raise BicalError(
            f"{ledger.folder.path} has no model of today's reports, vocabulary and template. "
            "Submit reports if there are none, and run `bical campaign train`."
        )
    return max(models, key=lambda model: len(model.reports))


def earlier_model(ledger: Ledger, which: str) -> Model:
    """Return the trained model with this id, or that learnt from this number of reports."""
    models = {model_id(model.saved): model for model in _trained(ledger)}
    for name, model in reversed(models.items()):
        if which.strip().replace(",", "") in (name, str(len(model.reports))):
            return model
    kept = ", ".join(f"{name} ({len(model.reports):,} reports)" for name, model in models.items())
    raise BicalError(
        f"The campaign has no model '{which}'. It has {kept or 'none'}. A model is removed when "
        "one of its reports changes, and of a text model's only the last two are kept, unless the "
        "campaign was started with --set keep_models=true."
    )


def is_current(ledger: Ledger, version: str) -> bool:
    """Whether the model with this `Model.version` is still trained, and not out of date."""
    return any(model.version == version for model in _trained(ledger))


def latest_generator(ledger: Ledger, runtime: Runtime, for_pool: bool = False) -> Generator:
    """Open the latest model. The one `for_pool` is quick enough to be run on every study."""
    settings, latest = ledger.settings.model_copy(update={"runtime": runtime}), latest_model(ledger)
    return open_generator(settings, latest.folder.model if for_pool else latest.saved)


def outputs_on_test(ledger: Ledger, model: Model) -> pd.DataFrame | None:
    """Return what the model wrote for the test sample, by id, or None if it has yet to."""
    # Another process may be pruning the folder.
    with report_corrupt_files(ledger.folder.path), suppress(FileNotFoundError):
        outputs = pd.read_parquet(model.folder.generations).set_index("id")
        if ledger.usable("test").isin(outputs.index).all():
            return outputs
    return None


def _trained(ledger: Ledger) -> list[Model]:
    folders = ledger.folder.rounds("learning")
    return _current(ledger, [f for f in folders if drafting_folder(f, ledger.settings).exists()])


def _current(ledger: Ledger, folders: list[RoundFolder]) -> list[Model]:
    """Leave out the models that learnt a report, vocabulary or template that has since changed."""
    if not folders or (site_files := _site_files(ledger)) is None:
        return []
    reports, models = ledger.reports("train"), []
    for folder in folders:
        with report_corrupt_files(ledger.folder.path), suppress(FileNotFoundError):
            learnt = pd.read_parquet(folder.labelled).set_index("id")["report"]
            if (reports.reindex(learnt.index) == learnt).all():
                saved = drafting_folder(folder, ledger.settings)
                models.append(Model(folder, saved, learnt, digest(folder.path.name, site_files)))
    return models


def _site_files(ledger: Ledger) -> str | None:
    """Return a digest of the labeler and the template, or None if the models learnt from others."""
    settings, work = ledger.settings, ledger.folder.work
    has_own_labeler = settings.labeler.name != "rules" or settings.labeler.vocabulary
    if not (has_own_labeler or settings.composed.template or settings.generator_parameters):
        return ""  # Nothing can be edited, and asking the generator would take seconds to load it.
    files = user_file_fingerprints(settings)
    if work.record_file.exists():
        with report_corrupt_files(ledger.folder.path):
            record = work.record()
        if differences(record, record | {"models": record["models"] | files}):
            return None
    return digest(files)


def _further_inputs(ledger: Ledger) -> pd.Series:
    """Return the indication and further images of the reported and test studies that have any."""
    rows = ledger.studies
    rows = rows[among(rows.index, ledger.answers) | (rows["split"] == "test")]
    inputs = {
        name: (study.indication, [image.digest for image in study.images[1:]])
        for name, study in zip(rows.index, Studies.from_table(rows), strict=True)
        if study.indication or len(study.images) > 1
    }
    return pd.Series(list(inputs.values()), pd.Index(inputs, dtype=str), object)
