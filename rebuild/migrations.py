"""All that opens what earlier releases stored, and installs that were made by hand."""

import json
import os
import re
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rebuild.errors import RebuildError
from rebuild.install import record
from rebuild.install.record import AddedRock, Package, Wanted
from rebuild.install.tree import Install
from rebuild.recipe.conventions import conventions
from rebuild.sources import packing
from rebuild.sources.selection import lies_in, private_among, select
from rebuild.system import files, logins

_PLACES = (
    "share/rebuild/rocks/*.toml",
    "share/rebuild/rocks/*.rockspec",
    "lib/luarocks/rocks*/*/*/*.rockspec",
)
_URL = re.compile(rb'((?:"location": |\ngit = |\ntaken_from = )")([^"\n]*)')
# A cache entry names its origin before its files.
_HEAD = 1 << 14


def wanted_of(install: Install) -> Wanted:
    """A record before version 3 has only traces of it, and an install by hand has none."""
    if not install.record:
        return Wanted()
    if install.record.wanted:
        return install.record.wanted
    stored = json.loads(os.fsdecode((install.root / record.RECORD_FILE).read_bytes()))
    packages = install.record.packages
    used = (Path(package.get("recipe_file", "")) for package in stored.get("packages", {}).values())
    return Wanted(
        names=tuple(packages),
        lua_heap=install.lua_heap,
        checkout=str(stored.get("checkout", "")),
        recipes=tuple(str(f) for f in used if os.path.isfile(f) and not _was_shipped(f)),
    )


def _was_shipped(recipe: Path) -> bool:
    stack = recipe.with_name(f"{conventions().usual_stack}.toml")
    return os.path.exists(stack) and os.path.isdir(recipe.with_name("compat"))


def added_rock(name: str, recipe: dict[str, Any]) -> AddedRock:
    """Release 0.2 did not note what was typed. Only a place on this machine is a safe guess."""
    taken_from = str(recipe.get("source", {}).get("taken_from", ""))
    return AddedRock(asked=taken_from if os.path.isdir(taken_from) else name)


def upgraded(package: Package) -> Package:
    """Before version 3, the one cure that was an edit was listed even if it was skipped."""
    cure = "sorted-embedding"
    if cure not in package.cures or "LookupTable.cu" in str(package.edits):
        return package
    cures = tuple(name for name in package.cures if name != cure)
    return package.model_copy(update={"cures": cures, "skipped_cures": (cure,)})


def drop_private_files(archive: Path, taken_from: str) -> None:
    """From a source that release 0.2 kept, as far as they can still be told."""
    if not (modes := modes_if_unselected(archive)):
        return
    unwanted = set()
    if os.path.isabs(taken_from) and not os.path.isfile(taken_from):
        unwanted = private_among(modes)
        with suppress(OSError):
            unwanted |= select(Path(taken_from), fetched=False).left_out.keys()
    with tempfile.TemporaryDirectory() as scratch:
        packing.unpack(archive, Path(scratch))
        members = select(Path(scratch), fetched=True).members
        packing.pack((member for member in members if not lies_in(member.name, unwanted)), archive)


def modes_if_unselected(archive: Path) -> dict[str, int]:
    """The files of one that release 0.2 packed, which took all that a folder held."""
    with suppress(*packing.DAMAGE, EOFError, FileNotFoundError), tarfile.open(archive) as tar:
        if tar.pax_headers != packing.MARK:
            return {member.name: member.mode | stat.S_IFREG for member in tar}
    return {}


def holds_logins(root: Path) -> bool:
    return any(_stripped(root))


def drop_logins(root: Path) -> None:
    """Release 0.2 stored them with URLs. The record follows, so this is no change by hand."""
    if not (stripped := dict(_stripped(root))) or not (old := record.read_record(root)):
        return
    states, packages = dict(old.files), dict(old.packages)
    for name in stripped.keys() - {record.RECORD_FILE}:
        before = record.fingerprint(root, name, old.path)
        with files.writable(root / name):
            (root / name).write_bytes(stripped[name])
        status, digest = (root / name).stat(), record.fingerprint(root, name, old.path)
        if name in states and states[name].digest == before:
            states[name] = record.FileState(status.st_size, status.st_mtime_ns, digest)
        for owner, package in packages.items():
            if package.files.get(name) == before:
                now = package.files | {name: digest}
                packages[owner] = package.model_copy(update={"files": now})
    status = (file := root / record.RECORD_FILE).stat()
    changes = {"format": record.FORMAT, "files": states, "packages": packages}
    wanted = wanted_of(Install(root))
    record.write_record(root, old.model_copy(update={**changes, "wanted": wanted}))
    file.chmod(stat.S_IMODE(status.st_mode))
    with suppress(PermissionError):
        os.chown(file, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def drop_all_logins(generations: Iterable[Path], cache: Path) -> None:
    """As far as those are ours to change. Hold the store's lock."""
    for root in generations:
        with suppress(OSError, RebuildError):
            drop_logins(root)
    for entry in cache.glob("packages/*.tar"):
        with suppress(OSError), entry.open("rb") as file:
            if _without_logins(head := file.read(_HEAD)) != head:
                entry.unlink()


def _stripped(root: Path) -> Iterator[tuple[str, bytes]]:
    """Each file that has any, with what it should hold."""
    with suppress(OSError):
        noted = (root / record.RECORD_FILE).read_bytes()
        if (public := _without_logins(noted)) != noted:
            yield record.RECORD_FILE, public
        for file in (file for pattern in _PLACES for file in root.glob(pattern)):
            strip = _without_logins if file.suffix == ".toml" else logins.without_source_logins
            name, contents = str(file.relative_to(root)), file.read_bytes()
            if (public := strip(contents)) != contents and not file.is_symlink():
                yield name, public


def _without_logins(text: bytes) -> bytes:
    return _URL.sub(lambda m: m[1] + os.fsencode(logins.without_secrets(os.fsdecode(m[2]))), text)
