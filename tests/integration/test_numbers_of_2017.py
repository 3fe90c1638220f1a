"""An install gives Torch7's results, and one that does not is found and mended."""

import shutil
from dataclasses import replace

import pytest

from rebuild.install.tree import Install
from rebuild.recipe.loader import load_recipes
from rebuild.verify.lua_checks import lua_checks, run_on_cpu
from tests.integration import plain
from tests.integration.rig import (
    TARGETS,
    copy_of_mini_torch,
    mirror_of_the_pins,
    worked_on,
)
from tests.support import LUAJIT_FOLDER, MINI_TORCH, PROJECT, lua, rebuild

NUMBERS, ONE_IMAGE = "the numbers of 2017", "batch normalisation of one image"
ORDER = "t = {} for i = 1, 8 do t['key' .. i] = i end for _, i in pairs(t) do io.write(i, ' ') end"
CORNER = """require 'nn'
local layer = nn.SpatialBatchNormalization(1)
layer.weight:fill(1)
print(('%.3f'):format(layer:forward(torch.Tensor{{{{90, 110}}}})[1][1][1][1]))"""
FAULT = "self.train and (input:size(1) > 1),"


def check(run, package, name):
    (found,) = (c for c in run.json["checks"] if (c["package"], c["name"]) == (package, name))
    return found


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_new_install_normalises_one_image_and_says_which_computations_it_lacks(built):
    assert lua(built.json["prefix"], CORNER) == "-1.000"
    assert check(built, "nn", ONE_IMAGE)["status"] == "passed"
    for package, rows in (("torch", 39), ("nn", 201)):
        found = check(built, package, NUMBERS)
        assert found["status"] == "not-run"
        assert f" of {rows} computations" in found["detail"]
        assert found["detail"].endswith("the others are right")


