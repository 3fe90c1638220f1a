"""Gets the missing parts of a toolchain from conda-forge, each into a folder of its own."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast

import rattler

from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.system import deletion, places
from rebuild.system.background import await_result, in_background
from rebuild.system.glibc import Host
from rebuild.system.lock import locked
from rebuild.system.mirror import Mirror
from rebuild.system.resources import check_disk
from rebuild.system.text import listed, size
from rebuild.toolchain.channel import Channel, Record, add_to_index, bytes_of, opened, path_of
from rebuild.toolchain.model import Download
from rebuild.toolchain.registry import DOWNLOADS, folder_of, is_fetched, mark_complete, register

# The archives stay until all are unpacked.
_DISK_PER_BYTE = 4.5
_UNPACKED_AT_ONCE = 4
_Solutions = Mapping[Download, list[Record]]


def fetch(
    downloads: Sequence[Download],
    progress: Progress,
    meanwhile: Callable[[], object],
    user: Path,
    mirror: str | None = None,
    oldest: Host | None = None,
) -> None:
    """`meanwhile` runs beside the downloads, and stops them if it fails.

    While `user` exists they are spared by gc, which may be waiting for the lock.
    `oldest` is the machine with the oldest glibc that must run them.
    """
    if not downloads:
        meanwhile()
        return
    home = places.toolchains_folder()
    home.mkdir(parents=True, exist_ok=True)
    scratch = home / DOWNLOADS
    with locked(home / ".lock", str(home), wait=True), opened(mirror, scratch / "index") as channel:

        def download() -> _Solutions:
            solutions = {d: channel.solve(d, oldest) for d in downloads if not is_fetched(d)}
            _bring(solutions, channel, scratch / "archives", home, _DISK_PER_BYTE, progress)
            return solutions

        downloading = in_background(download)
        meanwhile()
        for part, records in downloading.result().items():
            with task(progress, part.name, "unpack"):
                _install(part, records, scratch)
        register(user, map(folder_of, downloads))
        # Only now: after a failure, the next run goes on from what has arrived.
        deletion.remove(scratch)


def fetch_into(
    mirror: Mirror, downloads: Sequence[Download], channel: Channel, progress: Progress
) -> None:
    """Only their packages, for another machine to unpack."""
    solutions = {download: channel.solve(download) for download in downloads}
    _bring(solutions, channel, mirror.channel, mirror.folder, 1, progress)
    add_to_index([record for records in solutions.values() for record in records], mirror.channel)
    mirror.contents.toolchains = sorted({*mirror.contents.toolchains, *(d.name for d in downloads)})


def _bring(
    solutions: _Solutions,
    channel: Channel,
    archives: Path,
    home: Path,
    disk_per_byte: float,
    progress: Progress,
) -> None:
    if not solutions:
        return
    every = [record for records in solutions.values() for record in records]
    names, total = listed(solutions), bytes_of(every)
    progress(Event("note", f"Fetching {names} from {channel.label} into {home}: {size(total)}."))
    for licence in dict.fromkeys(download.licence for download in solutions if download.licence):
        progress(Event("note", licence))
    arrived = bytes_of(record for record in every if (archives / path_of(record)).exists())
    check_disk(home, int(total * disk_per_byte) - arrived, "the toolchain")
    for download, records in solutions.items():
        with task(progress, download.name, "fetch"):
            channel.bring(records, archives)


def _install(download: Download, records: list[Record], scratch: Path) -> None:
    folder = folder_of(download)
    deletion.remove(folder)
    for record in records:
        record.url = (scratch / "archives" / path_of(record)).as_uri()
    # It reads only files, but its usual client cannot even start on a machine with no certificates.
    idle = rattler.Client.from_config(rattler.Config.from_toml("tls-no-verify = true"))
    install = partial(rattler.install, client=idle, show_progress=False)
    in_order = rattler.PackageRecord.sort_topologically([*records])
    try:
        # It starts threads for every package that is new to the folder, and login nodes allow few.
        for count in range(0, len(records), _UNPACKED_AT_ONCE):
            so_far = cast(list[Record], in_order[: count + _UNPACKED_AT_ONCE])
            await_result(install(so_far, folder, scratch / "packages"))
    except Exception as error:  # rattler's errors share no base class.
        raise RebuildError(
            f"cannot unpack {download.name}: {str(error).strip().splitlines()[0]}",
            "Check the free disk space, and run again.",
        ) from error
    mark_complete(folder, (f"{r.name.normalized}={r.version}={r.build}" for r in records))
