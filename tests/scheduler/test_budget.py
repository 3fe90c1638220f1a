import pytest

from rebuild.scheduler.budget import Job, job_for, next_start
from rebuild.system.resources import Resources
from tests.plan.machines import plan

BUDGET = Resources(cores=4, memory=10)
SMALL, LARGE = Job("compile", 1), Job("compile", 6)


@pytest.mark.parametrize(
    ("job", "running", "cores"),
    [
        (SMALL, [(SMALL, 1)] * 3, 1),
        (SMALL, [(SMALL, 1)] * 4, None),
        (SMALL, [(Job("parallel-link", 1), 4)], None),
        (LARGE, [(SMALL, 1)] * 3, 1),
        (LARGE, [(LARGE, 1)], None),
        (Job("compile", 11), [], 1),
        (Job("compile", 11), [(SMALL, 1)], None),
        (Job("parallel-link", 1), [(SMALL, 1)], 3),
        (Job("parallel-link", 2), [(LARGE, 1)], 2),
    ],
)
def test_a_job_starts_if_cores_and_memory_allow(job, running, cores):
    assert next_start([job], running, BUDGET) == (cores and (job, cores))


def test_links_and_small_packages_come_first_and_then_the_slowest_files():
    wanted = [
        Job("link", 1, place=9, bulk=True),
        Job("compile", 1, place=5),
        Job("compile", 1, place=9, seconds=213, bulk=True, outlasts=True),
        Job("compile", 1, place=8, seconds=190, bulk=True),
        Job("compile", 1, place=8, bulk=True),
        Job("compile", 1, place=9, seconds=40, bulk=True),
        Job("compile", 1, place=9, bulk=True),
    ]
    for done in range(len(wanted)):
        assert next_start(wanted[done:][::-1], [], BUDGET) == (wanted[done], 1)


def test_small_jobs_do_not_starve_a_large_one():
    assert next_start([LARGE, Job("compile", 1, place=1)], [(LARGE, 1)], BUDGET) is None


@pytest.mark.parametrize(
    ("kind", "file", "cores", "seconds", "outlasts"),
    [
        ("compile", "FeatureLPPooling.cu", 16, 2 * 213, True),
        ("ccache", "FeatureLPPooling.cu", 2, 2 * 213, False),
        ("compile", "Unheard.cu", 16, 2 * 7, False),
        ("link", "objects", 16, 0, False),
    ],
)
def test_a_job_gets_its_files_time_for_all_targets(kind, file, cores, seconds, outlasts):
    cunn = plan(arch="5.2,6.1").steps[-1].specification
    job = job_for(kind, file, cunn, 0, Resources(cores, 10**12))
    assert (job.seconds, job.outlasts) == (seconds, outlasts)
