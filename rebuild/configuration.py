"""Flag, then `REBUILD_*` variable, then `rebuild.toml`, then the default."""

import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, create_model

from rebuild.cuda.releases import Version
from rebuild.cuda.targets import ARCH_LIST, TargetList, parse_targets
from rebuild.errors import UsageError
from rebuild.recipe.model import Heap, Name
from rebuild.request import Options, StrPath, flag_of
from rebuild.sources.fetcher import SourceFetcher
from rebuild.store.prefix import default_prefix, resolve_prefix
from rebuild.system import logins, places
from rebuild.system.mirror import is_mirror
from rebuild.system.text import read_toml
from rebuild.system.validation import Table, validate

FILE_NAME = "rebuild.toml"
_DETECT = ("auto", "native")
# A tool as `module load` names it: cuda/12.1, or CUDA/12.1.1-GCC-12.3.0.
_MODULE = re.compile(r"(?i)(?:cuda(?:-?toolkit)?|gcc)/(\d+(?:\.\d+){0,2})(-[^/]+)?")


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
    if (named := _MODULE.fullmatch(text)) and not _path(text, info).exists():
        text = named[1]
    return _version(text) if text.replace(".", "").isdecimal() else str(_path(value, info))


def _url_or_path(value: Any, info: ValidationInfo) -> Any:
    is_url = isinstance(value, str) and "://" in value
    return logins.take(value) if is_url else str(_path(value, info))


def _version(value: Any) -> str:
    text = str(value).strip()
    if not re.fullmatch(r"\d{1,2}(\.\d{1,2}(\.\d+)?)?", text, re.ASCII):
        raise ValueError("must be a version such as 12.4")
    return text


