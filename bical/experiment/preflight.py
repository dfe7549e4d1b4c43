"""Everything that can be refused before any long work."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from bical.compute.models import resolve_model
from bical.config.generators import plan_generator
from bical.config.settings import GENERATOR_SECTIONS, Settings
from bical.config.strategies import NamedStrategy, named_strategies
from bical.data.datasets.phantoms import ID_PREFIX
from bical.data.io.tables import read_table
from bical.data.labels import finding_key, label_columns
from bical.data.prepare import Prepared
from bical.encoders.chest_trained import training_data_notes
from bical.encoders.settings import Encoding
from bical.encoders.table import read_embeddings
from bical.errors import BicalError
from bical.evaluation.scores import check_no_text_metrics
from bical.experiment.encoders import CHESS, OWN_ENCODER, encoder_file, file_fingerprint
from bical.experiment.scoring import added_metrics
from bical.generator.encoder_decoder.settings import Architecture
from bical.generator.model_checks import TEXT_ENCODER, ModelUse, check_model, image_encoder_use
from bical.labelers import load_labeler
from bical.labelers.settings import LabelerSettings
from bical.metrics.auc import MEAN_AUC
from bical.metrics.radeval import check_metrics
from bical.store import FULL_TUNE
from bical.store.migrations import TRAINING_LABELER
from bical.tracking.client import check_tracking

Fingerprints = dict[str, dict[str, str | None]]


def image_encoders(settings: Settings) -> list[str]:
    """The image encoders that the run's strategies use, apart from the generator's own."""
    needs = [strategy.needs for strategy in named_strategies(settings)]
    names = [settings.image_encoder(n) for n in needs if n.image_encoding]
    return [name for name in dict.fromkeys(names) if name != OWN_ENCODER]


def generator_models(settings: Settings) -> tuple[str, ...]:
    """The pretrained models that the generator is built from. `start.model` brings its own."""
    return () if settings.start.model else plan_generator(settings).traits.models


def pretrained_models(settings: Settings) -> list[str]:
    """Every hub name or model folder that the run reads."""
    needs = [strategy.needs for strategy in named_strategies(settings)]
    images = [n for n in image_encoders(settings) if n != CHESS and not encoder_file(n, settings)]
    texts = [settings.text_encoder(n) for n in needs if n.text_embeddings]
    return list(dict.fromkeys([*generator_models(settings), *images, *texts]))


def hub_models(settings: Settings) -> list[str]:
    """Everything that the run would download, the labeler's tokenizer included."""
    labeler = [settings.labeler.tokenizer] if settings.labeler.name == "chexbert" else []
    names = dict.fromkeys([*pretrained_models(settings), *labeler])
    return [name for name in names if not Path(name).exists()]


def with_given_labels(settings: Settings, labeler: LabelerSettings) -> Settings:
    """Take on the labeler that suits the data. Labels alone are judged by macro AUC."""
    report = settings.report
    if (
        labeler.given
        and not labeler.given_with_reports
        and "endpoint" not in report.model_fields_set
    ):
        report = report.model_copy(update={"endpoint": MEAN_AUC})
    settings = settings.model_copy(update={"labeler": labeler, "report": report})
    if labeler.given:
        _check_given_labels(settings)
    return settings


def _check_given_labels(settings: Settings) -> None:
    plan, labeler = plan_generator(settings), settings.labeler
    writes_text = not hasattr(plan.cls, "finding_probabilities")
    if not labeler.given_with_reports:
        if writes_text:
            raise BicalError(
                f"The generator '{plan.kind}' learns to write from report text, and this data has "
                "labels but no reports. Use the preset composed, which learns from findings."
            )
        check_no_text_metrics(settings.report.endpoint, settings.scoring.metrics)
    elif writes_text:
        reader = load_labeler(labeler.model_copy(update={"given": ()}))
        known = set(map(finding_key, reader.findings))
        if unknown := [name for name in labeler.given if finding_key(name) not in known]:
            raise BicalError(
                f"The generator '{plan.kind}' writes only text, in which the labeler {reader.name} "
                f"cannot find {len(unknown)} of the given findings. Rename them as it does, add "
                "them to labeler.vocabulary, or use the preset composed.",
                ", ".join(unknown),
            )


