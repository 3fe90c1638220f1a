import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.cuda import releases
from rebuild.cuda.arch import KNOWN_CHIPS, Arch
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import parse_targets
from rebuild.resolve.tool_choice import choose_compiler
from rebuild.resolve.toolkit_choice import (
    NoToolkit,
    choose_toolkit,
    compatible_groups,
    conflict_among,
)
from rebuild.resolve.toolkit_fit import ToolkitRequirements
from tests.plan import machines

LIBRARIES = frozenset({"cudart", "cublas"})


def cuda(text):
    return machines.cuda(text, " ".join(LIBRARIES))


def gccs(text):
    return [Compiler(Path("gcc"), Path("g++"), (*map(int, v.split(".")), 0)) for v in text.split()]


def archs(text):
    return tuple(map(Arch.parse, text.split()))


def choose(arch, installed="", gcc="12.2 7.5 4.8", driver=None, fetch=True, **more):
    driver = driver and Version.parse(driver)
    needs = ToolkitRequirements(
        parse_targets(arch), gccs(gcc), libraries=LIBRARIES, driver=driver, **more
    )
    toolkits = [*map(cuda, installed.split())] if isinstance(installed, str) else installed
    return choose_toolkit(needs, toolkits, fetch=fetch)


def refusal(*arguments, **more):
    refused = choose(*arguments, **more)
    assert isinstance(refused, NoToolkit)
    return refused


@pytest.mark.parametrize(
    ("arch", "installed", "more", "chosen"),
    [
        ("6.1,5.2", "13.0 12.4", {}, "12.4: 5.2 6.1"),
        ("8.6", "13.0 12.4", {}, "13.0: 8.6"),
        ("8.6", "13.0 12.4", {"preferred": "/cuda-12.4"}, "12.4: 8.6"),
        ("8.6", "13.0 12.4", {"version": "12"}, "12.4: 8.6"),
        ("8.6", "13.0 12.4", {"ranges": (("cunn", "<13"),)}, "12.4: 8.6"),
        ("8.6", "13.0 12.4", {"driver": "12.2"}, "12.4: 8.6"),
        ("8.6", "12.4 12.1", {"driver": "12.2"}, "12.1: 8.6"),
        ("6.1", "10.2 10.0", {"driver": "10.1"}, "10.0: 6.1"),
        ("8.6", "11.8", {"may_fetch": True}, "11.8: 8.6"),
        ("9.0a", "11.8 12.1", {}, "12.1: 9.0a"),
        ("10.0f", "12.8 12.9", {}, "12.9: 10.0f"),
        ("2.0,6.1", "12.4 8.0", {}, "8.0: 2.0 6.1"),
        ("all", "12.4", {}, "12.4: 5.0 5.2 6.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0"),
        ("all,5.3", "7.5", {}, "7.5: 2.0 2.1 3.0 3.5 3.7 5.0 5.2 5.3"),
        ("5.2,6.1", "12.4", {"ptx": True}, "12.4: 5.2 6.1+PTX"),
        ("6.1,12.0", "12.4", {"ptx": True}, "12.4: 6.1 9.0+PTX"),
        ("12.0", "12.4 12.8", {"ptx": True}, "12.8: 12.0+PTX"),
        ("2.0,8.6", "8.0", {"ptx": True}, "8.0: 2.0 6.1+PTX"),
    ],
)
def test_the_choice_among_installed_toolkits(arch, installed, more, chosen):
    choice = choose(arch, installed, **more)
    assert f"{choice.toolkit.version}: {' '.join(map(str, choice.targets))}" == chosen
    assert choice.download is None


@pytest.mark.parametrize(
    ("arch", "more", "name"),
    [
        ("6.1,5.2", {}, "cuda-12.1"),
        ("12.0", {}, "cuda-13.0"),
        ("12.0", {"driver": "12.8"}, "cuda-12.8"),
        ("6.1,12.0", {}, "cuda-12.9"),
        ("8.6", {"version": "12.6"}, "cuda-12.6"),
    ],
)
def test_what_is_fetched(arch, more, name):
    download = choose(arch, gcc="", may_fetch=True, **more).download
    assert (download.name, download.specs[0]) == (name, name.replace("-", "-version="))
    assert "libcublas-dev" in download.specs and "EULA" in download.licence


