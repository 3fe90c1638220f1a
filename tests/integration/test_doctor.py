"""Each finding of doctor, and that its remedy cures it."""

import os
import re
import shlex
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import rebuild as api
from tests.integration import plain
from tests.integration.plain import snapshot
from tests.support import MINI_TORCH, lua, rebuild, stand_in_gpus, write

MAXWELL, PASCAL, AMPERE = ("GTX 980", "5.2"), ("GTX 1080", "6.1"), ("RTX 3090", "8.6")

pytestmark = pytest.mark.skipif(
    Path("/dev/nvidiactl").exists(), reason="kernels would run on a card that is not the stand-in"
)


@pytest.fixture
def cards(tmp_path, monkeypatch):
    def put_in(*models, **driver):
        monkeypatch.setenv("PATH", stand_in_gpus(tmp_path / "smi", *models, **driver))

    return put_in


@pytest.fixture
def healthy(built):
    """For tests that only read."""
    return Path(built.json["prefix"])


def findings(prefix, *words, **env):
    run = rebuild("doctor", "--prefix", prefix, "--json", *words, status=1, env=env)
    assert all(finding["evidence"] and finding["remedy"] for finding in run.json["findings"])
    return run.json["findings"]


def only_finding(prefix, cause, *words, **env):
    found = findings(prefix, *words, **env)
    assert [finding["cause"] for finding in found] == [cause], found
    return found[0]


def cure(prefix, finding):
    """Runs the remedy as it is printed."""
    program, *words = shlex.split(finding["remedy"])
    assert program == "rebuild"
    run = rebuild(*words, "--json")
    assert rebuild("doctor", "--prefix", prefix, "--json").causes == []
    return {name for name, action in run.actions.items() if action != "keep"}


def test_a_healthy_install_is_only_read(healthy, cards):
    cards(PASCAL, MAXWELL)
    before = snapshot(healthy.parent)
    assert "kernels not run" in rebuild("doctor", "--prefix", healthy).stdout
    assert snapshot(healthy.parent) == before


def test_a_healthy_plain_install(built, cards):
    cards(MAXWELL)
    assert rebuild("doctor", "--prefix", plain.distro(), "--json").causes == []


def test_a_card_without_code(built, cards):
    cards(MAXWELL, PASCAL)
    old = plain.distro()
    finding = only_finding(old, "arch-mismatch")
    assert finding["rebuild_helps"] == "yes"
    assert all(part in finding["evidence"] for part in ("GTX 1080", "libTHC.so.0", "libTHCUNN.so"))
    assert {"cutorch", "cunn"} <= cure(old, finding)


def test_named_targets_stand_for_the_cards(healthy):
    assert "--arch 5.2,6.1,8.6" in only_finding(healthy, "arch-mismatch", "--arch", "8.6")["remedy"]


@pytest.mark.parametrize(
    ("arch", "cause"), [("3.5", "arch-dropped-by-toolkit"), ("12.0", "arch-too-new-for-toolkit")]
)
def test_a_card_that_no_toolkit_here_builds(healthy, monkeypatch, arch, cause):
    # The machine's own toolkits would decide the result.
    real = plain.toolkit()
    only = [replace(real, chips=tuple(chip for chip in real.chips if 5 <= chip.major <= 9))]
    monkeypatch.setattr("rebuild.diagnose.gpu_code.find_toolkits", lambda _: only)
    found = api.doctor(api.Options(prefix=healthy, arch=arch)).findings
    assert [(f.cause, f.rebuild_helps) for f in found] == [
        ("arch-mismatch", "after-fix"),
        (cause, "after-fix"),
    ]
    assert (
        found[1].remedy.endswith("--fetch-toolchain")
        and f"CUDA {real.version}" in found[1].evidence
    )


