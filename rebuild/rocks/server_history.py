"""What a rock's name meant on an earlier day, on a server that is a git repository.

The day chooses the repository and not the commit: older C code does not compile against the last
torch, and the last commit of a repository still serves the projects that used it.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from rebuild.errors import RebuildError
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.rockspec import BadRockspecError, Rockspec, read_rockspec, split_file_name
from rebuild.rocks.servers import Offer
from rebuild.rocks.versions import by_version
from rebuild.sources import git
from rebuild.system.download import local_path

_ON_GITHUB = re.compile(r"https?://raw\.github(?:usercontent)?\.com/([^/]+/[^/]+)/([^/]+)")
_CHANGE = re.compile(r":\d+ \d+ \w+ (?P<blob>\w+) (?P<how>\w)\t(?P<file>[^/]+)")
_ARCHIVE = re.compile(r"/[^/]*\.(zip|tar|t?gz|bz2|xz)$")


class _Edition(NamedTuple):
    """The newest rockspec of a name, from this day on."""

    day: date
    file: str
    blob: str


class ServerHistory:
    """It is fetched only when a name is asked for. If that fails, names mean what they do today."""

    def __init__(self, place: str, day: date, acquirer: Acquirer) -> None:
        self._place, self._day, self._acquirer = place, day, acquirer
        self.former_offer = cache(self._former_offer)

    def _former_offer(self, name: str) -> Offer | None:
        """The last rockspec that named the repository of that day, if today's names another."""
        if len(editions := self._editions.get(name, [])) < 2:
            return None
        with self._repository() as folder:
            specs = list(self._rockspecs(editions, folder))
        if not specs:
            return None
        # A project that is older than the name can only have meant its first holder.
        then = next((spec for day, spec in reversed(specs) if day <= self._day), specs[0][1])
        meant = repository_of(then.source["url"])
        last = next(s for _, s in reversed(specs) if repository_of(s.source["url"]) == meant)
        if last is specs[-1][1]:
            return None
        return Offer(name, last.version, str(last.file), former=git.fetchable(last.source["url"]))

    def _rockspecs(self, editions: list[_Edition], folder: Path) -> Iterator[tuple[date, Rockspec]]:
        for day, name, blob in editions:
            file = self._acquirer.scratch / "history" / blob / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(git.git("cat-file", "blob", blob, cwd=folder).stdout, errors="replace")
            with suppress(BadRockspecError):
                yield day, read_rockspec(file)

    @cached_property
    def _editions(self) -> dict[str, list[_Edition]]:
        options = ("--first-parent", "-m", "--reverse", "--raw", "--no-abbrev", "--no-renames")
        try:
            if not self._head:
                return {}
            with self._repository() as folder:
                log = git.git(
                    *("log", *options, "--no-show-signature", "--format=%ct", self._head),
                    *("--", "*.rockspec"),
                    cwd=folder,
                )
            if not log.ok:
                raise RebuildError(log.output.partition("\n")[0])
        except RebuildError as error:
            self._acquirer.warn(
                f"Rocks' names are taken as they are meant today, since the history of "
                f"{self._place} cannot be read: {error.message}"
            )
            return {}
        return _editions_in(log.stdout)

    @cached_property
    def _head(self) -> str | None:
        if folder := local_path(self._place):
            return "HEAD" if os.path.exists(folder / ".git") else None
        hosted = _ON_GITHUB.fullmatch(self._place)
        return hosted and git.find_commit(self._url, hosted[2], self._acquirer.fetcher.clones)

    @property
    def _url(self) -> str:
        return _ON_GITHUB.sub(r"https://github.com/\1", self._place)

    @contextmanager
    def _repository(self) -> Iterator[Path]:
        if folder := local_path(self._place):
            yield folder
        else:
            with git.clone_of(self._url, self._head or "", self._acquirer.fetcher.clones) as clone:
                yield clone


def repository_of(url: str) -> str:
    """The same for every way of writing it, and for each of its releases."""
    place = re.sub(r"^[\w+]+://|^[\w.-]+@", "", url.lower()).replace(":", "/").rstrip("/")
    if place.startswith("github.com/"):
        place = "/".join(place.split("/")[:3])
    return _ARCHIVE.sub("", place).removesuffix(".git")


def _editions_in(log: str) -> dict[str, list[_Edition]]:
    """The log has each commit's time, and then a line for each file that it changed."""
    editions: dict[str, list[_Edition]] = {}
    present: dict[str, dict[str, tuple[str, str]]] = {}
    day = date.min
    for line in log.splitlines():
        if line.isdigit():
            day = datetime.fromtimestamp(int(line), UTC).date()
        elif (change := _CHANGE.fullmatch(line)) and (parts := split_file_name(change["file"])):
            name, version, _ = parts
            versions = present.setdefault(name, {})
            versions[version] = change["file"], change["blob"]
            if change["how"] == "D":
                del versions[version]
            if versions:
                newest = versions[max(versions, key=by_version)]
                editions.setdefault(name, []).append(_Edition(day, *newest))
    return editions
