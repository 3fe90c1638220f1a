"""The scripts that each generation gets: the launcher, torch-activate and the modulefile."""

from collections.abc import Container, Iterator
from pathlib import Path
from shlex import join, quote

from rebuild.install.tree import Install
from rebuild.recipe.conventions import conventions
from rebuild.store import modulefile
from rebuild.store.layout import Store
from rebuild.system import elf, files

ACTIVATE = "bin/torch-activate"
# Where `luarocks --local` installs, in the user's home.
OWN_ROCKS = ".luarocks"
# Programs that rocks start, for a machine that lacks them.
RUN_TIME_PROGRAMS = "libexec/run-time"
MODULEFILE = modulefile.MODULE
# The most that the driver allows. What it compiles from Torch's PTX outgrows its usual cache.
_JIT_CACHE_BYTES = 4 << 30

_LAUNCHER = """\
#!/bin/sh
# Written by rebuild. Starts the interpreter with this generation first in its search paths.
root={root}

# Appends the user's entries in $2 to $1. Those in the prefix, or in another generation,
# then lead into this one.
extend() {{
    result=$1
    set -f
    IFS=';'
    for entry in $2; do
        case $entry in
            '') continue ;;
            "$root"/*) ;;
            {prefix}/*) entry=$root/${{entry#{prefix}/}} ;;
            {store}/*) entry=${{entry#{store}/}} && entry=$root/${{entry#*/}} ;;
        esac
        case ";$result;" in *";$entry;"*) ;; *) result="$result;$entry" ;; esac
    done
}}

# Then come the user's own rocks, but not in rebuild's checks, which set REBUILD_ROOT.
own_path= own_cpath=
if [ -z "$REBUILD_ROOT" ] && [ -d "$HOME"/{own_rocks} ]; then
    case $HOME in
        *[\\;?]*) ;;
        /*) own_path="{own_path}" own_cpath="{own_cpath}" ;;
    esac
fi

extend {path} "${{LUA_PATH_{suffix}-$LUA_PATH}};./?.lua;./?/init.lua;$own_path;"{usual_path}
export LUA_PATH="$result"
extend {cpath} "${{LUA_CPATH_{suffix}-$LUA_CPATH}};./?.so;$own_cpath;"{usual_cpath}
export LUA_CPATH="$result"
unset LUA_PATH_{suffix} LUA_CPATH_{suffix}
[ ! -d "$root"/{run_time} ] || export PATH="$PATH:$root"/{run_time}
{gpu_settings}
exec "$root"/libexec/{name} "$@"
"""

_ACTIVATE = """\
# Written by rebuild. Source this file to use Torch7; it follows every switch and rollback.
export PATH={bin}":$PATH"
export LUA_PATH={path}";${{LUA_PATH:-;}}"
export LUA_CPATH={cpath}";${{LUA_CPATH:-;}}"
"""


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
    if not (root / ACTIVATE).exists():
        activate = _ACTIVATE.format(
            bin=quote(str(store.prefix / "bin")),
            path=quote(lua_path(store.prefix, version)),
            cpath=quote(lua_cpath(store.prefix, version)),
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
    # These stand in for the interpreter's built-in path, which names the prefix it was built for.
    usual, own = Path("/usr/local"), Path("$HOME", OWN_ROCKS)
    script = _LAUNCHER.format(
        root=quote(str(root)),
        prefix=quote(str(store.prefix)),
        store=quote(str(store.path)),
        path=quote(lua_path(root, version)),
        cpath=quote(lua_cpath(root, version)),
        own_rocks=OWN_ROCKS,
        own_path=lua_path(own, version),
        own_cpath=f"{own}/lib/lua/{version}/?.so",
        usual_path=quote(lua_path(usual, version)),
        usual_cpath=quote(f"{usual}/lib/lua/{version}/?.so"),
        suffix=version.replace(".", "_"),
        name=launcher.name,
        run_time=RUN_TIME_PROGRAMS,
        gpu_settings="\n".join(_gpu_settings(root, version)),
    )
    files.write_text(launcher, script, executable=True)


def _gpu_settings(root: Path, version: str) -> Iterator[str]:
    if any(code.ptx for code in Install(root).gpu_libraries):
        yield f'export CUDA_CACHE_MAXSIZE="${{CUDA_CACHE_MAXSIZE:-{_JIT_CACHE_BYTES}}}"'
    yield "\n" + Path(__file__).with_name("launcher_bridge.sh").read_text()
    for bindings in conventions().bindings:
        variable, file = bindings.variable, f"share/lua/{version}/{bindings.file}"
        for major in bindings.bridges:
            rest = join([bindings.library, major, file])
            yield f'[ -z "${{{variable}+set}}" ] || prefer_bridge {variable} "${variable}" {rest}'
