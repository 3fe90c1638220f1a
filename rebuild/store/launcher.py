"""The scripts that each generation gets: the launcher, torch-activate and the modulefile."""

import shlex
from collections.abc import Container
from pathlib import Path

from rebuild.install.tree import Install
from rebuild.recipe.conventions import conventions
from rebuild.store import missing_module, modulefile
from rebuild.store.layout import Store
from rebuild.system import elf, files, scripts

ACTIVATE = "bin/torch-activate"
# Where `luarocks --local` installs, in the user's home.
OWN_ROCKS = ".luarocks"
# Programs that rocks start, for a machine that lacks them.
RUN_TIME_PROGRAMS = "libexec/run-time"
# Programs from conda-forge that rocks start. They come before the machine's own.
FETCHED_PROGRAMS = "libexec/programs"
# The most that the driver allows. What it compiles from Torch's PTX outgrows its usual cache.
_JIT_CACHE_BYTES = 4 << 30
_SCRIPTS = Path(__file__).with_name("scripts")


def lua_path(root: Path, version: str) -> str:
    return f"{root}/share/lua/{version}/?.lua;{root}/share/lua/{version}/?/init.lua"


def lua_cpath(root: Path, version: str) -> str:
    return f"{root}/lib/lua/{version}/?.so;{root}/lib/?.so"


def write_scripts(store: Store, root: Path, by_hand: Container[str] = ()) -> None:
    """A torch-activate that is there stays, and so does a launcher made `by_hand`."""
    install = Install(root)
    launcher, version = install.interpreter, install.lua_version
    is_script = not launcher.is_symlink() and not elf.is_elf(launcher)
    if not (is_script and f"bin/{launcher.name}" in by_hand):
        _write_launcher(store, root, launcher, version)
    missing_module.write_advice(store.prefix, root)
    if not (root / ACTIVATE).exists():
        activate = scripts.filled(
            _SCRIPTS / "torch-activate.sh",
            torch_bin=store.prefix / "bin",
            torch_path=lua_path(store.prefix, version),
            torch_cpath=lua_cpath(store.prefix, version),
        )
        files.write_text(root / ACTIVATE, activate, executable=True)
    modulefile.write_modulefile(store.prefix, root, by_hand)


def launch_luajit(store: Store, root: Path) -> None:
    """After LuaJIT was installed. Commands that name a plain Lua then get LuaJIT too."""
    former = Install(root).interpreter
    if former.name != "luajit":
        (root / "libexec" / former.name).unlink(missing_ok=True)
        former.unlink()
        former.symlink_to("luajit")
    _write_launcher(store, root, root / "bin/luajit", "5.1")


def _is_launcher(script: Path) -> bool:
    return script.is_file() and b"# Written by rebuild" in script.read_bytes()


def _write_launcher(store: Store, root: Path, launcher: Path, version: str) -> None:
    real = root / "libexec" / launcher.name
    # A script that took the real interpreter's place would start itself for ever.
    program = Install(root).resolve(launcher)
    takes_its_place = elf.is_elf(program) or not (real.exists() or _is_launcher(program))
    if program.is_file() and program != real and takes_its_place:
        real.parent.mkdir(exist_ok=True)
        real.unlink(missing_ok=True)
        files.copy_file(launcher, real)
    script = scripts.filled(
        _SCRIPTS / "launcher.sh",
        root=root,
        prefix=store.prefix,
        store=store.path,
        name=launcher.name,
        lua=version,
        path=lua_path(root, version),
        cpath=lua_cpath(root, version),
        jit_cache=any(code.ptx for code in Install(root).gpu_libraries) and _JIT_CACHE_BYTES,
        bridges="; ".join(
            shlex.join(["prefer_bridge", one.variable, one.library, major, one.file])
            for one in conventions().bindings
            for major in one.bridges
        ),
    )
    files.write_text(launcher, script, executable=True)
