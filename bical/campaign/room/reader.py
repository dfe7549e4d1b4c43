"""What a reader does: take a study, type, accept suggestions, sign, skip, and go back to amend."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter

from bical.campaign.ledger import LEAD, ROOM, Answer, Ledger, Signing, add_submission
from bical.campaign.room import assistance
from bical.campaign.room.queue import OPEN, RETURNED, SIGNED, SKIPPED, Queue, end_hold
from bical.campaign.room.state import NotFoundError, Room, StalePageError
from bical.campaign.room.text import Text, contradicted_sentences, make_answer
from bical.errors import BicalError
from bical.generator.drafts import Draft
from bical.labelers import can_read
from bical.labelers.rules import RulesLabeler

_MOST_REPLACED = 20

_Tab = Annotated[str, Field(pattern=r"^\w{0,40}$")]
_Count = Annotated[int, Field(ge=0, lt=2**53)]


class UnconfirmedError(BicalError):
    """The report may be a slip. It is taken if the reader confirms it."""


@dataclass(frozen=True)
class Form:
    """A reader's form for one study."""

    prefill: str = ""
    """What it started from: "template", "draft" or "nothing". It is "" until it is filled in."""
    prefilled: Text = field(default_factory=Text)
    text: Text = field(default_factory=Text)
    draft: Draft | None = None
    accepted: tuple[str, ...] = ()
    """The suggested findings that the reader has accepted."""
    randomised: bool = False
    second_reading: bool = False
    tab: str = ""
    edit: int = 0
    """With `tab`, the version of `text`: the browser tab that sent it, and its count of edits."""
    replaced: tuple[Text, ...] = ()
    """Texts that were written over unseen, as by a second tab. The newest is last."""
    seconds: float = 0

    @property
    def edited(self) -> bool:
        return self.text != self.prefilled


@dataclass(frozen=True)
class Assignment:
    """A study that was given to a reader."""

    reader: str
    study: str
    state: str
    form: Form


class Typing(BaseModel):
    """A form as one browser tab has it."""

    findings: str
    impression: str
    tab: _Tab = ""
    edit: _Count = 0
    """Rises with each edit in this tab. 0 means that the tab has nothing new to store."""
    seen: tuple[_Tab, _Count] = ("", 0)
    """The tab and the edit of the stored text that this tab started from."""
    keep_old: bool = False
    """Keep the text that this replaces, although the tab has seen it."""
    seconds: float = Field(0, ge=0, le=1e7)
    """All the time spent on the study so far."""

    @property
    def text(self) -> Text:
        return Text(self.findings, self.impression).checked()


_STORED_FORM = TypeAdapter(Form)


def take_next(room: Room, reader: str) -> Assignment | None:
    """Return the study that the reader has open, or else the next one that nobody has."""
    with room.database.transaction():
        queue = Queue.read(room)
        found = _resume(room, queue, reader)
        if not found and (study := _choose(room, queue, reader)):
            found = _hand_out(room, queue, reader, study)
        if upcoming := found and _choose(room, queue, reader, found.study):
            room.upcoming[reader] = upcoming
        else:
            room.upcoming.pop(reader, None)
    return found


def reopen(room: Room, reader: str, study: str) -> Assignment:
    """Return one of the reader's own studies. If it is unsigned and free, it is theirs again."""
    with room.database.transaction():
        own, queue = _own(room, reader, study), Queue.read(room)
        if study in queue.wanted_from(reader) and not queue.is_with_another(study, reader):
            return _hand_out(room, queue, reader, study)
        if not own.form.prefill or not (own.form.edited or own.state in (OPEN, SIGNED)):
            own = _store(room, replace(own, form=_new_form(queue, reader, study, own.form)))
    return own


def save(room: Room, reader: str, study: str, typing: Typing) -> Assignment:
    """Store unsigned typing. It also shows that the reader is still at work on the study."""
    text = typing.text
    with room.database.transaction():
        own = _own(room, reader, study)
        form = own.form if own.form.prefill else reopen(room, reader, study).form
        form = replace(form, seconds=max(form.seconds, typing.seconds))
        same_tab = typing.tab == form.tab
        if typing.edit > (form.edit if same_tab else 0):  # Requests can overtake each other.
            unseen = form.edited and not same_tab and typing.seen != (form.tab, form.edit)
            kept = [*form.replaced, form.text] if unseen or typing.keep_old else form.replaced
            replaced = tuple(dict.fromkeys(t for t in kept if t != text))[-_MOST_REPLACED:]
            form = replace(form, text=text, tab=typing.tab, edit=typing.edit, replaced=replaced)
        return _store(room, replace(own, form=form))


