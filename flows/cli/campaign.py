"""`bical campaign`: a labelling campaign, in which radiologists write the reports."""

import getpass
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bical.errors import BicalError
from flows.cli.options import Config, Encoding, Overrides, Preset

if TYPE_CHECKING:
    from bical.campaign.ledger import Ledger
    from bical.campaign.start import Admission
    from bical.compute.runtime import Runtime

app = typer.Typer(help="Run a campaign in which people report images.", no_args_is_help=True)

_NAMES = "If a name has a comma, put a semicolon after each name."

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
Data = Annotated[
    Path, typer.Argument(help="A folder of DICOM, PNG or JPEG files, or a manifest of them.")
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
            help="The strategy. By default novelty, or bical with another preset than composed."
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
    from bical.campaign.start import campaign_settings, describe_plan, start
    from bical.data.intake import Filters

    settings = campaign_settings(preset, config, overrides or [], batch, strategy)
    filters = Filters(min_age, max_age, per_patient, keep_lateral, any_body_part)
    admitted = start(folder, data, settings, filters, budget, test)
    _print_admission(ledger := _after_change(folder), admitted)
    for paragraph in describe_plan(ledger):
        print(f"\n{paragraph}")
    print(f"\nNext: bical campaign next {ledger.folder.path} --out batch.xlsx")
    print(f"Or, to report in a browser: bical campaign serve {ledger.folder.path} --readers a,b")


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

    ledger = _open(folder)
    extras = sheets.Extras(drafts, pacs, image_url, runtime := ledger.runtime(hardware))
    paths = sheet_paths(out, reader_names(readers))
    for path in paths.values() or [out]:
        sheets.check_request(ledger, path, extras)
    if number and (further or number not in [batch.number for batch in ledger.open_batches]):
        raise BicalError("--number needs an open batch (see `status`), and excludes --further.")
    if further or not ledger.open_batches:
        can_pick = any(ledger.next_sizes())
        ledger = _advance(ledger, runtime, can_pick, further)
        if not can_pick or not ledger.open_batches:
            print(f"There is no further batch. {ledger.why_no_batch()}")
            return
    elif drafts:
        ledger = _advance(ledger, runtime)

    batch = ledger.batches[number - 1] if number else ledger.open_batches[-1]
    if paths:
        print(f"Batch {batch.number}:")
        for name, studies in write_sheets(ledger.folder, batch, paths, extras).items():
            files = f"{paths[name]}, with {sheets.files_folder(paths[name])}"
            share = f"{studies:,} to report, in {files}" if studies else "no study is left for them"
            print(f"  {name}: {share}")
    else:
        studies, size = sheets.write_batch(ledger, batch, out, extras), len(batch.ids)
        part = f"{studies:,} of its {size:,}" if studies < size else studies
        print(f"Batch {batch.number}: {part} studies to report, in {out}")
        if sheets.is_for_label_studio(out):
            print(f"Labelling config: {sheets.files_folder(out) / sheets.LABELLING_CONFIG}")
        else:
            print(f"Contact sheet: {sheets.files_folder(out) / sheets.CONTACT_SHEET}")
        if ledger.folder.room.exists():
            print("The reading room may hand these out too. --readers keeps them for the sheets.")
    if others := [str(other.number) for other in ledger.open_batches if other != batch]:
        print(f"Also open: batch {', '.join(others)}. --number writes one again.")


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
    from bical.store import CampaignFolder
    from flows.web.room.site import check_site, listen

    campaign = CampaignFolder.open(folder)
    check_site(host, url)
    from bical.campaign.room.people import opening_links, reader_names
    from bical.campaign.room.state import open_room
    from flows.web.room.server import serve_room

    names = reader_names(readers)
    with open_room(campaign) as room, listen(host, port, url) as (listener, site):
        room.ledger().runtime(hardware)  # This refuses a wrong --set before any link is made.
        tokens = opening_links(room, names, new_links)
        for name, token in tokens.items():
            revoked = "is revoked. The lead's page can give them a new link."
            print(f"{name:<{max(map(len, tokens))}}  {site.link(token) if token else revoked}")
        print("\nSend each reader their own link, and nobody else's. Ctrl-C stops.", flush=True)
        serve_room(room, listener, site, hardware or [])


@app.command()
def submit(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="A filled sheet, or Label Studio's export.")],
    reader: Annotated[
        str | None, typer.Option(help="The reader for rows that name none. By default, you.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let the file correct earlier answers.")
    ] = False,
    skip: Annotated[
        bool,
        typer.Option("--skip", help="Take the good rows even if others are unknown or conflict."),
    ] = False,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Record a file of answers. If a row is unknown or conflicts, none is recorded."""
    from bical.campaign import answers

    who, campaign = reader or getpass.getuser(), _open(folder).folder
    receipt = answers.submit(campaign, file, who, replace=replace, skip=skip, encoding=encoding)
    print(*receipt.remarks(), receipt.summary(), sep="\n")
    ledger = _after_change(folder)
    if unasked := sum(answer.id not in ledger.asked for answer in receipt.new):
        print(f"Of those, answers to studies that were in no batch: {unasked:,}.")
    print(f"Studies still waiting for an answer: {len(ledger.waiting):,}.")


@app.command()
def status(
    folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Show the learning curve and what another batch may gain, and write report.html."""
    from bical.campaign.results import Results, write_report

    if as_json:
        print(json.dumps(Results(_open(folder)).as_json(), indent=2, allow_nan=False))
    else:
        results = write_report(_open(folder))
        _print_counts(results.progress())
        for paragraph in (*results.summary(), results.ledger.folder.report):
            print(f"\n{paragraph}")


