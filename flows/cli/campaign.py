"""`bical campaign`: a labelling campaign, in which radiologists write the reports."""

import getpass
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bical.errors import BicalError
from flows.cli import campaign_output as show
from flows.cli.options import Config, Overrides, Preset

if TYPE_CHECKING:
    from bical.campaign.ledger import Ledger
    from bical.store import CampaignFolder

app = typer.Typer(help="Run a campaign in which people report images.", no_args_is_help=True)

_NAMES = "If a name has a comma, put a semicolon after each name."

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
Data = Annotated[
    Path, typer.Argument(help="A folder of DICOM, PNG or JPEG files, or a manifest of them.")
]
Reader = Annotated[
    str | None, typer.Option(help="The reader for rows that name none. By default, you.")
]
Hardware = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="runtime.KEY=VALUE", help="Change a runtime.* setting."),
]


@app.command()
def init(
    folder: Folder,
    data: Data,
    budget: Annotated[
        int | None,
        typer.Option(
            min=2,
            help="Reports to ask for, test studies included. By default it fits the pool.",
        ),
    ] = None,
    test: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Studies to test on. By default a fifth of the budget, or a third of a small one.",
        ),
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(
            help="Studies picked in each round. By default 100, or fewer for a small budget."
        ),
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            help="The strategy. By default findings, or bical with another preset than composed."
        ),
    ] = None,
    min_age: Annotated[int | None, typer.Option(min=0, help="Leave out younger patients.")] = None,
    max_age: Annotated[int | None, typer.Option(min=0, help="Leave out older patients.")] = None,
    per_patient: Annotated[
        int | None, typer.Option(min=1, help="Maximum studies per patient.")
    ] = None,
    keep_lateral: Annotated[
        bool, typer.Option("--keep-lateral", help="Keep studies that have no frontal view.")
    ] = False,
    any_body_part: Annotated[
        bool, typer.Option("--any-body-part", help="Keep images that are not tagged as chest.")
    ] = False,
    preset: Preset = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Start a campaign: read and filter the images, and set a test sample aside."""
    from bical.campaign.start import campaign_settings, start
    from bical.data.intake import Filters

    settings = campaign_settings(preset, config, overrides or [], batch, strategy)
    filters = Filters(min_age, max_age, per_patient, keep_lateral, any_body_part)
    admitted = start(folder, data, settings, filters, budget, test)
    show.admission(ledger := _ledger(folder), admitted)
    show.plan(ledger)
    _refresh_report(folder)


@app.command("next")
def next_batch(
    folder: Folder,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .csv or .xlsx sheet, or .json for Label Studio.")
    ],
    further: Annotated[
        bool, typer.Option("--further", help="Pick a new batch although one is open.")
    ] = False,
    number: Annotated[int | None, typer.Option(min=1, help="Write this open batch again.")] = None,
    drafts: Annotated[
        bool,
        typer.Option(
            "--drafts", help="Add the model's drafts and suggestions. They can bias the reader."
        ),
    ] = False,
    pacs: Annotated[
        bool,
        typer.Option("--pacs", help="Add accession numbers and study UIDs, and hold nothing back."),
    ] = False,
    image_url: Annotated[
        str, typer.Option(help="The prefix of image URLs in Label Studio.")
    ] = "/data/local-files/?d=",
    readers: Annotated[
        str,
        typer.Option(metavar="A,B", help=f"Split the batch into a file for each reader. {_NAMES}"),
    ] = "",
    hardware: Hardware = None,
) -> None:
    """Train on the reports so far and write the next batch, or write the open batch again."""
    from bical.campaign import sheets
    from bical.campaign.room.people import reader_names
    from bical.campaign.room.queue import sheet_paths, write_sheets
    from bical.campaign.start import with_overrides
    from bical.campaign.status import why_no_batch
    from flows.launch import advance_campaign

    ledger = _ledger(folder)
    runtime = with_overrides(ledger.settings, hardware or [], "runtime").runtime
    extras = sheets.Extras(drafts, pacs, image_url, runtime)
    paths = sheet_paths(out, reader_names(readers))
    for path in paths.values() or [out]:
        sheets.check_request(ledger, path, extras)
    if number and (further or number not in [batch.number for batch in ledger.open_batches]):
        raise BicalError("--number needs an open batch (see `status`), and excludes --further.")
    if further or not ledger.open_batches:
        can_pick = any(ledger.next_sizes())
        ledger = advance_campaign(ledger, hardware or [], can_pick, further)
        if not can_pick or not ledger.open_batches:
            print(f"There is no further batch. {why_no_batch(ledger)}")
            return
    elif drafts:
        ledger = advance_campaign(ledger, hardware or [])
    batch = ledger.batches[number - 1] if number else ledger.open_batches[-1]
    if paths:
        show.shares(ledger, batch, write_sheets(ledger.folder, batch, paths, extras), paths)
    else:
        show.batch(ledger, batch, sheets.write_batch(ledger, batch, out, extras), out)


@app.command()
def serve(
    folder: Folder,
    readers: Annotated[
        str, typer.Option(metavar="A,B", help=f"The readers to print a private link for. {_NAMES}")
    ] = "",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8400,
    host: Annotated[
        str, typer.Option(help="Where to listen. Beyond loopback, give --url too.")
    ] = "127.0.0.1",
    url: Annotated[
        str, typer.Option(help="The address that readers use, such as that of a TLS proxy.")
    ] = "",
    new_links: Annotated[
        bool, typer.Option("--new-links", help="Stop all earlier links from working.")
    ] = False,
    hardware: Hardware = None,
) -> None:
    """Open the reading room: readers report in a browser, and batches are picked as they go."""
    from flows.web.room.site import check_site, listen

    campaign = _campaign(folder)
    check_site(host, url)
    from bical.campaign.room.people import opening_links, reader_names
    from bical.campaign.room.state import open_room
    from bical.campaign.start import with_overrides
    from flows.web.room.server import serve_room

    names = reader_names(readers)
    with open_room(campaign) as room, listen(host, port, url) as (listener, site):
        with_overrides(room.ledger().settings, hardware or [], "runtime")
        tokens = opening_links(room, names, new_links)
        show.links({name: token and site.link(token) for name, token in tokens.items()})
        serve_room(room, listener, site, hardware or [])


@app.command()
def submit(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="A filled sheet, or Label Studio's export.")],
    reader: Reader = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let the file correct earlier answers.")
    ] = False,
    skip: Annotated[
        bool,
        typer.Option("--skip", help="Take the good rows even if others are unknown or conflict."),
    ] = False,
    encoding: Annotated[
        str, typer.Option(help="The file's encoding: cp1252 for Excel's plain CSV on Windows.")
    ] = "utf-8-sig",
) -> None:
    """Record a file of answers. If a row is unknown or conflicts, none is recorded."""
    from bical.campaign import answers

    who, campaign = reader or getpass.getuser(), _campaign(folder)
    receipt = answers.submit(campaign, file, who, replace=replace, skip=skip, encoding=encoding)
    show.receipt(_ledger(folder), receipt)
    _refresh_report(folder)


@app.command()
def status(
    folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Show the learning curve and what another batch may gain, and write report.html."""
    from bical.campaign import status as statuses

    found = statuses.status(ledger := _ledger(folder))
    if as_json:
        print(json.dumps(found.as_json(), indent=2, allow_nan=False))
    else:
        show.status(ledger, found)


