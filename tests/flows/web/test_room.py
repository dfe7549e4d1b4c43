"""The reading room's routes, without a browser. tests/end_to_end has a test with one."""

import io
import json
import re
import threading
import zipfile
from contextlib import nullcontext
from unittest.mock import Mock, patch

import numpy as np
import pydicom
import pytest
from fastapi.testclient import TestClient

from bical.campaign.room import jobs
from bical.campaign.room.people import everyone, opening_links
from bical.campaign.room.state import open_room
from bical.errors import BicalError
from bical.store import CampaignFolder
from flows.web.room import server
from flows.web.room.app import MAX_UPLOAD, create_app
from flows.web.room.site import Site, check_site, listen
from tests.campaign.conftest import hospital  # noqa: F401 (a fixture)
from tests.campaign.room.world import take_picked, with_drafts
from tests.campaign.world import reports
from tests.release.conftest import described, stored, stored_0208c82  # noqa: F401 (fixtures)

ORIGIN = "https://reading.example.org"
REPORT = {"findings": "Clear <script>alert(1)</script>", "impression": "=Normal."}
OPTIONS = {"drafts": "none", "twice_percent": 100, "idle_minutes": 30}


class Browsers:
    """A client for the lead and for the readers a and b, each of which has opened its link."""

    def __init__(self, room):
        self.room, self.app = room, create_app(room, Site(ORIGIN))
        self.tokens = opening_links(room, ["a", "b"], replace=False)
        self.lead, self.a, self.b = (self.open(token) for token in self.tokens.values())

    def open(self, token=None):
        client = TestClient(self.app, ORIGIN, headers={"Origin": ORIGIN})
        client.home = token and client.get(f"/link/{token}").url.path
        return client


@pytest.fixture
def site(hospital):  # noqa: F811
    with open_room(hospital) as room:
        yield Browsers(room)


def next_study(client):
    return f"{client.home}/studies/{client.post(f'{client.home}/next').json()['study']['alias']}"


def every_request(site, prefix=""):
    """Each route's method and address, filled in with reader a and their study."""
    names = {"key": site.a.home.split("/")[-1], "alias": next_study(site.a).split("/")[-1]}
    found = [
        (method.upper(), path.format(place=0, **names))
        for path, methods in site.app.openapi()["paths"].items()
        for method in methods
        if path.startswith(prefix) and not path.startswith("/link/")
    ]
    assert len(found) >= 8
    return found


def statuses(client, requests, **options):
    return {client.request(*request, **options).status_code for request in requests}


def test_nothing_is_served_without_a_link(site):
    requests = [*every_request(site), ("GET", "/static/reader.js"), ("GET", "/link/wrong")]
    assert statuses(site.open(), requests) == {401}
    cookie = f"bical-{site.a.home.split('/')[-1]}={site.tokens['a']}"  # A link is not a cookie.
    assert statuses(site.open(), requests[:3], headers={"Cookie": cookie}) == {401}


def test_a_revoked_link_and_its_cookie_stop_working_until_the_lead_gives_another(site):
    requests, key = every_request(site), site.a.home.split("/")[-1]
    held = next_study(site.a).split("/")[-1]
    assert site.lead.post(f"/lead/readers/{key}/revoke").status_code == 200
    assert statuses(site.a, [*requests, ("GET", f"/link/{site.tokens['a']}")]) == {401}
    assert next_study(site.b).endswith(held)
    assert opening_links(site.room, ["A"], replace=False)["a"] is None

    link = site.lead.post(f"/lead/readers/{key}/link").json()["links"]["a"]
    assert site.open().get(link).status_code == 200 and site.a.get("/").status_code == 401
    assert list(opening_links(site.room, [], replace=True)) == ["lead", "a", "b"]
    assert site.lead.get("/lead").status_code == site.b.get("/").status_code == 401


def test_a_readers_link_opens_only_their_own_work(site):
    assert statuses(site.a, every_request(site, "/lead")) == {403}
    own = every_request(site, "/reader")
    assert statuses(site.b, own) == {403}
    of_a_study = [(how, path.replace(site.a.home, site.b.home)) for how, path in own[3:]]
    assert statuses(site.b, of_a_study, json=REPORT | {"finding": "Edema"}) == {404}
    assert not reports(site.room.folder)


def test_other_sites_and_other_host_names_are_refused(site):
    posts = [request for request in every_request(site, "/lead") if request[0] == "POST"]
    for origin in ("https://other.example.org", "null", "", "http://reading.example.org"):
        assert statuses(site.lead, posts, headers={"Origin": origin}) == {403}
    assert site.lead.get("/lead", headers={"Host": "other.example.org"}).status_code == 421
    with pytest.raises(BicalError, match="give --url too"):
        check_site("0.0.0.0", "")
    with pytest.raises(BicalError, match="with no path"):
        check_site("127.0.0.1", "https://example.org/room")
    with listen("127.0.0.1", 0, "https://Reading.example.org:443/") as (listener, named):
        assert named.origin == ORIGIN
        port = listener.getsockname()[1]
        with pytest.raises(BicalError, match="Cannot listen"), listen("127.0.0.1", port, ""):
            pass


