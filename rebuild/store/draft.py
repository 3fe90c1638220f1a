"""A new generation: begun as a copy of the live one, finished with a record, or thrown away."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rebuild import migrations
from rebuild.errors import RebuildError
from rebuild.install import linking, record, relocate, sharing
from rebuild.install.record import FileState, Original, Package, Record, Wanted
from rebuild.install.rocks import rocks_folder
from rebuild.install.tree import Install
from rebuild.recipe.model import INTERPRETER
from rebuild.store import launcher, permissions
from rebuild.store.layout import UNFINISHED, Store
from rebuild.store.prefix import resolve_prefix
from rebuild.store.switch import Snapshot, discard, switch
from rebuild.system import deletion, files
from rebuild.system.mounts import mounts_in
from rebuild.system.text import some
from rebuild.toolchain import registry

_WORK = f"{record.OWN_FOLDER}/work"


@dataclass
class Draft:
    """`original` is the number set aside for a plain install, which the switch will adopt.

    `access_like` is the install whose modes and group it gets.
    """

    store: Store
    number: int
    original: int | None
    access_like: Path | None
    warnings: list[str] = field(default_factory=list)
    packages: dict[str, Package] = field(default_factory=dict)
    wanted: Wanted | None = None
    bundle: str = ""
    copy_of: Original | None = None
    known: dict[str, FileState] = field(default_factory=dict)
    by_hand: set[str] = field(default_factory=set)
    _copied: Snapshot | None = None

    @property
    def root(self) -> Path:
        return self.store.generation(self.number)

    @property
    def work(self) -> Path:
        """Inside the generation, so that it goes with it, and its path is never used again."""
        return self.root / _WORK

    def copy(self, live: Install) -> None:
        """Takes over everything in `live`, and cuts every tie to it."""
        _require_own_folders(live)
        self._copied = Snapshot(self.store)
        self.access_like, self.copy_of = live.root, live.copy_of
        files.copy_tree(live.root, self.root, constant=linking.RUNTIME_FOLDER, skip=[_WORK])
        for name in (name for name in mounts_in(live.root) if name != "."):
            if (live.root / name).is_dir() and (self.root / name).parent.is_dir():
                (self.root / name).mkdir(exist_ok=True)
            self.warnings.append(
                f"What is mounted at {live.root / name} stays there, and is not copied. "
                f"After the switch, mount it at {self.store.prefix / name} again."
            )
        if live.root.parent != self.store.path or not live.record:
            place = live.root if live.record else resolve_prefix(live.root)
            relocate.anchor_outward_links(self.root, place)
        self.relocate_from([str(live.root), *live.built_at])

    def relocate_from(self, former_roots: Sequence[str]) -> None:
        """Relocates the files that are here, which came from `former_roots`."""
        found = Install(self.root, by_content=True)
        self.by_hand = _work_by_hand(found)
        if former := found.record:
            self.wanted = migrations.wanted_of(found)
            self.known = {n: state for n, state in former.files.items() if n not in self.by_hand}
            self.packages = {n: migrations.upgraded(p) for n, p in former.packages.items()}
            prefixes = [former.prefix]
        else:
            # A plain install was its own prefix.
            former_roots = prefixes = [*former_roots, str(self.store.prefix)]
        # The search paths of files that are as we left them are relative already.
        built = (each for package in self.packages.values() for each in package.files.items())
        intact = {name for name, digest in built if found.digest(name) == digest}
        self._relocate_text(former_roots, prefixes)
        launcher.write_scripts(self.store, self.root, self.by_hand)
        for name in record.files_in(self.root).keys() - intact:
            linking.set_search_path(self.root, name, former_roots=[*former_roots, *prefixes])

    def _relocate_text(self, former_roots: Sequence[str], prefixes: Sequence[str]) -> None:
        """Files name their own generation, but what users source must name the prefix."""
        root, names = self.root, record.files_in(self.root).keys()
        sourced = names & {launcher.ACTIVATE, launcher.MODULE}
        relocate.relocate_files(root, names - sourced, dict.fromkeys(former_roots, str(root)))
        to_prefix = dict.fromkeys([*former_roots, *prefixes], str(self.store.prefix))
        relocate.relocate_files(root, sourced, to_prefix)
        # A launcher of the user's own that named the prefix would start the live interpreter.
        launchers = self.by_hand & {"bin/luajit", "bin/lua"}
        relocate.relocate_files(root, launchers, {f"{p}/bin": f"{root}/bin" for p in prefixes})

    def add(self, name: str, package: Package) -> None:
        """Notes a package that was just installed. A file belongs to all that wrote it alike."""
        for other, earlier in self.packages.items():
            kept = {file: d for file, d in earlier.files.items() if package.files.get(file, d) == d}
            self.packages[other] = earlier.model_copy(update={"files": kept})
        self.packages[name] = package
        self.by_hand -= package.files.keys()
        for file, digest in package.files.items():
            status = (self.root / file).lstat()
            self.known[file] = FileState(status.st_size, status.st_mtime_ns, digest)

    @contextmanager
    def changing(self, file: str) -> Iterator[None]:
        """For a change of ours to a file, which must not count as damage to its package."""
        before = record.fingerprint(self.root, file)
        yield
        self.known.pop(file, None)
        for name, package in self.packages.items():
            if package.files.get(file) == before:
                now = package.files | {file: record.fingerprint(self.root, file)}
                self.packages[name] = package.model_copy(update={"files": now})

    def finish(self) -> None:
        """Makes it fit to be checked. The generation stays unfinished until it is made live."""
        deletion.remove(self.work)
        self._relocate_binaries()
        self.write_record()
        registry.register(self.root, linked_toolchains(self.root))

    def write_record(self) -> None:
        """Enough for a passing copy, whose claim to toolchains `gc` would honour for ever."""
        self._drop_unused_runtimes()
        # The launcher depends on what was installed.
        launcher.write_scripts(self.store, self.root, self.by_hand)
        states = record.scan(self.root, self.known)
        finished = Record(
            id=os.urandom(8).hex(),
            path=str(self.root),
            created=int(time.time()),
            wanted=self.wanted,
            bundle=self.bundle,
            copy_of=self.copy_of,
            packages=self.packages,
            files=states,
            by_hand=tuple(sorted(self.by_hand & states.keys())),
        )
        record.write_record(self.root, finished)
        migrations.drop_logins(self.root)
        if refused := permissions.match_access(self.root, self.access_like):
            self.warnings.append(
                f"You are not in the group of {some(refused)}, so the new generation has yours "
                "there. Its members may be locked out until one of them runs chgrp."
            )

    def make_live(self) -> None:
        self.keep()
        switch(self.store, self.number, self.original)

    def keep(self) -> None:
        """Declares it whole, so that it can be switched to."""
        if self._copied:
            self._copied.require_unchanged("the build")
        files.flush_to_disk(self.root)
        (self.root / UNFINISHED).unlink()

    def _relocate_binaries(self) -> None:
        """The interpreter needs none of that: its launcher tells it where it is."""
        rocks = {name: own.files for name, own in self.packages.items() if name != INTERPRETER}
        for name, own in rocks.items():
            for file in (file for file in own if relocate.has_compiled_in_path(self.root / file)):
                with self.changing(file):
                    if not relocate.relocate_binary(self.root, file):
                        raise RebuildError(
                            f"{name} has its path compiled into {file}, and {self.root} is too "
                            "long to take its place",
                            f"Use a shorter prefix, or compile it here: rebuild {name} --force",
                        )

    def _drop_unused_runtimes(self) -> None:
        if (runtimes := self.root / linking.RUNTIME_FOLDER).is_dir():
            used = {Path(entry).name for entry in sharing.search_entries(self.root)}
            for folder in runtimes.iterdir():
                if folder.name not in used:
                    deletion.remove(folder)


@contextmanager
def drafting(store: Store) -> Iterator[Draft]:
    """A new generation, which is removed at the end unless it was made live. Hold the lock."""
    original = store.allocate() if store.is_plain() else None
    live = store.live_install()
    draft = Draft(store, store.allocate(), original, live.root if live else None)
    try:
        files.write_text(draft.root / UNFINISHED, "")
        yield draft
    finally:
        if (draft.root / UNFINISHED).exists() or not any(draft.root.glob("bin/*")):
            discard(draft.root)


def linked_folders(root: Path) -> list[Path]:
    """The folders outside an install that its binaries look for libraries in."""
    return sorted(Path(entry) for entry in sharing.search_entries(root) if entry.startswith("/"))


def linked_toolchains(root: Path) -> set[Path]:
    """The fetched toolchains in the search paths of an install's binaries."""
    folders = linked_folders(root)
    return {toolchain for folder in folders if (toolchain := registry.fetched_root(folder))}


