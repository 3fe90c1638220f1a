"""A private install for one build to write to, so that what it changes there is its own."""

import os
import re
import threading
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rebuild.artifact.merge import Artifact, merge
from rebuild.install import linking, record, relocate
from rebuild.install.package_status import files_of
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.sandbox import manual_build_env
from rebuild.sandbox.programs import SCRIPTS
from rebuild.system import deletion, files

# Where builds look. Users keep data in a prefix too, and that may be large.
_FOR_BUILDS = ("bin/", "etc/", "include/", "lib/", "libexec/", "share/cmake/", "share/lua/")
_LUAROCKS_NOTES = "lib/luarocks/"
OUR_TOOLS = re.compile(
    r"bin/(lua|luajit|luarocks|luarocks-admin|torch-activate)$|etc/luarocks/"
    r"|libexec/(luarocks|luajit-missing-module)|share/lua/[^/]+/luarocks/"
)
# These come from us too, but a rock may bring its own.
_OUR_FILES = re.compile(rf"{OUR_TOOLS.pattern}|libexec/run-time/|share/lua/[^/]+/compat53/")
# Before Linux 5.1, the rest of a script's first line is cut off.
_LONGEST_SHEBANG = 127
_TOOLS_MODULES = ("luarocks", "compat53", "jit")
# Where the path gets compiled in, that of any later generation must fit into its place.
_ROOM = "room-for-a-longer-prefix".ljust(64, "-")


class BaseTree:
    """The new generation before any package is merged into it, sorted by whose files they are."""

    def __init__(self, install: Install, book: RecipeBook, packages: Iterable[str]) -> None:
        root = self.root = install.root
        self._install, self.packages = install, list(packages)
        owners: dict[str, set[str]] = {}
        for package in self.packages:
            own = files_of(install, package, book.recipes.get(package))
            for name in (*own, *files.links_above(root, own)):
                owners.setdefault(name, set()).add(package)
        # A rock's command starts a file among luarocks' notes.
        commands = tuple(f"{rock.folder}/" for rock in install.rocks.values() if rock.commands)
        self.unclaimed_links = list(_unclaimed_links(install))
        self._owners = {
            name: {owner for place in _with_parents(name) for owner in owners.get(place, ())}
            for name, _ in files.walk(
                root, skip=(record.OWN_FOLDER, linking.RUNTIME_FOLDER, manual_build_env.FOLDER)
            )
            if name.startswith(_FOR_BUILDS) and name not in self.unclaimed_links
            if not name.startswith(_LUAROCKS_NOTES) or name.startswith(commands)
        }

    def digest_of_loose_files(self) -> str:
        """Of those that every sandbox gets, and that a new install would not have; or empty."""
        loose = (name for name, owners in self._owners.items() if not owners)
        digests = sorted((n, self._install.digest(n)) for n in loose if not _OUR_FILES.match(n))
        return files.digest_text(digests) if digests else ""

    def with_only(self, packages: Collection[str]) -> Artifact:
        """The files of these packages, and all that belong to no recipe: luarocks, other rocks."""
        names = (n for n, owners in self._owners.items() if not owners or owners & {*packages})
        return Artifact(self.root, tuple(names), str(self.root))


class Sandbox:
    """`folder` holds the install in `root`, the work copy in `source`, and the shims."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.root = folder, folder / _ROOM / "root"
        self.source, self.programs = folder / "source", folder / "bin"
        self.build = folder / "build"
        self._given: dict[str, tuple[int, ...]] = {}
        self._lock = threading.Lock()

    def add(self, artifact: Artifact) -> None:
        """Also while the build runs. What is there already stays, or make would start again."""
        has_commands = any(name.startswith("bin/") for name in artifact.names)
        names = tuple(
            name
            for name in artifact.names
            if has_commands or not name.startswith(_LUAROCKS_NOTES)
            if not (name in self._given and files.same(artifact.folder / name, self.root / name))
        )
        with self._lock:
            merge(replace(artifact, names=names), self.root, _lend)
            self._given |= {name: record.stamp((self.root / name).lstat()) for name in names}

    def share(self, name: str, folder: Path) -> None:
        """Links a folder that is only read."""
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(folder)

    def seal(self, hidden: Iterable[str]) -> None:
        """Takes out what matches `hidden`. Whatever changes from now on is the build's."""
        self.root.mkdir(parents=True, exist_ok=True)
        for path in [path for pattern in hidden for path in self.root.glob(pattern)]:
            deletion.remove(path)
        for script in (*self.root.glob("bin/*"), *self.root.glob("libexec/*")):
            _shorten_shebang(script, self.root)
        self._given = record.stamps(self.root)

    def changes(self, passed_over: Container[str]) -> list[str]:
        with self._lock:
            now = record.stamps(self.root)
            changed = (name for name in record.differing(self._given, now) if name in now)
            # luarocks keeps a copy of a file that it finds in its way.
            own = (n for n in changed if not (n.endswith("~") and n.rstrip("~") in self._given))
            return [name for name in own if name not in passed_over]

    def hand_over(self, names: Collection[str], folder: Path) -> Artifact:
        # A build learns the real path from its working folder, and the store may be a link.
        moves = dict.fromkeys([str(self.root.resolve()), str(self.root)], str(self.root))
        relocate.relocate_files(self.root, names, moves)
        for name in names:
            files.make_way_for(folder / name)
            (self.root / name).rename(folder / name)
        return Artifact(folder, tuple(names), str(self.root))


def digest_of_shims() -> str:
    scripts = sorted(filter(Path.is_file, SCRIPTS.rglob("*")))
    return files.digest_text(*map(files.digest_of, scripts))


def _shorten_shebang(script: Path, root: Path) -> None:
    """luarocks 2 names the interpreter by its path, and a sandbox's is long. It is on PATH."""
    if script.is_symlink() or not script.is_file():
        return
    text = relocate.read_if_text(script) or b""
    first = re.match(rb"#! *" + re.escape(os.fsencode(root)) + rb"/+bin/(\w+) *\n", text)
    if first and first.end() > _LONGEST_SHEBANG:
        with files.writable(script):
            script.write_bytes(b"#!/usr/bin/env %s\n" % first[1] + text[first.end() :])


def _lend(source: Path, target: Path) -> None:
    """A large library is only read, and is linked. A program's own path must be in the sandbox."""
    is_large = source.stat().st_size > relocate.LARGEST_TEXT
    if is_large and target.parent.name not in ("bin", "libexec"):
        target.symlink_to(source)
    else:
        files.copy_file(source, target)


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = os.path.dirname(name)


def _unclaimed_links(install: Install) -> Iterator[str]:
    """Linked folders among the modules that are no rock's. A new rock might write through one."""
    root = install.root
    claimed = files.links_above(root, (f for r in install.rocks.values() for f in r.files or ()))
    for top in ("share", "lib"):
        for path in sorted(root.glob(f"{top}/lua/{install.lua_version}/*")):
            if path.is_symlink() and path.is_dir() and path.name not in _TOOLS_MODULES:
                yield from {str(path.relative_to(root))}.difference(claimed)
