"""Plain installs as torch/distro leaves them, made by hand and never by our builder."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

import rebuild
from rebuild.cuda.arch import Arch
from rebuild.system.lock import locked
from rebuild.toolchain.own_cmake import cmake_program
from tests.integration import old_luarocks
from tests.integration.rig import command_rock
from tests.programs import COMPILERS, needs, needs_namespaces
from tests.support import COMMAND, LUAJIT_FOLDER, MINI_TORCH, PROJECT, TOOLS, write

_CPU_ROCKS = ["pkg/cwrap", "pkg/paths", "pkg/torch", "extra/moses", "extra/nn"]
_MORE_ROCKS = ["extra/luafilesystem", "extra/penlight", "extra/graph", "extra/nngraph"]
# The prefix that LuaJIT is compiled for: room to write a real one over it.
_ROOM = "/" + "x" * 200
_ACTIVATE = """\
export LUA_PATH='{prefix}/share/lua/{version}/?.lua;{prefix}/share/lua/{version}/?/init.lua;./?.lua'
export LUA_CPATH='{prefix}/lib/lua/{version}/?.so;./?.so'
export PATH={prefix}/bin:$PATH
export LD_LIBRARY_PATH={prefix}/lib:$LD_LIBRARY_PATH
export LUA_CPATH='{prefix}/lib/?.so;'$LUA_CPATH
"""
_TH = """\
#!/bin/sh

exec '{prefix}/bin/luajit' -e 'package.path="{prefix}/share/lua/5.1/?.lua;"..package.path' \
'{prefix}/lib/luarocks/rocks/trepl/scm-1/bin/th' "$@"
"""
# Each test process makes a distro of its own, and they share the objects.
_NVCC = """\
#!/bin/sh
for word; do [ "$last" != -o ] || output=$word; last=$word; done
case $output in
    *.NVCC-depend) echo "object : $0" >"$output"; exit ;;
    *.cu.o) ;;
    *) exec {nvcc} "$@" ;;
