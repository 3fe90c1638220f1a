"""What is known of Torch's classes: the rocks in classes.toml, the layers in layers.toml."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class LayerRule:
    """The head of layers.toml explains each key."""

    becomes: str = ""
    version: int | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    default: Mapping[str, bool | float] = field(default_factory=dict)
    force: Mapping[str, bool | float] = field(default_factory=dict)
    needs: Sequence[str] = ()
    only: Mapping[str, Sequence[bool | float | str]] = field(default_factory=dict)
    drop: Sequence[str] = ()
    scratch: Sequence[str] = ()
    weight: Sequence[str] = ()
    axes: str = ""
    steps: Sequence[str] = ()


@cache
def _data(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text())


@cache
def layer_rules() -> dict[str, LayerRule]:
    rules = {}
    for table in _data("layers")["layer"]:
        keys = {key: value for key, value in table.items() if key != "classes"}
        for name in table["classes"]:
            rules[name] = LayerRule(**keys)
    return rules


def rule_for(class_name: str) -> LayerRule:
    return layer_rules().get(class_name) or LayerRule()


@lru_cache(maxsize=4096)
def is_listed(name: str, list_name: str) -> bool:
    """Whether a pattern in one of the lists of layers.toml matches."""
    return any(fnmatchcase(name, pattern) for pattern in _data("layers")["lists"][list_name])


def kernels_of(rocks: Iterable[str]) -> set[str]:
    """The further rocks that their layers need on a GPU."""
    kernels = _data("layers")["kernels"]
    return {kernels[rock] for rock in rocks if rock in kernels}


def rock_of(class_name: str) -> str | None:
    """None for a project's own class, and for one of a rock that is not listed."""
    rocks = _rocks_by_class()
    return rocks.get(class_name) or rocks.get(f"{class_name.partition('.')[0]}.*")


@cache
def _rocks_by_class() -> dict[str, str]:
    return {
        f"{package}.{name}": rock
        for rock, packages in _data("classes").items()
        for package, names in packages.items()
        for name in names.split()
    }
