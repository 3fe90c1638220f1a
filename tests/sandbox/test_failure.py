import pytest

from rebuild.sandbox.failure import BuildError, first_error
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
