"""The planner's policy, through its main function. Nothing here starts a program."""

from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.cuda.arch import Arch
from rebuild.cuda.gpus import Gpu, GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import parse_targets
from rebuild.errors import RebuildError
from rebuild.install.lock_file import LockFile
from rebuild.plan.compare import compare
from rebuild.plan.estimate import seconds_left
from rebuild.plan.inputs import Cluster
from rebuild.recipe.loader import load_recipes
from rebuild.resolve.choose import resolve_tools
from rebuild.resolve.target_choice import keeping
from rebuild.sources.checkout import Folder
from rebuild.system.resources import Resources
from rebuild.toolchain.model import Tools
from tests.plan.machines import (
    BOOK,
    GCC_9,
    OPENBLAS,
    STACK,
    TOOLS,
    after,
    checkout,
    code,
    cuda,
    inputs,
    plan,
)
from tests.support import targets_in, write

BUILT = after(plan())
BY_HAND = {name: replace(found, package=None) for name, found in BUILT.items()}
GPU = ["cutorch", "cunn"]
ABOVE_TORCH = ["torch", "nn", "graph", "nngraph", *GPU]
COMPILED = [name for name in STACK if BOOK.recipes[name].build.compiles]
GCC_5 = replace(GCC_9, version=(5, 4, 0))
AMPERE = GpuSurvey((Gpu("RTX 3090", Arch(8, 6)),), "580.65")
OWN_SOURCE = {"mine": Folder(Path("/mine"), digest="first")}


def builds(*arguments, **more):
    return {step.name: step.reason for step in plan(*arguments, **more).work}


def changed(name, among=BUILT, **fields):
    return among | {name: replace(among[name], **fields)}


def recorded(name, among=BUILT, **fields):
    return changed(name, among, package=among[name].package.model_copy(update=fields))


def above(name):
    return f"compiled against {name}, which is rebuilt"


@pytest.fixture
def book_with(tmp_path):
    def load(**recipes):
        for name, text in recipes.items():
            own = 'source.path = "."' if name == "mine" else "amend = true"
            write(tmp_path / f"{name}.toml", f"{own}\n{text}\n")
        return load_recipes([tmp_path])

    return load


def test_a_fresh_install_builds_everything_in_order():
    assert list(builds().items()) == [(name, "not installed") for name in STACK]
    assert list(builds(names="cunn cutorch torch"))[-3:] == ["nn", *GPU]


def test_a_second_run_does_nothing_and_needs_no_tools():
    second = plan(BUILT, tools=Tools())
    assert [(s.name, s.action, s.reason) for s in second.steps] == [
        (name, "keep", "up to date") for name in STACK
    ]
    assert not second.changes_anything


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"arch": "8.6"}, "targets change from 5.2 and 6.1 to 8.6"),
        ({"arch": "6.1"}, "targets change from 5.2 and 6.1 to 6.1"),
        ({"ptx": True}, "targets change from 5.2 and 6.1 to 5.2 and 6.1+PTX"),
        ({"toolkit": "12.9"}, "built with CUDA 12.1, not with the toolkit asked for"),
        ({"arch": None, "gpus": AMPERE}, "targets change from 5.2 and 6.1 to 5.2, 6.1 and 8.6"),
    ],
)
def test_other_targets_or_toolkits_rebuild_only_gpu_packages(more, reason):
    assert builds(BUILT, **more) == dict.fromkeys(GPU, reason)


@pytest.mark.parametrize(
    ("more", "targets", "toolkit"),
    [
        ({"arch": "8.6", "gpus": AMPERE}, "8.6", "12.1"),
        ({"arch": "12.0"}, "12.0", "12.9"),
        ({"arch": None}, "5.2 6.1", "12.1"),
        ({"arch": None, "gpus": AMPERE}, "5.2 6.1 8.6", "12.1"),
        ({"arch": None, "mend_only": True}, "5.2 6.1", "12.1"),
        ({"arch": None, "mend_only": True, "gpus": AMPERE}, "5.2 6.1 8.6", "12.1"),
        ({"arch": None, "cluster": Cluster(tuple(targets_in("7.0")))}, "5.2 6.1 7.0", "12.1"),
        ({"arch": "8.0", "cluster": Cluster(tuple(targets_in("7.0")))}, "7.0 8.0", "12.1"),
    ],
)
def test_targets_and_toolkit_for_a_build_a_repair_and_a_deployment(more, targets, toolkit):
    decided = plan(BUILT, **more)
    assert (list(decided.targets), decided.toolkit) == (targets_in(targets), toolkit)


