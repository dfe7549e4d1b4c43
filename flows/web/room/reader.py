"""A reader's page and calls. The guard has checked that the key in the address is theirs."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from bical.campaign.room import lead, reader
from bical.campaign.room.assistance import WHOLE_TEXT
from bical.campaign.room.queue import OPEN, SKIPPED, Queue
from bical.campaign.room.state import NotFoundError, Reading, Room
from bical.campaign.room.text import Text
from bical.generator.drafts import Draft, percent
from flows.web.room.responses import OpenRoom, page, pixels

router = APIRouter(prefix="/reader/{key}")


async def _name(request: Request) -> str:
    return request.state.person.name


Name = Annotated[str, Depends(_name)]


def _own_study(alias: str, room: OpenRoom, name: Name) -> str:
    if not reader.may_see(room, name, study := room.study(alias)):
        raise NotFoundError
    return study


Study = Annotated[str, Depends(_own_study)]


class Signed(reader.Typing):
    unusable: str | None = None
    amends: int | None = None
    images_shown: bool = True
    confirmed: bool = False


class Accepted(reader.Typing):
    finding: str
    side: str = ""


@router.get("")
def reading_page(room: OpenRoom, name: Name) -> Response:
    return page("reader", room, name=name)


@router.post("/next")
def next_study(room: OpenRoom, name: Name) -> dict[str, Any]:
    return _screen(room, name, reader.take_next(room, name))


@router.get("/studies")
def own_studies(room: OpenRoom, name: Name) -> list[dict[str, str]]:
    """Every study that a reader can go back to, the one that they last worked on first."""
    readings, found = room.readings(), []
    for own in reader.assignments(room, name):
        signed, text = readings.signed.get((name, own.study)), own.form.text
        if signed:
            state = "unusable" if signed.answer.unusable else "signed"
            state += ", with unsigned changes" if _has_changed(own, signed) else ""
            reason = signed.answer.unusable
            text = Text(reason) if reason else Text.of(signed.answer.report)
        elif own.state in (OPEN, SKIPPED):
            state = own.state
        elif own.form.edited:
            state = "unsigned"
        else:
            continue
        alias, code = (readings.ledger.studies.at[own.study, key] for key in ("alias", "code"))
        summary = (text.impression or text.findings)[:120] if signed or own.form.edited else ""
        found.append({"alias": alias, "code": code, "state": state, "summary": summary})
    return found


@router.get("/studies/{alias}/images/{place}")
async def image(room: OpenRoom, study: Study, place: int) -> Response:
    return await pixels(room, study, place)


@router.get("/studies/{alias}/sentences")
def sentences(room: OpenRoom, name: Name, study: Study) -> list[str]:
    return reader.completions(room, name, study)


@router.post("/studies/{alias}/accept")
def accept(room: OpenRoom, name: Name, study: Study, sent: Accepted) -> Text:
    return reader.accept(room, name, study, sent.text, sent.finding, sent.side)


@router.post("/studies/{alias}/open")
def reopen(room: OpenRoom, name: Name, study: Study) -> dict[str, Any]:
    return _screen(room, name, reader.reopen(room, name, study))


@router.post("/studies/{alias}/save")
def save(room: OpenRoom, name: Name, study: Study, typing: reader.Typing) -> dict[str, Any]:
    return _describe_form(room, reader.save(room, name, study, typing))


@router.post("/studies/{alias}/sign")
def sign(room: OpenRoom, name: Name, study: Study, signed: Signed) -> dict[str, Any]:
    how = signed.model_dump(include={"unusable", "amends", "images_shown", "confirmed"})
    warning = reader.sign(room, name, study, signed, **how)
    return next_study(room, name) | {"warning": warning}


@router.post("/studies/{alias}/skip")
def skip(room: OpenRoom, name: Name, study: Study, typing: reader.Typing) -> dict[str, Any]:
    reader.save(room, name, study, typing)
    reader.skip(room, name, study)
    return next_study(room, name)


def _screen(room: Room, name: str, own: reader.Assignment | None) -> dict[str, Any]:
    """The reader's study and form, or why there is none for them."""
    readings = room.readings()
    screen: dict[str, Any] = {"signed": sum(signer == name for signer, _ in readings.signed)}
    if not own:
        return screen | {"waiting": _why_none(room, name)}
    signed, upcoming = readings.signed.get((name, own.study)), room.upcoming.get(name)
    ahead = room.describe(upcoming) if upcoming else None
    draft, template = own.form.draft, Text() if room.findings_to_tick else room.options().template
    return screen | {
        "study": room.describe(own.study),
        "form": _describe_form(room, own),
        "draft": draft and _describe_draft(draft, bool(room.findings_to_tick)),
        "template": asdict(template) if own.form.prefill == "draft" else None,
        "amends": signed and signed.submission,
        "upcoming": ahead and {"alias": ahead["alias"], "views": ahead["views"]},
    }


