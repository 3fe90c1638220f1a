"""From what is asked for to recipes, with real servers, repositories and archives."""

import shutil
import socket
import zipfile

import pytest

from rebuild.errors import RebuildError
from rebuild.recipe.loader import load_recipes
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.servers import Server
from rebuild.rocks.versions import Dependency
from rebuild.sources.fetcher import SourceFetcher
from rebuild.system import download
from tests.rocks.making import commit, git, offer, rock, rockspec
from tests.servers import serving
from tests.support import write

BOOK = load_recipes()


@pytest.fixture
def resolver(tmp_path):
    def make(*places):
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        servers = [Server(str(place), "5.1", scratch) for place in places]
        return Resolver(
            Catalogue(BOOK, None), Acquirer(scratch, SourceFetcher(scratch), print), servers
        )

    return make


def versions(resolver, *wanted):
    for text in wanted:
        resolver.resolve(Dependency.parse(text))
    return sorted(one.data["build"]["rockspec"][:-9] for one in resolver.new.values())


@pytest.mark.parametrize(
    ("offered", "wanted", "chosen"),
    [
        ("a 1.0-1; a 2.0-1", "a", "a-2.0-1"),
        ("a 1.0-1; a 2.0-1", "a 1.0", "a-1.0-1"),
        ("a 1.0-1; a 2.0-1 lua>=5.2", "a", "a-1.0-1"),
        ("a 1.0-1 torch>=7 luaffi lua>=5.1 nn; torch 9-1", "a", "a-1.0-1"),
        ("a 1.0-1 c b; b 1.0-1 c<2; c 1.0-1; c 2.0-1", "a", "a-1.0-1 b-1.0-1 c-1.0-1"),
        ("a 1.0-1 b; b 1.0-1 a", "a", "need each other: a -> b -> a"),
        (
            "a 1.0-1 c>1 b; b 1.0-1 c<2; c 1.0-1; c 2.0-1",
            "a",
            "a asks for c > 1 and b asks for c < 2",
        ),
        ("a 1.0-1 moses>=2; moses 2.1-1", "a", "its recipe builds 1.6.1-1"),
        ("a 1.0-1", "a 3", "the servers have 1.0-1"),
        ("a 1.0-1 absent", "a", "no rock 'absent', which a needs"),
    ],
)
def test_choices(resolver, tmp_path, offered, wanted, chosen):
    for name, version, *needs in map(str.split, offered.split(";")):
        offer(tmp_path / "server", name, version, needs=needs)
    resolving = resolver(tmp_path / "server")
    if chosen.startswith("a-"):
        assert versions(resolving, wanted) == chosen.split()
    else:
        with pytest.raises(RebuildError, match=chosen):
            versions(resolving, wanted)
        assert resolving.new == {}


def test_the_first_server_wins_and_the_second_is_asked_only_when_needed(resolver, tmp_path):
    offer(tmp_path / "first", "a", "0-0")
    offer(tmp_path / "second", "a", "2.0-1")
    assert versions(resolver(tmp_path / "first", tmp_path / "absent"), "a") == ["a-0-0"]
    assert versions(resolver(tmp_path / "first", tmp_path / "second"), "a > 1") == ["a-2.0-1"]