@pytest.mark.parametrize(("beyond_reach", "kept"), [("5.2", "6.1"), ("6.1", "5.2")])
def test_a_repair_drops_only_the_old_targets_that_no_toolkit_builds(beyond_reach, kept):
    chips = tuple(chip for chip in cuda("12.1").chips if str(chip) != beyond_reach)
    tools = replace(TOOLS, toolkits=(replace(cuda("12.1"), chips=chips),))
    decided = plan(BUILT, arch=None, mend_only=True, gpus=AMPERE, tools=tools)
    assert list(decided.targets) == targets_in(f"{kept} 8.6")
    assert decided.warnings == (
        f"No toolkit within reach builds {beyond_reach} too; that is dropped.",
    )


def test_a_build_drops_no_target_and_says_how_to():
    chips = tuple(chip for chip in cuda("12.1").chips if str(chip) != "5.2")
    tools = replace(TOOLS, toolkits=(replace(cuda("12.1"), chips=chips),))
    with pytest.raises(RebuildError) as refusal:
        plan(BUILT, arch=None, gpus=AMPERE, tools=tools)
    assert "5.2 and 6.1 stay" in refusal.value.hint and "add --arch 8.6" in refusal.value.hint


@pytest.mark.parametrize(("may_fetch", "fetched"), [(True, ["openblas * openmp*"]), (False, [])])
def test_the_openmp_build_is_fetched_although_another_is_here(may_fetch, fetched):
    slow = {key: replace(found, second_best=True) for key, found in TOOLS.libraries.items()}
    tools = replace(TOOLS, libraries=slow)
    decided = plan(names="torch", tools=tools, fetch_toolchain=may_fetch)
    assert [spec for each in decided.toolchain.downloads for spec in each.specs] == fetched
    assert any("not the OpenMP build" in text for text in decided.warnings) != may_fetch


@pytest.mark.parametrize(("heap", "warned"), [("small", False), ("large", True)])
def test_a_rock_that_needs_the_small_heap_is_warned_of(book_with, heap, warned):
    decided = plan(names="graph", book=book_with(graph='rock = "loadcaffe"'), lua_heap=heap)
    assert any("graph needs the small heap" in text for text in decided.warnings) == warned


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ({"arch": None}, "no targets were named"),
        ({"tools": replace(TOOLS, make=None)}, "this machine lacks make"),
        ({"checkout": checkout(nn={"state": "empty"})}, "the source folder /distro/nn is empty"),
        ({"cluster": Cluster((), Version(11, 4))}, "driver"),
    ],
)
def test_what_cannot_be_built_is_refused(more, complaint):
    with pytest.raises(RebuildError, match=complaint):
        plan(**more)


def test_a_rebuild_drags_in_what_is_compiled_against_it_though_not_asked_for():
    assert builds(BUILT, "torch", checkout=checkout(torch={"digest": "new"})) == {
        "torch": "its source changed",
        **dict.fromkeys(("nn", *GPU), above("torch")),
    }


@pytest.mark.parametrize(
    ("names", "built"), [("nngraph", ["nngraph"]), ("nn", ["nn", "cunn"]), ("luajit", ["luajit"])]
)
def test_force_builds_what_is_named_and_what_links_to_it(names, built):
    cached = {found.package.key for found in BUILT.values()}
    decided = plan(BUILT, names, force=True, cached=cached)
    assert [(s.name, s.action) for s in decided.work] == [(name, "build") for name in built]


def test_a_dragged_in_package_gets_what_it_lacks():
    installed = {name: found for name, found in BUILT.items() if name != "moses"}
    assert builds(installed, "torch", force=True)["moses"] == "not installed, and nn needs it"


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
    assert builds(changed("cutorch", **fields)) == {"cutorch": reason, "cunn": above("cutorch")}


@pytest.mark.parametrize(
    ("amendment", "rebuilt"),
    [
        ('[[libraries]]\nname = "z"\nlink = ["z"]\nwithout = "it cannot zip"', True),
        ('[[settings]]\nc_flags = ["-DX"]', True),
        ("build.lto = false", True),
        ('[[settings]]\nwhen.cuda = ">=12"\nc_flags = ["-DX"]', True),
        ('[[settings]]\nwhen.cuda = ">=13"\nc_flags = ["-DX"]', False),
        ('summary = "Reworded"\nbuild.seconds = 1\n[[checks]]\nname = "new"\nlua = "x = 1"', False),
    ],
)
def test_a_changed_recipe_rebuilds_if_its_build_changes_but_not_in_a_repair(
    book_with, amendment, rebuilt
):
    book = book_with(torch=amendment)
    assert builds(BUILT, book=book).get("torch") == ("its recipe changed" if rebuilt else None)
    assert builds(BUILT, book=book, mend_only=True) == {}


