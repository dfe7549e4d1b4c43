"""A connection to a PACS, by either protocol, that makes one request at a time and never hangs."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from pydicom import Dataset

from bical.errors import BicalError
from bical.pacs.protocol import Address, Client, StudyError, UnreachableError

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
# These two are multiples of the timeout.
_RETRY_FOR = 3
_LONGEST_REQUEST = 10


class Pacs:
    """A `StudyError` concerns one request. Any other `BicalError` means that no more will work."""

    def __init__(self, address: Address, client: Client, probe: Callable[[], object]) -> None:
        self.address, self._client, self._probe = address, client, probe

    def find(self, level: str, query: Mapping[str, str]) -> tuple[list[Dataset], bool]:
        return self._retry(lambda: self._client.find(level, query))

    def fetch(self, study: str, series: str, instance: str) -> Dataset:
        file = self._retry(lambda: self._client.fetch(study, series, instance))
        given = file and (file.get("StudyInstanceUID"), file.get("SOPInstanceUID"))
        if file is None or given != (study, instance):
            raise StudyError(f"{self.address} sent another file than was asked for.")
        return file

    def store(self, instance: Dataset) -> None:
        self._retry(lambda: self._client.store(instance))

    def check(self, cure: str = "") -> None:
        """Try the server once, so that a wrong address is told quickly."""
        try:
            self._once(self._probe, 2 * self.address.timeout)
        except StudyError as error:
            raise BicalError(f"{error} {cure}".strip()) from None

    def _retry(self, request: Callable[[], T]) -> T:
        timeout, waits = self.address.timeout, list(RETRY_SECONDS)
        deadline = time.monotonic() + _RETRY_FOR * timeout
        while True:
            try:
                return self._once(request, _LONGEST_REQUEST * timeout)
            except UnreachableError:
                if not waits or time.monotonic() + waits[0] > deadline:
                    self.check("To go on from here, run the same command again.")
                    raise
            log.info("The PACS is not answering. Trying again in %g s.", waits[0])
            time.sleep(waits.pop(0))

    def _once(self, request: Callable[[], T], seconds: float) -> T:
        """The libraries time each read, so a server that trickles needs a limit on the whole."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(request())
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            return result.result(seconds)
        except Exception as error:
            self._client.close(politely=False)
            if isinstance(error, BicalError):
                raise
            if isinstance(error, TimeoutError):
                raise self.address.silent() from None
            # The libraries' own messages can quote a reply or a header.
            raise StudyError(
                f"{self.address} gave an answer that cannot be read ({type(error).__name__})."
            ) from None


@contextmanager
def connect(address: Address, sending: bool = False) -> Iterator[Pacs]:
    """Check that the server answers and lets us in: to search, or else for `sending`."""
    try:
        from bical.pacs.dimse import DimseClient
        from bical.pacs.web import WebClient
    except ModuleNotFoundError as error:
        raise BicalError(
            f"Talking to a PACS needs {error.name}. Install bical with the extra `pacs`."
        ) from None
    for name in ("pynetdicom", "dicomweb_client", "retrying"):  # They log replies and tracebacks.
        logging.getLogger(name).handlers = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    client = WebClient(address) if address.is_web else DimseClient(address, sending)

    def probe() -> None:
        if sending and isinstance(client, DimseClient):
            client.connect()
            return
        try:
            if client.find("STUDY", {"StudyInstanceUID": "2.25.0"}) == ([], True):
                raise StudyError(f"{address} refuses even the smallest search.")
        except StudyError as error:
            if isinstance(error, UnreachableError) or not sending:  # It may take files only.
                raise

    pacs, finished = Pacs(address, client, probe), False
    try:
        # pydicom's warnings about odd values quote them, and they can be names.
        with warnings.catch_warnings(action="ignore"):
            pacs.check()
            yield pacs
        finished = True
    finally:
        client.close(politely=finished)
