import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.rocks.lua_source import read_lua
from rebuild.rocks.requires import LuaTree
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
            "a:sometimes b:sometimes",
        ),
        ("dofile 'a.lua' paths.dofile('b.lua') dofile(here .. '/c.lua')", "a.lua b.lua /c.lua"),
        ("torch.include('rock', 'A.lua') print('B.lua')", "A.lua"),
        ("require('models/' .. name)", "models/:sometimes"),
    ],
)
def test_what_a_file_loads(code, expected):
    assert modules(code).replace(":always", "") == expected


@given(st.text(alphabet="require dofile()[]=-'\"\\.,\nend", max_size=80))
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
    return LuaTree(tmp_path, is_elsewhere=lambda module: module == "image")


def test_a_projects_own_files_are_followed(tree):
    uses = tree.follow_all()
    assert {name for name, use in uses.items() if use.own} == {
        *("util.data", "extras", "helper", "libfast")
    }
    assert {name: use.need.name for name, use in uses.items() if not use.own} == {
        **dict.fromkeys(("image", "xlua", "hdf5", "threads", "qt"), "ALWAYS"),
        "cudnn": "SOMETIMES",
        "display": "OPTIONAL",
    }
    assert uses["image"].files == {"train.lua", "util/image.lua"}


def test_one_script_leaves_the_others_out(tree):
    assert tree.follow_all().keys() - tree.follow(["train.lua"])[0].keys() == {"qt"}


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
