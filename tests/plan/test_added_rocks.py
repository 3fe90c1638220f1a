"""The planner's policy for derived recipes, and for libraries with kernels."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from rebuild.cuda.releases import Version
from rebuild.cuda.targets import parse_targets
from rebuild.errors import RebuildError
from rebuild.install.lock_file import LockFile
from rebuild.install.package_status import InstalledPackage
from rebuild.install.record import Origin
from rebuild.recipe.book import Derived
from rebuild.recipe.loader import load_recipes
from rebuild.resolve.choose import resolve_tools
from rebuild.resolve.departures import departures
from rebuild.resolve.tool_choice import for_the_targets
from rebuild.sources.checkout import Folder
from rebuild.toolchain.model import FoundLibrary
from tests.plan.machines import TOOLS, after, code, inputs, plan


def derived(**keys):
    source = {"kept": "/kept", "taken_from": "/somewhere", "sha256": "0" * 64}
    return Derived(Path("/x.toml"), {"general_cures": True, "source": source, **keys})


RARE = [{"name": "librare", "link": ["rare"]}]
BOOK = load_recipes(
    derived={
        "plain": derived(depends=["torch"]),
        "kernels": derived(gpu={}),
        "either": derived(depends=["torch"], gpu={"optional": True}),
        "needy": derived(libraries=RARE),
        "above": derived(lua_depends=["needy"]),
    }
)
STACK = after(plan(book=BOOK))
ALL = after(plan(names="torch-stack plain kernels either", book=BOOK))
ALL["kernels"] = replace(ALL["kernels"], kernels_optional=True)
BY_HAND = {name: replace(found, package=None) for name, found in STACK.items()}
ON_THE_CPU = BOOK.without_optional_cuda()


@pytest.mark.parametrize(
    ("installed", "asked", "work", "targets"),
    [
        (STACK, {"names": "kernels", "arch": None}, "kernels", "5.2 6.1"),
        (ALL, {"arch": "7.0"}, "cutorch cunn kernels either", "7.0"),
        (ALL, {"names": "torch", "force": True}, "torch nn cutorch cunn plain either", "5.2 6.1"),
        (BY_HAND, {"names": "plain", "arch": None}, "plain", ""),
        (
            None,
            {"names": "either", "arch": None, "book": ON_THE_CPU},
            "luajit cwrap paths torch either",
            "",
        ),
        (STACK, {"names": "above plain", "optional": {"above", "needy"}}, "plain", ""),
    ],
)
def test_what_is_built(installed, asked, work, targets):
    planned = plan(installed, **{"book": BOOK} | asked)
    assert {step.name for step in planned.work} - {"graph", "nngraph"} == {*work.split()}
    assert " ".join(map(str, planned.targets)) == targets


def test_what_was_asked_for_is_not_left_out():
    with pytest.raises(RebuildError, match="lacks librare"):
        plan(STACK, names="above", book=BOOK, optional={"needy"})


def test_a_lock_files_rock_that_is_left_out_has_no_edits_to_tell_of():
    origin = Origin(kind="archive", location="/needy.zip", identity="0" * 64)
    more = {"optional": {"needy"}, "lock_file": LockFile(sources={"needy": origin})}
    resolved = resolve_tools(inputs(STACK, "needy", book=BOOK, **more))
    assert list(resolved.lock.left_out) == ["needy"]
    (said,) = departures(resolved)
    assert said.startswith("The install keeps what the lock file does not name")


def test_a_rock_built_against_other_files_by_hand_has_another_key():
    def key(digest):
        installed = BY_HAND | {"torch": InstalledPackage(None, edits_digest=digest)}
        return plan(installed, names="plain", book=BOOK).work[0].key

    assert key("one") == key("one") != key("another")


@pytest.mark.parametrize(
    ("copies", "fetch", "outcome"),
    [
        ([(13, "5.0 6.0"), (12, "7.5"), (12, "5.0 6.0")], False, "/2"),
        ([(12, "7.5")], False, "/0 has no code for 5.2 and 6.1.*about 1000 MB.*NVIDIA's licence"),
        ([(13, "5.0 6.0")], False, "/0 is for CUDA 13"),
        ([], True, "cudnn 9.10.*"),
    ],
)
def test_the_cudnn_must_fit_the_toolkit_and_the_targets(copies, fetch, outcome):
    (cudnn,) = BOOK.recipes["cudnn-bridge"].libraries
    found = [FoundLibrary(Path(f"/{n}"), cuda=c, code=code(a)) for n, (c, a) in enumerate(copies)]
    facts = {"tools": replace(TOOLS, gpu_libraries={cudnn: found}), "fetch_toolchain": fetch}
    facts["folders"] = {"cudnn-bridge": Folder(Path("/bridge"))}
    try:
        toolchain = plan(STACK, names="cudnn-bridge", **facts).toolchain
        said = [*(f.file for f in toolchain.libraries.values()), *toolchain.downloads]
    except RebuildError as error:
        said = [error.message, error.hint]
    assert re.search(outcome, " ".join(map(repr, said)))


@pytest.mark.parametrize(("arch", "fetched"), [("3.7", False), ("3.5,6.1", False), ("5.0", True)])
def test_no_cudnn_is_fetched_that_lacks_code_for_a_target(arch, fetched):
    (cudnn,) = BOOK.recipes["cudnn-bridge"].libraries
    toolkit = replace(TOOLS.toolkits[0], version=Version(11, 8))
    cuda = SimpleNamespace(toolkit=toolkit, targets=parse_targets(arch).targets)
    _, label, download = for_the_targets(cudnn, cuda, TOOLS)
    assert (bool(download), "pip install nvidia-cudnn-cu11" in label) == (fetched, not fetched)
