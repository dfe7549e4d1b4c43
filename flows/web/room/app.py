"""The reading room's web application."""

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from bical.campaign.room import people
from bical.campaign.room.state import Room
from flows.web.room import lead, reader
from flows.web.room.guard import COOKIE_PREFIX, NO_LINK, Guard
from flows.web.room.responses import STATIC, OpenRoom, explain, refusal
from flows.web.room.site import Site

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
