"""The example project, whose rocks are broken in every known way, and smaller ones."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.integration import plain
from tests.integration.cudnn import stand_in_cudnn
from tests.integration.rig import TARGETS, worked_on
from tests.programs import needs
from tests.rocks.making import offer, rock, rockspec
from tests.servers import serving
from tests.support import MINI_TORCH, PROJECT, TOOLS, rebuild, write

EXAMPLE = PROJECT / "examples/old-project"
ROCKS = sorted(path.name for path in (EXAMPLE / "rocks").iterdir())
TRAINED = "losses\t[47.2554,2.5476,0.1408], 49.9438 in all"


def statuses(run):
    return {module["name"]: module["status"] for module in run.json["modules"]}


def train(prefix):
    th = [prefix / "bin/th", "train.lua"]
    done = subprocess.run(th, cwd=EXAMPLE / "project", env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def example(built, real_tools, tmp_path_factory):
    """Built where there was no install. The server and the repositories are gone afterwards."""
    folder = tmp_path_factory.mktemp("example")
    subprocess.run([EXAMPLE / "serve", folder / "rocks"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", real_tools["XDG_DATA_HOME"])
        env = real_tools | stand_in_cudnn(folder / "cudnn", 50, 60, 70)
    here = ("--prefix", folder / "install", "--json")
    with serving(folder / "rocks/server") as web:
        words = ("project", EXAMPLE / "project", "--server", web.url, "--source", MINI_TORCH)
        online = env | {"GIT_CONFIG_GLOBAL": folder / "rocks/gitconfig", "HOME": folder}
        run = rebuild(*words, *TARGETS, "--fetch-toolchain", *here, env=online, cwd=folder)
    shutil.rmtree(folder / "rocks")
    return SimpleNamespace(run=run, prefix=folder / "install", here=here, env=env)


def test_one_command_makes_it_train(example):
    assert train(example.prefix)[1:4] == ["worker\t2\t100\tMDB_NOTFOUND", "layers\t1", TRAINED]
    others = {n: s for n, s in statuses(example.run).items() if s != "installed"}
    assert others == dict.fromkeys(["camera", "display", "qt"], "unknown") | {"util.data": "own"}
    assert {*ROCKS, "trepl", "cunn", "cudnn-bridge"} <= example.run.actions.keys()


def test_its_gpu_code_is_for_the_targets(example):
    files = rebuild("inspect", example.prefix / "lib/lua", "--json").json["files"]
    held = {os.path.basename(file["path"]): (file["sass"], file["ptx"]) for file in files}
    assert held["libcuwarp.so"] == held["libcensus.so"] == (["5.2", "6.1"], [])
    checks = {(c["package"], c["name"]): c for c in example.run.json["checks"]}
    assert checks["fastconv", "GPU code"]["detail"] == "it holds no kernels"
    assert "libcudnn_ops.so.9 holds" in checks["cudnn-bridge", "cudnn's GPU code"]["detail"]
    assert checks["cudnn-bridge", "cuDNN opens"]["status"] == "passed"
    assert {check["status"] for check in checks.values()} == {"passed", "not-run"}
    lacking = rebuild("verify", "--arch", "9.0", *example.here, status=1).json["checks"]
    failed = {check["package"] for check in lacking if check["status"] == "failed"}
    assert failed == {"cutorch", "cunn", "warp", "census", "cudnn-bridge"}


def test_with_no_server_and_no_repository_it_is_up_to_date_and_can_be_repaired(example, tmp_path):
    again = ("project", EXAMPLE / "project/model.lua", "--server", tmp_path / "gone", *example.here)
    run = rebuild(*again, env=example.env)
    assert (worked_on(run), statuses(run)) == ([], {"netloader": "installed"})
    (example.prefix / "lib/libworkersmain.so").unlink()
    (example.prefix / "lib/lua/5.1/eventloop.so").write_text("")
    run = rebuild("repair", *TARGETS, *example.here, "--cache", tmp_path, env=example.env)
    assert {run.actions[name] for name in worked_on(run)} == {"build"}
    assert (sorted(worked_on(run)), train(example.prefix)[3]) == (["eventloop", "workers"], TRAINED)


@pytest.mark.thorough
def test_a_change_of_targets_and_of_torch_covers_its_rocks_offline(example, tmp_path):
    words = ("cunn", "torch", "--force", "--arch", "7.0", "--cache", tmp_path, *example.here)
    try:
        run = rebuild(*words, env=example.env)
        assert {*ROCKS} - {*worked_on(run)} == {"eventloop", "lmstore", "lua-tinyjson", "scores"}
        assert "cudnn-bridge" in worked_on(run)
        files = rebuild("inspect", example.prefix / "lib/lua", "--json").json["files"]
        assert [file["sass"] for file in files] == [["7.0"]] * 3
    finally:
        rebuild("rollback", *example.here)


def test_exported_it_needs_neither_the_toolchains_nor_a_compiler(example, tmp_path):
    needs("/usr/bin/gcc")
    gpu_part = ("fastconv", "cudnn-bridge", "census", "warp", "cunn", "cutorch")
    # cuBLAS would make it a gigabyte.
    rebuild("remove", *gpu_part, *example.here)
    try:
        rebuild("export", tmp_path / "bundle", *example.here)
    finally:
        rebuild("rollback", *example.here)
    script = """
    cd "$1"; mount -t tmpfs tmpfs "$2"
    : > nothing; mount --bind nothing "$(readlink -f /usr/bin/gcc)"
    rebuild import bundle --prefix there >&2
    rebuild recipes h5store --prefix there | grep commit
    ! gcc --version 2>/dev/null
    there/bin/th -e "h5 = require 'h5store'; h5.write('x.h5', {7}); print(h5.read('x.h5')[1])"
    there/bin/th -e "print(require('lmstore').why_absent())"
    there/bin/th -e "print(require('netloader').layers(string.char(8, 3)))"
    """
    printed = plain.in_mount_namespace(script, tmp_path, TOOLS).stdout.splitlines()
    assert printed[0].startswith("commit = ") and printed[1:] == ["7", "MDB_NOTFOUND", "3"]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["lua-tinyjson", "eventloop", "warp", "census"])
def test_without_the_cures_the_rock_does_not_build(example, tmp_path, name):
    amended = write(tmp_path / f"recipes/{name}.toml", "amend = true\ngeneral_cures = false\n")
    run = rebuild(name, *TARGETS, "--recipes", amended.parent, *example.here, status=1)
    assert [failure["name"] for failure in run.json["failures"]] == [name]


def test_what_cannot_be_had_is_listed_and_the_rest_goes_live(example, tmp_path):
    server, project = tmp_path / "server", tmp_path / "project"
    offer(server, "good")
    offer(server, "broken", build='type = "command", build_command = "false"')
    offer(server, "above", needs=["broken"])
    offer(server, "raising", files={"raising.lua": "error('never loads')"})
    offer(server, "needy", more="external_dependencies = {X = {library = 'rare'}}")
    offer(server, "listed", "1.0-1")
    offer(server, "listed", "2.0-1")
    rock(project / "vendor", "carried")
    write(project / "mine-scm-1.rockspec", rockspec("mine", "scm-1", ["listed < 2"]))
    write(project / "train.lua", "require 'good' require 'carried' if gpu then require 'cunn' end")
    write(project / "more.lua", "require 'above' require 'raising' require 'needy' require 'gone'")
    write(tmp_path / "own/gone.toml", f'[source]\ngit = "{tmp_path}/gone"\ncommit = "{"a" * 40}"')
    write(project / "demo.lua", "require 'qt' require 'cutorch'")
    write(project / "tools/plot.lua", "require 'unneeded'")
    offer(server, "unneeded")
    here = ("--server", server, "--source", MINI_TORCH, "--prefix", tmp_path / "install")
    here += ("--recipes", tmp_path / "own")
    assert "good" in rebuild("project", project / "train.lua", *here, "--dry-run").stdout
    assert not (tmp_path / "install").exists()

    run = rebuild("project", project, *here, "--json", status=1)
    assert statuses(run) == {
        **dict.fromkeys(("good", "carried", "listed"), "installed"),
        **dict.fromkeys(("above", "raising", "needy", "gone", "cunn", "cutorch"), "missing"),
        **dict.fromkeys(("qt", "unneeded"), "unknown"),
    }
    assert {script["path"]: script["status"] for script in run.json["scripts"]} == {
        "demo.lua": "unsupported",
        "more.lua": "lacks",
        "train.lua": "ready",
        "tools/plot.lua": "lacks",
    }
    modules = {module["name"]: module for module in run.json["modules"]}
    assert [n for n, module in modules.items() if not module["optional"]] == [
        *("above", "carried", "gone", "good", "listed", "needy", "raising")
    ]
    assert modules["above"]["files"] == ["more.lua"] and "broken.log" in modules["above"]["hint"]
    assert "never loads" in modules["raising"]["problem"] and "--arch" in modules["cutorch"]["hint"]
    assert (
        plain.activated(
            tmp_path / "install/bin/torch-activate", "th -e \"print(require 'listed')\""
        )
        == "1.0-1"
    )
    again = rebuild("project", project / "train.lua", *here, "--json")
    assert worked_on(again) == []
    subprocess.run(again.json["command"], shell=True, env={}, check=True)


def test_a_folder_or_a_rock_in_place_of_a_recipe(tmp_path):
    assert "rebuild project ./char-rnn" in rebuild("./char-rnn", status=2).stderr
    assert "rebuild add threads" in rebuild("threads", status=2).stderr
    assert "no Lua files" in rebuild("project", tmp_path, status=2).stderr
