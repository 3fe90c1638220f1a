"""Finds everything that a set of recipes is built with, or what would have to be fetched."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rebuild.builder import luarocks_setup
from rebuild.builder.fetch import check_toolchains_folder, folder_of, is_fetched
from rebuild.builder.libraries import (
    download_of,
    find_library,
    is_second_best,
    preferred_folder,
    prefixes_in_use,
)
from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler, find_compilers, read_compiler
from rebuild.cuda.toolkits import Toolkit, find_toolkits, read_toolkit
from rebuild.errors import RebuildError, UsageError
from rebuild.plan.model import Download, Toolchain
from rebuild.plan.toolkit import Needs, choose_compiler, choose_toolkit, compiler_download
from rebuild.recipe.model import Library, Recipe
from rebuild.settings import Settings
from rebuild.store.install import Install
from rebuild.store.toolchains import fetched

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
        in_use = prefixes_in_use(install)
        for library in (library for recipe in recipes for library in recipe.libraries):
            download = download_of(library)
            if found := find_library(library, compiler, in_use):
                libraries[library.name] = found.prefix
                if is_second_best(library, found.file) and not preferred_folder(library):
                    toolchain = with_second_best(toolchain, library, settings)
            elif not library.without:
                missing[f"{library.name} with its headers"] = download
            elif download:
                optional.append(download)
        toolchain = replace(
            toolchain, compiler=compiler, make=make, ccache=ccache, libraries=libraries
        )
    if not install:
        toolchain = replace(toolchain, luarocks=luarocks_setup.find_luarocks(fetched("lua")))
        if not toolchain.luarocks:
            missing["luarocks 3"] = luarocks_setup.DOWNLOAD
    if missing and not (settings.fetch_toolchain and all(missing.values())):
        hint = "Add --fetch-toolchain to get it from conda-forge, or install it."
        raise RebuildError(
            f"this machine lacks {'; '.join(missing)}",
            hint if all(missing.values()) else "Install it with the system's package manager.",
        )
    wanted = [*filter(None, missing.values()), *optional] if settings.fetch_toolchain else []
    wanted += toolchain.downloads
    if wanted:
        check_toolchains_folder()
    return replace(toolchain, downloads=tuple(dict.fromkeys(wanted))), targets


def with_second_best(toolchain: Toolchain, library: Library, settings: Settings) -> Toolchain:
    """The library's preferred build is not here: fetch it if that is allowed, or else say so."""
    download = download_of(library)
    if settings.fetch_toolchain and download and not is_fetched(download):
        check_toolchains_folder()
        return replace(toolchain, downloads=tuple(dict.fromkeys([*toolchain.downloads, download])))
    others = (other for other in toolchain.second_best if other != library)
    return replace(toolchain, second_best=(*others, library))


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
    if is_fetched(download):
        return folder_of(download) / "bin" / name
    found = shutil.which(name)
    return Path(found).absolute() if found else None
