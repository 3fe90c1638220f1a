"""Every example in the manual is in a walk, or is left out for a reason.

An example is named by the start of its first line.
"""

from typing import NamedTuple

import pytest

from tests.docs.pages import example_in


class Walk(NamedTuple):
    """Examples that run in one shell. `given` names what the test prepares for them.

    `prints` is for a Python example, whose output the page does not show.
    """

    page: str
    starts: list[str]
    given: tuple[str, ...] = ()
    prints: str = ""
    thorough: bool = False

    def examples(self):
        return [example_in(self.page, start) for start in self.starts]


def cases(walks):
    return [
        pytest.param(
            walk, id=f"{walk.page}: {walk.starts[0]}", marks=[pytest.mark.thorough] * walk.thorough
        )
        for walk in walks
    ]


# tests/integration/test_manual.py takes these.
ON_ONE_MACHINE = [
    Walk("README.md", ["rebuild project"], ("the_clone",)),
    Walk("CHANGELOG.md", ["rebuild repair"], ("prefix", "a_gtx_1080")),
    Walk("docs/getting-started.md", ["pipx install"], ("the_clone", "pip_and_pipx"), thorough=True),
    Walk(
        "docs/getting-started.md",
        [".ci/fetch-luajit", "rebuild project", ". ~/torch/install"],
        ("the_clone",),
    ),
    Walk(
        "docs/how-to/project.md",
        ["rebuild project", "rebuild add threads", "rebuild exec"],
        ("a_paper", "a_makefile"),
    ),
    Walk(
        "docs/how-to/project.md",
        ["rebuild add ./my-rock"],
        ("a_cpu_install", "my_rock"),
        thorough=True,
    ),
    Walk(
        "docs/how-to/saved-model.md",
        ["rebuild model", "import json"],
        ("a_model",),
        prints="model.modules.1 cudnn.SpatialConvolution (3, 4, 3, 3)",
    ),
    Walk("docs/how-to/repair.md", ["rebuild doctor"], ("prefix", "an_h100")),
    Walk("docs/how-to/repair.md", ["rebuild repair"], ("prefix", "an_h100"), thorough=True),
    Walk("docs/how-to/repair.md", ["th train.lua"], ("a_script_that_lacks_a_rock",)),
    Walk("docs/how-to/same-install.md", ["rebuild lock"], ("prefix",)),
    Walk("docs/how-to/cluster.md", ["module use"], ("a_shared_install", "my_rock")),
    Walk(
        "docs/how-to/no-network.md",
        ["rebuild fetch", "rebuild torch-stack"],
        ("a_paper",),
        thorough=True,
    ),
    Walk("docs/how-to/no-network.md", ["pip wheel"], ("the_clone", "pip_and_pipx"), thorough=True),
    Walk("docs/how-to/containers.md", ["rebuild repair", "rebuild export"], ("a_cpu_install",)),
    Walk("docs/how-to/own-recipes.md", ["rebuild square"], ("the_clone",)),
    Walk("docs/reference/building.md", ["rebuild detect"], ("a_gtx_1080",)),
    Walk("docs/reference/command-line.md", ["rebuild completion", "rebuild plan"]),
    Walk("docs/reference/generations.md", ["rebuild generations"], ("two_generations",)),
    Walk("docs/reference/python.md", ["import rebuild"], prints="generation 1 True"),
]

# tests/integration/cluster/test_slurm.py takes these, since it has the daemons.
ON_A_CLUSTER = [
    Walk(
        "docs/how-to/cluster.md",
        [
            "rebuild cluster survey --slurm",
            "rebuild cluster survey --nodes",
            "rebuild cluster deploy torch-stack --slurm",
        ],
    ),
    Walk("docs/how-to/cluster.md", ["rebuild cluster deploy torch-stack --wait"], thorough=True),
    Walk(
        "docs/how-to/cluster.md", ["rebuild cluster rollback"], ("two_deployments",), thorough=True
    ),
]

LEFT_OUT = {
    "README.md": {
        "make demo": "These set up the checkout itself, and `make test` would start this test.",
    },
    "docs/how-to/containers.md": {
        "docker build": "It needs Docker's daemon, NVIDIA's base image and a GPU.",
        "apptainer build": "It needs NVIDIA's base image. test_apptainer.py uses a local one.",
    },
    "docs/reference/cudnn.md": {
        "CUDNN_LIBRARY=": "It is a benchmark, and needs a GPU and a real cuDNN.",
    },
}
