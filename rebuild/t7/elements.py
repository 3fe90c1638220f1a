"""Copies the elements of storages and tensors out of a file, a few megabytes at a time."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from rebuild.errors import RebuildError
from rebuild.t7.decode import MOST_DIMENSIONS, SavedFile
from rebuild.t7.objects import Span, Storage, Tensor, Variance

_BLOCK = 1 << 20
# Of a tensor that is not contiguous, this much is put in order at once.
_GATHERED = 1 << 25
_LONGEST_NUMBER = 100


class ElementCopier:
    """`scratch` is an empty file, for elements that are not in `file` as binary already."""

    def __init__(self, file: BinaryIO, saved: SavedFile, scratch: BinaryIO) -> None:
        self._file, self._saved, self._scratch = file, saved, scratch
        self._in_scratch: dict[Storage, int] = {}

    def copy_storage(self, storage: Storage, out: BinaryIO) -> None:
        self.copy_tensor(Tensor.dense(storage, (storage.count,)), out)

    def copy_tensor(self, tensor: Tensor, out: BinaryIO) -> None:
        """In row-major order."""
        out.writelines(self._blocks(tensor))

    def first_numbers(self, storage: Storage) -> list[int]:
        """Of a storage of sizes."""
        data = self._blocks(Tensor.dense(storage, (min(storage.count, MOST_DIMENSIONS),)))
        return [int(number) for number in np.frombuffer(b"".join(data), storage.kind.dtype)]

    def _blocks(self, tensor: Tensor) -> Iterator[bytes | memoryview]:
        if not tensor.count:
            return
        if tensor.contiguous:
            yield from _read(*self._locate(tensor))
        elif tensor.count * tensor.kind.width > _GATHERED:
            outermost = next(axis for axis, n in enumerate(tensor.shape) if n > 1)
            for half in _halves(tensor, outermost):
                yield from self._blocks(half)
        else:
            gathered = np.empty(tensor.shape, tensor.kind.dtype)
            self._gather(tensor, gathered)
            yield gathered.data.cast("B")

    def _gather(self, tensor: Tensor, into: NDArray[Any]) -> None:
        """Halves the tensor until a part lies in one block that is not mostly gaps."""
        width = tensor.kind.width
        if tensor.extent * width <= min(_BLOCK, _BLOCK // 16 + 4 * tensor.count * width):
            data = b"".join(_read(*self._locate(tensor)))
            steps = [s * width * (n > 1) for n, s in zip(tensor.shape, tensor.strides, strict=True)]
            into[...] = np.ndarray(tensor.shape, into.dtype, data, strides=steps)
            return
        axis = max(range(into.ndim), key=lambda a: (tensor.shape[a] > 1) * tensor.strides[a])
        first, second = _halves(tensor, axis)
        before, after = np.split(into, [first.shape[axis]], axis)
        self._gather(first, before)
        self._gather(second, after)

    def _locate(self, tensor: Tensor) -> tuple[BinaryIO, Span]:
        storage, width = tensor.storage, tensor.kind.width
        assert storage
        span = storage.source
        is_text = self._saved.ascii and width > 1
        size = storage.count * width
        if isinstance(span, Span) and not is_text and span.end - span.start == size:
            file, start = self._file, span.start
        else:
            file, start = self._scratch, self._place_in_scratch(storage)
        start += tensor.offset * width
        return file, Span(start, start + tensor.extent * width)

    def _place_in_scratch(self, storage: Storage) -> int:
        if storage not in self._in_scratch:
            if isinstance(storage.source, Variance):
                # Its input may have to go there first.
                self._locate(storage.source.inverse_deviation)
            self._in_scratch[storage] = self._scratch.tell()
            try:
                with np.errstate(all="ignore"):
                    for array in self._arrays(storage):
                        self._scratch.write(array.astype(storage.kind.dtype).tobytes())
            except (ValueError, OverflowError):
                raise RebuildError(
                    f"a {storage.class_name} in the file holds text that is not a number",
                    "The file is damaged. Copy or download it again.",
                ) from None
            self._scratch.flush()
        return self._in_scratch[storage]

    def _arrays(self, storage: Storage) -> Iterator[NDArray[Any]]:
        dtype = storage.kind.dtype
        if isinstance(source := storage.source, Variance):
            for data in self._blocks(source.inverse_deviation):
                yield np.frombuffer(data, dtype).astype("float64") ** -2 - source.eps
        elif not self._saved.ascii:
            yield from (np.frombuffer(data, "int32") for data in _read(self._file, source))
        else:
            rest = b""
            for block in _read(self._file, source):
                *words, rest = (rest + block).replace(b"\n", b" ").split(b" ")
                if len(rest) > _LONGEST_NUMBER:
                    raise ValueError
                yield np.fromiter(map(float if "float" in dtype else int, words), dtype)


def _halves(tensor: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    def part(start: int, end: int) -> Tensor:
        shape = (*tensor.shape[:axis], end - start, *tensor.shape[axis + 1 :])
        return replace(tensor, shape=shape, offset=tensor.offset + start * tensor.strides[axis])

    middle = tensor.shape[axis] // 2
    return part(0, middle), part(middle, tensor.shape[axis])


def _read(file: BinaryIO, span: Span) -> Iterator[bytes]:
    for start in range(span.start, span.end, _BLOCK):
        wanted = min(_BLOCK, span.end - start)
        if len(data := os.pread(file.fileno(), wanted, start)) < wanted:
            raise RebuildError("the file shrank while it was read", "Run again once it is whole.")
        yield data
