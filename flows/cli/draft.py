"""`bical draft`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import Device, Overrides, Seed, Strategy, TrainedModel
from flows.cli.pacs import ADDRESSES, OwnTitle, Timeout

app = typer.Typer()


@app.command()
def draft(
    run: TrainedModel,
    images: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGE...",
            help="A folder or a manifest, for a draft a study. Or DICOM, PNG, JPEG or TIFF files, "
            "for a draft each.",
        ),
    ],
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="An .html page, or a CSV, xlsx, JSON Lines or Parquet table. Can be repeated.",
        ),
    ] = None,
    dicom_sr: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a DICOM Structured Report for each study."),
    ] = None,
    fhir: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write FHIR R4 DiagnosticReports, as a transaction."),
    ] = None,
    patient_system: Annotated[
        str, typer.Option(metavar="URI", help="The FHIR system of your patient ids.")
    ] = "",
    accession_system: Annotated[
        str, typer.Option(metavar="URI", help="The FHIR system of your accession numbers.")
    ] = "",
    send: Annotated[
        str | None,
        typer.Option(metavar="DESTINATION", help=f"Store each study's SR in a PACS. {ADDRESSES}"),
    ] = None,
    ae_title: OwnTitle = "BICAL",
    timeout: Timeout = 20,
    set_aside: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Mark the studies that need no reader, missing at most 1 or 5 percent of the "
            "abnormal ones. It needs --evaluation.",
        ),
    ] = None,
    evaluation: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="What `bical evaluate` wrote for this model at this site."
        ),
    ] = None,
    strategy: Strategy = None,
    seed: Seed = None,
    device: Device = "auto",
    overrides: Overrides = None,
) -> None:
    """Draft reports for new studies, with the model that had the most labels."""
    from bical.drafts.drafting import make_drafts, printable, set_aside_threshold
    from bical.drafts.fhir import Systems
    from bical.drafts.inputs import data_settings, read_requests
    from bical.drafts.models import open_model
    from bical.drafts.outputs import Outputs
    from bical.pacs.protocol import Address

    pacs = None if send is None else Address(send, ae_title, timeout=timeout)
    outputs = Outputs(out or (), dicom_sr, fhir, pacs, Systems(patient_system, accession_system))
    settings = data_settings(overrides or [])
    outputs.check(images)
    model = open_model(run, strategy, seed, device)
    outputs.check_model(model)
    threshold = set_aside_threshold(model, set_aside, evaluation)
    requests = read_requests(images, settings)
    outputs.check_studies(requests)
    for line in outputs.write(make_drafts(model, requests, threshold)):
        print(printable(line))