def _describe_form(room: Room, own: reader.Assignment) -> dict[str, Any]:
    shown = ("prefill", "text", "accepted", "tab", "edit", "replaced", "seconds")
    form = {name: value for name, value in asdict(own.form).items() if name in shown}
    return form | {"notice": _notice(own, room.readings().signed.get((own.reader, own.study)))}


def _describe_draft(draft: Draft, ticks: bool) -> dict[str, Any]:
    """A finding that was not assessed has no number. A text model's draft is offered as a whole."""
    offers: list[dict[str, Any]] = []
    for one in (*draft.stated, *draft.suggested):
        label, sentences = one.finding, {"": one.sentence, **one.sided}
        sentences = {"": one.finding} if ticks else sentences
        if one.probability is not None and one.finding not in draft.not_assessed:
            label += f" {percent(one.probability)}"
        if one.sentence:
            offer = {"finding": one.finding, "label": label, "stated": one in draft.stated}
            marks = [*sentences.values(), one.impression]
            offers.append(offer | {"sentences": sentences, "marks": marks})
    if draft.text and not draft.checked:
        text = Text.of(draft.text)
        offer = {"finding": WHOLE_TEXT, "label": "The model's text:", "stated": False}
        offers = [offer | {"sentences": {"": draft.text}, "marks": text.sentences}]
    shown = {name: getattr(draft, name) for name in ("denied", "not_assessed", "warning")}
    return shown | {"offers": offers}


def _has_changed(own: reader.Assignment, signed: Reading) -> bool:
    was = Text(signed.signing.findings, signed.signing.impression)
    return own.form.edited and own.form.text.report not in (was.report, signed.answer.report)


def _notice(own: reader.Assignment, signed: Reading | None) -> str:
    if not signed and own.state != OPEN:
        return "This study went back to the queue. You can still sign, and every report is kept."
    if not signed:
        is_old_draft = own.form.prefill == "draft" and not own.form.draft
        return "You began this from an earlier model's draft. Check every sentence." * is_old_draft
    if signed.answer.unusable:
        return f"You marked this study unusable: {signed.answer.unusable}. Sign to report it."
    if _has_changed(own, signed):
        return "You signed this study, and have changed the text since. Sign to amend the report."
    return "You signed this study. Change the text and sign again to amend the report."


def _why_none(room: Room, name: str) -> str:
    queue = Queue.read(room)
    wanted, can_pick = queue.wanted_from(name), any(queue.readings.ledger.next_sizes())
    if can_pick and queue.needs_a_batch:
        if lead.problems(room):
            return "The next batch is held up. Please tell the lead, whose page says why."
        return "The next batch is being picked. Your next study will appear here."
    if any((name, study) in queue.skips for study in wanted):
        return "Nothing else is free just now. The studies that you skipped are under My studies."
    if wanted or can_pick:
        return "The remaining studies are with other readers. One will appear here if it is free."
    return "Every study has been reported. Thank you."
