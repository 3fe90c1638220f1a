"""Which files of an added rock's source are built from, and kept in the install."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rebuild.install.lock_file import is_lock_file
from rebuild.sources.git import git
from rebuild.system import files, logins
from rebuild.system.places import STORE_SUFFIX

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_OUTSIDE = "outside the folder"
_PRIVATE = "only its owner may read it"
_BUILT = "left by a build"


@dataclass(frozen=True)
class Member:
    """A file, a folder, or a symlink whose target is `link`."""

    name: str
    path: Path
    link: str = ""

    @property
    def is_file(self) -> bool:
        return not self.link and self.path.is_file()


@dataclass(frozen=True)
class Selection:
    """A folder comes before its contents. `left_out` has the reason for each name."""

    members: list[Member]
    left_out: dict[str, str] = field(default_factory=dict)

    def digest(self, *, modes: bool = True) -> str:
        """With `modes`, it matters which files are executable."""
        digest = hashlib.sha256()
        for member in (member for member in self.members if member.link or member.is_file):
            holds = f"-> {member.link}" if member.link else files.digest_of(member.path)
            if modes and not member.link and member.path.stat().st_mode & stat.S_IXUSR:
                holds += " executable"
            digest.update(os.fsencode(f"{member.name}\0{holds}\0"))
        return digest.hexdigest()

    def copy_to(self, target: Path) -> None:
        """With the files' times, or make would generate again what came generated."""
        target.mkdir(parents=True, exist_ok=True)
        for member in self.members:
            copy = target / member.name
            if member.link:
                copy.symlink_to(member.link)
            elif member.is_file:
                status = member.path.stat()
                shutil.copyfile(member.path, copy)
                copy.chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)
                os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
            else:
                copy.mkdir()


def select(folder: Path, *, fetched: bool) -> Selection:
    """What was `fetched` is all source. A folder of the user's may hold anything."""
    folder = folder.resolve()
    walker = _Walker(folder, fetched)
    members = list(walker.walk(folder, "", GitView(), (folder,)))
    private = set() if fetched else private_among({m.name: m.path.lstat().st_mode for m in members})
    left_out = dict.fromkeys(sorted(private), _PRIVATE) | walker.left_out
    return Selection([m for m in members if not lies_in(m.name, private)], left_out)


def private_among(modes: dict[str, int]) -> set[str]:
    """Where the rock's own code is for its owner alone, that is a umask and marks no secret."""
    closed = {name for name, mode in modes.items() if not mode & (stat.S_IRGRP | stat.S_IROTH)}
    regular = {name for name, mode in modes.items() if stat.S_ISREG(mode)}
    code = {name for name in regular if name.endswith((".rockspec", ".lua"))} or regular
    return set() if 2 * len(code & closed) > len(code) else closed


def lies_in(name: str, places: set[str]) -> bool:
    return bool(places) and any(str(path) in places for path in (name, *Path(name).parents))


def strip_logins(folder: Path) -> None:
    """From the files in a copy of ours that say where sources are."""
    for name, status in list(files.walk(folder)):
        if logins.names_sources(name) and stat.S_ISREG(status.st_mode):
            contents = (folder / name).read_bytes()
            if (public := logins.without_source_logins(contents)) != contents:
                (folder / name).write_bytes(public)


@dataclass(frozen=True)
class GitView:
    """What git tracks and what it ignores, in a folder of the user's.

    `tracked` and `untracked` are git's answer, with the folders above each file.
    Where it has none, as for a copy with no history, the `.gitignore` files give `patterns`.
    """

    tracked: frozenset[Path] = frozenset()
    untracked: frozenset[Path] = frozenset()
    patterns: "tuple[tuple[Path, GitIgnoreSpec], ...]" = ()

    def inside(self, folder: Path, *, is_top: bool) -> "GitView":
        rules = self
        if is_top or os.path.exists(folder / ".git"):
            untracked = _listed(folder, "--others", "--exclude-standard")
            rules = GitView(_listed(folder, "--cached"), untracked)
        if rules.tracked or rules.untracked or not (file := folder / ".gitignore").is_file():
            return rules
        from pathspec import GitIgnoreSpec

        patterns = list(rules.patterns)
        for line in os.fsdecode(file.read_bytes()).splitlines():
            # git passes over a malformed line too.
            with suppress(ValueError):
                patterns.append((folder, GitIgnoreSpec.from_lines([line])))
        return replace(rules, patterns=tuple(patterns))

    def ignores(self, path: Path) -> bool:
        """Of one that it does not track."""
        is_folder = path.is_dir() and not path.is_symlink()
        if self.tracked or self.untracked:
            is_empty = is_folder and os.access(path, os.R_OK) and not any(path.iterdir())
            return path not in self.untracked and not is_empty
        verdicts = (
            spec.check_file(f"{path.relative_to(folder)}{'/' * is_folder}").include
            for folder, spec in reversed(self.patterns)
        )
        return next((verdict for verdict in verdicts if verdict is not None), False)


def _listed(folder: Path, *which: str) -> frozenset[Path]:
    if not shutil.which("git"):
        return frozenset()
    listed = git("-c", "core.fsmonitor=", "ls-files", "-z", *which, cwd=folder).stdout
    names = map(Path, filter(None, listed.split("\0")))
    return frozenset(folder / part for name in names for part in (name, *name.parents))


@dataclass
class _Walker:
    top: Path
    fetched: bool
    left_out: dict[str, str] = field(default_factory=dict)

    def walk(
        self, folder: Path, within: str, rules: GitView, above: tuple[Path, ...]
    ) -> Iterator[Member]:
        files.require_shallow(within, self.top)
        rules = rules if self.fetched else rules.inside(folder, is_top=not within)
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            name, real = within + path.name, Path(os.path.realpath(path))
            if path.name == ".git" or STORE_SUFFIX in (path.suffix, real.parent.suffix):
                continue
            if why := self._why_left_out(name, path, rules):
                self.left_out[name] = why
            elif (
                path.is_symlink() and real.is_relative_to(self.top) and folder == self.top / within
            ):
                yield Member(name, path, self._target(name, path, real))
            # A fetched rock may link to another part of its repository, and to nothing else.
            elif path.is_symlink() and not (self.fetched and real.exists()):
                self.left_out[name] = _OUTSIDE
            elif real.is_file():
                yield Member(name, real)
            elif real.is_dir() and not any(place.is_relative_to(real) for place in above):
                yield Member(name, real)
                yield from self.walk(real, f"{name}/", rules, (*above, real))

    def _why_left_out(self, name: str, path: Path, rules: GitView) -> str:
        if name.endswith(".o") or path.name == "CMakeCache.txt":
            return _BUILT
        # It holds the digest of this very folder.
        if path.suffix == ".lock" and not self.fetched and is_lock_file(path):
            return "a lock file"
        if self.fetched or path in rules.tracked:
            return ""
        if rules.ignores(path):
            return "git ignores it"
        if path.name.startswith("."):
            return "hidden and untracked"
        is_build = name == "build" or os.path.exists(path / "CMakeCache.txt")
        return _BUILT if is_build and path.is_dir() else ""

    def _target(self, name: str, link: Path, real: Path) -> str:
        """One that names the folder itself would lead a build out of its copy."""
        written = os.readlink(link)
        reached = os.path.normpath(os.path.join(os.path.dirname(name), written))
        is_plain = not reached.startswith(("/", "../")) and self.top / reached == real
        return written if is_plain else os.path.relpath(real, link.parent)
