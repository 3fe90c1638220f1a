"""Whether one toolkit, installed or on conda-forge, meets a build's needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda import releases
from rebuild.cuda.arch import Arch, Target, merge_targets
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import TargetList
from rebuild.cuda.toolkits import Toolkit
from rebuild.recipe.model import in_range
from rebuild.system.glibc import Host, dotted, is_too_old
from rebuild.system.text import listed
from rebuild.toolchain.model import NEWER_GLIBC, OLD_GLIBC, Download

# What conda-forge offers: the download in MB, and the newest gcc that each accepts.
# Those that Torch7 has been built with come first, the oldest first, since more drivers run it.
FETCHABLE = {
    Version(12, 1): (520, 12),
    Version(13, 0): (780, 15),
    Version(12, 9): (920, 14),
    Version(12, 8): (880, 14),
    Version(12, 6): (550, 13),
    Version(12, 4): (520, 13),
    Version(13, 1): (740, 15),
}
_COMPILER_PACKAGES = ("cuda-nvcc-impl", "cuda-nvcc-tools", "cuda-cccl")
_RUNTIME_PACKAGES = ("cuda-cudart-dev", "cuda-cudart-static")
_EXTRA_MB = 100
_NOWHERE = Path("conda-forge")
FETCHED_GCC = "12"
_LICENCE = (
    "CUDA comes under NVIDIA's licence, the CUDA Toolkit EULA "
    "(https://docs.nvidia.com/cuda/eula/); by fetching it you accept that."
)


@dataclass(frozen=True)
class ToolkitRequirements:
    """`gpus` are the cards behind `driver`. `preferred` is the toolkit of the last build.

    `fetched` names the folders of the downloads that are here, and `on_offer` is as in `Tools`.
    `gcc` is the version that a download would bring; empty if the user has ruled that out.
    `host` builds, `node` has the oldest glibc of those that run, and `driver_node` has `driver`.
    """

    targets: TargetList
    compilers: Sequence[Compiler] = ()
    ptx: bool = False
    libraries: frozenset[str] = frozenset()
    ranges: tuple[tuple[str, str], ...] = ()
    driver: Version | None = None
    gpus: tuple[Arch, ...] = ()
    version: str = ""
    preferred: str = ""
    may_fetch: bool = False
    fetched: frozenset[str] = frozenset()
    on_offer: frozenset[str] | None = None
    gcc: str = FETCHED_GCC
    host: Host | None = None
    node: Host | None = None
    driver_node: str = ""

    def met_by(self, toolkits: Iterable[Toolkit]) -> list[Toolkit]:
        return [toolkit for toolkit in toolkits if not self.objection(toolkit)]

    def objection(self, toolkit: Toolkit) -> str:
        if self.version and not in_range(toolkit.version, self.version):
            return f"is not the {self.version} that was asked for"
        return "; ".join(filter(None, [*self._objections(toolkit), self._lack_of_gcc(toolkit)]))

    def targets_with(self, toolkit: Toolkit) -> tuple[Target, ...]:
        """The targets as this toolkit would build them: `all` spelt out, and --ptx applied."""
        desktop = [chip for chip in toolkit.chips if not chip.is_tegra]
        targets = [*self.targets.targets, *(Target(c) for c in desktop if self.targets.everything)]
        if self.ptx and targets and desktop:
            newest = max(desktop)
            targets = [Target(newest) if t.arch.chip > newest else t for t in targets]
            targets.append(Target(max(target.arch for target in targets).chip, ptx=True))
        return merge_targets(targets)

    def extra_libraries(self, toolkit: Toolkit) -> dict[str, Download]:
        """The install's own toolkit is added to, since another would mean compiling all again."""
        if str(toolkit.path) != self.preferred or toolkit.version not in FETCHABLE:
            return {}
        extras, may_fetch = {}, self.may_fetch and self._is_on_offer(toolkit.version)
        for name in sorted(self.libraries - toolkit.libraries - {"cudart"}):
            specs = f"cuda-version={toolkit.version}", f"lib{name.lower()}-dev"
            extra = Download(
                f"{name.lower()}-for-cuda-{toolkit.version}", specs, _EXTRA_MB, _LICENCE
            )
            if may_fetch or extra.folder_name in self.fetched:
                extras[name] = extra
        return extras

    def on_conda_forge(self, version: Version) -> Toolkit:
        return Toolkit(
            path=_NOWHERE,
            version=version,
            chips=releases.chips_of(version),
            nvcc=_NOWHERE,
            root=_NOWHERE,
            libraries=self.libraries | {"cudart"},
            newest_gcc=(FETCHABLE[version][1], 99),
            needs_glibc=OLD_GLIBC if releases.runs_on_glibc(version, OLD_GLIBC) else NEWER_GLIBC,
            clashes_with=(2, 41) if version.major < 13 else (2, 42),
        )

    def download(self, version: Version) -> Download:
        libraries = [f"lib{name.lower()}-dev" for name in sorted(self.libraries - {"cudart"})]
        specs = (f"cuda-version={version}", *_COMPILER_PACKAGES, *_RUNTIME_PACKAGES, *libraries)
        return Download(f"cuda-{version}", specs, FETCHABLE[version][0], _LICENCE)

    def _objections(self, toolkit: Toolkit) -> Iterator[str]:
        version, driver, targets = toolkit.version, self.driver, self.targets_with(toolkit)
        if unbuilt := [target.arch for target in targets if not toolkit.builds(target.arch)]:
            span = f"{min(toolkit.chips)} to {max(toolkit.chips)}" if toolkit.chips else "nothing"
            yield f"cannot build {listed(unbuilt, 'or')} (it builds {span})"
        at_hand = {*toolkit.libraries, *self.extra_libraries(toolkit)}
        if lacking := sorted({"cudart", *self.libraries} - at_hand):
            yield f"is incomplete: it lacks {listed(lacking)}"
        for name, bounds in self.ranges:
            if not in_range(version, bounds):
                yield f"is outside the CUDA {bounds} that {name} needs"
        if driver and not releases.runs_machine_code(driver, version):
            which = f"that of the node {self.driver_node}" if self.driver_node else "this one"
            yield f"needs a newer driver than {which}, which is at CUDA {driver}"
        elif driver and version > driver and any(_needs_ptx(gpu, targets) for gpu in self.gpus):
            where = f" on the node {self.driver_node}" if self.driver_node else ""
            yield f"writes PTX that a driver at CUDA {driver} cannot read{where}"
        # An installed toolkit has shown that it runs here.
        hosts = (self.node, self.host if toolkit.path == _NOWHERE else None)
        if old := next((host for host in hosts if is_too_old(host, toolkit.needs_glibc)), None):
            yield f"needs glibc {dotted(toolkit.needs_glibc)}, and {old}"
        if toolkit.path == _NOWHERE and not self._is_on_offer(version):
            yield "is not in the mirror"

    def _is_on_offer(self, version: Version) -> bool:
        return self.on_offer is None or self.download(version).name in self.on_offer

    def _lack_of_gcc(self, toolkit: Toolkit) -> str:
        may_fetch = self.may_fetch and self.gcc and not is_too_old(self.node, OLD_GLIBC)
        if may_fetch and _accepts(toolkit, tuple(map(int, self.gcc.split(".")))):
            return ""
        accepted = (compiler for compiler in self.compilers if _accepts(toolkit, compiler.version))
        if troubles := [unfitness(compiler, toolkit, self.node) for compiler in accepted]:
            return f"has no compiler here: {troubles[0]}" if all(troubles) else ""
        newest = ".".join(str(part) for part in toolkit.newest_gcc or () if part != 99)
        found = listed([f"gcc {c.release}" for c in self.compilers] or ["no gcc with g++"])
        return f"accepts no compiler here (up to gcc {newest or '?'}; found {found})"


