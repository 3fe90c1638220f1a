"""Kernels on a real GPU. On a machine with no network, set TEST_OFFLINE and bring the tools."""

import os
import subprocess

import pytest

from rebuild.cuda.gpus import detect_gpus
from tests.integration.rig import BUILD
from tests.support import PROJECT, lua, rebuild, write

GPUS = detect_gpus()
FETCH = () if os.environ.get("TEST_OFFLINE") else ("--fetch-toolchain",)
POINTWISE, REDUCTIONS, RANKINGS = LAYOUT_CHECKS = [
    f"{kind} in every layout" for kind in ("pointwise operations", "reductions", "sort and topk")
]

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(bool(GPUS.why_no_kernels), reason=GPUS.why_no_kernels),
]


@pytest.fixture
def native(tmp_path):
    run = rebuild(*BUILD, "--prefix", tmp_path / "install", *FETCH, "--json")
    return tmp_path / "install", run


def on_gpu(run):
    checks = (check for check in run.json["checks"] if " on " + GPUS.gpus[0].name in check["name"])
    return {check["name"].rpartition(" on ")[0]: check["status"] for check in checks}


def test_a_build_for_the_local_cards_runs_kernels(native):
    _, run = native
    assert run.json["targets"] == [str(arch) for arch in GPUS.archs]
    kernels = [
        "fill and reduce",
        "matrix product",
        "topk on doubles",
        *LAYOUT_CHECKS,
        "a layer forward and backward",
        "an embedding with repeated and padded indices",
        "batch normalisation",
        "batch normalisation of one image",
        "a convolution",
        "average pooling on doubles",
    ]
    assert on_gpu(run) == dict.fromkeys(kernels, "passed")


def test_every_old_interface_gives_the_right_answer(native):
    prefix, _ = native
    results = on_gpu(rebuild("verify", "--full", "--prefix", prefix, "--json"))
    assert results.pop("test inverse") in ("passed", "not-run")
    assert results.pop("test PReLU_forward") == "not-run"
    assert {"test SparseLinear_forward", "test SparseLinear_forward_double"} <= results.keys()
    assert set(results.values()) == {"passed"}


def test_the_lost_device_properties_are_the_drivers_own(native):
    prefix, _ = native
    query = ["nvidia-smi", "-i", "0", "--query-gpu=clocks.max.sm", "--format=csv,noheader,nounits"]
    megahertz = int(subprocess.run(query, capture_output=True, text=True, check=True).stdout)
    code = "require 'cutorch'; local p = cutorch.getDeviceProperties(1)"
    code += "; print(p.clockRate, p.deviceOverlap)"
    clock, overlap = lua(prefix, code, env=os.environ).split()
    assert int(clock) / 1000 == pytest.approx(megahertz, rel=0.25)
    assert overlap == "1"


def failures_with(folder, recipe, old, new):
    """The checks on the GPU that fail when a text in a recipe is replaced."""
    text = (PROJECT / f"recipes/{recipe}.toml").read_text()
    assert old in text
    write(folder / f"recipes/{recipe}.toml", text.replace(old, new))
    options = ("--prefix", folder / "install", "--recipes", folder / "recipes", *FETCH, "--json")
    run = rebuild(*BUILD, *options, status=None)
    failed = {name for name, status in on_gpu(run).items() if status != "passed"}
    assert on_gpu(run) and (folder / "install").exists() == (not failed) == (run.status == 0)
    return failed


def test_without_the_edit_topk_fails_and_nothing_is_switched(tmp_path):
    failed = failures_with(tmp_path, "cutorch", "__align__(8) int smem[64]", "int smem[32]")
    assert failed == {"topk on doubles"}


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        (
            "IndexToOffset<T, IndexType, THC_ANY_LAYOUT>",
            "IndexToOffset<T, IndexType, -4>",
            POINTWISE,
        ),
        ("return index * info.strides[0];", "return index;", POINTWISE),
        ("dim > 0; --dim", "dim > 1; --dim", POINTWISE),
        ("offset += (index", "offset = (index", POINTWISE),
        (" && cInfo.isContiguous()", "", POINTWISE),
        ("HANDLE_CASE(unsigned int, -1, -1)", "HANDLE_CASE(unsigned int, -1, 1)", REDUCTIONS),
        ("HANDLE_SORT_CASE(unsigned int, -1)", "HANDLE_SORT_CASE(unsigned int, -2)", RANKINGS),
        ("RUN_DIR(INDEX_T, -1)", "RUN_DIR(INDEX_T, 1)", RANKINGS),
    ],
    ids=["missing", "one stride", "loop", "sum", "third operand", "reduce", "sort", "topk"],
)
def test_a_wrong_edit_for_fewer_kernels_is_caught(tmp_path, old, new, check):
    assert check in failures_with(tmp_path, "cutorch", old, new)


def test_the_checks_of_layouts_pass_without_the_edits_too(tmp_path):
    text = (PROJECT / "recipes/cutorch.toml").read_text()
    edits = text[text.index("[[settings]]\noptional") : text.index("[load]")]
    assert failures_with(tmp_path, "cutorch", edits, "") == set()


