import pytest

from rebuild.verify.flags import check_flags
from rebuild.verify.log import check_log
from tests.support import targets_in, write

BOTH = "-gencode;arch=compute_61,code=sm_61;-gencode;arch=compute_52,code=sm_52"


@pytest.mark.parametrize(
    ("line", "wanted", "status"),
    [
        ("Compiling for CUDA architecture: 6.1 5.2", "5.2 6.1", "passed"),
        ("Compiling for CUDA architecture: 2.1(2.0)", "2.1", "passed"),
        ("Compiling for CUDA architecture: 6.1", "5.2 6.1", "failed"),
        ("Compiling for CUDA architecture: 5.0 5.2 6.1", "5.2 6.1", "failed"),
        (f"CUDA_NVCC_FLAGS: -D__CUDA_NO_HALF_OPERATORS__;{BOTH};-DX=1", "5.2 6.1", "passed"),
        (f"CUDA_NVCC_FLAGS: {BOTH}", "5.2 6.1+PTX", "failed"),
        ("Autodetected CUDA architecture(s): 6.1 5.2", "5.2 6.1", "failed"),
        ("Automatic GPU detection failed. Building for common architectures.", "6.1", "failed"),
        ("Configuring done", "6.1", "not-run"),
    ],
)
def test_the_line_about_architectures_in_both_eras(tmp_path, line, wanted, status):
    log = write(tmp_path / "log", f"-- Found Torch7\n-- {line}\n")
    assert check_log("p", log, targets_in(wanted)).status == status


@pytest.mark.parametrize("name", ["x_generated_a.cu.o.Release.cmake", "x_generated_a.cu.o.cmake"])
@pytest.mark.parametrize(
    ("flags", "status"), [(BOTH, "passed"), (f"{BOTH};-arch=sm_52", "failed"), ("", "passed")]
)
def test_the_flags_that_findcuda_generated(tmp_path, name, flags, status):
    assert check_flags("p", tmp_path, targets_in("5.2 6.1")).status == "not-run"
    write(tmp_path / "build/lib" / name, f"set(CUDA_NVCC_FLAGS {flags} ;; ) # list\n")
    assert check_flags("p", tmp_path, targets_in("5.2 6.1")).status == status