def accept(room: Room, reader: str, study: str, text: Text, finding: str, side: str = "") -> Text:
    """Return `text` with one of the draft's findings put in, and record that it was accepted."""
    with room.database.transaction():
        own = _own(room, reader, study)
        draft, ticks = own.form.draft or Draft(), bool(room.findings_to_tick)
        text = assistance.put_in(text.checked(), draft, finding, side, ticks)
        if finding in [prediction.finding for prediction in draft.suggested]:
            accepted = tuple(dict.fromkeys([*own.form.accepted, finding]))
            _store(room, replace(own, form=replace(own.form, accepted=accepted)))
    return text


def completions(room: Room, reader: str, study: str) -> list[str]:
    """Return the sentences that Tab can finish. Test studies and second readings get none."""
    form, ledger = _own(room, reader, study).form, room.ledger()
    held = ledger.answers.get(study)
    is_first = not form.second_reading and (not held or held.reader == reader)
    is_helped = is_first and ledger.studies.at[study, "split"] == "train"
    return assistance.earlier_sentences(ledger) if is_helped and not room.findings_to_tick else []


def sign(
    room: Room,
    reader: str,
    study: str,
    typing: Typing,
    unusable: str | None = None,
    amends: int | None = None,
    *,
    images_shown: bool = True,
    confirmed: bool = False,
) -> str:
    """Put a report in the ledger, or the reason why the study is `unusable`. Return any warning.

    It is on disk when this returns, and signing the same again changes nothing. `amends` is the
    submission of the reader's that they mean to replace. If another's answer stands already, this
    one is kept beside it. A report that may be a slip raises `UnconfirmedError` until `confirmed`.
    """
    form, text = save(room, reader, study, typing).form, typing.text
    answer = make_answer(study, text, unusable, reader, room.findings_to_tick)
    if not (answer.unusable or confirmed):
        _refuse_slips(room, study, text, form, images_shown)
    with room.writing() as readings:
        held, earlier = readings.ledger.answers.get(study), readings.signed.get((reader, study))
        if earlier and earlier.submission != amends and earlier.answer != answer:
            raise StalePageError(
                "You have signed this study in another tab. Sign again to replace that report."
            )
        if not (earlier and earlier.answer == answer):
            stands, signing = not held or held.reader == reader, _signing(text, form)
            kept = {"accepted" if stands else "set_aside": [answer]}
            add_submission(readings.ledger, reader, ROOM, b"", signing=signing, **kept)
    _move(room, reader, study, SIGNED)
    warnings = [_who_came_first(held, reader, form), *_text_warnings(readings.ledger, answer)]
    return " ".join(filter(None, warnings))


def skip(room: Room, reader: str, study: str) -> None:
    """Leave a study to the other readers. This one can still open it from their own list."""
    if (reader, study) not in room.readings().signed:
        _move(room, reader, study, SKIPPED)


def may_see(room: Room, reader: str, study: str) -> bool:
    return room.upcoming.get(reader) == study or bool(assignments(room, reader, study=study))


def assignments(room: Room, reader: str, **columns: str) -> list[Assignment]:
    """Return a reader's assignments that have these values, the one last worked on first."""
    conditions = " AND ".join(f"{name} = ?" for name in ("reader", *columns))
    query = f"SELECT study, state, form FROM assignments WHERE {conditions} ORDER BY active_at DESC"
    try:
        return [
            Assignment(reader, study, state, _STORED_FORM.validate_json(form))
            for study, state, form in room.database.run(query, reader, *columns.values())
        ]
    except ValueError as error:
        raise room.database.damaged() from error


def _own(room: Room, reader: str, study: str) -> Assignment:
    for own in assignments(room, reader, study=study):
        return own
    raise NotFoundError


def _store(room: Room, own: Assignment) -> Assignment:
    """Store it as worked on just now."""
    values = (own.reader, own.study, own.state, time.time(), json.dumps(asdict(own.form)))
    room.database.run("REPLACE INTO assignments VALUES (?, ?, ?, ?, ?)", *values)
    return own


def _move(room: Room, reader: str, study: str, state: str) -> None:
    with room.database.transaction():
        _store(room, replace(_own(room, reader, study), state=state))


