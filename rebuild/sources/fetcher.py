"""Where sources come from: the network, or a mirror folder in its place."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.sources import git, packing
from rebuild.sources.selection import Member
from rebuild.system import files, logins
from rebuild.system.download import download, file_name, local_path
from rebuild.system.mirror import Mirror, open_mirror
from rebuild.system.trust import private_folder


@dataclass(frozen=True)
class SourceFetcher:
    """With a `mirror`, the network is never asked. `keeper` gets a copy of all that passes."""

    clones: Path
    mirror: Mirror | None = None
    keeper: Mirror | None = None

    @classmethod
    def of(cls, cache: Path, mirror: str | None, keeper: Mirror | None = None) -> "SourceFetcher":
        return cls(private_folder(cache, "git"), open_mirror(mirror), keeper)

    def servers(self, named: tuple[str, ...]) -> tuple[str, ...]:
        """The rocks servers to ask, of those that are `named`."""
        if not self.mirror:
            return named
        places = (str(self.mirror.rocks), *named)
        return tuple(p for p in places if (folder := local_path(p)) and os.path.isdir(folder))

    def download(self, place: str, target: Path) -> Path:
        path = local_path(place)
        if not self.mirror or (path and os.path.isfile(path)):
            download(place, target)
        elif kept := self.mirror.file(place):
            shutil.copyfile(kept, target)
        else:
            raise self.mirror.lacks(place)
        if self.keeper:
            with tempfile.TemporaryDirectory() as scratch:
                self.keeper.keep(place, _without_logins(place, target, Path(scratch)))
        return target

    def find_commit(self, url: str, ref: str) -> str | None:
        known = self.mirror.contents.refs.get(url, {}) if self.mirror else {}
        if ref in known:
            commit = known[ref]
        elif self.mirror and not (git.is_local(url) or git.is_commit(ref)):
            raise self.mirror.lacks(f"{url}#{ref}" if ref else url)
        else:
            commit = git.find_commit(url, ref, self.clones)
        if self.keeper:
            self.keeper.contents.refs.setdefault(url, {})[ref] = commit
        return commit

    def export_commit(
        self, url: str, commit: str, target: Path, on_dead_submodule: git.OnDead | None = None
    ) -> None:
        """A mirror has it as an archive, so the other machine needs no git."""
        mirror, offline = self.mirror, bool(self.mirror)
        if archive := self._already_kept(commit) or (mirror and mirror.file(commit)):
            packing.unpack(archive, target)
        else:
            try:
                git.export_commit(url, commit, target, self.clones, offline, on_dead_submodule)
            except RebuildError:
                if not mirror:
                    raise
                raise mirror.lacks(f"{url} at {commit[:12]}") from None
        if self.keeper and not self._already_kept(commit):
            _keep_tree(self.keeper, url, commit, target)

    def _already_kept(self, commit: str) -> Path | None:
        try:
            return self.keeper.file(commit) if self.keeper else None
        except RebuildError:
            # A damaged one is what a second fetch mends.
            return None


def _without_logins(place: str, file: Path, scratch: Path) -> Path:
    if not logins.names_sources(place):
        return file
    (scratch / "copy").write_bytes(logins.without_source_logins(file.read_bytes()))
    return scratch / "copy"


def _keep_tree(keeper: Mirror, url: str, commit: str, tree: Path) -> None:
    with tempfile.NamedTemporaryFile() as archive:
        paths = ((name, tree / name) for name, _ in files.walk(tree))
        members = (
            Member(n, path, os.readlink(path) if path.is_symlink() else "") for n, path in paths
        )
        packing.pack(members, Path(archive.name))
        label = file_name(url.rstrip("/")).removesuffix(".git")
        keeper.keep(commit, Path(archive.name), f"{label}.tar.gz")
