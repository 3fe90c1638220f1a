"""The part of a lock that holds on every machine. Each generation has one, and so may a project."""

import base64
import os
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from rebuild.errors import RebuildError, UsageError
from rebuild.install.record import OWN_FOLDER, AddedRock, Origin
from rebuild.recipe.model import Heap, Inside, Name, name_of_recipe
from rebuild.system import deletion, files
from rebuild.system.text import read_text, read_toml
from rebuild.system.validation import Table, validate

DEFAULT_NAME = "rebuild.lock"
OURS = "rebuild"
STORED = f"{OWN_FOLDER}/lock.toml"
RECIPE_COPIES = f"{OWN_FOLDER}/recipes"
_MARK = "# Written by 'rebuild lock'."
_HEADING = f"{_MARK} 'rebuild sync' makes an install of exactly this.\n"
_LARGEST = 16 << 20


class Encoded(Table):
    """A file that TOML's text would change."""

    base64: str


Contents = str | Encoded


class LockedRock(Table):
    """`recipe` is the derived one, but for its source. `files` is a digest of what that holds.

    It `lacks_secrets` if a URL that its build may use has lost a login or a token.
    """

    added: AddedRock
    files: str
    rockspec: Contents
    recipe: dict[str, Any]
    lacks_secrets: bool = False

    @field_validator("recipe")
    @classmethod
    def _names_its_rockspec(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(build := recipe.get("build"), dict) or "rockspec" not in build:
            raise ValueError("it lacks build.rockspec")
        return recipe


class LockedRecipe(Table):
    """A recipe or an amendment of the user's, with the files beside it that it names."""

    path: str
    text: str
    files: dict[Inside, Contents] = {}  # noqa: RUF012
    lacks_secrets: bool = False

    @property
    def name(self) -> str:
        return name_of_recipe(self.path)

    @property
    def names_a_source(self) -> bool:
        return "source" in tomllib.loads(self.text)


class LockedLibrary(Table):
    """`packages` are the ones from conda-forge that the recipe's `asked` stood for."""

    asked: tuple[str, ...]
    packages: tuple[str, ...]


class LockFile(Table):
    """`targets` and `toolkit` only say what it was built for. `by_hand` could not be pinned."""

    format: Literal[1] = 1
    lua_heap: Heap = "small"
    targets: tuple[str, ...] = ()
    toolkit: str = ""
    checkout: str = ""
    by_hand: tuple[str, ...] = ()
    sources: dict[Name, Origin] = {}  # noqa: RUF012
    given: dict[Name, tuple[str, ...]] = {}  # noqa: RUF012
    libraries: dict[Name, LockedLibrary] = {}  # noqa: RUF012
    rocks: dict[Name, LockedRock] = {}  # noqa: RUF012
    recipes: tuple[LockedRecipe, ...] = ()

    @field_validator("sources")
    @classmethod
    def _are_exact(cls, sources: dict[str, Origin]) -> dict[str, Origin]:
        for name, origin in sources.items():
            if not re.fullmatch("[0-9a-f]{40,64}", origin.identity):
                raise ValueError(f"the identity of {name} is neither a full commit nor a SHA-256")
        return sources

    @property
    def to_fetch(self) -> dict[str, Origin]:
        """The sources but for those that come with rebuild."""
        return {name: origin for name, origin in self.sources.items() if origin.location != OURS}


def read_lock_file(file: Path) -> LockFile:
    """Its relative places count from its own folder."""
    if os.path.isdir(file):
        hint = f"Name the file, such as {file / DEFAULT_NAME}."
        raise UsageError(f"{file} is a folder, not a lock file", hint)
    if not os.path.isfile(file):
        raise UsageError(f"there is no lock file {file}", "'rebuild lock' writes one.")
    lock = validate(LockFile, read_toml(file, _LARGEST), file, extra="forbid")
    if not lock.sources or not lock.rocks.keys() <= lock.sources.keys():
        raise UsageError(f"{file} does not name every source", "Write it again: rebuild lock")

    def absolute(place: str) -> str:
        is_relative = re.match(r"\.\.?(/|$)", place)
        return os.path.normpath(file.parent / place) if is_relative else place

    return _with_places(lock, absolute)


def is_lock_file(file: Path) -> bool:
    """By its heading, which a file that a merge has spoilt still has."""
    with suppress(UsageError):
        return os.path.isfile(file) and _MARK in read_text(file, _LARGEST)[:200]
    return False


def require_replaceable(file: Path) -> None:
    if not is_lock_file(file):
        raise RebuildError(f"{file} exists and is not a lock file", "Name another, or add --force.")
    if re.search(r"\A[^[]*^format *= *(?!1\b)\d", read_text(file, _LARGEST), re.MULTILINE):
        raise RebuildError(f"{file} is from a later release", "Upgrade rebuild, or add --force.")


def write_lock_file(lock: LockFile, file: Path) -> None:
    """Places inside its folder become relative, so that they hold in a clone."""
    import tomli_w

    def relative(place: str) -> str:
        is_inside = os.path.isabs(place) and Path(place).is_relative_to(file.parent)
        return os.path.join(".", Path(place).relative_to(file.parent)) if is_inside else place

    data = {"format": lock.format} | _with_places(lock, relative).model_dump(exclude_defaults=True)
    with files.replacing(file.resolve()) as opened:
        text = _HEADING + tomli_w.dumps(data, multiline_strings=True)
        opened.write(text.encode(errors="replace"))


def stored_lock(root: Path) -> LockFile:
    """Empty for a generation that an earlier release built, or that holds nothing of ours."""
    try:
        return read_lock_file(root / STORED) if os.path.isfile(root / STORED) else LockFile()
    except UsageError as error:
        hint = "Run 'rebuild rollback', or delete the file: the next build writes it again."
        raise RebuildError(error.message, hint) from error


def store_lock(lock: LockFile, root: Path) -> None:
    deletion.remove(root / RECIPE_COPIES)
    (root / STORED).unlink(missing_ok=True)
    if lock.sources:
        unpack_recipes(lock, root)
        write_lock_file(lock, root / STORED)


def not_as_locked(name: str, folder: Path, *, is_there: bool) -> UsageError:
    state = "not as the lock file has it" if is_there else "missing"
    return UsageError(
        f"the source of {name}, {folder}, is {state}",
        "Put the folder that was locked there, or name a checkout with --source. To take it as it "
        "is, build or add it, and run 'rebuild lock' again.",
    )


def copy_of_recipe(root: Path, path: str) -> Path:
    return root / RECIPE_COPIES / files.digest_text(path)[:12] / os.path.basename(path)


def unpack_recipes(lock: LockFile, root: Path) -> None:
    for recipe in lock.recipes:
        copy = copy_of_recipe(root, recipe.path)
        for name, contents in {**recipe.files, copy.name: recipe.text}.items():
            files.make_way_for(copy.parent / name)
            (copy.parent / name).write_bytes(decoded(contents))


def encoded(data: bytes) -> Contents:
    text = data.decode(errors="replace")
    is_plain = text.encode() == data and "\r" not in text
    return text if is_plain else Encoded(base64=base64.b64encode(data).decode())


def decoded(contents: Contents) -> bytes:
    if isinstance(contents, str):
        return contents.encode()
    try:
        return base64.b64decode(contents.base64)
    except ValueError:
        raise UsageError("a file in the lock file is damaged", "Write it again.") from None


def _with_places(lock: LockFile, change: Callable[[str], str]) -> LockFile:
    data = lock.model_dump()
    data["checkout"] = change(lock.checkout)
    for origin in data["sources"].values():
        origin["location"] = change(origin["location"])
    for recipe in data["recipes"]:
        recipe["path"] = change(recipe["path"])
    for added in (rock["added"] for rock in data["rocks"].values()):
        added.update(asked=change(added["asked"]), servers=list(map(change, added["servers"])))
    return LockFile.model_validate(data)
