"""The data, the time taken, and how the numbers were computed."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath, PureWindowsPath
from typing import Any

import pandas as pd

from bical.config.settings import Settings
from bical.evaluation.intervals import RESAMPLES
from bical.experiment.scoring import radeval_version
from bical.labelers.given import GivenLabeler, has_labels_only
from bical.metrics.added import ADDED_METRICS
from bical.metrics.clinical import CONVENTIONS
from bical.metrics.protocols import PROTOCOLS
from bical.report.page import Block, Facts, Table
from bical.report.results import Results, Round, run_label
from bical.report.wording import count, heading, listed, metric_title, number
from bical.schema.layers import flatten
from bical.store import RunFolder
from bical.store.migrations import TRAINING_LABELER

_INTERVAL = (
    "Each trial is paired with the baseline's trial of the same seed. The 95% t-interval of their "
    f"differences is widened by {RESAMPLES} bootstrap samples of the scored patients. It covers "
    "other seeds and other patients like these, and not another pool or hospital."
)
_VERDICT = (
    "Better or worse needs p < 0.05 after Holm's correction across the strategies. No clear "
    "difference does not mean no difference: the interval shows what is still possible."
)
_GIVEN = (
    "which takes the data's own labels as the truth. A model's findings are those that it names, "
    "or else those that are read from its text."
)


def account_for_studies(run: RunFolder) -> str:
    """Say what became of every study in the data."""
    record = run.record()
    data = record["data"]
    uses = {"in the pool": data["pool"], "scored": data["scored"]}
    left_out = {why: n for why, n in data["left_out"].items() if n}
    parts = [f"{n:,} {use}" for use, n in uses.items()]
    parts += [f"{n:,} left out ({why})" for why, n in left_out.items()]
    # The releases did not count the studies of a split that is neither learnt from nor scored.
    from_release = record["settings"]["data"].get("as_given", True)
    if from_release and not any(why.startswith("in the ") for why in left_out):
        return f"Studies: {listed(parts)}. Any in an unused split are not counted."
    total = sum(uses.values()) + sum(left_out.values())
    return f"{count(total, 'study', 'studies')} came in: {listed(parts)}."


def scored_model_note(settings: Settings) -> str:
    """Say which model a run's scores are of, or return "" if its rounds have only one."""
    if not settings.has_drafting_model:
        return ""
    return (
        "These scores are of the quick ridge regression that each round fits. Drafts come from a "
        "fuller model, which adds a network over every patch of the image, and which `bical "
        "evaluate` scores. To use that one in every round, set composed.patch_network=always."
    )


def data_blocks(results: Results) -> list[Block]:
    run, patients = results.runs[0], results.patients
    data, people = run.record()["data"], count(patients.nunique(), "patient")
    facts = [
        ("Layout", data["layout"]),
        ("Studies", account_for_studies(run)),
        ("Scored", f"{count(len(patients), 'study', 'studies')} of {people}"),
        ("Notes", "\n".join(data["notes"])),
        ("Fingerprint", data["fingerprint"]),
    ]
    blocks: list[Block] = [Facts(facts)]
    if run.subset.exists():
        blocks.append(_subset_table(pd.read_parquet(run.subset)))
    return blocks


def time_blocks(results: Results) -> list[Block]:
    once = {run_label(run, results.runs): run.timings() for run in results.runs}
    shared = {r.folder for arm in results.arms for r in arm.rounds if r.shared}
    trials = {"Shared first round": pd.DataFrame([f.timings() for f in shared]).mean().to_dict()}
    for arm in results.arms:
        own = [round_.folder.timings() for round_ in arm.rounds if not round_.shared]
        trials[arm.name] = (pd.DataFrame(own).sum() / len(arm.trials)).to_dict()
    note = "By the clock, summed over a trial's finished rounds and averaged over seeds."
    return [
        *_time_table("time-run", "Seconds in the steps that are done once", "run", once),
        *_time_table("time-trials", "Seconds in the steps of a trial", "strategy", trials, note),
    ]


def _time_table(
    name: str, title: str, row: str, seconds: dict[str, dict[str, float]], note: str = ""
) -> list[Table]:
    timed = {key: steps for key, steps in seconds.items() if steps}
    if not timed:
        return []
    table = pd.DataFrame(timed.values(), index=pd.Index(timed, name=row))
    table["total"] = table.sum(axis=1)
    shown = table.map(number, form=",.1f").reset_index().rename(columns=heading)
    return [Table(name, title, shown, table.reset_index(), note)]


