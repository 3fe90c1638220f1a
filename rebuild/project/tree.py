"""A project's folder: which of its files are scripts, and what they reach outside it."""

import json
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from rebuild.errors import UsageError
from rebuild.install.rocks import is_lua_script
from rebuild.project.cpu_options import CpuOptions, Settings, cpu_options, read_settings
from rebuild.rocks.lua_source import Need
from rebuild.rocks.lua_tokens import Tokens
from rebuild.rocks.requires import NATIVE, USUAL_PATHS, LuaTree

_SIGNS_OF_A_TOP = (".git", "README.md", "README")
_LEVELS_TO_A_TOP = 3
_LARGEST_NOTEBOOK = 64 << 20
# A folder with more files that have no ending holds data, and they are not opened.
_MOST_COMMANDS = 200


class ProjectTree(LuaTree):
    """Unlike a rock, a project may load files beside its folder, or behind a link."""

    def __init__(self, root: Path, is_elsewhere: Callable[[str], bool]) -> None:
        super().__init__(root, is_elsewhere)
        self._folders = {"", *map(posixpath.dirname, self.everything)}
        self._settings = cache(self._read_settings)

    @cached_property
    def code_files(self) -> list[str]:
        """Its Lua files, whatever their names end in."""
        bare = Counter(posixpath.dirname(n) for n in self.everything if not _ending(n))
        crowded = {folder for folder, count in bare.items() if count > _MOST_COMMANDS}
        names = (n for n in self.everything if _ending(n) or posixpath.dirname(n) not in crowded)
        return list(filter(self._is_code, names))

    def scripts(self) -> list[str]:
        """Those that no other file loads. Of files that only load each other, the first counts."""
        loads = {name: {f.name for f in self.loaded_by(name)} - {name} for name in self.code_files}
        loaded = {target for targets in loads.values() for target in targets}
        scripts, reached = [], set[str]()
        for name in sorted(loads, key=lambda name: (name in loaded, name.count("/"))):
            if name not in reached:
                scripts.append(name)
                pending = [name]
                for file in pending:
                    new = loads.get(file, set()) - reached
                    pending += new
                    reached |= new
        return scripts

    def start_folder(self, script: str) -> str:
        """The top, unless the script finds more of its files from its own folder."""
        return max(("", posixpath.dirname(script)), key=lambda f: self._count_found(script, f))

    def options_for_the_cpu(self, script: str) -> CpuOptions | None:
        reached = self.trace([script]).reached
        return cpu_options([self._settings(f) for f in reached if reached[f] > Need.SOMETIMES])

    def _read_settings(self, name: str) -> Settings:
        with suppress(OSError):
            return read_settings(Tokens(self._code_of(name).decode(errors="replace")))
        return Settings()

    def _count_found(self, script: str, folder: str) -> int:
        code, count = self.read(script), 0
        templates = [path.template for path in (*USUAL_PATHS, *code.paths)]
        for load in code.loads:
            as_module = [
                template.replace("?", load.name.replace(".", "/")) for template in templates
            ]
            names = [load.name] if load.kind == "file" else as_module
            paths = (posixpath.normpath(posixpath.join(folder, name)) for name in names)
            count += any(map(self._is_file, paths))
        return count

    def _is_code(self, name: str) -> bool:
        with suppress(OSError):
            match _ending(name):
                case ".lua":
                    return True
                case ".ipynb":
                    return bool(self._code_of(name))
                case ".th":
                    return is_lua_script(self.root / name) and not self._head(name)[:1].isdigit()
                case "":
                    return self._head(name) == b"#!" and is_lua_script(self.root / name)
        return False

    def _head(self, name: str) -> bytes:
        with open(f"{self.root}/{name}", "rb") as file:
            return file.read(2)

    def _code_of(self, name: str) -> bytes:
        if _ending(name) != ".ipynb":
            return super()._code_of(name)
        with open(f"{self.root}/{name}", "rb") as file:
            return _lua_cells(file.read(_LARGEST_NOTEBOOK)).encode(errors="replace")

    def _is_lua(self, name: str) -> bool:
        return not name.endswith(NATIVE) and self._is_file(name)

    def _is_file(self, name: str) -> bool:
        if posixpath.dirname(name) in self._folders:
            return super()._is_file(name)
        return os.path.isfile(f"{self.root}/{name}")

    def _lua_files_in(self, folder: str) -> list[str]:
        if folder not in self._folders and folder != ".":
            with suppress(OSError, ValueError):
                names = sorted(os.listdir(f"{self.root}/{folder}"))
                return [f"{folder}/{name}" for name in names if name.endswith(".lua")]
        return super()._lua_files_in(folder)


def root_of(paths: Sequence[Path]) -> Path:
    """The project of one folder, or of some scripts."""
    for path in (path for path in paths if not (os.path.isdir(path) or os.path.isfile(path))):
        raise UsageError(f"there is no folder or script {path}", "Give a project's folder.")
    if len(paths) == 1 and os.path.isdir(paths[0]):
        return paths[0]
    if paths and not any(map(os.path.isdir, paths)):
        tops = [_top_above(script) for script in paths]
        common = Path(os.path.commonpath(tops))
        if all(common in (top, top.parent) or common in tops for top in tops):
            return common
    raise UsageError(
        "one folder is needed, or scripts of one project", "Run it once for each project."
    )


def _top_above(script: Path) -> Path:
    """Scripts are run from the project's top: the current folder, or the one that looks like it."""
    if script.is_relative_to(Path.cwd()) and any(map(os.path.exists, _SIGNS_OF_A_TOP)):
        return Path.cwd()
    nearest = script.parents[:_LEVELS_TO_A_TOP]
    tops = (f for f in nearest if any(os.path.exists(f / sign) for sign in _SIGNS_OF_A_TOP))
    return next(tops, script.parent)


def _ending(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _lua_cells(data: bytes) -> str:
    """The code of a notebook, if that is in Lua."""
    try:
        notebook = json.loads(data)
        about = str(notebook["metadata"]).lower()
        cells = notebook.get("cells") or notebook["worksheets"][0]["cells"]
        code = (c.get("source") or c.get("input", "") for c in cells if c["cell_type"] == "code")
        return "\n".join(map("".join, code)) if "'lua'" in about or "itorch" in about else ""
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""
