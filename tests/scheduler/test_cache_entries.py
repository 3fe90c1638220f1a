"""A restored library looks for others where the built one did, in the same order."""

import subprocess
from types import SimpleNamespace

import pytest

from rebuild.artifact.cache import Entry, PackageCache
from rebuild.install import linking
from rebuild.install.record import Origin, Package
from rebuild.scheduler import cache_entries
from rebuild.system import elf
from rebuild.toolchain.registry import MARKER
from tests.support import write

NAME = "lib/libuser.so"


def link(file, *flags):
    file.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-xc", "/dev/null", "-Wl,--no-as-needed", *flags, "-o", file]
    subprocess.run(command, check=True)


def build(root, home):
    """Its search path is in another order than the tools, and has one that it needs nothing of."""
    tools = [home / f"{name}-{home.name}/lib" for name in ("toolkit", "network", "unused")]
    for folder in tools:
        write(folder.parent / MARKER, "{}")
    for folder in tools[:2]:
        link(folder / "libboth.so")
    search = f"{tools[1]}:/opt/site/lib:{tools[2]}:{tools[0]}"
    link(root / NAME, f"-L{tools[0]}", "-lboth", f"-Wl,-rpath,{search}")
    linking.set_search_path(root, NAME, offered=tools)
    return tools


@pytest.mark.parametrize("home", ["here", "elsewhere"])
def test_the_search_path_is_the_one_that_a_build_would_give(tmp_path, home):
    first, cache = tmp_path / "first", PackageCache(tmp_path / "cache")
    tools = tuple(map(str, build(first, tmp_path / "here")))
    origin = Origin(kind="folder", location="/source", identity="1")
    package = Package(key="key", origin=origin, files={NAME: ""})
    cache.put(Entry(package=package, root=str(first), tools=tools), first)

    specification = SimpleNamespace(library_folders=build(tmp_path / "built", tmp_path / home))
    step = SimpleNamespace(name="user", key="key", specification=specification)
    step.package = lambda edits, skipped: package
    assert cache_entries.restore(cache, step, tmp_path / "restored")
    built, restored = (elf.read_linkage(tmp_path / each / NAME) for each in ("built", "restored"))
    assert restored.rpath == built.rpath
