"""Starts the installed commands as a user's shell would, with none of the suite's variables."""

import re
import signal
import subprocess

import psutil

from bical.compute.processes import is_alive
from tests.flows.runs import BICAL
from tests.processes import wait_until


def login_variables(home):
    """What a login shell sets, and the one variable that keeps the tests offline."""
    return {
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "LOGNAME": "user",
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "SHELL": "/bin/bash",
        "TERM": "xterm",
        "USER": "user",
        "HF_HUB_OFFLINE": "1",
    }


class Command:
    """`bical ARGUMENT...`, running in the home folder."""

    def __init__(self, home, *arguments, **variables):
        self._log = home / f"output-{len(list(home.glob('output-*')))}.txt"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [BICAL, *map(str, arguments)],
                cwd=home,
                env=login_variables(home) | variables,
                stdout=log,
                stderr=log,
                # The suite may be a background job, whose children would ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            family = self.family()
            self.process.kill()
            for process in filter(is_alive, family):
                process.kill()

    @property
    def output(self):
        return self._log.read_text()

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait_until(self, condition):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(met, 400, every=0.2)

    def wait_for_line(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.output))

    def finish(self, status=0):
        with self:
            assert self.process.wait(600) == status, self.output
        return self.output

    def press_ctrl_c(self, status, seconds):
        """Checks that the command ends in time, and leaves no process behind."""
        family = self.family()
        with self:
            self.process.send_signal(signal.SIGINT)
            assert self.process.wait(seconds) == status, self.output
        wait_until(lambda: not any(map(is_alive, family)), 15)
        return self.output
