import pytest

from rebuild.cuda.arch import Arch
from rebuild.cuda.gpus import Gpu, GpuSurvey
from rebuild.verify.devices import choose_devices, cuda_cannot_start
from tests.support import targets_in

CARDS = tuple(
    Gpu(name, Arch.parse(arch), index)
    for index, (name, arch) in enumerate([("P100", "6.0"), ("P100", "6.0"), ("V100", "7.0")])
)
SURVEY = GpuSurvey(CARDS, "535.1", "nvidia-smi", device_files=True)


@pytest.mark.parametrize(
    ("targets", "visible", "selectors", "why_not"),
    [
        ("6.0 7.0", None, ["0", "2"], ""),
        ("6.0+PTX", None, ["0", "2"], ""),
        ("7.0", None, ["2"], "not among the targets: P100 (6.0)"),
        ("6.0 7.0", "1", ["1"], ""),
        ("6.0 7.0", "GPU-ab12", ["GPU-ab12"], ""),
        ("6.0 7.0", "", [], "CUDA_VISIBLE_DEVICES hides every GPU"),
        ("6.0 7.0", "-1", [], "CUDA_VISIBLE_DEVICES hides every GPU"),
    ],
)
def test_one_card_of_each_model_that_is_ours_to_use(targets, visible, selectors, why_not):
    devices, why = choose_devices(SURVEY, targets_in(targets), visible)
    assert ([device.selector for device in devices], why) == (selectors, why_not)


@pytest.mark.parametrize(
    ("number", "file", "machines_fault"),
    [
        (35, "THCGeneral.c", True),
        (2, "THCTensorRandom.cu", True),
        (46, "THCStorage.cu", True),
        (999, "THCGeneral.c", True),
        (999, "THCTensorMath.cu", False),
        (209, "THCGeneral.c", False),
        (700, "THCTensorTopK.cu", False),
    ],
)
def test_which_errors_say_nothing_of_the_build(number, file, machines_fault):
    assert cuda_cannot_start(f"cuda runtime error ({number}) : x at /a/{file}:1") == machines_fault
