"""Watching the processes that a test started."""

import time


def wait_until(condition, seconds=240, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return result
