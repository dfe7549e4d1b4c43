"""Start a campaign: take its studies in, set a test sample aside, and fix its budget.

`bical.data.intake` makes studies of the files. This module decides which of them a campaign keeps.
"""

import math
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from bical.campaign.answers import Receipt, record_answers
from bical.campaign.ledger import Answer, Ledger, now
from bical.campaign.test_sample import describe_needs
from bical.compute.files import remove, write_parquet
from bical.config.resolve import resolve_settings
from bical.config.settings import Settings
from bical.config.stored import stored_settings
from bical.config.strategies import named_strategy
from bical.data import privacy
from bical.data.dataset import Dataset
from bical.data.datasets.layouts import IMAGE_FOLDER, read_dataset
from bical.data.intake import Filters, Intake, count_notes, load_studies
from bical.data.io.tables import read_table, write_table
from bical.data.labels import finding_key, label_columns, write_answer
from bical.data.splits import split_by_patient
from bical.data.verify import refuse_if_all_missing
from bical.data.views import is_lateral
from bical.encoders.chest_trained import training_data_notes
from bical.errors import BicalError, report_storage_errors, writing
from bical.evaluation.forecast import FEWEST_PATIENTS
from bical.experiment import preflight
from bical.experiment.runs import fit_budget
from bical.schema.layers import read_override, read_settings_file
from bical.store import FULL_TUNE, CampaignFolder
from bical.store.folders import is_free

_STORED_COLUMNS = ["id", "patient_id", "study_id", "image", "view", "split", "digest", "code"]
_STORED_COLUMNS += ["alias", "dicom", "accession", "study_uid", "burned_in"]
_STORED_COLUMNS += ["indication", "other_images", "age", "machine"]
# With fewer test studies, even a model of 500 reports may not be clearly better than chance.
_ENOUGH_TEST_STUDIES = 100
_SMALLEST_BATCH = 10  # A smaller one is not worth sending to a reader.
_ADULT = 18


@dataclass(frozen=True)
class Admission:
    """What became of the data. `left_out` and `notes` hold no id or path of an image."""

    studies: int
    left_out: dict[str, int]
    notes: list[str]
    reports: Receipt


def campaign_settings(
    preset: str | None,
    config: Path | None,
    overrides: Sequence[str],
    batch: int | None = None,
    strategy: str | None = None,
) -> Settings:
    """Resolve the settings, and refuse them if the user has asked for several strategies.

    A preset may list several, for experiments to compare. `start` then chooses one.
    """
    settings = resolve_settings(preset, config, overrides, batch=batch, strategies=strategy)
    layers = [read_settings_file(config) if config else {}, *map(read_override, overrides)]
    asked = strategy or any("strategies" in layer for layer in layers)
    if asked and len(settings.strategies) > 1:
        raise BicalError(
            f"A campaign uses one strategy, but you gave {', '.join(settings.strategies)}. "
            "Choose one. `bical run` can compare several on data that has reports."
        )
    return settings


