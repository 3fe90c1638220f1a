"""One Torch7 install as it is on disk: a generation, or a plain folder."""

import os
import re
import stat
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from rebuild.cuda.coverage import GpuCode, find_gpu_code, read_gpu_code
from rebuild.cuda.releases import Version
from rebuild.install.linking import BROUGHT_FOLDER, RUNTIME_FOLDER
from rebuild.install.record import Original, Package, Record, files_in, fingerprint, read_record
from rebuild.install.rocks import Rock, listed_rocks, read_rocks, rocks_folder
from rebuild.recipe.model import INTERPRETER, Recipe
from rebuild.system import elf, files
from rebuild.system.places import STORE_SUFFIX

# Where the path that a plain install was built at can be read, most reliable first.
_BUILT_AT = {
    "share/lua/*/luarocks/site_config.lua": r"LUA_BINDIR\s*=\s*(?:\[\[|[\"'])(/.*?)/+bin/*[]\"']",
    "share/lua/*/torch/paths.lua": r"install_prefix\s*=\s*(?:\[\[|[\"'])(/.*?)/*(?:\]\]|[\"'])",
    "share/cmake/torch/TorchConfig.cmake": r'(?i)Torch_INSTALL_PREFIX\s+"(/.*?)/*"',
    "bin/luarocks": r"\A#!\s*(/.*?)/+bin/lua(?:jit)?\s",
}
# Nothing loads a backup, or what luarocks has renamed because another version is in use.
_NEVER_LOADED = re.compile(r"\.so(\.\d+)*([._-][^\d]|~)|^\w+_(scm|dev|\d)\w*_\d+-")


def own_libraries(root: Path, names: Iterable[str]) -> list[Path]:
    built = (n for n in sorted(names) if ".so" in n and not n.startswith(BROUGHT_FOLDER))
    return [root / name for name in built if elf.is_elf(root / name)]


