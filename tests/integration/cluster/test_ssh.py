import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from rebuild.cli import arguments
from tests.integration import plain
from tests.integration.cluster.daemons import SshNodes, require, wait_until
from tests.integration.rig import BUILD, append
from tests.rocks.making import rockspec
from tests.support import COMMAND, TOOLS, rebuild, write

pytestmark = pytest.mark.cluster

GTX_1080, GTX_980 = ("GeForce GTX 1080", "6.1"), ("GeForce GTX 980", "5.2")


@pytest.fixture
def nodes(built, tmp_path_factory):
    require("sshd", "ssh", "unshare")
    cards = {"a1": [GTX_1080], "a2": [GTX_1080], "b1": [GTX_980, GTX_1080], "cpu": []}
    with SshNodes(tmp_path_factory.mktemp("ssh"), cards) as started:
        yield started


def statuses(run):
    return {node["name"]: node["status"] for node in run.json["nodes"]}


def details(run):
    return {node["name"]: node["detail"] for node in run.json["nodes"]}


def deploy(nodes, names, *options, prefix=None, status=0):
    place = ("--prefix", prefix or nodes.private / "torch")
    return rebuild(
        "cluster",
        "deploy",
        "square",
        *nodes.options(names),
        *place,
        *options,
        "--json",
        status=status,
    )


def live_on(nodes, name):
    link = nodes.disk(name) / "torch"
    return link.readlink().name if link.is_symlink() else None


def test_survey_through_noise_old_drivers_and_dead_hosts(nodes):
    nodes.on_login("a1", "printf 'Welcome, with no newline'; echo 'quota exceeded' >&2")
    nodes.set_cards("a2", ("Tesla K80", "3.7"), driver="470.82.01")
    run = rebuild("cluster", "survey", *nodes.options("a[1-2],b1,cpu,off,stranger"), "--json")
    assert run.json["targets"] == ["3.7", "5.2", "6.1"]
    assert {node["name"]: (node["status"], node["archs"]) for node in run.json["nodes"]} == {
        "a1": ("ok", ["6.1"]),
        "a2": ("ok", ["3.7"]),
        "b1": ("ok", ["5.2", "6.1"]),
        "cpu": ("ok", []),
        "off": ("unreachable", []),
        "stranger": ("unreachable", []),
    }
    assert "refused" in details(run)["off"]
    assert "Host key verification failed" in details(run)["stranger"]


def test_alike_nodes_share_a_row(nodes):
    write(nodes.folder / "b1/bin/getconf", "#!/bin/sh\necho glibc 2.17\n", executable=True)
    lines = rebuild("cluster", "survey", *nodes.options("a1,a2,b1")).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["a[1-2]", "b1"]
    assert lines[2].split()[-2:] == ["580.65.06", "2.17"]
    assert lines[-2] == "The oldest glibc is 2.17, on b1."
    assert lines[-1] == "To cover them all: --arch 5.2,6.1 --driver-cuda 13.0"


@pytest.mark.parametrize(
    "names", ["-oProxyCommand=x", "a1;touch x", "$(id)", "a[1-", "a[1-999999999]", ""]
)
def test_what_is_no_host_name_never_reaches_ssh(names):
    assert "gpu[01-16]" in rebuild("cluster", "survey", f"--nodes={names}", status=2).stderr


def test_private_disks_get_the_bundle_and_a_second_run_leaves_them_alone(nodes, square):
    prefix = nodes.private / "torch"
    nodes.on_login("b1", "printf noise")
    first = deploy(nodes, "a[1-2],b1,cpu", *square)
    assert first.json["targets"] == ["5.2", "6.1"]
    assert set(statuses(first).values()) == {"ok"}
    assert "kernels not run" in details(first)["a1"]
    assert (
        nodes.run("a2", f"env -i {prefix}/bin/luajit -l libsquare -e 'print(6*7)'").stdout == "42\n"
    )

    for name in ("a1", "a2", "b1", "cpu"):
        nodes.on_login(name, f"echo {name} >> {nodes.folder}/logins")
    second = deploy(nodes, "a[1-2],b1,cpu", *square)
    assert set(details(second).values()) == {"has it already"}
    assert all(node["unverified"] for run in (first, second) for node in run.json["nodes"])
    assert sorted((nodes.folder / "logins").read_text().split()) == ["a1", "a2", "b1", "cpu"]

    (nodes.disk("a2") / "torch/lib/lua/5.1/libsquare.so").unlink()
    checked = rebuild(
        "cluster",
        "verify",
        *nodes.options("a[1-2],b1"),
        "--prefix",
        prefix,
        *square,
        "--json",
        status=1,
    )
    assert statuses(checked) == {"a1": "ok", "a2": "failed", "b1": "ok"}
    assert checked.json["retry"] == "a2"
    assert "--nodes a2" in checked.stderr
    assert statuses(deploy(nodes, "a2", *square)) == {"a2": "ok"}
    assert (nodes.disk("a2") / "torch/lib/lua/5.1/libsquare.so").exists()

    words = ("cluster", "verify", *nodes.options("a1,cpu"), "--prefix", prefix, *square, "--json")
    assert statuses(rebuild(*words, "--strict", status=1)) == {"a1": "failed", "cpu": "ok"}


