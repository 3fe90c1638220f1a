"""Whether a package's GPU libraries hold the targets. This is the check that counts."""

from collections.abc import Iterator, Sequence

from rebuild.cuda.arch import Target
from rebuild.cuda.coverage import GpuCode, jit_allowed
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version, runs_machine_code
from rebuild.install.tree import Install
from rebuild.system.text import listed
from rebuild.verify.check import Check

NAME = "GPU code"


def check_exact(
    package: str, libraries: Sequence[GpuCode], targets: Sequence[Target], *, required: bool = True
) -> Check:
    """For what we built: every container has the targets and nothing else."""
    if not (libraries := _with_kernels(libraries)):
        return _no_kernels(package, required)
    for code in libraries:
        if not code.holds_exactly(targets):
            detail = f"{code.path.name} holds {code.describe()}, not exactly {listed(targets)}"
            return Check(package, NAME, "failed", detail)
    names = listed(code.path.name for code in libraries)
    return Check(package, NAME, "passed", f"{names} holds exactly {listed(targets)}")


def check_covers(
    package: str,
    libraries: Sequence[GpuCode],
    targets: Sequence[Target],
    driver: Version | None = None,
    *,
    required: bool = True,
) -> Check:
    """For an install as found: every container runs on every target."""
    if not (libraries := _with_kernels(libraries)):
        return _no_kernels(package, required)
    result = None
    for code in libraries:
        held = f"{code.path.name} holds {code.describe()}"
        verdicts = {t: code.verdict(t.arch, driver, jit=jit_allowed()) for t in targets}
        failing = [
            target
            for target, verdict in verdicts.items()
            if verdict == "fails" or (target.ptx and target.arch.virtual not in code.ptx)
        ]
        if failing or code.error:
            return Check(package, NAME, "failed", f"{held}; nothing for {listed(failing)}")
        if slow := [target for target, verdict in verdicts.items() if verdict == "jit"]:
            result = Check(
                package, NAME, "warning", f"{held}; {listed(slow)} starts slowly, from PTX"
            )
    return result or Check(package, NAME, "passed", held)


def check_driver(install: Install, gpus: GpuSurvey) -> Iterator[Check]:
    """Whether the driver can run the toolkit that each package was built with."""
    driver = gpus.driver_cuda
    for name, package in install.packages.items():
        if driver and package.cuda and not runs_machine_code(driver, package.cuda):
            detail = f"built with CUDA {package.toolkit}, and the driver is at CUDA {driver}"
            yield Check(name, "driver", "failed", detail)


def _with_kernels(libraries: Sequence[GpuCode]) -> list[GpuCode]:
    return [code for code in libraries if code.containers or code.error]


def _no_kernels(package: str, required: bool) -> Check:
    if not required:
        return Check(package, NAME, "passed", "it holds no kernels")
    return Check(
        package,
        NAME,
        "failed",
        "no file that matches the recipe's gpu.files has kernels",
        "Correct gpu.files; the build's log shows what it installed.",
    )
