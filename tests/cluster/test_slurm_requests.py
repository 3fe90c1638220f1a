import pytest

from rebuild.cluster import slurm_requests as requests
from rebuild.cluster.selection import seconds_in
from rebuild.cluster.slurm import _answer
from rebuild.cluster.slurm_inventory import Row, node_of
from rebuild.cluster.slurm_queue import WatchedJob
from rebuild.errors import UsageError
from rebuild.system import process
from tests.support import rebuild


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(90, 90), ("90", 90), ("1.5m", 90), ("10min", 600), ("1h30m", 5400), ("2D", 172800),
     ("1:30:00", 5400), ("1-00:00:05", 86405), ("0", 0)],
)  # fmt: skip
def test_durations(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5", "1h30", "10:00", "nan", "15d", "²s", "9" * 400])
def test_what_is_no_duration(text):
    with pytest.raises(UsageError, match="not a duration"):
        seconds_in(text)


@pytest.mark.parametrize(
    ("typed", "argument"),
    [
        ("--account=lab", "--account=lab"),
        ("--account lab", "--account=lab"),
        ("-A lab", "-Alab"),
        ("--exclusive", "--exclusive"),
        ("--comment=a b; $(id)", "--comment=a b; $(id)"),
    ],
)
def test_a_users_option_stays_one_argument(typed, argument):
    assert requests.users_option(typed) == argument


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("survey --slurm --slurm-option hostname", "is not an option for Slurm"),
        ("survey --slurm --slurm-option", "is not an option for Slurm"),
        ("survey --slurm --slurm-option --output=x", "cannot change --output"),
        ("survey --nodes a --wait 1h", "--wait needs --slurm"),
        ("survey --nodes a --slurm-option=-Ax", "--slurm-option needs --slurm"),
        ("deploy nn --slurm --build-partition cpu", "needs --build-on slurm"),
    ],
)
def test_bad_options_are_refused_before_any_node_is_asked(line, says):
    assert says in rebuild("cluster", *line.split(), status=2).stderr


@pytest.mark.parametrize(
    ("node_mb", "users", "checks", "memory"),
    [
        ("512000", [], False, ["--mem=256M"]),
        ("512000", [], True, ["--mem=2000M"]),
        ("4000+", [], True, ["--mem=1000M"]),
        ("1", [], True, []),
        ("512000", ["--mem-per-gpu=8G"], True, []),
        ("512000", ["--mem-bind=local"], False, ["--mem=256M"]),
    ],
)
def test_jobs_ask_for_a_little_memory(node_mb, users, checks, memory):
    row = Row("g1", "", "", "idle", "gpu", "8", node_mb, "5:00")
    assert requests.for_script(row, 900, users, checks=checks) == [*memory, "--time=5"]


@pytest.mark.parametrize(
    ("states", "allowed"),
    [
        ("idle idle idle", {"cpu"}),
        ("idle idle mixed", {"g1", "g2"}),
        ("allocated idle~ mixed", {"g1", "g2", "cpu"}),
    ],
)
def test_which_nodes_may_take_a_build_job(states, allowed):
    kinds = zip(("g1", "g2", "cpu"), ("gpu:1", "gpu:1", ""), states.split(), strict=True)
    rows = [Row(name, gres, "", state, "all") for name, gres, state in kinds]
    assert requests.choose_builders(rows)[1] == allowed


@pytest.mark.parametrize(
    ("minimum", "users", "demanding"),
    [
        ("gres/gpu=1", [], {"gpu"}),
        ("cpu=4,gres/gpu=1", [], {"gpu"}),
        ("", [], set()),
        ("cpu=4", [], set()),
        ("gres/gpumem=1", [], set()),
        ("gres/gpu=0", [], set()),
        ("gres/gpu=1", ["--qos=cards"], {"gpu", "open"}),
        ("gres/gpu=1", ["--qos=cards", "-qnormal"], {"gpu"}),
    ],
)
def test_which_partitions_demand_a_gpu(minimum, users, demanding):
    partitions = (
        "PartitionName=gpu AllowQos=ALL QoS=cards TRES=cpu=2,gres/gpu=1\n"
        "PartitionName=open AllowQos=cards,normal QoS=N/A TRES=cpu=2,gres/gpu=1\n"
    )
    records = (
        "QOS Records\nQOS=normal(1) MaxTRESPJ=gres/gpu=1 MinTRESPJ= PreemptMode=OFF\n"
        f"QOS=cards(2) MaxTRESPJ= MinTRESPJ={minimum} PreemptMode=OFF\n"
    )
    assert requests.demanding_a_gpu(partitions, records, users) == demanding


@pytest.mark.parametrize(("overran", "status"), [(False, "ok"), (True, "failed")])
def test_a_job_that_we_had_to_stop_does_not_pass_by_reaching_its_end(overran, status):
    result = process.Result(0, "::node:: start\n::node:: end\n")
    assert _answer(result, 5, WatchedJob(0, 5, overran=overran)).status == status


@pytest.mark.parametrize(
    ("stderr", "busy", "refused"),
    [
        ("srun: error: Unable to allocate resources: Requested nodes are busy\n", True, False),
        (
            "srun: error: Closed temporarily\n"
            "srun: error: Unable to allocate resources: Unspecified error\n",
            False,
            True,
        ),
        ("sbatch: error: Batch job submission failed: Invalid account\n", False, True),
        ("srun: error: g1: task 0: Killed\n", False, False),
    ],
)
def test_a_refusal_is_told_from_a_busy_node(stderr, busy, refused):
    assert (requests.is_busy(stderr), requests.is_refusal(stderr)) == (busy, refused)


@pytest.mark.parametrize(
    ("state", "waiting_helps"),
    [("idle~", True), ("idle%", True), ("allocated#", True), ("drained~", False), ("down~", False)],
)
def test_only_a_node_that_merely_sleeps_is_waited_for(state, waiting_helps):
    assert node_of(Row("g1", "", "", state, "gpu")).busy == waiting_helps
