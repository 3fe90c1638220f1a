"""When a module is the project's, when a rock may be guessed for it, and when a rock hides it."""

import pytest

from rebuild.commands.add import parse_rock_argument
from rebuild.errors import RebuildError
from rebuild.install.tree import Install
from rebuild.project.fates import unless_hidden
from rebuild.recipe.loader import load_recipes
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.servers import Server
from rebuild.rocks.versions import Dependency
from rebuild.sources.fetcher import SourceFetcher
from rebuild.system.mirror import Contents, Mirror
from tests.rocks.making import modules_of, offer, rockspec
from tests.servers import serving
from tests.support import write

BOOK = load_recipes()
UTIL = "require 'util'"
AHEAD = "package.path = 'lib/?.lua;' .. package.path\n"
BEHIND = "package.path = package.path .. ';lib/?.lua'\n"
LUA, LIBRARY = "share/lua/5.1/", "lib/lua/5.1/"


def resolver(folder, installed=(), places=None):
    for name in ("first", "second", "scratch"):
        (folder / name).mkdir(exist_ok=True)
    for name in installed:
        write(folder / "install" / name, "")
    scratch = folder / "scratch"
    servers = [
        Server(str(p), "5.1", scratch) for p in places or (folder / "first", folder / "second")
    ]
    catalogue = Catalogue(BOOK, Install(folder / "install") if installed else None)
    return Resolver(catalogue, Acquirer(scratch, SourceFetcher(scratch), print), servers)


def modules(folder, files, resolving):
    for name, text in files.items():
        write(folder / "project" / name, text)
    return {module.name: module for module in modules_of(folder / "project", resolving)}


def taken_from(resolving, name):
    return resolving.new[name].data["source"]["taken_from"]


@pytest.mark.parametrize(
    ("files", "name", "status"),
    [
        ({"src/main.lua": UTIL, "src/util.lua": ""}, "util", "own"),
        ({"main.lua": BEHIND + UTIL, "lib/util.lua": ""}, "util", "own"),
        ({"main.lua": UTIL, "far/away/util/init.lua": ""}, "util", "own"),
        ({"a/util.lua": UTIL, "b/util.lua": "", "c/util.lua": UTIL}, "util", "own"),
        ({"main.lua": "require 'libutil'", "util.cpp": ""}, "libutil", "own"),
        ({"main.lua": "require 'util.gone'", "util/here.lua": ""}, "util.gone", "unknown"),
        ({"src/main.lua": "require 'socket'", "src/socket.lua": ""}, "socket", "own"),
        ({"main.lua": BEHIND + "require 'socket'", "lib/socket.lua": ""}, "socket", "own"),
        ({"main.lua": "require 'image'", "image.lua": ""}, "image", "missing"),
    ],
)
def test_no_rock_is_fetched_for_a_name_that_the_project_has(tmp_path, files, name, status):
    offer(tmp_path / "first", "util", build='type = "make"')
    offer(tmp_path / "first", "luasocket")
    found = modules(tmp_path, files, resolving := resolver(tmp_path))
    assert (found[name].status, resolving.new) == (status, {})


def test_a_file_off_the_path_is_named_along_with_the_rock(tmp_path):
    offer(tmp_path / "first", "util")
    found = modules(tmp_path, {"main.lua": UTIL, "far/util.lua": ""}, resolver(tmp_path))["util"]
    assert "far/util.lua" in found.hint and "rebuild add util" in found.hint and not found.problem


def test_a_guess_is_put_to_the_first_server_alone(tmp_path):
    for name in ("config", "md5", "listed", "brought", "unlisted"):
        offer(tmp_path / "second", name)
    offer(tmp_path / "first", "too_new", needs=["lua >= 5.3"])
    offer(tmp_path / "second", "too_new")
    offer(tmp_path / "first", "zoo", needs=["brought"], files={"zoo.lua": "require 'unlisted'"})
    names = ("config", "md5", "listed", "brought", "too_new", "zoo")
    files = {"main.lua": " ".join(f"require '{name}'" for name in names)}
    files["mine-1.0-1.rockspec"] = rockspec("mine", needs=["listed"])
    found = modules(tmp_path, files, resolving := resolver(tmp_path))
    assert sorted(resolving.new) == ["brought", "listed", "md5", "zoo"]
    assert [name for name in names if found[name].problem] == ["config", "too_new"]
    assert "rebuild add config" in found["config"].hint


def test_a_mirror_answers_a_guess_only_with_what_it_has_from_the_first_server(tmp_path):
    mirror = Mirror(tmp_path / "kit", Contents(modules={"noted": "noted"}))
    for server, name in (("other", "noted"), ("first", "kept"), ("second", "config")):
        file = f"{name}-1.0-1.rockspec"
        mirror.keep(f"https://{server}.example/{file}", offer(mirror.rocks, name) / file)
    offer(tmp_path / "second", "local")
    plain = resolver(tmp_path, places=[mirror.rocks, tmp_path / "second"])
    acquirer = Acquirer(tmp_path, SourceFetcher(tmp_path, mirror), print)
    resolving = Resolver(plain.catalogue, acquirer, plain.servers, "https://first.example/")
    code = "require 'noted' require 'kept' require 'config' require 'local'"
    modules(tmp_path, {"main.lua": code}, resolving)
    assert sorted(resolving.new) == ["kept", "noted"]