class Install:
    """Reads lazily and remembers: make a new one after the files change.

    `by_content` also finds an edit that kept its file's size and time, and reads every file.
    """

    def __init__(self, root: Path, *, by_content: bool = False) -> None:
        self.root, self._by_content = root, by_content
        self._digests: dict[str, str | None] = {}

    def digest(self, name: str) -> str | None:
        """A file's fingerprint; None if it is gone. The record's holds while size and time do."""
        if name not in self._digests:
            self._digests[name] = self._read_digest(name)
        return self._digests[name]

    def _read_digest(self, name: str) -> str | None:
        try:
            status = os.lstat(f"{self.root}/{name}")
        except OSError:
            return None
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return None
        if not self.record:
            return fingerprint(self.root, name)
        # The run-time libraries are large, and only copies.
        trusted = not self._by_content or name.startswith(RUNTIME_FOLDER)
        if trusted and (state := self.record.files.get(name)) and state.matches(status):
            return state.digest
        return fingerprint(self.root, name, self.record.path)

    @cached_property
    def record(self) -> Record | None:
        return read_record(self.root)

    @property
    def packages(self) -> dict[str, Package]:
        """Those that we built."""
        return self.record.packages if self.record else {}

    def recorded_files(self, package: str) -> dict[str, str]:
        """With their digests as built; none if we did not build it."""
        return self.packages[package].files if package in self.packages else {}

    @property
    def copy_of(self) -> Original | None:
        return self.record.copy_of if self.record else None

    def first_prefix(self, prefix: Path) -> Path:
        """Where a checkout would lie around it: a copy has left that behind."""
        return Path(self.copy_of.prefix) if self.copy_of else prefix

    @cached_property
    def interpreter(self) -> Path:
        luajit, lua = self.root / "bin/luajit", self.root / "bin/lua"
        return lua if os.path.lexists(lua) and not os.path.lexists(luajit) else luajit

    @cached_property
    def real_interpreter(self) -> Path:
        """The program behind the launcher, if there is a launcher."""
        real = self.root / "libexec" / self.interpreter.name
        return real if real.exists() else self.interpreter

    @property
    def interpreter_package(self) -> Package | None:
        """None if someone else made the interpreter."""
        return self.packages.get(INTERPRETER)

    @cached_property
    def lua_version(self) -> str:
        for pattern in ("share/lua/5.*/torch", "share/lua/5.*/luarocks", "share/lua/5.*/*"):
            for path in sorted(self.root.glob(pattern)):
                return path.parent.name
        return "5.1"

    @cached_property
    def rocks(self) -> dict[str, Rock]:
        return read_rocks(self.root, self.lua_version)

    @cached_property
    def listed_rocks(self) -> set[str]:
        return listed_rocks(self.root, self.lua_version)

    @cached_property
    def built_at(self) -> list[str]:
        """The paths that its files take it to be at."""
        if self.record:
            return [self.record.path]
        found = [
            match[1]
            for pattern, expression in _BUILT_AT.items()
            for file in self.root.glob(pattern)
            if file.is_file() and (match := re.search(expression, os.fsdecode(file.read_bytes())))
        ]
        return [path for path in dict.fromkeys(found) if path not in ("/usr", "/usr/local")]

    def matching(self, patterns: Iterable[str]) -> list[Path]:
        """The files that match, each once however many symlinks lead to it."""
        paths = (path for pattern in patterns for path in sorted(self.root.glob(pattern)))
        in_use = (p for p in paths if p.is_file() and not _NEVER_LOADED.search(p.name))
        return list(dict.fromkeys(map(self.resolve, in_use)))

    def resolve(self, path: str | Path) -> Path:
        """Follows symlinks, but for any on the way to `root`: a store may be one."""
        real, real_root = Path(os.path.realpath(path)), self.root.resolve()
        return self.root / real.relative_to(real_root) if real.is_relative_to(real_root) else real

    def owned_by(self, recipe: Recipe) -> list[str]:
        """The files and folders that a rebuild clears away, whoever put them there."""
        paths = (path for pattern in recipe.owned for path in sorted(self.root.glob(pattern)))
        return [str(path.relative_to(self.root)) for path in paths]

    def gpu_code(self, recipe: Recipe) -> tuple[GpuCode, ...]:
        if recipe.gpu and recipe.gpu.files:
            return tuple(map(read_gpu_code, self.matching(recipe.gpu.files)))
        own = self.libraries_of(recipe) if recipe.gpu or recipe.general_cures else ()
        return tuple(code for code in map(read_gpu_code, own) if code.containers or code.error)

    def libraries_of(self, recipe: Recipe) -> list[Path]:
        """Those that a package built, whether luarocks knows of them or not."""
        rock = self.rocks.get(recipe.rock)
        names = {*(rock.files or () if rock else ()), *self.recorded_files(recipe.rock)}
        return own_libraries(self.root, names)

    @cached_property
    def gpu_libraries(self) -> list[GpuCode]:
        """Every binary with kernels that is in use, but for the toolkit's that a bundle brought."""
        return [
            code
            for code in find_gpu_code(self.root)
            if code.containers
            and not code.path.is_relative_to(self.root / RUNTIME_FOLDER)
            and not _NEVER_LOADED.search(code.path.name)
        ]

    @property
    def toolkit(self) -> Version | None:
        """The CUDA that we built it with."""
        return max(filter(None, (package.cuda for package in self.packages.values())), default=None)

    @property
    def runs_on_luajit(self) -> bool:
        """Whether its rocks would: LuaJIT has the C interface of Lua 5.1."""
        return self.lua_version == "5.1"

    @property
    def has_luarocks_2(self) -> bool:
        return (self.root / "lib/luarocks/rocks").is_dir()

    @property
    def lua_heap(self) -> str:
        """The heap that it is meant to have."""
        return (self.interpreter_package and self.interpreter_package.lua_heap) or "small"

    @property
    def is_in_store(self) -> bool:
        return self.root.parent.name.endswith(STORE_SUFFIX)

    @property
    def moved_from(self) -> str:
        """The place that its files name, if it is no longer there."""
        return next((path for path in self.built_at if self.resolve(path) != self.root), "")

    def missing_files(self, rock_name: str) -> tuple[str, ...]:
        rock = self.rocks.get(rock_name)
        if not rock or rock.files is None:
            return (f"{rocks_folder(self.root, self.lua_version)}/{rock_name}",)
        return tuple(file for file in rock.files if not os.path.exists(self.root / file))

    def changed_by_hand(self) -> list[str]:
        """Files added, changed or removed since we finished this generation.

        Of an install that we did not build, only the edits that luarocks' checksums show.
        """
        if not self.record:
            return sorted(file for rock in self.rocks.values() for file in self.edited_lua(rock))
        known = self.record.files
        names = files_in(self.root).keys() | known.keys()
        return sorted(
            name for name in names if name not in known or self.digest(name) != known[name].digest
        )

    def ever_changed_by_hand(self) -> set[str]:
        """In this generation, or in those that it was copied from."""
        return {*(self.record.by_hand if self.record else ()), *self.changed_by_hand()}

    def edited_lua(self, rock: Rock) -> list[str]:
        return [
            file
            for file, md5 in (rock.files or {}).items()
            if file.endswith(".lua")
            and (self.root / file).is_file()
            and files.digest_of(self.root / file, "md5") != md5
        ]
