"""The origin that a lock file holds leads to the same files as the rockspec did."""

import shutil
import zipfile

import pytest

from rebuild.errors import RebuildError
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.servers import Server
from rebuild.sources.fetcher import SourceFetcher
from tests.rocks.making import commit, offer, rock, rockspec
from tests.support import write


@pytest.fixture
def acquirer(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    return Acquirer(scratch, SourceFetcher(scratch), print)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('url = "git+file://TOP/a"', "top"),
        ('url = "git+file://TOP/a", dir = "a/a"', "inner"),
        ('url = "file://TOP/a.zip"', "top"),
        ('url = "file://TOP/a.zip", dir = "a"', "top"),
        ('url = "file://TOP/a.zip", dir = "a/a"', "inner"),
        ('url = "../a.zip"', "top"),
    ],
)
def test_an_origin_leads_to_the_same_folder(acquirer, tmp_path, source, text, is_packed):
    write(tmp_path / "a/a.lua", "top")
    write(tmp_path / "a/a/a.lua", "inner")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a")
    commit(tmp_path / "a")
    source = source.replace("TOP", str(tmp_path)) + ', file = "a.zip"'
    place = write(tmp_path / "server/a-1.0-1.rockspec", rockspec("a", url=source))
    if is_packed:
        with zipfile.ZipFile(place.with_suffix(".src.rock"), "w") as packed:
            packed.write(archive, "a.zip")
            packed.write(place, place.name)
        place = place.with_suffix(".src.rock")
    first = acquirer.from_place(str(place))
    again = acquirer.source_at(first.rockspec, first.origin)
    assert [(one.folder / "a.lua").read_text() for one in (first, again)] == [text, text]
    assert (again.rockspec, again.origin) == (first.rockspec, first.origin)


def test_an_archive_that_has_changed_since_it_was_locked(acquirer, tmp_path):
    place = rock(tmp_path, "a")
    first = acquirer.from_place(shutil.make_archive(tmp_path / "a", "zip", place))
    write(place / "a.lua", "return 2")
    shutil.make_archive(tmp_path / "a", "zip", place)
    with pytest.raises(RebuildError, match="no longer the file that was locked"):
        acquirer.source_at(first.rockspec, first.origin)


def test_a_repository_by_its_relative_path(acquirer, tmp_path, monkeypatch):
    pinned = commit(place := rock(tmp_path, "git+a"))
    monkeypatch.chdir(tmp_path)
    origin = acquirer.from_place(f"{place.name}#main").origin
    assert (origin.location, origin.identity) == (str(place), pinned)


def test_a_rockspec_with_capitals_in_a_folder_that_is_a_server(acquirer, tmp_path):
    offer(tmp_path / "server", "LuaThing")
    (found,) = Server(str(tmp_path / "server"), "5.1", tmp_path).offers("luathing")
    assert acquirer.rockspec_at(found.place).name == "luathing"