def test_a_manifest_too_large_for_luajit_and_a_source_rock(resolver, tmp_path):
    (server := tmp_path / "server").mkdir()
    entry = '["%d.0-1"] = {{arch = "rockspec"}, {arch = "src"}},'
    each = "".join(entry % version for version in range(1, 9))
    listing = "".join(f'["rock{n}"] = {{{each}}},\n' for n in range(4500))
    with zipfile.ZipFile(server / "manifest-5.1.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("manifest-5.1", f"modules = {{}}\nrepository = {{\n{listing}}}")
    place = rock(tmp_path, "rock77", "8.0-1", url="http://127.0.0.1:1/gone.tar.gz")
    tarball = shutil.make_archive(tmp_path / "gone", "gztar", tmp_path, place.name)
    with zipfile.ZipFile(server / "rock77-8.0-1.src.rock", "w") as packed:
        packed.write(tarball, "gone.tar.gz")
        packed.write(place / "rock77-8.0-1.rockspec", "rock77-8.0-1.rockspec")
    with serving(server) as web:
        resolving = resolver(web.url)
        assert versions(resolving, "rock77") == ["rock77-8.0-1"]
    source = resolving.new["rock77"].data["source"]
    assert source["taken_from"] == f"{web.url}/rock77-8.0-1.src.rock"
    assert open(f"{source['kept']}/rock77.lua").read() == "return '8.0-1'\n"  # noqa: SIM115


def test_a_server_that_is_silent_or_is_none(resolver, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(download, "ATTEMPTS", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(RebuildError, match=r"cannot reach the rocks server .*no answer for"),
    ):
        versions(resolver(f"http://127.0.0.1:{silent.getsockname()[1]}"), "a")
    with serving(tmp_path) as web:
        with pytest.raises(RebuildError, match="it has no manifest"):
            versions(resolver(web.url), "a")
        write(tmp_path / "manifest", "<html>Please log in</html>")
        with pytest.raises(RebuildError, match="is not a manifest"):
            versions(resolver(web.url), "a")


def test_branches_tags_and_commits(resolver, tmp_path):
    first = commit(place := rock(tmp_path, "a"))
    git(place, "tag", "-a", "-m", "one", "v1")
    write(place / "a.lua", "return 2")
    second, acquirer = commit(place), resolver().acquirer
    for ref, wanted in (("", second), ("#main", second), ("#v1", first), (f"#{first[:8]}", first)):
        assert acquirer.from_place(f"file://{place}{ref}").origin.identity == wanted
    with pytest.raises(RebuildError, match="no branch, tag or commit 'v9'"):
        acquirer.from_place(f"file://{place}#v9")
    renamed = rockspec("a", url=f'url = "git+file://{place}", branch = "master"')
    assert (
        acquirer.from_place(str(write(tmp_path / "x/a.rockspec", renamed))).origin.identity
        == second
    )


def test_a_download_must_be_the_file_that_the_rockspec_names(resolver, tmp_path):
    archive = shutil.make_archive(tmp_path / "a", "zip", rock(tmp_path, "a"))
    file = write(
        tmp_path / "x/a.rockspec", rockspec("a", url=f'url = "file://{archive}", md5 = "0"')
    )
    with pytest.raises(RebuildError, match="MD5 differs"):
        resolver().acquirer.from_place(str(file))


CMAKE = 'type = "command", build_command = "cmake ."'
MAKE = 'type = "make"'
DOTTED = 'type = "builtin", modules = {a = "./m.lua", ["a.b"] = "./s//x.lua"}'
OPENSSL = "#include <openssl/evp.h>\n"


@pytest.mark.parametrize(
    ("build", "files", "more", "expected"),
    [
        (None, {"test/x.c": "#include <TH.h>"}, "", ""),
        (None, {"a.lua": "require 'nn' pcall(require, 'image') x = torch.zeros"}, "", "~nn ~torch"),
        (None, {"a.lua": "require 'cjson' require 'unheard.of'"}, "", "~lua-cjson"),
        (None, {"a.lua": "require 'cunn'"}, "", "~cunn on-gpu"),
        (None, {"a.lua": "ffi.load('GraphicsMagickWand') ffi.load('m')"}, "", "+graphicsmagick"),
        (None, {"a.lua": "names = {'libcudnn.so.5'}"}, "", "~cudnn-bridge"),
        (None, {"a.lua": "io.popen('gcc -E ' .. h)"}, "", "runs-gcc"),
        (None, {}, "external_dependencies = {LIBZMQ = {header = 'zmq.h'}}", "+zeromq"),
        (None, {}, "external_dependencies = {X = {library = 'rare'}}", "+librare"),
        (
            CMAKE,
            {"CMakeLists.txt": "FIND_PACKAGE(Torch REQUIRED)\n#find_package(CUDA)"},
            "",
            "torch",
        ),
        (CMAKE, {"CMakeLists.txt": "find_package(Protobuf REQUIRED)"}, "", "+protobuf"),
        (CMAKE, {"CMakeLists.txt": "FIND_LIBRARY(S sox REQUIRED)"}, "", "+sox"),
        (CMAKE, {"CMakeLists.txt": "find_library(Z NAMES x fftw3 HINTS curl)"}, "", "+fftw"),
        (CMAKE, {"CMakeLists.txt": "find_package(Boost 1.5 REQUIRED)"}, "", "+boost"),
        (MAKE, {"Makefile": "L = -lm -lz `pkg-config --libs sndfile`"}, "", "+zlib +libsndfile"),
        (MAKE, {"a.cc": "#include <boost/any.hpp>"}, "", "+boost"),
        (MAKE, {"a.c": '#include "zlib.h"', "deps/zlib.h": ""}, "", ""),
        (MAKE, {"a.c": OPENSSL + "EVP_MD_CTX *c;"}, "", "+openssl"),
        (MAKE, {"a.c": OPENSSL + "EVP_MD_CTX c;"}, "", "+openssl-1.0"),
        (MAKE, {"a.c": OPENSSL + "n = sizeof(HMAC_CTX);"}, "", "+openssl-1.0"),
        (MAKE, {"a.c": OPENSSL + "#if V < 0x10100000L\nHMAC_CTX c;"}, "", "+openssl"),
        (None, {"a.lua": "n = {'libsox.so.2', 'sox.dll'} ffi.load(n[i])"}, "", "+sox"),
        (None, {"a.lua": "pcall(ffi.load, dir .. '/libfftw3.so')"}, "", "+fftw"),
        (None, {"a.lua": "format = 'png' ffi.load('m')"}, "", ""),
        (None, {"a.lua": "os.execute('ffmpeg -i ' .. file)"}, "", "+ffmpeg"),
        (None, {"a.lua": "print('ffmpeg is not needed')"}, "", ""),
        (DOTTED, {"m.lua": "require 'a.b'", "s/x.lua": "require 'nn'"}, "", "~nn"),
        (CMAKE, {"CMakeLists.txt": "FIND_PACKAGE(CUDA 7 REQUIRED)"}, "", "cuda"),
        (CMAKE, {"CMakeLists.txt": "find_package(CUDA)", "a.cu": '#include "THC.h"'}, "", "cuda?"),
        (CMAKE, {"cmake/FindCUDA.cmake": "nvcc", "CMakeLists.txt": ""}, "", ""),
        (
            MAKE,
            {"Makefile": "a:\n\tnvcc -lcufft", "a.cu": "#include <THC/THC.h>"},
            "",
            "torch cutorch cuda cufft",
        ),
    ],
)
def test_what_the_source_shows(resolver, tmp_path, build, files, more, expected):
    offer(tmp_path / "server", "a", files=files, build=build, more=more)
    offer(tmp_path / "server", "lua-cjson")
    versions(resolving := resolver(tmp_path / "server"), "a")
    recipe = load_recipes(derived=resolving.new).recipes["a"]
    optional = recipe.gpu and recipe.gpu.optional
    found = [*(() if optional else recipe.depends), *(f"~{name}" for name in recipe.lua_depends)]
    found += [f"+{library.name}" for library in recipe.libraries]
    found += ["cuda?" if optional else "cuda", *recipe.gpu.libraries] if recipe.gpu else []
    found += ["on-gpu"] * recipe.load.needs_gpu + ["runs-gcc"] * recipe.build.compiler_at_run_time
    assert " ".join(found) == expected


def test_a_library_whose_path_cmake_gives_to_the_lua_is_not_opened_by_name(resolver, tmp_path):
    files = {"CMakeLists.txt": "find_package(HDF5 REQUIRED)", "a.lua": "ffi.load(paths['libhdf5'])"}
    offer(tmp_path / "server", "a", files=files, build=CMAKE)
    versions(resolving := resolver(tmp_path / "server"), "a")
    (library,) = load_recipes(derived=resolving.new).recipes["a"].libraries
    assert (library.name, library.opened) == ("hdf5", False)


@pytest.mark.parametrize("name", ["mine", "moses"])
def test_a_source_that_a_recipe_of_the_users_would_undo_is_refused(resolver, tmp_path, name):
    recipe = write(tmp_path / f"recipes/{name}.toml", '[source]\npath = "elsewhere"')
    resolving = resolver()
    resolving.catalogue = Catalogue(load_recipes([recipe.parent]), None)
    resolving.given[name] = resolving.acquirer.from_place(str(rock(tmp_path, name)))
    with pytest.raises(RebuildError, match=f"is set by your recipe {recipe}"):
        resolving.resolve(Dependency(name))
