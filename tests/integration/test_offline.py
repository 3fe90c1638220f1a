"""`fetch` here, and then builds in a network namespace that has no network."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest

from tests.integration.cluster.daemons import require
from tests.integration.rig import cache_with_luajit, luajit_from_here
from tests.programs import needs, needs_namespaces
from tests.servers import serving
from tests.support import COMMAND, MINI_TORCH, PROJECT, Run, lua, rebuild, write

ROCKSPEC = """package = "{name}"
version = "1.0-1"
source = {{ url = "{url}" }}
dependencies = {{ {needs} }}
build = {{ type = "builtin", modules = {{ {module} = "main.lua" }} }}
"""
PINNED = """source = {{ git = "{url}", commit = "{commit}" }}
build.compiles = false
[[libraries]]
name = "lmdb"
header = "lmdb.h"
link = ["lmdb"]
conda = ["lmdb"]
"""
DEPLOY = """
import pathlib, subprocess, sys
from tests.integration.cluster.daemons import SshNodes
from tests.support import COMMAND
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with SshNodes(pathlib.Path(sys.argv[1]), {"a1": [("GeForce GTX 1080", "6.1")]}) as nodes:
    prefix = nodes.private / "torch"
    words = ["cluster", "deploy", *sys.argv[2:], *nodes.options("a1"), "--prefix", prefix]
    subprocess.run([*COMMAND, *words], check=True)