def test_a_rock_without_a_recipe_is_mended_by_adding_it(prefix, cards, home):
    source = plain.gpu_rock(home, "warp", "5.2")
    plain.make(prefix, source, {"TORCH_BUILD_ENVIRONMENT": "as it was in 2017"})
    cards(PASCAL)
    finding = only_finding(prefix, "arch-mismatch")
    assert "warp" in finding["summary"] and finding["rebuild_helps"] == "after-fix"
    assert "warp" in rebuild("repair", "--prefix", prefix, status=1).stdout
    assert prefix.resolve().name == "1"

    command = finding["remedy"].partition("\n")[0].replace("add warp", f"add {source}")
    run = rebuild(*shlex.split(command)[1:], "--json")
    assert [name for name, action in run.actions.items() if action != "keep"] == ["warp"]
    rebuild("inspect", prefix / "lib", "--arch", "5.2,6.1")


def test_ptx_alone_is_slow_but_works(built, cards, tmp_path):
    prefix = plain.bare(tmp_path / "install")
    nvcc = plain.toolkit().nvcc
    kernel = write(tmp_path / "k.cu", "__global__ void k(float *x) { *x = 1; }\n")
    flags = ["-arch=sm_52", "-shared", "-Xcompiler", "-fPIC"]
    subprocess.run([nvcc, *flags, kernel, "-o", prefix / "lib/libk.so"], check=True)
    cards(AMPERE)
    assert "libk.so again, for 8.6" in only_finding(prefix, "slow-ptx-jit")["remedy"]
    rebuild("repair", "--prefix", prefix)
    only_finding(prefix, "arch-mismatch", CUDA_DISABLE_PTX_JIT=1)


def test_a_driver_too_old_for_the_runtime(healthy, cards):
    cards(PASCAL, driver="470.57.02")
    finding = only_finding(healthy, "driver-insufficient")
    assert finding["rebuild_helps"] == "no" and "--toolkit 11" in finding["remedy"]
    cards(MAXWELL, driver="470.57.02")
    assert "CUDA 12" in only_finding(plain.distro(), "driver-insufficient")["evidence"]


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"APPTAINER_CONTAINER": "torch.sif"}, "--nv"),
        ({"KUBERNETES_SERVICE_HOST": "cluster.invalid"}, "nvidia.com/gpu"),
        ({"SLURM_JOB_ID": "7"}, "--gres=gpu:1"),
    ],
)
def test_no_device_names_the_missing_option(healthy, env, advice):
    finding = only_finding(healthy, "no-device", PATH="/nonexistent", **env)
    assert finding["rebuild_helps"] == "no" and advice in finding["remedy"]


def test_a_container_on_a_machine_with_slurm_gets_both_options(healthy, tmp_path):
    write(tmp_path / "srun", "#!/bin/sh\n", executable=True)
    remedy = only_finding(healthy, "no-device", PATH=tmp_path, APPTAINER_CONTAINER="x")["remedy"]
    assert "--nv" in remedy and "--gres" in remedy


def test_hidden_devices(healthy, cards):
    cards(PASCAL)
    finding = only_finding(healthy, "no-device", CUDA_VISIBLE_DEVICES="")
    assert finding["remedy"] == "unset CUDA_VISIBLE_DEVICES"


def test_a_broken_driver(healthy, tmp_path):
    said = "Failed to initialize NVML: Driver/library version mismatch"
    write(tmp_path / "nvidia-smi", f"#!/bin/sh\necho '{said}'; exit 18\n", executable=True)
    assert only_finding(healthy, "driver-not-working", PATH=tmp_path)["evidence"] == said


def test_a_missing_library(prefix, cards):
    cards(PASCAL)
    (prefix / "lib/libluaT.so.0").unlink()
    found = findings(prefix)
    assert [f["cause"] for f in found] == ["module-not-found", "shared-library-missing"]
    assert "libluaT.so.0" in found[1]["evidence"]
    assert "torch" in cure(prefix, found[0])


def test_a_library_that_only_a_rock_without_a_recipe_needs(built, tmp_path):
    prefix = plain.bare(tmp_path / "install")
    source = write(tmp_path / "empty.c", "int nothing;\n")
    subprocess.run(["cc", "-shared", source, "-o", prefix / "lib/libTH.so"], check=True)
    plain.make(prefix, plain.c_rock(tmp_path, "fast"))
    (prefix / "lib/libTH.so").unlink()
    finding = only_finding(prefix, "shared-library-missing")
    assert finding["rebuild_helps"] == "no" and "fast --force" in finding["remedy"]