def test_tokens_are_not_stored_and_leave_the_address(site):
    response = site.open().get(f"/link/{site.tokens['a']}", follow_redirects=False)
    cookie = response.headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "Secure", "SameSite=lax"))
    assert response.headers["location"] == site.a.home
    assert response.headers["referrer-policy"] == "no-referrer"
    files = b"".join(path.read_bytes() for path in site.room.folder.room.parent.iterdir())
    secrets = [*site.tokens.values(), *site.a.cookies.values()]
    assert b"CREATE TABLE" in files and not [text for text in secrets if text.encode() in files]


def test_sizes_are_limited_and_bad_values_are_named(site):
    study = next_study(site.a)
    for length, status in ((20_001, 400), (300_000, 413)):
        long = REPORT | {"findings": "x" * length}
        assert site.a.post(f"{study}/sign", json=long).status_code == status
    assert (
        "'seconds'" in site.a.post(f"{study}/save", json=REPORT | {"seconds": -1}).json()["error"]
    )
    assert site.a.post(f"{study}/save", content=iter([b"{}"])).status_code == 411
    too_long = {"Content-Length": str(MAX_UPLOAD + 1)}
    assert "32 MiB" in site.lead.post("/lead/upload", headers=too_long).json()["error"]
    for names, why in {"A": "already", "Lead": "another", "c; C": "same name", ";": "name"}.items():
        assert why in site.lead.post("/lead/readers", data={"names": names}).json()["error"]
    refused = site.lead.post("/lead/options", data=OPTIONS | {"twice_percent": 101})
    assert "0 to 100" in refused.json()["error"] and len(everyone(site.room)) == 3
    added = site.lead.post("/lead/readers", data={"names": "Smith, John"}).json()
    assert list(added["links"]) == ["Smith, John"]


def test_images_are_whole_text_stays_text_and_no_identifier_is_sent(site):
    site.lead.post("/lead/options", data=OPTIONS)
    site.lead.post("/lead/readers", data={"names": '"><script>alert(1)</script>'})
    study = next_study(site.a)
    alias, content = study.split("/")[-1], site.a.get(f"{study}/images/0").content
    start = 4 + int.from_bytes(content[:4], "little")
    pixels = pydicom.dcmread(site.room.ledger().studies.at[site.room.study(alias), "image"])
    assert json.loads(content[4:start])["bytes"] == 2
    levels = np.frombuffer(content[start:], "<u2").reshape(16, 16)
    assert (levels == pixels.pixel_array - pixels.pixel_array.min()).all()

    sent = [site.a.post(f"{study}/sign", json=REPORT), site.a.get(f"{site.a.home}/studies")]
    sent.append(site.b.post(f"{next_study(site.b)}/sign", json=REPORT | {"impression": "Edema."}))
    names = ["", "/studies", "/agreement", "/options", f"/studies/{alias}"]
    pages = [site.a.get(site.a.home), *(site.lead.get(f"/lead{name}") for name in names)]
    assert all(response.status_code == 200 for response in sent + pages)
    assert not [page for page in pages if "<script>alert" in page.text]
    assert "&lt;script&gt;alert" in pages[-1].text and "Edema" in pages[3].text
    assert "Differences to settle</a></dt><dd>1<" in pages[1].text

    archive = zipfile.ZipFile(io.BytesIO(site.lead.get("/lead/labelled.zip").content))
    assert archive.namelist()[-2:] == [
        f"labelled/labelled-files/{alias}.png",
        "labelled/labelled.csv",
    ]
    everything = content + b"".join(r.content for r in sent + pages)
    everything += archive.read("labelled/labelled.csv")
    assert not [s for s in (b"Surname", b"MRN0", b"0077000", b"1.2.826.") if s in everything]
    site.lead.post("/lead/options", data=OPTIONS | {"identifiers": "on"})
    assert "0077000" in site.a.post(f"{study}/open").text


def test_an_image_that_a_second_reader_flags_is_held_back_and_listed(site):
    site.lead.post("/lead/options", data=OPTIONS)
    flagged = site.room.ledger().studies.loc[site.room.study(next_study(site.a).split("/")[-1])]
    site.a.post(f"{next_study(site.a)}/sign", json=REPORT)
    site.b.post(
        f"{next_study(site.b)}/sign", json=REPORT | {"unusable": "Shows who the patient is"}
    )
    site.a.post(f"{next_study(site.a)}/sign", json=REPORT)
    names = zipfile.ZipFile(io.BytesIO(site.lead.get("/lead/labelled.zip").content)).namelist()
    [image] = [name for name in names if name.endswith(".png")]
    assert flagged["alias"] not in image
    assert flagged["code"] in site.lead.get("/lead").text.partition("are held back")[2]


