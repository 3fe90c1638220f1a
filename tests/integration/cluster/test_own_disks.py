"""What nodes with their own disks are sent and store, and how they go back and clean up."""

import os
import shutil
import subprocess

import pytest

from tests.integration.cluster.daemons import SshNodes, require
from tests.integration.plain import lua_recipe, snapshot
from tests.integration.rig import append
from tests.support import PROJECT, rebuild, write

pytestmark = pytest.mark.cluster

MODULES = "share/lua/5.1"


class BuildContext(SshNodes):
    def __init__(self, folder, recipes):
        super().__init__(folder, {"n1": [], "n2": []})
        self.prefix = self.private / "torch"
        self.rock, self.source = lua_recipe(recipes, "mine"), recipes / "mine/mine.lua"

    def do(self, job, *more, nodes="n[1-2]", **keys):
        words = ("cluster", job, *more, *self.options(nodes), "--prefix", self.prefix, "--json")
        run = rebuild(*words, **keys)
        run.nodes = {node["name"]: node for node in run.json.get("nodes", ())}
        return run

    def deploy(self, edition, **keys):
        write(self.source, f"return '{edition}'\n")
        return self.do("deploy", *self.rock, **keys)

    def editions(self):
        command = f"{self.prefix}/bin/luajit -e 'io.write((require \"mine\"))'"
        return [self.run(name, command).stdout for name in ("n1", "n2")]

    def store(self, name):
        return self.disk(name) / "torch.generations"


@pytest.fixture
def site(built, tmp_path, tmp_path_factory):
    require("sshd", "ssh", "unshare")
    with BuildContext(tmp_path_factory.mktemp("ssh"), tmp_path / "recipes") as started:
        yield started


def stored(folder):
    return int(subprocess.check_output(["du", "-sb", folder]).split()[0])


def files_in(root):
    """Without the text files that name their own generation."""
    named = os.fsencode("torch.generations/")
    return {
        name: state
        for name, state in snapshot(root).items()
        if (root / name).is_file() and named not in (root / name).read_bytes()
    }


def test_a_change_travels_alone_and_can_be_rolled_back_and_cleaned_up(site):
    site.deploy("a", nodes="n1")
    whole, first = stored(site.store("n1")), snapshot(site.store("n1") / "1")
    run = site.deploy("b")
    assert run.nodes["n1"]["sent_bytes"] < whole / 100 < run.nodes["n2"]["sent_bytes"]
    assert stored(site.store("n1")) < whole * 1.3
    assert snapshot(site.store("n1") / "1") == first
    assert files_in(site.store("n1") / "2") == files_in(site.prefix.resolve())
    assert site.editions() == ["b", "b"]

    back = site.do("rollback")
    assert (back.json["generation"], back.json["left"], site.editions()) == (1, 2, ["a", "a"])
    # Only n2, which joined later, lacked that generation.
    assert [bool(node["sent_bytes"]) for node in back.nodes.values()] == [False, True]

    assert site.do("gc").json["bytes"] == 0
    rehearsed = site.do("gc", "--keep-days", 0, "--dry-run")
    assert (site.store("n1") / "2").exists()
    cleaned = site.do("gc", "--keep-days", 0)
    assert [node["removed"] for node in cleaned.nodes.values()] == [[2], [1]]
    assert 0 < cleaned.json["bytes"] == rehearsed.json["bytes"] < whole
    assert not (site.store("n1") / "2").exists()
    assert snapshot(site.store("n1") / "1") == first
    assert site.editions() == ["a", "a"]


@pytest.mark.thorough
def test_odd_names_modes_and_a_large_file_that_changed_arrive_as_they_are(site):
    site.deploy("a", nodes="n1")
    for name in (
        "a b",
        "-rf",
        "$(touch x)'\"",
        "line\nbreak",
        "back\\slash",
        "é*",
        "\udcff",
        "end ",
    ):
        write(site.prefix / "etc/odd folder" / name, ascii(name))
    large = site.prefix / "lib/weights.bin"
    large.write_bytes(content := os.urandom(4_000_000))
    script = write(site.prefix / "bin/tool", "#!/bin/sh\n")
    site.deploy("a", nodes="n1")

    large.write_bytes(content[:1_000_000] + b"inserted" + content[1_000_000:])
    large.chmod(0o444)
    script.chmod(0o755)
    assert site.deploy("b", nodes="n1").nodes["n1"]["sent_bytes"] < 40_000
    assert files_in(site.store("n1") / "3") == files_in(site.prefix.resolve())
    assert not os.access(site.store("n1") / "2/bin/tool", os.X_OK)
    listed = rebuild("generations", "--prefix", site.disk("n1") / "torch", "--json")
    assert listed.json["generations"][-1]["changed_by_hand"] == []


