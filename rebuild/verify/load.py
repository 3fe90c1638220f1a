"""Whether a package loads, and from its own install only.

A rock's commands are judged without being started: they may do anything.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from rebuild.install.linking import missing_libraries
from rebuild.install.rocks import is_lua_script, main_modules
from rebuild.install.tree import Install
from rebuild.recipe.conventions import conventions
from rebuild.recipe.model import Recipe
from rebuild.rocks.lua_source import Need, read_lua
from rebuild.system import elf, process
from rebuild.system.places import STORE_SUFFIX
from rebuild.system.scripts import literal
from rebuild.system.text import listed, some
from rebuild.toolchain.registry import fetched_root
from rebuild.verify.devices import cuda_cannot_start
from rebuild.verify.lua import LuaOutcome, skipping

NAME = "loads"


def named_code(install: Install, recipe: Recipe) -> str:
    """Loads what the recipe names. Empty if there is nothing to load."""
    modules = recipe.load.require
    if modules is None:
        modules = (recipe.rock,) if recipe.build.kind == "luarocks" and not recipe.gpu else ()
    libraries = install.matching([*(recipe.gpu.files if recipe.gpu else ()), *recipe.load.open])
    lines = [f"require({literal(module)})" for module in modules]
    lines += [f"open_library({literal(os.path.relpath(p, install.root))})" for p in libraries]
    lines += [
        f"error({literal(f'nothing matches {pattern}')}, 0)"
        for pattern in recipe.load.open
        if not install.matching([pattern])
    ]
    return "\n".join(lines)


def opening_code(install: Install, recipe: Recipe) -> str:
    """Loads what th would have loaded, and opens each library that the rock built."""
    known = conventions()
    first = [known.loaded_first, *(name for name in known.prompt if name in recipe.needs)]
    libraries = (os.path.relpath(path, install.root) for path in install.libraries_of(recipe))
    lines = [f"require({literal(name)})" for name in first if name in install.rocks]
    return "\n".join([*lines, *(f"open_library({literal(name)})" for name in libraries)])


def requiring_code(install: Install, recipe: Recipe) -> str:
    rock, named = install.rocks.get(recipe.rock), recipe.load.require
    others = [name for name in install.recorded_files(recipe.rock) if "/luarocks/" not in name]
    if not (others or (rock and (rock.modules or rock.commands))):
        return "error('it installed no module, no library and no command', 0)"
    modules = main_modules(recipe.rock, rock.modules if rock else ()) if named is None else named
    commands = _commands_of(install, recipe.rock) if named is None else {}
    scripts = {name: file for name, file in commands.items() if is_lua_script(file)}
    for name in (name for name in commands if name not in scripts):
        if why := _why_it_cannot_start(install, commands[name]):
            return f"error({literal(f'{name} cannot start: {why}')}, 0)"
    lines = [f"require({literal(module)})" for module in modules]
    lines = lines or [line for file in scripts.values() for line in _script_lines(install, file)]
    if lines or install.libraries_of(recipe):
        return "\n".join(lines)
    why = f"nothing speaks against {some(commands)}, but a rock's programs are not started"
    return skipping(why if commands else f"{recipe.rock} has no module to load")


def _script_lines(install: Install, script: Path) -> Iterator[str]:
    """Compiles it, and loads what it always requires. The script itself is not run."""
    yield f"compile_script({literal(os.path.relpath(script, install.root))})"
    code = read_lua(script.read_bytes())
    # With paths of its own, it may find what we would not.
    for load in () if code.paths else code.loads:
        if load.kind == "module" and load.need == Need.ALWAYS:
            yield f"require({literal(load.name)})"


def _commands_of(install: Install, rock: str) -> dict[str, Path]:
    """Each with the file that holds its code. luarocks puts only a wrapper for Lua into `bin`."""
    found = install.rocks.get(rock)
    names = {*(found.commands if found else ()), *install.recorded_files(rock)}
    commands = {}
    for name in sorted(name for name in names if name.startswith("bin/")):
        deployed = install.root / name
        original = install.root / found.folder / name if found else deployed
        commands[name] = original if original.is_file() and not elf.is_elf(deployed) else deployed
    return {name: file for name, file in commands.items() if file.is_file()}


def _why_it_cannot_start(install: Install, program: Path) -> str:
    """Of a binary, or a script that is not Lua. Empty if nothing speaks against it."""
    head = _head(program)
    if head.startswith(b"#!"):
        words = os.fsdecode(head[2:].partition(b"\n")[0]).split()
        runners = [word for word in words if not word.startswith("-") and "=" not in word]
        runners = runners[: 2 if runners and runners[0].endswith("/env") else 1]
        path = f"{install.root}/bin:{os.environ.get('PATH', '')}:{process.SYSTEM_PATH}"
        absent = [runner for runner in runners if not shutil.which(runner, path=path)]
    elif not head.startswith(elf.MAGIC):
        return "it is not a program for Linux"
    elif _processor(head) != _processor(_head(Path(sys.executable))):
        return "it was built for another processor"
    else:
        absent = missing_libraries(program)
    return f"it needs {listed(absent)}, which this machine lacks" if absent else ""


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(256)


def _processor(header: bytes) -> bytes:
    """An ELF header's word size, byte order and machine."""
    return header[4:6] + header[18:20]


def judge_load(install: Install, outcome: LuaOutcome, may_load_strays: bool) -> LuaOutcome:
    if outcome.status == "failed" and cuda_cannot_start(outcome.detail):
        return LuaOutcome("not-run", "it starts CUDA as it loads, which cannot start here")
    if outcome.status != "passed" or may_load_strays:
        return outcome
    if strays := stray_files(install, outcome.files):
        return LuaOutcome("failed", f"it loads {some(strays)} from outside this install")
    return LuaOutcome("passed", "from this install only")


def stray_files(install: Install, loaded: Iterable[str]) -> list[str]:
    """Modules from anywhere else, files of other generations, and namesakes of our libraries."""
    root = install.root
    own = {p.name: p for pattern in ("lib/*.so*", "lib/lua/*/*.so") for p in root.glob(pattern)}
    strays = []
    for name in loaded:
        path = install.resolve(name)
        if path.is_relative_to(root):
            continue
        in_a_store = any(parent.name.endswith(STORE_SUFFIX) for parent in path.parents)
        in_a_store |= install.is_in_store and path.is_relative_to(root.parent.resolve())
        is_a_namesake = path.name in own and _takes_the_place_of(own[path.name], path)
        if path.suffix == ".lua" or is_a_namesake or in_a_store:
            strays.append(name)
    return strays


def _takes_the_place_of(own: Path, other: Path) -> bool:
    """A Lua module may be named like the C library that it wraps, and we copy fetched libraries."""
    return not fetched_root(other) and (_is_a_module(other) or not _is_a_module(own))


def _is_a_module(library: Path) -> bool:
    return os.access(library, os.R_OK) and b"luaopen_" in library.read_bytes()
