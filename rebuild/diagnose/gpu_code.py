"""Whether every library in an install has code for every GPU, and what it takes to get it."""

import shlex
from collections.abc import Iterator, Sequence

from rebuild.cuda import releases
from rebuild.cuda.arch import Arch
from rebuild.cuda.coverage import GpuCode, jit_allowed
from rebuild.cuda.toolkits import Toolkit, find_toolkits
from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding, Helps
from rebuild.system.text import listed
from rebuild.toolchain.registry import fetched


def gpu_code_faults(exam: Examination) -> Iterator[Fault]:
    local = set(exam.cards) <= set(exam.gpus.archs)
    driver = exam.config.driver or (exam.gpus.driver_cuda if local else None)
    failing: dict[Arch, list[GpuCode]] = {}
    slow: dict[Arch, list[GpuCode]] = {}
    without_recipe: list[Fault] = []
    for code in exam.install.gpu_libraries:
        verdicts = {arch: code.verdict(arch, driver, jit=jit_allowed()) for arch in exam.cards}
        for arch in (arch for arch, verdict in verdicts.items() if verdict == "jit"):
            slow.setdefault(arch, []).append(code)
        lacking = [arch for arch, verdict in verdicts.items() if verdict == "fails"]
        if exam.package_of(code.path):
            for arch in lacking:
                failing.setdefault(arch, []).append(code)
        elif lacking:
            without_recipe.append(_without_recipe(exam, code, lacking))
    if failing:
        yield from _mismatch(exam, failing)
    yield from without_recipe
    if slow and not failing:
        packages = _packages(exam, slow)
        summary = "There is only PTX for this GPU, so a start can take minutes."
        remedy = exam.repair if packages else _build_for_the_gpu(exam, slow)
        helps: Helps = "yes" if packages else "after-fix"
        finding = Finding("slow-ptx-jit", helps, summary, _evidence(exam, slow), remedy)
        yield Fault(finding, packages, tolerable=True)


def _build_for_the_gpu(exam: Examination, codes: dict[Arch, list[GpuCode]]) -> str:
    paths = dict.fromkeys(code.path for found in codes.values() for code in found)
    rocks = sorted(set(filter(None, map(exam.rock_of, paths))))
    if rocks:
        return exam.command(f"add {shlex.join(rocks)}")
    return f"Build {listed(path.name for path in paths)} again, for {listed(codes)}."


def _mismatch(exam: Examination, failing: dict[Arch, list[GpuCode]]) -> Iterator[Fault]:
    packages = _packages(exam, failing)
    gpus = [exam.book.recipes[name].gpu for name in packages]
    libraries = {library for gpu in gpus if gpu for library in gpu.libraries}
    toolkits = find_toolkits(fetched("cuda-"))
    ready = any(
        libraries <= toolkit.libraries and all(map(toolkit.builds, failing)) for toolkit in toolkits
    )
    remedy = exam.repair if ready else f"{exam.repair} --fetch-toolchain"
    summary = "The install has no code for this GPU: 'invalid device function'."
    helps: Helps = "yes" if ready else "after-fix"
    yield Fault(
        Finding("arch-mismatch", helps, summary, _evidence(exam, failing), remedy), packages
    )
    for arch in failing:
        if toolkits and not any(toolkit.builds(arch) for toolkit in toolkits):
            yield Fault(_toolkit_finding(arch, toolkits, remedy), packages)


def _toolkit_finding(arch: Arch, toolkits: Sequence[Toolkit], remedy: str) -> Finding:
    newest = max(toolkit.version for toolkit in toolkits)
    fitting = releases.releases_for(arch)
    installed = listed(f"CUDA {version}" for version in sorted({t.version for t in toolkits}))
    needs = f"CUDA {fitting[0]} to {fitting[-1]}" if fitting else "a later CUDA"
    evidence = f"{arch} needs {needs}; this machine has {installed}"
    if fitting and newest > fitting[-1]:
        summary = "The installed toolkit no longer builds for this GPU."
        return Finding("arch-dropped-by-toolkit", "after-fix", summary, evidence, remedy)
    summary = "The installed toolkit is too old for this GPU."
    return Finding("arch-too-new-for-toolkit", "after-fix", summary, evidence, remedy)


def _without_recipe(exam: Examination, code: GpuCode, lacking: Sequence[Arch]) -> Fault:
    file = str(code.path.relative_to(exam.install.root))
    evidence = f"{file} holds {code.describe()}; nothing for {listed(lacking)}"
    if code.is_nvidias:
        summary = "One of NVIDIA's own libraries is too old for this GPU."
        remedy = f"Replace {code.path} with a release that supports {listed(lacking)}."
        return Fault(Finding("arch-mismatch", "no", summary, evidence, remedy))
    for name, recipe in exam.book.recipes.items():
        if recipe.gpu and code.path in exam.install.matching(recipe.gpu.files):
            summary = f"A library of {name} has no code for this GPU, and luarocks lists no {name}."
            remedy = f"{exam.command(name)}. If you removed {name}, delete {code.path} too."
            return Fault(Finding("arch-mismatch", "after-fix", summary, evidence, remedy))
    rock = exam.rock_of(code.path) or code.path.name.partition(".")[0].removeprefix("lib")
    summary = f"The rock {rock} has no code for this GPU, and we have no recipe for it."
    remedy = exam.command(f"add {shlex.quote(rock)}")
    remedy += "\nIf no rocks server has it, put its folder or its git URL in place of its name."
    return Fault(Finding("arch-mismatch", "after-fix", summary, evidence, remedy))


def _packages(exam: Examination, codes: dict[Arch, list[GpuCode]]) -> tuple[str, ...]:
    owners = (exam.package_of(code.path) for found in codes.values() for code in found)
    return tuple(dict.fromkeys(filter(None, owners)))


def _evidence(exam: Examination, codes: dict[Arch, list[GpuCode]]) -> str:
    names = {gpu.arch: f"{gpu.name} is {gpu.arch}" for gpu in exam.gpus.gpus}
    held = {f"{c.path.name} holds {c.describe()}": None for found in codes.values() for c in found}
    return "; ".join([*(names.get(arch, f"the target is {arch}") for arch in codes), *held])
