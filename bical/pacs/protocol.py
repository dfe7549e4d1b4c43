"""What the two protocols share: a server's address, the requests, and how they fail."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import unquote, urlsplit

from pydicom import Dataset

from bical.errors import BicalError

MOST_ROWS = 1000
"""No more of a search's results are read. A longer answer counts as cut short."""

_TITLE = re.compile(r"[ -\[\]-~]{1,16}")


class StudyError(BicalError):
    """One request was refused or answered wrongly. Others may still work."""


class UnreachableError(StudyError):
    """The server is away, busy or silent, so the request is worth repeating."""


class Client(Protocol):
    def find(self, level: str, query: Mapping[str, str]) -> tuple[list[Dataset], bool]:
        """Search at the level STUDY, SERIES or IMAGE. A blank value asks for that attribute.

        Also return whether the server admits to having cut its answer short.
        """

    def fetch(self, study: str, series: str, instance: str) -> Dataset | None: ...

    def store(self, instance: Dataset) -> None: ...

    def close(self, politely: bool) -> None:
        """Drop the connection. The next request opens another."""


def _from_environment() -> dict[str, str]:
    names = ("user", "password", "token")
    return {name: os.environ.get(f"BICAL_PACS_{name.upper()}", "") for name in names}


@dataclass(frozen=True)
class Address:
    url: str
    own_title: str = "BICAL"
    move_port: int | None = None
    """Where this machine listens for C-MOVE. Without it, files come by C-GET."""
    timeout: float = 20
    """The seconds for which the server may be silent."""
    login: Mapping[str, str] = field(default_factory=_from_environment, repr=False)
    """A `user` and a `password`, or a `token`, for DICOMweb."""

    def __post_init__(self) -> None:
        # No message quotes the address, as a wrong one may hold a password.
        try:
            parts = urlsplit(self.url)
            valid = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment)
        except ValueError:
            valid = False
        if valid and (parts.password is not None or (self.is_web and parts.username)):
            raise BicalError(
                "Take the user and password out of the address. Set BICAL_PACS_USER and "
                "BICAL_PACS_PASSWORD instead."
            )
        if not (valid and (self.is_web or (parts.scheme in ("dicom", "dicoms") and parts.port))):
            raise BicalError(
                "Give the PACS as a DICOMweb URL, such as https://host/dicom-web, or as "
                "dicom://TITLE@host:port (dicoms:// for TLS)."
            )
        titles = () if self.is_web else (self.title, self.own_title)
        if not all(_TITLE.fullmatch(title.strip()) for title in titles):
            raise BicalError(
                "An AE title is 1 to 16 ASCII characters, with no backslash. The PACS's own goes "
                "in its address: dicom://TITLE@host:port."
            )
        if self.move_port and parts.scheme != "dicom":
            raise BicalError("A port for C-MOVE goes only with a dicom:// address.")

    @property
    def is_web(self) -> bool:
        return urlsplit(self.url).scheme in ("http", "https")

    @property
    def title(self) -> str:
        return unquote(urlsplit(self.url).username or "")

    def __str__(self) -> str:
        return f"The PACS at {urlsplit(self.url).netloc.rpartition('@')[2]}"

    def silent(self) -> UnreachableError:
        return UnreachableError(
            f"{self} did not answer in time (the timeout is {self.timeout:g} seconds)."
        )


def tls_files() -> tuple[str | None, str | None]:
    """Return the PEM files of the authorities to trust, and of our own certificate and key."""
    return os.environ.get("BICAL_PACS_CA") or None, os.environ.get("BICAL_PACS_CERT") or None


def tls_context() -> ssl.SSLContext:
    authorities, own = tls_files()
    try:
        context = ssl.create_default_context(cafile=authorities)
        if own:
            context.load_cert_chain(own, password="")
    except OSError:
        raise BicalError(
            "BICAL_PACS_CA must name a PEM file of certificates, and BICAL_PACS_CERT one with a "
            "certificate and its unencrypted key. One of them cannot be read as that."
        ) from None
    return context