@app.command()
def train(folder: Folder, hardware: Hardware = None) -> None:
    """Bring the model and the learning curve up to date, without picking a batch."""
    from flows.launch import advance_campaign

    advance_campaign(_ledger(folder), hardware or [])
    status(folder)


@app.command()
def history(folder: Folder) -> None:
    """List every submission, with its time and readers."""
    show.history(_ledger(folder))


@app.command()
def undo(
    folder: Folder,
    number: Annotated[
        int | None,
        typer.Argument(min=1, help="Its number in `history`. By default, the last file submitted."),
    ] = None,
) -> None:
    """Undo a submission. Its file is kept, and can be submitted again."""
    from bical.campaign import answers

    campaign = _campaign(folder)
    undone = answers.undo(campaign, number, getpass.getuser())
    show.undone(_ledger(folder), undone)
    _refresh_report(folder)


@app.command()
def add(folder: Folder, data: Data, overrides: Overrides = None) -> None:
    """Add images to the pool, using the campaign's filters. --set takes data.* settings."""
    from bical.campaign.intake import add_images
    from bical.campaign.start import with_overrides

    ledger = _ledger(folder)
    admitted = add_images(
        ledger.folder, data, with_overrides(ledger.settings, overrides or [], "data")
    )
    show.admission(_ledger(folder), admitted)
    _refresh_report(folder)