def test_a_wrong_row_in_a_checkout_is_a_warning_with_both_values(built, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    replace_in(checkout / "pkg/optim/init.lua", "optim = {}", "optim = {adam = function() end}")
    run = rebuild("optim", "--source", checkout, "--prefix", tmp_path / "p", "--json")
    found = check(run, "optim", NUMBERS)
    assert found["status"] == "warning"
    assert "adam gives 8.390695423, and gave 5.792575042" in found["detail"]


@pytest.mark.parametrize(
    ("computed", "pinned", "status", "detail"),
    [
        ("wave(6)", True, "passed", ""),
        ("wave(6):mul(1 + 1e-7)", True, "passed", ""),
        ("wave(6):mul(1 + 1e-5)", True, "failed", "x gives 8.39076933, and gave 8.390695423"),
        ("wave(6):mul(1 + 1e-5)", False, "warning", "x gives 8.39076933, and gave 8.390695423"),
        ("0 / 0", True, "failed", "nan, and gave 8.390695423"),
        ("wave(6), 1", True, "failed", "x gives 8.390695423 1, and gave 8.390695423"),
        ("torch.absent()", True, "failed", "x fails: "),
        ("torch.absent()", False, "not-run", "this version lacks 1 of 1 computations, such as x"),
    ],
)
def test_how_a_row_is_judged(built, tmp_path, computed, pinned, status, detail):
    (tmp_path / "values.tsv").write_text("mine\tx\t8.390695423\n")
    (tmp_path / "moses.toml").write_text(f"""amend = true
[[checks]]
name = "mine"
prelude = "reference/computations.lua"
data = "values.tsv"
lua = '''pinned = {str(pinned).lower()}
function compute.mine() report('mine', 'x', function() return {computed} end) end
compare('mine')'''
""")
    install = Install(PROJECT.joinpath(built.json["prefix"]).resolve())
    *_, script = lua_checks(install, load_recipes([tmp_path]), ["moses"])
    (result,) = run_on_cpu(install, [script])
    assert result.status == status and detail in result.detail


@pytest.mark.parametrize(("pinned", "status"), [(False, "warning"), (True, "failed")])
@pytest.mark.parametrize("package", ["torch", "nn"])
def test_a_crash_in_a_computation_fails_only_at_the_pins(
    built, monkeypatch, package, pinned, status
):
    monkeypatch.setattr("rebuild.verify.lua_checks.is_at_the_pins", lambda *_: pinned)
    install = Install(PROJECT.joinpath(built.json["prefix"]).resolve())
    (script,) = (s for s in lua_checks(install, load_recipes(), [package]) if s.name == NUMBERS)
    crash = "require 'torch'; function torch.manualSeed() os.exit(134) end "
    (result,) = run_on_cpu(install, [replace(script, code=crash + script.code)])
    assert result.status == status and "stopped early" in result.detail


@pytest.mark.thorough
def test_at_the_pins_a_wrong_row_fails_the_build(built, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    replace_in(checkout / "pkg/torch/lib/TH/THRandom.c", "x >> 18", "x >> 17")
    env = mirror_of_the_pins(tmp_path / "mirror", checkout)
    run = rebuild("torch", "--prefix", tmp_path / "p", env=env, status=1)
    assert "torch.rand(20) gives 14.91" in run.stderr and "and gave 14.91443698" in run.stderr
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    ("condition", "status"), [("self.train,", 0), ("self.train and input:size(1) ~= 1,", 1)]
)
def test_where_the_anchor_is_absent_the_check_decides(built, tmp_path, condition, status):
    checkout = copy_of_mini_torch(tmp_path)
    replace_in(checkout / "extra/nn/BatchNormalization.lua", FAULT, condition)
    here = ("--prefix", tmp_path / "p", "--json")
    run = rebuild("nn", "--source", checkout, *here, status=status)
    assert check(run, "nn", ONE_IMAGE)["status"] == ("failed" if status else "passed")
    if not status:
        package = Install(tmp_path / "p").record.packages["nn"]
        assert (package.cures, package.skipped_cures) == ((), ("one-image-batches",))
        assert (rebuild("doctor", *here).causes, worked_on(rebuild("nn", *here))) == ([], [])


def test_a_cure_that_found_no_anchor_and_cannot_be_checked_is_said_to_be_unchecked(built, tmp_path):
    here = ("--prefix", tmp_path / "p", "--recipes", tmp_path, "--json")
    (tmp_path / "moses.toml").write_text("""amend = true
[[settings]]
cure = { name = "mine", cause = "undetermined", without = "It is wrong." }
edits = [{ file = "moses.lua", anchor = "no such text", replacement = "", why = "to mend it" }]
""")
    rebuild("moses", "--source", MINI_TORCH, *here)
    assert check(rebuild("doctor", *here), "moses", "the cure 'mine'")["status"] == "not-run"


def test_the_fault_is_found_in_an_nn_that_was_installed_by_hand(built):
    old = plain.distro()
    plain.make(old, shutil.copytree(MINI_TORCH / "extra/nn", old.parent / "later-nn"))
    here = ("--arch", "5.2", "--prefix", old, "--json")
    (finding,) = rebuild("doctor", *here, status=1).json["findings"]
    assert finding["summary"].startswith("Instance normalisation")
    assert rebuild("plan", "nn", *here).actions["nn"] != "keep"


@pytest.mark.parametrize(
    "stack", [("nngraph",), pytest.param(("torch-stack", *TARGETS), marks=pytest.mark.thorough)]
)
def test_repair_alone_mends_an_install_of_release_922899a(built, tmp_path, monkeypatch, stack):
    """Its checkout has no LuaJIT, so it has OpenResty's, as an install from the pins has."""
    checkout, prefix = copy_of_mini_torch(tmp_path), tmp_path / "torch/install"
    shutil.rmtree(checkout / LUAJIT_FOLDER)
    shutil.unpack_archive(PROJECT / "tests/releases/922899a.tar.xz", tmp_path / "code")
    monkeypatch.setenv("REBUILD_PREFIX", str(prefix))
    monkeypatch.setenv(*mirror_of_the_pins(tmp_path / "mirror").popitem())
    then = {"PYTHONPATH": tmp_path / "code"}
    rebuild(*stack, "--source", checkout, env=then)
    rebuild("add", plain.c_rock(tmp_path / "rocks", "fast"), env=then)
    rebuild("export", tmp_path / "bundle", env=then)
    rocks = Install(prefix).rocks.keys()
    assert (lua(prefix, ORDER), lua(prefix, CORNER)) == ("6 3 8 7 1 5 2 4", "90.000")

    imported = rebuild("import", tmp_path / "bundle", "--prefix", tmp_path / "other", "--json")
    for name in (("luajit", "the order of pairs"), ("nn", ONE_IMAGE)):
        assert "rebuild repair" in check(imported, *name)["detail"]
    rebuild("verify", status=1)
    found = rebuild("doctor", *stack[1:], "--json", status=1)
    assert found.causes == ["interpreter-incompatible", "package-version-skew"]

    run = rebuild("repair", *stack[1:], "--json")
    assert worked_on(run) == ["luajit", "nn", *["cunn"] * ("torch-stack" in stack)]
    assert (lua(prefix, ORDER), lua(prefix, CORNER)) == ("8 1 4 2 6 7 5 3", "-1.000")
    assert (Install(prefix).rocks.keys(), lua(prefix, "print((require 'fast'))")) == (rocks, "fast")
    assert rebuild("doctor", *stack[1:], "--json").causes == []
    rebuild("verify")


def test_the_pins_never_take_the_place_of_a_checkout_that_is_gone(built, tmp_path):
    checkout, here = copy_of_mini_torch(tmp_path), ("--prefix", tmp_path / "p")
    rebuild("paths", "--source", checkout, *here)
    moved = checkout.rename(tmp_path / "moved")
    rebuild("paths", *here)
    refusal = rebuild("paths", "--force", *here, status=2).stderr
    assert "--source" in refusal and "--upstream" in refusal and "is gone" in refusal
    for option, kind in ((("--source", moved), "folder"), (("--upstream",), "git")):
        step = rebuild("plan", "paths", "--force", *option, *here, "--json").json["steps"][-1]
        assert step["source"]["kind"] == kind
