"""Stanford's CheXpert labeler (Irvin et al. 2019), run from a checkout or a Docker image."""

import csv
import math
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.cache import Memo, digest, file_digests
from bical.compute.processes import start_program
from bical.compute.progress import track
from bical.data.findings import FINDINGS
from bical.errors import BicalError
from bical.labelers.settings import LabelerSettings

HOME = "https://github.com/stanfordmlgroup/chexpert-labeler"
CHUNK = 500

# When its parser fails, the labeler carries on and calls negated findings positive. We detect that
# by adding a report whose labels are known.
_CANARY = "Mild cardiomegaly. No effusion."
_CANARY_LABELS = {"Cardiomegaly": 1, "Pleural Effusion": 0}
# The labeler reads its input with pandas, and fails on any text that pandas takes for NaN.
_MISSING = {"na", "n/a", "nan", "null", "none", "ind", "qnan"}
_ARGUMENTS = ("label.py", "--reports_path", "{}/reports.csv", "--output_path", "{}/labels.csv")


@dataclass(frozen=True)
class ChexpertLabeler:
    settings: LabelerSettings
    version: str
    name: str = "chexpert"
    findings: tuple[str, ...] = FINDINGS

    def label(self, texts: Sequence[str]) -> np.ndarray:
        size = min(CHUNK, math.ceil(len(texts) / self.settings.workers)) or 1
        stop = threading.Event()
        with ThreadPoolExecutor(self.settings.workers) as pool:
            chunks = [
                pool.submit(_label_chunk, self.settings, texts[start : start + size], stop)
                for start in range(0, len(texts), size)
            ]
            try:
                for chunk in track(as_completed(chunks), "CheXpert labeler", len(chunks)):
                    chunk.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)
        return np.concatenate([np.empty((0, len(FINDINGS))), *(chunk.result() for chunk in chunks)])


def load_chexpert(settings: LabelerSettings, device: str = "cpu") -> ChexpertLabeler:
    """Find the installation, and test it on one report if it has not been used before."""
    if bool(settings.checkout) == bool(settings.docker_image):
        raise BicalError(
            f"The chexpert labeler is installed separately, from {HOME}. Then set either "
            "labeler.checkout and labeler.python, or labeler.docker_image."
        )
    if settings.checkout:
        contents = _checkout_digests(settings.checkout, settings)
    else:
        contents = [_image_id(str(settings.docker_image))]
    version = digest("chexpert", 1, contents)[:12]
    working, key = Memo("chexpert-installations"), digest(version, settings.python)
    if not working.get([key]):
        _label_chunk(settings, [], threading.Event())
        working.put({key: "works"})
    return ChexpertLabeler(settings, version)


def _checkout_digests(checkout: Path, settings: LabelerSettings) -> list[str]:
    if not (checkout / "label.py").is_file():
        raise BicalError(f"labeler.checkout {checkout} has no label.py. Clone {HOME} there.")
    if not (settings.python and shutil.which(settings.python)):
        raise BicalError(
            "Set labeler.python to the full path of the interpreter in the CheXpert labeler's "
            "own environment, such as ~/miniconda3/envs/chexpert-label/bin/python."
        )
    patterns = ("*.py", "*/*.py", "phrases/**/*.txt", "patterns/*.txt")
    files = {file for pattern in patterns for file in checkout.glob(pattern)}
    if settings.negbio:
        if not (settings.negbio / "negbio").is_dir():
            raise BicalError(f"labeler.negbio {settings.negbio} is not a checkout of NegBio.")
        files |= set(settings.negbio.glob("negbio/**/*.py"))
    return file_digests(sorted(files))


def _image_id(image: str) -> str:
    if not shutil.which("docker"):
        raise BicalError("labeler.docker_image is set, but there is no docker program on PATH.")
    command = ["docker", "image", "inspect", "--format", "{{.Id}}", "--", image]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        raise BicalError("Docker did not answer within a minute. Is it running?") from None
    if result.returncode:
        raise BicalError(
            f"Docker is not running or has no image {image}. Build it from {HOME}.", result.stderr
        )
    return result.stdout.strip()


