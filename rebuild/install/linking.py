"""Library search paths: sets them in a generation, and follows them as the loader would."""

import os
import platform
import re
import shutil
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from os.path import isfile
from pathlib import Path

from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.system import elf, files, process
from rebuild.system.text import text_or_nothing
from rebuild.toolchain.registry import fetched_root

# Run-time libraries copied out of fetched toolchains lie below here, one folder for each.
RUNTIME_FOLDER = "lib/rebuild-runtime"

# Libraries and headers that a rock names by their path lie below here, one folder for each rock.
BROUGHT_FOLDER = "lib/rebuild-libraries"
BUILT_IN_FOLDERS = tuple(
    Path(top, folder)
    for folder in (f"lib/{platform.machine()}-linux-gnu", "lib64", "lib")
    for top in ("/", "/usr")
)

_ORIGIN = "$ORIGIN"
_DRIVERS_OWN = ("libcuda.so.1", "libnvidia-ml.so.1")


def set_search_path(
    root: Path,
    name: str,
    *,
    former_roots: Sequence[str] = (),
    offered: Sequence[Path] = (),
    withdrawn: Sequence[str] = (),
) -> None:
    """Gives a binary a DT_RPATH, which beats LD_LIBRARY_PATH, with its own generation first.

    An `offered` folder is added if it has a library that the binary needs. Entries below
    `former_roots` move into this generation; those below `withdrawn` go.
    """
    path = root / name
    if name.startswith(RUNTIME_FOLDER) or not elf.is_elf(path):
        return
    linkage = elf.read_linkage(path)
    entries = linkage.search_path
    places = (root / "lib", *(folder for folder in offered if folder not in BUILT_IN_FOLDERS))
    providers = [f for f in places if any((f / need).exists() for need in linkage.needed)]
    tied = any(Path(e).is_relative_to(old) for e in entries for old in (*former_roots, *withdrawn))
    # The interpreter's path also serves ffi.load. Any other binary with no tie to us stays as is.
    if not (providers or tied or (name.startswith("libexec/") and linkage.needed)):
        return
    folders = [root / "lib"]
    for entry in entries:
        folder = Path(os.path.normpath(_expand(entry, path)))
        if any(folder.is_relative_to(gone) for gone in withdrawn):
            continue
        if former := next((f for f in former_roots if folder.is_relative_to(f)), None):
            folder = folder if folder.is_relative_to(root) else root / folder.relative_to(former)
        # Upstream's $ORIGIN/../.. leads out of the generation from some of its libraries.
        if folder.is_relative_to(root) or (entry.startswith("/") and folder.name != "stubs"):
            folders.append(folder)
    _write_search_path(path, _entries(root, path, [*folders, *providers]))


def follow_moved_tools(root: Path, name: str, moves: Mapping[str, Path]) -> None:
    """Gives each folder of a search path that has moved its new place, and keeps the order."""
    path = root / name
    if not (moves and elf.is_elf(path)):
        return
    entries = elf.read_linkage(path).rpath
    if moves.keys().isdisjoint(entries):
        return
    # The entry for a toolchain's copy comes back with the toolchain's own.
    copies = {f"{RUNTIME_FOLDER}/{part}" for old in moves for part in Path(old).parts}
    folders = [
        moves.get(entry) or Path(os.path.normpath(_expand(entry, path))) for entry in entries
    ]
    unwanted = {*BUILT_IN_FOLDERS, *(root / copy for copy in copies)}
    _write_search_path(path, _entries(root, path, [f for f in folders if f not in unwanted]))


def search_first(root: Path, name: str, folder: Path, dropping: str = "") -> None:
    """Has a binary look in `folder` right after its own generation, and not in `dropping`.

    That is a fetched toolchain's name, which its copy in the generation has too.
    """
    path = root / name
    kept = (e for e in elf.read_linkage(path).search_path if dropping not in Path(e).parts)
    _write_search_path(path, [*_entries(root, path, [root / "lib", folder]), *kept])


def _write_search_path(path: Path, entries: Iterable[str]) -> None:
    linkage, wanted = elf.read_linkage(path), tuple(dict.fromkeys(entries))
    if (wanted, ()) != (linkage.rpath, linkage.runpath):
        options = "--force-rpath", "--set-rpath", ":".join(wanted)
        with files.writable(path):
            result = process.run([_patchelf(), *options, path])
        if not result.ok:
            raise RebuildError(
                f"cannot set the library path of {path}: {result.output}",
                "Check that the disk has room.",
            )


