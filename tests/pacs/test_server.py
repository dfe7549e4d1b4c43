"""Wrong addresses, and servers that misbehave."""

import os
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from bical.errors import BicalError
from bical.pacs.protocol import Address
from bical.pacs.server import connect
from tests.pacs.world import PASSWORD, Orthanc, free_port, instance

pytest.importorskip("pynetdicom")
WEB, DICOM = "http://127.0.0.1:{}/dicom-web", "dicom://ORTHANC@127.0.0.1:{}"


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as server:
        yield server


def refusal(url, sending=False, **options):
    started = time.monotonic()
    with pytest.raises(BicalError) as caught, connect(Address(url, **options), sending):
        pass
    assert time.monotonic() - started < 15 and PASSWORD not in str(caught.value)
    return str(caught.value)


@contextmanager
def answering(start, forever=b"", tls=None):
    """Yield the port of a server that sends `start`, and then `forever` again and again."""

    def secure(connection):
        return tls.wrap_socket(connection, server_side=True) if tls else connection

    def serve():
        with suppress(OSError), secure(listener.accept()[0]) as connection:
            connection.recv(2**16)
            connection.sendall(start)
            while not done.wait(0.05):
                connection.sendall(forever)

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        done.set()


@pytest.mark.parametrize("sending", [False, True])
def test_a_wrong_title_port_or_password_is_told_plainly(orthanc, sending):
    assert "AE title (WRONG)" in refusal(orthanc.dicom.replace("ORTHANC", "WRONG"), sending)
    assert "allows ours (WRONG" in refusal(orthanc.dicom, sending, own_title="WRONG")
    wrong = {"user": "reader", "password": PASSWORD + "!"}
    assert "did not accept the login" in refusal(orthanc.web, sending, login=wrong)
    for form in (WEB, DICOM):
        assert "Check host and port" in refusal(form.format(free_port()), sending)
    assert "port" in refusal(WEB.format(orthanc.port), sending, timeout=3)


def test_a_wrong_path_is_told_plainly(orthanc):
    assert "Check the URL's path" in refusal(orthanc.web + "s")


@pytest.mark.parametrize("protocol", ["web", "dicom"])
def test_a_server_that_hangs_is_given_up(orthanc, protocol):
    url = getattr(orthanc, protocol)
    with connect(Address(url, timeout=1)) as pacs:
        orthanc.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, orthanc.process.pid, os.WSTOPPED)
        try:
            with pytest.raises(BicalError, match=r"did not answer in time.*same command again"):
                pacs.find("STUDY", {"StudyDate": "20240131"})
            assert "did not answer in time" in refusal(url, timeout=0.5)
        finally:
            orthanc.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("form", "start"), [(WEB, b"HTTP/1.1 200 OK\r\n\r\n"), (DICOM, b"\x02\0\0\0\xff\xff")]
)
def test_a_server_that_trickles_is_given_up(form, start):
    with answering(start, b" ") as port:
        assert "did not answer in time" in refusal(form.format(port), timeout=0.5)


def test_a_redirect_is_not_followed(orthanc):
    moved = f"HTTP/1.1 302 Found\r\nLocation: {orthanc.web}/studies\r\nContent-Length: 0\r\n\r\n"
    with answering(moved.encode()) as port:
        assert "Redirects are not followed" in refusal(WEB.format(port))


def test_a_login_page_is_not_taken_for_a_pacs():
    with answering(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>") as port:
        assert "cannot be read" in refusal(WEB.format(port))


@pytest.fixture
def pem(tmp_path):
    make = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -keyout - -out - -addext"
    made = subprocess.check_output([*make.split(), "subjectAltName=IP:127.0.0.1"])
    (tmp_path / "own.pem").write_bytes(made)
    return str(tmp_path / "own.pem")


def test_tls_is_verified_over_dicom(tmp_path, pem, monkeypatch):
    files = ("DicomTlsCertificate", "DicomTlsPrivateKey", "DicomTlsTrustedCertificates")
    with Orthanc(tmp_path, DicomTlsEnabled=True, **dict.fromkeys(files, pem)) as orthanc:
        url = orthanc.dicom.replace("dicom:", "dicoms:")
        orthanc.add(instance(1))
        monkeypatch.setenv("BICAL_PACS_CERT", pem)
        assert "BICAL_PACS_CA" in refusal(url)
        monkeypatch.setenv("BICAL_PACS_CA", pem)
        with connect(Address(url)) as pacs:
            assert pacs.fetch("2.25.1", "2.25.1.1", "2.25.1.1.1").PatientID == "MRN00001"
        assert "BICAL_PACS_CA" in refusal(url.replace("127.0.0.1", "localhost"))


def test_tls_is_verified_over_dicomweb(pem, monkeypatch):
    """Debian's Orthanc crashes on HTTPS, so a plain socket stands in for it."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    url, nothing = WEB.replace("http:", "https:"), b"HTTP/1.1 204 No Content\r\n\r\n"
    with answering(nothing, tls=tls) as port:
        assert "could not be verified by TLS" in refusal(url.format(port))
    monkeypatch.setenv("BICAL_PACS_CA", pem)
    with answering(nothing, tls=tls) as port, connect(Address(url.format(port))):
        pass


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"https://reader:{PASSWORD}@127.0.0.1/dicom-web", "Take the user and password out"),
        (f"https://127.0.0.1/dicom-web?token={PASSWORD}", "Give the PACS as"),
        ("127.0.0.1:104", "Give the PACS as"),
        ("dicom://ORTHANC@127.0.0.1", "Give the PACS as"),
        ("dicom://ORTHANC@127.0.0.1:port", "Give the PACS as"),
        ("dicom://127.0.0.1:104", "An AE title is"),
    ],
)
def test_a_malformed_address_is_refused_without_being_quoted(url, words):
    with pytest.raises(BicalError, match=words) as caught:
        Address(url)
    assert PASSWORD not in str(caught.value)
