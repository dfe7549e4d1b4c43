"""Read settings from YAML files and `key.path=value` texts, merge them and check them."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from bical.errors import BicalError
from bical.schema.section import Section

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 100_000
MAX_DEPTH = 12
MAX_VALUES = 10_000

# Settings that hold either a hub name or a path.
_MODEL_KEYS = ("image", "text", "encoder", "decoder", "image_encoder", "text_encoder")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn {"a": {"b": 1}} into {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def explain(
    error: ValidationError, known: Sequence[str], prefix: str = "", lister: str = "bical settings"
) -> BicalError:
    """Describe pydantic's first error by the setting's name."""
    fault = error.errors()[0]
    name = prefix + ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        same_end = [key for key in known if key.endswith("." + name.rpartition(".")[2])]
        close = same_end or difflib.get_close_matches(name, known, n=1)
        cure = f"Did you mean {close[0]}?" if close else f"`{lister}` lists them."
        return BicalError(f"There is no setting {name}. {cure}")
    # A union's members are in the location too, after the setting itself.
    name = next((key for key in known if f"{name}.".startswith(f"{key}.")), name)
    reason = fault["msg"].removeprefix("Value error, ")
    if isinstance(fault["input"], Mapping):
        return BicalError(f"The settings {name + ' ' if name else ''}do not fit: {reason}.")
    return BicalError(f"The setting {name} cannot be {fault['input']!r:.80}: {reason}.")


def validate(
    kind: type[M], layers: Sequence[Mapping[str, Any]], lister: str = "bical settings"
) -> M:
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, _nest(layer, kind))
    try:
        return validate_values(kind, merged)
    except ValidationError as error:
        raise explain(error, list(flatten(kind().model_dump())), lister=lister) from None


def validate_values(kind: type[M], values: dict[str, Any]) -> M:
    """Validate as pydantic does, but take `1` or `a,b` where a setting wants a list."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        listed = values
        for fault in error.errors():
            if fault["type"] in ("tuple_type", "list_type"):
                listed = _with_list(listed, fault["loc"])
        if listed == values:
            raise
    return kind.model_validate(listed)


def as_list(value: Any) -> Any:
    """Turn a number or a text with commas into a list, and leave anything else as it is."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) and not isinstance(value, bool) else value


def _with_list(value: Any, place: Sequence[str | int]) -> Any:
    if isinstance(value, Mapping) and place and place[0] in value:
        return {**value, place[0]: _with_list(value[place[0]], place[1:])}
    return as_list(value)


def _nest(values: Mapping[Any, Any], kind: Any, prefix: str = "") -> dict[str, Any]:
    """Read `a.b: 1` as `a: {b: 1}`, and a section whose keys are all commented out as empty.

    `kind` is the type of the section. Where the user chooses the keys, their dots are left alone.
    """
    is_section = _is_group(kind) and get_origin(kind) is not dict
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if is_section and isinstance(key, str) and key.partition(".")[0] in kind.model_fields:
            key, *below = key.split(".")
            for part in reversed(below):
                value = {part: value}
            inner = kind.model_fields[key].annotation
        else:
            inner = get_args(kind)[1] if get_origin(kind) is dict else None
        if _is_group(inner) and isinstance(value, Mapping | None):
            value = _nest(value or {}, inner, f"{prefix}{key}.")
        if key in nested:
            if twice := flatten({key: nested[key]}).keys() & flatten({key: value}).keys():
                raise BicalError(f"The setting {prefix}{min(twice)} is given twice. Keep one.")
            value = merge(nested, {key: value}, prefix)[key]
        nested[key] = value
    return nested


def _is_group(kind: Any) -> bool:
    return get_origin(kind) is dict or (isinstance(kind, type) and issubclass(kind, Section))


def merge(base: Any, layer: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    merged = dict(base) if isinstance(base, Mapping) else {}
    for key, value in layer.items():
        if isinstance(value, Mapping):
            value = merge(merged.get(key), value, f"{prefix}{key}.")
        elif key in _MODEL_KEYS and not prefix.startswith("data.") and _is_path(value):
            value = str(Path(value).expanduser().absolute())
        merged[key] = value
    return merged


def _is_path(value: object) -> bool:
    if not isinstance(value, str) or value in ("", "chess", "generator"):
        return False
    return value.startswith((".", "~/")) or os.path.exists(value)  # noqa: PTH110 (any text is safe)


def read_override(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    parts = key.strip().split(".")
    if not equals or not all(parts) or len(parts) > MAX_DEPTH:
        raise BicalError(f"Cannot read --set {text}. Write it as key.path=value.")
    nested = _parse(value, f"--set {key}")
    for part in reversed(parts):
        nested = {part: nested}
    return dict(nested)


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BicalError(f"Cannot read {path}: {error.strerror}.") from error
    values = _parse(content, str(path))
    if not isinstance(values, dict | None):
        raise BicalError(f"{path} should hold settings as `key: value` lines.")
    return values or {}


class _Loader(yaml.SafeLoader):
    """Reads numbers as YAML 1.2 does. PyYAML's own loader takes 010 for 8, and 1:30 for 90."""

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        if ":" in node.value:
            return str(node.value)
        if re.fullmatch(r"[-+]?[0-9_]+", node.value):
            return int(node.value.replace("_", ""))
        is_int = node.tag.endswith("int")
        return self.construct_yaml_int(node) if is_int else self.construct_yaml_float(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?[0-9]+$"), list("-+0"))
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


def _parse(content: str | bytes, source: str) -> Any:
    too_large = BicalError(
        f"{source} is too large for settings: the limits are {MAX_BYTES:,} bytes, "
        f"{MAX_VALUES:,} values and {MAX_DEPTH} levels."
    )
    if len(content) > MAX_BYTES:
        raise too_large
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        for count, (node, depth) in enumerate(_walk(root)):
            if count > MAX_VALUES or depth > MAX_DEPTH:
                raise too_large
            _refuse_repeats(node, source)
        return yaml.load(content, _Loader)
    except RecursionError:
        raise too_large from None
    except (yaml.YAMLError, ValueError) as error:
        raise BicalError(f"{source} is not valid YAML in UTF-8.", str(error)) from error


def _walk(node: Any, depth: int = 0) -> Iterator[tuple[Any, int]]:
    yield node, depth
    if isinstance(node, yaml.CollectionNode):
        for child in node.value:
            yield from _walk(child[1] if isinstance(child, tuple) else child, depth + 1)


def _refuse_repeats(node: Any, source: str) -> None:
    # YAML would silently keep the last.
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                line = key.start_mark.line + 1
                raise BicalError(f"{source} sets `{key.value}` again on line {line}. Keep one.")
            seen.add(str(key.value))
