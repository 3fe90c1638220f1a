"""Helpers that tests of every kind share."""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda.arch import Target
from tests import forked

PROJECT = Path(__file__).resolve().parent.parent
MINI_TORCH = PROJECT / "examples/mini-torch"
LUAJIT_FOLDER = "exe/luajit-rocks/luajit-2.1"
OPENRESTY = PROJECT / ".tools/openresty-luajit"
# XDG_DATA_HOME for tests that build: toolchains are fetched once, and kept between runs.
TOOLS = PROJECT / ".tools/data"
COMMAND = [sys.executable, "-m", "rebuild"]


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def actions(self):
        return {step["name"]: step["action"] for step in self.json["steps"]}

    @property
    def causes(self):
        return [finding["cause"] for finding in self.json["findings"]]


def rebuild(*words, status=0, env=None, **popen):
    """Runs the command as a user would, and asserts its exit status unless that is None."""
    words, given = list(map(str, words)), {name: str(value) for name, value in (env or {}).items()}
    if popen.keys() - {"cwd"} or any(name.startswith(("PYTHON", "LC_")) for name in given):
        options = {"capture_output": True, "text": True, "errors": "replace", **popen}
        done = subprocess.run([*COMMAND, *words], env=os.environ | given, **options)
    else:
        done = forked.run(words, os.environ | given, popen.get("cwd") or Path.cwd())
    assert not re.search(r"Traceback|\.py:\d+: \w*Warning", done.stderr), done.stderr
    assert status in (None, done.returncode), done.stdout + done.stderr
    return Run(done.returncode, done.stdout, done.stderr)


def lua(prefix, code, interpreter="luajit", env=None):
    """What the code prints, run from / with an empty environment."""
    done = subprocess.run(
        [f"{prefix}/bin/{interpreter}", "-e", code],
        capture_output=True,
        text=True,
        cwd="/",
        env=env or {},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def targets_in(text):
    return [Target.parse(word) for word in text.split()]


def write(path, text, executable=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if executable:
        path.chmod(0o755)
    return path


def stand_in_gpus(folder, *cards, driver="580.65.06"):
    """Writes an nvidia-smi for cards given as (name, capability), and returns a PATH with it.

    Like the real one, it rejects compute_cap up to driver 470.
    """

    def answer(with_capability):
        rows = (
            ", ".join([str(index), name, *([capability] * with_capability), driver, "[N/A]"])
            for index, (name, capability) in enumerate(cards)
        )
        return f"printf '%s\\n' {shlex.join(rows)}"

    rejected = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2"""
    new = answer(True) if int(driver.split(".")[0]) > 470 else rejected
    script = f'#!/bin/sh\ncase "$*" in\n*compute_cap*) {new} ;;\n*) {answer(False)} ;;\nesac\n'
    write(folder / "nvidia-smi", script, executable=True)
    return f"{folder}:{os.environ['PATH']}"


def threads_below(pid):
    """Those of the process, and of all that descend from it."""
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
        children = [child for t in threads for child in (t / "children").read_text().split()]
    except OSError:
        return 0
    return len(threads) + sum(map(threads_below, children))
