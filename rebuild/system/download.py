"""Gets one file from a server or a folder. Silence has a time limit, and a failure is retried."""

import base64
import os
import shutil
import ssl
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from rebuild.errors import RebuildError
from rebuild.system.files import NO_ROOM
from rebuild.system.logins import hidden_in, restore, split_login, without_secrets

SILENT_SECONDS: float = 20
ATTEMPTS = 3
PAUSE_SECONDS = 0.5
_SCHEMES = ("http", "https", "ftp")
_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_BLOCK = 1 << 20


class UnreachableError(RebuildError):
    """The server gave no answer, or none that says whether it has the file."""


class AbsentError(RebuildError):
    """The server has no such file."""


@dataclass(frozen=True)
class Connection:
    """How to reach a server. `proxies` add to those of the environment.

    `trust` is a file or folder of certificates, or whether to check them at all.
    Setting `given_up` ends the downloads that other threads have under way.
    """

    silent_seconds: float = field(default_factory=lambda: SILENT_SECONDS)
    attempts: int = ATTEMPTS
    proxies: Mapping[str, str] = field(default_factory=dict)
    trust: Path | bool = True
    given_up: threading.Event = field(default_factory=threading.Event, compare=False)

    @cached_property
    def opener(self) -> request.OpenerDirector:
        context = ssl.create_default_context()
        if isinstance(self.trust, Path):
            file, folder = (None, self.trust) if self.trust.is_dir() else (self.trust, None)
            context.load_verify_locations(file, folder)
        elif not self.trust:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        proxies = request.ProxyHandler({**request.getproxies(), **self.proxies})
        return request.build_opener(proxies, request.HTTPSHandler(context=context))


def local_path(place: str) -> Path | None:
    """None for a URL that needs the network."""
    if place.startswith("file://"):
        return Path(request.url2pathname(place.removeprefix("file://").removeprefix("localhost")))
    return None if "://" in place else Path(place)


def download(place: str, target: Path, connection: Connection | None = None) -> Path:
    if path := local_path(place):
        if not os.path.isfile(path):
            raise AbsentError(f"there is no file {path}", "Check the path.")
        return Path(shutil.copyfile(path, target))
    failure, connection = f"cannot fetch {without_secrets(place)}", connection or Connection()
    if place.partition("://")[0] not in _SCHEMES:
        raise RebuildError(failure, "Download it yourself, and give the folder.")
    failures = furthest = 0
    trouble = "it was given up"
    with target.open("wb") as file:
        while failures < connection.attempts and not connection.given_up.is_set():
            time.sleep(failures * PAUSE_SECONDS)
            try:
                _go_on(place, file, connection)
                return target
            except HTTPError as error:
                trouble = f"{error.code} {error.reason}"
                if error.code in _ABSENT:
                    raise AbsentError(f"{failure}: {trouble}", "Check the URL.") from None
            except (OSError, HTTPException, ValueError) as error:
                trouble = _in_words(error, connection)
            # A large file may be cut off many times, and still arrive.
            failures = 1 if file.tell() > furthest else failures + 1
            furthest = max(furthest, file.tell())
    raise UnreachableError(f"{failure}: {trouble}", "Check the network and any proxy.")


def file_name(place: str) -> str:
    return os.path.basename(urlsplit(place).path if "://" in place else place)


def _go_on(url: str, file: BinaryIO, connection: Connection) -> None:
    """From where an earlier attempt ended, if the server can do that."""
    asking = _request_for(restore(url))
    if file.tell():
        asking.add_header("Range", f"bytes={file.tell()}-")
    with connection.opener.open(asking, timeout=connection.silent_seconds) as answer:
        if answer.status != HTTPStatus.PARTIAL_CONTENT:
            file.seek(0)
            file.truncate()
        end = file.tell() + int(answer.headers.get("Content-Length") or 0)
        while block := answer.read1(_BLOCK):
            if connection.given_up.is_set():
                raise HTTPException("it was given up")
            file.write(block)
        if file.tell() < end:
            raise HTTPException("the answer was cut short")


def _request_for(url: str) -> request.Request:
    login, address = ("", url) if url.startswith("ftp") else split_login(url)
    asking = request.Request(address, headers={"User-Agent": "torch7-rebuild"})
    if login:
        name, _, password = login.partition(":")
        secret = base64.b64encode(unquote(f"{name}:{password}").encode()).decode()
        asking.add_unredirected_header("Authorization", f"Basic {secret}")
    return asking


def _in_words(error: Exception, connection: Connection) -> str:
    """A full disk is no fault of the network's, and is raised as it is."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, TimeoutError):
        return f"no answer for {connection.silent_seconds:g} seconds"
    return hidden_in(str(reason))
