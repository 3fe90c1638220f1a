import os
import signal
import subprocess
import sys

import pytest

from tests.docs.pages import follow
from tests.docs.walks import ON_A_CLUSTER, cases
from tests.integration.cluster.daemons import SlurmCluster, SshNodes, require, wait_until
from tests.integration.rig import append
from tests.support import COMMAND, MINI_TORCH, PROJECT, rebuild, stand_in_gpus, write

pytestmark = pytest.mark.cluster

GTX_1080, GTX_980 = ("GeForce GTX 1080", "6.1"), ("GeForce GTX 980", "5.2")
NODES = {
    "g1": ("gpu:GTX1080:1", "", [GTX_1080]),
    "g2": ("gpu:GTX1080:1,gpu:gtx980:1", "", [GTX_1080, GTX_980]),
    "g3": ("gpu:titanx:1", "", [("GeForce GTX TITAN X", "5.2")]),
    "g4": ("gpu:1", "", [GTX_1080]),
    "drained": ("gpu:1", "GPU_CC:7.0", [("Tesla V100", "7.0")]),
    "cpu": ("", "", []),
}
PARTITIONS = {"all": "Nodes=ALL Default=YES", "gpu": "Nodes=g[1-2],cpu MaxTime=5"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require("slurmctld", "slurmd", "munged", "srun")
    with SlurmCluster(tmp_path_factory.mktemp("slurm"), NODES, PARTITIONS) as started:
        started.set_state("drained", "drain")
        yield started
        started.ask("scancel", "--me")
        wait_until(lambda: not started.jobs())


@pytest.fixture
def slurm(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    wait_until(lambda: not cluster.jobs(), seconds=150)
    return cluster


@pytest.fixture
def deployed(slurm, square, tmp_path):
    """The options for `cluster verify` on the partition `gpu`, after a deployment there."""
    options = ("--slurm", "--partition", "gpu", "--prefix", tmp_path / "torch", *square, "--json")
    rebuild("cluster", "deploy", "square", *options)
    return options


def statuses(run):
    return {node["name"]: node["status"] for node in run.json["nodes"]}


def archs(run):
    return {node["name"]: node["archs"] for node in run.json["nodes"]}


def hang_checks(tmp_path):
    """From now on the check of `square` waits on every node; each adds a line to the file."""
    started = tmp_path / "started"
    write(
        tmp_path / f"trouble-on-{os.uname().nodename}",
        f"os.execute('echo >> {started}; sleep 600')",
    )
    return started


def test_survey_asks_every_node_that_is_up(slurm):
    run = rebuild("cluster", "survey", "--slurm", "--json", env={"SINFO_PARTITION": "gpu"})
    assert run.json["targets"] == ["5.2", "6.1", "7.0"]
    assert archs(run) == {
        "cpu": [], "drained": ["7.0"], "g1": ["6.1"], "g2": ["5.2", "6.1"],
        "g3": ["5.2"], "g4": ["6.1"]
    }  # fmt: skip
    assert [node["name"] for node in run.json["nodes"] if node["driver"]] == [
        "g1",
        "g2",
        "g3",
        "g4",
    ]
    assert [node["name"] for node in run.json["nodes"] if not node["glibc"]] == ["drained"]
    assert statuses(run)["drained"] == "skipped"


def test_without_probes_an_ambiguous_type_gives_all_its_candidates(slurm):
    run = rebuild("cluster", "survey", "--slurm", "--no-probe", "--json")
    assert (archs(run)["g3"], archs(run)["g4"]) == (["5.2", "6.1"], [])
    assert run.json["unknown"] == ["g4"]
    assert (
        "Did you mean 'gpu'"
        in rebuild("cluster", "survey", "--slurm", "--partition", "gpus", status=2).stderr
    )


@pytest.mark.thorough
def test_deploy_builds_in_a_job_and_covers_the_drained_node_too(slurm, square, tmp_path):
    prefix = tmp_path / "torch"
    append(square[1] / "square/square.cu", f"// not cached: {os.urandom(8).hex()}\n")
    run = rebuild(
        "cluster",
        "deploy",
        "square",
        "--slurm",
        "--build-on",
        "slurm",
        "--prefix",
        prefix,
        *square,
        "--json",
        status=1,
    )
    assert statuses(run) == dict.fromkeys(NODES, "ok") | {"drained": "skipped"}
    assert run.json["retry"] == "drained"
    assert rebuild("inspect", prefix / "lib/lua", "--json").json["files"][0]["sass"] == [
        "5.2",
        "6.1",
        "7.0",
    ]
    jobs = slurm.ask("scontrol", "-o", "show", "job").splitlines()
    assert [job for job in jobs if "CPUs/Task=2" in job and " NodeList=cpu " in job]

    slurm.set_state("drained", "resume")
    try:
        wait_until(
            lambda: slurm.ask("sinfo", "-h", "-n", "drained", "-p", "all", "-o", "%T") == "idle"
        )
        again = rebuild(
            "cluster", "deploy", "square", "--slurm", "--prefix", prefix, *square, "--json"
        )
    finally:
        slurm.set_state("drained", "drain")
    assert [node["name"] for node in again.json["nodes"] if node["checks"]] == ["drained"]
    assert again.actions == {"luajit": "keep", "square": "keep"}


@pytest.mark.thorough
def test_the_job_builds_what_the_plan_showed_whatever_its_own_settings_say(
    slurm, square, tmp_path, home
):
    write(home / ".config/rebuild/rebuild.toml", "ptx = true\n")
    here = write(tmp_path / "work/rebuild.toml", "jobs = 1\n").parent
    options = ("--slurm", "--nodes", "g1", "--build-on", "slurm", "--prefix", tmp_path / "torch")
    append(square[1] / "square/square.cu", f"// not cached: {os.urandom(8).hex()}\n")
    run = rebuild("cluster", "deploy", "square", *options, *square, "--json", cwd=here)
    (file,) = rebuild("inspect", tmp_path / "torch/lib/lua", "--json").json["files"]
    assert (file["sass"], file["ptx"]) == (run.json["targets"], [])


@pytest.mark.thorough
def test_a_failed_build_in_a_job_is_reported_here(slurm, square, tmp_path):
    write(square[1] / "square/square.cu", "this is not C++\n")
    options = ("--slurm", "--nodes", "g1", "--build-on", "slurm", "--prefix", tmp_path / "torch")
    run = rebuild("cluster", "deploy", "square", *options, *square, status=1)
    assert "square.cu(1): error" in run.stderr
    assert not (tmp_path / "torch").exists()


@pytest.mark.thorough
def test_a_busy_node_is_skipped_and_blocks_no_other(slurm, deployed):
    slurm.occupy("g1", "-c", "2")
    try:
        run = rebuild("cluster", "verify", *deployed, "--timeout", 10, status=1)
    finally:
        slurm.ask("scancel", "--me")
    assert statuses(run) == {"cpu": "ok", "g1": "skipped", "g2": "ok"}
    assert "--slurm --partition gpu --nodes g1" in run.stderr

    wait_until(lambda: not slurm.jobs())
    again = rebuild("cluster", "verify", *deployed)
    assert [node["name"] for node in again.json["nodes"] if node["checks"]] == ["g1"]


@pytest.mark.thorough
def test_a_node_that_goes_down_in_mid_job_is_not_ok(slurm, deployed, tmp_path):
    started = hang_checks(tmp_path)
    words = [*COMMAND, "cluster", "verify", *map(str, deployed), "--nodes", "g1"]
    running = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
    wait_until(started.exists)
    slurm.set_state("g1", "down")
    try:
        assert '"status": "failed"' in running.communicate()[0]
        assert running.returncode == 1
    finally:
        slurm.set_state("g1", "resume")
        wait_until(lambda: slurm.ask("sinfo", "-h", "-n", "g1", "-p", "all", "-o", "%T") == "idle")


def test_interrupting_leaves_no_job(slurm, deployed, tmp_path):
    started = hang_checks(tmp_path)
    running = subprocess.Popen([*COMMAND, "cluster", "verify", *map(str, deployed)])
    # All three: a job that is cancelled while it starts stays "completing" for a minute.
    wait_until(lambda: started.exists() and started.read_text().count("\n") == 3)
    running.send_signal(signal.SIGINT)
    assert running.wait() == 130
    assert slurm.jobs("-t", "pending,running") == []


@pytest.mark.thorough
def test_the_example_script_and_batch_file(slurm, built, tmp_path):
    prefix, examples = tmp_path / "torch", PROJECT / "examples/cluster"
    env = os.environ | {"REBUILD_SOURCE": str(MINI_TORCH)}
    done = subprocess.run(
        [sys.executable, examples / "deploy.py", "gpu", prefix],
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["cpu", "ok"],
        ["g1", "ok"],
        ["g2", "ok"],
    ]

    script = write(tmp_path / "train.lua", "require 'nn'; print(torch.Tensor{1, 2}:sum())")
    slurm.ask("sbatch", "-o", tmp_path / "out", examples / "train.sbatch", prefix, script)
    wait_until(lambda: not slurm.ask("squeue", "-h"))
    assert (tmp_path / "out").read_text() == "3\n"


def test_the_oldest_driver_counts_even_where_the_inventory_names_the_card(slurm, square, tmp_path):
    stand_in_gpus(slurm.folder / "g2", GTX_1080, GTX_980, driver="470.82.01")
    try:
        survey = rebuild("cluster", "survey", "--slurm", "--partition", "gpu")
        options = ("--slurm", "--partition", "gpu", "--prefix", tmp_path / "torch", *square)
        refused = rebuild("cluster", "deploy", "square", *options, "--toolkit", "12.1", status=1)
    finally:
        stand_in_gpus(slurm.folder / "g2", GTX_1080, GTX_980)
    assert "--arch 5.2,6.1 --driver-cuda 11.4" in survey.stdout
    assert "than that of the node g2, which is at CUDA 11.4" in refused.stderr
    assert "upgrade the driver of the node g2" in refused.stderr


@pytest.mark.parametrize("walk", cases(ON_A_CLUSTER))
def test_the_manuals_examples(slurm, built, home, tmp_path_factory, walk):
    require("sshd", "ssh")
    cards = {"gpu01": [GTX_1080], "gpu02": [GTX_1080]}
    with SshNodes(tmp_path_factory.mktemp("ssh"), cards) as nodes:
        write(home / ".ssh/cluster", nodes.config.read_text())
        if "two_deployments" in walk.given:
            for rock in ("moses", "paths"):
                there = (*nodes.options("gpu[01-02]"), "--prefix", nodes.private / "torch")
                rebuild("cluster", "deploy", rock, *there, "--source", MINI_TORCH)
        follow(walk.examples(), {"/opt/": nodes.private})
