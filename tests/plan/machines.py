"""Facts about machines and installs that do not exist."""

from dataclasses import replace
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.cuda import releases
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.coverage import GpuCode
from rebuild.cuda.fatbin import Container
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import parse_targets
from rebuild.cuda.toolkits import Toolkit
from rebuild.install.package_status import InstalledPackage
from rebuild.install.record import Wanted
from rebuild.plan.compare import compare
from rebuild.plan.inputs import Facts, InstallFacts, Request
from rebuild.recipe.loader import load_recipes
from rebuild.resolve.choose import resolve_sources, resolve_tools
from rebuild.rocks.knowledge import known
from rebuild.sources.checkout import Checkout, Folder
from rebuild.system.resources import Resources
from rebuild.toolchain.model import FoundLibrary, Tools
from tests.support import targets_in

BOOK = load_recipes()
STACK = BOOK.in_order(["torch-stack"])
GCC_12, GCC_9 = (Compiler(Path(f"/gcc-{n}"), Path(f"/g++-{n}"), (n, 2, 0)) for n in (12, 9))
(OPENBLAS,) = BOOK.recipes["torch"].libraries
_NEWEST_GCC = {7: (4, 9), 8: (5, 99), 9: (6, 99), 10: (8, 99), 11: (11, 99), 12: (13, 99)}


def cuda(text, libraries="cudart cublas curand cusparse"):
    version, path = Version.parse(text), Path(f"/cuda-{text}")
    chips, gcc = releases.chips_of(version), _NEWEST_GCC.get(version.major, (15, 99))
    held = frozenset(libraries.split())
    return Toolkit(path, version, chips, path / "bin/nvcc", path, (), held, gcc, text)


TOOLS = Tools(
    compilers=(GCC_12, GCC_9),
    toolkits=(cuda("12.1"), cuda("12.9")),
    make=Path("/make"),
    luarocks=Path("/luarocks"),
    libraries={(OPENBLAS, c): FoundLibrary(Path("/libopenblas.so")) for c in (GCC_12, GCC_9)},
    compiler_digests={GCC_12: "12", GCC_9: "9"},
    with_lto=frozenset([GCC_12]),
)


def checkout(**changed):
    folders = {name: Folder(Path("/distro", name), digest="first") for name in STACK}
    folders |= {name: replace(folders[name], **fields) for name, fields in changed.items()}
    return Checkout(Path("/distro"), "named", folders)


def inputs(installed=None, names="torch-stack", arch="5.2,6.1", book=BOOK, **more):
    """`more` holds fields of the configuration, the request, the install and the facts."""

    def fields_of(kind):
        return {name: more.pop(name) for name in list(more) if name in kind.__dataclass_fields__}

    targets = arch and parse_targets(arch)
    config = Configuration(
        prefix=Path("/p"),
        cache=Path("/c"),
        targets=targets,
        targets_from="--arch",
        **fields_of(Configuration),
    )
    wanted = more.pop("wanted", Wanted(lua_heap=config.lua_heap or "small"))
    request = Request(wanted, names.split(), **fields_of(Request))
    install = InstallFacts(installed or {}, exists=bool(installed), **fields_of(InstallFacts))
    usual = {"checkout": checkout(), "tools": TOOLS, "machine": Resources(16, 64 * 10**9)}
    facts = Facts(install, small_heap=known().small_heap, **usual | more)
    return resolve_sources(request, config, book, facts)


def plan(*arguments, **more):
    resolved = resolve_tools(inputs(*arguments, **more))
    if resolved.lock.no_toolkit:
        raise resolved.lock.no_toolkit
    return compare(resolved)


def code(archs):
    targets = targets_in(archs)
    return (
        GpuCode(Path("libTHC.so"), {Container(frozenset(t.arch for t in targets), frozenset()): 1}),
    )


def after(done):
    """The install that a plan leaves."""
    packages = {step.name: step.package() for step in done.steps}
    return {
        name: InstalledPackage(
            package, gpu_code=code(" ".join(package.targets)) if package.targets else ()
        )
        for name, package in packages.items()
    }
