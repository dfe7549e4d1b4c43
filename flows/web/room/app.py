"""The reading room's web application, and who may make which request of it."""

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bical.campaign.room import people
from bical.campaign.room.state import NotFoundError, Room
from bical.errors import BicalError, storage_error
from flows.web.room import lead, reader
from flows.web.room.responses import STATIC, OpenRoom, explain, refusal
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

router = APIRouter()


def create_app(room: Room, site: Site) -> FastAPI:
    # Traces would hold the links, and FastAPI's own logs the text of reports.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.state.room, app.state.site = room, site
    for routes in (router, reader.router, lead.router):
        app.include_router(routes)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, explain)
    app.add_middleware(Guard, room=room, site=site)
    return app


@router.get("/link/{token}")
def follow_link(token: str, room: OpenRoom, request: Request) -> Response:
    """Exchange the token for a cookie, and leave it out of the address that the browser shows."""
    if not (found := people.exchange(room, token)):
        return refusal(request, 401, NO_LINK)
    person, cookie = found
    response, secure = _go_home(person), request.app.state.site.is_secure
    # With SameSite=Strict, a link that is opened from a mail page would arrive without its cookie.
    name, age = COOKIE_PREFIX + person.key, people.COOKIE_SECONDS
    response.set_cookie(name, cookie, age, secure=secure, httponly=True, samesite="lax")
    return response


@router.get("/")
def home(request: Request) -> Response:
    return _go_home(request.state.person)


def _go_home(person: people.Person) -> Response:
    return RedirectResponse("/lead" if person.is_lead else f"/reader/{person.key}", 303)


class Guard:
    """Decides who may make a request, before any route sees it or its body is read."""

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
