"""Shows and converts saved models. None of this needs an install, or runs anything in the file."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from rebuild.errors import RebuildError, UsageError
from rebuild.request import StrPath
from rebuild.system import places
from rebuild.system.files import replacing
from rebuild.system.resources import check_disk
from rebuild.system.text import size
from rebuild.t7 import summary, weights
from rebuild.t7.decode import SavedFile, decode
from rebuild.t7.encode import encode
from rebuild.t7.objects import Storage, all_objects
from rebuild.t7.structure import survey
from rebuild.t7.summary import ModelNeeds, OutlineRow
from rebuild.t7.to_cpu import convert_to_cpu

if TYPE_CHECKING:
    from rebuild.t7.elements import ElementCopier

# Views can stand for far more elements than a file has. Weights may exceed one of these, not both.
_LARGE_OUTPUT, _MOST_GROWTH = 10**9, 100


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class SavedModel:
    """`tensors` are those that `export_model_weights` writes."""

    path: Path
    size: int
    ascii: bool
    long_bytes: int
    needs: ModelNeeds
    parameters: int
    tensors: tuple[TensorInfo, ...]
    outline: tuple[OutlineRow, ...]


class WrittenModel(NamedTuple):
    path: Path
    size: int


def model_needs(file: StrPath) -> ModelNeeds:
    """A saved file's classes and rocks, and whether it needs a GPU. No tensor's data is read."""
    with _opened(file) as (_, saved):
        return summary.needs_of(saved.root)


def inspect_model(file: StrPath) -> SavedModel:
    """What a file that `torch.save` wrote holds and needs."""
    with _opened(file) as (source, saved):
        top = survey(saved.root)
        tensors = weights.named_tensors(top)
        return SavedModel(
            _absolute(file),
            os.fstat(source.fileno()).st_size,
            saved.ascii,
            saved.long_width,
            summary.needs_of(saved.root),
            summary.count_parameters(tensors),
            tuple(TensorInfo(t.name, t.shape, t.tensor.kind.dtype) for t in tensors),
            tuple(summary.outline(top, tensors)),
        )


def convert_model_to_cpu(file: StrPath, out: StrPath, *, force: bool = False) -> WrittenModel:
    """Write a model that gives the same output with no GPU, or name the layers that prevent it."""
    path = check_output(file, out, force)
    with _opened(file) as (source, saved):
        root = convert_to_cpu(saved.root)
        storages = (found for found in all_objects(root) if isinstance(found, Storage))
        check_disk(path.parent, sum(s.count * s.kind.width for s in storages), "the new model")
        with _copier(source, saved, path) as copier, replacing(path) as target:
            encode(root, target, copier.copy_storage)
    return WrittenModel(path, path.stat().st_size)


def export_model_weights(file: StrPath, out: StrPath, *, force: bool = False) -> WrittenModel:
    """Write the parameters, running statistics and tensors outside layers as safetensors."""
    path = check_output(file, out, force)
    with _opened(file) as (source, saved):
        top = survey(saved.root)
        if not (tensors := weights.named_tensors(top)):
            raise RebuildError(f"{file} holds no weights", "'rebuild model' shows what it holds.")
        needed = sum(named.tensor.count * named.tensor.kind.width for named in tensors)
        if needed > max(_LARGE_OUTPUT, _MOST_GROWTH * os.fstat(source.fileno()).st_size):
            raise RebuildError(
                f"the tensors in {file} are views that would fill over {size(min(needed, 10**15))}",
                "--to-cpu keeps them as views.",
            )
        check_disk(path.parent, needed, "the file of weights")
        with _copier(source, saved, path) as copier, replacing(path) as target:
            layers = json.dumps(weights.layer_metadata(top, copier.first_numbers))
            weights.write_safetensors(tensors, {"layers": layers}, target, copier.copy_tensor)
    return WrittenModel(path, path.stat().st_size)


def check_output(file: StrPath, out: StrPath, force: bool) -> Path:
    """Where `out` is, if a file that is made from `file` may be written there."""
    path = _absolute(out)
    if path.exists() and _absolute(file).exists() and path.samefile(_absolute(file)):
        raise UsageError(f"{path} is the model itself, which is never overwritten", "Name another.")
    places.require_writable_file(path)
    if os.path.lexists(path) and not force:
        raise RebuildError(f"{path} exists", "Name another, or add --force.")
    return path


@contextmanager
def _opened(file: StrPath) -> Iterator[tuple[BinaryIO, SavedFile]]:
    path = _absolute(file)
    if not path.is_file():
        problem = f"{path} is not a regular file" if path.exists() else f"there is no file {path}"
        raise UsageError(problem, "Give a file that Torch7's torch.save wrote.")
    with path.open("rb") as source:
        yield source, decode(source, str(path))


@contextmanager
def _copier(source: BinaryIO, saved: SavedFile, out: Path) -> Iterator[ElementCopier]:
    # Imported late, because NumPy takes longer to load than a model takes to show.
    from rebuild.t7.elements import ElementCopier

    with TemporaryFile(dir=out.parent) as scratch:
        yield ElementCopier(source, saved, scratch)


def _absolute(file: StrPath) -> Path:
    return Path(os.path.expanduser(file)).absolute()
