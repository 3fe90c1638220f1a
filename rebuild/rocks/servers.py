"""Rocks servers: what each has, read from its manifest or its folder."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rebuild.errors import RebuildError
from rebuild.rocks.lua_data import evaluate, strings, table
from rebuild.rocks.rockspec import split_file_name
from rebuild.rocks.versions import by_version
from rebuild.system.download import AbsentError, UnreachableError, download, local_path

_MEBIBYTES, _SECONDS = 16, 120
_HINT = "Check the network and any proxy, or name another server with --server."


class ServerError(RebuildError):
    """Nothing can be known of what the server has."""


@dataclass(frozen=True)
class Offer:
    """`place` is that of a rockspec, or of a source rock, which holds the source too.

    `former` is the repository that the name meant in the past, if that is what is offered.
    """

    name: str
    version: str
    place: str
    owner: str = ""
    former: str = ""


def users_folder(owner: str) -> str:
    """Where a server keeps the rocks of one user."""
    return f"manifests/{owner}" if owner else ""


class Server:
    """It is asked only when a rock is looked for. With an `owner`, it is one user's part of one.

    `former_offer` gives what a name meant on a project's date, if it has changed hands since.
    """

    def __init__(self, place: str, lua_version: str, scratch: Path, owner: str = "") -> None:
        self.place, self._lua_version, self._scratch = place.rstrip("/"), lua_version, scratch
        self._owner = owner
        self._parts: dict[str, Server] = {}
        self._failure: ServerError | None = None
        self.former_offer: Callable[[str], Offer | None] = lambda _: None

    def part_of(self, owner: str) -> "Server":
        """That user's rocks, or all of the server for no user."""
        if owner and owner not in self._parts:
            place = f"{self.place}/{users_folder(owner)}"
            self._parts[owner] = Server(place, self._lua_version, self._scratch, owner)
        return self._parts.get(owner, self)

    def offers(self, name: str) -> list[Offer]:
        """The newest first."""
        files = self._rocks.get(name, {})
        if files and (former := self.former_offer(name)):
            return [former]
        versions = sorted(files, key=by_version, reverse=True)
        return [Offer(name, v, f"{self.place}/{files[v]}", self._owner) for v in versions]

    def rocks_with(self, module: str) -> list[str]:
        """Few manifests list modules."""
        entries = strings(table(self._manifest.get("modules")).get(module))
        return [entry.partition("/")[0].lower() for entry in entries]

    @property
    def names(self) -> list[str]:
        return list(self._rocks)

    @cached_property
    def _rocks(self) -> dict[str, dict[str, str]]:
        """The file for each version of each rock."""
        folder = local_path(self.place)
        if folder and not os.path.isdir(folder):
            if self._owner:
                return {}
            raise ServerError(f"the rocks server {folder} is not a folder", "Check --server.")
        rocks: dict[str, dict[str, str]] = {}
        for file in os.listdir(folder) if folder else self._listed_files():
            if parts := split_file_name(file):
                name, version, kind = parts
                # A source rock outlives the place that its rockspec names.
                if version not in rocks.setdefault(name, {}) or kind == "src.rock":
                    rocks[name][version] = file
        return rocks

    def _listed_files(self) -> Iterator[str]:
        for name, versions in table(self._manifest.get("repository")).items():
            for version, entries in table(versions).items():
                for kind in strings(entries):
                    yield f"{name}-{version}.{'src.rock' if kind == 'src' else kind}"

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        # A server that is silent is waited for only once.
        if not self._failure:
            try:
                return self._ask()
            except ServerError as error:
                self._failure = error
        raise self._failure

    def _ask(self) -> dict[str, Any]:
        own = f"manifest-{self._lua_version}"
        for name in (f"{own}.zip", own, "manifest"):
            try:
                with suppress(AbsentError):
                    return self._read(name)
            except UnreachableError as error:
                why = error.message.partition(f"{name}: ")[2]
                text = f"cannot reach the rocks server {self.place}: {why}"
                raise ServerError(text, _HINT) from None
        if self._owner or local_path(self.place):
            return {}
        raise ServerError(f"{self.place} is not a rocks server: it has no manifest", _HINT)

    def _read(self, name: str) -> dict[str, Any]:
        file = download(f"{self.place}/{name}", self._scratch / "manifest")
        try:
            text = zipfile.Path(file, name.removesuffix(".zip")) if name.endswith(".zip") else file
            with text.open("rb") as opened:
                return evaluate(opened, _MEBIBYTES, _SECONDS)
        except (ValueError, FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
            raise ServerError(f"{self.place}/{name} is not a manifest: {error}", _HINT) from None
