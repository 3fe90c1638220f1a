"""The job server, with the test at the other end of its pipes and its hand on the clock."""

import os
from contextlib import ExitStack, suppress

import pytest

from rebuild.plan.estimate import File
from rebuild.scheduler.job_server import JobServer
from rebuild.system.resources import Resources
from tests.plan.machines import plan

SPECS = {step.name: step.specification for step in plan(arch="6.1").steps}


class Bench:
    """One core. A file's name is also its ticket."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.now, self.shims = folder, stack, 100, {}
        self.server = JobServer(Resources(1, 10**12), folder, lambda: self.now)

    def client(self, name, **more):
        return self.stack.enter_context(self.server.client(SPECS[name], 0, **more))

    def ask(self, client, file, kind="compile"):
        os.mkfifo(self.folder / file)
        pipe = os.open(self.folder / file, os.O_RDWR | os.O_NONBLOCK)
        self.shims[file] = self.stack.enter_context(os.fdopen(pipe, "rb", buffering=0))
        self.server.hear(f"wants {client.number} {file} {kind} {file}")

    def answers(self, after=1, ended=None):
        self.now += after
        if ended:
            self.shims.pop(ended).close()
        self.server.end_closed_turns()
        self.server.grant()
        return {file: int(said) for file, shim in self.shims.items() if (said := shim.read(9))}


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield Bench(tmp_path, stack)


def test_the_first_files_are_held_so_that_the_slowest_can_go_first(bench):
    client = bench.client("cunn")
    bench.ask(client, "Other.cu")
    assert bench.answers(after=0.1) == {}
    bench.ask(client, "Abs.cu")
    assert bench.answers() == {"Abs.cu": 1}
    assert bench.answers() == {}
    assert bench.answers(ended="Abs.cu") == {"Other.cu": 1}


def test_a_shim_that_has_gone_while_it_waited_takes_no_core(bench):
    client = bench.client("paths")
    for file in ("a.c", "b.c"):
        bench.ask(client, file)
    assert bench.answers(ended="a.c") == {"b.c": 1}


def test_a_link_waits_until_it_is_allowed_and_holds_up_nothing(bench):
    client = bench.client("paths", may_link=False)
    bench.ask(client, "objects", "link")
    bench.ask(client, "a.c")
    assert bench.answers() == {"a.c": 1}
    assert bench.answers(ended="a.c") == {}
    bench.server.allow_links(client)
    assert bench.answers() == {"objects": 1}


@pytest.mark.parametrize(("how", "later"), [("dismiss_waiting", 1), ("give_up", 0)])
def test_those_that_wait_are_sent_away_after_a_failure(bench, how, later):
    client = bench.client("paths")
    bench.ask(client, "a.c")
    getattr(bench.server, how)(client)
    bench.ask(client, "b.c")
    assert bench.answers() == {"a.c": 0, "b.c": later}


def test_a_build_that_ends_gives_its_cores_back(bench):
    other = bench.client("paths")
    with suppress(KeyboardInterrupt), bench.server.client(SPECS["paths"], 1) as client:
        bench.ask(client, "a.c")
        assert bench.answers() == {"a.c": 1}
        bench.ask(other, "b.c")
        raise KeyboardInterrupt
    assert bench.answers() == {"b.c": 1}


def test_it_knows_what_became_of_each_file(bench):
    client = bench.client("cunn")
    for file in ("FeatureLPPooling.cu", "Abs.cu", "Other.cu", "init.c", "init.c"):
        bench.server.hear(f"has 0 - - {file}")
    for file in ("FeatureLPPooling.cu", "Abs.cu", "Other.cu"):
        bench.ask(client, file, "ccache")
    bench.answers()
    bench.answers(1, ended="FeatureLPPooling.cu")
    bench.server.hear("missed 0 Abs.cu")
    bench.answers(20, ended="Abs.cu")
    bench.answers(5)
    files = [File(213, "cached", 1), File(18, "done", 20), File(7, "running", 5), File(1)]
    assert bench.server.work()[0].files == files


@pytest.mark.parametrize("line", ["", "of a name.c", "wants 7 1 compile a.c", "missed 0 5"])
def test_a_stray_line_changes_nothing(bench, line):
    client = bench.client("paths")
    bench.server.hear(line)
    assert not client.waiting and not bench.server.work()[0].files
