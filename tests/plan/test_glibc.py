"""The plan suits the glibc of the oldest node, and that of the machine which builds."""

from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.cuda.compilers import Compiler
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.plan.inputs import Cluster
from rebuild.system.glibc import Host
from tests.plan.machines import TOOLS, after, cuda, plan
from tests.support import targets_in

CONDA_GCC = Compiler(Path("/conda/gcc"), Path("/conda/g++"), (12, 4, 0), glibc=(2, 17))
OLD_CUDA = replace(cuda("12.4"), needs_glibc=(2, 17), clashes_with=(2, 41))
NEW_CUDA = replace(cuda("13.0"), needs_glibc=(2, 27), clashes_with=(2, 42))
MENDED_CUDA = replace(OLD_CUDA, clashes_with=None)
FETCH = {"fetch_toolchain": True}


def decide(here=36, node=None, cudas=(), also=(), arch="8.6", driver=None, offer=None, **more):
    """`here` and `node` are the minor versions of their glibc."""
    system_gcc = Compiler(Path("/gcc"), Path("/g++"), (12, 2, 0), glibc=(2, here))
    tools = replace(
        TOOLS,
        compilers=(system_gcc, *also),
        toolkits=cudas,
        libraries={},
        host=Host((2, here), "this machine"),
        on_offer=offer and frozenset(offer.split()),
    )
    if node:
        level = driver and Version.parse(driver)
        more["cluster"] = Cluster(tuple(targets_in(arch)), level, (2, node), "old1", "slow1")
    return plan(arch=arch, tools=tools, **more)


@pytest.mark.parametrize(
    ("case", "toolkit", "compiler"),
    [
        ({"node": 36, "cudas": [NEW_CUDA]}, "13.0", "/gcc"),
        ({"node": 35, "cudas": [NEW_CUDA]}, "13.0", "/gcc"),
        ({"node": 28, "cudas": [NEW_CUDA], "also": [CONDA_GCC]}, "13.0", "/conda/gcc"),
        ({"node": 17, "cudas": [NEW_CUDA, OLD_CUDA], "also": [CONDA_GCC]}, "12.4", "/conda/gcc"),
        ({"node": 17, "cudas": [NEW_CUDA], **FETCH}, "12.1", "gcc-12"),
        ({"node": 17, "names": "torch", **FETCH}, "", "gcc-12"),
        ({"node": 28, "arch": "12.0", **FETCH}, "13.0", "gcc-12"),
        ({"here": 17, "arch": "12.0", "ptx": True, **FETCH}, "12.1", "/gcc"),
        ({"here": 27, "arch": "12.0", "cudas": [NEW_CUDA]}, "13.0", "/gcc"),
        ({"here": 40, **FETCH}, "12.1", "/gcc"),
        ({"here": 41, **FETCH}, "12.1", "gcc-12"),
        ({"here": 41, "compiler": "12", **FETCH}, "12.1", "gcc-12"),
        ({"here": 41, "compiler": "/gcc", **FETCH}, "13.0", "/gcc"),
        ({"here": 41, "cudas": [OLD_CUDA], "also": [CONDA_GCC]}, "12.4", "/conda/gcc"),
        ({"here": 41, "cudas": [OLD_CUDA, NEW_CUDA]}, "13.0", "/gcc"),
        ({"here": 41, "cudas": [MENDED_CUDA]}, "12.4", "/gcc"),
        ({"here": 42, "cudas": [NEW_CUDA], **FETCH}, "13.0", "gcc-12"),
        ({"here": 42, "names": "torch"}, "", "/gcc"),
        ({"compiler": "14", **FETCH}, "13.0", "gcc-14"),
        ({"here": 41, "offer": "cuda-12.6 gcc-13", **FETCH}, "12.6", "gcc-13"),
    ],
)
def test_the_toolkit_and_the_compiler_suit_both_ends(case, toolkit, compiler):
    decided = decide(**case)
    chosen = decided.toolchain
    fetched = [download.name for download in chosen.downloads if download.name.startswith("gcc")]
    assert decided.toolkit == toolkit
    assert ([str(chosen.compiler.cc)] if chosen.compiler else fetched) == [compiler]


@pytest.mark.parametrize(
    ("case", "why", "advice"),
    [
        (
            {"node": 17, "names": "torch"},
            "builds for glibc 2.35, and the node old1 has glibc 2.17",
            "Add --fetch-toolchain",
        ),
        (
            {"node": 31, "cudas": [OLD_CUDA]},
            "the node old1 has glibc 2.31",
            "Add --fetch-toolchain to get gcc 12",
        ),
        (
            {"node": 17, "names": "torch", "compiler": "/gcc", **FETCH},
            "the node old1 has glibc 2.17",
            "Leave out --compiler",
        ),
        (
            {"node": 17, "arch": "12.0", **FETCH},
            "CUDA 12.8 needs glibc 2.28, and the node old1 has glibc 2.17",
            "Leave the node old1 out",
        ),
        ({"node": 12, **FETCH}, "the node old1 has glibc 2.12", "Leave the node old1 out"),
        ({"node": 12, "names": "torch"}, "the node old1 has glibc 2.12", "Leave the node old1 out"),
        (
            {"node": 36, "driver": "10.2", "arch": "9.0", **FETCH},
            "a newer driver than that of the node slow1",
            "These targets need CUDA 11.8 or later: upgrade the driver of the node slow1.",
        ),
        (
            {"here": 27, "arch": "12.0", **FETCH},
            "CUDA 12.8 needs glibc 2.28, and this machine has glibc 2.27",
            "Build on a machine, or in a container, with glibc 2.28",
        ),
        (
            {"here": 41, "cudas": [OLD_CUDA]},
            "the headers of glibc 2.41, which clash with those of CUDA 12.4",
            "Add --fetch-toolchain to get gcc 12",
        ),
        (
            {"here": 41, "arch": "6.1", "compiler": "/gcc", **FETCH},
            "which clash with those of CUDA 12.1",
            "Leave out --compiler",
        ),
        (
            {"arch": "12.0", "offer": "cuda-12.1", **FETCH},
            "CUDA 12.8 is not in the mirror",
            "Run 'rebuild fetch'",
        ),
    ],
)
def test_a_refusal_names_the_machine_and_a_way_that_is_not_tried_yet(case, why, advice):
    with pytest.raises(RebuildError) as raised:
        decide(**case)
    assert why in raised.value.message
    assert raised.value.hint.startswith(advice)


def test_what_a_node_cannot_run_is_rebuilt_though_it_was_not_named():
    installed = after(decide(names="nngraph"))
    more = {"installed": installed, "names": "cwrap", "also": [CONDA_GCC]}
    more["glibc_needed"] = {"torch": (2, 29), "paths": (2, 14)}
    assert decide(node=31, **more).work == []
    decided = decide(node=17, **more)
    assert decided.work[0].reason == "it needs glibc 2.29, and the node old1 has glibc 2.17"
    assert (decided.work[0].name, decided.toolchain.compiler) == ("torch", CONDA_GCC)
    assert "paths" not in [step.name for step in decided.work]


def test_what_is_optional_is_not_asked_of_a_mirror_that_lacks_it():
    downloads = decide(offer="cuda-12.1 openblas", **FETCH).toolchain.downloads
    assert [download.name for download in downloads] == ["cuda-12.1", "openblas"]
