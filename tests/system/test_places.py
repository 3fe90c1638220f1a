import os
import pwd

import pytest

from rebuild.errors import UsageError
from rebuild.system import places


def test_only_an_absolute_variable_moves_a_folder(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setenv("XDG_DATA_HOME", "/data")
    assert places.cache_folder() == home / ".cache/rebuild"
    assert str(places.toolchains_folder()) == "/data/rebuild/toolchains"


def test_a_containers_user_may_have_no_home(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {os.getuid() + 1: None}.__getitem__)
    assert places.cache_folder().is_relative_to("/nonexistent")


@pytest.mark.parametrize(
    ("name", "complaint"),
    [(".", "is a folder"), ("/dev/null", "a pipe or device"), ("absent/x", "there is no folder")],
)
def test_a_file_that_cannot_be_written_is_refused_with_the_cause(tmp_path, name, complaint):
    with pytest.raises(UsageError, match=complaint):
        places.require_writable_file(tmp_path / name)
