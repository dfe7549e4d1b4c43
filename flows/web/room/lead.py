"""The lead's pages and forms. The guard lets nobody else reach them."""

import re
from contextlib import ExitStack
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, Request, Response, UploadFile
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from starlette.background import BackgroundTask

from bical.campaign.changes import set_budget
from bical.campaign.exports import held_back
from bical.campaign.room import jobs, lead, people, statistics
from bical.campaign.room.assistance import read_drafts
from bical.campaign.room.queue import Queue, take_back
from bical.campaign.room.state import Room
from bical.campaign.room.text import Text
from bical.compute.cache import digest
from bical.errors import BicalError
from bical.experiment.preflight import user_file_fingerprints
from bical.labelers import Labeler, load_labeler
from flows.web.room.responses import OpenRoom, page, pixels, refusal, render

router = APIRouter(prefix="/lead")

Words = Annotated[str, Form()]
Whole = Annotated[int, Form()]
Tick = Annotated[bool, Form()]
Reply = dict[str, Any]
"""What a form shows afterwards: a `message`, `details`, new `links`, or a page to `go` to."""

_ROWS_ON_A_PAGE = 200


def _study(room: OpenRoom, alias: str) -> str:
    return room.study(alias)


Study = Annotated[str, Depends(_study)]


@router.get("")
def overview_page(room: OpenRoom) -> Response:
    queue = Queue.read(room)
    readings, ledger, problems = queue.readings, queue.readings.ledger, lead.problems(room)
    times, work = statistics.report_times(readings), jobs.read_jobs(room)
    running = [job for job in work.values() if job.state == jobs.RUNNING]
    compared, suggestions = [], {}
    try:  # A labeler can be slow to load, or missing, and the rest of the page does not need it.
        if any(len(own) > 1 for own in readings.opinions.values()):
            compared = statistics.compare(readings, _labeler(room))
        if times["drafted"].any():
            suggestions = statistics.suggestion_table(readings, _labeler(room))
    except BicalError as error:
        problems.append(f"Reports cannot be compared. {error}")
    return page(
        "overview",
        room,
        ledger=ledger,
        counts=ledger.counts(),
        waiting=lead.count_waiting(queue),
        unsettled=sum(bool(one.differences) and not one.settled for one in compared),
        readers=lead.summarise_readers(room, queue),
        problems=problems,
        doing=[] if room.worker_problem else [job for job in running if job.kind != jobs.REPORT],
        forecast=work[jobs.REPORT].summary,
        report_lags=work[jobs.REPORT].made_from != jobs.ledger_version(ledger),
        drafts=read_drafts(ledger) if queue.options.drafts != "none" else None,
        options=queue.options,
        suggestions=suggestions,
        times=statistics.timing_table(times),
        verdict=statistics.do_drafts_save_time(times),
        packed=jobs.packed_reports(room),
        held_back=held_back(ledger),
    )


@router.get("/options")
def options_page(room: OpenRoom) -> Response:
    return page("options", room, options=room.options(), counts=room.ledger().counts())


@router.get("/report")
def report_page(room: OpenRoom) -> Response:
    """The campaign's own report, under a bar that leads back and says if it is out of date."""
    job = jobs.read_jobs(room)[jobs.REPORT]
    lags = job.made_from != jobs.ledger_version(room.ledger())
    bar = render("report-bar", room, lags=lags, error=job.error)
    if not room.folder.report.exists():
        return HTMLResponse(bar)
    report = room.folder.report.read_text(encoding="utf-8")
    return HTMLResponse(re.sub(r"<body[^>]*>", lambda tag: tag[0] + bar, report, count=1))


@router.get("/agreement")
def agreement_page(room: OpenRoom) -> Response:
    readings, labeler = room.readings(), _labeler(room)
    table = statistics.agreement_table(readings, labeler)
    compared = statistics.compare(readings, labeler)
    return page("agreement", room, table=table, compared=compared, ledger=readings.ledger)