@pytest.mark.thorough
def test_strict_switches_nothing_without_kernels_and_trusts_no_lenient_pass(nodes, square):
    run = deploy(nodes, "a[1-2]", *square, "--strict", status=1)
    assert statuses(run) == {"a1": "failed", "a2": "skipped"}
    assert "kernels not run (--strict)" in details(run)["a1"]
    assert (live_on(nodes, "a1"), run.json["switched"]) == (None, False)
    deploy(nodes, "a1", *square)
    assert statuses(deploy(nodes, "a1", *square, "--strict", status=1)) == {"a1": "failed"}


@pytest.mark.thorough
def test_changes_by_hand_go_out_from_here_and_are_noticed_there(nodes, square, tmp_path):
    prefix, modules = nodes.private / "torch", "share/lua/5.1"
    deploy(nodes, "a[1-2]", *square)
    write(prefix / modules / "notes.lua", "return 'notes'")
    (prefix / modules / "linked").symlink_to(tmp_path)
    run = deploy(nodes, "a[1-2]", *square)
    assert f"do not get {modules}/linked" in run.stderr
    assert (nodes.disk("a2") / "torch" / modules / "notes.lua").exists()

    (nodes.disk("a2") / "torch" / modules / "notes.lua").unlink()
    words = ("cluster", "verify", *nodes.options("a[1-2]"), "--prefix", prefix, *square, "--json")
    assert details(rebuild(*words, status=1))["a2"].endswith(f"changed by hand: {modules}")
    write(nodes.disk("a1") / "torch" / modules / "mine.lua", "")
    run = deploy(nodes, "a[1-2]", *square)
    assert "Changes by hand on a1 stay in its old generation" in run.stderr
    assert (nodes.disk("a2") / "torch" / modules / "notes.lua").exists()
    assert set(details(deploy(nodes, "a[1-2]", *square)).values()) == {"has it already"}


@pytest.mark.thorough
def test_a_node_whose_clock_is_behind_has_no_changes_by_hand(nodes, square):
    deploy(nodes, "a1", *square)
    ahead = time.time() + 3600
    os.utime(write(nodes.private / "torch/etc/notes", ""), (ahead, ahead))
    deploy(nodes, "a1", *square)
    assert details(deploy(nodes, "a1", *square)) == {"a1": "has it already"}


@pytest.mark.thorough
def test_a_nodes_link_to_an_install_elsewhere_is_not_replaced(nodes, square):
    write(nodes.disk("a1") / "old/bin/luajit", "")
    (nodes.disk("a1") / "torch").symlink_to("old")
    assert "is a link to" in details(deploy(nodes, "a1", *square, status=1))["a1"]
    assert live_on(nodes, "a1") == "old"


@pytest.mark.thorough
def test_deploying_to_some_nodes_keeps_what_an_old_install_serves(nodes):
    words = ("cluster", "deploy", "torch-stack", "--prefix", plain.distro(), "--dry-run", "--json")
    assert rebuild(*words, *nodes.options("a1")).json["targets"] == ["5.2", "6.1"]
    nodes.set_cards("a1", ("NVIDIA GeForce RTX 5090", "12.0"))
    error = rebuild(*words, *nodes.options("a1"), "--toolkit", "13.0", status=1).json["error"]
    assert error["hint"].endswith("to drop them, add --arch 12.0.")


