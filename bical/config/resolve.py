"""From a preset, a file and `key.path=value` overrides to checked settings."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bical.config.classes import name_strategies, plain_settings
from bical.config.settings import Settings
from bical.errors import BicalError
from bical.schema.layers import as_list, flatten, merge, read_override, read_settings_file, validate
from bical.store.migrations import REMOVED_SETTINGS, drop_removed_settings

DEFAULT_PRESET = "composed"

_PRESETS = Path(__file__).parent / "presets"

Overrides = Sequence[str] | Mapping[str, Any]
"""`key.path=value` texts, or a dict of settings, which may hold classes."""


@dataclass(frozen=True)
class Request:
    """The settings that a user gave, kept apart from the defaults: a stored run has its own."""

    preset: str | None
    layers: tuple[Mapping[str, Any], ...]

    def settings(self, *defaults: Mapping[str, Any]) -> Settings:
        """Later layers win: the preset, then any `defaults`, then what the user gave."""
        preset = _preset(self.preset or DEFAULT_PRESET)
        return validate(Settings, [preset, *defaults, *self.layers])


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.yaml"))


def read_request(
    preset: str | None = None,
    config: Path | None = None,
    overrides: Overrides = (),
    *,
    synthetic: bool = False,
    **extent: Any,
) -> Request:
    """Later layers win: the file, the overrides, then `extent` where it is not None.

    Unless the data is `synthetic`, no preset can turn on sample outputs: the user has to ask.
    """
    layers: list[dict[str, Any]] = [{} if synthetic else {"report": {"samples": 0}}]
    layers.append(read_settings_file(config) if config else {})
    if isinstance(overrides, Mapping):
        layers.append(plain_settings(overrides))
    else:
        layers += [read_override(text) for text in overrides]
    layers.append({key: value for key, value in extent.items() if value is not None})
    listed = [layer["strategies"] for layer in layers if "strategies" in layer]
    if listed:
        layers.append(name_strategies(as_list(listed[-1])))
    return Request(preset, tuple(map(_without_removed_settings, layers)))


def resolve_settings(
    preset: str | None = None, config: Path | None = None, overrides: Overrides = (), **extent: Any
) -> Settings:
    """Return the settings of something new, which takes today's defaults."""
    return read_request(preset, config, overrides, **{"synthetic": True} | extent).settings()


def with_overrides(settings: Settings, overrides: Sequence[str], *sections: str) -> Settings:
    """Return `settings` with `overrides`, which may touch only these sections."""
    for override in overrides:
        if not override.startswith(tuple(f"{section}." for section in sections)):
            allowed = " and ".join(f"{section}.*" for section in sections)
            raise BicalError(f"--set {override}: only {allowed} can change here.")
    given, values = resolve_settings(overrides=overrides).model_dump(), settings.model_dump()
    for override in overrides:
        section, name = override.partition("=")[0].strip().split(".")[:2]
        values[section][name] = given[section][name]
    return Settings.model_validate(values)


def override_texts(overrides: Overrides) -> list[str]:
    """The same settings as `key.path=value` texts."""
    if not isinstance(overrides, Mapping):
        return list(overrides)
    values = flatten(plain_settings(overrides))
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]


def _without_removed_settings(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A file that an earlier `bical settings` printed still works, unless one was changed in it."""
    kept, changed = drop_removed_settings(layer)
    if name := next(iter(changed), None):
        raise BicalError(
            f"{name} is no longer a setting, and is always {REMOVED_SETTINGS[name]}. Leave it out."
        )
    return kept


def _preset(name: str) -> dict[str, Any]:
    if name not in preset_names():
        raise BicalError(f"There is no preset '{name}'. Choose from {', '.join(preset_names())}.")
    values = read_settings_file(_PRESETS / f"{name}.yaml")
    return merge(_preset(values.pop("extends")), values) if "extends" in values else values
