"""What a generation was built from, and what its files were when it was finished."""

import hashlib
import json
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from rebuild.cuda.arch import Target
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.install import relocate
from rebuild.install.linking import RUNTIME_FOLDER
from rebuild.system import files, logins
from rebuild.system.places import STORE_SUFFIX

OWN_FOLDER = ".rebuild"
RECORD_FILE = f"{OWN_FOLDER}/record.json"
FORMAT = 3


def _inside(name: str) -> str:
    """A package's files are removed when it is rebuilt, and a record may come from a bundle."""
    if {"", ".", ".."} & set(name.split("/")):
        raise ValueError("points outside the install")
    return name


_Inside = Annotated[str, AfterValidator(_inside)]
TargetText = Annotated[str, AfterValidator(lambda text: str(Target.parse(text)))]
ToolkitText = Annotated[str, Field(pattern=r"^([0-9]{1,2}\.[0-9]{1,2})?$")]


class StoredModel(BaseModel):
    """Later releases may add keys, which earlier ones pass over."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class FileState(NamedTuple):
    size: int
    mtime_ns: int
    digest: str

    def matches(self, status: os.stat_result) -> bool:
        """Image layers and bundles keep only whole seconds."""
        times = (self.mtime_ns, self.mtime_ns - self.mtime_ns % 10**9)
        return status.st_size == self.size and status.st_mtime_ns in times


class Origin(StoredModel):
    """`identity` is a git source's commit, or a digest of a folder's files or of an archive."""

    kind: Literal["git", "folder", "archive"]
    location: Annotated[str, AfterValidator(logins.without_secrets)]
    identity: str
    subfolder: str = ""

    def __str__(self) -> str:
        return f"{self.location} at {self.identity[:10]}" if self.kind == "git" else self.location


class Package(StoredModel):
    """`files` keeps each digest as built, so a hand edit stays visible in later generations.

    `cures` were applied; for `skipped_cures` the source lacked an anchor.
    """

    key: str
    specification: str = ""
    origin: Origin
    targets: tuple[TargetText, ...] = ()
    toolkit: ToolkitText = ""
    toolkit_path: str = ""
    compiler: str = ""
    compiler_digest: str = ""
    lua_heap: str = ""
    edits: tuple[str, ...] = ()
    cures: tuple[str, ...] = ()
    skipped_cures: tuple[str, ...] = ()
    libraries: dict[str, str] = {}
    files: dict[_Inside, str] = {}

    @property
    def cuda(self) -> Version | None:
        return Version.parse(self.toolkit) if self.toolkit else None


class AddedRock(StoredModel):
    """Where a rock came from: what `add` was given, and the servers if those were named."""

    asked: str
    servers: tuple[str, ...] = ()


class Wanted(StoredModel):
    """What an install should be. `names` are its packages and rocks.

    `recipes` are the user's own files and amendments. With no `checkout`, it has the pins.
    `given` has the conda-forge packages that `--with` gave to each package.
    """

    names: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    lua_heap: str = "small"
    checkout: str = ""
    recipes: tuple[str, ...] = ()
    rocks: dict[str, AddedRock] = {}
    given: dict[str, tuple[str, ...]] = {}

    def edited(self, **changes: object) -> "Wanted":
        return self.model_copy(update=changes)


class Original(StoredModel):
    """The install that a copy was made of. `state` is a digest of its files' sizes and times."""

    prefix: str
    state: str


class Record(StoredModel):
    """`by_hand` names the files that people added or changed in the generations before it.

    `bundle` is the checksum of the bundle that it was imported from. It has no `wanted` if it
    is of an earlier version.
    """

    format: int = FORMAT
    id: str
    path: str
    created: int
    wanted: Wanted | None = None
    bundle: str = ""
    copy_of: Original | None = None
    packages: dict[str, Package] = {}
    files: dict[str, FileState] = {}
    by_hand: tuple[_Inside, ...] = ()

    @property
    def prefix(self) -> str:
        return os.path.dirname(self.path).removesuffix(STORE_SUFFIX)

    @property
    def gpu_packages(self) -> list[Package]:
        return [package for package in self.packages.values() if package.targets]


def read_record(root: Path) -> Record | None:
    """None for an install that we did not build."""
    file = root / RECORD_FILE
    if not file.exists():
        return None
    try:
        data = json.loads(file.read_bytes().decode(errors="surrogateescape"))
        if data["format"] > FORMAT:
            raise RebuildError(f"{file} was written by a later release", "Upgrade rebuild.")
        return Record.model_validate(data)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise RebuildError(
            f"the record {file} is damaged",
            "Run 'rebuild rollback', or delete the file: the install then counts as built by hand.",
        ) from error


def write_record(root: Path, record: Record) -> None:
    """Paths stay unescaped, so that relocating the record is a plain replacement too."""
    (root / OWN_FOLDER).mkdir(exist_ok=True)
    with files.replacing(root / RECORD_FILE) as file:
        text = json.dumps(record.model_dump(), ensure_ascii=False)
        file.write(text.encode(errors="surrogateescape"))


def fingerprint(root: Path, name: str, built_at: str = "") -> str:
    """A digest of a file that relocation leaves as it is."""
    path = root / name
    if path.is_symlink():
        return "-> " + os.readlink(path)
    if (text := relocate.read_if_text(path)) is None:
        return files.digest_of(path)
    return hashlib.sha256(relocate.substitute(text, {built_at or str(root): "\0"})).hexdigest()


def files_in(root: Path) -> dict[str, os.stat_result]:
    """All that an install holds, but for our notes on it."""
    return dict(files.walk(root, skip=(OWN_FOLDER,)))


def scan(root: Path, known: dict[str, FileState]) -> dict[str, FileState]:
    """The state of every file. Those whose size and time match `known` are not read again."""
    states = {}
    for name, status in sorted(files_in(root).items()):
        old = known.get(name)
        digest = old.digest if old and old.matches(status) else fingerprint(root, name)
        states[name] = FileState(status.st_size, status.st_mtime_ns, digest)
    return states


def stamps(root: Path) -> dict[str, tuple[int, ...]]:
    """Enough of each file's status to notice any write to it.

    The run-time libraries are left out: linking them into another generation changes their status.
    """
    found = files.walk(root, skip=(OWN_FOLDER, RUNTIME_FOLDER))
    return {name: stamp(status) for name, status in found}


def stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def differing(then: dict[str, tuple[int, ...]], now: dict[str, tuple[int, ...]]) -> list[str]:
    return sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
