"""What release 47289dd stored opens today, and `repair` brings its installs up to date."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from rebuild.artifact.cache import PackageCache
from rebuild.install.tree import Install
from tests.integration import plain
from tests.integration.plain import lua_rock
from tests.integration.rig import BUILD, cache_with_luajit, worked_on
from tests.support import MINI_TORCH, PROJECT, TOOLS, lua, rebuild, write

TARGETS = ("--arch", "6.1")
LENGTH = "require 'nn'; print(#nn.Sequential():add(nn.Tanh()))"
BLAS = "require 'torch'; print(io.open('/proc/self/maps'):read('*a'):match('/%S*libopenblas'))"


@dataclass
class Release:
    folder: Path

    @property
    def prefix(self):
        return self.folder / "state/torch/install"

    @property
    def env(self):
        state = self.folder / "state"
        return {"XDG_DATA_HOME": str(state / "data"), "XDG_CACHE_HOME": str(state / "cache")}

    def run(self, *words):
        env = self.env | {"PYTHONPATH": self.folder / "code", "HOME": self.folder}
        return rebuild(*words, "--json", env=env, cwd=self.folder)


def linked_copy(source, target):
    """Hard links where they can be had: a toolkit is over a gigabyte."""
    if subprocess.run(["cp", "-al", source, target], capture_output=True).returncode:
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, symlinks=True)


@pytest.fixture(scope="module")
def made(built, tmp_path_factory):
    """Generation 1 is for 7.0, and the live 2 for 6.1. The bundle is for the CPU."""
    release = Release(tmp_path_factory.mktemp("release"))
    shutil.unpack_archive(PROJECT / "tests/releases/47289dd.tar.xz", release.folder / "code")
    tools = release.folder / "state/data/rebuild/toolchains"
    tools.mkdir(parents=True)
    for toolkit in TOOLS.glob("rebuild/toolchains/cuda-12.1-*"):
        linked_copy(toolkit, tools / toolkit.name)
    for targets in ("7.0", "6.1"):
        release.run(*BUILD, "--arch", targets, "--prefix", release.prefix, "--fetch-toolchain")
    cpu = ("--prefix", release.folder / "cpu")
    release.run("nngraph", "--source", MINI_TORCH, *cpu)
    release.run("export", release.folder / "bundle.tar", *cpu)
    shutil.copytree(release.prefix.parent, release.folder / "pristine", symlinks=True)
    assert lua(release.prefix, LENGTH) == "0"
    return release


@pytest.fixture
def old(made, monkeypatch):
    """As the release left it, but that today's interpreter is in its cache."""
    shutil.rmtree(made.prefix.parent)
    shutil.copytree(made.folder / "pristine", made.prefix.parent, symlinks=True)
    for marker in made.folder.glob("state/data/rebuild/toolchains/openblas-*/.rebuild-toolchain"):
        if "openmp_" in marker.read_text().replace("_openmp_mutex", ""):
            shutil.rmtree(marker.parent)
    cache_with_luajit(made.folder / "state/cache/rebuild")
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    return made


def warnings_of(run):
    return {
        (c["package"], c["name"]): c["detail"]
        for c in run.json["checks"]
        if c["status"] == "warning"
    }


def test_its_store_opens(old):
    listed = rebuild("generations", "--prefix", old.prefix, "--json").json["generations"]
    assert [(g["targets"], g["live"], g["changed_by_hand"]) for g in listed] == [
        (["7.0"], False, []),
        (["6.1"], True, []),
    ]
    assert rebuild("rollback", "--prefix", old.prefix, "--json").json["generation"] == 1
    assert lua(old.prefix, "require 'nngraph'; print(1)") == "1"


def test_its_cache_entries_open(old, tmp_path):
    cache = PackageCache(old.folder / "state/cache/rebuild")
    entries = [
        cache.restore(path.stem, tmp_path / path.stem) for path in cache.folder.glob("*.tar")
    ]
    theirs = [entry for entry in entries if entry.format == 1]
    assert len(theirs) == 11
    for entry in theirs:
        root = tmp_path / entry.package.key
        assert all(os.path.lexists(root / name) for name in entry.package.files)


@pytest.mark.thorough
def test_its_toolchains_and_its_recipes_serve_a_build(old, tmp_path):
    options = ("--recipes", old.folder / "code/recipes", "--prefix", tmp_path / "new", "--json")
    run = rebuild("nn", "--source", MINI_TORCH, *options)
    assert lua(tmp_path / "new", LENGTH) == "1"
    assert run.json["warnings"] == []
    assert rebuild("plan", *BUILD, *TARGETS, *options).json["toolkit"]["version"] == "12.1"


@pytest.mark.thorough
def test_a_rock_is_added_to_it(old):
    rock = PROJECT / "examples/old-project/rocks/warp"
    run = rebuild("add", rock, "--prefix", old.prefix, "--json")
    assert run.json["targets"] == ["6.1"] and run.actions["cutorch"] == "keep"
    assert lua(old.prefix, f"{LENGTH}; print(require('warp')(1))") == "1\n2"