def test_our_new_edits_to_lua_files_compile_nothing_above(book_with):
    torch = BOOK.recipes["torch"]
    settings = tuple(setting for setting in torch.settings if not setting.edits)
    recipes = {**BOOK.recipes, "torch": torch.model_copy(update={"settings": settings})}
    earlier = after(plan(book=replace(BOOK, recipes=recipes)))
    assert builds(earlier) == {"torch": "its recipe has new edits to its Lua files"}
    assert builds(earlier, mend_only=True) == {}
    assert "cutorch" in builds(earlier, book=book_with(torch='summary = "Mine"'))
    assert "cutorch" in builds(earlier, checkout=checkout(torch={"digest": "second"}))


def test_optional_settings_rebuild_nothing_but_are_in_the_key_of_all_above():
    cutorch = BOOK.recipes["cutorch"]
    needed = tuple(setting for setting in cutorch.settings if not setting.optional)
    without = {"cutorch": cutorch.model_copy(update={"settings": needed})}
    earlier = plan(book=replace(BOOK, recipes=BOOK.recipes | without))
    assert builds(after(earlier)) == builds(after(earlier), mend_only=True) == {}
    keys = {step.key for step in earlier.steps}
    assert [step.name for step in plan().steps if step.key not in keys] == GPU


def test_what_release_0_1_built_is_rebuilt_only_for_a_recipe_of_the_users(book_with):
    old = recorded("cutorch", specification="")
    assert builds(old) == {}
    assert "cutorch" in builds(old, book=book_with(cutorch='summary = "Mine"'))


@pytest.mark.parametrize("more", [{}, {"arch": "7.0"}, {"names": "paths"}])
def test_another_compiler_rebuilds_all_that_is_compiled(more):
    decided = plan(BUILT, compiler="9", **more)
    assert {s.name: s.specification.compiler for s in decided.work} == dict.fromkeys(
        COMPILED, GCC_9
    )
    assert decided.steps[0].reason == "built with gcc 12.2.0, not with the compiler asked for"
    assert plan(after(plan(compiler="9")), arch="7.0").toolchain.compiler == GCC_9


def test_a_wrapper_for_the_installs_own_toolkit_changes_nothing():
    assert (
        builds(BUILT, toolkit="/wrappers/nvcc", tools=replace(TOOLS, toolkits=(cuda("12.1"),)))
        == {}
    )


def test_a_library_that_the_toolkit_lacks_is_fetched_by_itself(book_with):
    book = book_with(mine='depends = ["cutorch"]\ngpu = { files = ["x"], libraries = ["cufft"] }')
    decided = plan(BUILT, "mine", book=book, folders=OWN_SOURCE, fetch_toolchain=True)
    assert [step.name for step in decided.work] == ["mine"]
    assert [d.name for d in decided.toolchain.downloads] == ["cufft-for-cuda-12.1", "ccache"]


def test_a_compiler_that_is_yet_to_be_fetched_will_not_see_the_systems_libraries():
    tools = replace(TOOLS, libraries={(OPENBLAS, None): TOOLS.libraries[OPENBLAS, GCC_9]})
    decided = plan(names="torch", compiler="13", fetch_toolchain=True, tools=tools)
    assert [download.name for download in decided.toolchain.downloads] == ["gcc-13", "openblas"]


def test_a_rock_that_compiles_nothing_still_gets_its_libraries(book_with):
    library = '[[libraries]]\nname = "zlib"\nlink = ["z"]\nconda = ["zlib"]'
    more = {"book": book_with(mine=f"build.compiles = false\n{library}"), "folders": OWN_SOURCE}
    with pytest.raises(RebuildError, match="this machine lacks zlib"):
        plan(BUILT, "mine", **more)
    fetching = plan(BUILT, "mine", fetch_toolchain=True, **more)
    assert [download.name for download in fetching.toolchain.downloads] == ["zlib"]


def test_edits_by_hand_stay_or_are_announced():
    installed = changed("nn", edited=("nn/Linear.lua",))
    assert plan(installed, "nn").steps[-1].reason == "up to date; your edits to nn/Linear.lua stay"
    steps = plan(installed, "nn", force=True).steps
    assert {s.name: s.replaces for s in steps if s.replaces} == {"nn": ("nn/Linear.lua",)}


