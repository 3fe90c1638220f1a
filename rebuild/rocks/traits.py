"""Reads a rock's source for what its rockspec does not say."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from rebuild.install.rocks import is_lua_script, main_modules
from rebuild.rocks.acquire import RockSource
from rebuild.rocks.knowledge import known
from rebuild.rocks.lua_data import strings, table
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import LuaTree
from rebuild.rocks.rockspec import Rockspec

_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".cuh")
_NOT_BUILT = re.compile(
    r"(^|/)(tests?|examples?|demos?|docs?|benchmarks?|samples?)/", re.IGNORECASE
)
_A_TRIAL = re.compile(r"(^|/)(test|example|demo|bench)[^/]*$", re.IGNORECASE)
_BUILD_FILE = re.compile(r"(^|/)(CMakeLists\.txt|(GNU)?[mM]akefile[^/]*|[^/]*\.(mk|cmake|sh))$")
_FINDER = re.compile(r"(^|/)Find[^/]*(\.cmake$|/)")
_FIND_PACKAGE = re.compile(r"\bfind_package\s*\(\s*([\w+-]+)([^)]*)\)", re.IGNORECASE)
_INCLUDE = re.compile(r"^\s*#\s*include\s*[<\"]([^>\"\n]+)", re.MULTILINE)
_USES_NVCC = re.compile(r"\bnvcc\b|(?i:(enable_language|project)\s*\([^)]*\bCUDA\b)")


class Traits:
    """Of its build: `code` is its C sources, which include `headers`; `scripts` are build files.
    `packages` are those that CMake is to find, each with whether it is required.

    Of its Lua: `lua` has the files that loading it comes to run, and `required` the modules without
    which it does not load.

    `mentioned` are all modules that its code may load, and the packages and headers it asks for.
    """

    def __init__(self, source: RockSource, is_elsewhere: Callable[[str], bool]) -> None:
        spec = source.rockspec
        named = {module: files[0] for module, files in spec.modules.items() if files}
        tree = LuaTree(source.folder, is_elsewhere, {spec.name: _entry(source.folder), **named})
        built = [name for name in tree.everything if not _NOT_BUILT.search(name)]
        self.spec, self.tree = spec, tree

        self.code, self.scripts = _code_and_scripts(source, built)
        self.headers: list[str] = _INCLUDE.findall(self.code)
        self.packages = [(n, "REQUIRED" in more) for n, more in _FIND_PACKAGE.findall(self.scripts)]
        signs = "\n".join([*self.headers, self.scripts])
        self.compiles = bool(self.code) or not spec.is_builtin
        self.compiled_against = _shown_by(signs, known().compiled_against)
        self.cuda = self._cuda(has_kernels=any(name.endswith(".cu") for name in built))
        self.toolkit_libraries = [n for n in known().toolkit_libraries if n in signs.lower()]
        self.nvcc_headers = _shown_by(self.code, known().nvcc_headers)

        trace = tree.trace(_entries(spec, tree, built))
        self.lua = {name: tree.read(name) for name in sorted(trace.reached)}
        self.required = [m for m, u in trace.uses.items() if u.need == Need.ALWAYS and not u.own]
        self.tables = {name for file in self.lua.values() for name in file.tables}
        self.strings = {text for file in self.lua.values() for text in file.strings}

        files = {*self.lua, *_programs(spec, tree)}
        files |= {name for name in (*named.values(), *built) if name.endswith(".lua")}
        loads = (load for name in files for load in tree.read(name).loads if load.kind != "file")
        asked = {*(name for name, _ in self.packages), *" ".join(self.headers).split()}
        self.mentioned = {load.name for load in loads if load.name not in named}
        self.mentioned |= asked - {*map(os.path.basename, built)}

    def _cuda(self, *, has_kernels: bool) -> Literal["no", "optional", "needed"]:
        asks = [must for name, must in self.packages if name.upper() in ("CUDA", "CUDATOOLKIT")]
        if asks:
            return "needed" if all(asks) else "optional"
        return "needed" if has_kernels and _USES_NVCC.search(self.scripts) else "no"


def _shown_by(text: str, patterns: Mapping[str, str]) -> list[str]:
    return [name for name, pattern in patterns.items() if re.search(pattern, text)]


def _code_and_scripts(source: RockSource, names: list[str]) -> tuple[str, str]:
    """The text of its C sources, and that of its build files without their comments."""
    spec, folder = source.rockspec, source.folder
    own = "\n".join(strings(spec.build))
    if spec.is_builtin:
        has_code = any(file.endswith(_CODE) for files in spec.modules.values() for file in files)
        has_code |= "modules" not in spec.build and spec.needs_luarocks_3
        names, own = [name for name in names if has_code and name.endswith(_CODE)], ""
    scripts = (n for n in names if _BUILD_FILE.search(n) and not _FINDER.search(n))
    texts = "\n".join([own, *(_text(folder / name) for name in scripts)])
    code = "\n".join(_text(folder / name) for name in names if name.endswith(_CODE))
    return code, re.sub(r"(?m)(^|\s)#.*", "", texts)


def _text(file: Path) -> str:
    return file.read_text(errors="replace") or "\n"


def _entry(folder: Path) -> str:
    found = (
        path for depth in ("", "*/", "*/*/") for path in sorted(folder.glob(f"{depth}init.lua"))
    )
    names = (str(path.relative_to(folder)) for path in found)
    return next((name for name in names if not _NOT_BUILT.search(name)), "")


def _entries(spec: Rockspec, tree: LuaTree, built: list[str]) -> list[str]:
    """The files that loading it starts with, or its programs if it has no module."""
    main = main_modules(spec.name, spec.modules)
    named = [file for module in main for file in spec.modules[module]]
    namesakes = (file for file in tree.files if Path(file).stem == spec.name)
    guessed = [*filter(None, [_entry(tree.root), *namesakes])]
    if main:
        return [file for file in named if file in tree.files] or guessed[:1]
    if spec.is_builtin and (programs := _programs(spec, tree)):
        return programs
    rest = [file for file in built if file.endswith(".lua") and not _A_TRIAL.search(file)]
    return guessed[:1] or _programs(spec, tree) or rest


def _programs(spec: Rockspec, tree: LuaTree) -> list[str]:
    named = map(os.path.normpath, strings(table(spec.build.get("install")).get("bin")))
    return [name for name in named if name in tree.everything and is_lua_script(tree.root / name)]
