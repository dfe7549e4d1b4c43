"""`bical pacs`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Fetch studies from a PACS.", no_args_is_help=True)

ADDRESSES = "A DICOMweb URL, or dicom://TITLE@host:port (dicoms:// for TLS)."

OwnTitle = Annotated[str, typer.Option(help="The AE title by which the PACS knows this machine.")]
Timeout = Annotated[
    float, typer.Option(min=1, max=3600, help="The seconds for which the PACS may be silent.")
]
_DAY = ["%Y-%m-%d"]


@app.command()
def pull(
    source: Annotated[str, typer.Argument(help=ADDRESSES)],
    folder: Annotated[Path, typer.Argument(help="A new folder, or that of an earlier pull.")],
    since: Annotated[
        datetime | None, typer.Option(formats=_DAY, metavar="DATE", help="The first study date.")
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option(formats=_DAY, metavar="DATE", help="The last one.", show_default="today"),
    ] = None,
    accession: Annotated[
        list[str] | None,
        typer.Option(metavar="NUMBER", help="An accession number. Can be repeated."),
    ] = None,
    accessions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A text file with a number on each line, or a table with a column `accession`.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and fetch nothing.")] = False,
    ae_title: OwnTitle = "BICAL",
    move_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Fetch by C-MOVE to this port, and not by C-GET."),
    ] = None,
    timeout: Timeout = 20,
) -> None:
    """Fetch chest radiographs and their reports. The same command again fetches what is missing."""
    from bical.pacs import pull as pulling
    from bical.pacs.protocol import Address

    listed = pulling.read_accessions(accessions) if accessions else []
    pulled = pulling.pull(
        Address(source, ae_title, move_port, timeout),
        folder.expanduser(),
        since=since.date() if since else None,
        until=until.date() if until else None,
        accessions=[number.strip() for number in (*(accession or ()), *listed)],
        dry_run=dry_run,
    )
    for what, count in pulled.counts.items():
        print(f"{what}: {count:,}.")
    pulled.raise_if_incomplete()
