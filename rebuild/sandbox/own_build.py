"""Runs one package's own build in its sandbox, and takes stock of what it installed."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from rebuild.install import linking
from rebuild.install.rocks import rocks_folder
from rebuild.install.tree import Install
from rebuild.plan.model import Specification
from rebuild.sandbox import luarocks, run_time
from rebuild.sandbox.failure import BuildError
from rebuild.sandbox.private_install import Sandbox
from rebuild.sandbox.programs import CONFIGURE_FAILED
from rebuild.system import files, process

_LINK_LIST = re.compile(
    rb'((?:IMPORTED_LINK_INTERFACE_LIBRARIES\w*|INTERFACE_LINK_LIBRARIES) ")([^"]*)'
)


def run_build(
    name: str,
    spec: Specification,
    box: Sandbox,
    env: Mapping[str, str],
    log: Path,
    on_line: Callable[[str], None],
) -> None:
    env = {**env, **luarocks.environment(box.root, box.folder, spec.library_prefixes)}
    cwd = box.build if spec.recipe.build.kind == "cmake" else box.source
    cwd.mkdir(exist_ok=True)
    with log.open("w", buffering=1, encoding="utf-8", errors="replace") as file:

        def note(line: str) -> None:
            file.write(line + "\n")
            on_line(line)

        for command in _commands(spec, box):
            file.write(f"$ {shlex.join(command)}\n")
            status = process.stream(command, env=env, cwd=cwd, on_line=note)
            if status or (box.folder / CONFIGURE_FAILED).exists():
                raise BuildError(f"{name} failed to build", log)


def collect_installed_files(
    name: str, spec: Specification, box: Sandbox, env: Mapping[str, str], log: Path
) -> list[str]:
    """The files that it installed, those outside luarocks' manifest included."""
    build, root = spec.recipe.build, box.root
    for pattern, place in build.install.items():
        if not copy_matches(box.source, {pattern: place}, root):
            raise BuildError(f"{name} built no {pattern}", log, "Correct build.install.")
    run_time.put(root, build.links)
    _drop_outside_libraries(root, build.exports)
    manifest = f"{rocks_folder(root, Install(root).lua_version)}/manifest"
    if not (installed := box.changes(passed_over=[manifest])):
        raise BuildError(f"{name} reported success and installed nothing", log)
    run_time.provide(spec, root, installed, env)
    names = box.changes(passed_over=[manifest])
    real = str(root.resolve())
    for file in names:
        linking.set_search_path(
            root,
            file,
            former_roots=[real] * (real != str(root)),
            offered=spec.library_folders,
            withdrawn=[str(place) for p in (box.source, box.build) for place in (p, p.resolve())],
        )
    return names


def copy_matches(source: Path, places: Mapping[str, str], root: Path) -> list[str]:
    """Copies what matches each pattern to its file or `folder/`, and returns the new names."""
    copies = {
        f"{place}{file.name}" if place.endswith("/") else place: file
        for pattern, place in places.items()
        for file in sorted(filter(Path.is_file, source.glob(pattern)))
    }
    run_time.put(root, copies)
    return list(copies)


def _commands(spec: Specification, box: Sandbox) -> list[list[str]]:
    build, make, cmake = spec.recipe.build, str(box.programs / "make"), str(box.programs / "cmake")
    if build.kind == "luarocks":
        return luarocks.commands(spec, box.root, box.source)
    if build.kind == "make":
        return [[make, *build.make]]
    places = (f"-DCMAKE_INSTALL_PREFIX={box.root}", "-DCMAKE_INSTALL_LIBDIR=lib")
    return [[cmake, str(box.source), "-DCMAKE_BUILD_TYPE=Release", *places], [make, "install"]]


def _drop_outside_libraries(root: Path, exports: Iterable[str]) -> None:
    """CMake would have every dependant link them by their absolute paths, which hold neither in
    another container nor after an import. The package's own libraries bring them in at run time."""
    inside = os.fsencode(root) + b"/"

    def pruned(match: re.Match[bytes]) -> bytes:
        items = match[2].split(b";")
        return match[1] + b";".join(i for i in items if i[:1] != b"/" or i.startswith(inside))

    for path in (path for pattern in exports for path in root.glob(pattern)):
        with files.writable(path):
            path.write_bytes(_LINK_LIST.sub(pruned, path.read_bytes()))
