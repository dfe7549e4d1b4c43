"""DICOMweb: QIDO-RS, WADO-RS and STOW-RS, over one connection."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from bical.errors import BicalError
from bical.pacs.protocol import (
    MOST_ROWS,
    Address,
    StudyError,
    UnreachableError,
    tls_context,
    tls_files,
)

log = logging.getLogger(__name__)

_BUSY = (408, 429, 502, 503, 504)
_TOO_LARGE = 413
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Session(requests.Session):
    """Follows no redirect, and turns each failure into a message that holds no URL or reply."""

    def __init__(self, address: Address) -> None:
        super().__init__()
        self.address, self.status, self.warning = address, 0, ""
        self.headers["Accept"] = "application/dicom+json"

    def get_redirect_target(self, resp: requests.Response) -> None:
        return None

    def request(self, method: str, url: str, **options: Any) -> Any:  # type: ignore[override]
        pacs, (authorities, own) = self.address, tls_files()
        options["headers"].pop("Host", None)  # dicomweb-client leaves the port out of it.
        # Debian's Orthanc decodes no escape in a query, and these three marks need none.
        url = re.sub("%2A|%2F|%3F", lambda escape: unquote(escape[0]), url)
        self.status = 0
        try:
            response = super().request(method, url, verify=authorities or True, cert=own, **options)
        except requests.exceptions.SSLError:
            raise UnreachableError(
                f"{pacs} could not be verified by TLS. Check its name and port, and that "
                "BICAL_PACS_CA holds its certificate's authority."
            ) from None
        except requests.RequestException as error:
            if isinstance(error, requests.Timeout) or "timed out" in str(error):
                raise pacs.silent() from None
            raise UnreachableError(f"{pacs} cannot be reached. Check host and port.") from None
        self.status, self.warning = response.status_code, response.headers.get("Warning", "")
        if self.status == requests.codes.unauthorized:
            raise BicalError(
                f"{pacs} did not accept the login. Check BICAL_PACS_USER and BICAL_PACS_PASSWORD, "
                "or BICAL_PACS_TOKEN."
            )
        if self.status in _BUSY:
            raise UnreachableError(f"{pacs} is too busy to answer (HTTP {self.status}).")
        if self.status // 100 == 3:
            raise StudyError(f"{pacs} points to another address. Redirects are not followed.")
        if not response.ok:
            cure = " Check the URL's path, such as /dicom-web." if self.status == 404 else ""
            raise StudyError(f"{pacs} refused a request (HTTP {self.status}).{cure}")
        return response


class WebClient:
    def __init__(self, address: Address) -> None:
        self.address, self._session = address, _Session(address)
        parts, login = urlsplit(address.url), address.login
        if login.get("token"):
            self._session.auth = self._add_token
        elif login.get("user"):
            self._session.auth = (login["user"].encode(), login.get("password", "").encode())  # type: ignore[assignment]
        if parts.scheme == "https":
            tls_context()
        elif self._session.auth and parts.hostname not in _LOOPBACK:
            log.warning("The login is sent unencrypted. Use https:// if the PACS offers it.")
        url = parts.geturl().rstrip("/")
        self._client = DICOMwebClient(url, self._session, timeout=address.timeout)
        self._client.set_http_retry_params(retry=False)

    def find(self, level: str, query: Mapping[str, str]) -> tuple[list[Dataset], bool]:
        filters = {name: value for name, value in query.items() if value}
        if number := filters.get("AccessionNumber"):  # A wildcard stands for what needs an escape.
            filters["AccessionNumber"] = re.sub(r"[^A-Za-z0-9_./*-]", "?", number)
        search: Any = self._client.search_for_studies
        parents = []
        if level != "STUDY":
            search, parents = self._client.search_for_series, [filters.pop("StudyInstanceUID")]
        if level == "IMAGE":
            search = self._client.search_for_instances
            parents.append(filters.pop("SeriesInstanceUID"))
        options = {"fields": list(query), "search_filters": filters, "limit": MOST_ROWS}
        rows: list[Any] = []
        while True:
            try:
                page = search(*parents, offset=len(rows) or None, **options)
            except StudyError:
                if self._session.status != _TOO_LARGE:
                    raise
                return [], True
            repeated = not page or page[0] in rows
            rows += [] if repeated else page
            # The standard's sign of a cut answer is a warning about "additional results".
            cut = "additional results" in self._session.warning.lower() or len(rows) >= MOST_ROWS
            if not cut or repeated or len(rows) >= MOST_ROWS:
                cut = cut or bool(repeated and rows)
                return [Dataset.from_json(row) for row in rows], cut

    def fetch(self, study: str, series: str, instance: str) -> Dataset:
        return self._client.retrieve_instance(study, series, instance)

    def store(self, instance: Dataset) -> None:
        try:
            receipt = self._client.store_instances([instance])
        except StudyError:
            if self._session.status == requests.codes.conflict and self._holds(instance):
                return
            raise
        if receipt.get("FailedSOPSequence") or not receipt.get("ReferencedSOPSequence"):
            raise StudyError(f"{self.address} did not confirm that it was stored.")

    def close(self, politely: bool) -> None:
        self._session.close()

    def _holds(self, instance: Dataset) -> bool:
        """Some servers call it a conflict when they are sent a file that they have."""
        keys = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
        with suppress(StudyError):
            return bool(self.find("IMAGE", {key: instance[key].value for key in keys})[0])
        return False

    def _add_token(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.address.login['token'].strip()}"
        return request
