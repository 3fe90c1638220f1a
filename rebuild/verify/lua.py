"""Runs Lua in an install. A check passes only if its end marker says so and it then exits 0."""

import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import cast

from rebuild.install.tree import Install
from rebuild.store import launcher
from rebuild.system import places, process
from rebuild.system.places import STORE_SUFFIX
from rebuild.system.scripts import literal
from rebuild.verify.check import Status

SECONDS = 300
# Has the loader look for every symbol at once, and not when it is first called.
BIND_NOW = {"LD_BIND_NOW": "1"}

_TAGGED = re.compile(r"^::rebuild:: (\w+) (.*)$", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class LuaOutcome:
    """`files` are those it loaded from outside the install; `items` is what it returned."""

    status: Status
    detail: str = ""
    files: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    output: str = ""


def declaration(code: str) -> str:
    """The line that goes before the harness."""
    return f"local check = {literal(code)}"


def skipping(reason: str) -> str:
    """The code of a check that is not run."""
    return f"skip({literal(reason)})"


@cache
def harness() -> str:
    return Path(__file__).with_name("harness.lua").read_text()


def run_lua(
    install: Install,
    code: str,
    env: Mapping[str, str],
    timeout: float = SECONDS,
    *,
    cwd: Path = Path("/proc/self"),
    through_launcher: bool = True,
) -> LuaOutcome:
    """In an empty environment, and in a folder where `./?.lua` finds nothing."""
    program = install.interpreter if through_launcher else install.real_interpreter
    base = {"PATH": process.SYSTEM_PATH, "REBUILD_ROOT": str(install.root)}
    # Some packages join strings to these as they load.
    base |= {"HOME": "/nonexistent", "TERM": "dumb"}
    # Or Torch and OpenBLAS each start a thread for every core, in every check that runs at once.
    base["OMP_NUM_THREADS"] = "2"
    if program == install.real_interpreter:
        # No launcher: do what its torch-activate would.
        base |= {
            "LUA_PATH": launcher.lua_path(install.root, install.lua_version),
            "LUA_CPATH": launcher.lua_cpath(install.root, install.lua_version),
        }
    result = process.run(
        [program, "-"],
        stdin=f"{declaration(code)}\n{harness()}".encode(),
        env=base | dict(env),
        cwd=cwd,
        timeout=timeout,
    )
    if result.timed_out:
        return LuaOutcome("failed", f"no result after {timeout:.0f} s", output=result.output)
    return read_outcome(result.output, result.status)


def read_outcome(output: str, status: int) -> LuaOutcome:
    output = _COLOUR.sub("", output)
    tagged: dict[str, list[str]] = {"end": [], "file": [], "item": []}
    for kind, text in _TAGGED.findall(output):
        tagged.setdefault(kind, []).append(text.strip())
    word, _, detail = "".join(tagged["end"][-1:]).partition(" ")
    has_ended = word in ("passed", "failed", "warning", "not-run")
    if not has_ended or (status and word != "failed"):
        last = _TAGGED.sub("", output).strip().rpartition("\n")[2].rpartition("\r")[2]
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        fate = "it ran, and then died as it exited" if has_ended else "it stopped early"
        return LuaOutcome("failed", f"{fate} ({ending}) {last}".strip(), output=output)
    # Lua follows "not found" with every path it tried.
    detail = re.sub(r" no (field package\.preload|file ').*", "", detail)[:600]
    return LuaOutcome(cast(Status, word), detail, tagged["file"], tagged["item"], output)


def users_library_path(install: Install) -> dict[str, str]:
    """LD_LIBRARY_PATH less other generations: containers and old installs find CUDA by it."""
    store = install.root.parent
    others = (store, Path(str(store).removesuffix(STORE_SUFFIX))) if install.is_in_store else ()
    users = (
        f for f in places.folders_in("LD_LIBRARY_PATH") if not any(map(f.is_relative_to, others))
    )
    entries = [*map(str, users if install.record else (install.root / "lib", *users))]
    return {"LD_LIBRARY_PATH": ":".join(entries)} if entries else {}