def test_verify_fails_it(old):
    checks = rebuild("verify", "--prefix", old.prefix, "--json", status=1).json["checks"]
    failed = {c["name"]: c["detail"] for c in checks if c["status"] == "failed"}
    assert {"Lua 5.2's behaviour", "functions in saved models", "the small heap"} < failed.keys()
    assert "#net is 0, not 2" in failed["the length of a network"]


def test_its_bundle_imports_with_that_warning_and_is_repaired(old, tmp_path):
    here = ("--prefix", tmp_path / "imported", "--json")
    run = rebuild("import", old.folder / "bundle.tar", *here)
    assert "rebuild repair" in warnings_of(run)["luajit", "Lua 5.2's behaviour"]
    assert "rebuild repair" in warnings_of(run)["nn", "batch normalisation of one image"]

    assert rebuild("repair", "--fetch-toolchain", *here).json["remaining"] == []
    assert lua(tmp_path / "imported", LENGTH) == "1"
    (runtime,) = (tmp_path / "imported/lib/rebuild-runtime").resolve().glob("openblas-*")
    assert lua(tmp_path / "imported", BLAS) == f"{runtime}/libopenblas"
    assert rebuild("doctor", *here).causes == []


def test_repair_gives_it_torchs_behaviour_and_keeps_every_rock(old):
    here = ("--prefix", old.prefix, *TARGETS, "--json")
    plain.make(old.prefix, plain.c_rock(old.folder / "own", "fast"))
    rocks, pthreads = Install(old.prefix).rocks.keys(), lua(old.prefix, BLAS)
    causes = ["interpreter-incompatible", "package-version-skew", "build-dependency-missing"]
    assert rebuild("doctor", *here, status=1).causes == causes

    first = rebuild("repair", *here)
    assert (worked_on(first), lua(old.prefix, LENGTH)) == (["luajit", "nn", "cunn"], "1")
    assert "not the OpenMP build" in first.json["warnings"][0]
    assert first.json["remaining"][0]["remedy"].endswith("--fetch-toolchain")

    second = rebuild("repair", "--fetch-toolchain", *here)
    assert (worked_on(second), second.json["remaining"]) == ([], [])
    marker = Path(lua(old.prefix, BLAS)).parents[1] / ".rebuild-toolchain"
    assert "=openmp_" in marker.read_text()
    naming = ["grep", "-rlF", Path(pthreads).parents[1].name, f"{old.prefix}/lib"]
    assert subprocess.run(naming, capture_output=True).stdout == b""

    assert Install(old.prefix).rocks.keys() == rocks
    assert lua(old.prefix, "print((require 'fast'))") == "fast"
    assert warnings_of(rebuild("verify", *here)) == {}
    assert rebuild("doctor", *here).causes == []


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine with no GPU")
@pytest.mark.thorough
def test_repair_mends_it_on_a_machine_with_no_gpu_too(old):
    run = rebuild("repair", "--prefix", old.prefix, "--fetch-toolchain", "--json", status=1)
    assert [finding["cause"] for finding in run.json["remaining"]] == ["no-device"]
    assert (worked_on(run), lua(old.prefix, LENGTH)) == (["luajit", "nn", "cunn"], "1")


@pytest.mark.thorough
def test_for_a_target_from_7_on_repair_also_rebuilds_cunn_but_not_cutorch(old):
    rebuild("rollback", "--prefix", old.prefix)
    run = rebuild("repair", "--prefix", old.prefix, "--arch", "7.0", "--fetch-toolchain", "--json")
    assert "source-too-old-for-cuda" in run.causes
    assert (worked_on(run), run.json["remaining"]) == (["luajit", "nn", "cunn"], [])
    assert "lib/THCUNN/generic/LookupTable.cu" in [
        e["file"] for e in run.json["edits"] if e["applied"]
    ]


def test_a_build_replaces_its_interpreter_too(old):
    run = rebuild("nn", "--prefix", old.prefix, "--json")
    assert (worked_on(run), lua(old.prefix, LENGTH)) == (["luajit", "nn", "cunn"], "1")
    assert ("cunn", "loads") in {(check["package"], check["name"]) for check in run.json["checks"]}


@pytest.mark.thorough
def test_what_release_0_2_built_is_not_rebuilt_for_fewer_kernels(built, tmp_path):
    code, here = tmp_path / "code", ("--prefix", tmp_path / "install", *TARGETS, "--json")
    shutil.unpack_archive(PROJECT / "tests/releases/922899a.tar.xz", code)
    env = {"PYTHONPATH": code, "XDG_CACHE_HOME": tmp_path / "cache"}
    rebuild("cutorch", "--source", MINI_TORCH, *here, env=env, cwd=tmp_path)
    write(tmp_path / "project/main.lua", "require 'cutorch'")
    for words in (
        ("add", lua_rock(tmp_path, "notes")),
        ("repair",),
        ("project", tmp_path / "project"),
        ("cutorch",),
    ):
        assert "cutorch" not in worked_on(rebuild(*words, *here))
    header = tmp_path / "install/include/THC/THCApply.cuh"
    assert "THC_ANY_LAYOUT" not in header.read_text()
    rebuild("cutorch", "--force", *here)
    assert "THC_ANY_LAYOUT" in header.read_text()
