import os
import pwd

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
