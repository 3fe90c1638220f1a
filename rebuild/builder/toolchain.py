"""Finds everything that a set of recipes is built with, or what would have to be fetched."""

import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rebuild import files
from rebuild.builder import interpreter
from rebuild.builder.fetch import check_toolchains_folder, folder_of
from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler, find_compilers, read_compiler
from rebuild.cuda.toolkits import Toolkit, find_toolkits, read_toolkit
from rebuild.errors import RebuildError, UsageError
from rebuild.plan.model import Download, Toolchain
from rebuild.plan.toolkit import Needs, choose_compiler, choose_toolkit, compiler_download
from rebuild.recipe.model import Library, Recipe
from rebuild.settings import Settings
from rebuild.store.generation import linked_folders
from rebuild.store.install import Install
from rebuild.store.toolchains import MARKER, fetched

_MAKE = Download("make", ("make",), 3)
_CCACHE = Download("ccache", ("ccache",), 10)


def find_toolchain(
    settings: Settings, recipes: Sequence[Recipe], needs: Needs | None, install: Install | None
) -> tuple[Toolchain, tuple[Target, ...]]:
    """The toolchain, and the targets as it builds them. `needs` is None without GPU code."""
    missing: dict[str, Download | None] = {}
    optional: list[Download] = []
    toolchain, targets = Toolchain(), tuple[Target, ...]()
    if any(recipe.build.compiles for recipe in recipes):
        compilers = _compilers(settings)
        if needs:
            named = settings.toolkit and Path(settings.toolkit).is_absolute()
            choice = choose_toolkit(needs, _toolkits(settings, needs), compilers, fetch=not named)
            toolchain, targets = Toolchain(toolkit=choice.toolkit), choice.targets
            if choice.download:
                missing["a CUDA toolkit"] = choice.download
        compiler = choose_compiler(toolchain.toolkit, compilers)
        if not compiler:
            missing["a gcc with g++"] = _other_compiler(settings, compilers, toolchain.toolkit)
        make, ccache = _program("make", _MAKE), _program("ccache", _CCACHE)
        if not make:
            missing["make"] = _MAKE
        if needs and not ccache:
            optional.append(_CCACHE)
        libraries: dict[str, Path | None] = {}
        in_use = _prefixes_in_use(install)
        for library in (library for recipe in recipes for library in recipe.libraries):
            download = Download(library.name, library.conda) if library.conda else None
            if place := _find_library(library, compiler, download, in_use):
                libraries[library.name] = place[0]
            elif not library.without:
                missing[f"{library.name} with its headers"] = download
            elif download:
                optional.append(download)
        toolchain = replace(
            toolchain, compiler=compiler, make=make, ccache=ccache, libraries=libraries
        )
    if not install:
        toolchain = replace(toolchain, interpreter=interpreter.find_interpreter(fetched("lua-")))
        if not toolchain.interpreter:
            missing["LuaJIT with its headers, and luarocks 3"] = interpreter.DOWNLOAD
    if missing and not (settings.fetch_toolchain and all(missing.values())):
        hint = "Add --fetch-toolchain to get it from conda-forge, or install it."
        raise RebuildError(
            f"this machine lacks {'; '.join(missing)}",
            hint if all(missing.values()) else "Install it with the system's package manager.",
        )
    wanted = [*filter(None, missing.values()), *optional] if settings.fetch_toolchain else []
    if wanted:
        check_toolchains_folder()
    return replace(toolchain, downloads=tuple(dict.fromkeys(wanted))), targets


def identities(
    toolchain: Toolchain, recipes: Mapping[str, Recipe], install: Install | None
) -> dict[str, object]:
    """For each recipe, what decides its result beyond its source and targets. No paths: the
    same tools at another place, as in another container, build the same thing."""
    program = install.real_interpreter if install else None
    fresh = toolchain.interpreter
    headers = install.root / "include" if install else fresh.headers if fresh else None
    luarocks_2 = bool(install and (install.root / "lib/luarocks/rocks").is_dir())
    lua = (
        program.name if program else "luajit",
        install.lua_version if install else "5.1",
        luarocks_2,
        # The binary itself differs by its search path; its headers name the build.
        [
            files.digest_of(h)
            for n in ("lua.h", "luajit.h")
            if headers and (h := headers / n).exists()
        ],
    )
    compiler, toolkit = toolchain.compiler, toolchain.toolkit
    native = (
        platform.machine(),
        platform.libc_ver(),
        compiler and (compiler.version, _contents_of(compiler.cc)),
    )
    return {
        name: (
            lua,
            native if recipe.build.compiles else None,
            toolkit.build if toolkit and recipe.gpu else None,
            [_library_identity(library, toolchain) for library in recipe.libraries],
        )
        for name, recipe in recipes.items()
    }


