import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.project.tree import ProjectTree
from rebuild.rocks.lua_source import read_lua
from tests.support import write


def modules(code):
    loads = read_lua(code.encode()).loads
    return " ".join(f"{load.name}:{load.need.name.lower()}" for load in loads)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("require 'a' require\"b\" require[[c]] require([==[d]==])", "a b c d"),
        ("local x = require(\n'a.b' -- why\n).field", "a.b"),
        ("-- require 'a'\n--[==[ ]] require 'b'\n]==] require 'c'", "c"),
        ("s = 'require \"a\"' t = [[require 'b']] u = \"\\\" require 'c'\"", ""),
        ("s = '--' require 'a' t = '[[' require 'b'", "a b"),
        ("#!/usr/bin/env th 'x\nrequire 'a'", "a"),
        ("\ufeffrequire 'a'\r\n--x\rrequire 'b'", "a b"),
        ("opt.require 'a' obj:require('b') required 'c' f(require, 'd') require(name)", ""),
        ("pcall(require, 'a') require 'b'", "a:optional b"),
        ("ok = pcall(function() local x = require('a') end) require 'b'", "a:optional b"),
        ("xpcall(function() require 'a' end, print) xlua.require('b')", "a:optional b:optional"),
        ("if gpu then require 'a' else require 'b' end require 'c'", "a:sometimes b:sometimes c"),
        ("for i = 1, 2 do repeat until x end require 'a'", "a"),
        (
            "Threads(2, function() require 'a' end) x = gpu and require 'b'",
            "a:likely b:sometimes",
        ),
        ("dofile 'a.lua' paths.dofile('b.lua') dofile(here .. '/c.lua')", "a.lua b.lua /c.lua"),
        ("torch.include('rock', 'A.lua') print('B.lua')", "A.lua"),
        ("require('models/' .. name)", "models/:sometimes"),
        ("_G.require 'a' paths.require('b') pcall(_G.require, 'c')", "a b c:optional"),
        ("dofile 'a.th' dofile('B.LUA')", "a.th B.LUA"),
        ("assert(pcall(require, 'a')) assert(pcall(require, 'b'), 'why')", "a b"),
        ("assert(pcall(require, 'a') or pcall(require, 'b'))", "a:optional b:optional"),
        ("xrequire('a', true) xlua.require('b', false)", "a b:optional"),
        ("local ok, a = pcall(require, 'a') assert(ok, 'get a')", "a"),
        ("ok = pcall(require, 'a') if not ok then print 'no' os.exit(1) end", "a"),
        ("if not pcall(require, 'a') then error 'no' end", "a"),
        ("ok = pcall(require, 'a') if not ok then print 'no' end error 'x'", "a:optional"),
        ("ok = pcall(require, 'a') if not ok then if x then error() end end", "a:optional"),
        ("do require 'a' end for _ in x do require 'b' end", "a b:likely"),
        ("if require 'a' then elseif require 'b' then end", "a b:sometimes"),
        ("local function main() require 'a' end main()", "a"),
        ("function M.a() require 'a' end b = function() M.a() end b()", "a"),
        ("function M.init() require 'a' end other.init()", "a:likely"),
        ("function on_gpu() require 'a' end if gpu then on_gpu() end", "a:sometimes"),
        ("function f() require 'a' f() end function g() f() g() end", "a:likely"),
        ("function f() if cpu then return end require 'a' end f() require 'b'", "a:sometimes b"),
        ("if opt.gpu < 0 then return end require 'a'", "a:sometimes"),
        ("if M then return M end require 'a'", "a"),
        ("if M then return M else require 'a' end", "a"),
        ("function f() require 'a' end pcall(f)", "a:optional"),
        ("function f() require 'a' end ok = pcall(f) if not ok then error 'x' end", "a"),
    ],
)
def test_what_a_file_loads(code, expected):
    assert modules(code).replace(":always", "") == expected


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("x = 1\r\nrequire(opt.framework)", [2]),
        ("for _, m in ipairs{'a'} do\n--[[\n]] require(m)\nend", [3]),
        ("require('nets.' .. kind)\ndofile(config)", [1, 2]),
        ("paths.dofile(kind .. '-gen.lua')\ndofile(here .. 'b.lua')", [1]),
        ("require(gpu and 'a' or 'b')", [1]),
        ("function require(name) end local old = require obj:include(x)", []),
        ("f = 'b.lua' dofile(f)", []),
    ],
)
def test_the_lines_that_compute_a_name(code, lines):
    assert list(read_lua(code.encode()).computed) == lines


