"""An old locale, odd files, and other runs at the same time."""

import os
import subprocess

import pytest

import rebuild as api
from rebuild import configuration
from rebuild.events import silent
from rebuild.plan.inputs import Cluster
from rebuild.store.layout import Store
from rebuild.sync import opened, sync
from rebuild.system.lock import locked
from tests.integration import plain
from tests.integration.rig import cache_with_luajit, worked_on
from tests.support import COMMAND, lua, rebuild, write


@pytest.fixture
def rock(built, tmp_path, monkeypatch):
    """The words that build a rock. The real toolchains and cache are out of gc's reach."""
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "install"))
    monkeypatch.setenv("REBUILD_CACHE", str(cache_with_luajit(tmp_path / "cache")))
    return plain.lua_recipe(tmp_path / "recipes", "mine")


def gc(folder, *words):
    return rebuild("gc", "--keep-days", 0, "--json", *words, env={"XDG_DATA_HOME": folder}).json


@pytest.mark.skipif(not os.path.exists("/usr/share/i18n/locales/fr_FR"), reason="needs locales")
def test_a_latin_1_locale(rock, tmp_path):
    subprocess.run(["localedef", "-i", "fr_FR", "-f", "ISO-8859-1", tmp_path / "fr"], check=True)
    prefix = tmp_path / os.fsdecode(b"ren\xe9")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "fr", "REBUILD_PREFIX": str(prefix)}
    rebuild(*rock, env=env)
    write(prefix / "share/\u65e5\u672c.txt", "")
    rebuild(*rock, "--force", env=env)
    said = subprocess.run([*COMMAND, "doctor"], env=os.environ | env, capture_output=True).stdout
    assert said.startswith(os.fsencode(prefix) + b" is healthy")
    assert worked_on(rebuild(*rock, "--prefix", prefix, "--json")) == []
    assert (prefix / "share/\u65e5\u672c.txt").exists()


@pytest.mark.thorough
def test_folders_1200_deep_and_an_empty_journal(rock, tmp_path):
    prefix, deep = tmp_path / "install", "share" + "/d" * 1200
    rebuild(*rock)
    subprocess.run(f"mkdir -p {deep} && touch {deep}/file", shell=True, cwd=prefix, check=True)
    write(tmp_path / "install.generations/journal", "")
    try:
        rebuild(*rock, "--force")
        rebuild("export", tmp_path / "bundle")
        rebuild("import", tmp_path / "bundle")
        assert rebuild("doctor", "--json").causes == []
        assert [item["kind"] for item in gc(tmp_path, 1)["removed"]] == ["generation"]
        assert os.path.exists(f"{prefix}/{deep}/file")
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "install.generations"], check=True)


def test_an_edit_that_kept_its_size_and_time_is_announced_and_kept(rock, tmp_path):
    rebuild(*rock)
    file = tmp_path / "install/share/lua/5.1/mine.lua"
    before = file.stat()
    file.write_text(file.read_text().upper().replace("RETURN", "return"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "changed by hand: share/lua/5.1/mine.lua" in rebuild(*rock, "--force").stderr
    assert gc(tmp_path)["removed"] == []


def test_a_cache_entry_that_goes_after_the_plan_is_compiled(rock, tmp_path):
    rebuild(*rock)

    def collect(event):
        if event.kind == "planned":
            assert event.plan.steps[-1].action == "restore"
            (tmp_path / f"cache/packages/{event.plan.steps[-1].key}.tar").unlink()

    options = api.Options(recipes=rock[-1], prefix=tmp_path / "other")
    assert api.build("mine", options, progress=collect).plan.steps[-1].action == "build"
    assert lua(tmp_path / "other", "print((require 'mine'))") == "mine"


def test_gc_spares_what_a_deployment_has_staged(rock, tmp_path):
    rebuild(*rock)
    with locked(Store(tmp_path / "install").deployment_lock, "the deployment"):
        config = configuration.resolve(api.Options(force=True))
        with opened(config, silent, cluster=Cluster()) as workspace:
            sync(workspace, workspace.request(["mine"]))
        assert gc(tmp_path)["removed"] == []
    assert [item["path"][-2:] for item in gc(tmp_path)["removed"]] == ["/2"]


def test_gc_clears_a_killed_fetch_and_counts_only_what_it_frees(rock, tmp_path):
    home = tmp_path / "rebuild/toolchains"
    shared = write(home / ".downloads/shared", "x" * 5000)
    os.link(shared, tmp_path / "still-here")
    os.link(
        write(home / ".downloads/twice", "x" * 300),
        write(home / "make-0123abcd/a", "").parent / "b",
    )
    assert gc(tmp_path)["bytes"] == 300
    assert [path.name for path in home.iterdir()] == [".lock"]


def test_the_launcher_keeps_a_users_own_folder_in_the_prefix(rock, tmp_path):
    rebuild(*rock)
    prefix = tmp_path / "install"
    write(prefix / "site/ours.lua", "return 'ours'")
    assert (
        lua(prefix, "print((require 'ours'))", env={"LUA_PATH": f"{prefix}/site/?.lua"}) == "ours"
    )
