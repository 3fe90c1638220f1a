"""Gets a rock's rockspec and its source, from wherever the user or a server says they are."""

import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rebuild.errors import RebuildError, UsageError
from rebuild.install.record import Origin
from rebuild.rocks.rockspec import Rockspec, home_of, read_rockspec, rockspecs_in
from rebuild.sources import git, packing
from rebuild.sources.fetcher import SourceFetcher
from rebuild.sources.selection import GitView, select
from rebuild.system import files, logins
from rebuild.system.download import file_name, local_path
from rebuild.system.text import some

_GIT = re.compile(r"^(git(rec)?(\+\w+)?|ssh)://|^[\w.-]+@[\w.-]+:|://.*\.git/?$")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.\w+)$")


@dataclass(frozen=True, eq=False)
class RockSource:
    """`folder` holds the source. The rockspec may lie in it, or elsewhere."""

    rockspec: Rockspec
    folder: Path
    origin: Origin


@dataclass(frozen=True)
class Acquirer:
    """All that it fetches lies in `scratch`, but for git's clones.

    A place that the user types, a rockspec and a lock file's origin each lead to a folder, a
    repository, an archive or a source rock. With no `spec`, the rockspec is sought in the source.
    """

    scratch: Path
    fetcher: SourceFetcher
    warn: Callable[[str], None]

    def from_place(self, typed: str) -> RockSource:
        """A folder, a rockspec, a source rock, an archive, or a git URL with an optional #REF."""
        typed = logins.take(typed)
        url, _, ref = typed.partition("#")
        path = local_path(typed) if not _GIT.search(url) else None
        if typed.endswith((".rockspec", ".src.rock")):
            spec = self.rockspec_at(typed)
            # Then it is built as `luarocks make` would, with the user's own changes.
            if path and typed.endswith(".rockspec") and (folder := spec.build_folder()):
                return from_folder(folder, spec)
            return self.source_of(spec, typed)
        if path and "://" not in typed and os.path.isdir(path):
            return from_folder(Path(os.path.abspath(path)))
        if _ARCHIVE.search(typed):
            return self._from_archive(self._download(typed), typed)
        if "://" in url or _GIT.search(url) or os.path.isdir(url):
            return self._from_git(url if ":" in url else os.path.abspath(url), ref)
        raise UsageError(
            f"there is no folder or rockspec {typed}",
            "Give a rock's name, a rockspec, a folder or a git URL.",
        )

    def rockspec_at(self, place: str) -> Rockspec:
        """A source rock is unpacked, and its rockspec then has the source beside it."""
        if (path := local_path(place)) and path.suffix == ".rockspec" and os.path.isfile(path):
            return read_rockspec(Path(os.path.abspath(path)))
        file = self._download(place, file_name(place))
        if file.suffix == ".rock":
            packing.unpack(file, file.with_name("inside"), place)
            file = next(file.with_name("inside").glob("*.rockspec"), file)
        return read_rockspec(file, place)

    def source_of(self, spec: Rockspec, place: str) -> RockSource:
        """`place` is where `rockspec_at` had it from."""
        if place.endswith(".src.rock"):
            return self._from_source_rock(spec, place)
        if not (url := spec.source["url"]):
            return from_folder(self._new_folder(), spec)
        if _GIT.search(url):
            ref = str(spec.source.get("tag") or spec.source.get("branch") or "")
            return self._from_git(url, ref, spec)
        if path := local_path(url):
            if os.path.isdir(here := spec.file.parent / path):
                return from_folder(Path(os.path.abspath(here)), spec)
            url = url if path.is_absolute() else str(here)
        archive = self._download(url)
        if spec.source.get("md5") not in (None, files.digest_of(archive, "md5")):
            raise RebuildError(
                f"{url} is not the file that the rockspec of {spec.name} names: its MD5 differs",
                "If you trust it, unpack it and give the folder to 'rebuild add'.",
            )
        return self._from_archive(archive, url, spec)

    def source_at(self, spec: Rockspec, origin: Origin) -> RockSource:
        """The very commit or archive. Its folder may lie above the rock's."""
        place = origin.location
        if origin.kind == "git":
            found = self._from_git(place, origin.identity, spec)
        elif place.endswith(".src.rock"):
            found = self.from_place(place)
        else:
            found = self._from_archive(self._download(place), place, spec)
        if found.origin.identity != origin.identity:
            raise RebuildError(
                f"{place} is no longer the file that was locked: its SHA-256 differs",
                f"If you trust it, run 'rebuild add {spec.name}', and 'rebuild lock' again.",
            )
        return RockSource(spec, found.folder, origin)

    def _from_git(self, written: str, ref: str, spec: Rockspec | None = None) -> RockSource:
        url = git.fetchable(written)
        commit = self.fetcher.find_commit(url, ref)
        if not commit and spec and ref == "master":
            self.warn(f"{url} has no branch master any more; its default branch is used.")
            commit = self.fetcher.find_commit(url, "")
        if not commit:
            raise RebuildError(
                f"{url} has no branch, tag or commit '{ref or 'HEAD'}'",
                "Name one that it has: rebuild add URL#REF",
            )
        folder = self._new_folder()

        def do_without(submodule: RebuildError) -> None:
            if written.startswith("gitrec") or (spec or _rock_in(folder, url)[0]).needs_submodules:
                raise submodule
            self.warn(f"{url} is built without a submodule, as by luarocks: {submodule.message}")

        self.fetcher.export_commit(url, commit, folder, do_without)
        packing.drop_outward_links(folder)
        origin = Origin(kind="git", location=url, identity=commit)
        if not spec:
            return RockSource(*_rock_in(folder, written), origin)
        # luarocks counts from above the clone.
        inner = spec.source_dir.partition("/")[2]
        return RockSource(spec, _inside(folder, inner) or folder, origin)

    def _from_archive(self, archive: Path, place: str, spec: Rockspec | None = None) -> RockSource:
        folder = self._new_folder()
        if place.endswith((".lua", ".c")):
            files.copy_file(archive, folder / file_name(place))
        else:
            packing.unpack(archive, folder, place)
        if not spec:
            return RockSource(*_rock_in(_top(folder, ""), place), _origin_of(archive, place))
        return RockSource(spec, _top(folder, spec.source_dir), _origin_of(archive, place))

    def _from_source_rock(self, spec: Rockspec, place: str) -> RockSource:
        """It holds the archive that its rockspec names, or else a clone's files."""
        inside, url = spec.file.parent, spec.source["url"]
        origin = _origin_of(inside.with_name(file_name(place)), place)
        packed = inside / os.path.basename(str(spec.source.get("file") or file_name(url)))
        if packed.is_file():
            return RockSource(spec, self._from_archive(packed, url, spec).folder, origin)
        return RockSource(spec, _top(inside, spec.source_dir), origin)

    def _download(self, place: str, name: str = "archive") -> Path:
        return self.fetcher.download(place, self._new_folder() / name)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def from_folder(folder: Path, spec: Rockspec | None = None) -> RockSource:
    spec, folder = (spec, folder) if spec else _rock_in(folder, str(folder))
    digest = select(folder, fetched=False).digest()
    origin = Origin(kind="folder", location=str(folder), identity=digest)
    return RockSource(spec, folder, origin)


