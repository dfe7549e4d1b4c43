"""Decides who may make a request, before any route sees it or its body is read."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bical.campaign.room import people
from bical.campaign.room.state import NotFoundError, Room
from bical.errors import BicalError, storage_error
from flows.web.room.responses import explain, refusal
from flows.web.room.site import Site

COOKIE_PREFIX = "bical-"
"""Each person has a cookie of their own, so that one browser can serve as several."""
MAX_CALL, MAX_UPLOAD = 2**18, 2**25

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
NO_LINK = "This needs a valid link. Open your own, or ask the campaign's lead for a new one."


class Guard:
    def __init__(self, app: ASGIApp, room: Room, site: Site) -> None:
        self._app, self._room, self._site = app, room, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] != "http":
            return
        request = Request(scope)
        try:
            refused = self._check_source(request) or await self._check_person(request)
            await (refused or _check_size(request) or self._app)(scope, receive, send_with_headers)
        except Exception as error:
            if not (isinstance(error, BicalError | NotFoundError) or storage_error(error)):
                raise  # It is a bug, and its traceback goes to the terminal.
            await (await explain(request, error))(scope, receive, send_with_headers)

    def _check_source(self, request: Request) -> Response | None:
        host, origin = (request.headers.get(name, "") for name in ("host", "origin"))
        if not self._site.answers_to(host):
            return refusal(request, 421, "The reading room has another address. See --url.")
        if request.method not in ("GET", "HEAD") and not self._site.sent(origin, host):
            return refusal(request, 403, "This request did not come from the reading room's pages.")
        return None

    async def _check_person(self, request: Request) -> Response | None:
        """Only the lead gets anything under /lead, and only its reader under /reader/KEY."""
        _, area, key, *_ = f"{request.scope['path']}//".split("/")
        if area == "link":
            return None
        tokens = [text for name, text in request.cookies.items() if name.startswith(COOKIE_PREFIX)]
        present = await run_in_threadpool(people.owners, self._room, tokens)
        if area == "lead":
            allowed = [person for person in present if person.is_lead]
        elif area == "reader":
            allowed = [person for person in present if person.key == key and not person.is_lead]
        else:
            allowed = present
        if not present:
            return refusal(request, 401, NO_LINK)
        if not allowed:
            return refusal(request, 403, "Your link is not valid for this page.")
        request.state.person = allowed[-1]
        return None


def _check_size(request: Request) -> Response | None:
    if "transfer-encoding" in request.headers:
        return refusal(request, 411, "A request must state its length.")
    length = int(request.headers.get("content-length", 0))
    if request.scope["path"] != "/lead/upload":
        return refusal(request, 413, "This text is too long.") if length > MAX_CALL else None
    if length > MAX_UPLOAD:
        message = f"An upload can have {MAX_UPLOAD // 2**20} MiB. Submit this file in parts."
        return refusal(request, 413, message)
    return None
