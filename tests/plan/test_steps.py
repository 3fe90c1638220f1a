from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.cuda.arch import Arch
from rebuild.cuda.coverage import GpuCode
from rebuild.cuda.fatbin import Container
from rebuild.plan.steps import Facts, SourceChoice, plan_steps, with_cache
from rebuild.recipe.loader import load_recipes
from rebuild.store.installed import Installed
from rebuild.store.record import Origin, Package
from tests.support import targets_in

BOOK = load_recipes()
STACK = ["cwrap", "paths", "torch", "moses", "nn", "graph", "nngraph", "cutorch", "cunn"]


def origin(identity="pinned"):
    return Origin(kind="git", location="url", identity=identity)


def code(archs):
    container = Container(frozenset(map(Arch.parse, archs.split())), frozenset())
    return (GpuCode(Path("libTHC.so"), {container: 1}),)


def built(name, by_hand=False):
    gpu = BOOK.recipes[name].gpu
    more = {"targets": ("5.2", "6.1"), "toolkit": "12.1"} if gpu else {}
    package = Package(key=f"old {name}", recipe=BOOK.digests[name], origin=origin(), **more)
    return Installed(None if by_hand else package, gpu_code=code("5.2 6.1") if gpu else ())


BUILT = {name: built(name) for name in STACK}
BY_HAND = {name: built(name, by_hand=True) for name in STACK}
SOURCES = {name: SourceChoice(origin()) for name in STACK}


def facts(installed=BUILT, wanted="torch-stack", arch="5.2 6.1", sources=SOURCES, **more):
    targets = targets_in(arch)
    return Facts(BOOK, wanted.split(), installed, sources, targets, **more)


def builds(*arguments, **more):
    steps = plan_steps(facts(*arguments, **more))
    return [(step.name, step.reason) for step in steps if step.action == "build"]


def changed(name, among=BUILT, **fields):
    return among | {name: replace(among[name], **fields)}


def after(name):
    return f"compiled against {name}, which is rebuilt"


def test_a_fresh_install_builds_everything_in_order():
    assert builds({}) == [(name, "not installed") for name in STACK]


def test_the_order_of_the_names_does_not_put_cunn_first():
    names = [name for name, _ in builds({}, "cunn cutorch torch")]
    assert names == ["cwrap", "paths", "torch", "moses", "nn", "cutorch", "cunn"]


def test_a_second_run_does_nothing():
    steps = plan_steps(facts(toolkit="12.1"))
    assert [(s.name, s.action, s.reason) for s in steps] == [
        (name, "keep", "up to date") for name in STACK
    ]


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"arch": "8.6"}, "targets change from 5.2 and 6.1 to 8.6"),
        ({"arch": "6.1"}, "targets change from 5.2 and 6.1 to 6.1"),
        ({"arch": "5.2 6.1+PTX"}, "targets change from 5.2 and 6.1 to 5.2 and 6.1+PTX"),
        ({"toolkit": "12.9"}, "the toolkit changes from CUDA 12.1 to 12.9"),
    ],
)
def test_other_targets_or_toolkits_rebuild_only_gpu_packages(more, reason):
    assert builds(**more) == [("cutorch", reason), ("cunn", reason)]


def test_a_rebuild_drags_in_what_is_compiled_against_it_though_not_asked_for():
    assert builds(wanted="torch", sources=SOURCES | {"torch": SourceChoice(origin("new"))}) == [
        ("torch", "its source changed"),
        *((name, after("torch")) for name in ("nn", "cutorch", "cunn")),
    ]


def test_it_drags_in_nothing_that_is_not_installed_or_only_uses_its_lua():
    cpu = {name: BUILT[name] for name in STACK[:-2]}
    assert builds(cpu, "nn", forced={"nn": "--force"}) == [("nn", "--force")]