def _label_chunk(
    settings: LabelerSettings, texts: Sequence[str], stop: threading.Event
) -> np.ndarray:
    # The parser can fail from the start or partway through, so there is a canary at each end.
    reports = [_CANARY, *map(_as_input, texts), _CANARY]
    with tempfile.TemporaryDirectory(prefix="bical-chexpert-") as name:
        folder = Path(name)
        with (folder / "reports.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerows([report] for report in reports)
        status = _run_labeler(settings, folder, stop)
        output = (folder / "log").read_text(encoding="utf-8", errors="replace")[-3000:]
        if status is None:
            raise BicalError(
                f"The CheXpert labeler did not finish {len(reports)} reports in "
                f"{settings.timeout:g} s. Raise labeler.timeout, or lower labeler.workers.",
                output,
            )
        if status:
            raise BicalError(
                f"The CheXpert labeler failed with status {status}. Check that it labels its own "
                "sample reports, and that labeler.negbio is set if it cannot import NegBio.",
                output,
            )
        labels = _read_labels(folder / "labels.csv", len(reports), output)
    canaries = labels.iloc[[0, -1]]
    if any((canaries[finding] != label).any() for finding, label in _CANARY_LABELS.items()):
        raise BicalError(
            f"The CheXpert labeler mislabelled the test report {_CANARY!r}, so its labels were "
            "discarded. Its negation parser has probably failed: check Java and the parser model.",
            output,
        )
    return labels.to_numpy()[1:-1]


def _as_input(text: str) -> str:
    text = " ".join(text.replace("\0", " ").split())
    letters = "".join(letter for letter in text.lower() if letter.isalpha() or letter == "/")
    return text if letters and letters not in _MISSING else "."


def _run_labeler(settings: LabelerSettings, folder: Path, stop: threading.Event) -> int | None:
    """Label `folder`'s reports. Return the exit status, or None if it had to be stopped."""
    environment, deadline = {}, time.monotonic() + settings.timeout
    if settings.docker_image:
        command = ["docker", "run", "--rm", "--name", folder.name, "-v", f"{folder}:/data"]
        command += [settings.docker_image, "python", *(part.format("/data") for part in _ARGUMENTS)]
    else:
        python = Path(str(settings.python))
        command = [str(python), *(part.format(folder) for part in _ARGUMENTS)]
        # Put the labeler's environment first, as activating it would: its Java may be there.
        for variable, first in (("PATH", python.parent), ("PYTHONPATH", settings.negbio)):
            if first:
                places = [str(first), os.environ.get(variable)]
                environment[variable] = os.pathsep.join(filter(None, places))
    with (
        (folder / "log").open("wb") as log,
        start_program(
            command, cwd=settings.checkout, env=environment, stdout=log, stderr=log
        ) as process,
    ):
        try:
            while process.poll() is None and time.monotonic() < deadline and not stop.is_set():
                stop.wait(0.02)
            return process.poll()
        finally:
            # A container outlives the client that started it.
            if settings.docker_image and process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    subprocess.run(["docker", "kill", folder.name], capture_output=True, timeout=60)


def _read_labels(path: Path, rows: int, output: str) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, usecols=list(FINDINGS), dtype=float, encoding_errors="replace")
    except (OSError, ValueError) as error:
        raise BicalError(
            "The CheXpert labeler did not write its 14 columns of labels.", f"{error}\n{output}"
        ) from error
    if len(table) != rows:
        raise BicalError(
            f"The CheXpert labeler wrote {len(table)} rows for {rows} reports.", output
        )
    if not table.fillna(0).isin([1, 0, -1]).all(axis=None):
        raise BicalError("The CheXpert labeler wrote labels other than 1, 0, -1 and blank.", output)
    return table[list(FINDINGS)]
