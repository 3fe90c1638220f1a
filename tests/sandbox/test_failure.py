import pytest

from rebuild.sandbox.failure import BuildError, first_error, looks_like_a_lack
from tests.support import write

BEFORE = [
    "-- Performing Test C_HAS_AVX - error: ignored",
    "THGeneral.c:5:1: warning: 'error:' in a comment",
    "[ 12%] Building C object CMakeFiles/TH.dir/error.c.o",
]
AFTER = ["make[2]: *** [THC.o] Error 1", "Error: Build error: Failed building."]


@pytest.mark.parametrize(
    "error",
    [
        ["THC.c:9:3: error: unknown type name 'half'", "    9 |   half x;", "      |   ^~~~"],
        ["THC.c:1:10: fatal error: cublas.h: No such file or directory"],
        ['THCAtomics.cuh(97): error #20: identifier "__shfl" is undefined'],
        ["nvcc fatal   : Unsupported gpu architecture 'compute_61'"],
        ["ptxas error   : Entry function uses too much shared data"],
        ["CMake Error at CMakeLists.txt:3 (find_package):", "  Could not find Torch"],
        ["init.c:(.text+0x1): undefined reference to `THError'"],
        ["/usr/bin/ld: cannot find -lreadline"],
        ["Killed"],
        ["sh: 1: cmake: not found"],
        ["/bin/sh: line 1: cmake: command not found"],
        ["/t/bin/luajit: TensorMath.lua:1: module 'cwrap' not found:", "\tno file './cwrap.lua'"],
        ["THC.c:7:2: error: #error this is no mere warning"],
        [],
    ],
    ids=lambda lines: "".join(lines)[:30],
)
def test_the_first_real_error(tmp_path, error):
    log = write(tmp_path / "log", "\n".join([*BEFORE, *error, *AFTER]))
    assert first_error(log) == (error or AFTER[:1])


def test_the_end_of_a_log_in_which_nothing_stands_out(tmp_path):
    assert first_error(write(tmp_path / "log", "\n".join("abcdefgh"))) == list("cdefgh")
    assert first_error(write(tmp_path / "log", "")) == []


def test_the_message_is_short_and_names_the_log(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"error: \xff" + b"x" * 9000 + b"\n more" * 50)
    error = BuildError("cunn failed", log)
    assert error.message.split("\n") == [
        "cunn failed:",
        "  error: \ufffd" + "x" * 292,
        *["   more"] * 5,
    ]
    assert error.hint == f"The full log is {log}"


@pytest.mark.parametrize(
    ("line", "lack"),
    [
        ("a.c:1:10: fatal error: tone/api.hpp: No such file or directory", True),
        ("/usr/bin/ld: cannot find -ltone", True),
        ("sh: 1: swig: not found", True),
        ("make[1]: swig: No such file or directory", True),
        ("CMake Error at Find.cmake:1 (message):\n  Could NOT find Tone", True),
        ("CMake Error: The following variables are used, but they are set to NOTFOUND.", True),
        ("Error: Could not find expected file tone.h for TONE", True),
        ("configure: error: libtone is required", True),
        ("luajit: a.lua:1: libtone.so: cannot open shared object file", True),
        ("luajit: a.so: undefined symbol: tone_init", True),
        ("a.c:9:3: error: expected ';' before 'x'", False),
        ("a.lua:1: module 'x' not found:", False),
    ],
)
def test_what_looks_like_a_missing_library_or_program(tmp_path, line, lack):
    log = write(tmp_path / "log", "\n".join([*BEFORE, line, "make: *** [all] Error 1"]))
    assert looks_like_a_lack(BuildError("it failed", log).message) == lack
