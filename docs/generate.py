"""Write the manual's pages on commands and settings from the code: `python docs/generate.py`."""

import re
from collections.abc import Iterable, Iterator
from enum import EnumType
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import typer.main
from typer.testing import CliRunner

from bical.classifier.settings import RECIPES
from bical.config.resolve import DEFAULT_PRESET, preset_names
from flows.cli import app

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- `python docs/generate.py` writes this page. To change it, change the code. -->"

Settings = dict[str, tuple[str, str]]
"""The value and the meaning of each setting, by its dotted name."""


def pages() -> dict[Path, str]:
    folder = ROOT / "docs/reference"
    return {folder / "commands.md": commands_page(), folder / "settings.md": settings_page()}


def commands_page() -> str:
    commands = dict(_commands(typer.main.get_command(app), "bical"))
    overview = [
        (f"[`{name}`](#{name.replace(' ', '-')})", _text(command.help.split("\n\n")[0]))
        for name, command in commands.items()
    ]
    parts = [
        "# Commands",
        NOTICE,
        "Results go to standard output and progress to standard error. The exit status is 2 for a "
        "mistake that you can put right, 130 after Ctrl-C, and 1 for any other failure.",
        _table(["Command", "What it does"], overview),
    ]
    for name, command in commands.items():
        shown = [parameter for parameter in command.params if not parameter.hidden]
        usage = " ".join([name, *(_usage(parameter) for parameter in shown if parameter.required)])
        parts += [f"## {name}", f"```sh\n{usage}\n```", _text(command.help)]
        if rows := [(_code(_usage(p)), _default(p), _meaning(p)) for p in shown]:
            parts.append(_table(["Argument", "Default", "Meaning"], rows))
    return "\n\n".join(parts) + "\n"


def settings_page() -> str:
    presets = {name: _settings("settings", "--preset", name) for name in preset_names()}
    recipes = {name: _settings("classifier", "settings", "--recipe", name) for name in RECIPES}
    parts = [
        "# Settings",
        NOTICE,
        "Settings start from a preset. A YAML file (`--config`) is applied next, then each "
        "`--set key.path=value`, then the command's own options. `bical settings` prints the "
        "result in the form that `--config` reads. The defaults below are those of the preset "
        f"`{DEFAULT_PRESET}`.",
        "## Experiments and campaigns",
        *_groups(presets, DEFAULT_PRESET, ""),
        "## Presets",
        *_differences(presets, DEFAULT_PRESET),
        "## Classifiers",
        "`bical classifier train` and `tune` start from a recipe instead of a preset.",
        *_groups(recipes, "small", "Classifier: "),
        "## Recipes",
        *_differences(recipes, "small"),
    ]
    return "\n\n".join(parts) + "\n"


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, child in command.commands.items():
        if not child.hidden:
            yield from _commands(child, f"{name} {word}")


def _usage(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name != "option":
        return value
    flags = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    shown = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    return "" if shown is None or shown is False or shown == "" else _code(shown)


def _meaning(parameter: Any) -> str:
    kind = parameter.type_descriptor.annotation
    choices = [
        choice for each in (kind, *get_args(kind)) if isinstance(each, EnumType) for choice in each
    ]
    listed = f" One of {', '.join(map(_code, choices))}." if choices else ""
    return _text(parameter.help or "") + listed


def _settings(*arguments: str) -> Settings:
    """Read the commented YAML that a `settings` command prints."""
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    settings, parents, meaning = {}, [], ""
    for line in filter(str.strip, printed.splitlines()):
        if line.lstrip().startswith("#"):
            meaning = f"{meaning} {line.lstrip('# ')}"
            continue
        name, _, value = line.strip().partition(":")
        depth = (len(line) - len(line.lstrip())) // 2
        parents[depth:] = [name]
        if value:
            settings[".".join(parents)] = (value.strip(), meaning.strip())
        meaning = ""
    return settings


def _groups(presets: dict[str, Settings], default: str, prefix: str) -> Iterator[str]:
    """A table for each group. A setting that the default lacks takes another preset's value."""
    every = dict(presets[default])
    for settings in presets.values():
        every |= {name: setting for name, setting in settings.items() if name not in every}

    def group(name: str) -> str:
        return name.split(".")[0] if "." in name else ""

    order = list(dict.fromkeys(["", *map(group, every)]))
    for title, names in groupby(sorted(every, key=lambda name: order.index(group(name))), group):
        if title:
            yield f"### {prefix}{title}"
        rows = [(_code(name), _value(every[name][0]), _text(every[name][1])) for name in names]
        yield _table(["Setting", "Default", "Meaning"], rows)


def _differences(presets: dict[str, Settings], default: str) -> Iterator[str]:
    for preset, settings in presets.items():
        changed = [name for name in settings if settings[name] != presets[default].get(name)]
        if changed:
            yield f"### {preset}"
            rows = [(_code(name), _value(settings[name][0])) for name in changed]
            yield _table([f"Differs from `{default}` in", "Value"], rows)


def _value(json: str) -> str:
    return "" if json == "null" else _code(json.replace('"', ""))


def _code(text: object) -> str:
    return f"`{text}`"


def _text(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip().replace("<", "&lt;")


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8")
