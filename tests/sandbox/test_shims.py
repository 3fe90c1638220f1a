"""The shims, run by the real sh, in front of programs that print their arguments."""

import subprocess

import pytest

from rebuild.sandbox.programs import SCRIPTS, write_script
from tests.support import write

NVCC = {
    "bin": "",
    "flags": ["-DOURS=a b"],
    "cured": True,
    "queue": None,
    "ccache": None,
    "targets": ["TARGETS"],
    "oldest": "OLDEST",
    "host": "HOST",
    "host_level": "",
    "dialects": "drop",
}


def passed_on(folder, script, words, **values):
    program = write(folder / "it's a program", '#!/bin/sh\nprintf "%s\\n" "$@"\n', executable=True)
    write_script(folder / "shim", script, program=program, **values)
    command = [folder / "shim", *words.split()]
    return subprocess.check_output(command, cwd=folder, env={}, text=True).splitlines()


@pytest.mark.parametrize(
    ("values", "words", "expected"),
    [
        ({}, "-arch sm_20 -gencode=arch=compute_20 -ccbin g++-4 a.cu", "a.cu TARGETS"),
        ({}, "-Xptxas -Werror -Werror all -std=c++11 a.o", "-Xptxas -Werror a.o TARGETS"),
        ({"dialects": "keep"}, "-std c++11 -ptx a.cu", "-std c++11 -ptx a.cu OLDEST"),
        ({"cured": False}, "-arch sm_20 a.o", "-arch sm_20 a.o"),
        ({"host_level": "-O1"}, "-O3 -Xptxas -O2 a.cu", "-Xptxas -O2 a.cu TARGETS -Xcompiler -O1"),
        ({"ccache": "env"}, "-c a.cu", "-c a.cu TARGETS -MD"),
    ],
)
def test_what_nvcc_is_given(tmp_path, values, words, expected):
    given = passed_on(tmp_path, "nvcc", words, **NVCC | values)
    assert given == ["-DOURS=a b", "-ccbin", "HOST", *expected.split()]


@pytest.mark.parametrize(
    ("values", "words", "expected"),
    [
        ({}, "-j 2 all -j3", "all"),
        ({"queue": None}, "-j 2 all -j3", "-j 2 all -j3"),
        ({"cured": True, "queue": None}, "-j all", "SHELL=ours -j all"),
        ({"cured": True}, "-j all", "SHELL=ours all"),
        ({"cured": True}, "-j8 all -j 1", "-j1 SHELL=ours all"),
        ({"has_slow_files": True}, "-j99 all", "-j14 all"),
    ],
)
def test_what_make_is_given(tmp_path, values, words, expected):
    write(tmp_path / "slow-first", "#!/bin/sh\n", executable=True)
    usual = {"bin": tmp_path, "queue": tmp_path, "jobs": 7, "shell": "ours"}
    values = usual | {"cured": False, "has_slow_files": False} | values
    assert passed_on(tmp_path, "make", words, **values) == expected.split()


def mend(folder, compiler):
    words = ["sh", SCRIPTS / "mend-header-list.sh", compiler, "-c", "a.cu", "-o", "a.cu.o"]
    return subprocess.run(words, cwd=folder).returncode


def test_only_names_that_cannot_be_headers_leave_the_list(tmp_path):
    write(tmp_path / "src/generic/b.cu", "")
    listed = ["a.cu.o : a.cu", "generic/b.cu", "src/generic/b.cu", "/gone/c.h", r"my\ d.h", "e.h"]
    headers = write(tmp_path / "a.cu.d", " \\\n    ".join(listed))
    assert mend(tmp_path, "true") == 0
    kept = headers.read_text().replace("\\\n", "").split()
    assert kept == ["a.cu.o:", "a.cu", "src/generic/b.cu", "/gone/c.h", "my\\", "d.h"]


def test_the_compilers_status_is_passed_on(tmp_path):
    assert (mend(tmp_path, "true"), mend(tmp_path, "false")) == (0, 1)


def test_a_compiler_that_nvcc_only_questions_takes_no_turn(tmp_path):
    """FindCUDA has nvcc try its host compiler, which must not queue behind whole packages."""
    turn = tmp_path / "turn"
    write_script(turn, "turn", client=0, queue=tmp_path / "no-queue")
    host = [turn, "plain", "true", "-E", "trial.cpp"]
    nvcc = write(tmp_path / "nvcc", f"#!/bin/sh\n{' '.join(map(str, host))}\n", executable=True)
    assert subprocess.run([turn, "plain", nvcc, "-v"]).returncode == 0
    assert subprocess.run(host).returncode != 0
