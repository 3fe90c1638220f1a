"""The tools that a machine has, and those of them that a plan uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rebuild.cuda.compilers import Compiler
from rebuild.cuda.coverage import GpuCode
from rebuild.cuda.releases import Version
from rebuild.cuda.toolkits import Toolkit
from rebuild.recipe.model import Library
from rebuild.system.files import digest_text
from rebuild.system.glibc import Host

# conda-forge builds for the first, and its newer CUDA libraries for the second.
OLD_GLIBC, NEWER_GLIBC = (2, 17), (2, 28)


@dataclass(frozen=True)
class Download:
    """One part of a toolchain, to be had from conda-forge. The user named one that is `given`."""

    name: str
    specs: tuple[str, ...]
    about_mb: int = 20
    licence: str = ""
    given: bool = False

    def __str__(self) -> str:
        return ", ".join(self.specs) if self.given else self.name

    @property
    def folder_name(self) -> str:
        """Named for its contents, so that no later fetch changes what a build links against."""
        return f"{self.name}-{digest_text(sorted(self.specs))[:8]}"


MAKE = Download("make", ("make",), 3)
CCACHE = Download("ccache", ("ccache",), 10)
LUAROCKS = Download("luarocks", ("luarocks>=3.8,<4",), 3)


def download_of(library: Library) -> Download | None:
    download = Download(library.name, library.conda, library.download_mb, given=library.given)
    return download if library.conda else None


@dataclass(frozen=True)
class FoundLibrary:
    """`prefix` is None where the compiler finds it unaided. `identity` goes into cache keys.

    `second_best`: it is not the preferred build, and that is not to be had here.
    `opened_as` is the name by which Lua opens it. `cuda` and `code` are for one with kernels.
    Unless it `is_linked`, `file` is a header, a program, or the folder of packages that were given.
    The install gets the fetched `programs`, and those of `openable` if Lua may open them.
    """

    file: Path
    prefix: Path | None = None
    identity: tuple[str, int] = ("", 0)
    second_best: bool = False
    opened_as: str = ""
    name: str = ""
    cuda: int = 0
    code: tuple[GpuCode, ...] = field(default=(), compare=False)
    is_linked: bool = True
    programs: tuple[Path, ...] = ()
    openable: tuple[Path, ...] = ()

    @property
    def folder(self) -> Path:
        """Where its libraries lie."""
        return self.prefix / "lib" if self.prefix and not self.is_linked else self.file.parent


@dataclass(frozen=True)
class Tools:
    """What this machine has. A toolkit or compiler that was named by its path is the only one.

    `libraries` has what each compiler finds, and under None what is found with no compiler.
    `gpu_libraries` has every copy of those with kernels, since the targets decide among them.
    `fetched` has the complete downloads, by their folders' names.
    `system` stands for the processor and the C library, and `host` has the version of that.
    `on_offer` names the downloads that a mirror folder holds; None if any can be had.
    `to_fetch` are the exact versions that a lock file names, and that are not here.
    """

    compilers: tuple[Compiler, ...] = ()
    toolkits: tuple[Toolkit, ...] = ()
    make: Path | None = None
    ccache: Path | None = None
    luarocks: Path | None = None
    libraries: Mapping[tuple[Library, Compiler | None], FoundLibrary] = field(default_factory=dict)
    gpu_libraries: Mapping[Library, tuple[FoundLibrary, ...]] = field(default_factory=dict)
    compiler_digests: Mapping[Compiler, str] = field(default_factory=dict)
    with_lto: frozenset[Compiler] = frozenset()
    fetched: Mapping[str, Path] = field(default_factory=dict)
    system: tuple[str, ...] = ()
    host: Host | None = None
    on_offer: frozenset[str] | None = None
    to_fetch: Mapping[Library, Download] = field(default_factory=dict)


@dataclass(frozen=True)
class Toolchain:
    """A part that is None is not needed, or is still among the `downloads`.

    `toolkit_extras` has the prefixes of libraries that the toolkit lacks and that came by
    themselves. `second_best` are the libraries of which the preferred build is not to be had.
    """

    toolkit: Toolkit | None = None
    toolkit_extras: Mapping[str, Path] = field(default_factory=dict)
    compiler: Compiler | None = None
    make: Path | None = None
    ccache: Path | None = None
    luarocks: Path | None = None
    libraries: Mapping[Library, FoundLibrary] = field(default_factory=dict)
    second_best: tuple[Library, ...] = ()
    downloads: tuple[Download, ...] = ()

    @property
    def version(self) -> Version | None:
        """The toolkit's."""
        return self.toolkit.version if self.toolkit else None

    @property
    def paths(self) -> list[Path]:
        """Something inside each part."""
        parts = [self.make, self.ccache, self.luarocks, *self.toolkit_extras.values()]
        parts += [self.compiler.cc] if self.compiler else []
        parts += [self.toolkit.path] if self.toolkit else []
        return [*filter(None, parts), *(found.file for found in self.libraries.values())]
