"""The stack accepts what earlier releases of Torch7 accepted."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.install.tree import Install
from rebuild.recipe.loader import load_recipes
from rebuild.verify.lua import run_lua
from rebuild.verify.lua_checks import lua_checks, run_on_cpu
from tests.integration import plain
from tests.integration.rig import copy_of_mini_torch, mirror_of_the_pins, worked_on
from tests.support import MINI_TORCH, PROJECT, Run, lua, rebuild, write

PROOFS = {
    "torch": ("a class that is defined again", "init.lua", "already assigned a parent class"),
    "nngraph": ("a node that reaches no output", "gmodule.lua", "does not connect to gmodule"),
    "image": ("image.display without Qt", "init.lua", "module 'qt' not found"),
}
BOOK = load_recipes()
SHOW = "require 'image'; a, b = torch.Tensor{{0, 1}}, torch.Tensor{{0, 1, 2}}\n"


@pytest.fixture(scope="module")
def stack(real_tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    options = ("--source", MINI_TORCH, "--prefix", folder / "install", "--fetch-toolchain")
    return rebuild(*PROOFS, *options, "--json", env=real_tools | {"HOME": folder}, cwd=folder)


@pytest.fixture
def script(stack, tmp_path):
    """Runs Lua that must end well, with the test's folder for its pictures."""

    def run(code, folder=tmp_path):
        command = [f"{stack.json['prefix']}/bin/luajit", write(tmp_path / "s.lua", code).name]
        env = {"TMPDIR": str(folder), "PATH": "/usr/bin:/bin"}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stderr
        return Run(0, done.stdout.strip(), done.stderr)

    return run


def statuses(run):
    found = {(c["package"], c["name"]): c["status"] for c in run.json["checks"]}
    return {package: found.get((package, name)) for package, (name, *_) in PROOFS.items()}


def pictures(folder):
    """Each file with its width."""
    return {file.name: file.read_bytes()[19] for file in folder.glob("image-display.*/*")}


def test_a_build_proves_each_edit(stack):
    assert statuses(stack) == dict.fromkeys(PROOFS, "passed")


@pytest.mark.parametrize("package", PROOFS)
def test_without_its_edit_a_check_fails(stack, tmp_path, package):
    name, file, error = PROOFS[package]
    recipe = BOOK.recipes[package]
    write(tmp_path / package / file, (MINI_TORCH / recipe.source.folder / file).read_text())
    (code,) = (check.lua for check in recipe.checks if check.name == name)
    unedited = f"package.path = '{tmp_path}/?.lua;{tmp_path}/?/init.lua;' .. package.path\n"
    outcome = run_lua(Install(Path(stack.json["prefix"]).resolve()), unedited + code, {})
    assert outcome.status == "failed" and error in outcome.detail


def test_no_edit_draws_numbers_loads_nn_or_adds_globals(script):
    run = script(f"""setmetatable(_G, {{__newindex = function(_, name, value)
   local source = debug.getinfo(2, 'S').short_src
   if source:match('/torch/init') or source:match('gmodule') or source:match('/image/') then
      io.write(name, ' ')
   end
   rawset(_G, name, value)
end}})
{SHOW}
local function draw() return torch.rand(1)[1] + math.random() end
local function seed() torch.manualSeed(1); math.randomseed(1) end
seed(); local first = draw(); seed()
torch.class('torch.Mine', 'torch.Tester'); torch.class('torch.Mine', 'torch.Tester')
image.display(a)
assert(not package.loaded.nn)
require 'nngraph'
local input = nn.Identity()(); nn.Tanh()(input); nn.gModule({{input}}, {{input}})
assert(draw() == first)""")
    assert run.stdout == "image"


def test_a_script_may_have_a_global_called_debug(script, tmp_path):
    script(f"{SHOW} debug = true torch.class('torch.Mine', 'torch.Tester'); image.display(a)")
    assert pictures(tmp_path) == {"01-image-display.png": 2}


def test_a_machine_without_libpng_gets_a_warning_with_the_reason(stack):
    install = Install(Path(stack.json["prefix"]).resolve())
    (check,) = (c for c in lua_checks(install, BOOK, ["image"]) if c.name == PROOFS["image"][0])
    absent = "package.preload.libpng = function() error('libpng16.so.16: cannot open') end "
    (result,) = run_on_cpu(install, [replace(check, code=absent + check.code)])
    assert result.status == "warning" and "libpng16.so.16: cannot open" in result.detail