def test_packages_installed_by_hand_stay_if_they_serve():
    assert [(step.action, step.reason) for step in plan(BY_HAND, arch="6.1").steps] == [
        *[("keep", "installed by hand")] * 8,
        *[("keep", "installed by hand, and has code for every target")] * 2,
    ]


def test_nothing_is_compiled_against_a_package_of_unknown_source():
    reasons = builds(BY_HAND, arch="8.6")
    assert list(reasons) == ["cwrap", "torch", "nn", *GPU]
    assert reasons["cutorch"] == "libTHC.so holds 5.2, 6.1; it lacks 8.6"
    assert reasons["torch"].startswith("nothing records that the installed torch matches")


@pytest.mark.parametrize(("found", "built"), [("named", ["nngraph"]), ("around", [])])
def test_other_lua_files_count_only_against_a_source_that_was_named(found, built):
    other = replace(checkout(nngraph={"same_lua": False}), found=found)
    assert list(builds(BY_HAND, checkout=other)) == built


@pytest.mark.parametrize(
    ("names", "missing", "is_built"),
    [("nn", "moses", False), ("nn moses", "moses", True), ("nn", "moses nn", True)],
)
def test_a_checkout_does_without_an_optional_package_only_for_itself(names, missing, is_built):
    old = checkout(**{name: {"state": "missing"} for name in missing.split()})
    assert ("moses" in builds(names=names, checkout=old)) == is_built


def test_an_optional_package_that_is_named_later_comes_from_its_pin_and_stays():
    old = checkout(moses={"state": "missing"})
    installed = after(plan(checkout=old))
    added = plan(installed, "moses", checkout=old)
    assert [(step.name, step.source.kind) for step in added.work] == [("moses", "git")]
    assert "has no moses" in added.warnings[0]
    installed |= after(replace(added, steps=added.work))
    assert builds(installed, checkout=old) == {}


def test_a_checkout_that_is_too_old_gives_way_to_the_pins_unless_it_was_named():
    old = checkout(cutorch={"limits": BOOK.recipes["cutorch"].gpu.limits[:1]})
    decided = plan(checkout=replace(old, found="recorded"))
    assert {step.source.kind for step in decided.work} == {"git"}
    assert "/distro/cutorch needs CUDA" in decided.warnings[0]
    with pytest.raises(RebuildError) as refusal:
        plan(checkout=old, source=old.path)
    assert "Use --upstream in place of --source" in refusal.value.hint


@pytest.mark.parametrize(("found", "rebuilt"), [("recorded", True), ("around", False)])
def test_only_the_checkout_in_use_makes_the_interpreter_out_of_date(found, rebuilt):
    newer = replace(checkout(luajit={"digest": "new"}), found=found)
    assert ("luajit" in builds(BUILT, "luajit", checkout=newer)) == rebuilt


def test_a_rock_from_elsewhere_gets_the_optional_package_that_it_needs(tmp_path):
    (tmp_path / "mine.toml").write_text(
        f'lua_depends = ["nn", "moses"]\nsource = {{ git = "mine.git", commit = "{"a" * 40}" }}'
    )
    old = checkout(moses={"state": "missing"})
    assert "moses" in builds(names="mine", book=load_recipes([tmp_path]), checkout=old)


@pytest.mark.parametrize(("names", "is_built"), [("nn", False), ("nn moses", True)])
def test_a_lock_file_does_without_an_optional_package_unless_it_is_named(names, is_built):
    locked = {step.name: step.source for step in plan(names="nn", checkout=None).steps}
    del locked["moses"]
    file = LockFile(sources=locked)
    assert ("moses" in builds(names=names, checkout=None, lock_file=file)) == is_built


@pytest.mark.parametrize(
    ("more", "differing"),
    [
        ({"jobs": 3}, []),
        ({"lua_heap": "large"}, ["luajit"]),
        ({"arch": "8.6"}, GPU),
        ({"toolkit": "12.9"}, GPU),
        ({"compiler": "9"}, COMPILED),
        ({"tools": replace(TOOLS, with_lto=frozenset())}, ABOVE_TORCH),
        ({"checkout": checkout(torch={"digest": "new"})}, ABOVE_TORCH),
        ({"checkout": checkout(moses={"digest": "new"})}, ["moses", "nn", "nngraph", "cunn"]),
        ({"shims": "reworded"}, STACK),
    ],
)
def test_a_cache_key_changes_with_what_decides_the_build(more, differing):
    pairs = zip(plan().steps, plan(**more).steps, strict=True)
    assert [old.name for old, new in pairs if old.key != new.key] == differing