def check_settings(settings: Settings) -> None:
    """Refuse settings that cannot work on any machine, or that name a file that is missing."""
    strategies = named_strategies(settings)
    plan = plan_generator(settings)
    if settings.guidance.enabled and not (plan.traits.uses_labeler and "guidance" in plan.sections):
        raise BicalError(
            f"The generator '{plan.kind}' has no guidance. Use the preset guided, or set "
            "guidance.enabled=false."
        )
    for strategy in strategies:
        _check_strategy(strategy, settings)
    for name in image_encoders(settings):
        encoder_file(name, settings)
    if settings.start.corpus:
        plan.require("adapt", "start.corpus")
        read_corpus(settings)
    if settings.start.model and not settings.start.model.is_dir():
        raise BicalError(f"start.model should be a round's model folder: {settings.start.model}.")
    load_labeler(settings.labeler)
    check_metrics(added_metrics(settings), load_models=False)
    check_tracking(settings.tracking)
    check_loadable(settings)


def pickable(data: Prepared) -> int:
    """Count the studies that can be picked. Two that have the same main image count as one."""
    return int(data.studies.loc[data.studies["split"] == "train", "digest"].nunique())


def check_data(data: Prepared, settings: Settings) -> None:
    pool, batch, rounds = pickable(data), settings.batch, settings.rounds
    if pool < 2:
        raise BicalError("The pool has one study, so there is nothing to choose. Add more.")
    in_rounds = any(strategy.kind != FULL_TUNE for strategy in named_strategies(settings))
    if in_rounds and (rounds - 1) * batch >= pool:
        raise BicalError(
            f"The budget, {rounds} rounds of {batch:,} labels, is above the pool of {pool:,} "
            f"studies. Lower --rounds, or --batch (to {max(pool // rounds, 1):,} or less)."
        )
    ids = data.studies["id"]
    in_pool = ids if settings.scoring.repeated_splits else ids[data.studies["split"] == "train"]
    if settings.labeler.given and settings.report.endpoint == MEAN_AUC:
        scored = data.studies.loc[data.studies["split"] != "train", "report"]
        if (label_columns(scored, settings.labeler.given) == 1).nunique().max() < 2:
            raise BicalError(
                f"No finding is in some of the {len(scored):,} scored studies and not in others, "
                "so there is no AUC. Add studies, or raise data.test_share."
            )
    for name in image_encoders(settings):
        if name != CHESS and (file := encoder_file(name, settings)):
            read_embeddings(file, in_pool)
    if table := plan_generator(settings).traits.files.get("composed.encoder"):
        read_embeddings(table, ids)


def model_uses(settings: Settings) -> list[ModelUse]:
    """Each pretrained model with its job, as far as the generator says what its own are for."""
    plan = plan_generator(settings)
    uses = [] if settings.start.model else list(plan.traits.model_uses)
    for strategy in named_strategies(settings):
        needs, own = strategy.needs, f"variants.{strategy.name}"
        image, text = settings.image_encoder(needs), settings.text_encoder(needs)
        is_model = image not in (OWN_ENCODER, CHESS) and not encoder_file(image, settings)
        if needs.image_encoding and is_model:
            setting = f"{own}.image_encoder" if needs.image_encoder else "encoders.image"
            uses.append(image_encoder_use(setting, Encoding(image)))
        if needs.text_embeddings:
            setting = f"{own}.text_encoder" if needs.text_encoder else "encoders.text"
            uses.append(ModelUse(setting, text, TEXT_ENCODER))
    return list(dict.fromkeys(uses))


def check_loadable(settings: Settings) -> None:
    """Refuse a model that cannot be loaded for its job. No weights are downloaded."""
    plan_generator(settings).check(settings.runtime)
    for use in model_uses(settings):
        check_model(use)


def check_models(settings: Settings) -> None:
    """Download the models that are missing, and check them with their weights."""
    from bical.encoders.chess import load_chess

    if CHESS in image_encoders(settings) and settings.encoders.chess:
        load_chess(settings.encoders.chess)
    for name in pretrained_models(settings):
        resolve_model(name)
    check_loadable(settings)
    check_metrics(added_metrics(settings))


def model_fingerprints(settings: Settings) -> Fingerprints:
    """The revision and fingerprint of every model and file whose content decides the results."""
    models = [resolve_model(name) for name in pretrained_models(settings)]
    files: dict[str, Path | None] = {n: encoder_file(n, settings) for n in image_encoders(settings)}
    files |= {"start.model": settings.start.model, "start.corpus": settings.start.corpus}
    found = {m.name: {"revision": m.revision, "fingerprint": m.fingerprint} for m in models}
    return found | _file_fingerprints(files) | user_file_fingerprints(settings)