@pytest.mark.parametrize("notes_too", [False, True])
def test_a_rock_that_is_listed_but_gone(built, cards, notes_too):
    cards(MAXWELL)
    old = plain.distro()
    shutil.rmtree(old / "share/lua/5.1/nngraph")
    if notes_too:
        shutil.rmtree(old / "lib/luarocks/rocks/nngraph")
    assert cure(old, only_finding(old, "module-not-found")) == {"nngraph"}
    assert lua(old, "require 'nngraph' print(nn.gModule ~= nil)") == "true"


def test_a_rock_without_a_recipe_that_is_gone(built, tmp_path):
    prefix = plain.bare(tmp_path / "install")
    (prefix / "share/lua/5.1/notes.lua").unlink()
    finding = only_finding(prefix, "module-not-found")
    assert finding["remedy"] == f"rebuild add --prefix {prefix} notes --force"


def test_a_library_that_was_cut_short(prefix, cards):
    cards(PASCAL)
    os.truncate(prefix / "lib/lua/5.1/libTHCUNN.so", 5000)
    assert cure(prefix, only_finding(prefix, "module-not-found")) == {"cunn"}


def test_an_edit_that_broke_a_package(prefix, cards):
    cards(PASCAL)
    write(prefix / "share/lua/5.1/nngraph/init.lua", "this is not Lua")
    (finding,) = findings(prefix)
    assert "nngraph" in finding["evidence"]
    assert cure(prefix, finding) == {"nngraph"}


def test_packages_from_different_dates(built):
    old, long_ago = plain.distro("5.1"), time.time() - 400 * 86400
    os.utime(old / "lib/luarocks/rocks/nn/scm-1/rock_manifest", (long_ago, long_ago))
    finding = only_finding(old, "package-version-skew")
    assert re.fullmatch(r"torch is from [\d-]+, nn from [\d-]+", finding["evidence"])
    assert {"torch", "nn"} <= cure(old, finding)


def test_a_package_reinstalled_by_hand_below_ours(prefix, cards, tmp_path):
    cards(PASCAL)
    newer = shutil.copytree(MINI_TORCH / "extra/nn", tmp_path / "nn")
    write(newer / "init.lua", "-- newer\n" + (newer / "init.lua").read_text())
    plain.make(prefix, newer)
    skew, uncured = rebuild("doctor", "--prefix", prefix, "--json", status=1).json["findings"]
    assert skew["cause"] == "package-version-skew" and "nn was reinstalled" in skew["evidence"]
    assert "batch normalisation of one image" in uncured["evidence"]
    words = "repair", "--dry-run", "--prefix", prefix, "--json"
    assert "--source, or add --upstream" in rebuild(*words, status=2).stderr
    planned = rebuild(*words, "--upstream").json
    assert {step["source"]["kind"] for step in planned["steps"] if step["name"] == "nn"} == {"git"}


def test_a_shadowing_local_tree(healthy, cards, home):
    cards(PASCAL)
    write(home / ".luarocks/share/lua/5.1/nn/init.lua", "")
    subprocess.run(shlex.split(only_finding(healthy, "package-version-skew")["remedy"]), check=True)
    rebuild("doctor", "--prefix", healthy)


def test_cudnn_bindings_against_the_library(built, tmp_path):
    prefix = plain.bare(tmp_path / "install")
    bindings = "os.getenv('CUDNN_PATH') local libnames = {'libcudnn.so.5', 'libcudnn.5.dylib'}"
    write(prefix / "share/lua/5.1/cudnn/ffi.lua", bindings)
    wrong, right = (write(tmp_path / n / f"libcudnn.so.{n}", f"libcudnn.so.{n}") for n in "75")
    finding = only_finding(prefix, "cudnn-mismatch", LD_LIBRARY_PATH=wrong.parent)
    assert "libcudnn.so.5" in finding["evidence"] and str(wrong) in finding["evidence"]
    rebuild("doctor", "--prefix", prefix, env={"LD_LIBRARY_PATH": right.parent})
    rebuild("doctor", "--prefix", prefix, env={"CUDNN_PATH": right})


