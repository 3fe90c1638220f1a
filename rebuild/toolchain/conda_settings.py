"""Reads from the user's conda settings where conda-forge is, and how to reach it."""

import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from rebuild.errors import UsageError
from rebuild.system import download, places
from rebuild.system.download import Connection

CHANNEL = "conda-forge"
_PUBLIC = "https://conda.anaconda.org"
_SYSTEM = ("/etc/conda", "/var/lib/conda")
_CORRECT = "Correct it, as conda would want too, and run again."


class CondaSettings(BaseModel):
    """The keys that matter here. `mirrored_channels` is mamba's."""

    mirrored_channels: dict[str, list[str]] = {}
    channels: list[str] = []
    custom_channels: dict[str, str] = {}
    default_channels: list[str] = []
    channel_alias: str = _PUBLIC
    proxy_servers: dict[str, str | None] = {}
    ssl_verify: bool | str = Field(True, union_mode="left_to_right")
    remote_read_timeout_secs: float | None = Field(None, gt=0, lt=1e6)
    remote_max_retries: int | None = Field(None, ge=0)

    @property
    def urls(self) -> list[str]:
        """conda-forge's, to be tried in turn. Another channel is never used."""
        base = self.custom_channels.get(CHANNEL)
        own = [f"{base.rstrip('/')}/{CHANNEL}"] if base else []
        urls = (
            self.mirrored_channels.get(CHANNEL)
            or _copies_among(self.channels)
            or own
            or _copies_among(self.default_channels)
            or [f"{self.channel_alias.rstrip('/')}/{CHANNEL}"]
        )
        return [os.path.expandvars(url).rstrip("/") for url in urls]

    def connection(self) -> Connection:
        retries = self.remote_max_retries
        return Connection(
            silent_seconds=self.remote_read_timeout_secs or download.SILENT_SECONDS,
            attempts=download.ATTEMPTS if retries is None else retries + 1,
            proxies={k: os.path.expandvars(url) for k, url in self.proxy_servers.items() if url},
            trust=self._trust(),
        )

    def _trust(self) -> str | bool:
        if isinstance(self.ssl_verify, bool) or self.ssl_verify == "truststore":
            return bool(self.ssl_verify)
        path = os.path.expanduser(os.path.expandvars(self.ssl_verify))
        try:
            if not os.path.isdir(path):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError:
            raise UsageError(f"conda's ssl_verify, {path}, has no certificates", _CORRECT) from None
        return path


def read_conda_settings() -> CondaSettings:
    """As in conda, a later file wins, lists and tables are merged, and variables win over all."""
    merged: dict[str, Any] = {}
    for layer in (*map(_from_file, _files()), _from_variables()):
        for key, value in layer.model_dump(exclude_unset=True).items():
            if isinstance(value, dict):
                value = merged.get(key, {}) | value
            elif isinstance(value, list):
                value += merged.get(key, [])
            merged[key] = value
    return CondaSettings.model_validate(merged)


def _copies_among(channels: list[str]) -> list[str]:
    """A site's server may call its copy conda-forge-remote, or the like."""
    return [c for c in channels if "://" in c and CHANNEL in c.rstrip("/").rpartition("/")[2]]


def _files() -> Iterator[Path]:
    home, variable = places.home(), os.environ.get
    base = variable("CONDA_ROOT") or variable("CONDA_EXE", "").rpartition("/bin/")[0]
    folders = [*_SYSTEM, base, variable("MAMBA_ROOT_PREFIX")]
    folders += [str(places.config_folder().with_name("conda")), str(home / ".conda")]
    candidates = [file for folder in folders if folder for file in _files_in(Path(folder))]
    candidates += [home / ".condarc", home / ".mambarc"]
    candidates += _files_in(Path(active)) if (active := variable("CONDA_PREFIX")) else []
    candidates += [Path(named) for name in ("CONDARC", "MAMBARC") if (named := variable(name))]
    return (file for file in candidates if os.path.isfile(file) and os.access(file, os.R_OK))


def _files_in(folder: Path) -> list[Path]:
    more = folder / "condarc.d"
    parts = sorted(more.glob("*.y*ml")) if os.access(more, os.R_OK) else []
    return [folder / ".condarc", folder / "condarc", *parts]


def _from_file(file: Path) -> CondaSettings:
    try:
        data = yaml.safe_load(file.read_bytes()) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        why = str(error).partition("\n")[0]
        raise UsageError(f"{file} is not valid YAML: {why}", _CORRECT) from None
    if not isinstance(data, dict):
        raise UsageError(f"{file} does not hold conda settings", _CORRECT)
    return _checked({key: value for key, value in data.items() if value is not None}, str(file))


def _from_variables() -> CondaSettings:
    keys = ("channel_alias", "ssl_verify", "remote_read_timeout_secs", "remote_max_retries")
    data: dict[str, Any] = {k: v for k in keys if (v := os.environ.get(f"CONDA_{k.upper()}"))}
    data["channels"] = os.environ.get("CONDA_CHANNELS", "").replace(",", " ").split()
    return _checked(data, "a CONDA_ variable")


def _checked(data: dict[str, Any], where: str) -> CondaSettings:
    try:
        return CondaSettings.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise UsageError(f"{where}: '{error['loc'][0]}': {error['msg']}", _CORRECT) from None
