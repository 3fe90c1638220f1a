"""The folder that `rebuild fetch` writes, and that stands in for the network elsewhere."""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from rebuild.errors import RebuildError, UsageError
from rebuild.system import files, logins
from rebuild.system.download import file_name, local_path
from rebuild.system.lock import locked

FORMAT = 1
INDEX = "rebuild-mirror.json"
FETCH_AGAIN = "Run 'rebuild fetch' with the same names and options where there is a network."
COPY_AGAIN = "Copy the folder again, or run 'rebuild fetch' on it where there is a network."
_LOCK = ".lock"
# Release 0.2 left a token in these.
_Key = Annotated[str, AfterValidator(logins.without_secrets)]


class _File(BaseModel):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    sha256: str


class Contents(BaseModel):
    """`files` are by their URL or commit. `refs` has each repository's, None where it lacks one."""

    format: int = FORMAT
    toolchains: list[str] = []
    files: dict[_Key, _File] = {}
    refs: dict[_Key, dict[str, str | None]] = {}
    modules: dict[str, str] = {}


class Mirror:
    """It has only plain files under relative names, so that any copy of it is as good."""

    def __init__(self, folder: Path, contents: Contents) -> None:
        self.folder, self.contents = folder, contents
        self.channel, self.rocks = folder / "conda-forge", folder / "rocks"
        self._adding = threading.Lock()

    def file(self, key: str) -> Path | None:
        """None if it never had one. It is checked, since copies get cut short."""
        if not (entry := self.contents.files.get(key)):
            return None
        path = self.folder / "files" / entry.name
        if not os.path.isfile(path) or files.digest_of(path) != entry.sha256:
            raise RebuildError(f"the mirror's {path} is missing or damaged", COPY_AGAIN)
        return path

    def keep(self, key: str, file: Path, label: str = "") -> None:
        digest = files.digest_of(file)
        label = re.sub(r"[^\w.-]", "_", label or file_name(key), flags=re.ASCII)[-80:]
        entry = _File(name=f"{digest[:12]}-{label}", sha256=digest)
        copy_whole(file, self.folder / "files" / entry.name)
        with self._adding:
            self.contents.files[key] = entry

    def lacks(self, what: str) -> RebuildError:
        return RebuildError(f"the mirror {self.folder} lacks {what}", FETCH_AGAIN)

    def save(self) -> None:
        with self._adding, files.replacing(self.folder / INDEX) as file:
            file.write(self.contents.model_dump_json(indent=1).encode())


def is_mirror(place: str | None) -> bool:
    folder = local_path(place) if place else None
    return folder is not None and os.path.isfile(folder / INDEX)


def open_mirror(place: str | None) -> Mirror | None:
    """None unless --mirror names such a folder: it may also name a copy of conda-forge."""
    if not place or not (folder := local_path(place)):
        return None
    if is_mirror(place):
        return _read(folder)
    if any(os.path.isdir(folder / inner) for inner in ("noarch", "conda-forge/noarch")):
        return None
    why = f"it has no {INDEX}" if os.path.isdir(folder) else "there is no such folder"
    raise UsageError(
        f"{folder} is not a mirror: {why}",
        "Give --mirror a folder that 'rebuild fetch' wrote, or the URL of a copy of conda-forge.",
    )


@contextmanager
def filling(folder: Path) -> Iterator[Mirror]:
    """A new mirror, or one to add to. What has arrived stays, even if the rest fails."""
    if os.path.exists(folder) and not is_mirror(str(folder)) and not _is_empty(folder):
        raise UsageError(
            f"{folder} is neither an empty folder nor one that 'rebuild fetch' wrote",
            "Give --to a new folder.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / _LOCK, str(folder)):
        mirror = _read(folder) if is_mirror(str(folder)) else Mirror(folder, Contents())
        mirror.save()
        try:
            yield mirror
        finally:
            mirror.save()


def copy_whole(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, files.replacing(target) as copy:
        shutil.copyfileobj(original, copy)


def _is_empty(folder: Path) -> bool:
    """The top of a new disk counts as empty."""
    return folder.is_dir() and {*os.listdir(folder)} <= {_LOCK, "lost+found"}


def _read(folder: Path) -> Mirror:
    try:
        data = json.loads((folder / INDEX).read_bytes())
        if data["format"] > FORMAT:
            raise RebuildError(
                f"the mirror {folder} has format {data['format']}, and this release reads {FORMAT}",
                "Upgrade rebuild here, or fetch with this release.",
            )
        return Mirror(folder, Contents.model_validate(data))
    except (ValueError, LookupError, TypeError, RecursionError):
        raise RebuildError(
            f"{folder / INDEX} is damaged", "Copy the folder again, or fetch into a new one."
        ) from None
