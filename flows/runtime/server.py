"""Prefect's server as a child process: embedded in one command, or with its UI for `serve`."""

import os
import pkgutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from prefect import settings

from bical.compute.files import locked
from bical.compute.processes import start_function
from bical.errors import BicalError

_START_SECONDS = 300
_EMBEDDED = f"{__name__}:_embedded_app"


@contextmanager
def server(
    host: str = "127.0.0.1", port: int = 0, app: str = _EMBEDDED
) -> Iterator[tuple[str, Callable[[], subprocess.Popen[bytes]]]]:
    """Start a server. Yields its address at once, and a function that waits until it answers.

    `app` is the `module:function` that makes the web application.
    """
    home = settings.get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BicalError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
        ) from error
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = str(httpx.URL(scheme="http", host=reachable, port=listener.getsockname()[1]))
    env = {
        # By default any web page that the user has open could call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_UI_ENABLED": str(app != _EMBEDDED),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
    }
    log = home / "bical-server.log"
    with ExitStack() as stack, ExitStack() as starting:
        # Two servers that set up one new database at once would trip over each other.
        starting.enter_context(locked(home / "bical-server.lock", "starting Prefect"))
        with listener, log.open("ab") as output:
            options = {"pass_fds": [listener.fileno()], "stdout": output, "stderr": output}
            started = start_function(
                f"{__name__}:_serve", listener.fileno(), app, env=env, **options
            )
            process = stack.enter_context(started)

        def ready() -> subprocess.Popen[bytes]:
            _wait(address, process, log)
            starting.close()
            return process

        yield address, ready


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Point Prefect, here and in child processes, at a server that was started here."""
    values = {"PREFECT_API_URL": f"{address}/api"}
    if password := server_password():
        values["PREFECT_API_AUTH_STRING"] = password
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        with settings.temporary_settings(
            {getattr(settings, name): value for name, value in values.items()}
        ):
            yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def any_server() -> Iterator[Callable[[], object]]:
    """Use the configured server, or else an embedded one. Yields a function that waits for it."""
    if settings.get_current_settings().api.url:
        yield check_connection
        return
    with server() as (address, ready), connected(address):
        try:
            yield ready
        finally:
            # In a notebook's thread, which runs an event loop, Prefect would not wait.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_send_queued_records).result()


def _send_queued_records() -> None:
    """Prefect sends states and logs in the background, and at exit would wait for a dead server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)


def server_password() -> str:
    """The user:password that a server started here will ask for, or ""."""
    secret = settings.get_current_settings().server.api.auth_string
    return secret.get_secret_value() if secret else ""


def check_connection() -> str:
    """Check that the configured server answers, and return its address."""
    from prefect import get_client

    if not (url := settings.get_current_settings().api.url):
        raise BicalError(
            "Set PREFECT_API_URL to the server's address, such as http://host:4200/api."
        )
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPStatusError as error:
        raise BicalError(
            f"The Prefect server at {url} answered {error.response.status_code}. Check that "
            "PREFECT_API_URL ends in /api, and that PREFECT_API_AUTH_STRING is its user:password."
        ) from error
    except httpx.HTTPError as error:
        raise BicalError(
            f"No Prefect server answers at {url}. Start it, or correct or unset PREFECT_API_URL."
        ) from error
    return url


def _wait(address: str, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if httpx.get(f"{address}/api/health", timeout=5, trust_env=False).is_success:
                return
        except httpx.HTTPError:
            pass
        time.sleep(0.2)
    raise BicalError(f"Prefect's server did not start. Its output is in {log}.")


def _embedded_app() -> object:
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)


def _serve(descriptor: int, app: str) -> None:
    import uvicorn

    made = pkgutil.resolve_name(app)()
    config = uvicorn.Config(made, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])
