"""Built packages by the key of everything that decided them, so that none is compiled twice.

An entry is one archive, which appears whole or not at all; so users may share the folder.
Each uses only the entries of their own, of root and of the cache's owner.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rebuild.artifact import archive
from rebuild.install.record import Package, StoredModel
from rebuild.system import trust

FORMAT = 3


class Entry(StoredModel):
    """`root` and `tools` are the install and the library folders that it was built with."""

    format: int = FORMAT
    package: Package
    root: str
    tools: tuple[str, ...] = ()


class PackageCache:
    def __init__(self, cache: Path) -> None:
        self.folder = cache / "packages"

    def keys(self) -> frozenset[str]:
        """Those of the entries that we may use."""
        return frozenset(key for key, _ in self._trusted())

    def put(self, entry: Entry, root: Path) -> None:
        if not self.folder.is_dir():
            shared = self.folder.parent.is_dir()
            self.folder.mkdir(parents=True, exist_ok=True)
            if shared:
                # Whoever may write in the cache may write here, whatever our umask is.
                with suppress(OSError):
                    self.folder.chmod(self.folder.parent.stat().st_mode)
        members = {name: root / name for name in entry.package.files}
        archive.write_archive(self._place_for(entry.package.key), entry.model_dump(), members)

    def restore(self, key: str, folder: Path) -> Entry | None:
        """Unpacks an entry. None if it is damaged, or has gone since it was planned on."""
        for _, file in self._trusted(key):
            if entry := _read(file, key):
                archive.extract(file, folder)
                # gc removes the entries that were used longest ago.
                with suppress(OSError):
                    os.utime(file)
                return entry
        return None

    def _trusted(self, key: str = "*") -> Iterator[tuple[str, Path]]:
        """Each entry's key, and a path to the very file that was judged. It lasts one turn."""
        for path in self._paths(key):
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            except OSError:
                continue
            try:
                is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
                if is_file and trust.is_trusted(descriptor, self.folder.parent):
                    yield path.name.partition(".")[0], Path(f"/proc/self/fd/{descriptor}")
            finally:
                os.close(descriptor)

    def _place_for(self, key: str) -> Path:
        """Another user's entry stays, and ours gets a name that no one can take in advance."""
        for path in self._paths(key):
            with suppress(FileNotFoundError):
                if path.lstat().st_uid == os.geteuid():
                    return path
        plain = self.folder / f"{key}.tar"
        return plain.with_suffix(f".{os.urandom(6).hex()}.tar") if os.path.lexists(plain) else plain

    def _paths(self, key: str) -> list[Path]:
        if not os.access(self.folder, os.R_OK | os.X_OK):
            return []
        return sorted({*self.folder.glob(f"{key}.tar"), *self.folder.glob(f"{key}.*.tar")})


def _read(file: Path, key: str) -> Entry | None:
    """The entry, if it is sound in every byte."""
    try:
        names = archive.check_archive(file)
        entry = Entry.model_validate(archive.read_manifest(file))
    except (OSError, ValueError):
        return None
    sound = 1 <= entry.format <= FORMAT and entry.package.key == key
    return entry if sound and set(names) == set(entry.package.files) else None
