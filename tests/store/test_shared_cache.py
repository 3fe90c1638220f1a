"""Of a cache that others can write to, only what we, root or its owner made is used."""

import json
import os
import shutil
from pathlib import Path

import pytest

from rebuild.artifact import archive
from rebuild.artifact.cache import Entry, PackageCache
from rebuild.sources.fetcher import SourceFetcher
from rebuild.system.trust import private_folder
from tests.support import write

OWNER, STRANGER = 54321, 54322
RECORD = json.loads((Path(__file__).parent / "formats/1/record.json").read_text())
PACKAGE = RECORD["packages"]["cutorch"] | {"files": {"code": "0"}}
KEY = PACKAGE["key"]

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o1777)
    return PackageCache(tmp_path / "cache")


def put(cache, code):
    root = write(Path("built/code"), code).parent
    cache.put(Entry.model_validate({"package": PACKAGE, "root": "/built"}), root)
    return cache.folder / f"{KEY}.tar"


def restored(cache):
    """The plan must agree."""
    entry, planned = cache.restore(KEY, Path("restored")), cache.keys()
    assert planned == ({KEY} if entry else set())
    return Path("restored/code").read_text() if entry else None


@as_root
@pytest.mark.parametrize(("user", "used"), [(0, "code"), (OWNER, "code"), (STRANGER, None)])
def test_whose_entries_are_used(cache, user, used):
    os.chown(put(cache, "code"), user, user)
    os.chown(cache.folder.parent, OWNER, OWNER)
    # Anyone can be the first to make this one.
    os.chown(cache.folder, STRANGER, STRANGER)
    assert restored(cache) == used


@as_root
def test_our_build_is_cached_beside_a_strangers(cache):
    os.chown(put(cache, "theirs"), STRANGER, STRANGER)
    for code in ("ours", "ours again"):
        assert put(cache, code).stat().st_uid == STRANGER
        assert restored(cache) == code
    assert len(os.listdir(cache.folder)) == 2


def test_no_one_else_can_write_to_an_entry_that_is_used(cache):
    umask = os.umask(0)
    try:
        entry = put(cache, "code")
    finally:
        os.umask(umask)
    assert restored(cache) == "code"
    entry.chmod(0o666)
    assert restored(cache) is None


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda p: p.symlink_to(Path.cwd() / "away")])
def test_what_is_no_plain_file_is_a_miss(cache, make):
    entry = put(cache, "code")
    entry.rename("away")
    make(entry)
    assert restored(cache) is None


def test_the_file_that_was_judged_is_the_one_that_is_unpacked(cache, monkeypatch):
    other = shutil.copy(put(cache, "swapped in"), "other")
    entry, extract = put(cache, "judged"), archive.extract

    def swap_first(*arguments):
        os.replace(other, entry)
        extract(*arguments)

    monkeypatch.setattr(archive, "extract", swap_first)
    assert restored(cache) == "judged"


@as_root
@pytest.mark.parametrize(
    ("mode", "group", "inside", "stays"),
    [
        (0o755, STRANGER, None, True),
        (0o775, 0, None, True),
        (0o775, STRANGER, None, False),
        (0o1777, 0, None, False),
        (0o1777, 0, (0, 0o755), True),
        (0o1777, 0, (0, 0o777), False),
        (0o1777, 0, (STRANGER, 0o755), False),
        (0o777, 0, (0, 0o755), False),
    ],
)
def test_clones_are_kept_where_no_stranger_can_reach_them(cache, home, mode, group, inside, stays):
    top = cache.folder.parent
    os.chown(top, 0, group)
    top.chmod(mode)
    if inside:
        (top / "git").mkdir()
        os.chown(top / "git", inside[0], 0)
        (top / "git").chmod(inside[1])
    assert SourceFetcher.of(top, None).clones == (top if stays else home / ".cache/rebuild") / "git"


def test_the_default_cache_may_be_the_shared_one(tmp_path, home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "rebuild").mkdir()
    (tmp_path / "rebuild").chmod(0o777)
    assert private_folder(tmp_path / "rebuild", "exec") == home / ".cache/rebuild-private/exec"