def start(
    path: Path,
    data: Path,
    settings: Settings,
    filters: Filters = Filters(),  # noqa: B008 (frozen)
    budget: int | None = None,
    test: int | None = None,
) -> Admission:
    """Make the campaign folder `path` from the images in `data`.

    `budget` counts new reports. `test` of them go to a random sample that no model is trained on.
    Whichever of those two and `settings.batch` was not given is chosen to fit the data.
    """
    folder, settings = CampaignFolder(path.expanduser().absolute()), _one_trial(settings)
    _check_free(folder)
    if "findings" not in settings.labeler.model_fields_set and settings.labeler.name == "rules":
        wider = settings.labeler.model_copy(update={"findings": "wider"})
        settings = settings.model_copy(update={"labeler": wider})
    dataset = list_data(data, settings, folder.path)
    settings = _with_findings_to_tick(settings, dataset)
    preflight.check_settings(settings)
    intake = read_images(dataset, settings, filters)
    intake.cap_patients(filters.per_patient, settings.data.seed)
    # By default, the test sample is a fifth of all reports, and up to a third if that is too few.
    reports = min(budget or settings.rounds * settings.batch * 5 / 4, len(intake.rows))
    usual = max(reports / 5, min(_ENOUGH_TEST_STUDIES, reports / 3), 1)
    _set_test_aside(intake, test, round(usual), settings.data.seed)
    budget, batch = _choose_budget(intake, settings, budget)
    preflight.check_models(settings)
    # Images that are added later are elsewhere, and may have the same names as these.
    kept = settings.data.model_copy(update={"image_folder": None})
    record = {
        "started": now(),
        "budget": budget,
        "filters": asdict(filters),
        "salt": secrets.token_hex(16),
        "settings": stored_settings(settings.model_copy(update={"data": kept, "batch": batch})),
    }
    studies = to_stored(intake.rows, str(record["salt"]))
    with writing(folder.path), report_storage_errors(), folder.lock_ledger():
        _check_free(folder)
        try:
            write_parquet(studies.sort_values("id"), folder.studies)
            folder.write_record(record)
            return record_intake(folder, intake, filters, intake.rows, data)
        except BaseException:  # The folder was empty, and a second try must find it so.
            for path in folder.path.glob("[!.]*"):
                remove(path)
            raise


def list_data(data: Path, settings: Settings, campaign: Path) -> Dataset:
    """List the images of a folder or manifest. Files in the `campaign` folder are ignored."""
    dataset = read_dataset(data, settings.data, ignored=campaign)
    if dataset.images.empty:
        raise BicalError(f"{data} has no images.")
    return dataset


def read_images(dataset: Dataset, settings: Settings, filters: Filters) -> Intake:
    """Make studies of the listed images, with those of their answers that the campaign can use."""
    refuse_if_all_missing(dataset.images["image"])
    intake = load_studies(_usable_answers(dataset, settings.labeler.given), settings.data, filters)
    intake.drop_unreadable()
    if dataset.layout == IMAGE_FOLDER:  # No reader should be asked for the same report twice.
        intake.drop(intake.rows["digest"].duplicated(), "a copy of another image")
    return intake


def to_stored(rows: pd.DataFrame, salt: str) -> pd.DataFrame:
    """Return the columns that a campaign stores, with the names that readers may see.

    `alias` is a random-looking name. `code` is the id, or the alias if the id may name a patient.
    """
    alias = pd.Series([privacy.pseudonym(salt, study) for study in rows["id"]], rows.index, str)
    return rows.assign(alias=alias, code=privacy.public_ids(rows, alias))[_STORED_COLUMNS]


def record_intake(
    folder: CampaignFolder, intake: Intake, filters: Filters, reported: pd.DataFrame, data: Path
) -> Admission:
    """Record the reports that came with the data, and list the files that were left out."""
    reported = reported[reported["report"] != ""]
    rows = reported.itertuples()
    receipt = Receipt({Answer(row.id, row.report, reader="the data"): "" for row in rows})
    if receipt.answers:
        record_answers(Ledger.read(folder), receipt, "the data", data.name, skip=True)
    files = intake.files_left_out()
    _add_to_list(folder.left_out, files)
    notes = [*intake.notes, *_cautions(intake, filters)]
    flat = intake.rows.loc[intake.rows["flat"], "image"]
    if to_check := intake.disputed_views() | dict.fromkeys(flat, "nearly flat"):
        _add_to_list(folder.to_check, to_check)
        notes.append(f"{folder.to_check} lists the images that someone should look at.")
    counts = Counter(files.values()) + Counter(intake.dataset.left_out)
    return Admission(len(intake.rows), dict(counts.most_common()), notes, receipt)


