"""The choice between two builds of a library, with real shared objects."""

import subprocess

import pytest

from rebuild.cuda.compilers import find_compilers
from rebuild.recipe.loader import load_recipes
from rebuild.toolchain.libraries import find_library, is_second_best, preferred_folder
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