def _resume(room: Room, queue: Queue, reader: str) -> Assignment | None:
    for own in assignments(room, reader, state=OPEN):
        if own.study in queue.wanted_from(reader):
            return _hand_out(room, queue, reader, own.study)
        # The server may have stopped between writing the ledger and writing the database.
        is_signed = (reader, own.study) in queue.readings.signed
        if own.form.edited and not is_signed:
            return _store(room, own)
        _store(room, replace(own, state=SIGNED if is_signed else RETURNED))
    return None


def _choose(room: Room, queue: Queue, reader: str, current: str = "") -> str | None:
    """Prefer the study whose images this reader has loaded, then one that nobody has loaded."""
    free = [study for study in queue.free_for(reader) if study != current]
    if room.upcoming.get(reader) in free:
        return room.upcoming[reader]
    loaded = {room.upcoming.get(other) for other in queue.holders.values()}
    return next((study for study in free if study not in loaded), free[0] if free else None)


def _hand_out(room: Room, queue: Queue, reader: str, study: str) -> Assignment:
    """A form that was left untouched starts afresh, as the study may now be a second reading."""
    earlier = next(iter(assignments(room, reader, study=study)), None)
    form = earlier.form if earlier else Form()
    if not (earlier and form.prefill and (form.edited or earlier.state == OPEN)):
        form = _new_form(queue, reader, study, form)
    end_hold(room, study)
    return _store(room, Assignment(reader, study, OPEN, form))


def _new_form(queue: Queue, reader: str, study: str, earlier: Form) -> Form:
    """A test study starts from no text, so that the reference does not lean towards normal."""
    ledger, signed = queue.readings.ledger, queue.readings.signed.get((reader, study))
    is_second = study in ledger.answers and ledger.answers[study].reader != reader
    form = Form(
        "nothing", second_reading=is_second, replaced=earlier.replaced, seconds=earlier.seconds
    )
    if signed and signed.answer.report:
        how, text = signed.signing, Text.of(signed.answer.report)
        form = replace(form, prefill=how.prefill, randomised=how.randomised)
        return replace(form, prefilled=Text.of(how.prefilled), text=text)
    if ledger.studies.at[study, "split"] != "train":
        return form
    ticks = bool(ledger.settings.labeler.given)
    text, draft, randomised = Text() if ticks else queue.options.template, None, False
    if study not in ledger.answers:
        draft, randomised = assistance.draft_for(ledger, queue.options, study)
    if draft and draft.checked:
        for prediction in draft.stated:
            text = assistance.put_in(text, draft, prediction.finding, ticks=ticks)
    prefill = "draft" if draft else "template" if text.report else "nothing"
    return replace(
        form, prefill=prefill, prefilled=text, text=text, draft=draft, randomised=randomised
    )


def _refuse_slips(room: Room, study: str, text: Text, form: Form, images_shown: bool) -> None:
    doubts = []
    if not images_shown or not all(path.is_file() for path in room.image_paths(study)):
        doubts.append("An image of this study did not load, so you may not have seen it here.")
    started_from = form.prefilled if form.prefill == "template" else room.options().template
    has_template = form.prefill != "nothing" and not room.findings_to_tick
    if has_template and (left := contradicted_sentences(text, started_from)):
        doubts.append(f"Your report seems to contradict the template's “{' '.join(left)}”")
    if doubts:
        raise UnconfirmedError("\n".join(doubts))


def _signing(text: Text, form: Form) -> Signing:
    draft = form.draft or Draft()
    return Signing(
        text.findings,
        text.impression,
        form.prefill,
        form.prefilled.report,
        form.randomised,
        round(form.seconds, 1),
        stated=[prediction.finding for prediction in draft.stated],
        suggested=[prediction.finding for prediction in draft.suggested],
        accepted=list(form.accepted),
    )


def _who_came_first(held: Answer | None, reader: str, form: Form) -> str:
    """A second reader is not told that they are one, unless the lead has decided already."""
    if held and held.reader == LEAD:
        return "The lead has settled this study, and will see your report beside that one."
    if held and held.reader != reader and not form.second_reading:
        return "Another answer came first, and stands. The lead will see yours beside it."
    return ""


def _text_warnings(ledger: Ledger, answer: Answer) -> Iterator[str]:
    if ledger.settings.labeler.given:
        return
    labeler = RulesLabeler()
    is_labelled_by_rules = answer.report and ledger.settings.labeler.name == labeler.name
    if is_labelled_by_rules and not can_read(labeler, [answer.report])[0]:
        yield "The labeler cannot read it, so no finding is learnt from it. It reads English."
    if hint := ledger.find_identifier(answer.id, answer.report):
        yield f"{hint!r} looks like a name or a record number. If it is one, go back and amend."