def describe_plan(ledger: Ledger) -> list[str]:
    """Say how a new campaign's budget will be spent, and what its test sample can show."""
    tests, pool = len(ledger.unasked("test")), len(ledger.unasked("train"))
    picks, size = max(0, min(ledger.budget_left - tests, pool)), ledger.settings.batch
    batches, spare = math.ceil(picks / size), ledger.budget_left - tests - picks
    plan = (
        f"The budget is {ledger.budget_left:,} reports: {tests:,} for the test sample, and "
        f"{picks:,} that the strategy {ledger.settings.strategies[0]} picks from a pool of "
        f"{pool:,}, in {batches:,} {'batch' if batches == 1 else 'batches'} of up to {size:,}. "
        f"Until the test sample is reported, each batch also holds up to {size:,} of its studies."
    )
    if spare > 0:
        plan += f" The other {spare:,} reports are for images that you add."
    patients = ledger.studies.loc[ledger.usable("test"), "patient_id"]
    sample = _describe_test_sample(len(patients), patients.str.casefold().nunique())
    seen = training_data_notes(ledger.settings.composed.encoder, ledger.studies["image"].tolist())
    return [plan, sample, "\n".join(describe_needs(ledger)), *seen]


def _describe_test_sample(studies: int, patients: int) -> str:
    """Say what a test sample can show, by the normal approximation."""
    sentences = []
    if studies < _ENOUGH_TEST_STUDIES:
        sentences.append(
            f"A test sample of {studies:,} cannot reliably show whether the model is better than "
            f"chance, which takes about {_ENOUGH_TEST_STUDIES}, or better than the template."
        )
    if patients < FEWEST_PATIENTS:
        sentences.append(
            f"With fewer than {FEWEST_PATIENTS} patients, it cannot forecast what more reports "
            "would bring. `bical campaign test --add N` enlarges it."
        )
    if studies >= 10:
        sentences.append(
            f"With {studies:,} test studies, accuracy is known to about "
            f"±{98 / math.sqrt(studies):.0f} points (95%), so a small gain will not show."
        )
    return " ".join(sentences)


def _one_trial(settings: Settings) -> Settings:
    # Whoever has set the parameters of `findings` means to use it.
    for_composed = "findings" if "findings" in settings.variants else "novelty"
    usual = for_composed if settings.generator.kind == "composed" else "bical"
    strategy = settings.strategies[0] if len(settings.strategies) == 1 else usual
    if named_strategy(settings, strategy).kind == FULL_TUNE:
        raise BicalError(f"{strategy} picks no batches. Give another --strategy.")
    if (
        settings.scoring.split != "test"
        or settings.scoring.repeated_splits
        or settings.data.subset not in (1, "paper")
    ):
        raise BicalError(
            "A campaign cannot use scoring.split, scoring.repeated_splits or data.subset. "
            "Leave them out."
        )
    return settings.model_copy(update={"strategies": (strategy,), "seeds": settings.seeds[:1]})


def _with_findings_to_tick(settings: Settings, dataset: Dataset) -> Settings:
    """Readers tick the findings of `labeler.given`, and any others that the data labels."""
    own = settings.labeler.given
    keys = set(map(finding_key, own))
    given = (*own, *(name for name in dataset.findings or () if finding_key(name) not in keys))
    if dataset.findings is not None and not given:
        raise BicalError(
            "The labels name no finding yet. List those that readers are to tick, as in "
            "--set labeler.given=[Effusion,Pneumothorax]."
        )
    labeler = settings.labeler.model_copy(update={"given": given, "given_with_reports": False})
    return preflight.with_given_labels(settings, labeler)


def _check_free(folder: CampaignFolder) -> None:
    if folder.record_file.exists():
        raise BicalError(
            f"{folder.path} is a campaign already. `bical campaign add` gives it more images."
        )
    if not is_free(folder.path):
        raise BicalError(f"{folder.path} holds other files. Give a new or empty folder.")