@pytest.mark.parametrize(
    ("files", "installed", "way_out"),
    [
        ({"main.lua": UTIL, "util.lua": ""}, f"{LUA}util.lua", "path = './?.lua;' .."),
        ({"s/main.lua": UTIL, "s/util/init.lua": ""}, f"{LUA}util.lua", "'./?/init.lua;'"),
        ({"main.lua": BEHIND + UTIL, "lib/util.lua": ""}, f"{LUA}util/init.lua", "'lib/?.lua;'"),
        ({"main.lua": "require 'libcv'", "cv.cpp": ""}, f"{LIBRARY}libcv.so", "cpath = './?.so;'"),
        ({"main.lua": UTIL, "util.so": ""}, f"{LUA}util.lua", "Rename the file."),
        ({"main.lua": UTIL, "util.lua": ""}, f"{LIBRARY}util.so", ""),
        ({"main.lua": "require 'util.a'", "util/a.lua": ""}, f"{LUA}util/init.lua", ""),
        ({"main.lua": AHEAD + UTIL, "lib/util.lua": ""}, f"{LUA}util.lua", ""),
        (
            {"main.lua": f"dofile 'a.lua' {UTIL}", "a.lua": AHEAD, "lib/util.lua": ""},
            f"{LUA}util.lua",
            "",
        ),
        (
            {"main.lua": UTIL, "util.lua": "", "util-1.0-1.rockspec": rockspec("util")},
            f"{LUA}util.lua",
            "",
        ),
    ],
)
def test_what_the_install_hides(tmp_path, files, installed, way_out):
    resolving = resolver(tmp_path, [installed])
    (module,) = modules(tmp_path, files, resolving).values()
    module = unless_hidden(module, resolving.catalogue, {})
    assert module.status == "own" and way_out in module.hint
    assert ("hides the project's" in module.problem) == bool(way_out)


@pytest.mark.parametrize(
    ("files", "own_needs", "kept"),
    [
        ({}, [], False),
        ({"a.lua": "local util = {} util.x = 1", "test/t.lua": UTIL}, [], False),
        ({}, ["util"], True),
        ({}, None, True),
        ({"a.lua": "pcall(require, 'util')"}, [], True),
        ({"inner.lua": "function f() require 'helpers.x' end"}, [], True),
    ],
)
def test_a_stale_dependency_is_left_out(tmp_path, files, own_needs, kept):
    offer(tmp_path / "first", "util", build='modules = {helpers = "util.lua"}')
    own = offer(tmp_path / "first", "a", needs=["util"], files=files) / "a-1.0-1.rockspec"
    own.unlink()
    if own_needs is not None:
        write(own.with_name("a-0-0.rockspec"), rockspec("a", "0-0", own_needs))
    (resolving := resolver(tmp_path)).resolve(Dependency("a"))
    assert ("util" in resolving.new) == kept


@pytest.mark.parametrize(
    ("build", "file"),
    [
        ('modules = {["a.b"] = "b.lua"}', "b.lua"),
        ('type = "none", install = {bin = {"bin/tool"}}', "bin/tool"),
        ('type = "make"', "src/b.lua"),
    ],
)
def test_a_rock_with_no_plain_module_is_followed(tmp_path, build, file):
    offer(tmp_path / "first", "util")
    files = {file: f"#!/usr/bin/env th\n{UTIL}", "test.lua": "require 'cunn'"}
    (offer(tmp_path / "first", "a", build=build, files=files) / "a.lua").unlink()
    (resolving := resolver(tmp_path)).resolve(Dependency("a"))
    assert resolving.new["a"].data["lua_depends"] == ["util"]


@pytest.mark.parametrize(
    ("needs", "expected"),
    [
        (["alice/dep"], "alice-sources"),
        (["dep", "alice/dep"], "alice-sources"),
        (["alice/dep", "dep"], "alice-sources"),
        (["dep"], "first-sources"),
        (["carol/dep"], "no rock 'carol/dep', which a needs"),
        (["alice/dep", "bob/dep"], "a asks for alice/dep and a asks for bob/dep"),
    ],
)
def test_a_users_rock(tmp_path, needs, expected):
    for server in ("first", "second/manifests/alice", "second/manifests/bob"):
        offer(tmp_path / server, "dep")
    offer(tmp_path / "first", "a", needs=needs)
    resolving = resolver(tmp_path)
    if expected.endswith("-sources"):
        resolving.resolve(Dependency("a"))
        assert expected in taken_from(resolving, "dep")
    else:
        with pytest.raises(RebuildError, match=expected):
            resolving.resolve(Dependency("a"))


def test_a_users_rock_as_typed_from_a_web_server(tmp_path, monkeypatch):
    listing = 'repository = {dep = {["1.0-1"] = {{arch = "rockspec"}}}}'
    for server in ("web/first", "web/second", "web/second/manifests/alice"):
        offer(tmp_path / server, "dep")
        write(tmp_path / server / "manifest", listing)
    monkeypatch.chdir(tmp_path)
    with serving(tmp_path / "web") as web:
        resolving = resolver(tmp_path, places=[f"{web.url}/first", f"{web.url}/second"])
        resolving.resolve(parse_rock_argument("Alice/dep@1.0", resolving))
    assert "alice-sources" in taken_from(resolving, "dep")
    with pytest.raises(RebuildError, match="there is no folder or rockspec web/dep"):
        parse_rock_argument("web/dep", resolving)
