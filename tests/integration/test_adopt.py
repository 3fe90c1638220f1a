"""Taking over an install that torch/distro made."""

import os
import shutil
import subprocess

import pytest

from tests.integration import plain
from tests.integration.plain import activated, loaded_files, lua_recipe, snapshot
from tests.integration.rig import TARGETS, append
from tests.support import COMMAND, MINI_TORCH, lua, rebuild, write


@pytest.fixture
def old(built):
    return plain.distro()


@pytest.fixture
def bare(built, tmp_path):
    return plain.bare(tmp_path / "torch/install")


@pytest.fixture
def extra(tmp_path):
    return lua_recipe(tmp_path / "recipes", "extra")


def sources(run):
    return {s["name"]: s["source"]["kind"] for s in run.json["steps"] if s["action"] != "keep"}


def test_the_stand_in_has_the_traps_of_a_real_install(old, tmp_path):
    copy = shutil.copytree(old, tmp_path / "copy", symlinks=True)
    assert lua(copy, "print(require('torch.paths').install_prefix)") == str(old)
    assert "unknown flag --no-doc" in activated(
        old / "bin/torch-activate", "luarocks make --no-doc 2>&1 || true"
    )


def test_a_new_card_is_served_and_nothing_is_lost(old, tmp_path):
    before, checkout = snapshot(old), snapshot(old.parent / "extra")
    old_activate = shutil.copy(old / "bin/torch-activate", tmp_path)

    run = rebuild("cunn", *TARGETS, "--prefix", old, "--json")

    assert sources(run) == dict.fromkeys(["cwrap", "torch", "nn", "cutorch", "cunn"], "folder")
    reasons = {step["name"]: step["reason"] for step in run.json["steps"]}
    assert "nothing records" in reasons["torch"]
    assert "Jobs running" in run.json["warnings"][-1]
    store = old.with_name("install.generations")
    assert snapshot(store / "1") == before
    assert snapshot(old.parent / "extra") == checkout
    assert (old / "share/cmake/torch/FindCUDA.cmake").exists()
    rebuild("inspect", old / "lib", *TARGETS)

    def loads_only_its_own():
        files = loaded_files(old_activate, "nngraph notes fast lfs pl")
        ours = {file for file in files if file.is_relative_to(old.parent)}
        assert {"libTH.so.0", "fast.so", "notes.lua"} <= {file.name for file in ours}
        assert all(file.is_relative_to(store / "2") for file in ours)

    loads_only_its_own()
    rebuild("gc", 1, "--keep-days", 0, "--prefix", old)
    assert not (store / "1").exists()
    loads_only_its_own()
    assert activated(old_activate, "th -e 'print(require \"fast\")'") == "fast"
    listed = activated(old_activate, "luarocks list --porcelain").splitlines()
    assert {"notes", "fast", "torch", "cunn", "trepl"} <= {line.split()[0] for line in listed}


def test_a_generation_that_is_not_live_ignores_the_live_ones_activation(old, extra):
    rebuild(*extra, "--prefix", old)
    second = old.resolve()
    rebuild("rollback", "--prefix", old)
    files = loaded_files(old / "bin/torch-activate", "nn fast", lua=second / "bin/luajit")
    ours = {file for file in files if file.is_relative_to(old.parent)}
    assert ours and all(file.is_relative_to(second) for file in ours)


def test_rollback_returns_to_the_original(old, extra):
    before = snapshot(old)
    rebuild(*extra, "--prefix", old)
    assert rebuild("rollback", "--prefix", old, "--json").json["rocks_left_behind"] == ["extra"]
    assert snapshot(old.resolve()) == before
    assert activated(old / "bin/torch-activate", "th -l nn -e 'print(require \"fast\")'") == "fast"
    rebuild("doctor", "--arch", "5.2", "--prefix", old)

    rebuild(*extra, "--prefix", old)
    assert lua(old, "require 'nn' print((require 'extra'))") == "extra"
    assert snapshot(old.with_name("install.generations") / "1") == before


