"""With real children only: the pids of fakes would be those of other people's processes."""

import os
import time
from pathlib import Path

import pytest

from rebuild.errors import RebuildError
from rebuild.system import process

# The grandchild is deaf to SIGTERM, and holds the pipe open.
FAMILY = "(trap '' TERM; exec sleep 600) & echo $!; wait"
ENV = {"PATH": process.SYSTEM_PATH}


def sh(script):
    return ["/bin/sh", "-c", script]


def eventually(condition):
    for _ in range(2000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def ends(pid):
    def gone():
        try:
            return ") Z " in Path(f"/proc/{int(pid)}/stat").read_text()
        except OSError:
            return True

    return eventually(gone)


def test_status_and_output():
    result = process.run(sh("echo out; echo err >&2; exit 3"))
    assert result == process.Result(3, "out\n", "err\n")
    assert (result.ok, result.output) == (False, "out\nerr")


@pytest.mark.parametrize("env", [{}, {"A": "caf\u00e9 $HOME", "EMPTY": "", "PATH": "/a::b/"}])
def test_the_environment_is_exactly_what_was_given(env):
    lines = process.run(["/usr/bin/env"], env=env).stdout.splitlines()
    assert dict(line.split("=", 1) for line in lines) == env


def test_the_default_environment_is_ours_as_it_is_now(monkeypatch):
    monkeypatch.setenv("LATE", "yes")
    monkeypatch.delenv("HOME")
    assert process.run(sh('echo "$LATE ${HOME-unset}"')).stdout == "yes unset\n"


def test_arguments_arrive_as_they_are():
    words = ["a b", "$HOME", "", "'\"", "*", "~"]
    assert process.run([*sh('printf "%s\\n" "$@"'), "sh", *words]).stdout.splitlines() == words


def test_input_and_folder(tmp_path):
    (tmp_path / "in").write_text("from a file")
    assert process.run(sh("cat"), stdin=b"x" * 300_000).stdout == "x" * 300_000
    assert process.run(sh("cat"), stdin=tmp_path / "in").stdout == "from a file"
    assert process.run(sh("cat; pwd -P"), cwd=tmp_path).stdout == f"{tmp_path}\n"


def test_bytes_that_are_not_utf_8_leave_a_mark():
    assert process.run(sh(r"printf 'a\351b'")).stdout == "a\ufffdb"


def test_a_program_that_cannot_start(tmp_path):
    result = process.run([tmp_path / "absent"])
    assert (result.status, result.stderr) == (127, f"{tmp_path}/absent: No such file or directory")
    with pytest.raises(RebuildError, match="cannot start"):
        process.stream([tmp_path / "absent"], env={}, cwd=tmp_path, on_line=print)


def test_a_time_out_ends_grandchildren_and_keeps_the_output():
    result = process.run(sh(FAMILY), timeout=1)
    assert result.timed_out and not result.ok
    assert ends(result.stdout)


def test_streamed_lines_come_in_order(tmp_path):
    lines = []
    script = sh(r"echo 1; echo 2 >&2; printf '\377\r\nlast'; exit 2")
    assert process.stream(script, env=ENV, cwd=tmp_path, on_line=lines.append) == 2
    assert lines == ["1", "2", "\ufffd", "last"]


def test_ctrl_c_ends_grandchildren(tmp_path):
    def interrupt(line):
        raise KeyboardInterrupt(line)

    with pytest.raises(KeyboardInterrupt) as raised:
        process.stream(sh(FAMILY), env=ENV, cwd=tmp_path, on_line=interrupt)
    assert ends(raised.value.args[0])


def test_parallel_results_keep_their_order():
    jobs = [lambda n=n: process.run(sh(f"echo {n}")).stdout for n in range(5)]
    assert process.in_parallel(jobs, 3) == ["0\n", "1\n", "2\n", "3\n", "4\n"]
    assert process.in_parallel([], 1) == []


@pytest.mark.parametrize("trap", ["", "trap '' TERM;"])
def test_one_failure_ends_the_programs_of_all_jobs(tmp_path, monkeypatch, trap):
    monkeypatch.setattr(process, "_GRACE_SECONDS", 0.1)
    pids = []

    def slow():
        script = sh(f"{trap} sleep 600 & echo $!; wait")
        process.stream(script, env=os.environ, cwd=tmp_path, on_line=pids.append)

    def fail():
        eventually(lambda: pids)
        raise RebuildError("this one")

    with pytest.raises(RebuildError, match="this one"):
        process.in_parallel([slow, fail], 2)
    assert ends(pids[0])


def test_a_program_that_is_still_open_for_writing_is_started_again(tmp_path, monkeypatch):
    with open(program := tmp_path / "new", "w") as file:
        print("#!/bin/sh\necho started", file=file, flush=True)
        program.chmod(0o755)
        monkeypatch.setattr(process.time, "sleep", lambda _: file.close())
        assert process.run([program]).stdout == "started\n"