def test_a_file_that_is_run_again_says_so_once_and_clones_get_its_class(script, tmp_path):
    write(tmp_path / "layer.lua", "torch.class('nn.Tanh', 'nn.Module').mine = true")
    run = script("""require 'nn'
local earlier = nn.Tanh()
for _ = 1, 3 do dofile('layer.lua') end
print(earlier.mine, torch.type(earlier), earlier:clone().mine, nn.Tanh().mine)""")
    assert run.stdout.split() == ["nil", "nn.Tanh", "true", "true"]
    (line,) = run.stderr.splitlines()
    assert "nn.Tanh is defined again at layer.lua:1" in line


@pytest.mark.parametrize(
    ("arguments", "accepted"),
    [
        ("'nn.Tanh'", True),
        ("'torch.Tester', 'nn.Module'", True),
        ("'nn.Module'", False),
        ("'nn.Tanh', 'nn.Tanh'", False),
        ("'nn.Tanh', 'nn.Absent'", False),
        ("'torch.DoubleTensor', 'nn.Module'", False),
    ],
)
def test_a_definition_that_is_refused_leaves_the_earlier_class(script, arguments, accepted):
    run = script(f"""require 'nn'
local earlier = torch.getmetatable(({arguments.split(",")[0]}))
print(pcall(torch.class, {arguments}), torch.getmetatable({arguments.split(",")[0]}) ~= earlier)""")
    assert run.stdout.split() == [str(accepted).lower()] * 2
    assert bool(run.stderr) == accepted


def test_an_ignored_node_is_named_once_and_is_no_part_of_the_graph(script):
    run = script("""require 'nngraph'
for _ = 1, 3 do
   local input = nn.Identity()()
   nn.Linear(2, 2)(input)
   local output = nn.Tanh()(input)
   nn.gModule({input}, {output})
   for successor in pairs(input.data.reverseMap) do assert(successor == output) end
end""")
    (line,) = run.stderr.splitlines()
    assert "[s.lua]:4_ reaches no output" in line


def test_explain_finds_no_fault_in_the_notices(script, tmp_path):
    run = script(f"""{SHOW} require 'nngraph'; image.display(a)
local input = nn.Identity()(); nn.Tanh()(input); nn.gModule({{input}}, {{input}})
torch.class('nn.Tanh', 'nn.Module')""")
    assert len(run.stderr.splitlines()) == 3
    assert rebuild("explain", write(tmp_path / "log", run.stderr), "--json").causes == []


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("for _ = 1, 50 do image.display(a) end", {"01-image-display.png": 2}),
        ("image.display({b, b}, 2, 0, 1, 'a list')", {"01-a-list.png": 3}),
        (
            "image.display(a)\nimage.display(b)",
            {"01-image-display.png": 2, "02-image-display.png": 3},
        ),
        (
            "for i = 1, 50 do w = image.display{image = i < 50 and a or b, win = w, "
            "legend = 'epoch ' .. i} end",
            {"01-epoch.png": 3},
        ),
        (
            "w = {} for _ = 1, 5 do for i, x in ipairs{a, b} do "
            "w[i] = image.display{image = x, win = w[i], legend = 'x'} end end",
            {"01-x.png": 2, "02-x.png": 3},
        ),
        (
            "for _, x in ipairs{a, b} do assert(image.display{image = x, win = 7} == 7) end",
            {"01-image-display.png": 3},
        ),
        (
            "w = image.display{image = a, legend = 1}; w.painter:setcolor('red'); "
            "w.window.windowTitle = 'x'; image.display{image = b, win = w.painter}; "
            "w.window:close(); assert(not pcall(w.image, w))",
            {"01.png": 3},
        ),
        (r"image.display{image = a, legend = '../$(x)\0\n\255 %s'}", {"01-x-s.png": 2}),
        ("image.display{image = a, legend = ('x'):rep(999)}", {f"01-{'x' * 57}.png": 2}),
    ],
)
def test_each_window_is_one_file(script, tmp_path, code, files):
    (line,) = script(SHOW + code).stderr.splitlines()
    assert pictures(tmp_path) == files
    folder = Path(line.split()[-1])
    assert (folder.parent, folder.stat().st_mode & 0o777) == (tmp_path, 0o700)


