"""For a build by hand, when the install's toolkit is in someone else's home, or is gone."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from rebuild.plan.model import Specification
from rebuild.system.text import listed

# The build environment has the toolkit's paths written into it, so another toolkit takes a copy.
_SCRIPT = r"""#!/bin/sh
# Written by rebuild. Finds a toolkit that can stand in for the install's, makes a copy of the
# build environment for it, and prints the path of that copy's `run`.
fetched=${{XDG_DATA_HOME:-$HOME/.local/share}}/rebuild/toolchains
copies=${{XDG_CACHE_HOME:-$HOME/.cache}}/rebuild/exec
# In a cache that others can write to, a copy may be of their making.
open=$(find -H "${{copies%/*}}" "$copies" -prune \( ! -user "$(id -u)" -o -perm /022 \) 2>/dev/null)
[ -z "$open" ] || copies=$HOME/.cache/rebuild-private/exec

# Rockspecs paste paths into commands unquoted, and so does this script.
is_plain() {{ case $1 in *[!A-Za-z0-9./+@~_-]*) return 1 ;; esac; }}

fits() {{
    nvcc=$(readlink -f "$1") && [ -x "$nvcc" ] && is_plain "$nvcc" || return
    case $("$nvcc" --version) in *"release "$2,*) ;; *) return 1 ;; esac
    known=$("$nvcc" --help)
    for code in {codes}; do
        case $known in *"'sm_$code'"*) ;; *) return 1 ;; esac
    done
    for root in "${{nvcc%/bin/nvcc}}" "${{nvcc%/bin/nvcc}}"/targets/*-linux; do
        [ ! -f "$root/include/cuda_runtime.h" ] || return 0
    done
    return 1
}}

find_one() {{
    for release in {version} '{major}.*'; do
        for place in "$CUDA_HOME/bin/nvcc" "$CUDA_PATH/bin/nvcc" "$(command -v nvcc)" \
            /usr/local/cuda*/bin/nvcc /opt/cuda*/bin/nvcc "$fetched"/cuda-*/bin/nvcc; do
            fits "$place" "$release" 2>/dev/null && return
        done
    done
}}

find_one || exit
libraries=$root/lib64
[ -d "$libraries" ] || libraries=$root/lib
name=kit-$({{ echo "$nvcc"; cat {folder}/run {folder}/bin/nvcc; }} | cksum | tr ' ' -)
if ! is_plain "$copies" || ! mkdir -p "$copies" 2>/dev/null; then
    echo "Cannot use $nvcc: set XDG_CACHE_HOME to a folder of yours with a plain name." >&2
    exit 1
fi
copy=$copies/$name
for file in {files}; do
    [ ! -x "$copy/$file" ] || continue
    mkdir -p "$(dirname "$copy/$file")" &&
        sed {replacements} {folder}/"$file" >"$copy/$file.$$" &&
        chmod +x "$copy/$file.$$" && mv "$copy/$file.$$" "$copy/$file" || exit
done
echo "$copy/run"
"""
# Lines for `run`. A rock that needs no toolkit builds without one.
_IN_RUN = """\
if [ ! -x {nvcc} ]; then
    other=$({finder}) && [ "$other" != "$0" ] && exec "$other" "$@"
    TORCH_NO_TOOLKIT={advice}
fi
"""


def script(spec: Specification, folder: Path) -> str:
    """For the build environment whose programs are in `folder`."""
    assert spec.toolkit
    programs = sorted(str(p.relative_to(folder)) for p in folder.glob("bin/**/*") if p.is_file())
    return _SCRIPT.format(
        codes=" ".join(dict.fromkeys(target.arch.chip.code for target in spec.targets)),
        version=spec.toolkit.version,
        major=spec.toolkit.version.major,
        folder=shlex.quote(str(folder)),
        files=shlex.join([*programs, "run"]),
        replacements=" ".join(_replacements(spec, folder)),
    )


def lines_for_run(spec: Specification, finder: Path) -> str:
    """They leave advice in `$TORCH_NO_TOOLKIT` if there is no toolkit to be had."""
    assert spec.toolkit
    version = spec.toolkit.version
    advice = (
        f"This build gets no CUDA toolkit: the install's, {spec.toolkit.path}, is gone or is not "
        f"yours to read. If it needs one, load a module for CUDA {version}, or set CUDA_HOME to "
        f"any CUDA {version.major} that builds {listed(spec.targets)}. Or ask the install's owner "
        "to make that folder readable."
    )
    nvcc, quote = spec.toolkit.nvcc, shlex.quote
    return _IN_RUN.format(nvcc=quote(str(nvcc)), finder=quote(str(finder)), advice=quote(advice))


def _replacements(spec: Specification, folder: Path) -> Iterator[str]:
    """Arguments for sed. A mark stands in between, since a new path may hold an old one."""
    toolkit = spec.toolkit
    assert toolkit
    moves = {folder / "bin": "$copy/bin", toolkit.nvcc: "$nvcc"}
    moves |= dict.fromkeys(toolkit.library_folders, "$libraries")
    # /usr is the root of a distribution's toolkit, and of much else.
    moves |= {toolkit.root: "$root"} if toolkit.root != Path("/usr") else {}
    for number, old in enumerate(moves):
        # The install's own path stays as it is, so that relocating this script finds it.
        pattern = os.fspath(old)
        pattern = pattern if old == folder / "bin" else re.sub(r"[][\\.*^$|]", r"\\\g<0>", pattern)
        yield f"-e {shlex.quote(f's|{pattern}|%moved-{number}%|g')}"
    for number, new in enumerate(moves.values()):
        yield f'-e "s|%moved-{number}%|{new}|g"'
