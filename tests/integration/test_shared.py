"""An install that an admin builds, and that another user runs and adds rocks to."""

import re
import shutil
import subprocess

import pytest

from rebuild.system import elf
from tests.integration import plain
from tests.integration.rig import BUILD, TARGETS, append, command_rock, worked_on
from tests.programs import LMOD, needs
from tests.support import PROJECT, lua, rebuild, write

NN = ("nn", *BUILD[1:])
INVERSE = "require 'torch' print(torch.inverse(torch.DoubleTensor{{4}})[1][1])"
# No rock is to be fetched, so the only server is the rock's own folder.
MAKE = "luarocks make --local --server=$PWD"
LMOD_INIT = "/usr/share/lmod/lmod/init/bash"


def test_a_second_user_runs_it_and_adds_a_cuda_rock(machine, square):
    prefix, toolkit = machine.prefix, machine.admins_home / "cuda"
    machine.as_admin("square", *NN, *square, *TARGETS, "--toolkit", toolkit)
    activate = f". {prefix}/bin/torch-activate;"
    assert machine.as_user(f'{activate} luajit -e "{INVERSE}"').stdout == "0.25\n"

    warp = machine.give(PROJECT / "examples/old-project/rocks/warp")
    make = f"{activate} cd {warp}; rm -rf build; {MAKE}"
    assert "set CUDA_HOME to any CUDA 12" in machine.as_user(make).stderr
    copies = machine.home / ".cache/rebuild/exec"
    machine.as_user(f"mkdir -p {copies}; chmod 777 {copies}")
    machine.as_user(f"export CUDA_HOME={machine.public_toolkit}; {make}")
    assert not list(copies.iterdir()), "others could have filled that"
    library = machine.home / ".luarocks/lib/lua/5.1/libcuwarp.so"
    assert rebuild("inspect", library, "--json").json["files"][0]["sass"] == ["5.2", "6.1"]
    linkage = elf.read_linkage(library)
    assert (*linkage.rpath, *linkage.runpath)[0] == f"{prefix}/lib"

    write(machine.home / ".luarocks/share/lua/5.1/moses.lua", "error 'the shared one comes first'")
    code = (
        "require 'moses' print(require 'warp'(1), package.searchpath('libcuwarp', package.cpath))"
    )
    assert machine.as_user(f'{activate} luajit -e "{code}"').stdout == f"2\t{library}\n"
    needs(LMOD)
    module = f". {LMOD_INIT}; module use {prefix}/share/modulefiles; module load torch7;"
    assert machine.as_user(f'{module} luajit -e "{code}"').stdout == f"2\t{library}\n"


def test_a_build_keeps_within_a_limit_of_a_hundred_processes(machine, tmp_path):
    """The limit does not bind root. Each of these files would wait with two processes."""
    slow = 'build.slow_files."7.c" = 9'
    for name, recipe in (("timed", slow), ("untimed", "")):
        command_rock(tmp_path / "recipes", name, "make -j", recipe)
        objects = [write(tmp_path / f"recipes/{name}/{n}.c", "").stem + ".o" for n in range(60)]
        rules = f"all: {' '.join(objects)}\n%.o: %.c; cc -fsyntax-only -c $< && true\n"
        write(tmp_path / f"recipes/{name}/Makefile", rules)
    machine.as_admin("luajit", *BUILD[1:])
    prefix, recipes = (
        machine.give(machine.prefix.parent) / "torch",
        machine.give(tmp_path / "recipes"),
    )
    words = f"timed untimed -j 64 --recipes {recipes} --prefix {prefix}"
    said = machine.as_user(f"ulimit -u 100; rebuild {words}").stderr
    assert re.search("with compilers [12] at a time", " ".join(said.split()))


@pytest.mark.thorough
@pytest.mark.parametrize("mended_by", [("repair",), NN], ids=["repair", "build"])
def test_an_install_that_is_opened_later_is_found_out_and_mended(machine, mended_by):
    machine.prefix.parent.mkdir(mode=0o700)
    machine.as_admin(*NN)
    assert not (machine.prefix / "lib/rebuild-runtime").exists()
    machine.as_admin("doctor")
    machine.prefix.parent.chmod(0o755)

    (finding,) = machine.as_admin("doctor", "--json", status=1).json["findings"]
    assert f"{machine.admins_home}/data" in finding["evidence"]
    doctor = f"rebuild doctor --json --prefix {machine.prefix}"
    (finding,) = machine.as_user(doctor, status=1).json["findings"]
    assert finding["remedy"].startswith("Ask its owner") and finding["rebuild_helps"] == "no"

    run = machine.as_admin(*mended_by, "--json")
    assert (worked_on(run), run.json["generation"]) == ([], 2)
    assert machine.as_user(doctor).causes == machine.as_admin("doctor", "--json").causes == []
    assert not machine.as_admin(*mended_by, "--json").json["switched"]