def user_file_fingerprints(settings: Settings) -> Fingerprints:
    """Those of the labeler and the template that the generator learns from. It needs no hub."""
    traits = plan_generator(settings).traits
    labeler = {TRAINING_LABELER: _labeler_fingerprint(settings)} if traits.uses_labeler else {}
    return labeler | _file_fingerprints(traits.files)


def _file_fingerprints(files: Mapping[str, Path | None]) -> Fingerprints:
    return {
        name: {"revision": None, "fingerprint": file_fingerprint(path)}
        for name, path in files.items()
        if path
    }


def _labeler_fingerprint(settings: Settings) -> dict[str, str | None]:
    """A new version of the rules does not stop a run. Each round records the one that it used."""
    labeler, vocabulary = load_labeler(settings.labeler), settings.labeler.vocabulary
    if labeler.name != "rules":
        return {"revision": labeler.name, "fingerprint": labeler.version}
    wider = "+wider" if settings.labeler.findings == "wider" else ""
    if vocabulary:
        content = file_fingerprint(vocabulary)
        return {"revision": "rules with a vocabulary", "fingerprint": content + wider}
    return {"revision": "rules", "fingerprint": "built-in" + wider}


def notes(data: Prepared, settings: Settings) -> list[str]:
    """What the user should hear before the run, but which does not stop it."""
    found, plan = list(data.notes), plan_generator(settings)
    usual = Settings(generator=Architecture(kind=plan.kind))
    for name in sorted(set(GENERATOR_SECTIONS) - set(plan.sections)):
        if getattr(settings, name) != getattr(usual, name):
            found.append(
                f"The settings {name}.* have no effect on the generator {plan.kind}. Another "
                "--preset, such as small, chooses another generator."
            )
    if data.studies["id"].str.startswith(ID_PREFIX).all():
        found.insert(0, "The images and reports are synthetic phantoms.")
    if dependence := settings.runtime.machine_dependence():
        found.append(dependence)
    if settings.scoring.repeated_splits:
        found.append("Each seed draws its own scored patients, so no study is kept untouched.")
    pool = pickable(data)
    if pool < settings.rounds * settings.batch < pool + settings.batch:
        found.append(f"The budget is above the pool of {pool:,}, so the last batch is short.")
    if settings.start.corpus and (
        known := data.studies["report"].isin(read_corpus(settings)).sum()
    ):
        found.append(
            f"start.corpus holds the exact report of {known:,} studies in the pool or the scored "
            "split. Unless those are stock phrases, the model has seen hidden reports."
        )
    if "composed" in plan.sections:
        found += training_data_notes(settings.composed.encoder, data.studies["image"].tolist())
    return found


def read_corpus(settings: Settings) -> list[str]:
    start = settings.start
    assert start.corpus
    table = read_table(start.corpus, [start.corpus_column], encoding=settings.data.encoding)
    texts: pd.Series = table[start.corpus_column].str.strip()
    if not (found := texts[texts != ""].tolist()):
        raise BicalError(f"The column {start.corpus_column} of {start.corpus} holds no text.")
    return list(found)


def _check_strategy(strategy: NamedStrategy, settings: Settings) -> None:
    needs, asker = strategy.needs, f"The strategy {strategy.name}"
    abilities = {
        "generate_with_dropout": needs.dropout_passes > 0,
        "finding_probabilities": needs.finding_probabilities,
        "log_probabilities": needs.log_probabilities,
        "embed": needs.image_encoding and settings.image_encoder(needs) == OWN_ENCODER,
    }
    plan, start = plan_generator(settings), settings.start
    for method, needed in abilities.items():
        if needed:
            plan.require(method, asker)
    if check_findings := getattr(strategy.strategy, "check_findings", None):
        check_findings(load_labeler(settings.labeler).findings)
    if needs.dropout_passes and not (plan.has_dropout or start.model):
        names = [f"{s}.dropout" for s in plan.sections if hasattr(getattr(settings, s), "dropout")]
        raise BicalError(f"{asker} needs {' or '.join(names) or 'dropout'} above 0.")
    if settings.first_batch == "strategy":
        cure = "Set first_batch=random, or leave it out."
        if needs.labelled:
            raise BicalError(f"{asker} cannot pick before anything is labelled. {cure}")
        uses_model = needs.generating or any(abilities.values())
        if uses_model and not (plan.traits.writes_untrained or start.model or start.corpus):
            raise BicalError(
                f"{asker} cannot pick the first batch: this generator writes nothing until it has "
                f"been trained. {cure}"
            )