@pytest.mark.parametrize("version", ["5.1", "5.2"])
def test_an_install_on_puc_lua_keeps_its_interpreter(built, version):
    old = plain.distro(version)
    rebuild("nngraph", "nn", "--force", "--prefix", old)
    assert lua(old, "require 'nngraph' print(_VERSION, jit)", "lua") == f"Lua {version}\tnil"
    assert not (old / "bin/luajit").exists()
    rebuild("doctor", "--prefix", old)


def test_a_checkout_older_than_the_rocks_is_not_used(old):
    append(old.parent / "extra/nn/init.lua", "-- an older commit\n")
    run = rebuild("plan", "cunn", *TARGETS, "--prefix", old, "--json")
    assert set(sources(run).values()) == {"git"}
    assert "pinned commits" in run.json["warnings"][0]

    named = rebuild("plan", "cunn", *TARGETS, "--prefix", old, "--source", old.parent, "--json")
    assert set(sources(named).values()) == {"folder"}
    assert any("may be older" in warning for warning in named.json["warnings"])


def test_a_checkout_with_an_empty_submodule_is_not_used(old):
    shutil.rmtree(old.parent / "extra/cutorch")
    (old.parent / "extra/cutorch").mkdir()
    run = rebuild("plan", "cunn", *TARGETS, "--prefix", old, "--json")
    assert set(sources(run).values()) == {"git"}


def test_an_install_that_serves_the_targets_is_left_plain(old):
    run = rebuild("torch-stack", "--arch", "5.2", "--prefix", old, "--json")
    assert set(run.actions.values()) == {"keep"}
    assert not old.is_symlink() and not old.with_name("install.generations").exists()


def test_the_plan_lists_the_hand_edits_that_it_would_replace(old):
    append(old / "share/lua/5.1/nn/init.lua", "-- mine\n")
    run = rebuild("plan", "cunn", *TARGETS, "--prefix", old, "--json")
    replaced = [file for step in run.json["steps"] for file in step["replaces"]]
    assert replaced == ["share/lua/5.1/nn/init.lua"]


def test_a_failed_build_leaves_the_install_plain_and_unchanged(bare, tmp_path):
    before = snapshot(bare)
    rebuild(*lua_recipe(tmp_path, "broken", "false"), "--prefix", bare, status=1)
    assert not bare.is_symlink() and snapshot(bare) == before
    assert rebuild("generations", "--prefix", bare, "--json").json["generations"] == []


def test_a_read_only_install_is_refused_before_anything_is_built(bare, extra):
    bare.chmod(0o555)
    as_owner = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    words = [*as_owner, *COMMAND, *extra, "--prefix", bare]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1 and f"chmod u+w {bare}" in done.stderr
    assert not bare.with_name("install.generations").exists()


def test_links_and_modes_come_along(bare, extra):
    write(bare.parent / "mine/outer.lua", "return 'outer'")
    modules = bare / "share/lua/5.1"
    (modules / "outer.lua").symlink_to("../../../../mine/outer.lua")
    (modules / "inner.lua").symlink_to(modules / "notes.lua")
    (modules / "dangling").symlink_to("nowhere")
    write(bare / "etc/where", f"{bare}/lib {bare}2/lib\n").chmod(0o444)
    rebuild(*extra, "--prefix", bare)
    assert lua(bare, "print(require 'outer', (require 'inner'))") == "outer\tnotes"
    assert (bare / "etc/where").read_text() == f"{bare.resolve()}/lib {bare}2/lib\n"
    assert (bare / "etc/where").stat().st_mode & 0o777 == 0o444
    rebuild("rollback", "--prefix", bare)
    assert lua(bare, "print((require 'inner'))") == "notes"


def test_a_prefix_below_a_folder_named_bin_is_not_taken_for_moved(built, tmp_path):
    prefix = plain.bare(tmp_path / "bin/torch/install")
    assert rebuild("doctor", "--prefix", prefix, "--json").causes == []


def test_work_by_hand_in_a_live_generation_comes_along(prefix, extra, tmp_path):
    plain.make(prefix, plain.c_rock(tmp_path, "fast"))
    append(prefix / "share/lua/5.1/moses.lua", "-- mine\n")
    rebuild(*extra, "--prefix", prefix)
    rebuild("gc", 1, "--keep-days", 0, "--prefix", prefix)
    assert lua(prefix, "print((require 'fast'))") == "fast"
    assert (prefix / "share/lua/5.1/moses.lua").read_text().endswith("-- mine\n")
    assert "your edits" in rebuild("plan", "moses", "--prefix", prefix).stdout
    assert "changed by hand" in rebuild("plan", "moses", "--force", "--prefix", prefix).stdout


