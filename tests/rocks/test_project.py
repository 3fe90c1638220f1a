"""Which of a project's modules are its own, and which rock gives each of the others."""

import pytest

from rebuild.recipe.loader import load_recipes
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.servers import Server
from rebuild.sources.fetcher import SourceFetcher
from tests.rocks.making import modules_of, offer, rockspec
from tests.support import write

BOOK = load_recipes()
OWN = rockspec("mine", needs=["nn"], build='modules = {["mine.Layer"] = "Layer.lua"}')
DEEP = rockspec("coco", build='modules = {coco = "LuaAPI/coco.lua"}')


@pytest.mark.parametrize(
    ("files", "expected", "derived"),
    [
        ({"a.lua": "if cl then require 'clnn' end"}, "clnn=clnn?", ""),
        ({"a.lua": "require 'rnn'", "models/rnn.lua": "require 'rnn'"}, "rnn=rnn", "rnn"),
        ({"a.lua": "require 'utils'", "lib/utils.lua": ""}, "utils=own", ""),
        ({"a.lua": "require 'rnn'", "rnn.lua": ""}, "rnn=own", ""),
        ({"a.lua": "require 'lua-utf8'"}, "lua-utf8=luautf8", "luautf8"),
        ({"a.lua": "local f = 'b.lua' paths.dofile(f)", "b.lua": "require 'nn'"}, "nn=nn", ""),
        (
            {"a.lua": "require 'nn' dofile 'init.lua'", "init.lua": "require 'mine.Layer'"}
            | {"mine-1.0-1.rockspec": OWN},
            "mine.Layer=own nn=nn",
            "",
        ),
        ({"a.lua": "require 'mine.Layer'", "mine-1.0-1.rockspec": OWN}, "mine.Layer=mine", "mine"),
        (
            {"a.lua": "require 'coco'", "coco/LuaAPI/rocks/coco-1.0-1.rockspec": DEEP}
            | {"coco/LuaAPI/coco.lua": "require 'rnn'"},
            "coco=coco rnn=rnn",
            "coco rnn",
        ),
    ],
)
def test_the_modules_of_a_script(tmp_path, files, expected, derived):
    for name, text in files.items():
        write(tmp_path / "project" / name, text)
    offer(tmp_path / "torch", "rnn")
    offer(tmp_path / "all", "utils")
    offer(tmp_path / "all", "luautf8", build='modules = {["lua-utf8"] = "luautf8.lua"}')
    servers = [Server(str(tmp_path / name), "5.1", tmp_path) for name in ("torch", "all")]
    resolver = Resolver(
        Catalogue(BOOK, None), Acquirer(tmp_path, SourceFetcher(tmp_path), print), servers
    )
    modules = modules_of(tmp_path / "project/a.lua", resolver)
    assert " ".join(f"{m.name}={m.rock or m.status}{'?' * m.optional}" for m in modules) == expected
    assert " ".join(sorted(resolver.new)) == derived
    if "coco" in resolver.new:
        assert resolver.new["coco"].data["source"]["kept"] == str(tmp_path / "project/coco")
        assert resolver.new["coco"].data["lua_depends"] == ["rnn"]
