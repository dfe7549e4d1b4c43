"""Download IU X-Ray from Open-i.

The server drops connections and sometimes sends a web page in place of the 1.4 GB archive. pooch
cannot resume a download, so this module does that itself.
"""

import hashlib
import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from tqdm.auto import tqdm

from bical.compute.files import locked
from bical.data.datasets.iu_xray import IMAGES_ARCHIVE, IMAGES_FOLDER, REPORTS_ARCHIVE
from bical.data.io.archives import unpack
from bical.errors import BicalError, writing

log = logging.getLogger(__name__)

OPEN_I = "https://openi.nlm.nih.gov/imgs/collections/"
_GZIP = b"\x1f\x8b"
_ATTEMPTS = 4  # in a row that bring no new bytes
_IN_BYTES: dict[str, Any] = {"unit": "B", "unit_scale": True, "leave": False, "disable": None}


@dataclass(frozen=True)
class Archive:
    name: str
    size: int
    sha256: str | None = None


REPORTS = Archive(
    REPORTS_ARCHIVE, 1_112_632, "8fb6de7eec73d8c3665067ad4bb003ccd57f971ae316d2642e1627ac7268667a"
)
IMAGES = Archive(IMAGES_ARCHIVE, 1_360_814_128)


class _Unavailable(Exception):
    """A failure that another attempt may get past."""


def fetch_iu_xray(
    folder: Path,
    *,
    source: str = OPEN_I,
    reports: Archive = REPORTS,
    images: Archive = IMAGES,
    pause: float = 2.0,
) -> Path:
    """Download both archives from the address `source` into `folder`, and unpack the images.

    A second call goes on from where the first stopped. `pause` is the first wait between attempts,
    in seconds.
    """
    with (
        writing(folder),
        locked(folder / ".fetch.lock", "this download"),
        # Ranges count the bytes of the file itself, so it must not be compressed again.
        httpx.Client(
            headers={"Accept-Encoding": "identity"}, follow_redirects=True, timeout=60
        ) as client,
    ):
        _download(client, source, reports, folder, pause)
        if (folder / IMAGES_FOLDER).is_dir():
            log.info("%s is already there. Remove it to fetch it again.", IMAGES_FOLDER)
        else:
            _download(client, source, images, folder, pause)
            _check_space(folder, images.size)
            unpack(folder / images.name, folder / IMAGES_FOLDER)
    return folder


def _download(
    client: httpx.Client, source: str, archive: Archive, folder: Path, pause: float
) -> None:
    target = folder / archive.name
    if target.exists():
        if fault := _fault(target, archive):
            raise BicalError(f"The {archive.name} already in {folder} {fault}. Move or delete it.")
        return
    url = f"{source.rstrip('/')}/{archive.name}"
    part = folder / f"{archive.name}.part"
    part.touch()
    furthest, failures = part.stat().st_size, 0
    _check_space(folder, archive.size - furthest)
    while part.stat().st_size < archive.size:
        try:
            _continue(client, url, archive, part)
        except (httpx.HTTPError, _Unavailable) as error:
            failures = 0 if part.stat().st_size > furthest else failures + 1
            furthest = max(furthest, part.stat().st_size)
            if failures == _ATTEMPTS:
                raise BicalError(
                    f"Could not download {url}: {error}. Run the command again later to go on "
                    f"from here, or save the file in {folder} with a browser."
                ) from error
            log.warning("Trying %s again: %s", archive.name, error)
            time.sleep(pause * 2 ** max(failures - 1, 0))
    if fault := _fault(part, archive):
        part.unlink()
        raise BicalError(f"The download of {archive.name} {fault} and was removed. Try again.")
    part.replace(target)


def _continue(client: httpx.Client, url: str, archive: Archive, part: Path) -> None:
    """Add the rest of the file to `part`, or start again if the server cannot resume."""
    start = part.stat().st_size
    with client.stream("GET", url, headers={"Range": f"bytes={start}-"} if start else {}) as reply:
        start = _first_byte(reply, archive, start)
        bar = tqdm(desc=archive.name, initial=start, total=archive.size, **_IN_BYTES)
        with part.open("r+b") as file, bar:
            file.seek(start)
            for chunk in reply.iter_raw():
                if file.tell() == 0:
                    if not _GZIP.startswith(chunk[:2]):
                        raise _Unavailable("the server sent a web page instead of the archive")
                    file.truncate()
                if file.tell() + len(chunk) > archive.size:
                    file.truncate(0)
                    raise BicalError(f"{url} is larger than the expected {archive.size:,} bytes.")
                bar.update(file.write(chunk))
    if part.stat().st_size < archive.size:
        raise _Unavailable("the download stopped early")


def _first_byte(reply: httpx.Response, archive: Archive, asked: int) -> int:
    """Check that the reply is the archive, and return the offset at which it starts."""
    answer = f"the server answered {reply.status_code} {reply.reason_phrase}"
    if reply.is_server_error or reply.status_code in (408, 429):
        raise _Unavailable(answer)
    if reply.status_code not in (200, 206):
        raise BicalError(f"Could not download {reply.url}: {answer}.")
    if reply.status_code == 200:
        return 0
    extent = reply.headers.get("Content-Range", "")
    if not extent.startswith(f"bytes {asked}-") or not extent.endswith((f"/{archive.size}", "/*")):
        raise _Unavailable("the server sent another part or another file than was asked for")
    return asked


def _fault(file: Path, archive: Archive) -> str | None:
    size = file.stat().st_size
    if size != archive.size:
        return f"has {size:,} bytes instead of {archive.size:,}"
    if archive.sha256:
        with file.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != archive.sha256:
                return "has the wrong SHA-256"
    return None


def _check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise BicalError(
            f"{folder} needs {needed / 1e9:.1f} GB more and has {free / 1e9:.1f} GB free. "
            "Make room, or choose another folder."
        )