@pytest.mark.thorough
def test_each_node_relocates_and_rolls_back_by_itself(nodes, square):
    prefix = nodes.private / "torch"
    write(nodes.disk("a1") / "torch/bin/luajit", "#!/bin/sh\necho the old one\n", executable=True)
    deploy(nodes, "a1", *square)
    append(square[1] / "square/square.cu", "// changed\n")
    deploy(nodes, "a[1-2]", *square)
    assert (prefix.readlink().name, live_on(nodes, "a1"), live_on(nodes, "a2")) == ("2", "3", "1")
    where = nodes.run(
        "a2", f"{prefix}/bin/luajit -e 'print(package.searchpath(\"libsquare\", package.cpath))'"
    )
    assert where.stdout == f"{prefix}.generations/1/lib/lua/5.1/libsquare.so\n"
    assert nodes.run("a1", f"{prefix}.generations/rollback").stdout == "Generation 1 is live.\n"
    assert (live_on(nodes, "a1"), live_on(nodes, "a2")) == ("1", "1")

    # The store that sh kept is one that rebuild itself can read.
    listed = rebuild("generations", "--prefix", nodes.disk("a1") / "torch", "--json").json[
        "generations"
    ]
    assert [(g["number"], g["live"], g["adopted"], g["changed_by_hand"]) for g in listed] == [
        (1, True, False, []),
        (2, False, True, []),
        (3, False, False, []),
    ]


def test_a_failure_on_the_first_node_of_a_model_switches_nothing(nodes, square, tmp_path):
    deploy(nodes, "a[1-2],b1", *square)
    append(square[1] / "square/square.cu", "// changed\n")
    write(tmp_path / "trouble-on-b1", "error('wrong answer')")
    run = deploy(nodes, "a[1-2],b1", *square, status=1)
    assert statuses(run) == {"a1": "skipped", "a2": "skipped", "b1": "failed"}
    assert "wrong answer" in details(run)["b1"]
    assert (nodes.private / "torch").readlink().name == "1"
    for name in ("a1", "a2", "b1"):
        assert live_on(nodes, name) == "1"
        assert not (nodes.disk(name) / "torch.generations/2").exists()
        assert not (nodes.disk(name) / "torch.generations/lock.lease").exists()


@pytest.mark.thorough
def test_an_edit_made_while_the_first_nodes_are_checked_stops_the_switch(nodes, square, tmp_path):
    prefix = tmp_path / "torch"
    deploy(nodes, "a1", *square, prefix=prefix)
    append(square[1] / "square/square.cu", "// changed\n")
    trouble = write(tmp_path / "trouble-on-a1", f"io.open('{prefix}/etc/mine', 'w'):close()")
    run = deploy(nodes, "a1", *square, prefix=prefix, status=1)
    assert "changed during the deployment: etc/mine" in run.stderr
    assert prefix.readlink().name == "1"

    trouble.unlink()
    deploy(nodes, "a1", *square, prefix=prefix)
    assert prefix.readlink().name == "3"
    assert (prefix / "etc/mine").exists()


