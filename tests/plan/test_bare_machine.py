"""What `fetch` gets for a machine that has nothing."""

from pathlib import Path

import pytest

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.targets import parse_targets
from rebuild.errors import RebuildError
from rebuild.events import silent
from rebuild.resolve.bare_machine import left_to_the_machine, resolve_for_bare_machine
from rebuild.resolve.workspace import Workspace
from tests.plan.machines import BOOK


def config(arch, **options):
    return Configuration(
        prefix=Path("/p"), cache=Path("/c"), targets=parse_targets(arch), **options
    )


def needed(name, arch, **options):
    workspace = Workspace(config(arch, **options), None, GpuSurvey(), silent, Path.cwd())
    return resolve_for_bare_machine(workspace, workspace.request([name]))


@pytest.mark.parametrize(
    ("name", "arch", "options", "besides_the_usual", "left"),
    [
        ("torch", "6.1", {}, "gcc-12", ""),
        ("cunn", "6.1", {}, "gcc-12 ccache cuda-12.1", ""),
        ("cunn", "12.0", {"driver_cuda": "12.8"}, "gcc-12 ccache cuda-12.8", ""),
        ("cunn", "8.6", {"toolkit": "12.6", "compiler": "13"}, "gcc-13 ccache cuda-12.6", ""),
        ("cunn", "3.7", {"toolkit": "/cuda", "compiler": "/gcc"}, "", "/gcc /cuda"),
        ("cudnn-bridge", "8.6", {}, "gcc-12 ccache cuda-12.1 cudnn", ""),
    ],
)
def test_the_toolchains_and_the_sources(name, arch, options, besides_the_usual, left):
    found = needed(name, arch, **options)
    names = {download.name for download in found.toolchain.downloads}
    assert names - {"luarocks", "make", "openblas"} == set(besides_the_usual.split())
    assert left_to_the_machine(found, config(arch, **options)) == tuple(left.split())
    assert list(found.sources) == BOOK.in_order([name])


@pytest.mark.parametrize(
    ("arch", "why"),
    [("3.7", r"can be fetched for 3\.7:\n  conda-forge's"), ("2.0,8.6", "conflict")],
)
def test_targets_that_no_download_builds(arch, why):
    with pytest.raises(RebuildError, match=why):
        needed("cunn", arch)
