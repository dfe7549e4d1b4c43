"""`bical data`: check, fetch and make data sets."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import Config, Overrides, Preset

if TYPE_CHECKING:
    from bical.data.check import Check

app = typer.Typer(help="Check, fetch and make data sets.", no_args_is_help=True)

_LISTED = 20


class Source(StrEnum):
    IU_XRAY = "iu-xray"


@app.command()
def check(
    data: Annotated[
        Path, typer.Argument(help="A manifest, or a folder of IU X-Ray, MIMIC-CXR or images.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    decode: Annotated[
        bool | None, typer.Option(help="Open every image. By default, if there are at most 20,000.")
    ] = None,
    preset: Preset = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Show what was read, what was left out and why, and how it is split."""
    from bical.config.resolve import resolve_settings
    from bical.data.check import check_dataset

    settings = resolve_settings(preset, config, overrides or ())
    found = check_dataset(data, settings.data, settings.scoring.split, decode)
    print(json.dumps(asdict(found), indent=2) if as_json else _describe(found))


@app.command()
def phantom(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the data set.")],
    studies: Annotated[int, typer.Option(help="How many studies to draw.")] = 600,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
) -> None:
    """Write synthetic chest images with matching reports, and print the manifest's path."""
    from bical.data.datasets.phantoms import write_phantoms

    print(write_phantoms(folder, studies, seed))


@app.command()
def fetch(
    source: Annotated[Source, typer.Argument(metavar="NAME", help="iu-xray (1.4 GB).")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")],
) -> None:
    """Download a public data set, or go on with a download, and print its folder."""
    from bical.data.datasets.fetch import fetch_iu_xray

    print({Source.IU_XRAY: fetch_iu_xray}[source](folder))


def _describe(found: "Check") -> str:
    def counts(values: Mapping[str, int | None]) -> list[str]:
        return [f"{count:>7,}  {name}" for name, count in values.items() if count is not None]

    def some(paths: list[str]) -> list[str]:
        shown = [path if path.isprintable() else repr(path) for path in paths[:_LISTED]]
        more = len(paths) - len(shown)
        return [*shown, f"and {more:,} more, which --json lists"] if more else shown

    words = found.median_report_words
    parts = {
        "Usable": counts(
            {"studies": found.studies, "images": found.images, "patients": found.patients}
        ),
        "Left out": counts(found.left_out) or ["none"],
        "Splits": counts(found.splits),
        "In more than one split": counts(found.leaks) if found.splits else [],
        "Views": counts(found.views),
        "Positive labels": counts(found.positives),
        "Reports": [] if words is None else [f"{words:>7g}  words (median)"],
        "Unreadable images": some(found.unreadable),
        "Nearly flat images": some(found.flat),
        "Disputed views": some(found.disputed_views),
        "Notes": list(found.notes),
    }
    blocks = ["\n  ".join([title, *lines]) for title, lines in parts.items() if lines]
    return "\n".join([f"Layout: {found.layout}", *blocks])
