"""Runs one package's own build in its sandbox, and takes stock of what it installed."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rebuild.install import linking
from rebuild.install.rocks import rocks_folder
from rebuild.install.tree import Install
from rebuild.plan.model import Specification
from rebuild.sandbox import luarocks, run_time
from rebuild.sandbox.cmake_paths import drop_outside_libraries
from rebuild.sandbox.failure import BuildError
from rebuild.sandbox.private_install import Sandbox
from rebuild.sandbox.programs import CONFIGURE_FAILED
from rebuild.system import files, process


def run_build(
    name: str,
    spec: Specification,
    box: Sandbox,
    env: Mapping[str, str],
    log: Path,
    on_line: Callable[[str], None],
) -> None:
    env = {**env, **luarocks.environment(box.root, box.folder, spec.library_prefixes)}
    with log.open("w", buffering=1, encoding="utf-8", errors="replace") as file:

        def note(line: str) -> None:
            file.write(line + "\n")
            on_line(line)

        for command, cwd in _commands(spec, box):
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
    for link, neighbour in build.links.items():
        files.make_way_for(root / link)
        (root / link).symlink_to(neighbour)
    drop_outside_libraries(root, build.exports)
    manifest = f"{rocks_folder(root, Install(root).lua_version)}/manifest"
    if not (installed := box.changes(passed_over=[manifest])):
        raise BuildError(f"{name} reported success and installed nothing", log)
    if spec.recipe.general_cures or build.compiler_at_run_time:
        run_time.bring_named_files(spec, root, installed)
        if build.compiler_at_run_time:
            run_time.preprocess_headers(spec, root, installed, env)
    run_time.bring_opened_libraries(spec, root, installed)
    run_time.bring_programs(spec, root)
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
    for name, file in copies.items():
        files.make_way_for(root / name)
        files.copy_file(file, root / name)
    return list(copies)


def _commands(spec: Specification, box: Sandbox) -> Iterator[tuple[list[str], Path]]:
    build, make = spec.recipe.build, str(box.programs / "make")
    if build.kind == "luarocks":
        for command in luarocks.patch_commands(Install(box.root), spec, box.source):
            yield command, box.source
        yield luarocks.make_command(Install(box.root), spec, box.source), box.source
    elif build.kind == "make":
        yield [make, *build.make], box.source
    else:
        box.build.mkdir(exist_ok=True)
        places = (f"-DCMAKE_INSTALL_PREFIX={box.root}", "-DCMAKE_INSTALL_LIBDIR=lib")
        cmake = str(box.programs / "cmake")
        yield [cmake, str(box.source), "-DCMAKE_BUILD_TYPE=Release", *places], box.build
        yield [make, "install"], box.build
