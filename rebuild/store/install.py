"""One Torch7 install as it is on disk: a generation, or a plain folder."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rebuild import elf, files
from rebuild.cuda.coverage import GpuCode, find_gpu_code, read_gpu_code
from rebuild.cuda.releases import Version
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Recipe
from rebuild.store.linking import RUNTIME_FOLDER
from rebuild.store.record import OWN_FOLDER, Package, Record, current_digest, read_record
from rebuild.store.rocks import Rock, listed_rocks, read_rocks, rocks_folder

# Where the path that a plain install was built at can be read, most reliable first.
_BUILT_AT = {
    "share/lua/*/luarocks/site_config.lua": r"LUA_BINDIR\s*=\s*(?:\[\[|[\"'])(/.*?)/+bin/*[]\"']",
    "share/lua/*/torch/paths.lua": r"install_prefix\s*=\s*(?:\[\[|[\"'])(/.*?)/*(?:\]\]|[\"'])",
    "share/cmake/torch/TorchConfig.cmake": r'(?i)Torch_INSTALL_PREFIX\s+"(/.*?)/*"',
    "bin/luarocks": r"\A#!\s*(/.*?)/+bin/lua(?:jit)?\s",
}
# Nothing loads a backup, or what luarocks has renamed because another version is in use.
_NEVER_LOADED = re.compile(r"\.so(\.\d+)*([._-][^\d]|~)|^\w+_(scm|dev|\d)\w*_\d+-")
_INSTALL_SECONDS = 600


@dataclass(frozen=True)
class Installed:
    """A package as found. Without `package`, someone else built it, and we know not from what.

    `edits_digest` stands for what its `edited` files hold now.
    """

    package: Package | None
    missing: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()
    edits_digest: str = ""


class Install:
    """Reads lazily and remembers: make a new one after the files change."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def record(self) -> Record | None:
        return read_record(self.root)

    @cached_property
    def interpreter(self) -> Path:
        luajit, lua = self.root / "bin/luajit", self.root / "bin/lua"
        return lua if os.path.lexists(lua) and not os.path.lexists(luajit) else luajit

    @cached_property
    def real_interpreter(self) -> Path:
        """The program behind the launcher, if there is a launcher."""
        real = self.root / "libexec" / self.interpreter.name
        return real if real.exists() else self.interpreter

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
        return list(dict.fromkeys(path.resolve() for path in in_use))

    def gpu_code(self, recipe: Recipe) -> tuple[GpuCode, ...]:
        paths = self.matching(recipe.gpu.files if recipe.gpu else ())
        return tuple(map(read_gpu_code, paths))

    @cached_property
    def gpu_libraries(self) -> list[GpuCode]:
        """Every binary with kernels that is in use, but for the toolkit's that a bundle brought."""
        packages = self.record.packages.values() if self.record else ()
        left_over = {self.root / f for p in packages if self._was_removed(p) for f in p.files}
        return [
            code
            for code in find_gpu_code(self.root)
            if code.containers
            and code.path not in left_over
            and not code.path.is_relative_to(self.root / RUNTIME_FOLDER)
            and not _NEVER_LOADED.search(code.path.name)
        ]

    @property
    def toolkit(self) -> Version | None:
        """The CUDA that we built it with."""
        packages = self.record.gpu_packages if self.record else []
        return max((Version.parse(package.toolkit) for package in packages), default=None)

    @property
    def moved_from(self) -> str:
        """The place that its files name, if it is no longer there."""
        return next((path for path in self.built_at if Path(path).resolve() != self.root), "")

    def packages(self, book: RecipeBook) -> dict[str, Installed]:
        """Those that have a recipe, in build order."""
        return {
            name: found
            for name in book.in_order(book.recipes)
            if (found := self.find(name, book.recipes[name]))
        }

    def find(self, name: str, recipe: Recipe) -> Installed | None:
        package = self.record.packages.get(name) if self.record else None
        rock = self.rocks.get(recipe.rock)
        if package and self._was_removed(package):
            return None
        if package:
            changed = {
                file: now
                for file, digest in package.files.items()
                if (now := current_digest(self.root, file, self.record)) != digest
                and not _is_followed_link(package, file, now)
            }
            manifest = f"{rock.folder}/rock_manifest" if rock and rock.files is not None else None
            # luarocks has run by hand since, if the rock's manifest is not the one we left.
            if not manifest or (manifest in package.files and manifest not in changed):
                present = [file for file, digest in changed.items() if digest]
                damaged = [f for f in present if ".so" in Path(f).name or elf.is_elf(self.root / f)]
                edited = [file for file in present if file not in damaged]
                edited += [file for file in self._owned(recipe) if file not in package.files]
                digests = [(file, current_digest(self.root, file, self.record)) for file in edited]
                return Installed(
                    package,
                    missing=tuple(file for file, digest in changed.items() if not digest),
                    edited=(*files.links_above(self.root, package.files), *edited),
                    damaged=tuple(damaged),
                    gpu_code=self.gpu_code(recipe),
                    edits_digest=files.digest_text(digests) if digests else "",
                )
        if not rock and recipe.rock not in self.listed_rocks:
            return None
        return Installed(
            None,
            missing=self.missing_files(recipe.rock),
            edited=self._edited_by_hand(rock, recipe) if rock else (),
            gpu_code=self.gpu_code(recipe),
        )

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
            return sorted(file for rock in self.rocks.values() for file in self._edited_lua(rock))
        known = self.record.files
        names = {name for name, _ in files.walk(self.root, skip=(OWN_FOLDER,))} | known.keys()
        return sorted(
            name
            for name in names
            if name not in known or current_digest(self.root, name, self.record) != known[name][2]
        )

    def _was_removed(self, package: Package) -> bool:
        """`luarocks remove` takes a rock off the list; one that is merely lost stays on it."""
        notes = f"{rocks_folder(self.root, self.lua_version)}/"
        noted = (file.removeprefix(notes) for file in package.files if file.startswith(notes))
        rock = next(noted, "").partition("/")[0]
        is_gone = bool(rock) and rock not in self.rocks and rock not in self.listed_rocks
        return is_gone and (self.root / notes / "manifest").is_file()

    def _owned(self, recipe: Recipe) -> Iterator[str]:
        """The files that a rebuild clears away, whoever put them there."""
        for path in (path for pattern in recipe.owned for path in sorted(self.root.glob(pattern))):
            name = str(path.relative_to(self.root))
            if path.is_dir() and not path.is_symlink():
                yield from sorted(f"{name}/{inner}" for inner, _ in files.walk(path))
            else:
                yield name

    def _edited_by_hand(self, rock: Rock, recipe: Recipe) -> tuple[str, ...]:
        """luarocks has no checksums of what was installed behind its back; there, times tell."""
        if rock.files is None:
            return ()
        installed = (self.root / rock.folder / "rock_manifest").stat().st_mtime + _INSTALL_SECONDS
        return (
            *files.links_above(self.root, rock.files),
            *(f for f in self._edited_lua(rock) if Path(f).name not in recipe.source.generated),
            *(f for f in self._owned(recipe) if (self.root / f).lstat().st_mtime > installed),
        )

    def _edited_lua(self, rock: Rock) -> list[str]:
        return [
            file
            for file, md5 in (rock.files or {}).items()
            if file.endswith(".lua")
            and (self.root / file).is_file()
            and files.digest_of(self.root / file, "md5") != md5
        ]


def _is_followed_link(package: Package, name: str, now: str | None) -> bool:
    """cp -L and many an upload put a copy of the file in a symlink's place."""
    seen = set()
    while name not in seen and (digest := package.files.get(name, "")).startswith("-> "):
        seen.add(name)
        name = os.path.normpath(os.path.join(os.path.dirname(name), digest.removeprefix("-> ")))
    return now is not None and package.files.get(name) == now
