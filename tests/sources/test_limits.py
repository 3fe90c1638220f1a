"""Sources, rockspecs and manifests past their stated limits are refused, and not cut short."""

import subprocess
import tarfile
import zipfile

import pytest

from rebuild.errors import RebuildError
from rebuild.rocks.requires import LuaTree
from rebuild.rocks.rockspec import read_rockspec, rockspecs_in
from rebuild.rocks.servers import Server
from rebuild.sources import git, packing
from rebuild.sources.selection import select
from rebuild.system import deletion
from tests.rocks.making import commit, rockspec
from tests.servers import serving
from tests.support import write


def unpack(folder, name):
    with tarfile.open(folder.with_name("a.tar"), "w") as tar:
        tar.add(folder / name, name)
    packing.unpack(folder.with_name("a.tar"), folder.with_name("copy"))


READERS = {
    "select": lambda folder, _: select(folder, fetched=False),
    "rockspecs": lambda folder, _: rockspecs_in(folder),
    "project": lambda folder, _: LuaTree(folder, bool),
    "archive": unpack,
    "git": lambda folder, _: git.export_commit(
        str(folder), commit(folder), folder.with_name("copy"), folder.with_name("clones")
    ),
}


@pytest.mark.parametrize("depth", [100, 101, pytest.param(1200, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("reader", READERS)
def test_folders_may_be_100_deep(tmp_path, reader, depth):
    folder, name = tmp_path / "work/rock", "d/" * depth + "a.lua"
    subprocess.run(["mkdir", "-p", (folder / name).parent], check=True)
    (folder / name).touch()
    try:
        if depth == 100:
            READERS[reader](folder, name)
        else:
            with pytest.raises(RebuildError, match="more than 100 deep, in d/d/"):
                READERS[reader](folder, name)
    finally:
        deletion.remove(folder.parent)


def test_a_rockspec_may_have_4_mib(tmp_path):
    text = rockspec("a").ljust(4 << 20)
    assert read_rockspec(write(tmp_path / "a.rockspec", text)).name == "a"
    with pytest.raises(RebuildError, match="larger than 4 MiB"):
        read_rockspec(write(tmp_path / "a.rockspec", text + "package = 'b'"))


@pytest.mark.parametrize("name", ["manifest", "manifest-5.1.zip"])
def test_a_servers_manifest_may_have_16_mib(tmp_path, name):
    text = "repository = {}".ljust((16 << 20) + 1)
    write(tmp_path / "web/manifest", text)
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / "web" / name, "w", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr("manifest-5.1", text)
    with serving(tmp_path / "web") as web, pytest.raises(RebuildError, match=f"{name} .*16 MiB"):
        Server(web.url, "5.1", tmp_path).offers("a")