@pytest.mark.parametrize("how", ["moved", "copied"])
def test_a_plain_install_at_another_path(built, cards, tmp_path, how):
    cards(MAXWELL)
    old = plain.distro()
    new = shutil.copytree(old, tmp_path / "elsewhere", symlinks=True)
    if how == "moved":
        shutil.rmtree(old)
    finding = only_finding(new, "shared-library-missing")
    assert str(old) in finding["evidence"]
    assert cure(new, finding) == set()
    files = plain.loaded_files(new / "bin/torch-activate", "nngraph fast")
    assert new.resolve() / "lib/libTH.so.0" in files
    assert not any(file.is_relative_to(old) for file in files)


@pytest.mark.parametrize("how", ["store moved", "both renamed", "generation copied"])
def test_our_own_install_at_another_path(prefix, cards, tmp_path, how):
    cards(PASCAL)
    if how == "store moved":
        new = prefix.parent.rename(tmp_path / "elsewhere") / "install"
    elif how == "both renamed":
        new = prefix.rename(prefix.with_name("torch7"))
        prefix.with_name("install.generations").rename(new.with_name("torch7.generations"))
    else:
        new = shutil.copytree(prefix, tmp_path / "elsewhere", symlinks=True)
    assert cure(new, findings(new)[0]) == set()
    files = plain.loaded_files(new / "bin/torch-activate", "nngraph")
    assert all(f.is_relative_to(new.resolve()) for f in files if f.is_relative_to(tmp_path))
    (modulefile,) = new.glob("share/modulefiles/torch7/[!.]*")
    assert str(new) in modulefile.read_text()


def test_a_checkout_that_moved_with_its_install_is_still_the_source(built, tmp_path):
    checkout = shutil.copytree(MINI_TORCH, tmp_path / "torch")
    rebuild("graph", "--source", checkout, "--prefix", checkout / "install")
    moved = checkout.rename(tmp_path / "moved")
    run = rebuild("plan", "nn", "--prefix", moved / "install", "--json")
    assert run.json["steps"][-1]["source"]["location"] == str(moved / "extra/nn")


@pytest.mark.parametrize("moved", [False, True])
def test_a_fault_that_another_hid_is_mended_in_the_same_run(prefix, cards, tmp_path, moved):
    cards(PASCAL)
    write(prefix / "share/lua/5.1/nngraph/init.lua", "this is not Lua")
    if moved:
        prefix = prefix.parent.rename(tmp_path / "moved") / "install"
    else:
        (prefix / "share/lua/5.1/moses.lua").unlink()
    (first,) = findings(prefix)
    assert cure(prefix, first) - {"moses"} == {"nngraph"}


def test_a_lost_link(prefix, cards):
    cards(PASCAL)
    prefix.unlink()
    assert cure(prefix, only_finding(prefix, "module-not-found")) == set()
    assert prefix.resolve().name == "1"


def test_a_lost_store(tmp_path):
    prefix = tmp_path / "install"
    prefix.symlink_to("install.generations/3")
    assert "rebuild export" in only_finding(prefix, "module-not-found")["remedy"]
    assert "store that is gone" in rebuild("repair", "--prefix", prefix, status=1).stderr


def test_no_install_at_all(tmp_path):
    assert "no Torch7 install" in rebuild("doctor", "--prefix", tmp_path / "x", status=1).stderr


def test_a_gpu_that_nothing_installed_can_use_is_mentioned(built, tmp_path):
    rebuild("nn", "--source", MINI_TORCH, "--prefix", tmp_path / "install")
    card = {"PATH": stand_in_gpus(tmp_path / "smi", ("RTX 3090", "8.6"))}
    said = rebuild("doctor", "--prefix", tmp_path / "install", env=card).stdout
    assert "is healthy" in said and "warning: " in said and "GPU" in said.partition("warning: ")[2]