@pytest.mark.thorough
def test_a_file_damaged_on_the_node_is_not_taken_over(site):
    site.deploy("a", nodes="n1")
    damaged = next((site.store("n1") / "1" / MODULES).glob("luarocks/*.lua"))
    dates = damaged.stat()
    damaged.write_bytes(b"-" * dates.st_size)
    os.utime(damaged, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    site.deploy("b", nodes="n1")
    assert files_in(site.store("n1") / "2") == files_in(site.prefix.resolve())


@pytest.mark.parametrize("retry", [(), pytest.param((1,), marks=pytest.mark.thorough)])
def test_a_rollback_that_missed_a_node_is_finished_by_a_second_run(site, retry):
    site.deploy("a")
    site.deploy("b")
    site.do("rollback", nodes="off", status=1)
    assert site.prefix.readlink().name == "2"
    site.on_login("n2", "exit")
    assert "again with: 1 --nodes n2" in site.do("rollback", status=1).json["error"]["hint"]
    site.on_login("n2", "")
    assert site.do("rollback", *retry, nodes="n2").json["generation"] == 1
    assert site.editions() == ["a", "a"]
    site.do("verify", *site.rock[1:])
    assert (site.do("rollback").json["generation"], site.editions()) == (2, ["b", "b"])


@pytest.mark.thorough
def test_a_first_deployment_is_undone_where_a_node_had_an_install_by_hand(site):
    write(site.disk("n1") / "torch/bin/luajit", "#!/bin/sh\nprintf old\n", executable=True)
    site.deploy("a")
    run = site.do("rollback", status=1)
    assert "no earlier install" in run.nodes["n2"]["detail"]
    assert site.editions() == ["old", "a"]


@pytest.mark.thorough
def test_gc_spares_changes_by_hand_and_mounts(site, tmp_path):
    for edition in "abc":
        site.deploy(edition, nodes="n1")
    write(site.store("n1") / "1" / MODULES / "notes.lua", "")
    outside = write(tmp_path / "outside/data", "precious").parent
    assert site.run("n1", f"mount --bind {outside} {site.prefix}.generations/2/etc").returncode == 0
    node = site.do("gc", "--keep-days", 0, nodes="n1").nodes["n1"]
    assert [kept["reason"].split()[0] for kept in node["kept"]] == ["changed", "something", "live"]
    assert site.do("gc", 1, 2, 3, "--keep-days", 0, nodes="n1").nodes["n1"]["removed"] == [1]
    assert (outside / "data").read_text() == "precious"


@pytest.mark.thorough
def test_a_store_that_an_earlier_release_left_on_a_node_is_built_upon(site, tmp_path):
    shutil.unpack_archive(PROJECT / "tests/releases/47289dd.tar.xz", tmp_path / "code")
    old = tmp_path / "old"
    lua_recipe(old, "mine")
    write(old / "mine.toml", '[source]\npath = "mine"\n')
    (old / "luajit.toml").unlink()
    words = ("mine", "--recipes", old, "--arch", "6.1", "--fetch-toolchain")
    site.do("deploy", *words, env={"PYTHONPATH": tmp_path / "code"})
    append(site.source, "-- changed\n")
    site.deploy("new")
    kept = next((site.store("n1") / "1" / MODULES).glob("luarocks/*.lua"))
    assert kept.stat().st_nlink == 2
    assert site.editions() == ["new", "new"]
    site.do("rollback")
    assert site.editions() == ["mine", "mine"]
    assert site.do("gc", "--keep-days", 0).nodes["n1"]["removed"] == [2]