WORDS = "require dofile pcall function if not then else end return do for ok assert f x:cuda"
WORDS = [
    *WORDS.split(),
    *["(", ")", ",", ".", "=", "..", "'", '"', "[[", "]]", "--", "\\", "'a'", "'a.lua'", "#!"],
    "\n",
]


@given(st.lists(st.sampled_from(WORDS), max_size=40).map(" ".join))
def test_any_text_can_be_read(text):
    assert all(load.name for load in read_lua(text.encode()).loads)


PROJECT = {
    "train.lua": "require 'util.data' require 'image' dofile 'opts.lua' require('nets.' .. kind)",
    "opts.lua": "require 'xlua' pcall(require, 'extras')",
    "extras.lua": "require 'display'",
    "util/data.lua": "require 'hdf5' paths.dofile('donkey.lua') require 'helper' require 'libfast'",
    "util/donkey.lua": "require 'threads' require 'util.data'",
    "util/image.lua": "require 'image'",
    "lib/helper.lua": "",
    "src/fast.cu": "",
    "nets/small.lua": "require 'cudnn'",
    "webcam.lua": "require 'qt'",
    ".git/hook.lua": "require 'hidden'",
    "torch/install/lib/luarocks/x": "",
    "torch/install/share/x.lua": "require 'installed'",
}


@pytest.fixture
def tree(tmp_path):
    for name, text in PROJECT.items():
        write(tmp_path / name, text)
    return ProjectTree(tmp_path, is_elsewhere=lambda module: module == "image")


def test_a_projects_own_files_are_followed(tree):
    uses = tree.trace(tree.scripts()).uses
    assert {name for name, use in uses.items() if use.own} == {
        *("util.data", "extras", "helper", "libfast")
    }
    assert {name: use.need.name for name, use in uses.items() if not use.own} == {
        **dict.fromkeys(("image", "xlua", "hdf5", "threads", "qt"), "ALWAYS"),
        "cudnn": "SOMETIMES",
        "display": "OPTIONAL",
    }
    assert uses["image"].sites.keys() == {"train.lua", "util/image.lua"}


def test_one_script_leaves_the_others_out(tree):
    assert tree.trace(tree.scripts()).uses.keys() - tree.trace(["train.lua"]).uses.keys() == {"qt"}


@pytest.mark.parametrize(
    ("assigned", "expected"),
    [
        ("package.path .. ';lib/?.lua' print 'x/?.lua'", "lib/?.lua"),
        ("'a/?.lua;' .. package.path .. ';../b/?.lua'", "ahead:a/?.lua ../b/?.lua"),
        ("paths.concat(here, 'lib', '?.lua') .. ';' .. package.path", "ahead:lib/?.lua"),
        (
            "debug.getinfo(1, 'S').source:match('@?(.*/)') .. '?.lua;' .. package.path",
            "ahead:?.lua",
        ),
        ("string.format('%s;%s/lib/?.lua', package.path, here)", "./lib/?.lua"),
        ("saved\nx = '?.lua'", ""),
    ],
)
def test_the_paths_that_a_file_adds(assigned, expected):
    paths = read_lua(f"package.path = {assigned}".encode()).paths
    assert " ".join("ahead:" * path.ahead + path.template for path in paths) == expected
