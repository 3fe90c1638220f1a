import io
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from rebuild.cli import progress
from rebuild.events import Event
from rebuild.plan.model import Plan, Step

PLAN = Plan(Path("/torch"), (), "", (Step("nn", "build", "not installed"),), warnings=("old",))
EVENTS = [
    (0, Event("planned", plan=PLAN)),
    (0, Event("started", "build", "nn")),
    (5, Event("output", "[ 10%] \x1b[2J[bold]", "nn")),
    (70, Event("output", "[ 50%] Building", "nn")),
    (71, Event("warning", "no LAPACK")),
    (125, Event("finished", "build", "nn")),
]


@pytest.fixture
def shown(monkeypatch):
    def show(terminal=False, verbose=False, quiet=False):
        stream, now = io.StringIO(), [0]
        stream.isatty = lambda: terminal
        monkeypatch.setattr("sys.stderr", stream)
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
        display = progress.Display(verbose=verbose, quiet=quiet)
        for now[0], event in EVENTS:
            display(event)
        display.close()
        return stream.getvalue()

    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    return show


def test_plain_lines_away_from_a_terminal(shown):
    assert shown().splitlines()[-7:] == [
        "  build  nn  not installed",
        "warning: old",
        "",
        "build nn ...",
        "build nn: 50%, 1 min 10 s",
        "warning: no LAPACK",
        "build nn: done, 2 min 5 s",
    ]


def test_quiet_keeps_the_warnings(shown):
    assert shown(quiet=True) == "warning: old\nwarning: no LAPACK\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_verbose_shows_the_output_without_its_power(shown, terminal):
    assert "[ 10%] \\x1b[2J[bold]\n" in shown(terminal, verbose=True)


def test_no_color(shown, monkeypatch):
    colour = re.compile(r"\x1b\[(\d+;)*[349]\d[;m]")
    assert colour.search(shown(terminal=True))
    monkeypatch.setenv("NO_COLOR", "1")
    text = shown(terminal=True)
    assert "build nn: done" in text and not colour.search(text)
