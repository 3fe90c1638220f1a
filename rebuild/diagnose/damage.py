"""Faults in the install's own files: moved, missing, of different dates, or shadowed."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding
from rebuild.install import linking, relocate, rocks, sharing
from rebuild.install.tree import Install
from rebuild.recipe.conventions import Bindings, conventions
from rebuild.recipe.model import INTERPRETER
from rebuild.store import launcher
from rebuild.system import elf, places
from rebuild.system.scripts import literal
from rebuild.system.text import listed, some, text_or_nothing
from rebuild.toolchain import registry
from rebuild.verify import lua
from rebuild.verify.lua_checks import SECONDS_TO_START

_DAY = 86400
_GONE = "A library that the install was built against is gone."
_CUDA_FOLDERS = ("usr/local/cuda*/lib64", "usr/local/cuda*/lib", "opt/cuda*/lib64")


def moved(exam: Examination) -> Iterator[Fault]:
    if former := exam.install.moved_from:
        fate = "loads that one's files" if os.path.exists(former) else "cannot find its own files"
        summary = f"The install was moved or copied, and {fate}."
        evidence = f"it is at {exam.install.root}, and its files name {former}"
        yield Fault(Finding("shared-library-missing", "yes", summary, evidence, exam.repair))


def missing_rocks(exam: Examination) -> Iterator[Fault]:
    install = exam.install
    summary = "{} is listed as installed, but its files are gone or damaged."
    for name, found in exam.packages.items():
        gone = [*found.missing, *found.damaged]
        has_kernels = any(code.containers for code in found.gpu_code)
        if exam.book.recipes[name].must_hold_kernels and not has_kernels:
            gone = gone or ["its GPU library"]
        if gone:
            remedy = exam.repair
            if found.package and name != INTERPRETER and name not in install.listed_rocks:
                remedy += f"\nIf you meant to remove it, run: {exam.command(f'remove {name}')}"
            finding = Finding("module-not-found", "yes", summary.format(name), some(gone), remedy)
            yield Fault(finding, (name,))
    with_recipe = {exam.book.recipes[name].rock for name in exam.packages}
    for rock in sorted((install.listed_rocks | install.rocks.keys()) - with_recipe):
        if missing := install.missing_files(rock):
            evidence, remedy = some(missing), _add_afresh(exam, rock)
            yield Fault(Finding("module-not-found", "no", summary.format(rock), evidence, remedy))


def missing_libraries(exam: Examination) -> Iterator[Fault]:
    needers: dict[str, list[Path]] = {}
    for binary in (exam.install.root / name for name in sharing.own_binaries(exam.install.root)):
        for need in linking.missing_libraries(binary, _library_path(exam)):
            needers.setdefault(need, []).append(binary)
    ours: dict[str, list[Path]] = {}
    for need, binaries in needers.items():
        evidence = f"{need} is needed by {some(binary.name for binary in binaries)}"
        elsewhere = [f for p in _CUDA_FOLDERS for f in Path("/").glob(p) if (f / need).exists()]
        if elsewhere:
            summary = "A library is on this machine, but not where the loader looks."
            remedy = f'export LD_LIBRARY_PATH={shlex.quote(str(elsewhere[0]))}:"$LD_LIBRARY_PATH"'
            yield Fault(Finding("shared-library-missing", "no", summary, evidence, remedy))
        elif exam.packages_of(binaries):
            ours[need] = binaries
        else:
            rock = exam.rock_of(binaries[0])
            remedy = f"Install {need}" + (f", or run: {_add_afresh(exam, rock)}" if rock else "")
            yield Fault(Finding("shared-library-missing", "no", _GONE, evidence, remedy))
    if ours:
        yield _lost_by_known_packages(exam, ours)


def private_libraries(exam: Examination) -> Iterator[Fault]:
    """Its owner can run it, so only the modes show that others cannot."""
    found = sharing.private_libraries(exam.install.root).values()
    if libraries := sorted({str(path) for needs in found for path in needs.values()}):
        summary = "Other users may read this install, but not the libraries that it loads."
        finding = Finding("shared-library-missing", "yes", summary, some(libraries), exam.repair)
        yield Fault(finding, tolerable=True, relinkable=True)


def _lost_by_known_packages(exam: Examination, needers: dict[str, list[Path]]) -> Fault:
    binaries = list(dict.fromkeys(binary for found in needers.values() for binary in found))
    evidence = f"{listed(needers)}, needed by {some(binary.name for binary in binaries)}"
    entries = [Path(entry) for binary in binaries for entry in elf.read_linkage(binary).rpath]
    packages = exam.packages_of(binaries)
    if closed := next(filter(sharing.is_closed_to_us, filter(Path.is_absolute, entries)), None):
        summary = "The install loads libraries from a folder that you may not read."
        remedy = (
            f"Ask its owner to run: {exam.repair}\n"
            f"Or mend a copy of your own: {exam.repair} --into DIR --fetch-toolchain"
        )
        evidence += f"; {closed} is closed to you"
        return Fault(Finding("shared-library-missing", "no", summary, evidence, remedy), packages)
    used = {e.name for e in entries if e.parent.name == Path(linking.RUNTIME_FOLDER).name}
    if lost := sorted(used - {toolchain.name for toolchain in registry.fetched()}):
        evidence += f"; {places.toolchains_folder()} has no {listed(lost, 'or')}"
    remedy = f"{exam.repair} --fetch-toolchain" if lost else exam.repair
    finding = Finding("shared-library-missing", "yes", _GONE, evidence, remedy)
    return Fault(finding, packages)


def different_dates(exam: Examination) -> Iterator[Fault]:
    """A package is at risk when what it was compiled against is replaced, or is far older."""
    install, recipes = exam.install, exam.book.recipes
    dates = {
        name: (install.root / rock.folder / "rock_manifest").stat().st_mtime
        for name in exam.packages
        if (rock := install.rocks.get(recipes[name].rock)) and rock.files is not None
    }
    by_hand = {name for name in dates if not exam.packages[name].package}
    skews: list[tuple[str, str]] = []
    for name in dates:
        for need in recipes[name].depends:
            if need not in by_hand or not recipes[need].build.compiles:
                continue
            gap = dates[need] - dates[name]
            if recipes[name].general_cures and (gap <= 0 or name in by_hand):
                continue
            if name not in by_hand:
                skews.append((name, f"{need} was reinstalled by hand after {name} was built"))
            elif gap > _DAY or gap < -180 * _DAY:
                days = _day(dates[need]), _day(dates[name])
                skews.append((name, f"{need} is from {days[0]}, {name} from {days[1]}"))
    if skews:
        summary = "Packages that must be built together are from different dates."
        evidence = "; ".join(text for _, text in skews)
        finding = Finding("package-version-skew", "yes", summary, evidence, exam.repair)
        yield Fault(finding, tuple(dict(skews)))


def shadowed(exam: Examination) -> Iterator[Fault]:
    local, install = places.home() / launcher.OWN_ROCKS, exam.install
    if not os.access(local, os.R_OK | os.X_OK) or local.resolve() == install.root:
        return
    ours = {exam.book.recipes[name].rock for name in exam.packages}
    own = set(rocks.read_rocks(local, install.lua_version))
    twins = own & ours
    twins |= {rock for rock in ours if (local / f"share/lua/{install.lua_version}/{rock}").is_dir()}
    twins |= {r for r in ours if (local / f"lib/lua/{install.lua_version}/lib{r}.so").exists()}
    if not twins:
        return
    summary = "Copies in ~/.luarocks can be loaded in place of the install's own."
    if comes_first := _always_comes_first(install):
        summary = (
            "Copies in ~/.luarocks are passed over for the install's own, "
            "but files that only they have are mixed in."
        )
    remedy = shlex.join(["mv", str(local), f"{local}.set-aside"])
    # The user's other rocks are there to stay.
    if twins < own:
        remove = [f"{exam.config.prefix}/bin/luarocks", "remove", "--local", "--force"]
        remedy = " && ".join(shlex.join([*remove, rock]) for rock in sorted(twins))
    evidence = f"{local} has {listed(sorted(twins))}"
    finding = Finding("package-version-skew", "after-fix", summary, evidence, remedy)
    yield Fault(finding, tolerable=comes_first)


def _always_comes_first(install: Install) -> bool:
    """The launcher sees to that, but a command that luarocks wrote may put ~/.luarocks before."""
    commands = (install.root / name for rock in install.rocks.values() for name in rock.commands)
    texts = (relocate.read_if_text(command) or b"" for command in commands if command.is_file())
    is_launched = install.real_interpreter != install.interpreter
    return is_launched and not any(f"/{launcher.OWN_ROCKS}/".encode() in text for text in texts)


def mismatched_bindings(exam: Examination) -> Iterator[Fault]:
    for bindings in conventions().bindings:
        file = exam.install.root / f"share/lua/{exam.install.lua_version}" / bindings.file
        text, variable = text_or_nothing(file), bindings.variable
        if wanted := re.search(bindings.version, text):
            named = _users_value(exam.install, variable) if variable in text else None
            yield from _mismatch(exam, bindings, wanted[1], named)


def _mismatch(
    exam: Examination, bindings: Bindings, major: str, named: str | None
) -> Iterator[Fault]:
    """The bindings want the version `major`. They open the file `named`, or else search for it."""
    stem, wanted = f"{bindings.library}.so", f"{bindings.library}.so.{major}"
    folders = [*_library_path(exam), *linking.system_folders()]
    found = [library for folder in folders for library in folder.glob(f"{stem}.*")]
    if named is None:
        fits = any(re.match(rf"{re.escape(wanted)}(\.|$)", library.name) for library in found)
        has = some(sorted(set(map(str, found)))) if found else f"no {bindings.library}"
        evidence = f"the loader finds {has}"
    else:
        fits, evidence = _has_soname(Path(named), wanted), f"{bindings.variable} names '{named}'"
    if fits:
        return
    finding = Finding(
        bindings.cause,
        "no",
        f"The {bindings.rock} bindings do not match the {bindings.title} library.",
        f"the bindings want {wanted}; {evidence}",
        f"Install {bindings.title} {major}, then: export {bindings.variable}=/path/to/{wanted}",
    )
    bridge = bindings.bridges.get(major)
    if named is not None and bridge in exam.packages and _has_own_launcher(exam.install):
        yield Fault(finding._replace(remedy=f"unset {bindings.variable}"))
    elif bridge and conventions().gpu_base in exam.packages:
        remedy = f"{exam.repair} --fetch-toolchain gives them {bridge}, which stands in for it."
        below = (name for name in exam.book.recipes[bridge].needs if name not in exam.packages)
        lacking = (*(name for name in below if name in bindings.bridges.values()), bridge)
        yield Fault(finding._replace(rebuild_helps="yes", remedy=remedy), lacking, tolerable=True)
    else:
        if bindings.is_too_old(major) and conventions().gpu_base in exam.packages:
            remedy = bindings.advice_to_replace(exam.command(bindings.replacement))
            finding = finding._replace(remedy=remedy)
        yield Fault(finding, tolerable=not found and named is None)


def _users_value(install: Install, variable: str) -> str | None:
    """None if the launcher drops it. That is asked: it may be older than ours, or the user's."""
    if (value := os.environ.get(variable)) is None:
        return None
    code = f"return {{os.getenv({literal(variable)})}}"
    outcome = lua.run_lua(install, code, {variable: os.path.abspath(value)}, SECONDS_TO_START)
    return value if outcome.status != "passed" or outcome.items else None


def _has_soname(file: Path, soname: str) -> bool:
    """By its content, as the launcher tells it: copies and links go by many names."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return False
    with elf.mapped(file) as content:
        return content.data.find(soname.encode()) >= 0


def _has_own_launcher(install: Install) -> bool:
    return f"bin/{install.interpreter.name}" in install.ever_changed_by_hand()


def _add_afresh(exam: Examination, rock: str) -> str:
    return f"{exam.command('add')} {shlex.quote(rock)} --force"


def _library_path(exam: Examination) -> list[Path]:
    return [exam.install.root / "lib", *places.folders_in("LD_LIBRARY_PATH")]


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))
