"""Where the reading room listens, and the names by which a browser may call it."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from bical.errors import BicalError
from flows.runtime.listening import is_loopback, take_port

log = logging.getLogger("bical")

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Site:
    origin: str
    """The scheme, host and port of the links, as a browser spells them."""

    def link(self, token: str) -> str:
        return f"{self.origin}/link/{token}"

    @property
    def is_secure(self) -> bool:
        return self.origin.startswith("https:")

    def answers_to(self, host: str) -> bool:
        """Whether a Host header is ours. Another site's name can be made to lead here too."""
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            return False
        return name in (*_LOOPBACK_NAMES, urlsplit(self.origin).hostname)

    def sent(self, origin: str, host: str) -> bool:
        """Whether a request with these headers came from one of our own pages."""
        is_direct = origin == f"http://{host}" and urlsplit(origin).hostname in _LOOPBACK_NAMES
        return origin == self.origin or is_direct


def check_site(host: str, url: str) -> None:
    is_encrypted = bool(url) and _origin(url).startswith("https:")
    if is_loopback(host):
        return
    if not url:
        raise BicalError(
            f"With --host {host}, give --url too: the address that readers will open, such as "
            "https://reading.example.org."
        )
    if not is_encrypted:
        log.warning("Links, images and reports will cross the network unencrypted. Use TLS.")


@contextmanager
def listen(host: str, port: int, url: str) -> Iterator[tuple[socket.socket, Site]]:
    with take_port(host, port) as listener:
        # Otherwise each small response can wait 40 ms for the browser to acknowledge its header.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        own = f"http://{_bracketed(host)}:{listener.getsockname()[1]}"
        yield listener, Site(_origin(url or own))


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        has_more = parts.path.strip("/") or parts.query or parts.fragment or parts.username
        if parts.scheme in _USUAL_PORTS and parts.hostname and not has_more:
            port = "" if parts.port in (None, _USUAL_PORTS[parts.scheme]) else f":{parts.port}"
            return f"{parts.scheme}://{_bracketed(parts.hostname)}{port}"
    except ValueError:
        pass
    raise BicalError(f"--url {url} must be like https://reading.example.org, with no path.")


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
