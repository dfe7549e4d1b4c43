"""The classic DICOM protocol: C-FIND, C-GET, C-MOVE and C-STORE, over one association."""

import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pydicom import Dataset, uid
from pynetdicom import AE, Association, build_context, build_role, evt, sop_class

from bical.errors import BicalError
from bical.pacs.protocol import MOST_ROWS, Address, StudyError, UnreachableError, tls_context
from bical.pacs.reports import REPORT_CLASSES

_FIND = sop_class.StudyRootQueryRetrieveInformationModelFind  # type: ignore[attr-defined]
_GET = sop_class.StudyRootQueryRetrieveInformationModelGet  # type: ignore[attr-defined]
_MOVE = sop_class.StudyRootQueryRetrieveInformationModelMove  # type: ignore[attr-defined]
_IMAGE_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.SecondaryCaptureImageStorage,
)
_PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
_COMPRESSED = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    uid.RLELossless,
)
# A context for each compression lets the server send a file as it holds it.
_STORAGE = [
    *((kind, _PLAIN) for kind in (*_IMAGE_CLASSES, *REPORT_CLASSES)),
    *((kind, [syntax]) for kind in _IMAGE_CLASSES for syntax in _COMPRESSED),
]
_PENDING = (0xFF00, 0xFF01)
_CANCELLED, _OUT_OF_RESOURCES, _UNKNOWN_DESTINATION, _NOT_AUTHORISED = 0xFE00, 0xA700, 0xA801, 0x124
_DUPLICATE = 0x111


