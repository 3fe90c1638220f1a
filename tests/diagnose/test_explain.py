"""Kinds of error beyond the sample logs, harmless lines, and the engine's guarantees."""

import gzip
import io
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebuild.diagnose import logsearch, logtext
from rebuild.diagnose.causes import load_table
from rebuild.diagnose.explain import explain_log
from rebuild.diagnose.finding import Finding, Helps
from rebuild.diagnose.subject import Subject
from rebuild.errors import UsageError

ROOT = Path(__file__).parents[2]
WRONG_GPU = "cuda runtime error (8) : invalid device function at THCTensorMath.cu:35\n"
REJECTED = "nvcc fatal   : Unsupported gpu architecture 'compute_{}'\n1 error\n"
TOO_NEW, DROPPED = "arch-too-new-for-toolkit", "arch-dropped-by-toolkit"

KINDS = """
package-version-skew yes | libTHCUNN.so: undefined symbol: THC_overlappingIndices
package-version-skew yes | ELU.cu(25): error: identifier "THCudaBlas_Sgemm" is undefined
package-version-skew yes | THCStorage.c:3:22: fatal error: THAtomic.h: No such file or directory
package-version-skew yes | Storage.c:46:45: error: 'TH_STORAGE_VIEW' undeclared (first use)
package-version-skew yes | nn/Abs.lua:8: attempt to index field 'THNN' (a nil value)
package-version-skew after-fix | /u/.luarocks/lib/lua/5.1/libtorch.so: undefined symbol: luaT_push
arch-mismatch yes | cuda runtime error (209) : no kernel image is available for execution
arch-mismatch yes | error=222 : the provided PTX was compiled with an unsupported toolchain.
arch-mismatch yes | error=223 : PTX JIT compilation was disabled
driver-not-working no | THCGeneral.c line=70 error=999 : unknown error
driver-not-working no | modprobe: FATAL: Module nvidia-uvm not found in directory /lib/modules
driver-insufficient no | libcuda.so.1: cannot open shared object file: No such file or directory
cudnn-mismatch no | libcudnn.so.5: cannot open shared object file: No such file or directory
cudnn-mismatch no | ffi.lua:1618: These bindings are for CUDNN 5.x
shared-library-missing after-fix | libcudart.so.7.5: cannot open shared object file
source-too-old-for-cuda after-fix | 'struct cudaPointerAttributes' has no member named 'isManaged'
source-too-old-for-cuda after-fix | error : Instruction 'shfl' without '.sync' is not supported
compiler-killed after-fix | c++: internal compiler error: Killed (program cc1plus)
compiler-killed after-fix | nvcc error   : 'cicc' died due to signal 9 (Kill signal)
build-dependency-missing after-fix | gcc: error trying to exec 'cc1plus': execvp: No such file
build-dependency-missing after-fix | ./install.sh: line 59: cmake: command not found
build-dependency-missing after-fix | CUDA_cublas_LIBRARY (ADVANCED)
cmake-too-new after-fix | Policy CMP0026 may not be set to OLD behavior because this version
git-protocol after-fix | Error: Failed cloning git repository. url = "git://github.com/torch/nn"
git-protocol after-fix | fatal: unable to connect to github.com: Failed cloning git repository.
module-not-found no | train.lua:3: module 'hdf5' not found:No LuaRocks module found for hdf5
application-error no | File.lua:343: unknown Torch class <torch.CudaTensor>
application-error no | Assertion `t >= 0 && t < n_classes` failed.
permissions after-fix | file INSTALL cannot set permissions on "/usr/local/include/luaconf.h"
build-dependency-missing after-fix | fatal error: readline/readline.h: No such file or directory
build-dependency-missing after-fix | -- Could NOT find PROTOBUF (missing: X) Error: Build error: a
build-dependency-missing after-fix | a.c:1:1: fatal error: TH/TH.h: No such file or directory
undetermined unknown | simd.h:64:3 error: impossible constraint; recipe for target 'a.o' failed
slow-ptx-jit yes | require 'cunn' takes about 5 minutes on the new card
undetermined unknown | cuda runtime error (30) : unknown error at THCTensorCopy.c:18
undetermined unknown | cuda runtime error (700) : an illegal memory access was encountered
undetermined unknown | luajit: train.lua:7: attempt to index local 'x' (a nil value)
undetermined unknown | Iteration 50 / 1000 Killed
undetermined unknown | a.cu(3): error: identifier "thread_id" is undefined
undetermined unknown | x86_64-conda-linux-gnu/bin/ld: undefined reference; make: *** [a] Error 1
"""

