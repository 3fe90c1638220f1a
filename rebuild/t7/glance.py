"""What a file needs, if that can be learnt in a moment."""

import io
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.t7.decode import decode
from rebuild.t7.summary import ModelNeeds, needs_of

# Reading this many bytes takes about as long as reading one value.
_BYTES_TO_A_STEP = 1000


class Glancer:
    """Reads files until its steps are used up. A step is one value; tensors' data is skipped."""

    def __init__(self, steps: int, steps_for_one: int) -> None:
        self._left, self._for_one = steps, steps_for_one

    def needs(self, path: Path) -> ModelNeeds | None:
        """None for a file that is damaged, of another kind, or too large to read now."""
        allowed = min(self._left, self._for_one)
        try:
            with _RationedFile(io.FileIO(path)) as file:
                file.steps = allowed
                try:
                    return needs_of(decode(file, path.name).root)
                finally:
                    self._left -= allowed - max(file.steps, 0)
        except (RebuildError, OSError):
            return None


class _RationedFile(io.BufferedReader):
    steps = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._spend(size or 0)
        return super().read(size)

    def readline(self, size: int | None = -1, /) -> bytes:
        self._spend(len(line := super().readline(size)))
        return line

    def _spend(self, size: int) -> None:
        self.steps -= 1 + size // _BYTES_TO_A_STEP
        if self.steps < 0:
            raise RebuildError("it is too large to read now")
