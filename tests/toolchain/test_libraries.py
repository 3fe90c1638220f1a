"""The choice between two builds of a library, with real shared objects."""

import subprocess

import pytest

from rebuild.cuda.compilers import find_compilers
from rebuild.recipe.loader import load_recipes
from rebuild.recipe.model import Library
from rebuild.rocks.knowledge import library_for
from rebuild.toolchain.libraries import find_library, is_second_best, preferred_folder
from rebuild.toolchain.registry import MARKER
from tests.support import write

(OPENBLAS,) = load_recipes().recipes["torch"].libraries


def library_in(prefix, soname, *flags):
    (prefix / "lib").mkdir(parents=True)
    command = ["gcc", "-shared", "-xc", "/dev/null", f"-Wl,--no-as-needed,-soname,{soname}", *flags]
    subprocess.run([*command, "-o", prefix / "lib" / soname], check=True)
    (prefix / "lib" / soname.rpartition(".")[0]).symlink_to(soname)
    return prefix


@pytest.mark.parametrize(
    ("present", "chosen", "second_best"),
    [
        ("pthreads openmp", "openmp", False),
        ("openmp pthreads", "openmp", False),
        ("pthreads", "pthreads", True),
        ("lapack", "lapack", False),
    ],
)
def test_the_openmp_build_wins_wherever_it_is(tmp_path, present, chosen, second_best):
    kinds = {
        "pthreads": ("libopenblas.so.0", "-pthread"),
        "openmp": ("libopenblas.so.0", "-lgomp"),
        "lapack": ("liblapack.so.3",),
    }
    prefixes = tuple(library_in(tmp_path / kind, *kinds[kind]) for kind in present.split())
    prefer = OPENBLAS.prefer.model_copy(update={"folders": ()})
    library = OPENBLAS.model_copy(update={"prefixes": prefixes, "prefer": prefer})
    found = find_library(library, None, [])
    assert (found.prefix.name, is_second_best(library, found.file)) == (chosen, second_best)
    assert preferred_folder(library) == (found.prefix / "lib" if chosen == "openmp" else None)


def test_a_library_in_usr_local_is_found_though_gcc_does_not_name_that(tmp_path, monkeypatch):
    library = OPENBLAS.model_copy(update={"link": ("rare",), "header": "rare.h", "prefer": None})
    monkeypatch.setattr("rebuild.toolchain.libraries.LOCAL", library_in(tmp_path, "librare.so.1"))
    gcc = find_compilers()[0]
    assert find_library(library, gcc, []) is None
    write(tmp_path / "include/rare.h", "")
    assert find_library(library, gcc, []).file == tmp_path / "lib/librare.so"


@pytest.mark.parametrize(("version", "fits"), [(153, True), (1512, False), (1530, False)])
def test_only_a_libmatio_that_is_known_to_be_right_will_do(tmp_path, version, fits):
    write(library_in(tmp_path, "libmatio.so.2") / "include/matio.h", "")
    write(tmp_path / "include/matio_pubconf.h", f"#define MATIO_VERSION {version}\n")
    found = find_library(Library(**library_for("matio")), None, [tmp_path])
    assert bool(found and found.prefix == tmp_path) == fits


@pytest.mark.parametrize(
    ("folder", "is_used"), [("rare-0a", True), ("rare-1.0-0a", False), ("with-rare-0a", False)]
)
def test_what_one_rock_got_does_not_reach_another(tmp_path, folder, is_used):
    prefix = write(library_in(tmp_path / folder, "librare.so.1") / MARKER, "").parent
    assert bool(find_library(Library(name="rare", link=["rare"]), None, [prefix])) == is_used


def test_a_program_is_found_on_path_and_headers_need_no_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "own"))
    program = Library(name="hum", program="hum")
    headers = Library(name="rare", header="rare.hpp", prefixes=[tmp_path])
    assert [find_library(each, None, []) for each in (program, headers)] == [None, None]
    made = [write(tmp_path / name, "", executable=True) for name in ("own/hum", "include/rare.hpp")]
    assert [find_library(each, None, []).file for each in (program, headers)] == made
