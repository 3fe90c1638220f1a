"""Takes out the passwords and tokens that release 0.2 stored along with URLs."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.install import record
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive
from rebuild.system import files, logins, places

_PLACES = (
    "share/rebuild/rocks/*.toml",
    "share/rebuild/rocks/*.rockspec",
    "lib/luarocks/rocks*/*/*/*.rockspec",
)
_URL = re.compile(rb'((?:"location": |\ngit = |\ntaken_from = )")([^"\n]*)')
# A cache entry names its origin before its files.
_HEAD = 1 << 14


def holds_logins(root: Path) -> bool:
    return any(_stripped(root))


def drop_logins(root: Path) -> None:
    """The record follows, so that this counts as no change by hand."""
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
                packages[owner] = package.model_copy(
                    update={"files": package.files | {name: digest}}
                )
    status = (file := root / record.RECORD_FILE).stat()
    record.write_record(root, old.model_copy(update={"files": states, "packages": packages}))
    file.chmod(stat.S_IMODE(status.st_mode))
    with suppress(PermissionError):
        os.chown(file, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def drop_all_logins(store: Store, cache: Path) -> None:
    """From every generation and from the cache, as far as those are ours to change."""
    roots = [root for root in map(store.generation, store.finished()) if holds_logins(root)]
    if roots and places.can_write(store.path):
        with exclusive(store):
            for root in roots:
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
