"""The checks that are Lua: which an install gets, and how they are run on the CPU."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from rebuild.install.package_status import find_package
from rebuild.install.tree import Install
from rebuild.plan.conditions import due_cures, missing_cures
from rebuild.recipe import model
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.system import process
from rebuild.system.scripts import literal
from rebuild.system.text import read_text
from rebuild.verify import load, lua
from rebuild.verify.check import Check

STARTS, SYMBOLS = "starts", "symbols"
AT_ONCE = min(4, len(os.sched_getaffinity(0)))
SECONDS_TO_START = 30

_NOT_TORCHS = "The interpreter does not behave as Torch7's did; 'rebuild repair' replaces it."
_UNCURED = "It was built without a cure, and gives wrong results; 'rebuild repair' mends it."
_UNEDITED = "it was built without the edit that this proves"
_UNBOUND = "It calls a function that is nowhere to be found, and will stop when it gets there."


@dataclass(frozen=True)
class LuaCheck:
    """A check that can run here, or be sent to a node; `judge` reads its outcome either way."""

    package: str
    name: str
    code: str
    on_gpu: bool = False
    warning: str = ""
    env: dict[str, str] = field(default_factory=dict)
    may_load_strays: bool = False

    def judge(self, install: Install, outcome: lua.LuaOutcome) -> Check:
        if self.name == load.NAME:
            outcome = load.judge_load(install, outcome, self.may_load_strays)
        if self.warning and outcome.status == "failed":
            return Check(self.package, self.name, "warning", f"{self.warning} ({outcome.detail})")
        return Check(self.package, self.name, outcome.status, outcome.detail)


def lua_checks(
    install: Install,
    book: RecipeBook,
    names: Sequence[str],
    heap: str = "",
    carried: Container[str] = (),
) -> Iterator[LuaCheck]:
    """`heap` is by default the install's. The packages that are `carried` came into a new
    generation as they were: a fault of theirs that `repair` mends is only a warning there.
    """
    for name in names:
        if name == INTERPRETER:
            yield LuaCheck(name, STARTS, "")
        yield from _of_loading(install, book, name)
        for check in book.recipes[name].checks:
            if check.lua_heap in (None, heap or install.lua_heap):
                yield _of_results(install, book, name, check, carried)


def _of_loading(install: Install, book: RecipeBook, name: str) -> Iterator[LuaCheck]:
    recipe = book.recipes[name]
    # torch/distro installs rocks that never loaded, such as those for a library that is absent.
    by_hand = is_foreign_build(install, book, name)
    excuse = f"{name} was installed by hand, and does not load." if by_hand else ""
    if not recipe.load.as_installed:
        if code := load.named_code(install, recipe):
            # Without a GPU, binding every symbol is the most that can be proved of a GPU library.
            env = lua.BIND_NOW if recipe.gpu else {}
            yield LuaCheck(name, load.NAME, code, warning=excuse, env=env)
        return
    opening, has_libraries = load.opening_code(install, recipe), install.libraries_of(recipe)
    on_cpu = whole = f"{opening}\n{load.requiring_code(install, recipe)}"
    if recipe.load.needs_gpu:
        rest = "" if has_libraries else lua.skipping(f"{recipe.rock} loads only on a GPU")
        on_cpu = f"{opening}\n{rest}"
    yield LuaCheck(name, load.NAME, on_cpu, warning=excuse)
    if has_libraries:
        yield LuaCheck(name, SYMBOLS, opening, warning=_UNBOUND, env=lua.BIND_NOW)
    if recipe.load.needs_gpu:
        yield LuaCheck(name, "loads with CUDA", whole, on_gpu=True, warning=excuse)


def _of_results(
    install: Install, book: RecipeBook, name: str, check: model.Check, carried: Container[str]
) -> LuaCheck:
    code = f"{read_text(check.prelude)}\n{check.lua}" if check.prelude else check.lua
    is_pinned = "differs" in code and is_at_the_pins(install, book, name)
    warning = "" if is_pinned else check.warning
    if (check.of_interpreter or name == INTERPRETER) and INTERPRETER in carried:
        warning = warning or _NOT_TORCHS
    elif name in carried and _may_lack_a_cure(install, book, name, check.name):
        warning = warning or _UNCURED
    # An edit is proved only where the package was built with it.
    edits = (e for s in book.recipes[name].settings for e in s.edits if e.check == check.name)
    made = install.packages[name].edits if name in install.packages else ()
    if not all(any(line.endswith(edit.why) for line in made) for edit in edits):
        code = lua.skipping(_UNEDITED)
    elif check.data:
        code = f"data = {literal(read_text(check.data))} {code}"
    code = f"pinned = {str(is_pinned).lower()} {code}"
    return LuaCheck(name, check.name, code, check.gpu, warning)


def is_at_the_pins(install: Install, book: RecipeBook, name: str) -> bool:
    """Whether it and all that it needs are what we ship, with no edit of the user's."""

    def is_ours(name: str) -> bool:
        found, source = find_package(install, name, book.recipes[name]), book.recipes[name].source
        is_at_a_pin = found and found.package and found.package.origin.identity in source.commits
        return bool(found and is_at_a_pin and not found.edited and name in book.pinned)

    return all(is_ours(n) for n in book.in_order([name]) if n != INTERPRETER or n == name)


def _may_lack_a_cure(install: Install, book: RecipeBook, name: str, check: str) -> bool:
    """Its own, or that of a package below it."""
    packages, below = install.packages, book.in_order([name])
    shown = {cure.check for n in below for cure in due_cures(book, n, packages.get(n))}
    return check in shown or any(
        missing_cures(book, n, packages[n]) for n in below if n in packages
    )


def cure_checks(install: Install, book: RecipeBook, names: Sequence[str]) -> list[LuaCheck]:
    """The checks on the CPU that show whether a package needs one of its cures."""
    due = {n: {c.check for c in due_cures(book, n, install.packages.get(n))} for n in names}
    scripts = lua_checks(install, book, [name for name in names if due[name]])
    return [s for s in scripts if s.name in due[s.package] and not s.on_gpu]


def is_foreign_build(install: Install, book: RecipeBook, name: str) -> bool:
    """Whether it is someone else's build of a rock whose recipe was derived."""
    return name in book.derived and name not in install.packages


def run_on_cpu(
    install: Install, scripts: Sequence[LuaCheck], *, through_launcher: bool = True
) -> list[Check]:
    """If the interpreter does not start, that is the only result."""
    ours = install.packages

    def run(script: LuaCheck) -> Check:
        # What we built must need no help; what came before may count on the user's settings.
        env = script.env | ({} if script.package in ours else lua.users_library_path(install))
        seconds = SECONDS_TO_START if script.name == STARTS else lua.SECONDS
        outcome = lua.run_lua(install, script.code, env, seconds, through_launcher=through_launcher)
        return script.judge(install, outcome)

    first = [run(script) for script in scripts if script.name == STARTS]
    if cannot_start(first):
        return first
    others = [partial(run, script) for script in scripts if script.name != STARTS]
    return [*first, *process.in_parallel(others, AT_ONCE)]


def cannot_start(checks: Sequence[Check]) -> bool:
    return any(check.name == STARTS and check.status == "failed" for check in checks)
