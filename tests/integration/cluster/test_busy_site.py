"""A Slurm site with rules of its own, other people's jobs, and nodes that save power."""

import json
import os
import signal
import subprocess
from functools import partial

import pytest

from tests.integration.cluster.daemons import SlurmCluster, require, wait_until
from tests.integration.plain import lua_recipe
from tests.integration.rig import append
from tests.support import COMMAND, Run, lua, rebuild, write

pytestmark = pytest.mark.cluster

GPU_NODE = ("gpu:GTX1080:1", "", [("GeForce GTX 1080", "6.1")])
NODES = {"g1": GPU_NODE, "g2": GPU_NODE, "cpu": ("", "", [])}
PARTITIONS = {
    "open": "Nodes=g[1-2] Default=YES",
    "gpu": "Nodes=g[1-2]",
    "billed": "Nodes=g1",
    "build": "Nodes=cpu",
}
PROJECT_CODE = "lab 7; $(id) 'x'"
RULES = f"""
if job.partition == "gpu" and not job.tres_per_node then
   slurm.log_user("Jobs in this partition must ask for a GPU")
   return slurm.ERROR
end
if job.partition == "billed" and job.comment ~= [[{PROJECT_CODE}]] then
   slurm.log_user("Name your project with --comment")
   return slurm.ERROR
end
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require("slurmctld", "slurmd", "munged", "srun")
    with SlurmCluster(tmp_path_factory.mktemp("slurm"), NODES, PARTITIONS, RULES) as started:
        yield started


@pytest.fixture
def site(cluster, built, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    yield cluster
    cluster.ask("scancel", "--me")
    wait_until(lambda: not cluster.ask("squeue", "-h"), seconds=150)


@pytest.fixture
def deploy(tmp_path):
    """The words that deploy a rock whose build says where it ran, and waits while `hold` exists."""
    command = f"touch {tmp_path}/building; while [ -e {tmp_path}/hold ]; do sleep 0.1; done"
    rock = lua_recipe(tmp_path / "recipes", "mine", f"{command} # {os.urandom(8).hex()}")
    return "cluster", "deploy", *rock, "--slurm", "--prefix", tmp_path / "torch", "--json"


class Started:
    """A command that runs while the test goes on."""

    def __init__(self, folder, *words):
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            command = [*COMMAND, *map(str, words)]
            # Under nohup it would inherit that a lost login is to be ignored.
            hear = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
            self.process = subprocess.Popen(command, stdout=stdout, stderr=stderr, preexec_fn=hear)

    def wait_to_say(self, text):
        wait_until(lambda: text in self._stderr.read_text() or self.process.poll() is not None)
        assert text in self._stderr.read_text()

    def end(self, status=0):
        run = Run(self.process.wait(120), self._stdout.read_text(), self._stderr.read_text())
        assert run.status == status and "Traceback" not in run.stderr, run.stdout + run.stderr
        return run


def statuses(run):
    return {node["name"]: node["status"] for node in run.json["nodes"]}


def build_jobs(site):
    jobs = site.ask("scontrol", "-o", "show", "job").splitlines()
    return [job for job in jobs if "JobName=rebuild-build-" in job]


def test_jobs_suit_a_site_that_demands_a_gpu_and_schedules_memory(site, deploy):
    site.occupy("g1", "-c", "1")
    assert statuses(rebuild(*deploy, "--partition", "gpu")) == {"g1": "ok", "g2": "ok"}


@pytest.mark.thorough
def test_jobs_ask_for_a_gpu_where_a_qos_would_leave_them_pending(
    built, deploy, tmp_path_factory, monkeypatch
):
    require("slurmctld", "slurmd", "munged", "slurmdbd", "mariadbd")
    folder, partitions = tmp_path_factory.mktemp("slurm"), {"gpu": "Nodes=g1 QOS=cards"}
    with SlurmCluster(folder, {"g1": GPU_NODE}, partitions, gpu_qos="cards") as site:
        for name, value in site.env.items():
            monkeypatch.setenv(name, value)
        site.ask("sbatch", "-p", "gpu", "--mem=100", "-o", "/dev/null", "--wrap", "true")
        wait_until(lambda: site.ask("squeue", "-h", "-o", "%r") == "QOSMinGRES")
        run = rebuild(*deploy, "--build-on", "slurm", "--wait", "30s")
    assert statuses(run) == {"g1": "ok"}


def test_a_refusal_quotes_the_site_and_an_option_of_the_users_mends_it(site, deploy):
    error = rebuild(*deploy, "--partition", "billed", status=1).json["error"]
    assert "Name your project with --comment" in error["message"]
    assert "--slurm-option" in error["hint"]
    option = ("--slurm-option", f"--comment={PROJECT_CODE}")
    run = rebuild(*deploy, "--partition", "billed", *option, "--dry-run")
    assert statuses(run) == {"g1": "ok"}


def test_a_node_in_our_own_reservation_is_used_and_one_in_anothers_is_not(site, deploy):
    users = {"g1": "root", "g2": "nobody"}
    for node, user in users.items():
        words = (f"ReservationName={user}", f"Users={user}", f"Nodes={node}")
        site.ask("scontrol", "create", "reservation", *words, "StartTime=now", "Duration=60")
    try:
        wait_until(lambda: site.state("g1") == site.state("g2") == "reserved")
        run = rebuild(*deploy, "--partition", "open", status=1)
    finally:
        for user in users.values():
            wait_until(lambda: not site.jobs())
            site.ask("scontrol", "delete", f"ReservationName={user}")
    assert statuses(run) == {"g1": "ok", "g2": "skipped"}


def test_with_every_core_taken_it_builds_and_with_wait_it_queues(site, deploy, tmp_path):
    others = site.occupy("g1", "-c", "2")
    run = rebuild(*deploy, "--nodes", "g1", "--timeout", 2, status=1)
    assert (statuses(run), run.json["switched"]) == ({"g1": "skipped"}, True)
    assert "--wait" in run.json["error"]["hint"]

    site.ask("scancel", others)
    others = site.occupy("g1", "--gres=gpu:1")
    waiting = Started(tmp_path, *deploy, "--nodes", "g1", "--wait", "5m")
    waiting.wait_to_say("Waiting for g1: Resources")
    site.ask("scancel", others)
    (node,) = waiting.end().json["nodes"]
    assert node["status"] == "ok" and node["checks"]


@pytest.mark.thorough
def test_a_power_saved_node_is_woken_only_with_wait(site, deploy, tmp_path):
    site.power_down("g2")
    run = rebuild(*deploy, "--nodes", "g2", status=1)
    assert "power saving" in run.json["nodes"][0]["detail"]
    assert "--wait" in run.json["error"]["hint"]
    assert not (site.folder / "resumed-g2").exists()

    waiting = Started(tmp_path, *deploy, "--nodes", "g2", "--wait", "5m")
    try:
        waiting.wait_to_say("Waiting for g2: the node is powering up")
    finally:
        site.power_up_when_asked("g2")
    (node,) = waiting.end().json["nodes"]
    assert node["status"] == "ok" and node["checks"] and node["glibc"]


def test_the_build_job_outlives_a_lost_login_and_is_picked_up(site, deploy, tmp_path):
    words = (*deploy, "--nodes", "g1", "--build-on", "slurm", "--build-partition", "build")
    before, hold = len(build_jobs(site)), write(tmp_path / "hold", "")
    first = Started(tmp_path, *words)
    wait_until((tmp_path / "building").exists)
    first.process.send_signal(signal.SIGHUP)
    first.end(130)
    assert site.jobs("-t", "running") == ["cpu"]
    assert "scancel" in rebuild(*words, "-j", 1, status=1).json["error"]["hint"]

    second = Started(tmp_path, *words)
    second.wait_to_say("Picking up job")
    hold.unlink()
    assert statuses(second.end()) == {"g1": "ok"}
    assert len(build_jobs(site)) == before + 1
    assert (tmp_path / "torch").readlink().name == "1"
    assert lua(tmp_path / "torch", "print((require 'mine'))") == "mine"


@pytest.mark.thorough
@pytest.mark.parametrize("edited", [False, True])
def test_a_job_that_ended_unwatched_counts_unless_the_source_moved_on(
    site, deploy, tmp_path, edited
):
    words = (*deploy, "--partition", "gpu", "--build-on", "slurm")
    hold = write(tmp_path / "hold", "")
    first = Started(tmp_path, *words)
    wait_until((tmp_path / "building").exists)
    first.process.kill()
    hold.unlink()
    wait_until(lambda: not site.jobs())
    if edited:
        write(tmp_path / "recipes/mine/mine.lua", "return 'edited'")
    assert ("Picking up" in rebuild(*words).stderr) == (not edited)
    assert lua(tmp_path / "torch", "print((require 'mine'))") == ("edited" if edited else "mine")


@pytest.mark.thorough
def test_a_build_job_stays_queued_after_wait_and_only_ctrl_c_ends_it(site, deploy, tmp_path):
    site.occupy("cpu", "-c", "2", "-p", "build")
    words = (*deploy, "--nodes", "g1", "--build-on", "slurm", "--build-partition", "build")
    error = rebuild(*words, "--wait", "4s", status=1).json["error"]
    assert "still waiting after --wait: Resources" in error["message"]
    note = json.loads((tmp_path / "torch.generations/build-job").read_text())
    assert note["order"]["glibc_node"] == note["order"]["driver_node"] == "g1"

    again = Started(tmp_path, *words)
    again.wait_to_say("Waiting for the build job: Resources")
    again.process.send_signal(signal.SIGINT)
    again.end(130)
    assert not site.ask("squeue", "-h", "-t", "pending")


@pytest.mark.thorough
def test_one_free_node_lets_the_switch_happen_while_its_like_still_waits(site, deploy, tmp_path):
    others = site.occupy("g1", "-c", "2")
    waiting = Started(tmp_path, *deploy, "--partition", "open", "--wait", "5m")
    wait_until((tmp_path / "torch").exists)
    waiting.wait_to_say("Waiting for g1")
    site.ask("scancel", others)
    assert statuses(waiting.end()) == {"g1": "ok", "g2": "ok"}


@pytest.mark.thorough
def test_verify_gives_slurms_reason_when_the_wait_runs_out(site, deploy, tmp_path):
    rebuild(*deploy, "--partition", "open")
    site.occupy("g1", "--gres=gpu:1")
    run = rebuild("cluster", "verify", *deploy[3:], "--partition", "open", "--wait", "5s", status=1)
    assert statuses(run) == {"g1": "skipped", "g2": "ok"}
    assert run.json["nodes"][0]["detail"] == "still waiting after --wait: Resources"
    assert not site.ask("squeue", "-h", "-t", "pending")


@pytest.mark.thorough
def test_nothing_is_switched_by_ctrl_c_in_the_queue_nor_unchecked_under_strict(
    site, deploy, tmp_path
):
    site.occupy("g1", "--gres=gpu:1")
    waiting = Started(tmp_path, *deploy, "--nodes", "g1", "--wait", "5m")
    waiting.wait_to_say("Waiting for g1")
    waiting.process.send_signal(signal.SIGINT)
    waiting.end(130)
    assert not site.ask("squeue", "-h", "-t", "pending")
    run = rebuild(*deploy, "--nodes", "g1", "--wait", "3s", "--strict", status=1)
    assert "Nothing is switched" in run.stderr
    assert not (tmp_path / "torch").exists()


@pytest.mark.thorough
def test_a_failed_check_ends_the_wait_of_the_other_nodes(site, deploy, tmp_path):
    check = """[[checks]]\nname = "here"\nlua = "assert(not io.open('%s/broken'))"\n"""
    append(tmp_path / "recipes/mine.toml", check % site.private)
    broken = write(site.disk("g2") / "broken", "")
    site.occupy("g1", "--gres=gpu:1")
    try:
        run = rebuild(*deploy, "--partition", "open", "--wait", "1h", status=1)
    finally:
        broken.unlink()
    assert statuses(run) == {"g1": "skipped", "g2": "failed"}
    assert run.json["nodes"][0]["detail"] == "left as it was, since g2 failed"
    assert not (tmp_path / "torch").exists()


@pytest.mark.thorough
def test_a_check_that_hangs_gets_its_timeout_and_not_the_wait(site, deploy, tmp_path):
    hang = f"if io.open('{site.private}/hang') then os.execute('sleep 600') end"
    append(tmp_path / "recipes/mine.toml", f'[[checks]]\nname = "here"\nlua = "{hang}"\n')
    mark = write(site.disk("g1") / "hang", "")
    try:
        run = rebuild(*deploy, "--nodes", "g1", "--wait", "1h", "--timeout", 5, status=1)
    finally:
        mark.unlink()
    assert "no answer in 5 s" in run.json["nodes"][0]["detail"]


@pytest.mark.thorough
def test_own_disks_are_deployed_to_rolled_back_and_cleaned_through_slurm(site, deploy, tmp_path):
    where = ("--slurm", "--partition", "gpu", "--prefix", site.private / "torch", "--wait", "5m")
    rebuild(*deploy, *where)
    append(tmp_path / "recipes/mine/mine.lua", "-- changed\n")
    rebuild(*deploy, *where)
    assert (site.disk("g2") / "torch").readlink().name == "2"
    rebuild("cluster", "rollback", *where)
    run = rebuild("cluster", "gc", *where, "--keep-days", 0, "--json")
    assert [node["removed"] for node in run.json["nodes"]] == [[2], [2]]
    assert (site.disk("g2") / "torch").readlink().name == "1"