@router.get("/studies")
def studies_page(
    room: OpenRoom, reader: str = "", start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    queue, end = Queue.read(room), start + _ROWS_ON_A_PAGE
    rows, ledger = lead.list_studies(queue, reader), queue.readings.ledger
    more = end if end < len(rows) else 0
    return page("studies", room, rows=rows[start:end], more=more, reader=reader, ledger=ledger)


@router.get("/studies/{alias}")
def study_page(room: OpenRoom, study: Study) -> Response:
    readings = room.readings()
    return page(
        "study",
        room,
        study=room.describe(study),
        answer=readings.ledger.answers.get(study),
        opinions=readings.opinions.get(study, {}).values(),
        version=lead.answers_version(readings, study),
        split=Text.of,
    )


@router.get("/studies/{alias}/images/{place}")
async def image(room: OpenRoom, study: Study, place: int) -> Response:
    return await pixels(room, study, place)


@router.post("/studies/{alias}")
def settle(
    room: OpenRoom,
    study: Study,
    version: Words,
    findings: Words = "",
    impression: Words = "",
    unusable: Words = "",
) -> Reply:
    lead.settle(room, study, Text(findings, impression), unusable, version)
    was_read_twice = len(room.readings().opinions[study]) > 1
    return {"go": "/lead/agreement" if was_read_twice else "/lead/studies"}


@router.post("/readers")
def add_readers(room: OpenRoom, request: Request, names: Words = "") -> Reply:
    return _links(request, people.add_readers(room, names))


@router.post("/readers/{key}/link")
def replace_link(room: OpenRoom, request: Request, key: str) -> Reply:
    person = people.with_key(room, key)
    return _links(request, {person.name: people.issue_link(room, person, replace=True)})


@router.post("/readers/{key}/revoke")
def revoke(room: OpenRoom, key: str) -> Reply:
    people.revoke(room, person := people.with_key(room, key))
    return {"message": f"{person.name} is revoked. Their reports stay."}


@router.post("/take-back")
def return_studies(room: OpenRoom, reader: Words) -> Reply:
    take_back(room, reader)
    return {"message": f"The studies that {reader} had are in the queue again."}


@router.post("/options")
def set_options(
    room: OpenRoom,
    drafts: Words,
    twice_percent: Whole,
    idle_minutes: Whole,
    normal_findings: Words = "",
    normal_impression: Words = "",
    weak_drafts: Tick = False,
    identifiers: Tick = False,
) -> Reply:
    room.change_options(
        drafts=drafts,
        twice_percent=twice_percent,
        idle_minutes=idle_minutes,
        normal_findings=normal_findings,
        normal_impression=normal_impression,
        weak_drafts=weak_drafts,
        identifiers=identifiers,
    )
    return {"message": "Saved. They apply to the studies that are handed out from now on."}


@router.post("/budget")
def change_budget(room: OpenRoom, budget: Annotated[int, Form(ge=0, le=10**9)]) -> Reply:
    set_budget(room.folder, budget)
    return {
        "message": f"The budget is {budget:,}, of which {room.ledger().budget_left:,} are left."
    }


@router.post("/batch")
def pick_batch(room: OpenRoom) -> Reply:
    jobs.ask_for_batch(room)
    return {"message": "The next batch will be picked in the background."}


@router.post("/model")
def prepare_model(room: OpenRoom) -> Reply:
    jobs.ask_for_model(room)
    return {"message": "The model is being prepared. Its link appears above when it is ready."}


@router.post("/upload")
def upload(
    room: OpenRoom,
    request: Request,
    file: UploadFile,
    reader: Annotated[str, Form(max_length=people.MAX_NAME)] = "",
    replace: Tick = False,
    skip: Tick = False,
    encoding: Words = "utf-8-sig",
) -> Response:
    options = {"replace": replace, "skip": skip, "encoding": encoding}
    try:
        taken = lead.submit_upload(room, file.filename or "", file.file, reader, **options)
    except BicalError as error:  # These details quote the file, and the ids that readers see.
        return refusal(request, 400, str(error), error.details)
    return JSONResponse({"message": taken.summary(), "details": "\n".join(taken.remarks())})


@router.get("/labelled.zip")
def labelled_set(room: OpenRoom) -> Response:
    stack = ExitStack()
    path = stack.enter_context(lead.labelled_set(room))
    return FileResponse(path, filename=path.name, background=BackgroundTask(stack.close))


@router.get("/model.zip")
def model(room: OpenRoom) -> Response:
    if not jobs.packed_reports(room):
        raise BicalError("No model of the reports as they stand is ready. Prepare it first.")
    return FileResponse(room.folder.room_model, filename="model.zip")


def _labeler(room: Room) -> Labeler:
    return _load_labeler(room, digest(user_file_fingerprints(room.ledger().settings)))


@lru_cache(maxsize=1)
def _load_labeler(room: Room, site_files: str) -> Labeler:
    """It is loaded again when the site's vocabulary is edited."""
    return load_labeler(room.ledger().settings.labeler)


def _links(request: Request, tokens: dict[str, str]) -> Reply:
    links = {name: request.app.state.site.link(token) for name, token in tokens.items()}
    return {"message": "Copy each link now, as it cannot be shown again.", "links": links}
