"""The one guarded way to delete."""

import pytest

from rebuild.errors import RebuildError
from rebuild.system import deletion, mounts
from tests.support import write


@pytest.fixture(params=["beside it", "behind a link"])
def top(tmp_path, request):
    """A prefix whose live generation is 2."""
    store = tmp_path / ("install.generations" if request.param == "beside it" else "disk")
    for number in (1, 2):
        write(store / str(number) / "bin/luajit", "")
    if request.param == "behind a link":
        (tmp_path / "install.generations").symlink_to("disk")
    (tmp_path / "install").symlink_to("install.generations/2")
    return tmp_path


@pytest.mark.parametrize("name", ["2", "2/bin", "2/bin/luajit"])
def test_what_the_prefix_leads_to_is_refused(top, name):
    with pytest.raises(RebuildError, match="leads there"):
        deletion.remove(top / "install.generations" / name)
    assert (top / "install/bin/luajit").exists()


def test_so_is_a_folder_around_it(top):
    with pytest.raises(RebuildError):
        deletion.remove(top, top / "install")
    assert (top / "install/bin/luajit").exists()


def test_so_is_a_link_on_the_way_to_it(top):
    (top / "install.generations/2").rename(top / "elsewhere")
    (top / "install.generations/2").symlink_to(top / "elsewhere")
    assert deletion.why_protected(top / "install.generations/2")


def test_another_generation_goes_and_a_link_goes_alone(top):
    (top / "install.generations/1/link").symlink_to("../2")
    (top / "install.generations/1/bin").chmod(0o500)
    deletion.remove(top / "install.generations/1/link")
    deletion.remove(top / "install.generations/1")
    assert not (top / "install.generations/1").exists()
    assert (top / "install/bin/luajit").exists()


@pytest.mark.parametrize(
    ("point", "refused"), [("a b", True), ("a b/deep/er", True), ("a b2", False), ("", False)]
)
def test_a_folder_with_a_mount_in_it_is_refused(tmp_path, monkeypatch, point, refused):
    folder = write(tmp_path / "a b/file", "").parent
    spelt = str(tmp_path / point).replace(" ", "\\040")
    table = write(tmp_path / "mountinfo", f"36 35 98:0 /data {spelt} rw - ext4 /dev/sda rw\n")
    monkeypatch.setattr(mounts, "_TABLE", table)
    assert ("is mounted" in deletion.why_protected(folder)) == refused
