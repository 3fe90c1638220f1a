"""What is said of a project: of each module, each script and each saved model."""

import shlex
from dataclasses import dataclass, replace
from typing import Literal

from rebuild.errors import RebuildError
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import OwnFile

Status = Literal["installed", "missing", "own", "unknown"]
Verdict = Literal["ready", "unsure", "needs-gpu", "needs-make", "unsupported", "lacks"]
Obstacle = Literal["absent", "hidden", "uncompiled", "no-gpu", "unsupported", "not-wanted"]

# From which need on each obstacle stops a script. People put what needs a GPU or a window into
# functions that an option turns on, so there only a sure load counts.
STOPS_FROM: dict[Obstacle, Need] = {
    "hidden": Need.OPTIONAL,
    "absent": Need.LIKELY,
    "uncompiled": Need.LIKELY,
    "no-gpu": Need.ALWAYS,
    "unsupported": Need.ALWAYS,
    "not-wanted": Need.ALWAYS,
}


@dataclass(frozen=True)
class Module:
    """`files` are those that require it. `problem` is why it cannot be loaded, with `hint`.

    Nothing is built for a `side` one, which only side scripts need. One that `is_a_rock` is named
    by a rockspec or a saved model, and by no script. A `planned` one is what a dry run would build.
    `exposed` are the project's files for it that Lua tries only after the install.
    """

    name: str
    rock: str | None
    status: Status
    need: Need
    files: tuple[str, ...]
    side: bool = False
    is_a_rock: bool = False
    planned: bool = False
    obstacle: Obstacle | None = None
    problem: str = ""
    hint: str = ""
    exposed: tuple[OwnFile, ...] = ()

    @property
    def optional(self) -> bool:
        """Whether the main scripts can start without it."""
        least = STOPS_FROM[self.obstacle] if self.obstacle else Need.SOMETIMES
        return self.side or self.need < least

    @property
    def is_lacking(self) -> bool:
        return bool(self.obstacle) and not self.optional

    def blocked(self, obstacle: Obstacle, problem: str, hint: str) -> "Module":
        return replace(self, obstacle=obstacle, problem=problem, hint=hint)

    def without_a_gpu(self) -> "Module":
        hint = "To build it for another machine, add --arch with that machine's targets."
        return self.blocked("no-gpu", "it needs a GPU, and this machine has none", hint)

    def failing(self, error: RebuildError) -> "Module":
        return self.blocked("absent", error.message, error.hint)


@dataclass(frozen=True)
class Script:
    """`needs` are the modules that keep it from being ready, or the line that makes it unsure.

    `why` says that in words, or remarks on a ready one, and `hint` is the next step.
    `variables` before its command and `arguments` after it keep a main script on the CPU.
    """

    path: str
    main: bool
    status: Verdict
    needs: tuple[str, ...] = ()
    why: str = ""
    hint: str = ""
    variables: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()

    @property
    def can_run(self) -> bool:
        return self.status in ("ready", "unsure")

    def judged(self, status: Verdict, needs: tuple[str, ...], why: str, hint: str) -> "Script":
        return replace(self, status=status, needs=needs, why=why, hint=hint)


@dataclass(frozen=True)
class ModelFile:
    """A saved network. It has a `hint` if it needs a GPU that is not there."""

    path: str
    rocks: tuple[str, ...]
    gpu: bool
    hint: str = ""


@dataclass(frozen=True)
class Advice:
    """Writes commands that work on the same install, with the options that the user gave."""

    prefix: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()

    def command(self, *words: object) -> str:
        return shlex.join(["rebuild", *map(str, words), *self.prefix, *self.servers])

    def in_build_environment(self, *words: object) -> str:
        return shlex.join(["rebuild", "exec", *self.prefix, "--", *map(str, words)])
