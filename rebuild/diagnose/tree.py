"""Faults in the install's own files: moved, missing, of different dates, or shadowed."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from rebuild import elf, places
from rebuild.diagnose.finding import Finding
from rebuild.diagnose.patient import Fault, Patient
from rebuild.store import linking, rocks, toolchains
from rebuild.text import listed, some

_DAY = 86400
_GONE = "A library that the install was built against is gone."
_CUDA_FOLDERS = ("usr/local/cuda*/lib64", "usr/local/cuda*/lib", "opt/cuda*/lib64")


def moved(patient: Patient) -> Iterator[Fault]:
    if former := patient.install.moved_from:
        fate = "loads that one's files" if os.path.exists(former) else "cannot find its own files"
        summary = f"The install was moved or copied, and {fate}."
        evidence = f"it is at {patient.install.root}, and its files name {former}"
        yield Fault(Finding("shared-library-missing", "yes", summary, evidence, patient.repair))


def missing_rocks(patient: Patient) -> Iterator[Fault]:
    install = patient.install
    summary = "{} is listed as installed, but its files are gone or damaged."
    for name, found in patient.packages.items():
        gone = [*found.missing, *found.damaged]
        if patient.book.recipes[name].gpu and not any(code.containers for code in found.gpu_code):
            gone = gone or ["its GPU library"]
        if gone:
            finding = Finding(
                "module-not-found", "yes", summary.format(name), some(gone), patient.repair
            )
            yield Fault(finding, (name,))
    with_recipe = {patient.book.recipes[name].rock for name in patient.packages}
    for rock in sorted((install.listed_rocks | install.rocks.keys()) - with_recipe):
        if missing := install.missing_files(rock):
            remedy = shlex.join([f"{patient.settings.prefix}/bin/luarocks", "install", rock])
            yield Fault(
                Finding("module-not-found", "no", summary.format(rock), some(missing), remedy)
            )


def missing_libraries(patient: Patient) -> Iterator[Fault]:
    needers: dict[str, list[Path]] = {}
    for binary in patient.binaries:
        for need in linking.missing_libraries(binary, _library_path(patient)):
            needers.setdefault(need, []).append(binary)
    ours: dict[str, list[Path]] = {}
    for need, binaries in needers.items():
        evidence = f"{need} is needed by {some(binary.name for binary in binaries)}"
        elsewhere = [f for p in _CUDA_FOLDERS for f in Path("/").glob(p) if (f / need).exists()]
        if elsewhere:
            summary = "A library is on this machine, but not where the loader looks."
            remedy = f'export LD_LIBRARY_PATH={shlex.quote(str(elsewhere[0]))}:"$LD_LIBRARY_PATH"'
            yield Fault(Finding("shared-library-missing", "no", summary, evidence, remedy))
        elif any(map(patient.package_of, binaries)):
            ours[need] = binaries
        else:
            rock = patient.rock_of(binaries[0])
            by_hand = shlex.join([f"{patient.settings.prefix}/bin/luarocks", "install", rock])
            remedy = f"Install {need}, or: {by_hand}" if rock else f"Install {need}"
            yield Fault(Finding("shared-library-missing", "no", _GONE, evidence, remedy))
    if ours:
        yield _mendable_loss(patient, ours)


def _mendable_loss(patient: Patient, needers: dict[str, list[Path]]) -> Fault:
    binaries = list(dict.fromkeys(binary for found in needers.values() for binary in found))
    evidence = f"{listed(needers)}, needed by {some(binary.name for binary in binaries)}"
    entries = [Path(entry) for binary in binaries for entry in elf.read_linkage(binary).rpath]
    used = {e.name for e in entries if e.parent.name == Path(linking.RUNTIME_FOLDER).name}
    if lost := sorted(used - {toolchain.name for toolchain in toolchains.fetched()}):
        evidence += f"; {places.toolchains_folder()} has no {listed(lost, 'or')}"
    remedy = f"{patient.repair} --fetch-toolchain" if lost else patient.repair
    finding = Finding("shared-library-missing", "yes", _GONE, evidence, remedy)
    return Fault(finding, tuple(dict.fromkeys(filter(None, map(patient.package_of, binaries)))))


def different_dates(patient: Patient) -> Iterator[Fault]:
    """A package is at risk when what it was compiled against is replaced, or is far older."""
    install, recipes = patient.install, patient.book.recipes
    dates = {
        name: (install.root / rock.folder / "rock_manifest").stat().st_mtime
        for name in patient.packages
        if (rock := install.rocks.get(recipes[name].rock)) and rock.files is not None
    }
    evidence, affected = [], []
    for name in dates:
        below = (need for need in recipes[name].depends if need in dates)
        for need in (
            n for n in below if recipes[n].build.compiles and not patient.packages[n].package
        ):
            gap = dates[need] - dates[name]
            if patient.packages[name].package:
                evidence.append(f"{need} was reinstalled by hand after {name} was built")
            elif gap > _DAY or gap < -180 * _DAY:
                evidence.append(
                    f"{need} is from {_day(dates[need])}, {name} from {_day(dates[name])}"
                )
            else:
                continue
            affected.append(name)
    if affected:
        summary = "Packages that must be built together are from different dates."
        finding = Finding(
            "package-version-skew", "yes", summary, "; ".join(evidence), patient.repair
        )
        yield Fault(finding, tuple(dict.fromkeys(affected)))


def shadowed(patient: Patient) -> Iterator[Fault]:
    local, install = places.home() / ".luarocks", patient.install
    if not os.access(local, os.R_OK | os.X_OK) or local.resolve() == install.root:
        return
    ours = {patient.book.recipes[name].rock for name in patient.packages}
    twins = set(rocks.read_rocks(local, install.lua_version)) & ours
    twins |= {rock for rock in ours if (local / f"share/lua/{install.lua_version}/{rock}").is_dir()}
    twins |= {r for r in ours if (local / f"lib/lua/{install.lua_version}/lib{r}.so").exists()}
    if twins:
        yield Fault(
            Finding(
                "package-version-skew",
                "after-fix",
                "Copies in ~/.luarocks can be loaded in place of the install's own.",
                f"{local} has {listed(sorted(twins))}",
                shlex.join(["mv", str(local), f"{local}.set-aside"]),
            )
        )


def cudnn(patient: Patient) -> Iterator[Fault]:
    install = patient.install
    bindings = install.root / f"share/lua/{install.lua_version}/cudnn/ffi.lua"
    text = bindings.read_text(errors="replace") if bindings.is_file() else ""
    if not (wanted := re.search(r"libcudnn\.so\.(\d+)|libcudnn \(R(\d+)\)", text)):
        return
    major = wanted[1] or wanted[2]
    folders = [*_library_path(patient), *linking.system_folders()]
    found = [library for folder in folders for library in folder.glob("libcudnn.so.*")]
    if (named := os.environ.get("CUDNN_PATH")) and "CUDNN_PATH" in text:
        found = [Path(named).resolve()] if os.path.isfile(named) else []
    if not any(re.match(rf"libcudnn\.so(\.{major}(\.|$)|$)", library.name) for library in found):
        has = some(sorted({str(library) for library in found})) if found else "no libcudnn"
        yield Fault(
            Finding(
                "cudnn-mismatch",
                "no",
                "The cudnn bindings do not match the cuDNN library.",
                f"the bindings want libcudnn.so.{major}; the loader finds {has}",
                f"Install cuDNN {major}, then: export CUDNN_PATH=/path/to/libcudnn.so.{major}",
            ),
            # torch/distro installs the bindings for everyone, with cuDNN or without.
            tolerable=not found and not named,
        )


def _library_path(patient: Patient) -> list[Path]:
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [patient.install.root / "lib", *(Path(e) for e in entries if os.path.isabs(e))]


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))
