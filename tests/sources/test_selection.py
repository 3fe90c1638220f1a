"""Which files of a source are taken, and how."""

import os
import shutil
import tarfile

import pytest

from rebuild.errors import RebuildError
from rebuild.migrations import modes_if_unselected
from rebuild.rocks.acquire import Acquirer
from rebuild.sources import packing
from rebuild.sources.fetcher import SourceFetcher
from rebuild.sources.selection import select
from rebuild.sources.work_copy import folder_digest, make_work_copy, to_keep
from tests.rocks.making import commit, git, rock, rockspec
from tests.support import write

OWN = {"mine.lua", "mine-1.0-1.rockspec"}


def taken(folder):
    return {m.name for m in select(folder, fetched=False).members if m.link or m.is_file}


def copies(tmp_path, place, warn=pytest.fail):
    """What a first build gets, and what a later one gets from the install's archive."""
    (tmp_path / "scratch").mkdir()
    fetcher = SourceFetcher(tmp_path / "clones")
    source = Acquirer(tmp_path / "scratch", fetcher, warn).from_place(str(place))
    make_work_copy(source.origin, tmp_path / "first", fetcher, source.folder)
    packing.pack(to_keep(source.folder, source.origin).members, tmp_path / "kept.tar.gz")
    make_work_copy(source.origin, tmp_path / "later", fetcher, tmp_path / "kept.tar.gz")
    return tmp_path / "first", tmp_path / "later"


@pytest.mark.parametrize("history", ["own", "none", "ignored by the one above", "no git"])
def test_what_is_private_is_left_out(tmp_path, monkeypatch, history):
    folder = rock(tmp_path, "mine", files={".gitignore": "data/\n*.t7\n!small.t7\n!\n"})
    if history == "own":
        commit(folder)
    elif history == "no git":
        monkeypatch.setenv("PATH", "")
    elif history != "none":
        write(tmp_path / ".gitignore", "mine-*\n")
        commit(tmp_path)
    for name in (".ssh/id", "data/x", "new/big.t7", "new/small.t7", "key", "closed/x", "../out/x"):
        write(folder / name, "text")
    (folder / "key").chmod(0o600)
    (folder / "closed").chmod(0o700)
    (folder / "linked").symlink_to(tmp_path / "out")
    (folder / "linked.lua").symlink_to("../out/x")
    assert taken(folder) == OWN | {"new/small.t7"} | ({".gitignore"} if history == "own" else set())
    left_out = {".ssh", "data", "new/big.t7", "key", "closed", "linked", "linked.lua"}
    assert select(folder, fetched=False).left_out.keys() - {".gitignore"} == left_out


def test_a_umask_marks_no_secret(tmp_path):
    folder = rock(tmp_path, "mine", files={"lib/more.c": "", ".env": ""})
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & 0o700)
    write(folder / "README", "")
    assert taken(folder) == OWN | {"lib/more.c", "README"}


def test_a_repository_inside_has_its_own_rules(tmp_path):
    folder = rock(tmp_path, "mine", files={"dep/.gitignore": "out\n", "dep/out": "", "dep/a.c": ""})
    commit(folder / "dep")
    commit(folder)
    assert taken(folder) == OWN | {"dep/.gitignore", "dep/a.c"}


def test_a_plain_folder_keeps_the_digest_that_it_had(tmp_path):
    folder = rock(tmp_path, "mine", files={"a/b.lua": "", "a.lua": "", "build/x": "", "x.o": ""})
    assert select(folder, fetched=False).digest() == folder_digest(folder)


@pytest.mark.parametrize("scheme", ["", "git+file://"])
def test_what_git_tracks_is_taken(tmp_path, scheme):
    folder = rock(tmp_path, "mine", files={"build/a.c": "source", ".version": "1"})
    (folder / "lib.so").symlink_to("made/later.so")
    commit(folder)
    for copy in copies(tmp_path, f"{scheme}{folder}"):
        assert os.readlink(copy / "lib.so") == "made/later.so"
        assert (copy / "build/a.c").read_text() + (copy / ".version").read_text() == "source1"


def test_no_link_leads_a_build_back_into_the_users_folder(tmp_path):
    folder = rock(tmp_path, "mine")
    (folder / "whole.lua").symlink_to(folder / "mine.lua")
    (folder / "around.lua").symlink_to(f"../{folder.name}/mine.lua")
    for copy in copies(tmp_path, folder):
        assert {(copy / n).resolve() for n in ("whole.lua", "around.lua")} == {copy / "mine.lua"}


def test_a_fetched_rock_may_link_to_the_rest_of_its_repository(tmp_path):
    folder = rock(tmp_path / "repository", "mine", files={"../common/a.h": "shared"})
    (folder / "common").symlink_to("../common")
    (folder / "out").symlink_to(write(tmp_path / "private", ""))
    commit(folder.parent)
    for copy in copies(tmp_path, f"git+file://{folder.parent}"):
        assert (copy / "common/a.h").read_text() == "shared" and not (copy / "out").exists()


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_keeps_its_times_and_empty_folders(tmp_path, kind):
    folder = rock(tmp_path / "packed", "mine", files={"a.c": "", "z.y": "", "../._mine-1.0-1": ""})
    (folder / "obj").mkdir()
    times = {"z.y": 1_400_000_000, "a.c": 1_500_000_000}
    for name, time in times.items():
        os.utime(folder / name, (time, time))
    archive = shutil.make_archive(tmp_path / "mine", kind, folder.parent)
    named = write(tmp_path / "x/mine-1.0-1.rockspec", rockspec("mine", url=f"file://{archive}"))
    for copy in copies(tmp_path, named):
        assert {name: (copy / name).stat().st_mtime for name in times} == times
        assert (copy / "obj").is_dir()


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("scheme", "more", "is_fatal"),
    [("git", "", False), ("gitrec", "", True), ("git", 'rockspec_format = "3.0"', True)],
)
def test_a_dead_submodule(tmp_path, named, scheme, more, is_fatal):
    url = f"{scheme}+file://{tmp_path}/mine-1.0-1"
    folder, live = rock(tmp_path, "mine", url=url, more=more), commit(rock(tmp_path, "live"))
    modules = {"dead": "../gone", "live": "../live-1.0-1"}
    listed = (f'[submodule "{n}"]\npath = {n}\nurl = {at}\n' for n, at in modules.items())
    write(folder / ".gitmodules", "".join(listed))
    commit(folder)
    for name in modules:
        git(folder, "update-index", "--add", "--cacheinfo", f"160000,{live},{name}")
    git(folder, "commit", "-m", "submodules")
    place = shutil.copy(folder / "mine-1.0-1.rockspec", tmp_path / "live-1.0-1") if named else url
    warnings = []
    if is_fatal:
        with pytest.raises(RebuildError, match=r"cannot fetch .*gone"):
            copies(tmp_path, place)
    else:
        assert all((c / "live/live.lua").exists() for c in copies(tmp_path, place, warnings.append))
        assert "gone" in warnings[0]


def test_only_the_archives_of_release_0_2_are_packed_again(tmp_path):
    folder = rock(tmp_path, "mine")
    packing.pack(select(folder, fetched=False).members, tmp_path / "new.tar.gz")
    with tarfile.open(tmp_path / "old.tar.gz", "w:gz") as tar:
        tar.add(folder / "mine.lua", "mine.lua")
    assert modes_if_unselected(tmp_path / "new.tar.gz") == {}
    assert list(modes_if_unselected(tmp_path / "old.tar.gz")) == ["mine.lua"]