HARMLESS = """
-- Could NOT find MKL (missing: MKL_LIBRARIES)
-- Looking for cheev_ - not found
-- Performing Test C_HAS_AVX2_1 - Failed
-- Found LuaJIT: /opt/torch/install/lib/libluajit.so
Warning: Failed loading manifest for /u/.luarocks/lib/luarocks/rocks: No such file or directory
Warning: Failed searching manifest: Failed fetching manifest. nn scm-1 is now built and installed
HEAD is now at 5e9d86c fix out of memory error in topk
nvcc warning : The 'compute_20', 'sm_20' architectures are deprecated
CMake Deprecation Warning: Compatibility with CMake < 3.10 will be removed from a future version
a.c:3:1: warning: implicit declaration of function 'THFree' [-Wimplicit-function-declaration]
LookupTable.cu(32): warning: function "__shfl(int, int, int)" was declared deprecated
epoch 3: error: 0.12, validation error: 0.2
[INFO] /u/share/lua/5.1/hdf5/file.lua:12: opened data.h5
the skilled knight killed the dragon
make: [clean] Error 1 (ignored)
ld: cannot find -lpthreads collect2: error: ld returned 1 exit status make: *** [cmTC_1f] Error 1
/u/anaconda/lib/libcurl.so.4: no version information available (required by cmake)
-- Installing: /u/torch/install/bin/luajit
"""


def explain(log: str) -> list[Finding]:
    return explain_log(io.BytesIO(log.encode()))


def causes(log: str) -> list[str]:
    return [finding.cause for finding in explain(log)]


@pytest.mark.parametrize("row", KINDS.strip().splitlines())
def test_kinds_of_error(row: str) -> None:
    expected, log = row.split(" | ")
    assert [f"{finding.cause} {finding.rebuild_helps}" for finding in explain(log)] == [expected]


@pytest.mark.parametrize("log", ["", *HARMLESS.strip().splitlines(), HARMLESS])
def test_harmless_lines(log: str) -> None:
    assert explain(log) == []


@pytest.mark.parametrize(
    ("target", "toolkit", "cause", "candidates"),
    [
        (61, "7.5", TOO_NEW, ()),
        (61, "13.0", DROPPED, ()),
        (61, None, TOO_NEW, (DROPPED,)),
        (61, "8.0", TOO_NEW, (DROPPED,)),
        (52, "6.5", TOO_NEW, ()),
        (52, None, DROPPED, (TOO_NEW,)),
        (35, None, DROPPED, ()),
        (120, None, TOO_NEW, ()),
        (100, "12.4", TOO_NEW, ()),
    ],
)
def test_the_toolkit_tells_too_new_from_dropped(
    target: int, toolkit: str | None, cause: str, candidates: tuple[str, ...]
) -> None:
    [finding] = explain(f"-- got cuda version {toolkit}\n" + REJECTED.format(target))
    assert (finding.cause, finding.candidates) == (cause, candidates)


def test_a_card_and_a_toolkit_are_combined() -> None:
    [finding] = explain(f"GeForce GTX 750 Ti\nGeForce GTX 1080\nI have CUDA 7.5\n{WRONG_GPU}")
    assert finding.evidence.endswith("(GeForce GTX 1080 is 6.1; CUDA 7.5 builds up to 5.3)")
    assert "--arch 6.1 --fetch-toolchain" in finding.remedy


@pytest.mark.parametrize(
    "context", ["CUDA Version: 13.0 | GeForce GTX 1080", "CUDA 7.5, TITAN X", "CUDA 99.9, GTX 970"]
)
def test_no_toolkit_is_blamed_on_a_guess(context: str) -> None:
    assert explain(f"{context}\n{WRONG_GPU}")[0].rebuild_helps == "yes"


def test_a_driver_and_a_toolkit_are_combined() -> None:
    [finding] = explain("Driver Version: 384.81\nCUDA 10.0\nCUDA driver version is insufficient")
    assert "--toolkit 9.0" in finding.remedy


def test_root_cause_comes_first_and_consequences_go() -> None:
    log = "module 'cutorch' not found\nloop or previous error\nunsupported GNU version!\n"
    assert causes(log) == ["host-compiler-unsupported", "module-not-found"]
    assert causes("runtime error (38)\nNVIDIA-SMI has failed") == ["driver-not-working"]


@pytest.mark.parametrize("mark", ["site-packages/torch/nn/module.py", "theano/gof/link.py"])
def test_other_frameworks_are_never_offered_a_rebuild(mark: str) -> None:
    for row in KINDS.strip().splitlines():
        if ".lua" not in row:
            [finding] = explain(f'File "{mark}", line 3\n{row.split(" | ")[1]}')
            assert finding.rebuild_helps == "no"
            assert "rebuild" not in finding.remedy


