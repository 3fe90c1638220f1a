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
    """All that it fetches lies in `scratch`, but for git's clones."""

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
            archive = self.fetcher.download(typed, self._new_folder() / "archive")
            folder, origin = self._unpacked(archive, typed, ""), _origin_of(archive, typed)
        elif "://" in url or _GIT.search(url) or os.path.isdir(url):
            is_relative = not url.startswith("/") and ":" not in url
            folder, origin = self._from_git(f"./{url}" if is_relative else url, ref)
        else:
            raise UsageError(
                f"there is no folder or rockspec {typed}",
                "Give a rock's name, a rockspec, a folder or a git URL.",
            )
        return RockSource(*_rock_in(folder, url), origin)

    def rockspec_at(self, place: str) -> Rockspec:
        """A source rock is unpacked, and its rockspec then has the source beside it."""
        if (path := local_path(place)) and path.suffix == ".rockspec" and os.path.isfile(path):
            return read_rockspec(Path(os.path.abspath(path)))
        file = self.fetcher.download(place, self._new_folder() / file_name(place))
        if file.suffix == ".rock":
            packing.unpack(file, file.with_name("inside"), place)
            file = next(file.with_name("inside").glob("*.rockspec"), file)
        return read_rockspec(file, place)

    def source_of(self, spec: Rockspec, place: str) -> RockSource:
        """`place` is where `rockspec_at` had it from."""
        url, inner = spec.source["url"], str(spec.source.get("dir", ""))
        if place.endswith(".src.rock"):
            inside, name = spec.file.parent, str(spec.source.get("file") or file_name(url))
            packed = inside / os.path.basename(name)
            folder = self._unpacked(packed, url, inner) if packed.is_file() else _top(inside, inner)
            return RockSource(spec, folder, _origin_of(inside.with_name(file_name(place)), place))
        if not url:
            return from_folder(self._new_folder(), spec)
        if _GIT.search(url):
            ref = str(spec.source.get("tag") or spec.source.get("branch") or "")
            folder, origin = self._from_git(url, ref, spec)
            # luarocks counts from above the clone.
            return RockSource(spec, _inside(folder, inner.partition("/")[2]) or folder, origin)
        if (path := local_path(url)) and os.path.isdir(path := spec.file.parent / path):
            return from_folder(Path(os.path.abspath(path)), spec)
        archive = self.fetcher.download(str(path or url), self._new_folder() / "archive")
        if spec.source.get("md5") not in (None, files.digest_of(archive, "md5")):
            raise RebuildError(
                f"{url} is not the file that the rockspec of {spec.name} names: its MD5 differs",
                "If you trust it, unpack it and give the folder to 'rebuild add'.",
            )
        return RockSource(spec, self._unpacked(archive, url, inner), _origin_of(archive, url))

    def source_at(self, spec: Rockspec, origin: Origin) -> RockSource:
        """The very commit or archive. Its folder may lie above the rock's."""
        place, inner = origin.location, str(spec.source.get("dir", ""))
        if origin.kind == "git":
            top, found = self._from_git(place, origin.identity, spec)
            inner = inner.partition("/")[2]
        elif place.endswith(".src.rock"):
            unpacked = self.source_of(self.rockspec_at(place), place)
            top, found, inner = unpacked.folder, unpacked.origin, ""
        else:
            archive = self.fetcher.download(place, self._new_folder() / "archive")
            top, found = self._unpacked(archive, place, inner), _origin_of(archive, place)
        if found.identity != origin.identity:
            raise RebuildError(
                f"{place} is no longer the file that was locked: its SHA-256 differs",
                f"If you trust it, run 'rebuild add {spec.name}', and 'rebuild lock' again.",
            )
        return RockSource(spec, _inside(top, inner) or top, origin)

    def _from_git(
        self, written: str, ref: str, spec: Rockspec | None = None
    ) -> tuple[Path, Origin]:
        """`spec` is the rockspec that names it, if any."""
        url = git.fetchable(written)
        url = url if ":" in url else os.path.abspath(url)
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
        return folder, Origin(kind="git", location=url, identity=commit)

    def _unpacked(self, archive: Path, url: str, inner: str) -> Path:
        folder = self._new_folder()
        if url.endswith((".lua", ".c")):
            files.copy_file(archive, folder / file_name(url))
            return folder
        packing.unpack(archive, folder, url)
        return _top(folder, inner)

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
    rules = GitView().inside(source.folder, is_top=True)
    return sorted(name for name in built if not rules.tracks(source.folder / name))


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
