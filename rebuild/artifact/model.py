"""What a build yields, and what the cache gives back."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Artifact:
    """The files `names` lie in `folder`, as they would in an install. Its text files take that
    install to be at `built_at`; its libraries' search paths are relative."""

    folder: Path
    names: tuple[str, ...]
    built_at: str