@app.command()
def train(folder: Folder, hardware: Hardware = None) -> None:
    """Bring the model and the learning curve up to date, without picking a batch."""
    _advance(ledger := _open(folder), ledger.runtime(hardware))
    status(folder)


@app.command()
def history(folder: Folder) -> None:
    """List every submission, with its time and readers."""
    from bical.campaign.answers import printable

    submissions = _open(folder).submissions
    undone = {entry.undoes: entry.number for entry in submissions}
    for entry in submissions:
        readers = ", ".join(dict.fromkeys(a.reader for a in entry.accepted)) or entry.reader
        what = f"{entry.file}, {len(entry.accepted):,} taken"
        what = f"{entry.file}, a second reading" if entry.signing and entry.set_aside else what
        what += f" (undone by {undone[entry.number]})" if entry.number in undone else ""
        what = f"undoes {entry.undoes}" if entry.undoes else what
        print(printable(f"{entry.number:>4}  {entry.time}  {readers}  {what}"))
    if not submissions:
        print("Nothing has been submitted yet.")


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

    entry = answers.undo(_open(folder).folder, number, getpass.getuser())
    source = answers.printable(f"{entry.file}, {entry.reader}" if entry.signing else entry.file)
    print(f"Undid submission {entry.number} ({source}); answers: {len(entry.accepted):,}.")
    ledger = _after_change(folder)
    if others := sum(answer.id in ledger.answers for answer in entry.accepted):
        print(f"Of those studies, {others:,} now count another answer, such as a signed report.")
    print(f"It is kept in {ledger.folder.submission(entry.number)}")


@app.command()
def add(folder: Folder, data: Data, overrides: Overrides = None) -> None:
    """Add images to the pool, using the campaign's filters. --set takes data.* settings."""
    from bical.campaign.changes import add_images
    from bical.config.resolve import with_overrides

    settings = with_overrides((ledger := _open(folder)).settings, overrides or [], "data")
    admitted = add_images(ledger.folder, data, settings)
    _print_admission(_after_change(folder), admitted)


@app.command()
def budget(
    folder: Folder, reports: Annotated[int, typer.Argument(min=0, help="Total reports to ask for.")]
) -> None:
    """Change the budget."""
    from bical.campaign.changes import set_budget

    set_budget(_open(folder).folder, reports)
    print(f"The budget is {reports:,}, of which {_after_change(folder).budget_left:,} are left.")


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
    from bical.campaign.test_sample import describe_needs, enlarge

    ledger = _open(folder)
    if enrich and not add:
        raise BicalError("--enrich needs --add, the number of studies to draw.")
    if add:
        more = enlarge(ledger.folder, add, enrich or [], ledger.runtime(hardware))
        print(f"The test sample and the budget have grown by {more:,}. The next batches hold them.")
        ledger = _after_change(folder)
    print(*describe_needs(ledger), sep="\n")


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
    from bical.data.io.tables import read_table

    exports.check_targets(ledger := _open(folder), manifest, model)
    if earlier and not model:
        raise BicalError("--earlier needs --model, the folder to write.")
    if manifest:
        studies = exports.export_manifest(ledger, manifest, identifiers, include_held_back)
        print(f"Wrote {studies:,} reported studies to {manifest}")
    if manifest and not (identifiers or include_held_back):
        reasons = read_table(ledger.folder.held_back, ["reason"])["reason"].value_counts()
        for reason, count in reasons.items():
            print(f"Held back, because {reason}: {count:,}.")
        if len(reasons):
            print(f"{ledger.folder.held_back} lists them.")
    if model:
        ledger = ledger if earlier else _advance(ledger, ledger.runtime(hardware))
        labels = exports.export_model(ledger, model.absolute(), earlier)
        print(f"Wrote the model of {labels:,} reports to {model}. Its README.md shows its use.")


def _open(folder: Path) -> "Ledger":
    from bical.campaign.ledger import Ledger

    return Ledger.open(folder)


def _after_change(folder: Path) -> "Ledger":
    """Rewrite the campaign's page, and return the campaign as it is now."""
    from bical.campaign.results import refresh_report

    refresh_report(ledger := _open(folder))
    return ledger


def _advance(
    ledger: "Ledger", runtime: "Runtime", pick: bool = False, further: bool = False
) -> "Ledger":
    """Train what the campaign lacks, and `pick` a batch. Prefect starts only if there is work."""
    from bical.campaign.models import untrained_models

    if pick or untrained_models(ledger):
        from flows.runtime.server import any_server

        with any_server() as ready:
            from flows.campaign import advance

            runtime.check()
            ready()
            advance(ledger.folder.path, pick, further, runtime)
    return ledger.refreshed()


def _print_admission(ledger: "Ledger", admitted: "Admission") -> None:
    left_out = {f"Left out, {reason}": count for reason, count in admitted.left_out.items()}
    _print_counts({"Studies taken in": admitted.studies} | left_out)
    if left_out:
        print(f"{ledger.folder.left_out} lists the files that were left out.")
    for note in admitted.notes:
        print(f"Note: {note}")
    if (given := admitted.reports).answers:
        print(f"Reports that came with the data: {len(given.new):,}.", *given.remarks(), sep="\n")


def _print_counts(counts: Mapping[str, int]) -> None:
    for what, count in counts.items():
        print(f"{what:<{max(map(len, counts))}}  {count:>7,}")
