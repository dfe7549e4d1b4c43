"""The public names of whichever bical is installed: commands, settings, deployments and Python."""

import inspect
import pkgutil
from importlib import import_module

import typer.main
import yaml
from typer.testing import CliRunner

from deployments import DEPLOYMENTS
from flows.cli import app

PRESETS = ["small", "demo", "guided", "paper", "paper-ablation"]
RECIPES = ["small", "radbert", "chexbert"]
PYTHON_NAMES = [
    "bical:data.load_image",
    "bical:draft",
    "bical:label",
    "bical:score",
    "bical:select_bical",
    "bical.data:load_image",
    "bical.encoders.image:ImageEncoder.embed",
    "bical.encoders.image:ImageEncoder.pretrained",
    "bical.encoders.neighbours:nearest_among",
    "bical.errors:BicalError",
    "bical.strategies:Needs",
    "flows:run_experiment",
]


def command(*arguments):
    """Run `bical` in this process, and return what it printed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def commands(group=None, name="bical"):
    """Each command's flags, and the names of its positional arguments in order."""
    group = group or typer.main.get_command(app)
    if hasattr(group, "commands"):
        below = [commands(child, f"{name} {word}") for word, child in group.commands.items()]
        return {key: value for found in below for key, value in found.items()}
    options = [p for p in group.params if p.param_type_name == "option"]
    flags = sorted(flag for p in options for flag in (*p.opts, *p.secondary_opts))
    required = sorted(p.opts[0] for p in options if p.required)
    arguments = sum(p.required for p in group.params if p not in options)
    return {name: {"flags": flags, "required": required, "arguments": arguments}}


def settings(presets):
    """The value of every setting under each preset and each classifier recipe."""
    calls = [("settings", "--preset", preset) for preset in presets]
    calls += [("classifier", "settings", "--recipe", recipe) for recipe in RECIPES]
    return {" ".join(call): _flat(yaml.safe_load(command(*call))) for call in calls}


def deployments():
    """Each deployment's entry point and the names of its parameters."""
    found = {}
    for deployment in DEPLOYMENTS:
        flow = getattr(import_module(deployment.module), deployment.flow)
        found[f"{flow.name}/{deployment.name}"] = {
            "entry_point": f"{deployment.module}:{deployment.flow}",
            "parameters": list(flow.parameters.properties),
        }
    return found


def parameters(name):
    """The name, kind and default of each parameter of a function or class."""
    found = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
    return [[p.name, p.kind.name, "" if p.default is p.empty else repr(p.default)] for p in found]


def _flat(values, prefix=""):
    flat = {}
    for key, value in values.items():
        nested = isinstance(value, dict) and value
        flat |= _flat(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
