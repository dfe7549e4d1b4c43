"""What makes two runs the same experiment.

Resuming a run, naming its folder, joining it from another machine and pairing several runs in a
report all ask `differences`. Strategies, seeds and rounds are not part of it: a run can gain more.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from bical.compute.cache import digest
from bical.compute.records import Record
from bical.config.settings import GENERATOR_SECTIONS, Settings
from bical.config.stored import read_stored_settings, stored_settings
from bical.config.strategies import named_strategy
from bical.errors import BicalError
from bical.schema.layers import flatten
from bical.store.migrations import TRAINING_LABELER
from bical.strategies import kinds


class Fact(NamedTuple):
    """One thing that decides a run's results."""

    kind: Literal["setting", "data", "model", "labeler", "generator"]
    name: str


K = TypeVar("K")

_SELECTION = ("candidates", "encoders.image", "encoders.text", "encoders.by_sentence")

# The data's settings and the user's files count through their fingerprints, so that they can move.
_SETTINGS: Any = {
    **dict.fromkeys(["batch", "first_batch", "continue_training", "candidates"], True),
    **dict.fromkeys(GENERATOR_SECTIONS, True),
    "encoders": {"image", "text", "by_sentence"},
    "start": {"corpus_column", "corpus_epochs"},
    "scoring": {"split", "repeated_splits"},
}
_USER_FILES = ("start.model", "start.corpus", "composed.template")


def identity(record: Record) -> dict[Fact, Any]:
    """The facts that the record knows, with their values."""
    values, data = _decisive(read_stored_settings(record["settings"])), record.get("data", {})
    models = {name: {"fingerprint": "none"} for name in _USER_FILES} | record["models"]
    optional = {
        Fact("data", "studies"): data.get("fingerprint"),
        Fact("data", "further images and indications"): data.get("whole_study_fingerprint"),
        Fact("generator", "version"): record.get("generator_version"),
        Fact("labeler", "name"): models.get(TRAINING_LABELER, {}).get("revision"),
        **{Fact("model", name): model["fingerprint"] for name, model in models.items()},
    }
    facts = {Fact("setting", name): value for name, value in values.items()}
    return facts | {fact: value for fact, value in optional.items() if value is not None}


def _decisive(settings: Settings) -> dict[str, Any]:
    values = flatten(settings.model_dump(mode="json", include=_SETTINGS))
    values = {name: value for name, value in values.items() if name not in _USER_FILES}
    if values["composed.patch_network"] == "never":  # Its rounds are the same as with `drafts`.
        values["composed.patch_network"] = "drafts"
    return values | {"generator_parameters": settings.generator_parameters}


def same_settings(stored: Settings, new: Settings) -> bool:
    """Whether the settings that decide results agree. This reads no data and no model."""
    return _decisive(stored) == _decisive(read_stored_settings(stored_settings(new)))


def differences(old: Record, new: Record) -> dict[Fact, tuple[Any, Any]]:
    """The old and the new value of each fact that both records know, where the two differ."""
    return _compare(identity(old), identity(new))


def can_be_paired(first: Record, second: Record) -> bool:
    """Whether two runs differ at most in how strategies pick, so that they share a baseline."""
    return all(fact.name in _SELECTION for fact in differences(first, second))


def run_name(record: Record, generator_models: tuple[str, ...]) -> str:
    """A folder's name for this experiment. Adding a strategy, seed or round does not change it."""
    own = (*generator_models, *_USER_FILES, TRAINING_LABELER)
    defaults = identity({"settings": {}, "models": {}})
    # Settings at their defaults are left out, so that adding a setting renames no run.
    changed = {
        " ".join(fact): value
        for fact, value in identity(record).items()
        if value != defaults.get(fact) and (fact.kind != "model" or fact.name in own)
    }
    # A variant under a new name extends a run, but one that redefines a kind is another run.
    settings = read_stored_settings(record["settings"])
    for name in set(settings.variants) & set(kinds()):
        usual, strategy = (named_strategy(s, name).identity() for s in (Settings(), settings))
        if strategy != usual:
            changed[name] = strategy
    return f"{record['data']['layout']}-{digest(changed)[:12]}"


def check_same_run(old: Record, new: Record, where: str) -> None:
    """Refuse, by name, what would mix two experiments in one folder."""
    if differences(old, new):
        raise BicalError(f"{where} {_explain(old, new)}")
    settings = read_stored_settings(new["settings"])
    for name in sorted(
        old.get("strategies", {}).keys() & {*settings.strategies, *settings.variants}
    ):
        strategy = named_strategy(settings, name)
        # A parameter that did not exist then counts as having been at its default.
        before = strategy.defaults() | _flat_strategy(old["strategies"][name])
        if changed := _compare(before, _flat_strategy(strategy.identity())):
            raise BicalError(
                f"{where} ran the strategy {name} with {_describe(changed)}. Give the new one "
                "another name under `variants`, or another run folder."
            )


def _explain(old: Record, new: Record) -> str:
    changed, cure = differences(old, new), "or use another run folder (--out)."
    settings = {fact.name: pair for fact, pair in changed.items() if fact.kind == "setting"}
    kind, name = next(iter(changed))
    if kind == "data":
        settings = _compare(*(flatten({"data": r["settings"]["data"]}) for r in (old, new)))
    if settings:
        return f"was run with {_describe(settings)}. Set it back, {cure}"
    if kind == "data":
        return (
            "was run on other data: its studies, images, indications or reports differ. Use "
            "another run folder (--out), or give none, which names a folder after the data."
        )
    if kind == "generator":
        return f"was run with another version of its generator. Restore that, {cure}"
    if kind == "labeler" or name == TRAINING_LABELER:
        labeler = old["models"][TRAINING_LABELER]["revision"]
        return (
            f"learnt its findings from another labeler ({labeler}), or that labeler's files have "
            f"changed. Restore it, {cure} To score the run with another labeler, use "
            "`bical report --labeler`."
        )
    if name in _USER_FILES:
        return f"was run with another {name}. Set it back, {cure}"
    revision = old["models"][name]["revision"]
    which = f"{name} ({revision})" if revision else name
    return f"was run with another revision of {which}. Restore it, {cure}"


def _flat_strategy(strategy: Mapping[str, Any]) -> dict[str, Any]:
    return {"kind": strategy["kind"], **strategy["parameters"], "version": strategy["version"]}


def _compare(old: Mapping[K, Any], new: Mapping[K, Any]) -> dict[K, tuple[Any, Any]]:
    return {key: (old[key], new[key]) for key in old if key in new and old[key] != new[key]}


def _describe(changed: Mapping[str, tuple[Any, Any]]) -> str:
    return "; ".join(
        f"{name}={json.dumps(old)}, not {json.dumps(new)}" for name, (old, new) in changed.items()
    )