def test_without_nns_edit_one_image_is_not_normalised_on_the_gpu(tmp_path):
    text = (PROJECT / "recipes/nn.toml").read_text()
    text = text.replace("input:nElement() > input:size(2)", "input:size(1) > 1")
    # Or nn's own check, on the CPU, would be the one that fails.
    text = text.replace("normalises_one_image('torch.DoubleTensor')", "")
    write(tmp_path / "recipes/nn.toml", text)
    options = ("--prefix", tmp_path / "install", "--recipes", tmp_path / "recipes", "--json")
    results = on_gpu(rebuild(*BUILD, *options, *FETCH, status=1))
    assert results.pop("batch normalisation of one image") == "failed"
    assert set(results.values()) == {"passed"}


def with_nvcc_flags(folder, flags, change=lambda text: text):
    """The options that build with cunn's recipe changed, and these flags."""
    text = change((PROJECT / "recipes/cunn.toml").read_text())
    write(folder / "recipes/cunn.toml", f"{text}\n[[settings]]\nnvcc_flags = {flags!r}\n")
    return *BUILD, "--prefix", folder / "install", "--recipes", folder / "recipes", *FETCH, "--json"


@pytest.mark.parametrize(("cured", "result"), [(True, "passed"), (False, "failed")])
def test_an_embedding_under_blackwells_optimiser(tmp_path, cured, result):
    if GPUS.archs[0].major < 9:
        pytest.skip("the new optimiser is for 9.0 and later")
    condition = "false" if cured else "numel <= 768"
    options = with_nvcc_flags(
        tmp_path,
        ["-Xcicc", "-nvvm-version=nvvm-latest"],
        lambda text: text.replace('replacement = "false"', f'replacement = "{condition}"'),
    )
    run = rebuild(*options, status=0 if cured else 1)
    assert on_gpu(run)["an embedding with repeated and padded indices"] == result


@pytest.mark.parametrize(("cap", "result"), [(["-maxrregcount=64"], "passed"), ([], "failed")])
def test_pooling_that_wants_too_many_registers(tmp_path, cap, result):
    if GPUS.archs[-1].major >= 10:
        pytest.skip("the recipe caps the registers for this card")
    run = rebuild(*with_nvcc_flags(tmp_path, ["-DMINI_TORCH_GREEDY_POOLING", *cap]), status=None)
    assert on_gpu(run)["average pooling on doubles"] == result


def test_from_the_wrong_target_to_a_passing_check(tmp_path):
    prefix = tmp_path / "install"
    wrong = "8.0" if GPUS.archs[0].major != 8 else "7.5"
    rebuild(*BUILD, "--arch", wrong, "--prefix", prefix, *FETCH)
    crash = subprocess.run(
        [prefix / "bin/luajit", "-l", "cutorch", "-e", "torch.CudaTensor(4):fill(1)"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert "no kernel image is available" in crash.stdout
    assert rebuild("explain", "-", "--json", input=crash.stdout).causes == ["arch-mismatch"]
    assert rebuild("doctor", "--prefix", prefix, "--json", status=1).causes == ["arch-mismatch"]

    repaired = rebuild("repair", "--prefix", prefix, "--json")
    assert set(repaired.json["targets"]) == {wrong, *map(str, GPUS.archs)}
    assert set(on_gpu(repaired).values()) == {"passed"}
    assert rebuild("doctor", "--prefix", prefix, "--json").causes == []


def test_hidden_cards_are_no_reason_to_rebuild(native):
    prefix, _ = native
    run = rebuild(
        "repair", "--prefix", prefix, "--json", env={"CUDA_VISIBLE_DEVICES": ""}, status=1
    )
    assert (run.causes, run.json["switched"]) == (["no-device"], False)


def test_ptx_runs_and_repair_replaces_it_with_machine_code(tmp_path):
    prefix = tmp_path / "install"
    if GPUS.archs[0].major < 8:
        pytest.skip("needs a card newer than 7.5")
    run = rebuild(*BUILD, "--arch", "7.5+PTX", "--prefix", prefix, *FETCH, "--json")
    assert set(on_gpu(run).values()) == {"passed"}
    assert rebuild("doctor", "--prefix", prefix, "--json", status=1).causes == ["slow-ptx-jit"]
    assert rebuild("repair", "--prefix", prefix, "--json").json["remaining"] == []


def test_the_example_rock(native):
    prefix, _ = native
    run = rebuild("square", "--recipes", PROJECT / "examples/recipes", "--prefix", prefix, "--json")
    assert on_gpu(run)["7 squared"] == "passed"


def test_the_old_projects_gpu_rocks_run_and_the_bridge_finds_the_machines_cudnn(native):
    installed, _ = native
    rocks = [
        PROJECT / "examples/old-project/rocks" / name for name in ("warp", "census", "fastconv")
    ]
    run = rebuild("add", *rocks, "--prefix", installed, *FETCH, "--json")
    checks = {(c["package"], c["name"].split(" on ")[0]): c["status"] for c in run.json["checks"]}
    assert (
        checks["cudnn-bridge", "a convolution"] == checks["fastconv", "loads with CUDA"] == "passed"
    )
    assert checks["cudnn-bridge", "cudnn's GPU code"] == "passed"
    assert checks["cudnn-bridge", "a recurrent layer"] == "passed"
    code = "print(require('warp')(1, true), require('census')(4), require('fastconv').version)"
    assert lua(installed, code) == "2\t8\t5110"
