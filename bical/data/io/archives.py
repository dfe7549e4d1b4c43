"""Read and unpack tar archives that came from elsewhere, within limits."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bical.compute.files import atomic
from bical.compute.progress import track
from bical.errors import BicalError

# IU X-Ray's images are 7,470 files and 1.4 GB.
MAX_MEMBERS = 100_000
MAX_BYTES = 8 * 2**30
_AGAIN = "Delete it and download it again."


def unpack(archive: Path, folder: Path) -> None:
    """Unpack the gzipped tar file `archive` as the new `folder`, whole or not at all."""
    with atomic(folder) as partial, _opened(archive) as tar:
        partial.mkdir()
        for member in track(_files(tar, archive), f"Unpacking {archive.name}"):
            tar.extract(member, partial, filter="data")


def contents(source: Path, suffix: str, max_bytes: int) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each such file in an archive, or in its unpacked folder."""
    if source.is_dir():
        for path in source.glob(f"[!.]*{suffix}"):
            yield path.name, read_within(path.open("rb"), path.name, max_bytes)
        return
    with _opened(source) as tar:
        for member in _files(tar, source):
            name = Path(member.name).name
            if name.endswith(suffix) and name[0] != "." and (file := tar.extractfile(member)):
                yield name, read_within(file, name, max_bytes)


def read_within(file: IO[bytes], name: str, max_bytes: int) -> bytes:
    """Read and close the file of a report, but refuse one that is too large."""
    with file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise BicalError(f"A report is over the limit of {max_bytes:,} bytes. {_AGAIN}", name)
    return content


@contextmanager
def _opened(archive: Path) -> Iterator[tarfile.TarFile]:
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            yield tar
            # gzip's checksum comes after tar's padding, and is checked only when it is reached.
            stream.read(2**24)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        fault = "is cut off, damaged or not an archive"
        if isinstance(error, tarfile.FilterError):
            fault = "holds a file that would land outside its folder"
        raise BicalError(f"{archive.name} {fault}. {_AGAIN}", str(error)) from error


def _files(tar: tarfile.TarFile, archive: Path) -> Iterator[tarfile.TarInfo]:
    size = 0
    for count, member in enumerate(tar, start=1):
        size += member.size
        if count > MAX_MEMBERS or size > MAX_BYTES:
            raise BicalError(
                f"{archive.name} holds more than {MAX_MEMBERS:,} files or {MAX_BYTES:,} bytes, "
                f"far more than the data set. {_AGAIN}"
            )
        if member.isfile():
            yield member
        elif not member.isdir():
            raise BicalError(f"{archive.name} holds a link or a device. {_AGAIN}", member.name)