def left_by_builds(source: RockSource) -> list[str]:
    """The libraries in a folder that git does not know. make would take them for up to date."""
    if source.origin.kind != "folder":
        return []
    names = [m.name for m in select(source.folder, fetched=False).members if m.path.is_file()]
    built = [name for name in names if re.search(r"\.(a|so(\.\d+)*)$", name)]
    if not (built and any(name.endswith((".c", ".cc", ".cpp", ".cu")) for name in names)):
        return []
    tracked = GitView().inside(source.folder, is_top=True).tracked
    return sorted(name for name in built if source.folder / name not in tracked)


def _rock_in(folder: Path, label: str) -> tuple[Rockspec, Path]:
    """Of several rocks, the one nearest to the top, and then the one that it is named for."""
    if not (found := rockspecs_in(folder)):
        raise RebuildError(
            f"{label} has no rockspec",
            "If a rocks server has it, add it by its name. For a project, use 'rebuild project'.",
        )
    depths = {rock: len(home_of(file).parts) for rock, file in found.items()}
    nearest = [rock for rock in found if depths[rock] == min(depths.values())]
    named = [rock for rock in nearest if rock in os.path.basename(label.rstrip("/")).lower()]
    if len(nearest) > 1 and not named:
        raise UsageError(
            f"{label} has rockspecs for several rocks: {some(nearest, 6)}",
            "Give the rockspec that you mean, in a checkout.",
        )
    file = found[max(named or nearest, key=len)]
    spec = read_rockspec(file, f"{label}: {file.relative_to(folder)}")
    inner = spec.build_folder()
    return spec, inner if inner and inner.is_relative_to(folder) else folder


def _origin_of(archive: Path, place: str) -> Origin:
    location = place if "://" in place else os.path.abspath(place)
    return Origin(kind="archive", location=location, identity=files.digest_of(archive))


def _top(folder: Path, inner: str) -> Path:
    entries = [e for e in folder.iterdir() if e.suffix != ".rockspec" and e.name[0] != "."]
    only = entries[0] if len(entries) == 1 and entries[0].is_dir() else folder
    return _inside(folder, inner) or only


def _inside(folder: Path, name: str) -> Path | None:
    path = Path(os.path.normpath(folder / name))
    return path if name and path.is_relative_to(folder) and path.is_dir() else None
