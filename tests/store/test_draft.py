"""What a new generation takes over from the live one, and what a rollback leaves behind."""

import os

import pytest

from rebuild.install.record import Origin, Package, fingerprint
from rebuild.install.tree import Install
from rebuild.store import history
from rebuild.store.draft import drafting
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive
from rebuild.system import files
from tests.support import write

MODULE = "share/lua/5.1/hum.lua"


def next_generation(store, package_files=()):
    with exclusive(store), drafting(store) as draft:
        draft.copy(store.require_install())
        if package_files:
            digests = {name: fingerprint(draft.root, name) for name in package_files}
            origin = Origin(kind="folder", location="/source", identity="1")
            draft.add("hum", Package(key="key", origin=origin, files=digests))
        draft.finish()
        draft.make_live()
    return Install(draft.root)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Generation 1 is the adopted original, and 2 is live."""
    monkeypatch.setattr(files, "flush_to_disk", lambda _: None)
    store = Store(tmp_path / "install")
    write(store.prefix / "bin/luajit", "#!/bin/sh\n", executable=True)
    write(store.prefix / "bin/torch-activate", f"PATH={store.prefix}/bin")
    write(store.prefix / MODULE, f"return '{store.prefix}/share'")
    next_generation(store, [MODULE])
    return store


def test_files_name_their_generation_but_torch_activate_names_the_prefix(store):
    new = next_generation(store)
    assert (new.root / MODULE).read_text() == f"return '{new.root}/share'"
    assert (new.root / "bin/torch-activate").read_text() == f"PATH={store.prefix}/bin"
    assert new.digest(MODULE) == new.recorded_files("hum")[MODULE]
    assert not new.ever_changed_by_hand()


def test_a_launcher_by_hand_stays_and_starts_its_own_generation(store):
    write(store.prefix / "bin/luajit", f"exec {store.prefix}/bin/real {store.prefix}/data")
    new = next_generation(store)
    assert (new.root / "bin/luajit").read_text() == f"exec {new.root}/bin/real {store.prefix}/data"
    assert new.record.by_hand == ("bin/luajit",)


def test_a_rollback_names_only_what_the_other_generation_lacks(store):
    write(store.prefix / "taken-along", "1")
    next_generation(store)
    write(store.prefix / "new", "2")
    changes = [generation.changed_by_hand for generation in history.list_generations(store)]
    assert changes == [(), ("taken-along",), ("new",)]
    assert history.roll_back(store, 3).files_left_behind == ()
    assert history.roll_back(store).files_left_behind == ("new",)
    assert history.roll_back(store, 1).files_left_behind == ("taken-along",)


def test_only_a_look_at_contents_finds_an_edit_that_kept_size_and_time(store):
    root = store.generation(2)
    before = (root / MODULE).stat()
    (root / MODULE).write_text("-" * before.st_size)
    os.utime(root / MODULE, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Install(root).changed_by_hand() == []
    assert Install(root, by_content=True).changed_by_hand() == [MODULE]
    assert next_generation(store).record.by_hand == (MODULE,)