def resolve_libraries(binary: Path, extra: Sequence[Path] = ()) -> dict[str, Path | None]:
    """Where the loader finds each library that `binary` needs, directly or not; None if nowhere.

    `extra` plays the part of LD_LIBRARY_PATH.
    """
    found: dict[str, Path | None] = {}
    pending: list[tuple[Path, list[Path]]] = [(binary, [])]
    while pending:
        path, inherited = pending.pop(0)
        linkage = _linkage(path, path.stat().st_mtime_ns)
        rpath = [Path(_expand(entry, path)) for entry in linkage.rpath] + inherited
        runpath = [Path(_expand(entry, path)) for entry in linkage.runpath]
        search = [*(() if runpath else rpath), *extra, *runpath, *system_folders()]
        for need in linkage.needed:
            if need not in found:
                found[need] = next((f / need for f in search if isfile(f"{f}/{need}")), None)
                if library := found[need]:
                    pending.append((library, rpath))
    return found


def missing_libraries(binary: Path, extra: Sequence[Path] = ()) -> list[str]:
    """What it needs and the loader would not find. The driver's own come only with a GPU."""
    found = resolve_libraries(binary, extra) if elf.is_elf(binary) else {}
    return [need for need, place in found.items() if not place and need not in _DRIVERS_OWN]


def fetched_libraries(root: Path, names: Iterable[str]) -> dict[str, Path]:
    """What the binaries load from fetched toolchains, by the name each would have in `root`."""
    libraries = {}
    for name in names:
        if elf.is_elf(root / name):
            for need, path in resolve_libraries(root / name).items():
                if path and (toolchain := fetched_root(Path(os.path.normpath(path)))):
                    libraries[f"{RUNTIME_FOLDER}/{toolchain.name}/{need}"] = path.resolve()
    return libraries


def linked_cuda(binaries: Iterable[Path]) -> Version | None:
    """The CUDA that they need at least, going by the names of the libraries that they link."""
    needs = (need for binary in binaries for need in elf.read_linkage(binary).needed)
    matches = (re.fullmatch(r"libcu(?:blas|dart)\.so\.(\d\d?(?:\.\d)?)", need) for need in needs)
    return max((Version.parse(match[1]) for match in matches if match), default=None)


@cache
def system_folders() -> tuple[Path, ...]:
    """The folders that the loader searches unasked: those in its cache, and its built-in ones."""
    strings = text_or_nothing(Path("/etc/ld.so.cache")).split("\0")
    cached = (Path(text).parent for text in strings if text.startswith("/") and ".so" in text)
    folders = dict.fromkeys([*BUILT_IN_FOLDERS, *cached])
    return tuple(f for f in folders if not f.name.endswith(("32", "i386-linux-gnu")))


@cache
def _linkage(path: Path, _changed: int) -> elf.Linkage:
    return elf.read_linkage(path)


def _expand(entry: str, binary: Path) -> str:
    return entry.replace("${ORIGIN}", _ORIGIN).replace(_ORIGIN, str(binary.parent))


def _entries(root: Path, binary: Path, folders: list[Path]) -> Iterator[str]:
    def relative(folder: Path) -> str:
        return f"{_ORIGIN}/{os.path.relpath(folder, binary.parent)}".removesuffix("/.")

    for folder in folders:
        if folder.is_relative_to(root):
            yield relative(folder)
            continue
        # Empty until the generation is exported or deployed; then no binary has to change.
        if toolchain := fetched_root(folder):
            yield relative(root / RUNTIME_FOLDER / toolchain.name)
        yield str(folder)


@cache
def _patchelf() -> str:
    schemes = (sysconfig.get_default_scheme(), "posix_user")
    scripts = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    # pip install --target puts programs beside the packages.
    scripts.append(str(Path(__file__).parents[2] / "bin"))
    if program := shutil.which("patchelf", path=":".join([*scripts, *os.get_exec_path()])):
        return program
    raise RebuildError("patchelf is missing", "Reinstall rebuild; patchelf comes with it.")
