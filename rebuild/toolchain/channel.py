"""conda-forge, or a copy of it: which packages a download takes, and their files.

rattler only solves. Its own downloads have no limit on silence, and know nothing of .condarc.
"""

import bz2
import json
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from shutil import copyfileobj
from typing import Any, NamedTuple

import rattler
import zstandard
from rattler.exceptions import InvalidMatchSpecError, SolverError

from rebuild.errors import RebuildError
from rebuild.system import files, glibc
from rebuild.system.background import await_result, in_background
from rebuild.system.download import (
    AbsentError,
    Connection,
    UnreachableError,
    download,
    local_path,
)
from rebuild.system.logins import without_secrets
from rebuild.system.mirror import COPY_AGAIN, Mirror, open_mirror
from rebuild.toolchain.conda_settings import CHANNEL, read_conda_settings
from rebuild.toolchain.model import NEWER_GLIBC, OLD_GLIBC, Download

# rattler has two pools, which would each keep a thread for every core of a login node.
for _pool in ("TOKIO_WORKER_THREADS", "RAYON_NUM_THREADS"):
    os.environ.setdefault(_pool, "4")

Record = rattler.RepoDataRecord
INDEX = "repodata.json"
_FILES_AT_ONCE = 4
_PACKED: dict[str, Any] = {".zst": zstandard.open, ".bz2": bz2.open}
_ELSEWHERE = (
    "Check the network and any proxy. --mirror URL names a site's copy of conda-forge, and "
    "'rebuild fetch' serves a machine with no network."
)


class _Server(NamedTuple):
    url: str
    indexes: list[rattler.SparseRepoData]


@dataclass(frozen=True)
class Channel:
    """The first of `urls` that answers is used. `scratch` gets its index."""

    urls: Sequence[str]
    connection: Connection
    scratch: Path
    mirror: Mirror | None = None

    @property
    def label(self) -> str:
        url = without_secrets(self._server.url)
        return CHANNEL if url == f"https://conda.anaconda.org/{CHANNEL}" else url

    def solve(self, wanted: Download, oldest: glibc.Host | None = None) -> list[Record]:
        """For as old a glibc as can be: a toolchain is fetched once, and serves every node."""
        levels = [level for level in (OLD_GLIBC, NEWER_GLIBC) if not oldest or level < oldest.glibc]
        for level in [*levels, oldest.glibc if oldest else None]:
            try:
                return self._solve(wanted, level)
            except SolverError as error:
                why = str(error).strip()
        if oldest and "__glibc" in why:
            raise RebuildError(
                f"conda-forge's {wanted} needs a newer glibc, and {oldest}",
                f"Install a {wanted} that runs there, or do without that machine.",
            )
        if self.mirror:
            raise self.mirror.lacks(str(wanted))
        raise RebuildError(
            f"cannot get {wanted} from {self.label}: {why.splitlines()[0]}",
            "Check the name and the version at https://conda-forge.org/packages, or install it "
            "yourself.",
        )

    def bring(self, records: Iterable[Record], folder: Path) -> None:
        """Their files, laid out like a channel. Those that are there and whole are left alone."""
        # Each worker takes the next from one list, the largest first.
        waiting = iter(sorted(_distinct(records), key=lambda record: -(record.size or 0)))

        def work() -> None:
            for record in waiting:
                self._bring(record, folder / path_of(record))

        for worker in as_completed([in_background(work) for _ in range(_FILES_AT_ONCE)]):
            worker.result()

    def _bring(self, record: Record, file: Path) -> None:
        if _is_whole(file, record):
            return
        place = f"{self._server.url}/{path_of(record)}"
        arriving = file.with_name(f".{file.name}.partial")
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            for _ in range(1 if local_path(place) else self.connection.attempts):
                if _is_whole(download(place, arriving, self.connection), record):
                    arriving.replace(file)
                    return
            raise UnreachableError(f"{without_secrets(place)} is damaged: its checksum differs")
        except (AbsentError, UnreachableError) as error:
            raise RebuildError(error.message, COPY_AGAIN if self.mirror else _ELSEWHERE) from None
        finally:
            arriving.unlink(missing_ok=True)

    def _solve(self, wanted: Download, level: glibc.Glibc | None) -> list[Record]:
        libc = rattler.Override.string(glibc.dotted(level)) if level else None
        # The driver of the machine that builds says nothing about the machines that will run.
        overrides = rattler.VirtualPackageOverrides(libc=libc, cuda=rattler.Override.string(""))
        system = rattler.VirtualPackage.detect(overrides)
        try:
            specs = list(map(rattler.MatchSpec, wanted.specs))
        except InvalidMatchSpecError as error:
            hint = "Correct the conda packages in its recipe."
            raise RebuildError(f"cannot get {wanted.name}: {error}", hint) from None
        solve = partial(rattler.solve_with_sparse_repodata, virtual_packages=system)
        return await_result(solve(specs, self._server.indexes))

    @cached_property
    def _server(self) -> _Server:
        """The first that answers."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        errors: list[RebuildError] = []
        for url in self.urls:
            # People name the server as often as the channel on it.
            for place in (url, f"{url}/{CHANNEL}"):
                try:
                    return _Server(place, [self._index(place, subdir) for subdir in subdirs()])
                except AbsentError:
                    text = f"{without_secrets(url)} has no {INDEX} for {subdirs()[0]}"
                    errors.append(RebuildError(text))
                except UnreachableError as error:
                    errors.append(error)
                    break
        if self.mirror:
            raise self.mirror.lacks(f"the toolchains for {subdirs()[0]}")
        raise RebuildError(f"cannot get conda-forge's packages: {errors[-1].message}", _ELSEWHERE)

    def _index(self, url: str, subdir: str) -> rattler.SparseRepoData:
        file, place = self.scratch / f"{subdir}.json", f"{url}/{subdir}/{INDEX}"
        # An earlier one may still be mapped into memory.
        file.unlink(missing_ok=True)
        try:
            self._download_index(place, file)
            return rattler.SparseRepoData(rattler.Channel(CHANNEL), subdir, file)
        except (zstandard.ZstdError, EOFError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            # A proxy's login page comes with status 200.
            raise UnreachableError(f"{without_secrets(place)} is not a channel's index") from None

    def _download_index(self, place: str, file: Path) -> None:
        """Packed, if the server has it so."""
        for ending, unpacking in _PACKED.items():
            with suppress(AbsentError):
                packed = download(place + ending, file.with_suffix(ending), self.connection)
                with unpacking(packed, "rb") as source, file.open("wb") as target:
                    copyfileobj(source, target, 1 << 20)
                return
        download(place, file, self.connection)


@contextmanager
def opened(named: str | None, scratch: Path) -> Iterator[Channel]:
    """The one that --mirror names, else that of conda's settings. Leaving ends its downloads."""
    if mirror := open_mirror(named):
        channel = Channel([str(mirror.channel)], Connection(), scratch, mirror)
    else:
        settings = read_conda_settings()
        urls = [named.rstrip("/")] if named else settings.urls
        channel = Channel(urls, settings.connection(), scratch)
    try:
        yield channel
    finally:
        channel.connection.given_up.set()


