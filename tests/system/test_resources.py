import os
import resource

import pytest

from rebuild.errors import RebuildError
from rebuild.system import resources
from rebuild.system.resources import Resources
from tests.support import write

GIB = 1 << 30
V1 = "5:memory:/job/step\n4:cpu,cpuacct:/job/step\n1:name=systemd:/other\n0::/"
V2 = "0::/job/step"
CFS = {"cpu,cpuacct/job/cpu.cfs_period_us": 100000}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A machine with 64 cores, and 100 GiB free."""
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    write(tmp_path / "proc/meminfo", f"MemTotal: {128 << 20} kB\nMemAvailable:  {100 << 20} kB\n")
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    return tmp_path


@pytest.mark.parametrize(
    ("groups", "files", "cores", "gib"),
    [
        ("", {}, 64, 100),
        (V2, {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}, 64, 100),
        (V2, {"job/step/cpu.max": "250000 100000", "job/step/memory.max": 4 * GIB}, 3, 4),
        (V2, {"job/step/memory.max": 8 * GIB, "job/memory.max": 2 * GIB}, 64, 2),
        # In a container, its own group is the root.
        (V2, {"cpu.max": "50000 100000", "memory.max": GIB}, 1, 1),
        (V1, {**CFS, "cpu,cpuacct/job/cpu.cfs_quota_us": 400000}, 4, 100),
        (V1, {**CFS, "cpu,cpuacct/job/cpu.cfs_quota_us": -1}, 64, 100),
        (V1, {"memory/job/memory.limit_in_bytes": 6 * GIB}, 64, 6),
        (V1, {"memory/memory.limit_in_bytes": 9223372036854771712}, 64, 100),
    ],
)
def test_cgroups(root, groups, files, cores, gib):
    write(root / "proc/self/cgroup", groups)
    for name, value in files.items():
        write(root / "sys/fs/cgroup" / name, f"{value}\n")
    assert resources.measure() == Resources(cores, gib * GIB)


@pytest.mark.parametrize(
    ("variables", "cores", "gib"),
    [
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "16"}, 4, 100),
        ({"CPUS_ON_NODE": "16", "MEM_PER_NODE": "8192"}, 16, 8),
        ({"CPUS_ON_NODE": "4", "MEM_PER_CPU": "512"}, 4, 2),
        ({"CPUS_ON_NODE": "4(x2)", "MEM_PER_NODE": "0"}, 64, 100),
    ],
)
def test_slurm(monkeypatch, variables, cores, gib):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert resources.measure() == Resources(cores, gib * GIB)


def test_a_kernel_that_does_not_say_what_is_available(root):
    write(root / "proc/meminfo", f"MemTotal: {16 << 20} kB\nMemFree: 1 kB\n")
    assert resources.measure().memory == 16 * GIB


@pytest.mark.parametrize(("cores", "gib", "jobs"), [(64, 8, 6), (2, 100, 2), (8, 1, 1)])
def test_the_job_count(cores, gib, jobs):
    assert Resources(cores, gib * GIB).jobs(1250) == jobs


@pytest.mark.parametrize(("groups", "folder"), [(V2, "job"), ("3:pids:/job/step", "pids/job")])
def test_a_cgroups_limit_on_processes(root, groups, folder):
    write(root / "proc/self/cgroup", groups)
    for name, value in (("pids.max", 512), ("pids.current", 12), ("step/pids.max", "max")):
        write(root / "sys/fs/cgroup" / folder / name, f"{value}\n")
    assert resources.measure().processes == 500


def test_ulimit_counts_every_thread_of_the_user(root, monkeypatch):
    for thread in ("1/task/1", "20/task/20", "20/task/21", "20/task/22"):
        (root / "proc" / thread).mkdir(parents=True)
    user = os.getuid() or 65534
    os.chown(root / "proc/20", user, -1)
    expected = 96 if os.getuid() else 97
    monkeypatch.setattr(os, "getuid", lambda: user)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (100, 200))
    assert resources.measure().processes == expected


@pytest.mark.parametrize(
    ("processes", "jobs", "cores"),
    [(4096, None, 64), (4096, 100, 100), (1024, None, 44), (95, 16, 2), (95, 1, 1), (35, None, 1)],
)
def test_a_limit_on_processes_lowers_the_cores(processes, jobs, cores):
    assert Resources(64, GIB, processes).budget(jobs).cores == cores


def test_too_few_processes():
    with pytest.raises(RebuildError, match="you may start only 12 more"):
        Resources(8, GIB, 12).check_processes()


def test_too_little_memory_or_disk(root):
    Resources(8, 2 * GIB).check_memory("cutorch", 1250)
    with pytest.raises(RebuildError, match=r"cutorch needs 1\.2 GB of memory, and 500 MB is free"):
        Resources(8, 500_000_000).check_memory("cutorch", 1250)
    resources.check_disk(root / "not/yet", 1, "the build")
    with pytest.raises(RebuildError, match=f"the build needs about .* GB in {root}, and"):
        resources.check_disk(root / "not/yet", 1 << 62, "the build")
