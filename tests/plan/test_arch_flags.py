import pytest

from rebuild.plan import arch_flags
from tests.support import targets_in


@pytest.mark.parametrize(
    ("asked", "arch_list", "flags"),
    [
        ("5.2 6.1", "5.2 6.1", ""),
        ("2.0 2.1 8.6+PTX", "2.0 2.1(2.0) 8.6+PTX", ""),
        ("8.6 12.0", "8.6", "-gencode;arch=compute_120,code=sm_120"),
        ("9.0a", " ", "-gencode;arch=compute_90a,code=sm_90a"),
        (
            "2.1+PTX",
            " ",
            "-gencode;arch=compute_20,code=sm_21;-gencode;arch=compute_20,code=compute_20",
        ),
        (
            "10.0+PTX",
            " ",
            "-gencode;arch=compute_100,code=sm_100;-gencode;arch=compute_100,code=compute_100",
        ),
    ],
)
def test_the_environment(asked, arch_list, flags):
    more = {"TORCH_NVCC_FLAGS": flags} if flags else {}
    assert arch_flags.environment(targets_in(asked)) == {"TORCH_CUDA_ARCH_LIST": arch_list, **more}


def test_no_targets_set_nothing():
    assert arch_flags.environment([]) == {}


def test_what_the_old_era_obeys():
    assert arch_flags.placeholders(targets_in("2.1 6.1+PTX 12.0")) == {
        "arch_bin": "2.1(2.0) 6.1",
        "arch_ptx": "6.1",
        "gencode": "-gencode;arch=compute_120,code=sm_120",
    }
