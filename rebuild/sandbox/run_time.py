"""Gives a rock what it needs as it loads, so that it still has that on another machine."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rebuild.install import relocate
from rebuild.install.linking import BROUGHT_FOLDER
from rebuild.plan.model import Specification
from rebuild.recipe.model import Recipe
from rebuild.rocks.lua_source import read_lua
from rebuild.sandbox.manual_build_env import PREPROCESSED
from rebuild.sandbox.programs import write_script
from rebuild.store.launcher import FETCHED_PROGRAMS
from rebuild.system import elf, files, process
from rebuild.toolchain.registry import fetched_root

_PROGRAM_COPIES = "libexec/program-copies"
# Names in an install, each with the file that it is a copy of, or the name that it links to.
Places = Mapping[str, Path | str]


def provide(spec: Specification, root: Path, names: Sequence[str], env: Mapping[str, str]) -> None:
    """`names` are the files that the rock installed. A library that it was given wins."""
    if spec.recipe.general_cures or spec.recipe.build.compiler_at_run_time:
        _bring_named_files(spec, root, names)
    if spec.recipe.build.compiler_at_run_time and spec.compiler:
        _preprocess_headers(spec.recipe, spec.compiler.cc, root, names, env)
    put(root, {**opened_libraries(spec), **_given_libraries(spec, root, names)})
    for program in (program for library in spec.libraries for program in library.programs):
        copy, script = f"{_PROGRAM_COPIES}/{program.name}", root / FETCHED_PROGRAMS / program.name
        put(root, {copy: program})
        beside = os.path.relpath(root / copy, script.parent)
        write_script(script, "fetched-program", original=program, copy=beside)


def put(root: Path, places: Places) -> None:
    for name, original in places.items():
        files.make_way_for(root / name)
        if isinstance(original, Path):
            files.copy_file(original, root / name)
        else:
            (root / name).symlink_to(original)


def is_a_copy(name: str) -> bool:
    """Whether it lies where we put what a rock opens or runs. Several rocks may have that."""
    folder, file = os.path.split(name)
    return folder in (FETCHED_PROGRAMS, _PROGRAM_COPIES) or (folder == "lib" and ".so" in file)


def opened_libraries(spec: Specification) -> Places:
    """Lua opens a library by its name, which the interpreter looks for in `lib`."""
    places: dict[str, Path | str] = {}
    for library in (library for library in spec.libraries if library.is_linked):
        if library.opened_as or (library.prefix and not spec.recipe.build.compiles):
            soname = elf.read_linkage(library.file).soname or library.file.name
            places[f"lib/{library.opened_as or library.file.name}"] = soname
            places[f"lib/{soname}"] = library.file
    return places


def _bring_named_files(spec: Specification, root: Path, names: Iterable[str]) -> None:
    """Lua that has the path of a fetched library or of its headers gets the path of a copy."""
    scripts = [name for name in names if name.endswith(".lua") and not (root / name).is_symlink()]
    text = b"\n".join(relocate.read_if_text(root / name) or b"" for name in scripts)
    moves = {}
    for prefix in filter(fetched_root, spec.library_prefixes):
        home = root / BROUGHT_FOLDER / spec.recipe.rock / prefix.name
        for inner in set(re.findall(re.escape(os.fsencode(prefix)) + rb"/+([\w./+-]*\w)", text)):
            named, copy = prefix / os.fsdecode(inner), home / os.fsdecode(inner)
            if b".." in inner or not (named.is_file() or inner.startswith(b"include")):
                continue
            moves[str(named)] = str(copy)
            inside = [name for name, _ in files.walk(named)] if named.is_dir() else ["."]
            put(copy, {name: named / name for name in inside if (named / name).is_file()})
    relocate.relocate_files(root, scripts if moves else (), moves)


def _preprocess_headers(
    recipe: Recipe, gcc: Path, root: Path, names: Iterable[str], env: Mapping[str, str]
) -> None:
    """What gcc makes of its libraries' headers and of its own, for a machine with no gcc."""
    headers = [library.header for library in recipe.libraries if library.header]
    headers += [str(root / name) for name in names if name.endswith(".h")]
    for header in headers:
        source = os.fsencode(f'#include "{header}"\n')
        result = process.run([gcc, "-E", "-x", "c", "-"], stdin=source, env=env)
        if result.ok:
            kept = root / PREPROCESSED / recipe.rock / os.path.basename(header)
            files.write_text(kept, result.stdout)


def _given_libraries(spec: Specification, root: Path, names: Iterable[str]) -> Places:
    """A rock may compute the name that it opens, so one that uses the FFI gets them all."""
    if not spec.recipe.given:
        return {}
    scripts = (root / name for name in names if name.endswith(".lua") or name.startswith("bin/"))
    lua = [read_lua(relocate.read_if_text(file) or b"") for file in scripts if file.is_file()]
    if not any("ffi" in (*file.strings, *file.tables) for file in lua):
        return {}
    # Those that it spells out may belong to a package that the given ones depend on.
    spelt = {_file_name_of(name) for file in lua for name in file.opened if "/" not in name}
    places: dict[str, Path | str] = {}
    for given in (found for found in reversed(spec.libraries) if found.file == found.prefix):
        named = (given.folder / name for name in sorted(spelt))
        for file in (file for file in (*given.openable, *named) if elf.is_elf(file.resolve())):
            soname = elf.read_linkage(file).soname or file.name
            links = file.name, f"{file.name.partition('.so')[0]}.so"
            places |= {f"lib/{link}": soname for link in links} | {f"lib/{soname}": file}
    return places


def _file_name_of(opened: str) -> str:
    """As LuaJIT completes it."""
    return f"lib{opened.removeprefix('lib')}{'' if '.' in opened else '.so'}"