def _contents_of(program: Path) -> str:
    """A fetched program has its own path written into it, so its package list stands for it."""
    marker = program.parent.parent / MARKER
    return files.digest_of(marker if marker.exists() else program)


def _library_identity(library: Library, toolchain: Toolchain) -> object:
    if library.name not in toolchain.libraries or not toolchain.compiler:
        return None
    prefix = toolchain.libraries[library.name]
    found = _in_prefix(library, prefix) if prefix else _by_compiler(library, toolchain.compiler)
    return found and (found.resolve().name, found.stat().st_size)


def _toolkits(settings: Settings, needs: Needs) -> list[Toolkit]:
    if settings.toolkit and (place := Path(settings.toolkit)).is_absolute():
        if toolkit := read_toolkit(place):
            return [toolkit]
        raise UsageError(
            f"there is no working nvcc in {place}",
            "Give --toolkit a toolkit's folder, or a version. 'rebuild detect' lists them.",
        )
    return find_toolkits([*([Path(needs.preferred)] if needs.preferred else []), *fetched("cuda-")])


def _compilers(settings: Settings) -> list[Compiler]:
    if settings.compiler and (path := Path(settings.compiler)).is_absolute():
        if compiler := read_compiler(path):
            return [compiler]
        raise UsageError(
            f"{path} is not a gcc with a working g++ beside it",
            "Give --compiler a gcc, or a version. 'rebuild detect' lists them.",
        )
    wanted = f"{settings.compiler}." if settings.compiler else ""
    return [c for c in find_compilers(fetched("gcc-")) if f"{c.release}.".startswith(wanted)]


def _other_compiler(
    settings: Settings, compilers: Sequence[Compiler], toolkit: Toolkit | None
) -> Download:
    if settings.compiler and compilers and toolkit:
        raise RebuildError(
            f"CUDA {toolkit.version} does not accept {compilers[0]}", "Leave out --compiler."
        )
    return compiler_download(settings.compiler or "")


def _program(name: str, download: Download) -> Path | None:
    if (folder_of(download) / MARKER).exists():
        return folder_of(download) / "bin" / name
    found = shutil.which(name)
    return Path(found).absolute() if found else None


def _find_library(
    library: Library, compiler: Compiler | None, download: Download | None, in_use: Sequence[Path]
) -> tuple[Path | None] | None:
    """`(prefix,)`, or `(None,)` if the compiler finds it unaided."""
    for prefix in library.prefixes:
        if _in_prefix(library, prefix):
            return (prefix,)
    if compiler and _by_compiler(library, compiler):
        return (None,)
    if download and (folder_of(download) / MARKER).exists():
        return (folder_of(download),)
    return next(((prefix,) for prefix in in_use if _in_prefix(library, prefix)), None)


def _prefixes_in_use(install: Install | None) -> list[Path]:
    """A rebuild must not lose a library merely because it lies where only the old build looked."""
    if not install:
        return []
    folders = (f for f in linked_folders(install.root) if f.name == "lib")
    prefixes = [f.parent for f in folders if str(f.parent) not in install.built_at]
    return [
        p for p in prefixes if os.path.exists(p / MARKER) or not os.path.exists(p / "conda-meta")
    ]


def _in_prefix(library: Library, prefix: Path) -> Path | None:
    if library.header and not os.path.exists(prefix / "include" / library.header):
        return None
    paths = (prefix / "lib" / f"lib{name}.so" for name in library.link)
    return next((path for path in paths if os.path.exists(path)), None)


def _by_compiler(library: Library, compiler: Compiler) -> Path | None:
    if library.header and not compiler.finds_header(library.header):
        return None
    return next(filter(None, map(compiler.find_library, library.link)), None)