def test_a_reader_gets_no_number_for_a_finding_that_was_not_assessed(site):
    with with_drafts(site.room):
        take_picked(site.room, "a")
    draft = site.a.post(f"{site.a.home}/next").json()["draft"]
    assert draft["not_assessed"] == ["Pneumothorax"]
    assert re.findall(r"(\w+) <?\d+%", json.dumps(draft)) == ["Cardiomegaly", "Effusion"]


def test_the_report_leads_back_and_says_when_it_is_out_of_date(site):
    while jobs.work_once(site.room, None):
        pass
    page = site.lead.get("/lead/report").text
    assert 'href="/lead"' in page and "</html>" in page and "out of date" not in page
    site.a.post(f"{next_study(site.a)}/sign", json=REPORT)
    assert "out of date" in site.lead.get("/lead/report").text


def test_a_full_disk_and_a_damaged_database_get_plain_messages(site):
    study, long = next_study(site.a), REPORT | {"findings": "Clear. " * 2000, "edit": 1}
    site.room.database.run("PRAGMA max_page_count = 1")  # It can grow no further.
    refused = site.a.post(f"{study}/save", json=long)
    assert refused.status_code == 503 and "the disk is full" in refused.json()["error"]
    with patch("zipfile.ZipFile", side_effect=OSError(28, "No space left on device")):
        site.a.post(f"{study}/sign", json=REPORT)
        assert "The disk is full" in site.lead.get("/lead/labelled.zip").json()["error"]
    site.room.folder.room.write_bytes(b"x" * site.room.folder.room.stat().st_size)
    refused = site.lead.get("/lead", headers={"Accept": "text/html"})
    assert refused.status_code == 503 and "room.sqlite is damaged" in refused.text


def test_the_worker_is_started_again_although_its_end_cannot_be_recorded(site):
    stop, shown = threading.Event(), []

    def wait(seconds):
        shown.append(site.lead.get("/lead").text)
        if len(shown) == 2:
            stop.set()

    with (
        patch.object(
            server, "start_function", return_value=nullcontext(Mock(returncode=2))
        ) as start,
        patch.object(jobs, "record_interruption", side_effect=BicalError("The disk is full.")),
        patch.object(stop, "wait", wait),
    ):
        server._keep_worker(site.room, [], stop)
    assert start.call_count == 2 and "has stopped. The disk is full." in shown[0]


def test_the_lead_uploads_a_sheet(site):
    first, second = site.room.ledger().studies["code"][:2]
    text = f"Batch 1;\r\nID;Report\r\n{first};Cœur normal.\r\n{second};N/A\r\nnobody;Clear.\r\n"

    def upload(**values):
        files = {"file": ("../C:\\sheets\\lot 1.csv", text.encode("cp1252"))}
        return site.lead.post("/lead/upload", data=values, files=files).json()

    assert upload()["error"].startswith("lot 1.csv is not utf-8")
    assert "'nobody' is unknown" in upload(encoding="cp1252")["details"]
    taken = upload(encoding="cp1252", skip="on", reader="Reader A")
    assert taken["message"].startswith("Submission 1: new reports 1, not taken 1, held back 1")
    assert list(reports(site.room.folder).values()) == ["Cœur normal."]
    assert "Reader A" in site.lead.get("/lead").text


def test_a_released_campaign_opens(stored):  # noqa: F811
    folder = CampaignFolder.open(stored / "campaign-small")
    before = len(reports(folder))
    with open_room(folder) as room:
        site = Browsers(room)
        study = next_study(site.a)
        assert site.a.get(f"{study}/images/0").status_code == 200
        assert site.a.post(f"{study}/sign", json=REPORT).json()["signed"] == 1
        assert site.lead.get("/lead").status_code == 200
    assert len(reports(folder)) == before + 1
    assert json.loads(folder.record_file.read_text())["format_version"] >= 2


def test_a_released_room_keeps_its_links_and_typing(stored_0208c82):  # noqa: F811
    was = described("0208c82")["room"]
    with open_room(CampaignFolder.open(stored_0208c82 / "campaign-composed")) as room:
        site = Browsers(room)
        earlier = site.open(was["links"]["reader-2"])
        screen = earlier.post(f"{earlier.home}/next").json()
        assert (screen["signed"], screen["form"]["text"]["findings"]) == (1, was["unsigned"])
        assert room.folder.room_drafts.exists() and not take_picked(room, "a").form.draft