@app.command()
def budget(
    folder: Folder, reports: Annotated[int, typer.Argument(min=0, help="Total reports to ask for.")]
) -> None:
    """Change the budget."""
    from bical.campaign.start import set_budget

    set_budget(_campaign(folder), reports)
    print(f"The budget is {reports:,}, of which {_ledger(folder).budget_left:,} are left.")
    _refresh_report(folder)


@app.command("test")
def test_sample(
    folder: Folder,
    add: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Move about N studies from the pool to the sample."),
    ] = None,
    enrich: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FINDING",
            help="Draw more of the studies that may have this finding. Can be repeated.",
        ),
    ] = None,
    hardware: Hardware = None,
) -> None:
    """Say how many test studies each finding needs, or enlarge the test sample."""
    from bical.campaign.start import with_overrides
    from bical.campaign.test_sample import describe_needs, enlarge

    ledger = _ledger(folder)
    if enrich and not add:
        raise BicalError("--enrich needs --add, the number of studies to draw.")
    if add:
        runtime = with_overrides(ledger.settings, hardware or [], "runtime").runtime
        added = enlarge(ledger.folder, add, enrich or [], runtime)
        print(
            f"The test sample and the budget have grown by {added:,}. The next batches hold them."
        )
        _refresh_report(folder)
    print(*describe_needs(_ledger(folder)), sep="\n")


@app.command()
def export(
    folder: Folder,
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the labelled set.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the model, for `bical draft`.")
    ] = None,
    earlier: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Export an earlier model, by its id or its number of reports."
        ),
    ] = None,
    identifiers: Annotated[
        bool, typer.Option("--identifiers", help="Keep real ids and paths in the manifest.")
    ] = False,
    include_held_back: Annotated[
        bool,
        typer.Option(
            "--include-held-back",
            help="Export the studies in held-back.csv too, once you have checked them.",
        ),
    ] = False,
    hardware: Hardware = None,
) -> None:
    """Export the labelled set, or a model trained on all reports so far."""
    from bical.campaign import exports
    from flows.launch import advance_campaign

    exports.check_targets(ledger := _ledger(folder), manifest, model)
    if earlier and not model:
        raise BicalError("--earlier needs --model, the folder to write.")
    if manifest:
        studies = exports.export_manifest(ledger, manifest, identifiers, include_held_back)
        print(f"Wrote {studies:,} reported studies to {manifest}")
        if not (identifiers or include_held_back):
            show.held_back(ledger)
    if model:
        ledger = ledger if earlier else advance_campaign(ledger, hardware or [])
        labels = exports.export_model(ledger, model.absolute(), earlier)
        print(f"Wrote the model of {labels:,} reports to {model}. Its README.md shows its use.")


def _refresh_report(folder: Path) -> None:
    from bical.campaign.status import refresh_report

    refresh_report(_campaign(folder))


def _ledger(folder: Path) -> "Ledger":
    from bical.campaign.ledger import Ledger

    return Ledger.read(_campaign(folder))


def _campaign(folder: Path) -> "CampaignFolder":
    from bical.store import CampaignFolder

    return CampaignFolder.open(folder)
