"""The image and the compose file, checked against the code that they start."""

import re
import tomllib
from pathlib import Path

import httpx
import prefect.settings
import typer.main
import yaml

from flows.cli import app

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "deployments/compose.yaml").read_text())["services"]


def options_of(service):
    """Parse a service's command as `bical` would."""
    name, *arguments = SERVICES[service]["command"]
    return typer.main.get_command(app).commands[name].make_context(name, arguments).params


def environment_of(service):
    """Return a service's variables, each under a name that Prefect knows."""
    variables = SERVICES[service]["environment"]
    assert all(hasattr(prefect.settings, name) for name in variables)
    return {name: re.sub(r":\?[^}]*", "", value) for name, value in variables.items()}


def test_the_worker_reaches_the_server_with_its_password():
    server, worker = environment_of("server"), environment_of("gpu-worker")
    listening, url = options_of("server"), httpx.URL(worker["PREFECT_API_URL"])
    assert listening["host"] == "0.0.0.0"
    assert (url.host, url.port, url.path) == ("server", listening["port"], "/api")
    assert worker["PREFECT_API_AUTH_STRING"] == server["PREFECT_SERVER_API_AUTH_STRING"]
    assert options_of("gpu-worker")["gpus_per_worker"] and not listening["gpus_per_worker"]


def test_only_the_server_has_a_port_and_only_on_loopback():
    ports = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert ports == {"server": [f"127.0.0.1:4200:{options_of('server')['port']}"]}


def test_the_image_has_every_package_and_the_extras_that_generators_need():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    dockerfile = (ROOT / "Dockerfile").read_text()
    lines = re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE)
    copied = set(" ".join(lines).split())
    assert copied >= set(project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])
    assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    extras = re.search(r'"\.\[(.*)\]"', dockerfile)[1].split(",")
    needed = [
        line for extra in extras for line in project["project"]["optional-dependencies"][extra]
    ]
    assert {"deepspeed", "peft"} <= {re.match(r"[\w-]+", line)[0] for line in needed}