class DimseClient:
    def __init__(self, address: Address, sending: bool) -> None:
        self.address, self.sending = address, sending
        self._ae = ae = AE(address.own_title.strip())
        ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = address.timeout
        ae.network_timeout = 3 * address.timeout
        ae.maximum_pdu_size = 2**17
        self._association: Association | None = None
        self._socket: socket.socket | None = None
        self._listener: Any = None
        self._wanted = ""
        self._received: Dataset | None = None

    def find(self, level: str, query: Mapping[str, str]) -> tuple[list[Dataset], bool]:
        rows: list[Dataset] = []
        association, started = self.connect(), time.monotonic()
        for status, row in association.send_c_find(_identifier(level, query), _FIND):
            if (code := self._code(status, started)) in _PENDING:
                if row is None:
                    raise StudyError(f"{self.address} gave an answer that cannot be read.")
                rows.append(row)
                started = time.monotonic()
            if len(rows) >= MOST_ROWS:  # Many servers ignore C-CANCEL.
                self.close(politely=False)
                return rows, True
        # Servers end a cut answer with all kinds of status. With no rows, most are a refusal.
        if code and not rows and code not in (_CANCELLED, _OUT_OF_RESOURCES):
            raise StudyError(f"{self.address} refused a search, with the status 0x{code:04X}.")
        return rows, code != 0

    def fetch(self, study: str, series: str, instance: str) -> Dataset | None:
        keys = {"StudyInstanceUID": study, "SeriesInstanceUID": series, "SOPInstanceUID": instance}
        association, request = self.connect(), _identifier("IMAGE", keys)
        self._wanted, self._received, started = instance, None, time.monotonic()
        if self.address.move_port:
            self._listen(association.requestor.address, self.address.move_port)
            responses = association.send_c_move(request, self._ae.ae_title, _MOVE)
        else:
            responses = association.send_c_get(request, _GET)
        code = [self._code(status, started) for status, _ in responses][-1]
        if self._received is not None:
            return self._received
        if code == _UNKNOWN_DESTINATION:
            raise BicalError(f"{self.address} does not know where to send files. {self._register}")
        cure = f" {self._register}" if self.address.move_port else ""
        raise StudyError(f"{self.address} did not send a file (status 0x{code:04X}).{cure}")

    def store(self, instance: Dataset) -> None:
        association, started = self.connect(), time.monotonic()
        code = self._code(association.send_c_store(instance), started)
        if code not in (0, _DUPLICATE) and code >> 12 != 0xB:  # 0xB... is stored, with a warning.
            raise StudyError(f"{self.address} refused it, with the status 0x{code:04X}.")

    def close(self, politely: bool) -> None:
        association, connection, listener = self._association, self._socket, self._listener
        self._association = self._socket = self._listener = None
        if association and politely:
            association.release()
        if connection:  # pynetdicom's own abort waits for a server that may never answer.
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if listener:
            listener.shutdown()

    def connect(self) -> Association:
        if self._association and self._association.is_established:
            return self._association
        self.close(politely=False)
        parts, started = urlsplit(self.address.url), time.monotonic()
        retrieve = _MOVE if self.address.move_port else _GET
        needed = [uid.EnhancedSRStorage] if self.sending else [_FIND, retrieve]
        storage = _STORAGE if _GET in needed else []
        contexts = [*((kind, _PLAIN) for kind in needed), *storage]
        host, secure = parts.hostname or "", parts.scheme == "dicoms"
        with suppress(OSError):  # The host's name is unknown.
            self._association = self._ae.associate(
                host,
                parts.port or 0,
                [build_context(kind, [*syntaxes]) for kind, syntaxes in contexts],
                self.address.title.strip(),
                max_pdu=self._ae.maximum_pdu_size,
                ext_neg=[build_role(kind, scp_role=True) for kind in dict(storage)],
                tls_args=(tls_context(), host) if secure else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, self._opened), (evt.EVT_C_STORE, self._receive)],
            )
        if not (self._association and self._socket):
            tls = ", and that BICAL_PACS_CA holds its certificate's authority" if secure else ""
            raise UnreachableError(f"{self.address} cannot be reached. Check host and port{tls}.")
        association = self._association
        if association.is_rejected:
            rejection: Any = association.acceptor.primitive
            if rejection.result_source == 3:  # It has too many associations.
                raise UnreachableError(f"{self.address} is too busy to answer.")
            raise BicalError(f"{self.address} rejected the connection. {self._check_titles}")
        if not (association.is_established or association.rejected_contexts):
            raise self._lost(started)
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        if missing := [kind for kind in needed if kind not in accepted]:
            cure = "Give a port for C-MOVE (--move-port)." if missing == [_GET] else ""
            raise BicalError(
                f"{self.address} does not offer {missing[0].name}. {cure or self._check_titles}"
            )
        return association

    @property
    def _check_titles(self) -> str:
        return (
            f"Check its AE title ({self.address.title}) and port, and that it allows ours "
            f"({self._ae.ae_title}; see --ae-title)."
        )

    @property
    def _register(self) -> str:
        return (
            f"For C-MOVE, it must know the AE title {self._ae.ae_title} with this machine's "
            f"address and the port {self.address.move_port}."
        )

    def _code(self, status: Dataset, started: float) -> int:
        if "Status" not in status:
            raise self._lost(started)
        return int(status.Status)

    def _lost(self, started: float) -> UnreachableError:
        if time.monotonic() - started >= self.address.timeout:
            return self.address.silent()
        return UnreachableError(f"{self.address} closed the connection. {self._check_titles}")

    def _opened(self, event: Any) -> None:
        self._socket = connection = event.assoc.dul.socket.socket
        connection.settimeout(self.address.timeout)  # pynetdicom would wait for ever in a message.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _listen(self, host: str, port: int) -> None:
        """Listen only on the interface that faces the PACS."""
        if self._listener:
            return
        for kind, syntaxes in _STORAGE:
            self._ae.add_supported_context(kind, syntaxes)
        try:
            handlers: Any = [(evt.EVT_C_STORE, self._receive)]
            self._listener = self._ae.start_server((host, port), False, evt_handlers=handlers)
        except OSError as error:
            raise BicalError(f"The port {port} cannot be used: {error.strerror}.") from None

    def _receive(self, event: Any) -> int:
        if event.request.AffectedSOPInstanceUID != self._wanted:
            return _NOT_AUTHORISED
        instance = event.dataset
        instance.file_meta = event.file_meta
        self._received = instance
        return 0


def _identifier(level: str, query: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    if not "".join(query.values()).isascii():
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in {"QueryRetrieveLevel": level, **query}.items():
        setattr(identifier, keyword, value)
    return identifier
