"""The scripts that each generation gets: the launcher, torch-activate, the modulefile, and the
advice that its interpreter gives on a missing module."""

import re
import shlex
from collections.abc import Container
from pathlib import Path

from rebuild.install.tree import Install
from rebuild.recipe.conventions import conventions
from rebuild.recipe.shipped import SHIPPED
from rebuild.store.layout import Store
from rebuild.system import elf, files, scripts
from rebuild.system.text import read_toml

ACTIVATE = "bin/torch-activate"
# A folder of versions. In release 0.1 it was the modulefile itself.
MODULE = "share/modulefiles/torch7"
# Where `luarocks --local` installs, in the user's home.
OWN_ROCKS = ".luarocks"
# Programs that rocks start, for a machine that lacks them.
RUN_TIME_PROGRAMS = "libexec/run-time"
# Programs from conda-forge that rocks start. They come before the machine's own.
FETCHED_PROGRAMS = "libexec/programs"
# The most that the driver allows. What it compiles from Torch's PTX outgrows its usual cache.
_JIT_CACHE_BYTES = 4 << 30
_SCRIPTS = Path(__file__).with_name("scripts")
_LONGEST_VERSION = 60
_HEADING = "#%Module1.0\n# Written by rebuild"
_DEFAULT = "A plain 'torch7' means this install, and not a site's with a higher number."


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
    _write_advice(store.prefix, root)
    if not (root / ACTIVATE).exists():
        activate = scripts.filled(
            _SCRIPTS / "torch-activate.sh",
            torch_bin=store.prefix / "bin",
            torch_path=lua_path(store.prefix, version),
            torch_cpath=lua_cpath(store.prefix, version),
        )
        files.write_text(root / ACTIVATE, activate, executable=True)
    write_modulefile(store.prefix, root, by_hand)


def launch_luajit(store: Store, root: Path) -> None:
    """After LuaJIT was installed. Commands that name a plain Lua then get LuaJIT too."""
    former = Install(root).interpreter
    if former.name != "luajit":
        (root / "libexec" / former.name).unlink(missing_ok=True)
        former.unlink()
        former.symlink_to("luajit")
    _write_launcher(store, root, root / "bin/luajit", "5.1")


def version_of(prefix: Path) -> str:
    """The module's version is the prefix's path: it tells installs apart and outlasts a switch."""
    words = re.sub(r"[^\w.]+|\.(?!\d)", "-", str(prefix))
    return words[-_LONGEST_VERSION:].strip("-._") or "install"


def write_modulefile(prefix: Path, root: Path, by_hand: Container[str] = ()) -> None:
    """For Lmod and Environment Modules. One that we did not write, or changed `by_hand`, stays."""
    module, version = root / MODULE, version_of(prefix)
    if module.is_symlink():
        return
    for file in list(module.iterdir()) if module.is_dir() else [module]:
        if _is_our_modulefile(file) and str(file.relative_to(root)) not in by_hand:
            file.unlink()
    if module.is_file():
        return
    template = (_SCRIPTS / "modulefile.tcl").read_text()
    quoted = re.sub(r'([\s"$;\[\\\]{}])', r"\\\1", str(prefix))
    for name, text in (
        (version, template.replace("set prefix {}", f"set prefix {quoted}")),
        (".version", f"{_HEADING}. {_DEFAULT}\nset ModulesVersion {version}\n"),
    ):
        if not (module / name).exists():
            files.write_text(module / name, text)


def _is_our_modulefile(file: Path) -> bool:
    is_plain = file.is_file() and not file.is_symlink()
    return is_plain and file.read_bytes().startswith(_HEADING.encode())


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


def _write_advice(prefix: Path, root: Path) -> None:
    """`recipes/luajit/missing_module.h` looks for it beside the program."""
    known = read_toml(SHIPPED / "torch7/rocks.toml")
    tables = {"rocks": known["modules"], "unavailable": known["unavailable"]}
    text = scripts.with_locals(_SCRIPTS / "missing-module.lua", prefix=str(prefix), **tables)
    files.write_text(root / "libexec/luajit-missing-module.lua", text)
