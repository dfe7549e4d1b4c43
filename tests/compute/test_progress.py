import logging

import pytest

from bical.compute import progress


def work(monkeypatch, caplog, items, seconds_each, total=None):
    """Go through the items with no terminal, and return what was logged."""
    done = []
    monkeypatch.setenv("BICAL_NO_BARS", "1")
    monkeypatch.setattr(progress, "monotonic", lambda: seconds_each * len(done))
    with caplog.at_level(logging.INFO, "bical"):
        for item in progress.track(items, "Encoding images", total):
            done.append(item)
    assert done == list(range(9))
    return caplog.messages


@pytest.mark.parametrize("is_sized", [True, False])
def test_long_work_with_no_terminal_logs_a_line_a_minute(monkeypatch, caplog, is_sized):
    items, total = (range(9), None) if is_sized else ((n for n in range(9)), 9)
    assert work(monkeypatch, caplog, items, 20, total) == [
        "Encoding images: 33% done, about 02:00 left",
        "Encoding images: 66% done, about 01:00 left",
    ]


def test_quick_work_logs_nothing(monkeypatch, caplog):
    assert work(monkeypatch, caplog, range(9), 5) == []
