"""Print settings as commented YAML, so that their reference comes from the code itself."""

import json
from collections.abc import Iterator
from typing import Any

from bical.schema.section import Section


def describe(settings: Section, values: dict[str, Any] | None = None) -> str:
    """`values` are printed in place of the settings' own, if they are given."""
    schema, values = settings.model_json_schema(), values or settings.model_dump(mode="json")
    return "\n".join(_lines(values, schema, schema["$defs"], ""))


def _lines(
    values: dict[str, Any], schema: dict[str, Any], groups: dict[str, Any], indent: str
) -> Iterator[str]:
    for name, field in schema["properties"].items():
        if "$ref" in field:
            group = groups[field["$ref"].split("/")[-1]]
            yield from ("", f"{indent}{name}:")
            yield from _lines(values[name], group, groups, f"{indent}  ")
        else:
            choices = field.get("enum") or field.get("items", {}).get("enum")
            listed = f" ({', '.join(choices)})" if choices else ""
            if "description" in field:
                yield f"{indent}# {' '.join(field['description'].split())}{listed}"
            yield f"{indent}{name}: {json.dumps(values[name], ensure_ascii=False)}"