def method_blocks(results: Results) -> list[Block]:
    settings, labeler = results.settings, results.labeler
    source = _GIVEN if isinstance(labeler, GivenLabeler) else "on both reports of each pair."
    of_text = {n: "" if has_labels_only(labeler) else p.description for n, p in PROTOCOLS.items()}
    facts = [
        (
            "Endpoint",
            f"The mean height of the curve of {metric_title(settings.endpoint)} against the number "
            f"of labels. {'Lower' if results.wants_lower(settings.endpoint) else 'Higher'} is "
            "better. The other tables describe the run, and test nothing.",
        ),
        ("Interval", _INTERVAL),
        ("Verdict", _VERDICT),
        ("Labeler", f"{labeler.name}, version {labeler.version}, {source}"),
        ("Labeler of the training reports", ", ".join(_rounds_by_labeler(results))),
        *(
            (
                f"Protocol: {name}",
                f"{of_text[name]} {CONVENTIONS[results.convention(name)]}".strip(),
            )
            for name in results.protocols
        ),
        *(_added_metric(results, name) for name in results.added if name in ADDED_METRICS),
        (
            "Strategies",
            "\n".join(
                f"{arm.name}: " + _inline({"kind": arm.kind} | arm.parameters)
                for arm in results.planned
            ),
        ),
    ]
    blocks: list[Block] = [Facts(facts)]
    for run in results.runs:
        record = run.record()
        place = f" of {run_label(run, results.runs)}" if len(results.runs) > 1 else ""
        details = [("Seeds", listed(record["seeds"]))]
        details += [(f"Model {_value(name)}", _inline(m)) for name, m in record["models"].items()]
        starts = record["circumstances"]
        for part in ("versions", "hardware"):
            distinct = dict.fromkeys(_inline(start[part]) for start in starts)
            details.append((part.capitalize(), "\n".join(distinct)))
        details += [
            (name, _inline(value) if isinstance(value, Mapping) else _value(value))
            for name, value in _without_data_paths(record["settings"]).items()
            if name not in ("strategies", "variants", "seeds", "report", "labeler")
        ]
        blocks.append(Facts(details, folded=f"Models, versions, hardware and settings{place}"))
    return blocks


def labeler_cautions(results: Results) -> list[str]:
    """A warning if the rounds' generators did not all learn from one version of the labeler."""
    if len(rounds := _rounds_by_labeler(results)) < 2:
        return []
    which = listed(f"{name} (round {listed(sorted(rounds[name]))})" for name in sorted(rounds))
    return [f"The models learnt from different labelers: {which}. That can move a curve by itself."]


def _added_metric(results: Results, name: str) -> tuple[str, str]:
    metric = ADDED_METRICS[name]
    found = {radeval_version(round_.folder, name) for arm in results.arms for round_ in arm.rounds}
    versions = sorted(filter(None, found))
    source = f" Computed by RadEval {listed(versions)}." if versions else ""
    return metric.title, metric.description + source


def _rounds_by_labeler(results: Results) -> dict[str, set[int]]:
    """Return the rounds whose generators learnt from each version of a labeler, in any trial."""
    found = defaultdict(set)
    for round_ in (round_ for arm in results.arms for round_ in arm.rounds):
        if labeler := _training_labeler(round_):
            found[labeler].add(round_.folder.number)
    return found


def _training_labeler(round_: Round) -> str:
    if not (labeler := round_.run.record()["models"].get(TRAINING_LABELER)):
        return ""
    name, file = labeler["revision"], round_.folder.labeler_version
    if file.exists():
        return f"{name} version {file.read_text(encoding='utf-8')}"
    # The first release wrote no such file. For a labeler other than rules, it stored the version.
    return f"{name} version {1 if name.startswith('rules') else labeler['fingerprint']}"


def _subset_table(shares: pd.DataFrame) -> Table:
    shown = shares.set_index("finding").map(number, form=".2f").reset_index(names="finding")
    shown = shown.rename(columns=heading)
    note = "Percentages of the training split, and the largest move in percentage points."
    return Table("subset", "Label shares before and after the subset", shown, shares, note)


def _without_data_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Hide the folders of the data altogether, since even a last name may be a patient's."""
    paths = {name: "(given)" for name in ("image_folder", "reports") if settings["data"].get(name)}
    return {**settings, "data": settings["data"] | paths}


def _inline(values: Mapping[str, Any]) -> str:
    return "; ".join(f"{name} {_value(value)}" for name, value in flatten(values).items())


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_value, value)) or "none"
    # The page gets passed around, and a full path would reveal user and machine names.
    if isinstance(value, str) and (PurePath(value).is_absolute() or PureWindowsPath(value).drive):
        return f"…/{PureWindowsPath(value).name}"
    return "none" if value is None else str(value)