def _set_test_aside(intake: Intake, size: int | None, usual: int, seed: int) -> None:
    """Use the data's own test split, or else draw whole patients at random, reported or not."""
    if (intake.rows["split"] == "test").any():
        if size:
            raise BicalError("The data has a test split. Leave out --test, or the split column.")
        intake.notes.append("The test sample is the data's own test split.")
        intake.drop(intake.rows["split"] == "validation", "in the data's validation split")
        intake.drop_test_patients()
    elif len(rows := intake.rows):
        splits = split_by_patient(rows, rows["digest"], {"test": size or usual}, seed)
        intake.rows = rows.assign(split=splits)
    sizes = intake.rows["split"].value_counts()
    if sizes.get("train", 0) < 2 or not sizes.get("test", 0):
        reasons = "".join(f"; {why}: {n:,}" for why, n in intake.counts().items())
        raise BicalError(
            f"Too little is left for both a pool and a test sample (studies: {len(intake.rows):,}; "
            f"patients: {intake.rows['patient_id'].nunique():,}{reasons}). Add patients, loosen "
            "the filters, or change --test."
        )


def _choose_budget(intake: Intake, settings: Settings, budget: int | None) -> tuple[int, int]:
    """Return the budget and the batch size, and note each one that was chosen for the user."""
    unreported = intake.rows.loc[intake.rows["report"] == "", "split"]
    tests, pool = int((unreported == "test").sum()), int((unreported == "train").sum())
    picks = settings.rounds * settings.batch
    if not budget:
        # With no pool yet, the budget is for the images that will be added.
        budget = tests + min(picks, pool or picks)
        intake.notes.append(
            f"No budget was given, so it is {budget:,} reports, which fits the pool. "
            "`bical campaign budget` changes it."
        )
    elif budget <= tests and pool:
        raise BicalError(
            f"The test sample needs {tests:,} reports, which leaves none of a budget of {budget:,} "
            "to learn from. Raise --budget, or make the test sample smaller."
        )
    fitted = fit_budget(settings, min(budget - tests, pool)).batch if pool else settings.batch
    batch = min(settings.batch, max(fitted, _SMALLEST_BATCH))
    if batch != settings.batch:
        intake.notes.append(f"No batch size was given, so it is {batch:,}, which fits the budget.")
    return budget, batch


def _usable_answers(dataset: Dataset, findings: Sequence[str]) -> Dataset:
    """Keep the data's reports, or its labels in a campaign that ticks these `findings`."""
    answers, notes = dataset.images["report"], dataset.notes
    if bool(findings) != (dataset.findings is not None):
        kind = "reports" if findings else "labels"
        notes += tuple(count_notes({f"Rows whose {kind} are not used": (answers != "").sum()}))
        answers = answers.str[:0]
    elif dataset.findings:
        known = set(map(finding_key, findings))
        if new := [name for name in dataset.findings if finding_key(name) not in known]:
            raise BicalError(
                f"The data labels {len(new):,} finding(s) that the campaign's readers are not "
                "asked about. Rename them or take them out.",
                ", ".join(new),
            )
        table = label_columns(answers, findings).to_dict("records")
        answers = answers.where(answers == "", list(map(write_answer, table)))
    return replace(dataset, images=dataset.images.assign(report=answers), notes=notes)


def _cautions(intake: Intake, filters: Filters) -> list[str]:
    rows, by_age = intake.rows, filters.min_age is not None or filters.max_age is not None
    counted = {
        "Studies whose headers warn of burned-in text, which can name the patient": (
            rows["burned_in"]
        ),
        "Images that are not DICOM, so that no header tells whether they are chest films or "
        "have burned-in text": ~rows["dicom"],
        "Headers that name no known body part, kept": rows["dicom"] & rows["chest"].isna(),
        "Lateral views, kept": is_lateral(rows["view"]),
        "Studies of unknown age, kept": rows["age"].isna() & by_age,
        f"Patients under {_ADULT}, kept (see --min-age)": (rows["age"] < _ADULT) & (not by_age),
        "Studies left out that have a report, which is not used": intake.left_out()["report"] != "",
    }
    return count_notes({text: found.sum() for text, found in counted.items()})


def _add_to_list(path: Path, reasons: dict[str, str]) -> None:
    columns = ["image", "reason"]
    earlier = [read_table(path, columns)] if path.exists() else []
    listed = pd.concat([*earlier, pd.DataFrame(reasons.items(), columns=columns, dtype=str)])
    write_table(listed.drop_duplicates("image", keep="last"), path)