@pytest.mark.parametrize("stopped", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_node_is_locked_until_the_deployment_ends(nodes, square, tmp_path, stopped):
    hold, held = write(tmp_path / "hold", ""), tmp_path / "held"
    wait = f"touch {held}; while [ -e {hold} ]; do sleep 0.1; done"
    write(tmp_path / "trouble-on-a1", f"os.execute('{wait}')")
    words = ("cluster", "deploy", "square", *nodes.options("a1"), *square, "-q")
    running = subprocess.Popen([*COMMAND, *map(str, words), "--prefix", nodes.private / "torch"])
    there = ("gc", 1, "--prefix", nodes.disk("a1") / "torch")
    try:
        wait_until(lambda: held.exists() or running.poll() is not None, seconds=300)
        assert "is locked by a deployment" in rebuild(*there, status=1).stderr
        if stopped:
            running.send_signal(signal.SIGINT)
            running.wait(60)
    finally:
        hold.unlink()
    assert (running.wait(), live_on(nodes, "a1")) == ((130, None) if stopped else (0, "1"))
    assert "locked" not in rebuild(*there, status=2 if stopped else 1).stderr


@pytest.mark.thorough
def test_an_added_rock_travels_and_follows_the_targets(nodes, square, tmp_path):
    prefix, rock = nodes.private / "torch", tmp_path / "cube"
    write(rock / "cube.cu", 'extern "C" __global__ void cube(float *x) { *x *= *x * *x; }\n')
    make = "all:\n\tnvcc -arch=sm_20 -shared -Xcompiler -fPIC -o libcube.so cube.cu\n"
    write(rock / "Makefile", make + "install:\n\tcp libcube.so $(LIBDIR)\n")
    build = 'type = "make", install_variables = { LIBDIR = "$(LIBDIR)" }'
    build += ', install = { lua = { cube = "cube.lua" } }'
    write(rock / "cube.lua", "return 'cubed'\n")
    write(rock / "cube-1.0-1.rockspec", rockspec("cube", build=build))
    deploy(nodes, "a1", *square)
    rebuild("add", rock, "--prefix", prefix, *square)
    shutil.rmtree(rock)

    assert deploy(nodes, "b1", *square).actions["cube"] in ("build", "restore")
    assert (
        nodes.run("b1", f"{prefix}/bin/luajit -e \"print((require 'cube'))\"").stdout == "cubed\n"
    )
    there = nodes.disk("b1") / "torch/lib/lua/5.1/libcube.so"
    assert rebuild("inspect", there, "--json").json["files"][0]["sass"] == ["5.2", "6.1"]


def test_a_node_with_too_old_a_glibc_is_named_before_anything_is_built(nodes, square):
    write(nodes.folder / "a2/bin/getconf", "#!/bin/sh\necho glibc 2.5\n", executable=True)
    run = deploy(nodes, "a[1-2],b1", *square, status=1)
    assert "the node a2 has glibc 2.5" in run.json["error"]["message"]
    assert not (nodes.private / "torch").exists()


@pytest.mark.thorough
def test_a_cut_transfer_and_a_hung_login_hold_up_no_other_node(nodes, square):
    cut = 'case $SSH_ORIGINAL_COMMAND in *"cat >"*) head -c 9999'
    cut += ' | sh -c "$SSH_ORIGINAL_COMMAND"; exit; esac'
    nodes.on_login("a1", cut)
    nodes.on_login("cpu", "cat >/dev/null; exit")
    run = deploy(nodes, "a[1-2],b1,cpu", *square, "--timeout", 6, status=1)
    assert statuses(run) == {"a1": "failed", "a2": "ok", "b1": "ok", "cpu": "unreachable"}
    assert "checksum" in details(run)["a1"]
    assert run.json["retry"] == "a1,cpu"
    assert live_on(nodes, "a1") is None
    assert not list(nodes.disk("a1").glob("*/incoming*"))

    nodes.on_login("a1", "")
    nodes.on_login("cpu", "")
    again = deploy(nodes, "a[1-2],b1,cpu", *square)
    assert [name for name, detail in details(again).items() if detail == "has it already"] == [
        "a2",
        "b1",
    ]


@pytest.mark.thorough
def test_verify_after_a_failed_one_checks_only_the_nodes_that_need_it(nodes, square, tmp_path):
    deploy(nodes, "a[1-2],b1,cpu", *square)
    place = ("--prefix", nodes.private / "torch", *square, "--json")

    def checked(*more, status):
        words = ("cluster", "verify", *nodes.options("a[1-2],b1,cpu"), *place, *more)
        run = rebuild(*words, status=status)
        return {node["name"]: node["status"] for node in run.json["nodes"] if node["checks"]}

    trouble = write(tmp_path / "trouble-on-a1", "error('broken')")
    assert checked(status=1) == {"a1": "failed", "a2": "ok", "b1": "ok", "cpu": "ok"}
    assert checked(status=1) == {"a1": "failed"}
    assert len(checked("--force", status=1)) == 4

    nodes.set_cards("a2", GTX_1080, driver="575.57.08")
    library = nodes.disk("b1") / "torch/lib/lua/5.1/libsquare.so"
    library.write_bytes(b"")
    assert checked(status=1) == {"a1": "failed", "a2": "ok", "b1": "failed"}

    trouble.unlink()
    deploy(nodes, "b1", *square)
    assert checked(status=0) == {"a1": "ok", "b1": "ok"}
    assert len(checked(status=0)) == 4


@pytest.mark.thorough
def test_a_node_that_dies_with_exit_0_is_not_ok(nodes, square):
    deploy(nodes, "a[1-2]", *square)
    nodes.on_login("a2", 'timeout 5 sh -c "$SSH_ORIGINAL_COMMAND" | grep -v "::node:: end"; exit 0')
    place = ("--prefix", nodes.private / "torch")
    run = rebuild(
        "cluster", "verify", *nodes.options("a[1-2]"), *place, *square, "--json", status=1
    )
    assert statuses(run) == {"a1": "ok", "a2": "failed"}


@pytest.mark.thorough
def test_a_new_card_fails_verify_and_a_broken_driver_fails_its_node_alone(nodes, square):
    deploy(nodes, "a[1-2],b1", *square)
    nodes.set_cards("a2", ("NVIDIA A100", "8.0"))
    broken = (
        "#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'; exit 18\n"
    )
    write(nodes.folder / "b1/bin/nvidia-smi", broken, executable=True)
    place = ("--prefix", nodes.private / "torch")
    run = rebuild(
        "cluster", "verify", *nodes.options("a[1-2],b1"), *place, *square, "--json", status=1
    )
    assert statuses(run) == {"a1": "ok", "a2": "failed", "b1": "failed"}
    assert "nothing for 8.0" in details(run)["a2"]
    assert "version mismatch" in details(run)["b1"]


def test_the_oldest_driver_decides_the_toolkit(nodes, square):
    nodes.set_cards("a1", ("Tesla T4", "7.5"), driver="530.30.02")
    nodes.set_cards("a2", ("NVIDIA H100", "9.0"))
    planned = deploy(nodes, "a[1-2]", *square, "--dry-run", "--fetch-toolchain")
    assert planned.json["toolkit"]["version"] == "12.1"
    assert not list(nodes.private.iterdir())


@pytest.mark.parametrize(
    "newest",
    [
        ("NVIDIA A100", "8.0"),
        pytest.param(("NVIDIA GeForce RTX 5090", "12.0"), marks=pytest.mark.thorough),
    ],
)
def test_survey_and_deploy_give_the_same_groups_and_commands_keep_all_options(
    nodes, square, tmp_path, newest
):
    nodes.set_cards("a1", ("Tesla K80", "3.7"), driver="470.82.01")
    nodes.set_cards("b1", newest)
    surveyed = rebuild("cluster", "survey", *nodes.options("a[1-2],b1"), "--json").json["groups"]
    assert [(g["nodes"], g["fetchable"]) for g in surveyed] == [
        (["a1"], False),
        (["a2", "b1"], True),
    ]

    more = ("--cache", tmp_path / "a cache", "-j", 3, "--compiler", 12, "--timeout", 40)
    refused = deploy(nodes, "a[1-2],b1", *square, *more, "--fetch-toolchain", "--dry-run", status=1)
    groups = refused.json["groups"]
    commands = [group.pop("command") for group in groups]
    assert groups == surveyed
    assert [line.strip() for line in refused.json["error"]["hint"].splitlines()[-2:]] == commands
    assert "(on a1)" in refused.json["error"]["message"]
    words = shlex.split(commands[1])[1:]
    given = arguments.parse(words)
    assert (given.cache, given.jobs, given.compiler, given.timeout) == (str(more[1]), 3, "12", 40)
    assert rebuild(*words).json["targets"] == surveyed[1]["targets"]
    assert not list(nodes.private.iterdir())


@pytest.mark.thorough
def test_interrupting_leaves_no_remote_process(nodes, square, tmp_path):
    deploy(nodes, "a1", *square)
    pid_file = tmp_path / "pid"
    write(tmp_path / "trouble-on-a1", f"os.execute('echo $$ > {pid_file}; exec sleep 600')")
    words = [
        "cluster",
        "verify",
        *nodes.options("a1"),
        "--prefix",
        nodes.private / "torch",
        *square,
    ]
    running = subprocess.Popen([*COMMAND, *map(str, words)], stderr=subprocess.PIPE)
    wait_until(lambda: pid_file.exists() and pid_file.read_text().strip())
    running.send_signal(signal.SIGINT)
    assert b"interrupted" in running.communicate()[1]
    assert running.returncode == 130
    wait_until(lambda: not os.path.exists(f"/proc/{pid_file.read_text().strip()}/cwd"))


def test_a_shared_prefix_serves_nodes_and_users_who_cannot_see_the_toolchain(nodes):
    require("setpriv", "/usr/share/lmod/lmod/libexec/lmod")
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o755)
        prefix = Path(shared, "torch")
        run = rebuild(
            "cluster", "deploy", *BUILD, *nodes.options("a1,b1"), "--prefix", prefix, "--json"
        )
        assert statuses(run) == {"a1": "ok", "b1": "ok"}
        assert not list(nodes.disk("a1").iterdir())

        lua = write(
            Path(shared, "use.lua"),
            "require 'nngraph'\n"
            "local library = package.searchpath('libTHCUNN', package.cpath)\n"
            "print(select(3, package.loadlib(library, 'x')))\n"
            "print(torch.inverse(torch.Tensor{{4}})[1][1])",
        )
        script = (
            f"! ls {TOOLS}/* 2>/dev/null && . /usr/share/lmod/lmod/init/bash && "
            f"module use {prefix}/share/modulefiles && module load torch7 && luajit {lua}"
        )
        job = write(Path(shared, "job.sh"), script)
        as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups env HOME=/nonexistent"
        done = nodes.run("a1", f"{as_nobody} bash {job}")
        assert done.stdout.split() == ["init", "0.25"], done.stderr
