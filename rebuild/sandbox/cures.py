"""The lines that the general cures put at the top of the shims."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.cuda.toolkits import Toolkit
from rebuild.recipe.conventions import conventions
from rebuild.system import process

NO_ERRORS = """\
for argument; do
    shift
    case $argument in
        -Werror | -Werror[=-]* | -pedantic-errors | --pedantic-errors) ;;
        *) set -- "$@" "$argument" ;;
    esac
done
"""

# A user's own rock looks in the prefix first, and not in the generation that it was built with.
FOLLOW_THE_PREFIX = """\
case ${TORCH_LIBRARIES:+ $* } in
    *" -shared "*) set -- "-Wl,-rpath,$TORCH_LIBRARIES${LD_RUN_PATH:+:$LD_RUN_PATH}" "$@" ;;
esac
"""

# No toolkit that fits is within reach. A rock may go on without CUDA, so this is where to say so.
NO_TOOLKIT = """\
[ -z "$TORCH_NO_TOOLKIT" ] || { printf '%s\\n' "$TORCH_NO_TOOLKIT" >&2; exit 127; }
"""

# git itself rewrites the URLs of submodules; this one is rewritten before the user's own rules.
GIT = """\
for argument; do
    shift
    case $argument in git://*) argument=https://${argument#git://} ;; esac
    set -- "$@" "$argument"
done
set -- -c url.https://.insteadOf=git:// "$@"
"""

_NVCC = """\
takes_value=
for argument; do
    shift
    case $takes_value in
        drop) takes_value= && continue ;;
        keep) takes_value= && set -- "$@" "$argument" && continue ;;
    esac
    option=${{argument%%=*}}
    case $option in
        -arch | -code | -gencode | --gpu-architecture | --gpu-code | --generate-code | \\
        -ccbin | --compiler-bindir | -Werror | --Werror{dialects})
            [ "$option" != "$argument" ] || takes_value=drop
            continue ;;
        -X* | --*-options) [ "$option" != "$argument" ] || takes_value=keep ;;
    esac
    set -- "$@" "$argument"
done
# These outputs are for one architecture.
case " $* " in
    *" -ptx "* | *" --ptx "* | *" -cubin "* | *" --cubin "* | *" -E "*) set -- "$@" {oldest} ;;
    *) set -- "$@" {targets} ;;
esac
"""

# Makefiles name the toolkit by the path that it had on their author's machine.
_SHELL = """\
for argument; do
    shift
    case $argument in
        */nvcc* | */usr/local/cuda*) argument=$(printf '%s\\n' "$argument" | sed -E {script}) ;;
    esac
    set -- "$@" "$argument"
done
[ ! -x /bin/bash ] || exec /bin/bash --posix "$@"
exec /bin/sh "$@"
"""

# A build by hand may bring a toolkit of its own, and may have brought the GPU packages since.
_NO_OPTIONAL_CUDA = """\
include_guard(GLOBAL)
file(GLOB rebuild_gpu_base [==[{gpu_base}]==])
macro(find_package)
  if(rebuild_gpu_base OR NOT "${{ARGV0}}" STREQUAL "CUDA" OR ";${{ARGV}};" MATCHES ";REQUIRED;")
    _find_package(${{ARGV}})
  endif()
endmacro()
"""

_AT_RUN_TIME = """\
# For rocks that run gcc on a header as they load, on a machine that has none.
for header; do :; done
case " ${{0##*/}} $* " in
    " cpp "* | *" -E "*)
        for kept in {folder}/*/"${{header##*/}}"; do
            [ -f "$kept" ] || continue
            case " $* " in *" -P "*) exec sed '/^# /d' "$kept" ;; *) exec cat "$kept" ;; esac
        done ;;
esac
[ "${{0##*/}}" != cpp ] || set -- -E "$@"
[ ! -x {compiler} ] || exec {compiler} "$@"
echo "$0: this machine has no C compiler, and a rock needs one" >&2
exit 127
"""


def first_of(name: str, places: Iterable[Path | None]) -> str:
    """Sets `$program`. A build by hand may come long after, or on another machine."""
    choices = shlex.join(str(place) for place in places if place)
    path = f"${{TORCH_USERS_PATH:+$TORCH_USERS_PATH:}}{process.SYSTEM_PATH}"
    advice = f"{name} is gone, or not yours to run. Put one on PATH, or use 'rebuild exec'."
    return (
        f'for program in {choices} ""; do [ ! -x "$program" ] || break; done\n'
        f'[ -n "$program" ] || program=$(PATH={path} command -v {name}) ||\n'
        f'    {{ echo "{advice}" >&2; exit 127; }}\n'
    )


def nvcc(toolkit: Toolkit, targets: Sequence[Target]) -> str:
    """From CUDA 11 on, Thrust needs more than the C++11 that was then worth asking for."""
    return _NVCC.format(
        dialects=" | -std | --std" if toolkit.version >= (11, 0) else "",
        oldest=f"-arch=sm_{min(targets).arch.code}",
        targets=shlex.join(flag for target in targets for flag in target.gencode()),
    )


def make(shell: Path | None) -> str:
    """Only what CMake wrote is sure to bear several jobs."""
    setting = shlex.quote(f"SHELL={shell}") if shell else ""
    return f'[ -e CMakeCache.txt ] || exec "$program" {setting} "$@"\n'


def shell(nvcc_shim: Path, toolkit: Toolkit) -> str:
    replacements = {
        r"""[^[:space:]"'=;(]*/bin/nvcc""": nvcc_shim,
        "/usr/local/cuda[^/[:space:]]*/include": toolkit.root / "include",
        "/usr/local/cuda[^/[:space:]]*/lib(64)?": (*toolkit.library_folders, toolkit.root)[0],
    }
    literal = {old: re.sub(r"[#&\\]", r"\\\g<0>", str(new)) for old, new in replacements.items()}
    script = "; ".join(f"s#{old}#{new}#g" for old, new in literal.items())
    return _SHELL.format(script=shlex.quote(script))


def no_optional_cuda(root: str) -> str:
    """CMake code. A rock's optional GPU half would fail in an install with no GPU packages."""
    return _NO_OPTIONAL_CUDA.format(gpu_base=f"{root}/share/lua/*/{conventions().gpu_base}")


def compiler_at_run_time(preprocessed: Path, compiler: Path | None) -> str:
    return _AT_RUN_TIME.format(
        folder=shlex.quote(str(preprocessed)), compiler=shlex.quote(str(compiler or ""))
    )