def test_a_dragged_in_package_gets_what_it_lacks():
    installed = {name: found for name, found in BUILT.items() if name != "moses"}
    assert ("moses", "not installed, and nn needs it") in builds(
        installed, "torch", forced={"torch": "--force"}
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"missing": ("a", "b", "c", "d")}, "files are missing: a, b, c and 1 more"),
        ({"damaged": ("lib/libTHC.so",)}, "changed since it was built: lib/libTHC.so"),
        ({"gpu_code": ()}, "its GPU library is missing, or holds no kernels"),
        ({"gpu_code": code("6.1")}, "libTHC.so holds 6.1; it lacks 5.2"),
    ],
)
def test_the_files_count_for_more_than_the_record(fields, reason):
    assert builds(changed("cutorch", **fields)) == [("cutorch", reason), ("cunn", after("cutorch"))]


def test_a_changed_recipe_rebuilds_unless_the_least_work_is_wanted():
    installed = changed("cunn", package=BUILT["cunn"].package.model_copy(update={"recipe": "old"}))
    assert builds(installed) == [("cunn", "its recipe changed")]
    assert builds(installed, least=True) == []


def test_edits_by_hand_stay_or_are_announced():
    installed = changed("nn", edited=("nn/Linear.lua",))
    kept = plan_steps(facts(installed, "nn"))[-1]
    assert kept.reason == "up to date; your edits to nn/Linear.lua stay"
    steps = plan_steps(facts(installed, "nn", forced={"nn": "--force"}))
    assert {s.name: s.replaces for s in steps if s.replaces} == {"nn": ("nn/Linear.lua",)}


def test_packages_installed_by_hand_stay_if_they_serve():
    steps = plan_steps(facts(BY_HAND, arch="6.1"))
    assert [(step.action, step.reason) for step in steps] == [
        *[("keep", "installed by hand")] * 7,
        *[("keep", "installed by hand, and has code for every target")] * 2,
    ]


def test_nothing_is_compiled_against_a_package_of_unknown_source():
    reasons = dict(builds(BY_HAND, arch="8.6"))
    assert list(reasons) == ["cwrap", "torch", "nn", "cutorch", "cunn"]
    assert reasons["cutorch"] == "libTHC.so holds 5.2, 6.1; it lacks 8.6"
    assert reasons["torch"] == (
        "nothing records that the installed torch matches the cutorch to be built"
    )


@pytest.mark.parametrize("binding", [True, False])
def test_other_lua_files_count_only_against_a_source_that_was_named(binding):
    sources = SOURCES | {"nngraph": SourceChoice(origin(), binding, differs=True)}
    reason = "the installed Lua files differ from --source"
    assert builds(BY_HAND, sources=sources) == [("nngraph", reason)] * binding


def test_an_optional_package_without_a_source_is_left_out():
    sources = {name: source for name, source in SOURCES.items() if name != "moses"}
    assert [name for name, _ in builds({}, "nn", sources=sources)] == [*STACK[:3], "nn"]


def keyed(cached=(), tools=(), installed=(), **more):
    known = facts(dict(installed), **more)
    return with_cache(plan_steps(known), known, defaultdict(str, tools), cached)


@pytest.mark.parametrize(
    ("more", "differing"),
    [
        ({}, []),
        ({"arch": "8.6"}, ["cutorch", "cunn"]),
        ({"tools": {"nn": "gcc 13"}}, ["nn", "cunn"]),
        (
            {"sources": SOURCES | {"torch": SourceChoice(origin("new"))}},
            ["torch", "nn", "cutorch", "cunn"],
        ),
    ],
)
def test_a_cache_key_changes_with_what_decides_the_build(more, differing):
    pairs = zip(keyed(), keyed(**more), strict=True)
    assert [old.name for old, new in pairs if old.key != new.key] == differing


def test_a_key_is_the_same_whether_its_dependencies_are_built_now_or_were_before():
    fresh = {step.name: step.key for step in keyed()}
    installed = {
        name: replace(found, package=found.package.model_copy(update={"key": fresh[name]}))
        for name, found in BUILT.items()
        if name != "cunn"
    }
    last = keyed({fresh["cunn"]}, installed=installed)[-1]
    assert (last.action, last.key, last.reason) == ("restore", fresh["cunn"], "not installed")
