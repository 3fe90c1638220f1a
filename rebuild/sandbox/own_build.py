"""One package's own build in its sandbox: running it, and taking stock of what it installed."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda.coverage import read_gpu_code
from rebuild.install import linking
from rebuild.install.rocks import rocks_folder
from rebuild.install.tree import Install, own_libraries
from rebuild.plan.model import Specification
from rebuild.sandbox import luarocks, run_time
from rebuild.sandbox.failure import BuildError
from rebuild.sandbox.private_install import Sandbox
from rebuild.sandbox.programs import CONFIGURE_FAILED
from rebuild.system import files, process
from rebuild.verify.binaries import check_exact
from rebuild.verify.check import Check, require_passed
from rebuild.verify.flags import GATE_MARK, check_flags
from rebuild.verify.log import check_log

_LINK_LIST = re.compile(
    rb'((?:IMPORTED_LINK_INTERFACE_LIBRARIES\w*|INTERFACE_LINK_LIBRARIES) ")([^"]*)'
)


@dataclass(frozen=True)
class OwnBuild:
    name: str
    spec: Specification
    box: Sandbox
    env: Mapping[str, str]
    log: Path

    def run(self, on_line: Callable[[str], None]) -> None:
        spec, box = self.spec, self.box
        env = {**self.env, **luarocks.environment(box.root, box.folder, spec.library_prefixes)}
        cwd = box.build if spec.recipe.build.kind == "cmake" else box.source
        cwd.mkdir(exist_ok=True)
        with self.log.open("w", buffering=1, encoding="utf-8", errors="replace") as file:

            def note(line: str) -> None:
                file.write(line + "\n")
                on_line(line)

            for command in _commands(spec, box):
                file.write(f"$ {shlex.join(command)}\n")
                status = process.stream(command, env=env, cwd=cwd, on_line=note)
                if status or (box.folder / CONFIGURE_FAILED).exists():
                    if (box.folder / GATE_MARK).exists():
                        require_passed([check_flags(self.name, box.folder, spec.targets)])
                    raise BuildError(f"{self.name} failed to build", self.log)

    def collect_installed_files(self) -> list[str]:
        """The files that it installed, those outside luarocks' manifest included."""
        build, box, root = self.spec.recipe.build, self.box, self.box.root
        for pattern, place in build.install.items():
            if not copy_matches(box.source, {pattern: place}, root):
                hint = "Correct build.install."
                raise BuildError(f"{self.name} built no {pattern}", self.log, hint)
        run_time.put(root, build.links)
        _drop_outside_libraries(root, build.exports)
        manifest = f"{rocks_folder(root, Install(root).lua_version)}/manifest"
        if not (installed := box.changes(passed_over=[manifest])):
            raise BuildError(f"{self.name} reported success and installed nothing", self.log)
        run_time.provide(self.spec, root, installed, self.env)
        names = box.changes(passed_over=[manifest])
        real = [str(root.resolve())] if root.resolve() != root else []
        gone = [str(place) for p in (box.source, box.build) for place in (p, p.resolve())]
        tools = self.spec.library_folders
        for file in names:
            linking.set_search_path(root, file, former_roots=real, offered=tools, withdrawn=gone)
        return names

    def check_gpu_code(self, names: Sequence[str]) -> list[Check]:
        """Raises unless the files `names` hold exactly the targets."""
        recipe, targets, root = self.spec.recipe, self.spec.targets, self.box.root
        if not (gpu := recipe.gpu):
            return []
        checks = []
        # With the fixes for old rocks, what a build says of architectures is not what nvcc gets.
        if gpu.files and not recipe.general_cures:
            checks.append(check_log(self.name, self.log, targets))
            checks.append(check_flags(self.name, self.box.folder, targets))
        libraries = Install(root).matching(gpu.files) if gpu.files else own_libraries(root, names)
        code = list(map(read_gpu_code, libraries))
        checks.append(check_exact(self.name, code, targets, required=bool(gpu.files)))
        require_passed(checks)
        return checks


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