def test_ever_new_legends_neither_fill_the_disk_nor_displace_a_window(script, tmp_path):
    script(f"""{SHOW} for i = 1, 200 do
   w = image.display{{image = b, win = w, legend = 'kept'}}
   image.display{{image = a, legend = 'step' .. i}}
end""")
    found = pictures(tmp_path)
    assert (len(found), found["01-kept.png"]) == (32, 3)
    assert any(name.endswith("-step200.png") for name in found)


def test_each_run_has_a_folder_of_its_own_and_gets_another_if_that_goes(script, tmp_path):
    script(f"{SHOW} image.display(a)")
    script(f"""{SHOW} w = image.display(a)
os.remove(w.file); assert(os.remove(w.file:match('.*/')))
image.display{{image = b, win = w}}""")
    widths = [file.read_bytes()[19] for file in tmp_path.glob("image-display.*/*")]
    assert sorted(widths) == [2, 3]


def test_a_script_goes_on_if_its_pictures_cannot_be_written(script, tmp_path):
    code = f"{SHOW} for _ = 1, 3 do w = image.display{{image = a, win = w}} end w:close()"
    (line,) = script(code, tmp_path / "absent").stderr.splitlines()
    assert "no more pictures; TMPDIR" in line and "absent" in line


def test_with_qt_no_file_is_written(script, tmp_path):
    run = script(f"package.preload.qt = function() end {SHOW} print(image.display(a))")
    assert (run.stdout, run.stderr, pictures(tmp_path)) == ("a window of Qt", "", {})


@pytest.mark.thorough
def test_a_checkout_of_2015_gets_graphs_with_apply_and_moses_by_name(stack, tmp_path):
    checkout, here = copy_of_mini_torch(tmp_path), ("--prefix", tmp_path / "p", "--json")
    for name in ("graph", "nngraph", "moses"):
        shutil.rmtree(checkout / "extra" / name)
    for file, old, new in (
        ("Module.lua", "function Module:apply(", "local function unused("),
        ("layers.lua", "require 'moses'", "{map = function(t, f) return {f(), f()} end}"),
    ):
        path = checkout / "extra/nn" / file
        path.write_text(path.read_text().replace(old, new))
    env = mirror_of_the_pins(tmp_path / "mirror")
    run = rebuild("nngraph", "--source", checkout, *here, env=env)
    assert lua(tmp_path / "p", "require 'nngraph'; print(nn.Module.apply)") == "nil"
    assert [c["status"] for c in run.json["checks"] if c["name"] == "apply on a graph"] == [
        "passed"
    ]
    assert "moses" not in run.actions
    assert worked_on(rebuild("moses", *here, env=env)) == ["moses"]


@pytest.mark.thorough
@pytest.mark.parametrize("command", [("torch-cpu",), ("project", "train.lua")])
def test_an_install_of_release_922899a_gets_the_edits_by_a_build(stack, tmp_path, command):
    here = ("--prefix", tmp_path / "p", "--json")
    shutil.unpack_archive(PROJECT / "tests/releases/922899a.tar.xz", tmp_path / "code")
    then = {"PYTHONPATH": tmp_path / "code"}
    rebuild(*PROOFS, "--source", MINI_TORCH, "--fetch-toolchain", *here, env=then, cwd=tmp_path)
    rebuild("repair", *here)
    assert statuses(rebuild("verify", *here)) == dict.fromkeys(PROOFS, "not-run")
    write(tmp_path / "train.lua", "require 'nngraph'; require 'image'")
    rebuild(*command, *here, cwd=tmp_path)
    assert statuses(rebuild("verify", *here)) == dict.fromkeys(PROOFS, "passed")


@pytest.mark.thorough
def test_the_advice_of_explain_mends_an_install_that_was_made_by_hand(built):
    here = ("--prefix", plain.distro(), "--fetch-toolchain", "--json")
    for package in PROOFS:
        assert statuses(rebuild(package, "--force", *here))[package] == "passed"
