import io
import re
import time
from types import SimpleNamespace

import pytest

from rebuild.cli import progress
from rebuild.cli.plan_report import plan_data, plan_lines
from rebuild.events import Event
from rebuild.plan.model import Planned
from tests.plan.machines import after, plan

PLAN = plan(after(plan()), arch="9.0+PTX,12.0", ptx=True, toolkit="12.1")
# None stands for a look that the display takes by itself.
EVENTS = [
    (0, Planned(plan=PLAN)),
    (0, Event("started", "build", "cutorch")),
    (1, Event("started", "build", "cunn")),
    (5, Event("output", "[ 10%] \x1b[2J[bold]", "cutorch")),
    (30, None),
    (39, Event("estimate", task="cutorch", fraction=0.6)),
    (40, Event("estimate", task="cutorch", fraction=0.5)),
    (40, Event("estimate", seconds_left=610)),
    (41, Event("output", "a.cu(1): warning: unused", "cutorch")),
    (70, None),
    (71, Event("warning", "no LAPACK")),
    (125, Event("finished", "build", "cutorch")),
    (125, Event("estimate", task="cutorch", fraction=0.9)),
    (126, Event("estimate")),
    (190, None),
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
            display(event) if event else display.look()
        display.close()
        return stream.getvalue()

    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLUMNS", "100")
    return show


def test_away_from_a_terminal_a_line_comes_each_minute_though_the_compiler_is_silent(shown):
    assert shown().splitlines()[-6:] == [
        "build cutorch ...",
        "build cunn ...",
        "0 of 2 packages done; about 10 min left. Running: "
        "build cutorch (50%, 1 min 10 s), build cunn (1 min 9 s)",
        "warning: no LAPACK",
        "build cutorch: done, 2 min 5 s (1 of 2)",
        "1 of 2 packages done. Running: build cunn (3 min 9 s)",
    ]


def test_the_display_looks_by_itself(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    display = progress.Display(verbose=False, quiet=False)
    display(Event("started", "fetch", "cuda"))
    for _ in range(600):
        if heard := "Running: fetch cuda" in capsys.readouterr().err:
            break
        time.sleep(0.1)
    display.close()
    assert heard


def test_the_bars_outlast_a_warning(shown):
    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown(terminal=True))
    below = text.partition("warning: no LAPACK\n")[2].splitlines()
    assert re.match(r"build cutorch .* 50% .*warning: unused", below[0])
    assert below[1].startswith("build cunn") and "%" not in below[1]
    assert below[2].startswith("0 of 2 packages done; about 10 min left.")


def test_quiet_keeps_the_warnings(shown):
    assert shown(quiet=True) == f"warning: {PLAN.warnings[0]}\nwarning: no LAPACK\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_verbose_shows_the_output_without_its_power(shown, terminal):
    assert "cutorch: [ 10%] \\x1b[2J[bold]\n" in shown(terminal, verbose=True)


def test_no_color(shown, monkeypatch):
    colour = re.compile(r"\x1b\[(\d+;)*[349]\d[;m]")
    assert colour.search(shown(terminal=True))
    monkeypatch.setenv("NO_COLOR", "1")
    text = shown(terminal=True)
    assert "build cutorch: done" in text and not colour.search(text)


def test_a_plan_gives_its_estimate_and_with_verbose_each_specification():
    minutes = round(plan_data(PLAN)["estimated_seconds"] / 60)
    brief, full = (" ".join(" ".join(plan_lines(PLAN, verbose=v)).split()) for v in (False, True))
    assert f"time about {minutes} min, with compilers 16 at a time" in brief
    for fact in ("cmake CUDA_ARCH_BIN=9.0", "links after cutorch", "host optimisation -O1"):
        assert fact in full and fact not in brief
