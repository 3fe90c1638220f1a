"""The interpreter is a package: built as Torch7 built it, checked, and replaced when wrong."""

import shutil
import subprocess

import pytest

import rebuild as api
from rebuild.install.linking import _patchelf
from rebuild.install.tree import Install
from rebuild.recipe.loader import load_recipes
from rebuild.sandbox.private_install import BaseTree
from tests.integration import plain
from tests.integration.rig import (
    TARGETS,
    append,
    command_rock,
    copy_of_mini_torch,
    hasty_luajit,
    worked_on,
)
from tests.support import LUAJIT_FOLDER, MINI_TORCH, OPENRESTY, lua, rebuild, write

NNGRAPH = ("nngraph", "--source", MINI_TORCH)
WORKS = "require 'nngraph'; print(#nn.Sequential():add(nn.Tanh()))"
ORDER = "t = {} for i = 1, 8 do t['key' .. i] = i end for _, i in pairs(t) do io.write(i, ' ') end"
NN = "share/lua/5.1/nn"


@pytest.fixture
def cpu(built, tmp_path):
    rebuild(*NNGRAPH, "--prefix", tmp_path / "torch/install")
    return tmp_path / "torch/install"


@pytest.fixture(scope="module")
def with_th(built, real_tools, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("th") / "install"
    rebuild("trepl", "nn", "--source", MINI_TORCH, "--prefix", prefix, env=real_tools)
    return prefix / "bin"


def statuses(run):
    return {c["name"]: c["status"] for c in run.json["checks"] if c["package"] == "luajit"}


def test_a_new_install_behaves_as_torch7s_did(built):
    prefix = built.json["prefix"]
    assert lua(prefix, WORKS) == "1"
    assert lua(prefix, "print(table.unpack{1, 2}, os.execute('exit 3'))") == "1\tnil\texit\t3"
    assert (
        lua(prefix, "print(require('ffi').abi('gc64'), (pcall(require, 'jit.p')))") == "false\ttrue"
    )
    assert list(statuses(built).values()) == ["passed"] * 6


@pytest.mark.parametrize(
    ("program", "module", "advice"),
    [
        ("th", "cjson.safe", "run: rebuild add lua-cjson --prefix /"),
        ("luajit", "a b", "run: rebuild add 'a b' --prefix /"),
        ("luajit", "qt", "only inside qlua"),
        ("luajit", "nn.Gone", "nn is there, but has no such part"),
    ],
)
def test_a_script_that_dies_of_a_missing_module_is_told_what_helps(
    with_th, tmp_path, program, module, advice
):
    caught = f"print(select(2, pcall(require, '{module}')))"
    script = write(tmp_path / "main.lua", f"{caught}\nrequire '{module}'")
    done = subprocess.run([with_th / program, script], env={}, capture_output=True, text=True)
    first, second, *_ = done.stderr.splitlines()
    assert done.returncode == 1 and first.endswith(f"module '{module}' not found:")
    assert advice in second and "no file '" not in done.stderr and "main.lua:2" in done.stderr
    assert "no file '" in done.stdout and "rebuild add" not in done.stdout
    assert api.explain_log(write(tmp_path / "log", done.stderr))[0].cause == "module-not-found"


def test_the_advice_names_the_prefix_and_so_stays_out_of_the_cache_keys(with_th):
    install = Install(with_th.parent.resolve())
    assert BaseTree(install, load_recipes(), install.record.packages).digest_of_loose_files() == ""


def test_pairs_takes_torch7s_order(built):
    assert lua(built.json["prefix"], ORDER) == "8 1 4 2 6 7 5 3"


def test_without_a_checkout_the_source_is_the_pinned_commit_and_never_a_ready_made_one(built, home):
    write(home / "bin/luajit", "#!/bin/sh\n", executable=True)
    env = {"PATH": f"{home}/bin:/usr/bin:/bin"}
    step = rebuild("plan", "moses", "--prefix", home / "new", "--json", env=env).json["steps"][0]
    assert (step["name"], step["source"]["kind"]) == ("luajit", "git")


@pytest.mark.thorough
def test_the_large_heap_is_a_choice_that_the_install_remembers(cpu, tmp_path):
    here = (
        "--prefix",
        cpu,
        "--json",
        *hasty_luajit(tmp_path / "r", 'when.lua_heap = "large"', OPENRESTY),
    )
    run = rebuild(*NNGRAPH, "--lua-heap", "large", *here)
    assert worked_on(run) == ["luajit"]
    assert statuses(run)["the large heap"] == "passed" and "the small heap" not in statuses(run)
    assert lua(cpu, "print(require('ffi').abi('gc64'))") == "true"
    assert (worked_on(rebuild(*NNGRAPH, *here)), rebuild("doctor", *here).causes) == ([], [])

    back = rebuild("repair", *here, env={"REBUILD_LUA_HEAP": "small"})
    assert (worked_on(back), back.actions["luajit"]) == (["luajit"], "restore")


def test_a_checkouts_luajit_that_is_too_old_for_the_large_heap_is_passed_over(built, tmp_path):
    options = ("plan", "moses", "--source", MINI_TORCH, "--prefix", tmp_path / "p", "--json")
    assert rebuild(*options).json["steps"][0]["source"]["kind"] == "folder"
    large = rebuild(*options, "--lua-heap", "large").json
    assert large["steps"][0]["source"]["kind"] == "git"
    assert "too old for the large heap" in " ".join(large["warnings"])


def test_force_leaves_the_interpreter_alone_unless_it_is_named(cpu):
    options = ("--force", "--prefix", cpu, "--json")
    assert worked_on(rebuild("plan", "moses", *options)) == ["moses"]
    assert worked_on(rebuild("plan", "luajit", *options)) == ["luajit"]


DAMAGE = {
    "no program": lambda p: (p / "libexec/luajit").unlink(),
    "no launcher": lambda p: (p / "bin/luajit").unlink(),
    "neither": lambda p: [(p / top / "luajit").unlink() for top in ("bin", "libexec")],
    "may not run": lambda p: (p / "libexec/luajit").chmod(0o644),
    "text in its place": lambda p: (p / "libexec/luajit").write_text("oops\n"),
    "a launcher that fails": lambda p: (p / "bin/luajit").write_text("#!/bin/sh\nexit 1\n"),
}


@pytest.mark.parametrize("command", [("repair",), NNGRAPH], ids=["repair", "build"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_an_interpreter_that_cannot_start_is_restored(cpu, damage, command):
    DAMAGE[damage](cpu)
    run = rebuild(*command, "--prefix", cpu, "--json")
    assert (worked_on(run), lua(cpu, WORKS)) == (["luajit"], "1")


def test_an_interpreter_that_starts_itself_for_ever_is_given_up_on(cpu, monkeypatch):
    shutil.copy(cpu / "bin/luajit", cpu / "libexec/luajit")
    monkeypatch.setattr("rebuild.verify.lua_checks.SECONDS_TO_START", 1)
    result = api.repair(api.Options(prefix=cpu))
    assert (result.found[0].evidence, result.remaining) == ("no result after 1 s", ())
    assert lua(cpu, WORKS) == "1"


def test_a_launcher_that_was_edited_and_works_stays(cpu):
    launcher = cpu / "bin/luajit"
    launcher.write_text(launcher.read_text().replace("\nexec ", "\nexport MINE=1\nexec "))
    (cpu / "libexec/luajit").unlink()
    rebuild("repair", "--prefix", cpu)
    assert lua(cpu, "print(os.getenv('MINE'))") == "1"


@pytest.mark.parametrize("command", [("repair",), NNGRAPH], ids=["repair", "build"])
@pytest.mark.parametrize("text", ["", "return {}", "if then"], ids=["empty", "loads", "fails"])
def test_the_broken_package_is_restored_and_no_other(cpu, command, text):
    append(cpu / "share/lua/5.1/moses.lua", "-- my note\n")
    (cpu / NN / "init.lua").write_text(text)
    run = rebuild(*command, "--prefix", cpu, "--json")
    assert "nn" in worked_on(run) and "nngraph" not in worked_on(run)
    assert lua(cpu, WORKS) == "1"
    assert "my note" in (cpu / "share/lua/5.1/moses.lua").read_text()
    assert (cpu.parent / "install.generations/1" / NN / "init.lua").read_text() == text
    assert [s["replaces"] for s in run.json["steps"] if s["name"] == "nn"] == [[f"{NN}/init.lua"]]


@pytest.mark.parametrize(
    ("folder", "up_to_date"), [("data", True), ("share/lua/5.1", False)], ids=["data", "module"]
)
def test_a_file_added_by_hand_counts_where_it_hides_a_package(cpu, folder, up_to_date):
    write(cpu / folder / "nngraph.lua", "error('not the package')\n")
    assert (worked_on(rebuild("plan", *NNGRAPH, "--prefix", cpu, "--json")) == []) == up_to_date


def test_what_needs_a_rebuilt_package_is_checked_before_the_switch(cpu, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    layers = checkout / "extra/nn/layers.lua"
    layers.write_text(layers.read_text().replace("'nn.CAddTable'", "'nn.Renamed'"))
    run = rebuild("nn", "--source", checkout, "--prefix", cpu, status=1)
    assert "nngraph failed the check" in run.stderr


def needs_an_old_readline(program):
    subprocess.run([_patchelf(), "--add-needed", "libreadline.so.7", program], check=True)


def test_an_adopted_luajit_whose_readline_is_gone_is_replaced(built):
    old = plain.distro()
    needs_an_old_readline(old / "bin/luajit")
    here = ("--arch", "5.2", "--prefix", old, "--json")
    (finding,) = rebuild("doctor", *here, status=1).json["findings"]
    assert (finding["cause"], finding["rebuild_helps"]) == ("shared-library-missing", "yes")
    assert worked_on(rebuild("plan", "torch-stack", *here)) == ["luajit"]

    run = rebuild("repair", *here)
    assert (worked_on(run), run.json["remaining"]) == (["luajit"], [])
    assert run.json["steps"][0]["source"]["location"] == str(old.parent / LUAJIT_FOLDER)
    assert lua(old, f"require 'fast'; {WORKS}") == "1"
    assert "cutorch" in plain.activated(old / "bin/torch-activate", "luarocks list")


def test_an_adopted_luajit_that_works_stays(built):
    options = ("repair", "--force", "--dry-run", *TARGETS, "--prefix", plain.distro(), "--json")
    assert rebuild(*options).actions["luajit"] == "keep"


def test_plain_lua_that_cannot_start_gives_way_only_where_luajit_loads_its_rocks(built):
    old = plain.distro("5.1")
    assert rebuild("doctor", "--prefix", old, "--json").causes == []
    needs_an_old_readline(old / "bin/lua")
    assert worked_on(rebuild("repair", "--prefix", old, "--json")) == ["luajit"]
    assert lua(old, "require 'nn'; print(jit ~= nil)", "lua") == "true"
    assert "nn" in plain.activated(old / "bin/torch-activate", "luarocks list")

    old = plain.distro("5.2")
    needs_an_old_readline(old / "bin/lua")
    assert "libreadline.so.7" in rebuild("repair", "--prefix", old, status=1).stderr
    assert "LuaJIT cannot take the place" in rebuild("nn", "--prefix", old, status=1).stderr
    assert not old.is_symlink()


def test_a_rock_that_does_not_load_on_the_new_interpreter_is_compiled_again(built, tmp_path):
    """As with luaL_setfuncs, which a ready-made LuaJIT has and Torch7's lacks."""
    prefix = plain.bare(tmp_path / "install")
    write(tmp_path / "extra.c", "int only_here(void) { return 0; }\n")
    subprocess.run(["gcc", "-shared", "-o", "libextra.so", "extra.c"], cwd=tmp_path, check=True)
    subprocess.run([_patchelf(), "--add-needed", tmp_path / "libextra.so", prefix / "bin/luajit"])
    append(prefix / "include/lua.h", "#define ONLY_HERE\n")
    code = """#include <lua.h>
int only_here(void);
int luaopen_picky(lua_State *L) {
#ifdef ONLY_HERE
  only_here();
#endif
  return 0;
}
"""
    compile_ = "cc -shared -fPIC -I$(LUA_INCDIR) -o $(LUA_LIBDIR)/picky.so picky.c"
    rock = command_rock(tmp_path / "recipes", "mine", compile_, "load.require = ['picky']")
    write(tmp_path / "recipes/mine/picky.c", code)
    rebuild(*rock, "--prefix", prefix)

    (prefix / "libexec/luajit").unlink()
    run = rebuild(*rock, "--prefix", prefix, "--json")
    assert worked_on(run) == ["luajit", "mine"]
    assert run.json["steps"][1]["reason"].startswith("on the new interpreter")
    assert lua(prefix, "print((require 'picky'))") == "true"
