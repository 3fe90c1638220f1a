import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebuild import inspect_files
from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.coverage import read_gpu_code
from rebuild.cuda.fatbin import read_containers
from rebuild.errors import UsageError
from rebuild.system.elf import DamagedBinaryError, Span
from tests.cuda.binaries import archive, container, damaged, elf, entry, library, ptx, sm


@pytest.fixture(autouse=True)
def jit_on(monkeypatch):
    monkeypatch.delenv("CUDA_DISABLE_PTX_JIT", raising=False)


@pytest.fixture
def saved(tmp_path):
    def save(data, name="libTHC.so"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def on_h100(path, driver="13.0"):
    (found,) = inspect_files(path, arch="9.0", driver_cuda=driver)
    return found.verdicts.get(Arch(9, 0))


# As measured on an H100 whose driver is at CUDA 13.0.
MEASURED = {
    "sm_90": ([[sm(90)]], "native"),
    "sm_90, packed by CUDA 12": ([[sm(90, packed="lz4")]], "native"),
    "sm_90, packed by CUDA 13": ([[sm(90, packed="zstd")]], "native"),
    "sm_90 from a newer minor toolkit": ([[sm(90), ptx(90, (9, 1))]], "native"),
    "sm_90a": ([[sm("90a")]], "native"),
    "sm_52 and sm_61": ([[sm(52), sm(61)]], "fails"),
    "sm_80": ([[sm(80)]], "fails"),
    "sm_61 and compute_61": ([[sm(61), ptx(61)]], "jit"),
    "compute_75 from 13.0": ([[ptx(75, (9, 0), packed="zstd")]], "jit"),
    "compute_75 from 13.1": ([[ptx(75, (9, 1), packed="zstd")]], "fails"),
    "sm_100 and compute_100": ([[sm(100), ptx(100, (9, 0))]], "fails"),
    "one object for sm_61, one for sm_90": ([[sm(61)], [sm(90)]], "fails"),
    "linked by nvcc with no target": ([[sm(52, kernel=False)], [sm(90)]], "native"),
}


@pytest.mark.parametrize("row", MEASURED)
def test_what_runs_on_an_h100(saved, row):
    objects, verdict = MEASURED[row]
    assert on_h100(saved(library(*(container(*entries) for entries in objects)))) == verdict


def test_ptx_is_no_help_with_jit_disabled(saved, monkeypatch):
    monkeypatch.setenv("CUDA_DISABLE_PTX_JIT", "1")
    assert on_h100(saved(library(container(sm(61), ptx(61))))) == "fails"


@pytest.mark.parametrize(
    ("driver", "verdict"), [(None, "jit"), ("13.1", "jit"), ("14.0", "jit"), ("12.9", "fails")]
)
def test_ptx_needs_a_driver_that_reads_it(saved, driver, verdict):
    assert on_h100(saved(library(container(ptx(75, (9, 1))))), driver) == verdict


@pytest.mark.parametrize("packed", ["", "lz4", "zstd"])
@pytest.mark.parametrize("make", [sm, ptx])
def test_only_containers_with_kernels_count(saved, make, packed):
    empty, full = (container(make(100, kernel=k, packed=packed)) for k in (False, True))
    assert on_h100(saved(library(empty, container(sm(90))))) == "native"
    assert on_h100(saved(library(empty, full, container(sm(90))))) == "fails"


def test_what_cannot_be_opened_is_taken_to_hold_kernels(saved):
    assert on_h100(saved(library(container(entry(2, "61", b"sealed"))))) == "fails"


def test_padding_empty_containers_and_other_kinds_are_passed_over(saved):
    one = container(sm(52), sm("100f"), entry(8, "75", b"LTO"), ptx(61))
    code = read_gpu_code(saved(library(container(), one, bytes(24), one, bytes(3))))
    assert code.describe() == "5.2, 10.0f, PTX 6.1"
    assert list(code.containers.values()) == [2]


def test_relocatable_code_does_not_count(saved):
    file = elf(("__nv_relfatbin", container(sm(90))), (".nv_fatbin", container(ptx(75))))
    assert read_gpu_code(saved(file)).describe() == "PTX 7.5"


def test_archives_and_bare_fatbins(saved):
    members = archive(b"odd", library(container(sm(61))), library(container(sm(70))))
    assert read_gpu_code(saved(members)).describe() == "6.1, 7.0 (not all in every object)"
    assert read_gpu_code(saved(container(sm(86)))).describe() == "8.6"


def test_nvidias_libraries_pick_among_their_containers(saved):
    file = library(container(sm(61)), container(sm(90)))
    assert on_h100(saved(file, "libcublas.so.12")) == "native"
    assert on_h100(saved(file, "libcutorch.so")) == "fails"


@pytest.mark.parametrize(
    ("targets", "exact"),
    [("5.2 6.1+PTX", True), ("5.2 6.1", False), ("6.1+PTX", False), ("5.2 6.1+PTX 7.0", False)],
)
def test_holds_exactly(saved, targets, exact):
    code = read_gpu_code(saved(library(container(sm(52), sm(61), ptx(61)))))
    assert code.holds_exactly(map(Target.parse, targets.split())) is exact
    assert [str(target) for target in code.targets()] == ["5.2", "6.1+PTX"]


@pytest.mark.parametrize("data", [b"", b"text", elf((".text", b"host")), b"\x7fELF\x01\x01"])
def test_a_file_without_gpu_code_gets_no_verdict(saved, data):
    (found,) = inspect_files(saved(data), arch="9.0")
    assert (found.code.describe(), found.verdicts, found.fails) == ("no GPU code", {}, False)
    assert not found.code.holds_exactly([])


@pytest.mark.parametrize(
    "data",
    [
        library(container(sm(90)))[:-10],
        library(container(sm(90))[:-8]),
        library(container(sm(90)), b"not a container at all"),
        library(container(bytes(64))),
        archive(b"member")[:-2],
    ],
    ids=["cut file", "cut container", "junk", "entry of no size", "cut archive"],
)
def test_a_damaged_file_fails(saved, data):
    (found,) = inspect_files(saved(data))
    assert found.code.error.startswith("damaged: ") and found.fails


def test_a_folder_gives_each_binary_with_kernels_once(saved, tmp_path):
    (tmp_path / "link.so").symlink_to(saved(library(container(sm(61))), "b.so"))
    (tmp_path / "loop").symlink_to(tmp_path)
    saved(library(container(sm(61)))[:80], "a.so")
    saved(elf(), "host.so")
    saved(b"text", "init.lua")
    assert [found.code.path.name for found in inspect_files(tmp_path)] == ["a.so", "b.so"]
    with pytest.raises(UsageError, match="is not a file or a folder"):
        inspect_files(tmp_path / "absent")


@given(
    st.lists(
        st.tuples(st.sampled_from([35, 61, 90, 120]), st.sampled_from(["", "lz4", "zstd"])),
        min_size=1,
    )
)
def test_what_is_written_is_read(entries):
    file = library(container(*(sm(code, packed=packed) for code, packed in entries)))
    (found,) = read_containers(Span.of(file))
    assert {int(arch.code) for arch in found.sass} == {code for code, _ in entries}


WHOLE = container(sm(61, packed="lz4")) + container(ptx(75, packed="zstd")) + container(sm(90))
PATCHES = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\xff" * 8, bytes(8)])


@settings(max_examples=400)
@given(
    st.sampled_from([WHOLE, library(WHOLE), archive(library(WHOLE))]),
    st.lists(st.tuples(st.integers(0, 1500), PATCHES), max_size=5),
    st.none() | st.integers(0, 1500),
)
def test_any_damage_is_reported_or_harmless(saved, data, changes, length):
    code = read_gpu_code(saved(damaged(data, changes, length)))
    assert code.describe()
    assert not code.error or code.verdict(Arch(9, 0)) == "fails"


def test_every_cut_of_a_container_is_noticed():
    whole = container(sm(61), ptx(61))
    for length in range(4, len(whole)):
        with pytest.raises(DamagedBinaryError):
            read_containers(Span.of(whole[:length]))


def test_targets_and_driver_may_be_numbers():
    (found,) = inspect_files(sys.executable, arch=[8.6, "6.1"], driver_cuda=12.1)
    assert not found.fails
    with pytest.raises(UsageError, match="no such architecture"):
        inspect_files(sys.executable, arch=6.3)