def test_torch7_started_from_python_is_still_torch7() -> None:
    log = f"luajit: a.lua:1: {WRONG_GPU}Traceback (most recent call last):\n/envs/pytorch/run.py"
    assert explain(log)[0].rebuild_helps == "yes"


def test_an_unreadable_path_is_a_usage_error(tmp_path: Path) -> None:
    for path in (tmp_path, str(tmp_path / "absent.log")):
        with pytest.raises(UsageError, match="cannot read") as raised:
            explain_log(path)
        assert raised.value.hint


def test_matches_across_every_border(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(logtext, "CHUNK", 512)
    monkeypatch.setattr(logsearch, "OVERLAP", 512)
    monkeypatch.setattr(logsearch, "_WORTH_INDEXING", 0)
    monkeypatch.setattr(logsearch, "_STRETCH", 300)
    for padding in range(4000, 5200, 29):
        log = "x" * padding + "make: [a] Error 1 (ignored) invalid device function" + "y" * 2000
        assert causes(log) == ["arch-mismatch"]
        assert causes(log.replace("invalid", "")) == []


def test_one_long_line_takes_bounded_memory(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(logtext, "CHUNK", 1 << 15)
    log = io.BytesIO(b"loss=0.25;" * 400_000 + WRONG_GPU.encode())
    explain(WRONG_GPU)
    tracemalloc.start()
    try:
        [finding] = explain_log(log)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
    assert len(finding.evidence) < 300


FRAGMENTS = [
    b"\xff\xfe",
    b"\x1b[",
    b"\\ud800",
    b"&#999999;",
    b"\0",
    b"CUDA 7.5",
    b"GTX 1080",
    b"\n",
]
FRAGMENTS += [WRONG_GPU.encode(), b"Unsupported gpu architecture 'compute_", b"99", b"10"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.binary(max_size=200) | st.sampled_from(FRAGMENTS)))
def test_garbage_is_read_without_a_traceback(pieces: list[bytes]) -> None:
    for finding in explain_log(io.BytesIO(b"".join(pieces))):
        assert finding.evidence.isprintable()


def test_the_table_is_consistent() -> None:
    table = load_table()
    ids = {rule.cause for rule in table.rules}
    derived = {"gpu-too-new", "gpu-too-old", "target-too-new", "target-too-old", "driver-too-old"}
    for rule in table.rules:
        assert rule.rebuild_helps in get_args(Helps)
        assert {*rule.candidates, *rule.follows} <= ids
        assert {*rule.when, *rule.unless} <= {*table.facts, *derived}
        assert set(rule.notes) <= set(table.notes) and rule.about in table.names
        for word in re.findall(r"\{(\w+)\}", rule.summary + rule.remedy):
            is_number = word in ("arch", "driver_cuda") and derived.intersection(rule.when)
            assert is_number or word in table.names or hasattr(Subject, word)
        assert "rebuild" not in rule.elsewhere
    for pattern in table.patterns:
        regex = "".join(re.findall(r"`([^`]*)`", pattern))
        re.compile(regex)
        assert not re.search(r"[*+]|,\}", regex), "an unbounded repeat"
        assert set(re.findall(r"\{([a-z_]+)\}", pattern)) <= set(table.word_lists)
    page = (ROOT / "docs/reference/command-line.md").read_text().partition("## Causes")[2]
    assert set(re.findall(r"^\| `([a-z0-9-]+)`", page, re.MULTILINE)) == ids


@pytest.mark.parametrize("log", [WRONG_GPU, "a.lua:1: module 'cjson' not found"])
def test_a_plain_log_loads_nothing_heavy(log: str) -> None:
    script = (
        "import sys; from rebuild.diagnose.explain import explain_log;"
        "explain_log(sys.stdin.buffer); print(*sys.modules)"
    )
    modules = subprocess.check_output(
        [sys.executable, "-c", script], input=log, text=True, cwd=ROOT
    ).split()
    assert not {"pydantic", "plumbum", "rich", "rebuild.cuda.cards"}.intersection(modules)


@pytest.mark.parametrize(
    "line",
    [
        "bash: /new/bin/luarocks: /old/torch/install/bin/luajit: bad interpreter: No such file",
        "/new/bin/th: 3: exec: /root/torch/install/bin/luajit: not found",
        "luajit: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by libTHC.so.0)",
    ],
)
def test_moved_installs_also_in_a_gzipped_log(tmp_path, line):
    (tmp_path / "log.gz").write_bytes(gzip.compress(line.encode()))
    (finding,) = explain_log(tmp_path / "log.gz")
    assert (finding.cause, finding.rebuild_helps) == ("shared-library-missing", "yes")