def test_a_rock_that_was_updated_by_hand_is_not_downgraded(prefix, tmp_path):
    newer = shutil.copytree(MINI_TORCH / "extra/nngraph", tmp_path / "nngraph")
    (newer / "init.lua").write_text("NEWER = true\n" + (newer / "init.lua").read_text())
    plain.make(prefix, newer)
    run = rebuild("torch-stack", *TARGETS, "--prefix", prefix, "--json")
    assert set(run.actions.values()) == {"keep"}
    assert lua(prefix, "require 'nngraph' print(NEWER)") == "true"


@pytest.mark.parametrize("adopted", [False, True])
def test_a_rock_installed_during_the_build_stops_the_switch(bare, extra, tmp_path, adopted):
    if adopted:
        rebuild(*extra, "--prefix", bare)
    late = plain.lua_rock(tmp_path, "late")
    by_hand = f"cd {late} && env -i PATH=/usr/bin:/bin HOME=. USER=me {bare}/bin/luarocks make"
    once = f"! mkdir {tmp_path}/done || {{ {by_hand}; }}"
    slow = lua_recipe(tmp_path / "slow", "slow", once)
    live = bare.resolve()
    refused = rebuild(*slow, "--force", "--prefix", bare, status=1)
    assert "changed during the build" in refused.stderr
    assert bare.resolve() == live
    rebuild(*slow, "--prefix", bare)
    assert lua(bare, "print(require 'late', (require 'slow'))") == "late\tslow"


def test_an_install_in_an_image_layer(built, tmp_path, extra):
    for name in ("lower", "upper", "top", "work"):
        (tmp_path / name).mkdir()
    prefix = plain.bare(tmp_path / "root/install")
    before = snapshot(prefix)
    prefix.rename(tmp_path / "lower/install")
    # Either way a directory of a lower layer cannot be renamed, as in a container.
    mode = "redirect_dir=off" if os.geteuid() == 0 else "userxattr"
    script = """
    cd "$1"; P=$1/root/install; mode=$2; shift 2
    mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work,$mode root
    rebuild "$@" --prefix $P -q >&2
    $P/bin/luajit -e 'print(require "notes", (require "extra"))'
    cp -a $P.generations/1 kept
    umount root
    # The next layer: now the store is in the image too.
    mount -t overlay overlay -o lowerdir=upper:lower,upperdir=top,workdir=work,$mode root
    rebuild rollback --prefix $P >&2
    $P/bin/luajit -e 'print((require "notes"))'
    rebuild gc 2 --keep-days 0 --prefix $P >&2
    cd $P.generations && echo [0-9]*
    """
    printed = plain.in_mount_namespace(script, tmp_path, mode, *extra).stdout
    assert printed.splitlines() == ["notes\textra", "notes", "1 1.adopted"]
    assert snapshot(tmp_path / "kept") == snapshot(tmp_path / "lower/install") == before


@pytest.mark.parametrize("place", [".", "share"])
def test_a_mount_point_is_never_adopted(bare, extra, place):
    before = snapshot(bare.parent)
    script = 'mount --bind "$1" "$1"; shift; rebuild "$@" || echo "status $?"'
    done = plain.in_mount_namespace(script, bare / place, *extra, "--prefix", bare)
    assert done.stdout.strip() == "status 1"
    assert "mount point" in done.stderr and "--prefix ~/torch/install" in done.stderr
    assert snapshot(bare.parent) == before


@pytest.mark.parametrize("kind", ["conda", "home"])
def test_a_shared_prefix_is_never_adopted(built, home, extra, kind):
    prefix = plain.bare(home / ("env" if kind == "conda" else ".local"))
    if kind == "conda":
        (prefix / "conda-meta").mkdir()
    before = snapshot(home)
    run = rebuild(*extra, "--prefix", prefix, status=1)
    assert "shared" in run.stderr and "--prefix ~/torch/install" in run.stderr
    assert snapshot(home) == before