"""


def offline(*words, status=0, env=None):
    needs_namespaces("--map-root-user", "--net")
    command = ["unshare", "--map-root-user", "--net", *COMMAND, *map(str, words)]
    given = {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(command, env=os.environ | given, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return Run(done.returncode, done.stdout, done.stderr)


def publish(web, name, url, code, needs="", module=""):
    """A rock as an archive, a git repository and a rockspec. Returns its commit."""
    rockspec = ROCKSPEC.format(name=name, url=url, needs=needs, module=module or name)
    write(web / name / "main.lua", code)
    for folder in (web, web / name):
        write(folder / f"{name}-1.0-1.rockspec", rockspec)
    with tarfile.open(web / f"{name}.tar.gz", "w:gz") as tar:
        tar.add(web / name, name)
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@example.invalid "
    script += "commit -qm one && git tag v1 && git update-server-info && git rev-parse HEAD"
    return subprocess.check_output(script, shell=True, cwd=web / name, text=True).strip()


def carried(folder):
    """As on a stick that keeps no links, modes or empty folders, under a name with a space."""
    there = folder.with_name("USB stick")
    for file in (path for path in folder.rglob("*") if path.is_file()):
        (copy := there / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    shutil.rmtree(folder)
    return there


@pytest.fixture
def web(tmp_path):
    """Rocks on a server: alpha, from git, needs beta, from an archive."""
    folder = tmp_path / "web"
    with serving(folder) as server:
        url = server.url
        publish(folder, "alpha", f"{url}/alpha/.git", "return 'a' .. require 'beta'", '"beta"')
        publish(folder, "beta", f"{url}/beta.tar.gz", "return 'b'")
        publish(folder, "gamma", f"{url}/gamma.tar.gz", "return 'c'", module="third")
        commit = publish(folder, "delta", "git://unused.example/delta", "return 'd'")
        write(
            tmp_path / "recipes/delta.toml", PINNED.format(url=f"{url}/delta/.git", commit=commit)
        )
        luajit_from_here(tmp_path / "recipes")
        listed = (
            f'{n} = {{["1.0-1"] = {{{{arch = "rockspec"}}}}}}' for n in ("alpha", "beta", "gamma")
        )
        modules = 'modules = { third = {"gamma/1.0-1"} }'
        write(folder / "manifest", f"repository = {{ {', '.join(listed)} }}\n{modules}\n")
        yield server


def test_a_carried_folder_serves_build_and_add_with_no_network(built, web, tmp_path):
    needs("gcc", "g++")
    recipes, fork = ("--recipes", tmp_path / "recipes"), f"{web.url}/gamma/.git#v1"
    gcc = built.json["compiler"]["path"]
    words = ("delta", "alpha", fork, "--to", tmp_path / "kit", "--server", web.url, *recipes)
    # With a compiler of its own, the other machine spares this test 115 MB.
    done = rebuild("fetch", *words, "--compiler", gcc, "--cache", tmp_path / "here", "--json").json
    assert {source["name"] for source in done["sources"]} == {"alpha", "beta", "gamma", "delta"}
    assert {each["name"] for each in done["toolchains"]} == {"luarocks", "make", "lmdb"}
    assert done["not_fetched"] == [gcc] and str(tmp_path / "recipes") in done["carry_too"]

    mirror, prefix = carried(tmp_path / "kit"), tmp_path / "install"
    options = ("--prefix", prefix, "--cache", cache_with_luajit(tmp_path / "there"), *recipes)
    options += ("--mirror", mirror)
    bare = {"XDG_DATA_HOME": tmp_path / "data", "SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": mirror}
    assert f"from {mirror}/conda-forge" in offline("delta", *options, env=bare).stderr
    offline("add", "alpha", fork, *options, "--server", web.url, env=bare)
    assert lua(prefix, "print(require'alpha' .. require'third' .. require'delta')") == "abcd"

    other = offline("add", f"{web.url}/beta/.git", *options, status=1, env=bare)
    assert f"the mirror {mirror} lacks {web.url}/beta/.git" in other.stderr
    next(mirror.glob("files/*beta.tar.gz")).write_text("cut short")
    damaged = offline("add", "beta", "--force", *options, status=1, env=bare)
    assert "is missing or damaged" in damaged.stderr


def test_a_lock_file_is_fetched_with_its_exact_libraries(built, web, tmp_path):
    needs("gcc", "g++")
    here = "--prefix", tmp_path / "here", "--cache", cache_with_luajit(tmp_path / "cache")
    rebuild("delta", *here, "--recipes", tmp_path / "recipes", "--fetch-toolchain")
    rebuild("add", "alpha", *here, "--server", web.url)
    rebuild("lock", file := tmp_path / "rebuild.lock", *here[:2])
    (pinned,) = tomllib.loads(file.read_text())["libraries"]["lmdb"]["packages"]
    assert re.fullmatch(r"lmdb=[\d.]+=\w+", pinned)
    shutil.rmtree(tmp_path / "recipes")
    (tmp_path / "web/manifest").unlink()
    rebuild("fetch", file, "--to", tmp_path / "kit", "--compiler", built.json["compiler"]["path"])

    there = "--prefix", tmp_path / "there", "--cache", cache_with_luajit(tmp_path / "empty")
    bare = {"XDG_DATA_HOME": tmp_path / "data"}
    assert (
        "warning"
        not in offline("sync", file, *there, "--mirror", tmp_path / "kit", env=bare).stderr
    )
    assert lua(there[1], "print(require'alpha' .. require'delta')") == "abd"
    rebuild("lock", again := tmp_path / "again.lock", *there[:2], env=bare)
    assert again.read_text() == file.read_text()


def test_folders_that_are_no_mirror_are_refused_and_left_alone(tmp_path):
    mine = write(tmp_path / "mine/thesis.tex", "years of work").parent
    assert "neither an empty folder" in rebuild("fetch", "paths", "--to", mine, status=2).stderr
    assert os.listdir(mine) == ["thesis.tex"]
    plan = ("plan", "paths", "--prefix", tmp_path / "install", "--mirror")
    assert "is not a mirror" in rebuild(*plan, mine, status=2).stderr
    write(mine / "rebuild-mirror.json", json.dumps({"format": 2}))
    assert "Upgrade rebuild" in rebuild(*plan, mine, status=1).stderr
    write(mine / "rebuild-mirror.json", '{"format": 1, "fil')
    assert "is damaged" in rebuild(*plan, mine, status=1).stderr


@pytest.mark.thorough
def test_a_project_is_built_and_repaired_with_no_network(web, tmp_path):
    project = write(tmp_path / "project/run.lua", "print(require'alpha' .. require'third')").parent
    kit, source = tmp_path / "kit", ("--source", MINI_TORCH)
    fetch = ("fetch", project, "--to", kit, "--server", web.url, *source, "--json")
    write(project / "extra.lua", "require 'nowhere'")
    assert [each["name"] for each in rebuild(*fetch, status=1).json["lacking"]] == ["nowhere"]
    (project / "extra.lua").unlink()
    rebuild(*fetch)

    prefix, bare = tmp_path / "install", {"XDG_DATA_HOME": tmp_path / "data"}
    options = ("--prefix", prefix, "--mirror", carried(kit), *source)
    offline("project", project, *options, env=bare)
    assert lua(prefix, f"dofile '{project}/run.lua'") == "abc"
    shutil.rmtree(tmp_path / "data")
    offline("doctor", "--prefix", prefix, status=1, env=bare)
    offline("repair", *options, env=bare)
    offline("doctor", "--prefix", prefix, env=bare)


@pytest.mark.thorough
@pytest.mark.cluster
def test_a_deployment_reaches_its_nodes_and_nothing_else(web, tmp_path, tmp_path_factory):
    require("sshd", "ssh", "unshare", "ip")
    words, kit = ("delta", "--recipes", tmp_path / "recipes"), tmp_path / "kit"
    rebuild("fetch", *words, "--to", kit, "--cache", tmp_path / "here")
    needs_namespaces("--net")
    command = ["unshare", "--net", sys.executable, "-c", DEPLOY, tmp_path_factory.mktemp("ssh")]
    command += [*words, "--mirror", carried(kit), "--json"]
    env = os.environ | {"XDG_DATA_HOME": str(tmp_path / "data")}
    done = subprocess.run(command, env=env, cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [node["status"] for node in json.loads(done.stdout)["nodes"]] == ["ok"]


@pytest.mark.thorough
def test_the_example_project_with_its_submodule_and_libraries(tmp_path):
    example, rocks = PROJECT / "examples/old-project", tmp_path / "rocks"
    subprocess.run([example / "serve", rocks], check=True)
    words = (example / "project", "--source", MINI_TORCH)
    here = {"GIT_CONFIG_GLOBAL": rocks / "gitconfig", "REBUILD_CACHE": tmp_path / "here"}
    fetch = ("fetch", *words, "eventloop", "--to", tmp_path / "kit", "--server", rocks / "server")
    rebuild(*fetch, env=here)
    shutil.rmtree(rocks)
    options = ("--prefix", tmp_path / "install", "--mirror", carried(tmp_path / "kit"))
    bare = {"XDG_DATA_HOME": tmp_path / "data"}
    modules = offline("project", *words, *options, "--json", env=bare).json["modules"]
    assert {m["status"] for m in modules if not m["optional"]} <= {"installed", "own"}
    offline("add", "eventloop", *options, env=bare)
    assert lua(tmp_path / "install", "print(type((require 'eventloop')))") == "table"
