"""Whether a rock would be loaded in place of a project's own file.

As in Torch7, th searches the install's Lua files, then the current folder's, then the install's
libraries, and then the current folder's.
"""

import shlex
from collections.abc import Mapping

from rebuild.project.model import Module
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.knowledge import known, top_of
from rebuild.rocks.requires import OwnFile
from rebuild.rocks.rockspec import Rockspec


def checked(module: Module, catalogue: Catalogue, coming: Mapping[str, Rockspec | None]) -> Module:
    """`coming` are the rocks that are yet to be built, each with its rockspec if that is known."""
    hider = _installed(module.name, catalogue) or _to_come(module.name, coming)
    if not hider or top_of(module.name) in known().always_installed:
        return module
    rock, is_lua = hider
    for file in (file for file in module.exposed if is_lua or not file.name.endswith(".lua")):
        who = f"the rock {rock}" if rock else f"the install's {catalogue.file_of(module.name)}"
        problem = f"{who} hides the project's {file.name}: th searches the install first"
        return module.blocked("hidden", problem, _way_out(file, rock, is_lua))
    return module


def _installed(module: str, catalogue: Catalogue) -> tuple[str, bool] | None:
    """The rock, if the file is one's, and whether the module is written in Lua."""
    if not (catalogue.install and (file := catalogue.file_of(module))):
        return None
    owners = (rock.name for rock in catalogue.install.rocks.values() if file in (rock.files or ()))
    return next(owners, ""), file.endswith(".lua")


def _to_come(module: str, coming: Mapping[str, Rockspec | None]) -> tuple[str, bool] | None:
    for rock, spec in coming.items():
        modules = (spec and spec.modules) or {rock: ["init.lua"]}
        if files := modules.get(module.replace("/", ".")):
            return rock, files[0].endswith(".lua")
    return None


def _way_out(file: OwnFile, rock: str, hider_is_lua: bool) -> str:
    ways = "Rename the file"
    ways += f", or run 'rebuild remove {shlex.quote(rock)}' if nothing needs that rock" * bool(rock)
    # No path puts a library before a Lua file.
    if file.path and hider_is_lua == file.name.endswith(".lua"):
        variable = "package.path" if hider_is_lua else "package.cpath"
        line = f"{variable} = '{file.path.template};' .. {variable}"
        return f"{ways}. Or begin the script with: {line}"
    return f"{ways}."
