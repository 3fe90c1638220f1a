"""The build environment for builds by hand. It is plain sh, and works when we are gone."""

import os
import shlex
from collections.abc import Collection, Container
from pathlib import Path

from rebuild.plan.model import Specification
from rebuild.recipe.model import Recipe
from rebuild.sandbox import cures, other_toolkit
from rebuild.sandbox.environment import Environment
from rebuild.store.launcher import RUN_TIME_PROGRAMS
from rebuild.system import deletion, files
from rebuild.system.places import STORE_SUFFIX
from rebuild.toolchain import registry
from rebuild.toolchain.own_cmake import cmake_program, lasting_cmake

FOLDER = "libexec/build"
PREPROCESSED = "share/rebuild/preprocessed"
_ORIGINAL = "libexec/luarocks"
_MARK = b"What luarocks compiles gets the install's build environment."
_RUN = """\
#!/bin/sh
# Written by rebuild. Runs a command with this install's tools and targets, and the general cures.
[ -z "$TORCH_BUILD_ENVIRONMENT" ] || exec "$@"
export TORCH_NO_TOOLKIT=
{other_toolkit}export TORCH_BUILD_ENVIRONMENT=yes
# Where tools are looked for when the install's own are out of reach.
export TORCH_USERS_PATH="${{TORCH_USERS_PATH-$PATH}}"

# Puts folders before those in $1. gcc stops at one that it may not enter, so those are left out.
in_front() {{
    rest=$1 result=
    shift
    for folder; do [ ! -x "$folder" ] || result=$result:$folder; done
    result=$result${{rest:+:$rest}}
    result=${{result#:}}
}}

{exports}
[ -n "$TORCH_NO_TOOLKIT" ] || exec "$@"
"$@" && exit
status=$?
printf '%s\\n' "$TORCH_NO_TOOLKIT" >&2
exit $status
"""
# A user's own rock depends on those of the install, and must follow its switches.
_LUAROCKS = """\
#!/bin/sh
# Written by rebuild. What luarocks compiles gets the install's build environment.
root={root}
builds= own= mode=--deps-mode=all
for word; do
    case $word in
        install | make | build) builds=yes ;;
        --local) own=yes ;;
        --deps-mode* | --nodeps) mode= ;;
    esac
done
# Old READMEs ask for this. luarocks would delete the rock, and fail to build it without its recipe.
for rock in {guarded}; do
    [ "$*" = "install $rock" ] && "$root"/{original} show "$rock" >/dev/null 2>&1 || continue
    echo "$rock is installed, and stays as it is. To build it again, run: rebuild $rock --force" >&2
    exit 0
done
if [ -n "$builds" ] && [ -n "$own" ]; then
    export TORCH_LIBRARIES="${{root%{store_suffix}/*}}/lib"
    set -- "$@" $mode
fi
[ -z "$builds" ] || [ ! -x "$root"/{run} ] || exec "$root"/{run} "$root"/{original} "$@"
exec "$root"/{original} "$@"
"""


def write_manual_build_env(
    spec: Specification, root: Path, folder: Path, cmake: Path | None = None
) -> Path:
    """Returns the program that runs a command in it."""
    environment = Environment(spec, spec.settings, root, folder)
    environment.write_programs([*filter(None, [cmake]), cmake_program()])
    lists = environment.search_paths()
    # No one sets search paths after such a build, so the linker must.
    lists["LD_RUN_PATH"] = list(dict.fromkeys([root / "lib", *spec.library_folders]))
    exports = [
        f'in_front "${name}" {shlex.join(map(str, folders))}\nexport {name}="$result"'
        for name, folders in lists.items()
    ]
    exports += [f"export {name}={shlex.quote(v)}" for name, v in environment.variables().items()]
    before = ""
    if spec.toolkit and spec.compiler:
        finder = folder / "other-toolkit"
        files.write_text(finder, other_toolkit.script(spec, folder), executable=True)
        before = other_toolkit.lines_for_run(spec, finder)
    script = _RUN.format(other_toolkit=before, exports="\n".join(exports))
    files.write_text(folder / "run", script, executable=True)
    return folder / "run"


def install_manual_build_env(
    spec: Specification, root: Path, by_hand: Container[str], recipes: Collection[Recipe]
) -> None:
    """Gives a generation its own, and has its luarocks use that. It holds `recipes`."""
    for name in (FOLDER, RUN_TIME_PROGRAMS):
        deletion.remove(root / name)
    cmake, compiler = lasting_cmake(), spec.compiler.cc if spec.compiler else None
    write_manual_build_env(spec, root, root / FOLDER, cmake)
    _wrap_luarocks(
        root, by_hand, [r.rock for r in recipes if r.must_hold_kernels and not r.general_cures]
    )
    tools = filter(None, [cmake, spec.make, compiler, spec.toolkit.path if spec.toolkit else None])
    registry.register(root, filter(None, map(registry.fetched_root, tools)))
    script = cures.compiler_at_run_time(root / PREPROCESSED, compiler)
    is_wanted = any(recipe.build.compiler_at_run_time for recipe in recipes)
    for name in ("gcc", "cc", "cpp") if is_wanted else ():
        files.write_text(root / RUN_TIME_PROGRAMS / name, f"#!/bin/sh\n{script}", executable=True)


def _wrap_luarocks(root: Path, by_hand: Container[str], guarded: list[str]) -> None:
    """A wrapper that was edited by hand stays."""
    name = "bin/luarocks"
    command, original = root / name, root / _ORIGINAL
    if not os.path.isfile(command):
        return
    if _MARK not in command.read_bytes():
        files.make_way_for(original)
        files.copy_file(command, original)
    elif name in by_hand:
        return
    wrapper = _LUAROCKS.format(
        root=shlex.quote(str(root)),
        store_suffix=STORE_SUFFIX,
        run=f"{FOLDER}/run",
        original=_ORIGINAL,
        guarded=shlex.join(guarded),
    )
    files.write_text(command, wrapper, executable=True)