def test_each_candidate_gets_its_reason():
    installed = [
        cuda("13.0"),
        replace(cuda("12.4"), libraries=frozenset({"cudart"})),
        cuda("8.0"),
    ]
    error = refusal("6.1,5.2", installed, gcc="12.2", driver="12.4")
    assert error.message.splitlines() == [
        "no CUDA toolkit here can build for 5.2 and 6.1:",
        "  /cuda-13.0 (CUDA 13.0) cannot build 5.2 or 6.1 (it builds 7.5 to 12.1); "
        "needs a newer driver than this one, which is at CUDA 12.4",
        "  /cuda-12.4 (CUDA 12.4) is incomplete: it lacks cublas",
        "  /cuda-8.0 (CUDA 8.0) accepts no compiler here (up to gcc 5; found gcc 12.2.0)",
    ]
    assert error.hint.startswith("Add --fetch-toolchain to get CUDA 12.1 from conda-forge")
    assert "Or install a full toolkit from CUDA 8.0 to 12.9" in error.hint


def test_a_card_newer_than_the_toolkit_is_offered_ptx():
    assert "Add --ptx" in refusal("12.0", "12.4").hint
    assert "--ptx" not in refusal("5.2", "13.0").hint


def test_ptx_that_the_driver_cannot_read_is_no_route():
    error = refusal("12.0", "12.4", ptx=True, driver="12.2", gpus=archs("12.0"))
    assert "writes PTX that a driver at CUDA 12.2 cannot read" in error.message


def test_a_driver_too_old_for_the_target():
    hint = refusal("9.0", "12.4", driver="10.2").hint
    assert hint == "These targets need CUDA 11.8 or later: upgrade the driver."


def test_an_upgrade_of_the_driver_is_named_only_where_it_widens_the_choice():
    assert refusal("6.1", "12.4", driver="11.4").hint.endswith("upgrade the driver.")
    assert "driver" not in refusal("6.1", "13.0", driver="12.4").hint


def test_a_card_beyond_the_tables_needs_a_later_toolkit():
    assert "No CUDA up to 13.1 builds 10.7: install a later" in refusal("10.7", "13.0").hint


def test_kepler_cannot_be_fetched_for():
    error = refusal("3.7", may_fetch=True)
    assert "none was found" in error.message and "do not fit either" in error.message
    assert error.hint.startswith("Install a full toolkit from CUDA 6.5 to 11.8")


def test_a_toolkit_named_by_its_path_is_never_swapped_for_a_download():
    error = refusal("6.1", "13.0", may_fetch=True, fetch=False)
    assert "conda-forge" not in error.message + error.hint


def test_targets_that_conflict():
    error = refusal("2.0,6.1,8.6", "12.4", may_fetch=True)
    assert error.message == (
        "targets 2.0 and 8.6 conflict: CUDA 8.0 is the last to build 2.0, "
        "and 11.1 the first to build 8.6"
    )
    assert error.hint.endswith("--arch 2.0 and --arch 6.1,8.6.")


def test_the_pair_that_is_blamed_really_conflicts():
    assert conflict_among(archs("5.2 11.0 12.0")).message.startswith("targets 5.2 and 11.0 ")


def test_a_conflict_is_found_exactly_when_no_release_builds_both():
    for pair in itertools.combinations([*KNOWN_CHIPS, *archs("9.0a 10.0f")], 2):
        common = set.intersection(*(set(releases.releases_for(arch)) for arch in pair))
        assert (conflict_among(pair) is None) == bool(common), pair


def test_groups_are_as_few_as_will_do():
    groups = compatible_groups(archs("12.0 2.0 3.7 6.1 3.0"))
    assert [" ".join(map(str, group)) for group in groups] == ["2.0 3.0 3.7", "6.1 12.0"]


@pytest.mark.parametrize(
    ("toolkit", "gcc"),
    [("7.5", "4.9.0"), ("8.0", "5.4.0"), ("10.2", "8.5.0"), ("12.4", "12.2.0"), ("13.0", "14.1.0")],
)
def test_each_toolkit_gets_a_gcc_that_it_accepts(toolkit, gcc):
    assert choose_compiler(cuda(toolkit), gccs("14.1 12.2 8.5 5.4 4.9")).release == gcc


def test_a_gcc_can_be_too_old():
    assert choose_compiler(cuda("12.4"), gccs("4.8")) is None
    assert choose_compiler(None, gccs("4.8")).release == "4.8.0"