def add_to_index(records: Iterable[Record], folder: Path) -> None:
    """Makes `folder`, which has their files, a channel that offers them.

    `rattler.index` would read the packages, and lose conda-forge's corrections to what they need.
    """
    for subdir in subdirs():
        file = folder / subdir / INDEX
        try:
            index = {**json.loads(file.read_bytes())}
        except (FileNotFoundError, ValueError, TypeError):
            index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for record in (r for r in records if path_of(r).startswith(f"{subdir}/")):
            entry = json.loads(record.to_json())
            kind = "packages.conda" if record.file_name.endswith(".conda") else "packages"
            index.setdefault(kind, {})[record.file_name] = {
                key: value for key, value in entry.items() if key not in ("fn", "url", "channel")
            }
        file.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(file) as written:
            written.write(json.dumps(index, indent=1).encode())


def subdirs() -> tuple[str, str]:
    return f"linux-{platform.machine().replace('x86_64', '64')}", "noarch"


def path_of(record: Record) -> str:
    subdir = "noarch" if "/noarch/" in record.url else subdirs()[0]
    return f"{subdir}/{os.path.basename(record.file_name)}"


def bytes_of(records: Iterable[Record]) -> int:
    return sum(record.size or 0 for record in _distinct(records))


def _distinct(records: Iterable[Record]) -> list[Record]:
    return list({path_of(record): record for record in records}.values())


def _is_whole(file: Path, record: Record) -> bool:
    if not os.path.isfile(file):
        return False
    algorithm, digest = ("sha256", record.sha256) if record.sha256 else ("md5", record.md5)
    return not digest or files.digest_of(file, algorithm) == digest.hex()
