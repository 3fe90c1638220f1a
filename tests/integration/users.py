"""A machine with an admin, whose home is private and holds the tools, and a second user."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.integration import plain
from tests.programs import COMPILERS, needs, needs_namespaces
from tests.support import COMMAND, PROJECT, TOOLS, Run, write

# nobody: Apptainer wants a user that the system knows.
USER = 65534


@dataclass(frozen=True)
class Machine:
    """Each command runs in a mount namespace of its own, so no mount outlives it."""

    top: Path

    @property
    def prefix(self):
        return self.top / "apps/torch"

    @property
    def admins_home(self):
        return self.top / "admin"

    @property
    def home(self):
        return self.top / "user"

    @property
    def public_toolkit(self):
        """Nothing looks there unasked."""
        return self.top / "cuda"

    def as_admin(self, *words, status=0):
        data = self.admins_home / "data"
        env = os.environ | {"HOME": str(self.admins_home), "XDG_DATA_HOME": str(data)}
        return self._run([], [*COMMAND, *words, "--prefix", self.prefix], env, status)

    def as_user(self, script, status=0):
        """In bash, where `rebuild` is a command."""
        env = {"HOME": str(self.home), "USER": "user", "PATH": f"{self.top}/bin:/usr/bin:/bin"}
        user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        bash = ["bash", "-ec", f"cd; {script}"]
        return self._run(self._opening_python(), [*user, *bash], env, status)

    def give(self, folder):
        """Returns the user's own copy of it."""
        copy = shutil.copytree(folder, self.home / folder.name, symlinks=True)
        for path in (copy, *copy.rglob("*")):
            os.lchown(path, USER, USER)
        return copy

    def _run(self, mounts, command, env, status):
        toolkit = plain.toolkit().path
        binds = {
            self.admins_home / "data": TOOLS,
            self.admins_home / "cuda": toolkit,
            self.public_toolkit: toolkit,
        }
        mounts = [*(["--bind", old, new] for new, old in binds.items()), *mounts]
        own = (f for top in ("/usr/local", "/opt") for f in Path(top).glob("cuda*/"))
        mounts += [["-t", "tmpfs", "none", folder] for folder in own]
        for place in binds:
            place.mkdir(exist_ok=True)
        lines = [shlex.join(map(str, ["mount", *words])) for words in mounts]
        script = "\n".join([*lines, 'exec "$@"'])
        words = ["unshare", "-m", "sh", "-ec", script, "sh", *map(str, command)]
        done = subprocess.run(words, env=env, cwd="/", capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return Run(done.returncode, done.stdout, done.stderr)

    def _opening_python(self):
        """Our Python may lie in root's home. The user gets an open one with nothing else in it."""
        needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, PROJECT)})
        closed = {
            place: next((p for p in reversed(place.parents) if not p.stat().st_mode & 1), None)
            for place in needed
        }
        aside = {place: self.top / f"aside/{n}" for n, place in enumerate(needed) if closed[place]}
        mounts = [["--mkdir", "--bind", place, to] for place, to in aside.items()]
        mounts += [["-t", "tmpfs", "none", folder] for folder in {*closed.values()} - {None}]
        return mounts + [["--mkdir", "--bind", at, place] for place, at in aside.items()]


@contextmanager
def machine_with_two_users():
    if os.geteuid() != 0:
        pytest.skip("needs root, to become another user and to mount")
    needs_namespaces("-m")
    # The second user cannot reach the compilers that were fetched.
    needs("setpriv", *COMPILERS)
    with tempfile.TemporaryDirectory() as name:
        machine = Machine(Path(name))
        machine.top.chmod(0o755)
        machine.admins_home.mkdir(mode=0o700)
        # Only local servers are asked. An empty list would bring luarocks' own back.
        servers = f"rocks_servers = {{ '{machine.home}' }}\n"
        settings = write(machine.home / ".luarocks/config-5.1.lua", servers)
        for folder in (machine.home, settings.parent):
            os.chown(folder, USER, USER)
        write(machine.top / "bin/rebuild", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n', True)
        yield machine