def test_a_key_is_the_same_whether_its_dependencies_are_built_now_or_were_before():
    others = dict(BUILT)
    key = others.pop("cunn").package.key
    last = plan(others, cached={key}).steps[-1]
    assert (last.action, last.key, last.reason) == ("restore", key, "not installed")


def test_an_edited_header_far_below_changes_the_key(book_with):
    more = {"book": book_with(mine='depends = ["cutorch"]'), "folders": OWN_SOURCE}
    edited = changed("torch", edited=("include/TH/TH.h",), edits_digest="edited")
    assert plan(BUILT, "mine", **more).steps[-1].key != plan(edited, "mine", **more).steps[-1].key


def test_a_cpu_recipe_that_minds_the_toolkit_has_a_key_for_each_result(book_with):
    book = book_with(paths='[[settings]]\nwhen.cuda = ">=12.5"\nc_flags = ["-DX"]')
    old, new = (after(plan(book=book, toolkit=v))["paths"].package.key for v in ("12.1", "12.9"))
    assert old != new


@pytest.mark.parametrize(
    ("arch", "cutorch", "cunn", "megabytes"),
    [
        ("5.2,6.1", (), (), 1250),
        ("6.1,7.0", (), ("sorted-embedding",), 1250),
        ("9.0a", (), ("sorted-embedding",), 1250),
        ("6.1+PTX", ("register-cap",), ("register-cap", "sorted-embedding"), 2100),
        ("7.5,12.0+PTX", ("register-cap",), ("register-cap", "sorted-embedding"), 2100),
    ],
)
def test_the_cures_and_the_memory_that_targets_call_for(arch, cutorch, cunn, megabytes):
    lower, upper = (step.specification for step in plan(arch=arch).steps[-2:])
    assert (lower.cures, upper.cures, lower.memory_mb) == (cutorch, cunn, megabytes)


def test_what_each_step_waits_for():
    waits = {step.name: (set(step.waits_for), set(step.links_after)) for step in plan().steps}
    assert waits["cutorch"] == ({"luajit", "torch"}, set())
    assert waits["cunn"] == ({"luajit", "torch"}, {"nn", "cutorch"})
    cunn = plan(BUILT, arch="7.0").steps[-1]
    assert (cunn.waits_for, cunn.links_after) == ((), ("cutorch",))


@pytest.mark.parametrize(
    ("more", "low", "high"),
    [
        ({}, 230, 290),
        ({"jobs": 2}, 1900, 2150),
        ({"machine": Resources(16, 2600 * 10**6)}, 1800, 2150),
        ({"arch": "5.2,6.1"}, 450, 550),
        ({"cached": {found.package.key for found in after(plan(arch="6.1")).values()}}, 1, 5),
    ],
)
def test_the_estimate_follows_cores_memory_targets_and_the_cache(more, low, high):
    assert low < seconds_left(plan(**{"arch": "6.1"} | more)) < high


@pytest.mark.parametrize(
    ("named", "own", "advised"),
    [
        ("9.0", "5.2 6.1", "5.2,6.1,9.0"),
        ("9.0", "3.5 6.1", "6.1,9.0"),
        ("3.5", "6.1", "3.5"),
        ("6.1", "6.1+PTX", "6.1+PTX"),
        ("all", "6.1", "all"),
    ],
)
def test_advice_keeps_the_installs_targets_that_a_fetched_toolkit_can_build(named, own, advised):
    assert str(keeping(parse_targets(named), targets_in(own))) == advised


def test_a_repair_drops_no_target_for_a_checkout_that_is_too_old():
    old = checkout(cutorch={"limits": BOOK.recipes["cutorch"].gpu.limits[:1]})
    pascal = GpuSurvey((Gpu("GTX 1080", Arch(6, 1)),), "580.65")
    tools = replace(TOOLS, toolkits=(cuda("8.0"), cuda("12.1")), compilers=(GCC_5, GCC_9))
    more = {"checkout": old, "source": old.path, "gpus": pascal, "tools": tools}
    with pytest.raises(RebuildError) as refusal:
        plan(after(plan(arch="5.2,8.6")), arch=None, mend_only=True, **more)
    assert "Use --upstream in place of --source" in refusal.value.hint


def test_with_no_toolkit_and_no_source_there_is_still_a_plan_to_show():
    empty = checkout(luajit={"state": "empty"})
    resolved = resolve_tools(inputs(arch="3.5", checkout=empty))
    assert "3.5" in resolved.lock.no_toolkit.message
    assert "luajit" not in [step.name for step in compare(resolved).steps]
