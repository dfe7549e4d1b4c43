"""`bical serve`, `bical register` and `bical worker`."""

from typing import Annotated

import typer

from bical.errors import BicalError
from flows.runtime.listening import is_loopback, until_stopped

app = typer.Typer()

CpuWorkers = Annotated[
    int | None,
    typer.Option(min=0, max=256, help="How many CPU workers. By default 1 if no GPU is used."),
]
GpusPerWorker = Annotated[
    int, typer.Option(min=0, help="GPUs for each GPU worker. Several need DeepSpeed. 0 uses none.")
]


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The UI's port.")] = 4200,
    host: Annotated[
        str,
        typer.Option(help="Where to listen. Beyond loopback, set PREFECT_SERVER_API_AUTH_STRING."),
    ] = "127.0.0.1",
    cpu_workers: CpuWorkers = None,
    gpus_per_worker: GpusPerWorker = 1,
) -> None:
    """Start Prefect's server and UI behind a password, and its workers, until Ctrl-C."""
    from flows.runtime import server

    given = server.given_password()
    if not is_loopback(host) and not given.partition(":")[2]:
        raise BicalError(
            f"Anyone who can reach {host} could run code here. Set "
            "PREFECT_SERVER_API_AUTH_STRING=user:password first."
        )
    password = given or server.stored_password()
    with until_stopped() as stack:
        starting = server.start_server(password, host, port, "flows.web.app:create_app")
        address, ready = stack.enter_context(starting)
        from flows.runtime import workers
        from flows.runtime.register import register

        planned = workers.plan_workers(cpu_workers, gpus_per_worker, control=True)
        process = ready()
        register()
        started = workers.Workers(stack, planned)
        started.wait_until_online()
        print(f"Workers: {started}. Ctrl-C stops everything.")
        if not given:
            print(f"Password: {password}")
            print(f"Paste all of it into the login page. It is kept in {server.password_file()}.")
        print(f"Open {address}", flush=True)
        started.keep_running(process)


@app.command()
def register() -> None:
    """Create the pools and deployments on the server at PREFECT_API_URL."""
    from flows.runtime.server import configured_server

    with configured_server() as url:
        from flows.runtime import register as registration

        print(f"Registered at {url}:", *registration.register(), sep="\n  ")


@app.command()
def worker(
    cpu_workers: CpuWorkers = None,
    gpus_per_worker: GpusPerWorker = 1,
    control: Annotated[
        bool, typer.Option("--control", help="Also run the flows that users start, as serve does.")
    ] = False,
) -> None:
    """Join this machine's GPUs, or its CPUs, to the server at PREFECT_API_URL, until Ctrl-C."""
    from flows.runtime.server import configured_server

    with configured_server() as url, until_stopped() as stack:
        from flows.runtime import workers

        planned = workers.plan_workers(cpu_workers, gpus_per_worker, control)
        workers.check_pools(planned)
        started = workers.Workers(stack, planned)
        started.wait_until_online()
        print(f"Working for {url}: {started}.", flush=True)
        started.keep_running()
