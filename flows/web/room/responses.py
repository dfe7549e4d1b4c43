"""Pages, refusals and images, as the routes send them."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.exceptions import HTTPException

from bical.campaign.room.database import StorageError
from bical.campaign.room.reader import UnconfirmedError
from bical.campaign.room.state import NotFoundError, Room, StalePageError
from bical.errors import BicalError, storage_error
from bical.report.templating import templates_of

STATIC = Path(__file__).with_name("static")

_STATUSES = {StalePageError: 409, UnconfirmedError: 428, StorageError: 503}
_TEMPLATES = templates_of("flows.web.room")
# Large images take memory to decode, and must not use up the threads that sign reports.
_DECODING = CapacityLimiter(min(os.cpu_count() or 1, 8))


async def _room(request: Request) -> Room:
    return request.app.state.room


OpenRoom = Annotated[Room, Depends(_room)]


def render(name: str, room: Room, /, **values: Any) -> str:
    values |= {"campaign": room.folder.path.name, "findings": room.findings_to_tick}
    return _TEMPLATES.get_template(f"{name}.html").render(values)


def page(name: str, room: Room, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(render(name, room, **values))


def refusal(request: Request, status: int, message: str, details: str = "") -> Response:
    """A page for a browser's address bar, and JSON for a script."""
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(_TEMPLATES.get_template("refused.html").render(message=message), status)
    return JSONResponse({"error": message, "details": details}, status)


async def explain(request: Request, error: Exception) -> Response:
    """Turn any error into a plain message. Its details can hold ids and paths, and are left out."""
    if isinstance(error, BicalError):
        return refusal(request, _STATUSES.get(type(error), 400), str(error))
    if isinstance(error, RequestValidationError):
        names = ", ".join(ascii(problem["loc"][-1])[:40] for problem in error.errors()[:5])
        return refusal(request, 422, f"These values are missing or not valid: {names}.")
    if isinstance(error, HTTPException) and error.status_code != 404:
        return refusal(request, error.status_code, error.detail)
    if isinstance(error, HTTPException | NotFoundError):
        return refusal(request, 404, "There is nothing at this address, or nothing of yours.")
    if plain := storage_error(error):
        cause = str(plain).partition(". ")[0]
        return refusal(request, 503, f"{cause}. Tell the lead, and try again when that is mended.")
    return refusal(request, 500, "The reading room failed. The terminal that runs it says why.")


async def pixels(room: Room, study: str, place: int) -> Response:
    """The length of a JSON header in 4 bytes, that header, and every pixel, all little-endian."""

    def pack() -> bytes:
        image = room.load_image(study, place)
        levels = image.levels.astype(image.levels.dtype.newbyteorder("<"), copy=False)
        about = {"height": levels.shape[0], "width": levels.shape[1], "bytes": levels.itemsize}
        header = json.dumps(about | {"window": image.window, "curve": image.curve}).encode()
        header += b" " * (len(header) % 2)  # A script's 16-bit array must start at an even byte.
        return b"".join([len(header).to_bytes(4, "little"), header, levels.tobytes()])

    content = await to_thread.run_sync(pack, limiter=_DECODING)
    return Response(content, media_type="application/octet-stream")
