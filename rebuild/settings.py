"""Flag, then `REBUILD_*` variable, then `rebuild.toml`, then the default."""

import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo

from rebuild import places
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import TargetList, parse_targets
from rebuild.errors import UsageError
from rebuild.options import Options
from rebuild.recipe.model import Heap
from rebuild.store.prefix import default_prefix, resolve_prefix
from rebuild.text import read_toml
from rebuild.validation import Table, validate

FILE_NAME = "rebuild.toml"
_DETECT = ("auto", "native")


def _text(value: Any) -> Any:
    """`arch = 6.1` and `arch = [6.1, "V100"]` mean what their author meant."""
    if isinstance(value, list | tuple):
        return ";".join(str(item) for item in value)
    return str(value) if type(value) in (int, float) else value


def _path(value: Any, info: ValidationInfo) -> Any:
    if value == "" or not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise ValueError("must be a path")
    return Path(os.path.abspath(Path(info.context or ".", os.path.expanduser(value))))


def _path_or_version(value: Any, info: ValidationInfo) -> Any:
    text = str(_text(value))
    return _version(text) if text.replace(".", "").isdecimal() else str(_path(value, info))


def _version(value: Any) -> str:
    text = str(value).strip()
    if not re.fullmatch(r"\d{1,2}(\.\d{1,2}(\.\d+)?)?", text, re.ASCII):
        raise ValueError("must be a version such as 12.4")
    return text


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _several(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_Text = Annotated[str, BeforeValidator(_text)]
_Path = Annotated[Path, BeforeValidator(_path)]
_PathOrVersion = Annotated[str, BeforeValidator(_path_or_version)]


class _Layer(Table):
    """The settings from one place. Paths count from that place's folder."""

    format: Literal[1, 2] = 2
    arch: _Text | None = None
    prefix: _Path | None = None
    source: _Path | None = None
    recipes: Annotated[tuple[_Path, ...], BeforeValidator(_several)] = ()
    toolkit: _PathOrVersion | None = None
    compiler: _PathOrVersion | None = None
    driver_cuda: Annotated[str, BeforeValidator(_version)] | None = None
    lua_heap: Annotated[Heap, BeforeValidator(_word)] | None = None
    cache: _Path | None = None
    jobs: int | None = Field(default=None, ge=1, le=4096)
    fetch_toolchain: bool = False
    ptx: bool = False
    upstream: bool = False
    force: bool = False


@dataclass(frozen=True)
class Settings:
    """`Options` with nothing left open but what the GPUs or the install may still decide."""

    targets: TargetList | None
    targets_from: str
    prefix: Path
    source: Path | None
    recipes: tuple[Path, ...]
    toolkit: str | None
    compiler: str | None
    driver_cuda: Version | None
    lua_heap: Heap | None
    cache: Path
    jobs: int | None
    fetch_toolchain: bool
    ptx: bool
    upstream: bool
    force: bool


def resolve(options: Options | None) -> Settings:
    values: dict[str, Any] = {}
    arch_from = "TORCH_CUDA_ARCH_LIST"
    for layer, label in (_from_file(), _from_variables(), _from_flags(options or Options())):
        values |= {name: getattr(layer, name) for name in layer.model_fields_set}
        if layer.arch is not None:
            arch_from = label
        if layer.source and layer.upstream:
            raise UsageError("source and upstream exclude each other", "Give one of them.")
        if layer.source or layer.upstream:
            values |= {"source": layer.source, "upstream": layer.upstream}
    merged = _Layer.model_construct(**values)
    arch = values.get("arch", os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip() or "auto")
    return Settings(
        targets=None if arch.strip().lower() in _DETECT else _targets(arch, arch_from),
        targets_from=arch_from,
        prefix=resolve_prefix(merged.prefix or default_prefix()),
        source=merged.source,
        recipes=merged.recipes,
        toolkit=merged.toolkit,
        compiler=merged.compiler,
        driver_cuda=Version.parse(merged.driver_cuda) if merged.driver_cuda else None,
        lua_heap=merged.lua_heap,
        cache=merged.cache or places.cache_folder(),
        jobs=merged.jobs,
        fetch_toolchain=merged.fetch_toolchain,
        ptx=merged.ptx,
        upstream=merged.upstream,
        force=merged.force,
    )


def _targets(typed: str, origin: str) -> TargetList:
    try:
        return parse_targets(typed)
    except UsageError as error:
        raise UsageError(f"{origin}: {error.message}", error.hint) from None


def _from_file() -> tuple[_Layer, str]:
    for file in (Path.cwd() / FILE_NAME, places.config_folder() / FILE_NAME):
        if os.path.isfile(file):
            data: dict[str, Any] = {}
            for written, value in read_toml(file).items():
                # People write a key as they know the flag.
                key = written.lower().replace("-", "_")
                if key in data:
                    raise UsageError(f"{file}: key '{key}' is given twice", "Remove one.")
                data[key] = value
            return validate(_Layer, data, file, file.parent), str(file)
    return _Layer(), ""


def _from_variables() -> tuple[_Layer, str]:
    data: dict[str, Any] = {
        name: value
        for name in Options.__dataclass_fields__
        if (value := os.environ.get(f"REBUILD_{name.upper()}"))
    }
    if "recipes" in data:
        data["recipes"] = list(filter(None, data["recipes"].split(os.pathsep)))
    return _checked(data, {name: f"REBUILD_{name.upper()}" for name in data}), "REBUILD_ARCH"


def _from_flags(options: Options) -> tuple[_Layer, str]:
    data = {name: value for name, value in asdict(options).items() if value is not None}
    return _checked(data, {name: "--" + name.replace("_", "-") for name in data}), "--arch"


def _checked(data: dict[str, Any], labels: dict[str, str]) -> _Layer:
    try:
        return _Layer.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        raise UsageError(
            f"{labels[str(error['loc'][0])]} is {error['input']!r}: {problem}",
            "Correct it and run again.",
        ) from None
