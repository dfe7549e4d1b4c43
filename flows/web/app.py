"""The web application of `bical serve`: Prefect's API and UI, and the reports of its runs."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

import httpx
from fastapi import APIRouter, Body, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse
from prefect.server.api.server import create_app as create_prefect_app

from bical.store import CampaignFolder, RunFolder
from flows.web.retry import RetryWhenBusy
from tasks.artifacts import REPORT_KEY, REPORT_ROUTE, SERVED_REPORTS

router = APIRouter()

# A report needs no script, and one that was tampered with must not reach the API.
_REPORT_HEADERS = {
    "Content-Security-Policy": "sandbox allow-downloads",
    "Cache-Control": "no-store",
}
# Prefect's UI keeps the password in the browser's storage, and a link does not send it. One request
# with it makes the browser remember it, so that a user who has logged in is not asked again. A
# cookie would be simpler, but would also go to other accounts' servers on this machine.
_LOG_IN = """<!doctype html><title>bical</title>
<noscript><a href="?login">Log in to open the report</a></noscript>
<script>
const show = () => location.replace("?login");
const [user, ...password] = atob(localStorage.getItem("prefect-password") ?? "").split(":");
if (password.length) {
  const request = new XMLHttpRequest();
  request.open("GET", "?login", true, user, password.join(":"));
  request.onloadend = show;
  request.send();
} else show();
</script>"""


def create_app() -> FastAPI:
    app = create_prefect_app()
    # Prefect's UI answers every path, so our routes go before it.
    app.router.routes[:0] = router.routes
    app.add_middleware(RetryWhenBusy)
    return app


@router.post("/api/artifacts/filter")
async def newest_artifacts_first(
    request: Request, query: Annotated[dict[str, Any] | None, Body()] = None
) -> Response:
    """Prefect's UI asks for a run's artifacts in the order of their ids, which are random."""
    query = query or {}
    if query.get("sort") == "ID_DESC":
        query["sort"] = "CREATED_DESC"
    answer = await _read_artifacts(request, query)
    return Response(answer.content, answer.status_code, media_type="application/json")


@router.get(REPORT_ROUTE)
async def report(flow_run_id: UUID, request: Request, login: str | None = None) -> Response:
    own = {"flow_run_id": {"any_": [str(flow_run_id)]}, "key": {"any_": [REPORT_KEY]}}
    answer = await _read_artifacts(request, {"artifacts": own, "sort": "CREATED_DESC", "limit": 1})
    if answer.status_code == 401:
        if login is None and request.headers.get("Sec-Fetch-Mode") == "navigate":
            return HTMLResponse(_LOG_IN, 401)
        raise HTTPException(401, headers={"WWW-Authenticate": 'Basic realm="bical"'})
    for artifact in answer.raise_for_status().json():
        page = Path((artifact["metadata_"] or {}).get("page", "")).resolve()
        if _is_own_report(page, flow_run_id, datetime.fromisoformat(artifact["created"])):
            return FileResponse(page, headers=_REPORT_HEADERS)
    return PlainTextResponse(
        "This flow run has no report, or its report has since been moved or replaced.", 404
    )


async def _read_artifacts(request: Request, query: dict[str, Any]) -> httpx.Response:
    """Ask Prefect's API with the visitor's own credentials, so that its rules apply."""
    login = [
        (name, value)
        for name, value in request.headers.raw
        if name == b"authorization" or name.startswith(b"prefect-csrf-")
    ]
    transport = httpx.ASGITransport(request.app.api_app, raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport) as api:
        return await api.post("http://api/artifacts/filter", json=query, headers=login)


def _is_own_report(page: Path, flow_run_id: UUID, published: datetime) -> bool:
    """Return whether this file is the report that the flow run wrote. No other file is served."""
    if page.suffix != ".html" or not page.is_file():
        return False
    if page.parent.name == SERVED_REPORTS:
        return page.stem == str(flow_run_id)
    # Flow runs of earlier releases link to the folder's own page, until something replaces it.
    records = (RunFolder(page.parent).record_file, CampaignFolder(page.parent).record_file)
    return any(map(Path.is_file, records)) and page.stat().st_mtime <= published.timestamp()
