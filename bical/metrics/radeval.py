"""BERTScore, RadGraph, RadCliQ, RaTEScore and GREEN, from RadEval.

RadEval runs in a child process, so that it can have an environment of its own, and so that its
models' memory is given back afterwards. Reports reach it through a pipe. Only RadEval's metrics
that run on this machine are offered: its others send reports to a hosted model.
"""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bical.compute.cache import Memo, digest
from bical.compute.processes import start_program
from bical.compute.progress import track
from bical.errors import BicalError
from bical.metrics.added import ADDED_METRICS, CIDER

log = logging.getLogger(__name__)

PYTHON_VARIABLE = "BICAL_RADEVAL_PYTHON"

_WORKER = Path(__file__).with_name("radeval_worker.py")
_PAIRS_TOGETHER = 512
_WORD = re.compile(r"\w{3}")
_INSTALL = (
    'Run `pip install ".[radeval]"` in bical\'s folder, or install radeval 2.2 in an environment '
    f"of its own and set {PYTHON_VARIABLE} to that environment's python."
)

_Pair = tuple[str, str]


class RadEval(ExitStack):
    """A `with` block in which RadEval starts when it is first needed, and loads each model once."""

    @cached_property
    def version(self) -> str:
        """Raises BicalError if RadEval is not installed."""
        found = self._read()["version"]
        if found is None:
            raise BicalError(f"RadEval is not installed for {_python()}. {_INSTALL}")
        if not found.startswith("2."):
            raise BicalError(f"{_python()} has RadEval {found}, and bical needs 2.2. {_INSTALL}")
        return str(found)

    def check(self, metric: str) -> None:
        """Download and load the metric's models, and try them."""
        log.info("Trying %s. Its models are downloaded on first use.", ADDED_METRICS[metric].title)
        clear, effusion = "The lungs are clear.", "There is a small pleural effusion."
        self._ask(metric, [(clear, effusion), (effusion, effusion)])

    def scores(
        self, metric: str, references: Sequence[str], generated: Sequence[str]
    ) -> pd.DataFrame:
        """A row a study, and a column for each of the metric's scores."""
        about, pairs = ADDED_METRICS[metric], list(zip(references, generated, strict=True))
        rows = self._each_once(metric, pairs) if about.pairwise else self._ask(metric, pairs)
        return pd.DataFrame(rows, columns=list(about.radeval_keys))

    def _each_once(self, metric: str, pairs: list[_Pair]) -> list[list[float]]:
        """Rounds often write the same report for a study, so each pair's scores are cached."""
        about, memo = ADDED_METRICS[metric], Memo("radeval")
        keys = {
            pair: digest(self.version, metric, list(about.radeval_keys), pair) for pair in pairs
        }
        known = memo.get(keys.values())
        if about.blank is not None:
            blank = json.dumps([about.blank] * len(about.radeval_keys))
            known |= {key: blank for pair, key in keys.items() if not all(map(_WORD.search, pair))}
        missing = [pair for pair, key in keys.items() if key not in known]
        for start in track(range(0, len(missing), _PAIRS_TOGETHER), f"Computing {about.title}"):
            some = missing[start : start + _PAIRS_TOGETHER]
            rows = self._ask(metric, some)
            found = {keys[pair]: json.dumps(row) for pair, row in zip(some, rows, strict=True)}
            memo.put(found)
            known |= found
        return [json.loads(known[keys[pair]]) for pair in pairs]

    def _ask(self, metric: str, pairs: list[_Pair]) -> list[list[float]]:
        about, name = ADDED_METRICS[metric], f"RadEval {self.version}"
        references, generated = zip(*pairs, strict=True)
        request = {"metric": metric, "references": references, "generated": generated}
        with suppress(BrokenPipeError):  # `_read` then reports that the process has ended.
            print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._read()
        if answer.get("missing"):
            raise self._error(f"{name} needs {answer['missing']} for {metric}. {_INSTALL}")
        if "scores" not in answer:
            raise self._error(
                f"{name} failed while it computed {metric}."
                if answer["loaded"]
                else f"{name} cannot load {metric}, for which it must download {about.models} "
                f"from Hugging Face. Put right the error that it gave, or leave {metric} out."
            )
        columns = [answer["scores"].get(key, []) for key in about.radeval_keys.values()]
        if any(len(values) != len(pairs) or not np.isfinite(values).all() for values in columns):
            raise self._error(f"{name} did not give a {metric} score for every study.")
        return [list(row) for row in zip(*columns, strict=True)]

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        raise self._error(
            f"RadEval's process ({_python()}) ended with status {self._process.wait()}. It needs "
            "Python 3.11 or later, and enough memory for its models."
        )

    def _error(self, message: str) -> BicalError:
        # What RadEval printed can quote a report, so it goes in the details.
        end = os.fstat(self._printed).st_size
        tail = os.pread(self._printed, 4000, max(0, end - 4000)).decode(errors="replace")
        return BicalError(message, "\n".join(tail.splitlines()[-6:]))

    @cached_property
    def _printed(self) -> int:
        """The descriptor of a nameless file that takes whatever RadEval prints."""
        return self.enter_context(tempfile.TemporaryFile()).fileno()

    @cached_property
    def _process(self) -> subprocess.Popen[str]:
        # Without -P, the script would import this module in place of the package radeval.
        started = start_program(
            [_python(), "-P", _WORKER],
            env={"HF_HUB_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            text=True,
        )
        return self.enter_context(started)


def check_metrics(metrics: Iterable[str], load_models: bool = True) -> None:
    """Refuse a metric that cannot be computed here. Only `load_models` downloads anything."""
    with RadEval() as radeval:
        for metric in metrics:
            if metric != CIDER and radeval.version and load_models:
                radeval.check(metric)


def _python() -> str:
    if not (chosen := os.environ.get(PYTHON_VARIABLE)):
        return sys.executable
    path = Path(chosen).expanduser()
    if found := shutil.which(path / "bin/python" if path.is_dir() else path):
        return str(found)
    raise BicalError(
        f"{PYTHON_VARIABLE} is {chosen}, which is not a program. Set it to the python of the "
        "environment that has RadEval."
    )