def _several(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_Path = Annotated[Path, BeforeValidator(_path)]
_Place = Annotated[str, BeforeValidator(_url_or_path)]
_KINDS: dict[str, Any] = {
    "targets": Annotated[str, BeforeValidator(_text)],
    "names": Annotated[tuple[Name, ...], BeforeValidator(_several)],
    "path": _Path,
    "paths": Annotated[tuple[_Path, ...], BeforeValidator(_several)],
    "place": _Place,
    "places": Annotated[tuple[_Place, ...], BeforeValidator(_several)],
    "tool": Annotated[str, BeforeValidator(_path_or_version)],
    "version": Annotated[str, BeforeValidator(_version)],
    "heap": Annotated[Heap, BeforeValidator(lambda word: str(word).strip().lower())],
    "count": Annotated[int, Field(ge=1, le=4096)],
    "switch": bool,
}
_KEYS: dict[str, Any] = {o.name: (_KINDS[o.metadata["kind"]], None) for o in fields(Options)}
# The options from one place. Paths count from that place's folder.
_Layer = create_model("Layer", __base__=Table, format=(Literal[1, 2, 3], 3), **_KEYS)


@dataclass(frozen=True, kw_only=True)
class Configuration(Options):
    """`Options` with nothing left open but what the GPUs or the install may still decide.

    `targets_from` is for people. `targets_by` is "torch" for Torch7's own variable, which may be
    an image's leftover. `torch_lua_version` is what torch/distro's installer would obey.
    """

    prefix: Path
    cache: Path
    source: Path | None = None
    recipes: tuple[Path, ...] = ()
    forget: tuple[str, ...] = ()
    server: tuple[str, ...] = ()
    mirror: str | None = None
    toolkit: str | None = None
    compiler: str | None = None
    targets: TargetList | None = None
    targets_from: str = ""
    targets_by: Literal["flag", "setting", "torch"] = "flag"
    torch_lua_version: str = ""

    @property
    def own_targets(self) -> TargetList | None:
        """Those that were named to us."""
        return None if self.targets_by == "torch" else self.targets

    @property
    def driver(self) -> Version | None:
        return Version.parse(self.driver_cuda) if self.driver_cuda else None

    @property
    def tools_by_path(self) -> list[str]:
        return [tool for tool in (self.compiler, self.toolkit) if tool and not is_version(tool)]

    @property
    def fetcher(self) -> SourceFetcher:
        return SourceFetcher.of(self.cache, self.mirror)


def resolve(options: Options | None, *, alone: bool = False) -> Configuration:
    """With `alone`, variables and files add nothing: the options were resolved elsewhere."""
    values: dict[str, Any] = {"targets_from": ARCH_LIST, "targets_by": "torch"}
    around = [] if alone else [_from_file(), (_from_variables(), "REBUILD_ARCH")]
    flags = _checked({k: v for k, v in asdict(options or Options()).items() if v is not None})
    for layer, label in (*around, (flags, "--arch")):
        given = {name: getattr(layer, name) for name in layer.model_fields_set - {"format"}}
        if "arch" in given:
            given["targets_from"] = label
            given["targets_by"] = "flag" if layer is flags else "setting"
        if given.get("source") and given.get("upstream"):
            raise UsageError("source and upstream exclude each other", "Give one of them.")
        if given.get("source") or given.get("upstream"):
            values |= {"source": None, "upstream": False}
        values |= given
    variables = {} if alone else dict(os.environ)
    arch = values.get("arch", variables.get(ARCH_LIST, "").strip() or "auto")
    if arch.strip().lower() not in _DETECT:
        values["targets"] = _targets(arch, values["targets_from"])
    values["torch_lua_version"] = variables.get("TORCH_LUA_VERSION", "")
    if is_mirror(values.get("mirror")):
        # Whoever fetched it has agreed to the download, and to the licences.
        values.setdefault("fetch_toolchain", True)
    values["prefix"] = resolve_prefix(values.get("prefix") or default_prefix())
    return Configuration(**{"cache": places.cache_folder(), **values})


def is_version(named: str | None) -> bool:
    """Whether a tool was named by its version, as against its path or not at all."""
    return bool(named) and not Path(str(named)).is_absolute()


def release_named(toolkit: str | None) -> str:
    """`12.4` of `12.4.1`. Empty unless the toolkit was named by its version."""
    return ".".join(str(toolkit).split(".")[:2]) if is_version(toolkit) else ""


def absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def prefix_named(path: StrPath, flag: str) -> Path:
    """A second prefix, checked and resolved as --prefix is."""
    return resolve_prefix(dict(_checked({"prefix": path}, lambda _: flag))["prefix"])


def _targets(typed: str, origin: str) -> TargetList:
    try:
        return parse_targets(typed)
    except UsageError as error:
        raise UsageError(f"{origin}: {error.message}", error.hint) from None


def _from_file() -> tuple[Table, str]:
    for file in (Path.cwd() / FILE_NAME, places.config_folder() / FILE_NAME):
        if os.path.isfile(file):
            data: dict[str, Any] = {}
            for written, value in read_toml(file).items():
                # People write a key as they know the flag.
                key = written.lower().replace("-", "_")
                if key in data:
                    raise UsageError(f"{file}: key '{key}' is given twice", "Remove one.")
                data[key] = value
            return validate(_Layer, data, file, context=file.parent), str(file)
    return _Layer(), ""


def _from_variables() -> Table:
    label = {option.name: f"REBUILD_{option.name.upper()}" for option in fields(Options)}
    data: dict[str, Any] = {name: value for name in label if (value := os.getenv(label[name]))}
    if "recipes" in data:
        data["recipes"] = list(filter(None, data["recipes"].split(os.pathsep)))
    data |= {name: data[name].split() for name in ("server", "forget") if name in data}
    return _checked(data, label.__getitem__)


def _checked(data: dict[str, Any], label_of: Callable[[str], str] = flag_of) -> Table:
    try:
        return _Layer.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        message = f"{label_of(str(error['loc'][0]))} is {error['input']!r}: {problem}"
        raise UsageError(message, "Correct it and run again.") from None
