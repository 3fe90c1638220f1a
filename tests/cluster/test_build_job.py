import json
from pathlib import Path

import pytest

from rebuild import Options, RebuildError, configuration
from rebuild.cluster import job
from rebuild.cluster.remote_build import RemoteBuild
from rebuild.cluster.slurm import Slurm
from rebuild.cuda.releases import Version
from rebuild.events import silent
from rebuild.plan.inputs import Cluster
from rebuild.plan.model import Plan
from rebuild.store.layout import Store
from tests.support import targets_in, write

CLUSTER = Cluster(tuple(targets_in("6.1 8.0")), Version(11, 4), (2, 17), "cpu", "g1")
# As version 1 stores it. Never change this.
NOTE = {
    "format": 1,
    "name": "rebuild-build-0a1b2c3d",
    "outcome": "0" * 64,
    "order": {
        "names": ["nn"],
        "options": {"prefix": "/apps/torch", "jobs": 3},
        "targets": ["6.1", "8.0"],
        "driver": "11.4",
        "glibc": [2, 17],
        "glibc_node": "cpu",
        "driver_node": "g1",
    },
}


@pytest.fixture
def asked(tmp_path):
    config = configuration.resolve(Options(prefix=tmp_path / "torch"))
    return job.order_for(["nn"], config, CLUSTER)


def pick_up(asked, note):
    store = Store(Path(asked["options"]["prefix"]))
    write(store.path / "build-job", note)
    build = RemoteBuild(Slurm(None, None), store, silent)
    return build.pick_up(asked, Plan(store.prefix, (), "", ()))


def test_the_job_learns_all_that_the_planner_knew_of_the_nodes(asked):
    assert job.read_order(asked)[1] == CLUSTER
    config, cluster = job.read_order(NOTE["order"])
    assert (cluster, config.jobs) == (CLUSTER, 3)


@pytest.mark.parametrize("note", ["", "[]", '{"format": 1}', '{"format": "x"}'])
def test_a_damaged_note_means_a_new_job(asked, note):
    assert pick_up(asked, note) is None


def test_the_note_of_a_later_release_is_refused(asked):
    with pytest.raises(RebuildError, match="later release"):
        pick_up(asked, json.dumps(NOTE | {"format": 2}))
