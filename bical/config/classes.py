"""Turn settings that hold a class, an instance or `module:Class` into names that can be stored."""

import re
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np

from bical.compute.plugins import class_path, is_class_path
from bical.errors import BicalError

_NAMED_BY = {"generator": "kind", "labeler": "name"}


def plain_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """From a notebook's dict of settings to what a settings file could hold."""
    layer = dict(values)
    for section, key in _NAMED_BY.items():
        if callable(layer.get(section)):
            layer[section] = {key: layer[section]}
    if "strategies" in layer and not isinstance(layer["strategies"], list | tuple):
        only = layer["strategies"]
        layer["strategies"] = only if isinstance(only, str) else [only]
    return dict(_plain(layer))


def name_strategies(listed: Any) -> dict[str, Any]:
    """Give each strategy that is listed by its class a name, and define that name as a variant.

    `my_file:LongestReport` is named `longest-report`.
    """
    if not isinstance(listed, list):
        return {}
    names, variants = [], dict[str, Any]()
    for strategy in listed:
        variant = {"kind": strategy} if isinstance(strategy, str) else strategy
        if not (isinstance(variant, Mapping) and is_class_path(str(variant.get("kind")))):
            names.append(strategy)
            continue
        class_name = re.split(r"[:.]", variant["kind"])[-1]
        words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+", class_name)
        name = "-".join(words).lower()
        if name in variants:
            raise BicalError(
                f"Two of the strategies would be named {name}. Give each a name of its own under "
                "`variants`, with its class as `kind`."
            )
        names.append(name)
        variants[name] = variant
    return {"strategies": names, "variants": variants} if variants else {}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(inner) for inner in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, PathLike):
        return fspath(value)
    if callable(value):
        return class_path(value)
    if is_dataclass(value) and not isinstance(value, type):  # a strategy with its parameters
        return {"kind": class_path(type(value)), **_plain(asdict(value))}
    return value