@pytest.mark.thorough
def test_libraries_that_were_not_fetched_come_along_too(machine, tmp_path):
    own = machine.admins_home / "lib"
    own.mkdir()
    for name, code, more in (
        ("deep", "int deep(void) { return 7; }", []),
        ("mine", "int deep(void); int mine(void) { return deep(); }", ["-ldeep"]),
    ):
        source = write(tmp_path / f"{name}.c", code)
        link = [f"-L{own}", f"-Wl,--enable-new-dtags,-rpath,{own}", *more]
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", own / f"lib{name}.so", *link])
    body = "int mine(void); int f(void) { return mine(); }"
    command = f"echo '{body}' | cc -shared -fPIC -xc - -lmine -o $(LUA_LIBDIR)/libuses.so"
    recipe = f'[[libraries]]\nname = "mine"\nlink = ["mine"]\nprefixes = ["{own.parent}"]'
    words = command_rock(tmp_path / "recipes", "uses", command, recipe)
    machine.as_admin(*words)

    code = "local ffi = require 'ffi' ffi.cdef 'int f();' print(ffi.load('uses').f())"
    assert machine.as_user(f'{machine.prefix}/bin/luajit -e "{code}"').stdout == "7\n"
    assert machine.as_admin("doctor", "--json").causes == []
    assert not machine.as_admin(*words, "--json").json["switched"]


@pytest.mark.thorough
def test_a_users_c_rock_needs_no_toolkit_and_outlives_its_generation(machine, square, tmp_path):
    prefix, toolkit = machine.prefix, machine.admins_home / "cuda"
    machine.as_admin("square", *NN, *square, *TARGETS, "--toolkit", toolkit)
    rock = machine.give(plain.c_rock(tmp_path, "fast"))
    append(rock / "fast-scm-1.rockspec", 'dependencies = { "torch" }\n')
    assert "CUDA" not in machine.as_user(f"cd {rock}; {prefix}/bin/{MAKE}").stderr

    machine.as_admin("moses", "--force")
    shutil.rmtree(prefix.with_name("torch.generations") / "1")
    code = "print((require 'fast'))"
    assert machine.as_user(f'{prefix}/bin/luajit -e "{code}"').stdout == "fast\n"
    machine.as_user(f"rebuild verify --prefix {prefix}")
    settings = f"CUDA_HOME={machine.public_toolkit} REBUILD_RECIPES={machine.give(square[1])}"
    found = f"{settings} rebuild exec --prefix {prefix} -- nvcc --version"
    assert "release 12" in machine.as_user(found).stdout


@pytest.mark.thorough
def test_a_second_user_mends_a_copy(machine):
    machine.as_admin(*NN)
    (machine.prefix / "share/lua/5.1/moses.lua").unlink()
    repair = f"rebuild repair --json --prefix {machine.prefix}"
    assert "--into DIR" in machine.as_user(repair, status=1).json["error"]["hint"]
    assert worked_on(machine.as_user(f"{repair} --into copy")) == ["moses"]
    assert machine.as_user(f'copy/bin/luajit -e "{INVERSE}"').stdout == "0.25\n"


@pytest.mark.thorough
def test_luarocks_2_takes_the_installs_rocks_for_a_users_own_too(machine, tmp_path):
    plain.bare(machine.prefix)
    machine.as_admin(*plain.lua_recipe(tmp_path / "recipes", "other"))
    rock = machine.give(plain.lua_rock(tmp_path, "mine"))
    append(rock / "mine-scm-1.rockspec", 'dependencies = { "notes" }\n')
    programs = machine.prefix / "bin"
    machine.as_user(f"cd {rock}; {programs}/{MAKE} mine-scm-1.rockspec")
    assert machine.as_user(f"{programs}/luajit -e \"print((require 'mine'))\"").stdout == "mine\n"


@pytest.mark.thorough
def test_a_packed_rock_is_installed_for_the_user_too(machine, tmp_path):
    machine.as_admin(*NN)
    rock = machine.give(plain.lua_rock(tmp_path, "mine"))
    append(rock / "mine-scm-1.rockspec", 'dependencies = { "nn" }\n')
    script = f"""
    . {machine.prefix}/bin/torch-activate; cd {rock}
    luarocks config rocks_servers | grep -q :// && exit 1
    {MAKE} --pack-binary-rock; luarocks-admin make-manifest .
    luarocks install --local --server=$PWD mine
    """
    machine.as_user(script)
    assert (
        "/.luarocks/"
        in machine.as_user(
            f"{machine.prefix}/bin/luajit -e \"print(package.searchpath('mine', package.path))\""
        ).stdout
    )


@pytest.mark.thorough
def test_checks_never_load_the_users_rocks(built, tmp_path):
    prefix, home = tmp_path / "install", tmp_path / "a $(home) 'of\" mine"
    rebuild(*plain.lua_recipe(tmp_path / "recipes", "other"), "--prefix", prefix)
    write(home / ".luarocks/share/lua/5.1/mine.lua", "return 1")
    code, env = "print((pcall(require, 'mine')))", {"HOME": str(home)}
    assert lua(prefix, code, env=env) == "true"
    assert lua(prefix, code, env=env | {"REBUILD_ROOT": str(prefix.resolve())}) == "false"


@pytest.mark.thorough
def test_doctor_says_which_twin_is_loaded_and_spares_the_other_rocks(machine, tmp_path):
    machine.as_admin(*NN)
    programs = machine.prefix / "bin"
    for name in ("moses", "mine"):
        rock = machine.give(plain.lua_rock(tmp_path, name))
        machine.as_user(f"cd {rock}; {programs}/{MAKE}")
    doctor = f"rebuild doctor --json --prefix {machine.prefix}"
    (finding,) = machine.as_user(doctor, status=1).json["findings"]
    assert "passed over" in finding["summary"]
    machine.as_user(f"rebuild repair --prefix {machine.prefix}")
    machine.as_user(f"{finding['remedy']}; {doctor}; {programs}/luajit -l mine -e ''")