esac
kept={kept}/${{output##*/}}
[ -e "$kept" ] || {{ {nvcc} "$@" && cp "$output" "$kept.$$" && mv "$kept.$$" "$kept"; }} || exit
cp "$kept" "$output"
"""
_ROCKSPEC = """\
package = "{name}"
version = "scm-1"
source = {{ url = "git://example.invalid/{name}" }}
build = {{ {build} }}
"""
_MODULE = """\
#include <lua.h>
int luaopen_{name}(lua_State *L) {{ lua_pushstring(L, "{name}"); return 1; }}
"""
_KERNEL = """\
__global__ void warp(float *x) { x[threadIdx.x] += 1; }
extern "C" void launch(float *x) { warp<<<1, 1>>>(x); }
"""


def toolchain(label):
    return sorted(TOOLS.glob(f"rebuild/toolchains/{label}*-*"))[0]


def luajit():
    """LuaJIT's `src` folder, compiled with torch/distro's flags. All test processes share it."""
    needs(*COMPILERS)
    folder = PROJECT / ".tools/torch7-luajit-by-hand"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock", "LuaJIT", wait=True):
        if not (folder / "src/luajit").exists():
            shutil.copytree(MINI_TORCH / LUAJIT_FOLDER, folder, dirs_exist_ok=True)
            flags = "XCFLAGS=-DLUAJIT_ENABLE_LUA52COMPAT -DLUAJIT_DISABLE_GC64"
            make = [
                "make",
                "-j2",
                "BUILDMODE=static",
                "CCOPT=",
                "CCDEBUG=",
                f"PREFIX={_ROOM}",
                flags,
            ]
            subprocess.run(make, cwd=folder / "src", check=True, capture_output=True)
    return folder / "src"


@cache
def toolkit():
    """The oldest that builds for 5.2: the machine's own, or one that `built` fetched."""
    whole = (t for t in rebuild.detect().toolkits if "cublas" in t.libraries)
    return min((t for t in whole if t.builds(Arch(5, 2))), key=lambda t: t.version)


def distro(puc=""):
    """A checkout with `install/` inside: made once, then put back at the same path each time.

    On LuaJIT it has cutorch and cunn for 5.2, `th`, and the rocks `notes` (Lua) and `fast` (C),
    which have no recipe. On PUC Lua, of the version `puc`, it has the CPU packages up to nn.
    """
    needs(*COMPILERS)
    needs(*([f"/usr/bin/lua{puc}"] if puc else []))
    if puc and not Path(f"/usr/include/lua{puc}").is_dir():
        pytest.skip(f"needs lua{puc} and its headers")
    rig = [Path(file).read_bytes() for file in (__file__, old_luarocks.__file__)]
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    made_from = snapshot(MINI_TORCH), rig, old_luarocks.REAL.is_dir(), puc, worker
    folder = Path(os.environ["XDG_CACHE_HOME"], f"plain-{_digest(made_from)}")
    checkout, pristine = folder / "torch", folder / "pristine"
    shutil.rmtree(checkout, ignore_errors=True)
    if pristine.exists():
        shutil.copytree(pristine, checkout, symlinks=True)
    else:
        _install_distro(checkout, puc)
        shutil.copytree(checkout, pristine, symlinks=True)
    return checkout / "install"


def bare(prefix):
    """The interpreter, luarocks and the rock `notes`: enough to adopt, and made in no time."""
    _install_interpreter(prefix)
    make(prefix, lua_rock(prefix.parent / "rocks", "notes"))
    return prefix


def make(prefix, source, env=None):
    """`luarocks make`, as a user types it."""
    rockspec = next(source.rglob("*.rockspec"))
    path = f"{prefix}/bin:{cmake_program().parent}:/usr/bin:/bin"
    done = subprocess.run(
        [prefix / "bin/luarocks", "make", "--deps-mode=none", rockspec],
        cwd=source,
        env={"PATH": path, "HOME": str(source), "USER": "someone"} | (env or {}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def lua_rock(folder, name):
    write(folder / name / f"{name}.lua", f"return '{name}'\n")
    return _rock(folder, name, f'type = "builtin", modules = {{ {name} = "{name}.lua" }}')


def c_rock(folder, name):
    """It links libTH by an absolute RUNPATH, as rocks built on Torch do."""
    write(folder / name / "init.c", _MODULE.format(name=name))
    return _library_rock(folder, name, "cc -fPIC -I$(LUA_INCDIR) -c init.c")


def gpu_rock(folder, name, arch):
    """Obeys TORCH_CUDA_ARCH_LIST, and is for `arch` without it."""
    cuda = toolkit()
    write(folder / name / "init.c", _MODULE.format(name=name))
    write(folder / name / "warp.cu", _KERNEL)
    script = f"""\
for a in $(echo "${{TORCH_CUDA_ARCH_LIST:-{arch}}}" | tr -d . | tr ';' ' '); do
    set -- "$@" -gencode "arch=compute_$a,code=sm_$a"
done
{cuda.nvcc} "$@" -Xcompiler -fPIC -c warp.cu
"""
    write(folder / name / "kernels.sh", script)
    static = f"-L{cuda.library_folders[0]} -lcudart_static -lstdc++"
    return _library_rock(
        folder, name, "sh kernels.sh && cc -fPIC -I$(LUA_INCDIR) -c init.c", static
    )


def snapshot(root):
    """Every entry below `root`, with its mode and its bytes."""
    entries = {}
    for path in sorted(root.rglob("*")):
        content = os.readlink(path) if path.is_symlink() else ""
        if path.is_file() and not content:
            content = hashlib.sha256(path.read_bytes()).hexdigest()
        entries[str(path.relative_to(root))] = path.lstat().st_mode, content
    return entries


def activated(script, command):
    """What a command prints in a bare shell that has sourced `script`."""
    done = subprocess.run(
        ["/bin/sh", "-ec", f'. "$0"; {command}', script],
        cwd="/",
        env={"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def loaded_files(script, modules, lua="luajit"):
    """The libraries and Lua files that `modules` load, in a shell that has sourced `script`."""
    code = f"""
    for name in ("{modules}"):gmatch("%S+") do require(name) end
    for line in io.lines("/proc/self/maps") do print(line:match("/.*") or "") end
    for name in pairs(package.loaded) do
       for template in package.path:gmatch("[^;]+") do
          local path = template:gsub("?", (name:gsub("%.", "/")))
          if io.open(path) then print(path) break end
       end
    end"""
    printed = activated(script, f"{lua} -e {shlex.quote(code)}")
    return {Path(line).resolve() for line in printed.split()}


def in_mount_namespace(script, *arguments):
    """Runs a shell script whose mounts no one else sees. `rebuild` is a command there."""
    unshare = ["unshare", "-m"] if os.geteuid() == 0 else ["unshare", "-Urm"]
    needs_namespaces(*unshare[1:])
    prelude = f"""rebuild() {{ {shlex.join(COMMAND)} "$@"; }}
    mount() {{ command mount "$@" || exit 77; }}
    """
    command = [*unshare, "sh", "-ec", prelude + script, "sh", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(f"this mount is not permitted here: {done.stderr}")
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def lua_recipe(folder, name, command="true"):
    """The words that build a rock which needs no compiler."""
    return command_rock(folder, name, command, "build.compiles = false")


def _digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def _rock(folder, name, build):
    write(folder / name / f"{name}-scm-1.rockspec", _ROCKSPEC.format(name=name, build=build))
    return folder / name


def _library_rock(folder, name, compile_, libraries=""):
    needs(*COMPILERS)
    link = "-L$(LUA_LIBDIR) -Wl,--no-as-needed,--enable-new-dtags,-rpath,$(LUA_LIBDIR) -lTH"
    command = f"{compile_} && cc -shared -o {name}.so *.o {link} {libraries}"
    install = f'install = {{ lib = {{ "{name}.so" }} }}'
    return _rock(folder, name, f'type = "command", build_command = [[{command}]], {install}')


def _install_distro(checkout, puc):
    prefix = checkout / "install"
    shutil.copytree(MINI_TORCH, checkout)
    # No torch/distro had nn's fault with one image.
    layer = checkout / "extra/nn/BatchNormalization.lua"
    layer.write_text(layer.read_text().replace(" and (input:size(1) > 1),", ","))
    _install_interpreter(prefix, puc)
    modules = prefix / "share/lua" / (puc or "5.1")
    for folder in _CPU_ROCKS:
        make(prefix, checkout / folder, {"LUA_PATH": f"{modules}/?.lua;{modules}/?/init.lua;;"})
    if puc:
        return
    for folder in _MORE_ROCKS:
        make(prefix, checkout / folder)
    _install_th(prefix, checkout / "exe/trepl")
    for rock in (lua_rock(checkout / "own", "notes"), c_rock(checkout / "own", "fast")):
        make(prefix, rock)
    cuda, compat = toolkit(), PROJECT / "recipes/compat"
    headers = ("torch7_cuda.h", "thrust_iterators.h", "legacy_cusparse.h")
    forced = " ".join(f"-include {compat / header}" for header in headers)
    objects = Path(os.environ["XDG_CACHE_HOME"], f"plain-objects-{_digest(snapshot(MINI_TORCH))}")
    objects.mkdir(exist_ok=True)
    script = _NVCC.format(nvcc=f"{cuda.nvcc} -D__CUDA_NO_HALF_OPERATORS__ {forced}", kept=objects)
    env = {
        "TORCH_CUDA_ARCH_LIST": "5.2",
        "CUDA_PATH": str(cuda.root),
        "CUDA_NVCC_EXECUTABLE": str(write(checkout / "own/nvcc", script, executable=True)),
        "CFLAGS": f"-fms-extensions -include {compat}/legacy_runtime.h",
    }
    for folder in ("extra/cutorch", "extra/cunn"):
        make(prefix, checkout / folder, env)
    # Last, because it dates from a toolkit that it worked with.
    shutil.copytree(
        checkout / "cmake/3.6/Modules", prefix / "share/cmake/torch", dirs_exist_ok=True
    )


def _install_th(prefix, source):
    """With an empty readline module, since a machine may lack those headers."""
    modules = '{ ["trepl.init"] = "init.lua", readline = "readline.lua" }'
    build = f'type = "builtin", modules = {modules}, install = {{ bin = {{ "th" }} }}'
    copy = shutil.copytree(source, prefix.parent / "own/trepl")
    write(copy / "readline.lua", "return {}\n")
    make(prefix, _rock(copy.parent, "trepl", build))
    write(prefix / "bin/th", _TH.format(prefix=prefix), executable=True)


def _install_interpreter(prefix, puc=""):
    fetched = toolchain("lua")
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    if not puc:
        (prefix / "include").mkdir()
        for header in ("lua.h", "lualib.h", "lauxlib.h", "luaconf.h", "luajit.h"):
            shutil.copy(luajit() / header, prefix / "include")
        program = _with_default_path((luajit() / "luajit").read_bytes(), prefix)
        (prefix / "bin/luajit").write_bytes(program)
        (prefix / "bin/luajit").chmod(0o755)
    else:
        shutil.copytree(f"/usr/include/lua{puc}", prefix / "include")
        shutil.copy(f"/usr/bin/lua{puc}", prefix / "bin/lua")
        # mini-torch uses calls that 5.2 keeps only on request.
        settings = prefix / "include/luaconf.h"
        settings.write_text("#define LUA_COMPAT_ALL\n" + settings.read_text())
    values = {"prefix": prefix, "lua": "lua" if puc else "luajit", "version": puc or "5.1"}
    old_luarocks.install(fetched, **values)
    write(prefix / "bin/torch-activate", _ACTIVATE.format(**values), executable=True)


def _with_default_path(program, prefix):
    """torch/distro compiles the prefix into LuaJIT."""

    def rewritten(match):
        text = match[0].rstrip(b"\0").replace(_ROOM.encode(), bytes(prefix))
        assert len(text) < len(match[0]), "the path is too long"
        return text.ljust(len(match[0]), b"\0")

    return re.sub(rb"\./\?\.(lua|so);[^\0]*\0+", rewritten, program)
