"""The fresh copy of a source that a package is built in."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.install.record import Origin
from rebuild.recipe.model import Source
from rebuild.sources import packing
from rebuild.sources.fetcher import SourceFetcher
from rebuild.sources.selection import Member, Selection, select, strip_logins
from rebuild.system import files, process
from rebuild.system.places import STORE_SUFFIX
from rebuild.system.text import some

SOURCES_AT_ONCE = 6
# The endings of what `add` takes as an archive or a source rock.
ARCHIVE = re.compile(r"\.(rock|zip|tar|t?gz|t?bz2|t?xz)$")


def make_work_copy(
    origin: Origin, target: Path, fetcher: SourceFetcher, kept: Path | None = None
) -> None:
    """`kept` is a copy of the source, as an archive or a folder."""
    if kept and kept.is_file():
        packing.unpack(kept, target)
    elif kept and kept.is_dir():
        with reading(kept, origin) as selection:
            selection.copy_to(target)
    elif origin.kind == "git":
        _export(origin, target, fetcher)
    elif kept:
        raise RebuildError(
            f"the install's copy of {origin} is gone: {kept}",
            f"Add the rock again: rebuild add --force {shlex.quote(origin.location)}",
        )
    else:
        for name, path in source_files(Path(origin.location)):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / name)
            (target / name).chmod(0o755 if os.access(path, os.X_OK) else 0o644)
        _require_unchanged(origin, folder_digest(target))
    strip_logins(target)


def fetch_commits(origins: Iterable[Origin | None], fetcher: SourceFetcher) -> None:
    """So that the kept clones have them, and the fetcher's keeper too."""

    def fetch(origin: Origin) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            _export(origin, Path(scratch, "copy"), fetcher)

    in_git = (origin for origin in origins if origin and origin.kind == "git")
    process.in_parallel([partial(fetch, origin) for origin in in_git], SOURCES_AT_ONCE)


def origin_of_copy(source: Source) -> Origin:
    """Of one that is `kept`."""
    if source.git and source.commit and not source.sha256:
        return Origin(kind="git", location=source.git, identity=source.commit)
    place, packed = source.taken_from or str(source.kept), source.packed
    if packed is None:
        packed = "://" in source.taken_from or bool(ARCHIVE.search(source.taken_from))
    return Origin(kind="archive" if packed else "folder", location=place, identity=source.sha256)


def to_keep(folder: Path, origin: Origin) -> Selection:
    """An added rock's source."""
    return select(folder, fetched=origin.kind != "folder")


@contextmanager
def reading(folder: Path, origin: Origin) -> Iterator[Selection]:
    """`to_keep`, and then the proof that a folder of the user's was still as it was resolved."""
    yield (selection := to_keep(folder, origin))
    if origin.kind == "folder":
        _require_unchanged(origin, selection.digest())


def _require_unchanged(origin: Origin, digest: str) -> None:
    if digest != origin.identity:
        raise RebuildError(f"{origin} changed while it was being read", "Run the command again.")


def _export(origin: Origin, target: Path, fetcher: SourceFetcher) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        whole = Path(scratch, "whole")
        fetcher.export_commit(origin.location, origin.identity, whole)
        inner = whole / origin.subfolder
        if not (inner.is_dir() and inner.resolve().is_relative_to(whole.resolve())):
            raise RebuildError(
                f"{origin} has no folder {origin.subfolder}", "Correct source.subfolder."
            )
        inner.resolve().replace(target)


def folder_digest(folder: Path) -> str:
    """Without modes, or each install that an earlier release built would seem out of date."""
    members = [Member(name, path) for name, path in source_files(folder)]
    return Selection(members).digest(modes=False)


def source_files(
    folder: Path, within: str = "", seen: tuple[Path, ...] = ()
) -> Iterator[tuple[str, Path]]:
    """A checkout's: all but history and what builds leave. Links are followed, so no edit can
    reach through one into the user's own files."""
    seen = (*seen, folder.resolve())
    files.require_shallow(within, seen[0])
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        name, path = within + entry.name, folder / entry.name
        if entry.name == ".git" or name.endswith((".o", STORE_SUFFIX)):
            continue
        # A link may lead in a circle, and only a path takes that for "no file".
        if path.is_file() if entry.is_symlink() else entry.is_file():
            yield name, path
        elif path.is_dir() and name != "build" and not (path / "CMakeCache.txt").exists():
            real = path.resolve()
            leads_back = any(above.is_relative_to(real) for above in seen)
            if not leads_back and not real.parent.name.endswith(STORE_SUFFIX):
                yield from source_files(path, name + "/", seen)


def with_omissions(error: RebuildError, name: str, source: Source) -> RebuildError:
    """A rock from a folder of the user's may have failed for lack of what was left out."""
    kept = source.kept
    if kept and kept.is_dir() and (left_out := to_keep(kept, origin_of_copy(source)).left_out):
        # Those that the build has said anything of come first.
        names = sorted(left_out, key=lambda file: os.path.basename(file) not in error.message)
        omissions = some((f"{file} ({left_out[file]})" for file in names), 12)
        error.message += f"\n{name} was built without {omissions}."
        error.hint += (
            "\nIf it needs one of those, put that into its folder, let others read it, "
            "and run 'git add --force' on it."
        )
    return error