def unfitness(compiler: Compiler, toolkit: Toolkit | None, node: Host | None = None) -> str:
    """Why this compiler will not do; empty if it will."""
    if toolkit and not _accepts(toolkit, compiler.version):
        return f"CUDA {toolkit.version} does not accept {compiler}"
    if compiler.builds_for and is_too_old(node, compiler.builds_for):
        return f"{compiler} builds for glibc {dotted(compiler.builds_for)}, and {node}"
    headers, clash = compiler.glibc, toolkit and toolkit.clashes_with
    if toolkit and headers and clash and headers >= clash:
        return (
            f"{compiler} has the headers of glibc {dotted(headers)}, "
            f"which clash with those of CUDA {toolkit.version}"
        )
    return ""


def _accepts(toolkit: Toolkit, gcc: tuple[int, ...]) -> bool:
    # The C++ that Thrust is written in sets the lower limit.
    oldest = 7 if toolkit.version >= (13, 0) else 6 if toolkit.version >= (12, 0) else 4
    return gcc[0] >= oldest and (not toolkit.newest_gcc or gcc[:2] <= toolkit.newest_gcc)


def _needs_ptx(gpu: Arch, targets: Sequence[Target]) -> bool:
    serving = [target for target in targets if target.serves(gpu)]
    return bool(serving) and not any(target.arch.machine_code_runs_on(gpu) for target in serving)
