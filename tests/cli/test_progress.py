"""Progress is a bar for a person, and a few plain lines in a log."""

import sys
from types import SimpleNamespace

from impaqmd import progress


def test_a_day_of_work_logs_a_few_plain_lines(monkeypatch, capsys):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with progress.progress("Simulating", 8_640_000) as advance:
        for clock.now in range(86_400):
            advance(100)
    lines = capsys.readouterr().err.split("\n")[:-1]
    assert 24 <= len(lines) <= 35
    assert lines[0] == "Simulating: 1,100 of 8,640,000 events, 100 a second, 23:59:49 left"


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "BAR_DELAY", 0)
    with progress.progress("Fitting", 4, unit="fits") as advance:
        advance(4)
    assert "\rFitting: 100%" in capsys.readouterr().err
