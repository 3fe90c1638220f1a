"""Whether every library in an install has code for every GPU, and what it takes to get it."""

import shlex
from collections.abc import Iterator, Sequence

from rebuild.cuda import releases
from rebuild.cuda.arch import Arch
from rebuild.cuda.coverage import GpuCode, Verdict, jit_allowed
from rebuild.cuda.toolkits import Toolkit, find_toolkits
from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding, Helps
from rebuild.system.text import listed
from rebuild.toolchain.registry import fetched


def gpu_code_faults(exam: Examination) -> Iterator[Fault]:
    libraries = exam.install.gpu_libraries
    failing = [code for code in libraries if _cards(exam, [code], "fails")]
    if ours := [code for code in failing if exam.package_of(code.path)]:
        yield from _mismatch(exam, ours)
    yield from (_without_recipe(exam, code) for code in failing if code not in ours)
    if not ours and (slow := [code for code in libraries if _cards(exam, [code], "jit")]):
        yield _only_ptx(exam, slow)


def _cards(exam: Examination, codes: Sequence[GpuCode], verdict: Verdict) -> list[Arch]:
    """Those for which one of `codes` has that verdict."""
    local = set(exam.cards) <= set(exam.gpus.archs)
    driver, jit = exam.config.driver or (exam.gpus.driver_cuda if local else None), jit_allowed()
    return [a for a in exam.cards if verdict in (c.verdict(a, driver, jit=jit) for c in codes)]


def _only_ptx(exam: Examination, codes: Sequence[GpuCode]) -> Fault:
    cards, packages = _cards(exam, codes, "jit"), exam.packages_of(code.path for code in codes)
    if packages:
        remedy = exam.repair
    elif rocks := sorted({exam.rock_of(code.path) for code in codes} - {""}):
        remedy = exam.command(f"add {shlex.join(rocks)}")
    else:
        remedy = f"Build {listed(code.path.name for code in codes)} again, for {listed(cards)}."
    summary = "There is only PTX for this GPU, so a start can take minutes."
    helps: Helps = "yes" if packages else "after-fix"
    finding = Finding("slow-ptx-jit", helps, summary, _evidence(exam, codes, cards), remedy)
    return Fault(finding, packages, tolerable=True)


def _mismatch(exam: Examination, codes: Sequence[GpuCode]) -> Iterator[Fault]:
    cards, packages = _cards(exam, codes, "fails"), exam.packages_of(code.path for code in codes)
    gpus = [exam.book.recipes[name].gpu for name in packages]
    libraries = {library for gpu in gpus if gpu for library in gpu.libraries}
    toolkits = find_toolkits(fetched("cuda-"))
    ready = any(libraries <= one.libraries and all(map(one.builds, cards)) for one in toolkits)
    remedy = exam.repair if ready else f"{exam.repair} --fetch-toolchain"
    summary = "The install has no code for this GPU: 'invalid device function'."
    helps: Helps = "yes" if ready else "after-fix"
    evidence = _evidence(exam, codes, cards)
    yield Fault(Finding("arch-mismatch", helps, summary, evidence, remedy), packages)
    for arch in cards:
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


def _without_recipe(exam: Examination, code: GpuCode) -> Fault:
    file, lacking = code.path.relative_to(exam.install.root), _cards(exam, [code], "fails")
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


def _evidence(exam: Examination, codes: Sequence[GpuCode], cards: Sequence[Arch]) -> str:
    names = {gpu.arch: f"{gpu.name} is {gpu.arch}" for gpu in exam.gpus.gpus}
    held = dict.fromkeys(f"{code.path.name} holds {code.describe()}" for code in codes)
    return "; ".join([*(names.get(arch, f"the target is {arch}") for arch in cards), *held])