def _require_own_folders(install: Install) -> None:
    """Through a link in place of one of these, a build would change the live install too."""
    root, version = install.root, install.lua_version
    shared = ["bin", "libexec", "include", f"lib/lua/{version}", f"share/lua/{version}"]
    shared += [rocks_folder(root, version), "share/modulefiles"]
    shared += [f"share/cmake/{path.name}" for path in root.glob("share/cmake/*/")]
    if links := files.links_above(root, (f"{folder}/" for folder in shared)):
        raise RebuildError(
            f"{root / links[0]} is a symlink, so a copy would not stand alone",
            "Put the folder itself in its place. To use another disk, link the whole store.",
        )
    recorded = install.record.files if install.record else {}
    for name in mounts_in(root):
        if any(f"{file}/".startswith(f"{name}/") for file in recorded):
            raise RebuildError(
                f"something is mounted over the install's own files, at {root / name}",
                "Unmount it for the build: nothing is copied across a mount.",
            )


def _work_by_hand(install: Install) -> set[str]:
    # luarocks rewrites its list of rocks in every build, and a bundle brings run-time libraries.
    listing = f"{rocks_folder(install.root, install.lua_version)}/manifest"
    names = (install.ever_changed_by_hand() & record.files_in(install.root).keys()) - {listing}
    return {name for name in names if not name.startswith(linking.RUNTIME_FOLDER)}
