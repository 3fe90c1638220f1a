"""Gets one file from a server or a folder. Silence has a time limit, and a failure is retried.

The libraries are imported late, since most runs download nothing.
"""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from rebuild.errors import RebuildError
from rebuild.system.files import NO_ROOM
from rebuild.system.logins import hidden_in, restore, split_login, without_secrets

SILENT_SECONDS: float = 20
ATTEMPTS = 3
PAUSE_SECONDS = 0.5
_CHECK_NETWORK = "Check the network and any proxy."
T = TypeVar("T")


class UnreachableError(RebuildError):
    """The server gave no answer, or none that says whether it has the file."""


class AbsentError(RebuildError):
    """The server has no such file."""


@dataclass(frozen=True)
class Connection:
    """How to reach a server. `proxies` add to those of the environment.

    `trust` is a file or folder of more certificates, or whether to check them at all.
    Setting `given_up` ends the downloads that other threads have under way.
    """

    silent_seconds: float = field(default_factory=lambda: SILENT_SECONDS)
    attempts: int = ATTEMPTS
    proxies: Mapping[str, str] = field(default_factory=dict)
    trust: str | bool = True
    given_up: threading.Event = field(default_factory=threading.Event, compare=False)


def local_path(place: str) -> Path | None:
    """None for a URL that needs the network."""
    if place.startswith("file://"):
        return Path(unquote(place.removeprefix("file://").removeprefix("localhost")))
    return None if "://" in place else Path(place)


def file_name(place: str) -> str:
    return os.path.basename(urlsplit(place).path if "://" in place else place)


def retried(ask: Callable[[], T], attempts: int) -> T:
    """Asks again after an `UnreachableError`."""
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(UnreachableError),
        stop=tenacity.stop_after_attempt(attempts),
        wait=tenacity.wait_incrementing(PAUSE_SECONDS, PAUSE_SECONDS),
        reraise=True,
    )(ask)


def download(place: str, target: Path, connection: Connection | None = None) -> Path:
    if path := local_path(place):
        if not os.path.isfile(path):
            raise AbsentError(f"there is no file {path}", "Check the path.")
        return Path(shutil.copyfile(path, target))
    from urllib3.exceptions import HTTPError

    failure, connection = f"cannot fetch {without_secrets(place)}", connection or Connection()
    get = {"http": _get_http, "https": _get_http, "ftp": _get_ftp}.get(place.partition("://")[0])
    if not get:
        raise RebuildError(failure, "Download it yourself, and give the folder.")

    def resume() -> bool:
        """False if it was cut off further on than before: a large file may be, many times."""
        had, unrelated = file.seek(0, os.SEEK_END), sys.exception()
        try:
            get(restore(place), file, connection)
        except AbsentError as error:
            raise AbsentError(f"{failure}: {error}", "Check the URL.") from None
        except (OSError, HTTPError, ValueError, EOFError) as error:
            why = _in_words(error, unrelated, connection)
            if file.tell() > had:
                return False
            raise UnreachableError(f"{failure}: {why}", _CHECK_NETWORK) from None
        file.truncate()
        return True

    with target.open("wb") as file:
        while not retried(resume, connection.attempts):
            pass
    return target


def _get_http(url: str, file: BinaryIO, connection: Connection) -> None:
    """From where an earlier attempt ended, if the server can do that."""
    import ssl

    import requests
    import urllib3

    class WithSystemCertificates(requests.adapters.HTTPAdapter):
        def build_connection_pool_key_attributes(self, *arguments: Any, **more: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*arguments, **more)
            return host, {**pool, "ssl_context": ssl.create_default_context()}

    session = requests.Session()
    if connection.trust:
        session.mount("https://", WithSystemCertificates())
    else:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    login, address = split_login(url)
    # requests sends it as Latin-1, which gives the same bytes again.
    name, _, password = unquote_to_bytes(login).decode("latin-1").partition(":")
    is_direct = requests.utils.should_bypass_proxies(address, None)
    answer = session.get(
        address,
        auth=(name, password) if login else None,
        headers={"User-Agent": "torch7-rebuild", "Accept-Encoding": "identity"}
        | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {}),
        proxies={} if is_direct else dict(connection.proxies),
        verify=connection.trust,
        timeout=connection.silent_seconds,
        stream=True,
    )
    with session, answer:
        if answer.status_code >= 300:
            kind = AbsentError if answer.status_code in (404, 410) else OSError
            raise kind(f"{answer.status_code} {answer.reason}")
        if answer.status_code != 206:
            file.seek(0)
        # Some servers call a .tar.gz "encoded", but its checksum is that of the packed file.
        for block in answer.raw.stream(decode_content=False):
            if connection.given_up.is_set():
                raise RebuildError("the download was given up")
            file.write(block)


def _get_ftp(url: str, file: BinaryIO, connection: Connection) -> None:
    """Old rockspecs name such servers, and requests cannot ask them."""
    from urllib.request import urlopen

    file.seek(0)
    with urlopen(url, timeout=connection.silent_seconds) as answer:
        shutil.copyfileobj(answer, file)


def _in_words(error: BaseException, unrelated: BaseException | None, connection: Connection) -> str:
    """The first cause alone: the errors around it repeat the URL's path, with any token."""
    while (cause := error.__cause__ or error.__context__) and cause is not unrelated:
        error = cause
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error
    if isinstance(error, TimeoutError):
        return f"no answer for {connection.silent_seconds:g} seconds"
    return hidden_in(str(error))
