import hashlib
import random
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bical.data.datasets import fetch, iu_xray
from bical.data.settings import DataSettings
from bical.errors import BicalError
from tests.data.datasets.iu_files import IMAGES, REPORTS, tgz

PNG = "NLMCXR_png.tgz"
FILES = {
    "NLMCXR_reports.tgz": tgz(REPORTS),
    PNG: tgz(IMAGES | {"Thumbs.db": random.Random(0).randbytes(50_000)}),
}
XML_ARCHIVE, PNG_ARCHIVE = (
    fetch.Archive(name, len(content), hashlib.sha256(content).hexdigest())
    for name, content in FILES.items()
)


class Handler(BaseHTTPRequestHandler):
    """Serves FILES. Each request for the images meets the next of the server's `faults`."""

    def do_GET(self):
        name = self.path.lstrip("/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((name, start))
        fault = self.server.faults.pop(0) if name == PNG and self.server.faults else None
        whole = FILES[name]
        status, body, headers = (206 if start else 200), whole[start:], {}
        if isinstance(fault, int):
            status, body = fault, b""
        elif fault in ("page", "disguised page"):
            status, body = 200, b"<html>Try later</html>"
            headers = {"Content-Type": "text/html"} if fault == "page" else {}
        elif fault == "no ranges":
            status, body = 200, whole
        elif fault == "wrong range":
            start, body = 0, whole
        elif fault == "changed":
            body = body[:100] + bytes(8) + body[108:]
        elif fault == "longer":
            body += b"more"
        if status == 206:
            headers["Content-Range"] = f"bytes {start}-{len(whole) - 1}/{len(whole)}"
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[:8000] if fault == "drop" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def get(server, folder, *faults, images=PNG_ARCHIVE):
    server.faults = list(faults)
    source = f"http://127.0.0.1:{server.server_port}"
    return fetch.fetch_iu_xray(folder, source=source, reports=XML_ARCHIVE, images=images, pause=0)


def starts(server):
    return [start for name, start in server.requests if name == PNG]


def test_the_result_is_a_data_set_and_is_fetched_once(server, tmp_path):
    folder = get(server, tmp_path / "new" / "iu")
    assert len(iu_xray.read(folder, DataSettings()).images) == 3
    (folder / PNG).unlink()
    get(server, folder)
    assert server.requests == [(name, 0) for name in FILES]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        (["drop"] * 6, [0, 8000, 16000, 24000, 32000, 40000, 48000]),
        ([503, 429], [0, 0, 0]),
        (["drop", "no ranges"], [0, 8000]),
        (["drop", "wrong range"], [0, 8000, 8000]),
        (["drop", "page", "disguised page"], [0, 8000, 8000, 8000]),
    ],
)
def test_passing_faults_are_got_past(server, tmp_path, faults, expected):
    get(server, tmp_path, *faults)
    assert starts(server) == expected
    assert (tmp_path / PNG).read_bytes() == FILES[PNG]


def test_a_later_call_resumes(server, tmp_path):
    with pytest.raises(BicalError, match=r"503.*again later"):
        get(server, tmp_path, "drop", *[503] * 9)
    server.requests.clear()
    get(server, tmp_path)
    assert server.requests == [(PNG, 8000)]
    assert (tmp_path / PNG).read_bytes() == FILES[PNG]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("page", "web page instead"),
        ("disguised page", "web page instead"),
        (404, "404 Not Found"),
        ("changed", "wrong SHA-256"),
        ("longer", "larger than"),
    ],
)
def test_a_wrong_file_is_not_kept(server, tmp_path, fault, message):
    with pytest.raises(BicalError, match=message):
        get(server, tmp_path, *[fault] * 9)
    assert not (tmp_path / PNG).exists()
    assert not (tmp_path / "NLMCXR_png").exists()
    assert (get(server, tmp_path) / PNG).read_bytes() == FILES[PNG]


def test_without_a_digest_damage_is_caught_on_unpacking(server, tmp_path):
    with pytest.raises(BicalError, match="damaged"):
        get(server, tmp_path, "changed", images=replace(PNG_ARCHIVE, sha256=None))
    assert not (tmp_path / "NLMCXR_png").exists()


def test_the_users_own_file_is_never_overwritten(server, tmp_path):
    (tmp_path / PNG).write_bytes(b"mine")
    with pytest.raises(BicalError, match="has 4 bytes instead"):
        get(server, tmp_path)
    assert (tmp_path / PNG).read_bytes() == b"mine"


def test_too_little_room_is_refused_before_downloading(server, tmp_path):
    with pytest.raises(BicalError, match="Make room"):
        get(server, tmp_path, images=replace(PNG_ARCHIVE, size=2**62))
    assert starts(server) == []


def test_a_file_in_place_of_the_folder(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BicalError, match="cannot be written"):
        get(server, tmp_path / "file")


def test_the_real_reports_match_the_built_in_digest(real_data):
    content = (real_data / "iu_xray/openi" / fetch.REPORTS.name).read_bytes()
    assert len(content) == fetch.REPORTS.size
    assert hashlib.sha256(content).hexdigest() == fetch.REPORTS.sha256
