"""Starting Prefect's server, or connecting to one. A server started here always has a password."""

import os
import pkgutil
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from prefect import settings

from bical.compute.files import locked, make_file, make_folder, write_text
from bical.compute.memory import starting_up
from bical.compute.processes import start_function
from bical.errors import BicalError
from flows.runtime.listening import is_loopback, take_port

_START_SECONDS = 300
_EMBEDDED = f"{__name__}:_embedded_app"
_LEAST_FREE_BYTES = 2**20

WaitForServer = Callable[[], subprocess.Popen[bytes]]


def given_password() -> str:
    """Return the user:password that the user has set for a server, or ""."""
    secret = settings.get_current_settings().server.api.auth_string
    return secret.get_secret_value() if secret else ""


def password_file() -> Path:
    return settings.get_current_settings().home / "bical-password"


def stored_password() -> str:
    """Return this account's user:password for `bical serve`, and make one if there is none.

    It is kept, so that browsers and workers stay logged in when the server restarts.
    """
    with locked(_private_home() / "bical-server.lock", "starting Prefect"):
        if not _read_password():
            write_text(f"{_new_password()}\n", password_file())
        return _read_password()


@contextmanager
def start_server(
    password: str, host: str = "127.0.0.1", port: int = 0, app: str = _EMBEDDED
) -> Iterator[tuple[str, WaitForServer]]:
    """Start a server, and point Prefect at it, here and in child processes.

    Yields its address at once, with a function that waits until it answers. `app` is the
    `module:function` that makes the web application.
    """
    home, listener = _private_home(), take_port(host, port)
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = str(httpx.URL(scheme="http", host=reachable, port=listener.getsockname()[1]))
    env = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        # By default any web page that the user has open could call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_UI_ENABLED": str(app != _EMBEDDED),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # One at a time, storing a quick round's task states takes as long as the round.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    }
    if app == _EMBEDDED:
        # Events repeat the states, which are stored anyway, and take three quarters of the space.
        env["PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED"] = "False"
    log = home / "bical-server.log"
    with ExitStack() as stack, ExitStack() as starting:
        # Two servers that set up one new database at once would trip over each other.
        starting.enter_context(locked(home / "bical-server.lock", "starting Prefect"))
        with listener, make_file(log).open("ab") as output:
            stack.enter_context(_report_database_faults(log, output.tell()))
            child = start_function(
                f"{__name__}:_serve",
                listener.fileno(),
                app,
                env=env,
                pass_fds=[listener.fileno()],
                stdout=output,
                stderr=output,
                umask=0o077,
            )
            process = stack.enter_context(child)
        stack.enter_context(
            _with_settings(PREFECT_API_URL=f"{address}/api", PREFECT_API_AUTH_STRING=password)
        )

        def ready() -> subprocess.Popen[bytes]:
            _wait(address, process, log)
            starting.close()
            return process

        yield address, ready


@contextmanager
def configured_server() -> Iterator[str]:
    """Connect to the server at PREFECT_API_URL, and yield that address.

    A server on loopback is given this account's password, unless the user has set another.
    """
    api = settings.get_current_settings().api
    if not api.url:
        raise BicalError(
            "Set PREFECT_API_URL to the server's address, such as http://127.0.0.1:4200/api."
        )
    login = {}
    if not (api.auth_string or api.key) and is_loopback(httpx.URL(api.url).host):
        login = {"PREFECT_API_AUTH_STRING": given_password() or _read_password()}
    with _with_settings(**login):
        _check_connection(api.url)
        yield api.url


@contextmanager
def any_server() -> Iterator[Callable[[], object]]:
    """Use the configured server, or else an embedded one. Yields a function that waits for it."""
    if settings.get_current_settings().api.url:
        with configured_server():
            yield lambda: None
        return
    with start_server(_new_password()) as (_, ready):
        try:
            yield ready
        finally:
            # In a notebook's thread, which runs an event loop, Prefect would not wait.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_send_queued_records).result()


def _new_password() -> str:
    return f"bical:{secrets.token_hex(16)}"


def _read_password() -> str:
    with suppress(FileNotFoundError):
        return password_file().read_text(encoding="utf-8").strip()
    return ""


def _private_home() -> Path:
    """Close Prefect's home to other accounts. Whoever can write its database can run code."""
    home = make_folder(settings.get_current_settings().home)
    with suppress(OSError):  # It may belong to another account, or its disk may have no modes.
        home.chmod(0o700)
    return home


@contextmanager
def _with_settings(**values: str) -> Iterator[None]:
    """Change Prefect's settings, here and in child processes."""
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


def _send_queued_records() -> None:
    """Prefect sends states and logs in the background, and at exit would wait for a dead server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)


def _check_connection(url: str) -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPStatusError as error:
        if error.response.status_code == 401:
            raise BicalError(
                f"The Prefect server at {url} needs its password. Set PREFECT_API_AUTH_STRING to "
                "the user:password that `bical serve` was given or showed."
            ) from error
        raise BicalError(
            f"The Prefect server at {url} answered {error.response.status_code}. Check that "
            "PREFECT_API_URL ends in /api."
        ) from error
    except httpx.HTTPError as error:
        raise BicalError(
            f"No Prefect server answers at {url}. Start it, or correct or unset PREFECT_API_URL."
        ) from error


def _wait(address: str, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if httpx.get(f"{address}/api/health", timeout=5, trust_env=False).is_success:
                return
        time.sleep(0.05)
    raise BicalError(f"Prefect's server did not start. Its output is in {log}.")


@contextmanager
def _report_database_faults(log: Path, start: int) -> Iterator[None]:
    """If the block fails and the server's database is full or damaged, say that instead.

    The server's clients see only that it did not start, or that it answered with an error.
    """
    try:
        yield
    except Exception as error:
        output, home = log.read_bytes()[start:], log.parent
        if b"disk is full" in output or shutil.disk_usage(home).free < _LEAST_FREE_BYTES:
            raise BicalError(
                f"The disk that holds {home} is full. Free some space, then run the same command "
                "again: what was finished is kept."
            ) from error
        if b"disk image is malformed" in output or b"file is not a database" in output:
            raise BicalError(
                f"Prefect's database is damaged. Delete {home / 'prefect.db'}*, then run the same "
                "command again. That loses Prefect's history and any edits to deployments, but no "
                "run, campaign or report."
            ) from error
        raise


def _embedded_app() -> object:
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)


def _serve(descriptor: int, app: str) -> None:
    import uvicorn

    with starting_up():
        made = pkgutil.resolve_name(app)()
    config = uvicorn.Config(
        made,
        log_level="warning",
        lifespan="on",
        timeout_graceful_shutdown=3,
        ws_per_message_deflate=False,  # Compressing each task's small events only slows a trial.
    )
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])
