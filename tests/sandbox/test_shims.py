import subprocess
from types import SimpleNamespace

from rebuild.sandbox import shims
from tests.support import write


def mend(folder, compiler):
    words = ["sh", "-c", shims.MEND_HEADER_LIST, "mend", compiler, "-c", "a.cu", "-o", "a.cu.o"]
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
    seat = SimpleNamespace(number=0, folder=tmp_path / "no-queue")
    turn = write(tmp_path / "turn", f"#!/bin/sh\n{shims.turn(seat)}", executable=True)
    host = [turn, "plain", "true", "-E", "trial.cpp"]
    nvcc = write(tmp_path / "nvcc", f"#!/bin/sh\n{' '.join(map(str, host))}\n", executable=True)
    assert subprocess.run([turn, "plain", nvcc, "-v"]).returncode == 0
    assert subprocess.run(host).returncode != 0
