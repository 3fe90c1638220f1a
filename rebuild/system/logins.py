"""Keeps the secrets in URLs apart from the URLs.

`take` strips a URL where it enters, so nothing after that can store or show its secrets. They stay
in this process, and `restore` gives them to the one request that needs them.
"""

import os
import re

_URL = re.compile(r"([\w+]+):/+(.*)", re.DOTALL)
# People leave a slash in a password unescaped; a port is no such password.
_LOGIN = re.compile(r"^(?:[^/]*|[^/:\[]+:(?!\d*/)[^@]*)@")
_SSH_PASSWORD = re.compile(r"^([^/:@]*):[^/]*(?=@)")
_CONDA_TOKEN = re.compile(r"(?<=/)t/[\w-]{16,}/")
_PARAMETER = re.compile(
    r"(?i)(?<=[?&])[\w-]*(token|key|secret|password|signature|sig|credential|auth)=[^&#]*&?"
)
_IN_TEXT = re.compile(r"(?i)\b(https?|ftp|git(rec)?|ssh):/+[^\s\"]+")
_AFTER_URL_KEY = re.compile(rb"(?i)(url\s*=\s*)(\"[^\"\n]*|'[^'\n]*|\[\[[^\]\n]*|\w+://\S*)")
_given: dict[tuple[bool, str], str] = {}


def without_secrets(url: str) -> str:
    """Without a login, or a token in its path or query. ssh's user name is no secret."""
    if not (parts := _URL.fullmatch(url)) or parts[1].endswith("file"):
        return url
    start, rest = url[: parts.start(2)], parts[2]
    if "ssh" in parts[1]:
        return start + _SSH_PASSWORD.sub(r"\1", rest)
    rest, count = _PARAMETER.subn("", _CONDA_TOKEN.sub("", _LOGIN.sub("", rest)))
    return start + (re.sub(r"[?&](?=#|$)", "", rest) if count else rest)


def take(url: str) -> str:
    """`without_secrets`, which are remembered for this URL and for those below it."""
    public = without_secrets(url)
    if public != url:
        ref = "".join(public.partition("#")[1:])
        is_plain, place = _key(public.removesuffix(ref).rstrip("/"))
        _given[is_plain, place] = _key(url.removesuffix(ref).rstrip("/"))[1]
    return public


def restore(url: str) -> str:
    is_plain, place = _key(url)
    above = [
        p for plain, p in list(_given) if plain == is_plain and f"{place}/".startswith(f"{p}/")
    ]
    if not above:
        return url
    nearest = max(above, key=len)
    return url.removesuffix(place) + _given[is_plain, nearest] + place.removeprefix(nearest)


def split_login(url: str) -> tuple[str, str]:
    """Its `NAME:PASSWORD` or `TOKEN`, if any, and the URL without that."""
    scheme, slashes, place = url.partition("://")
    if "ssh" in scheme or scheme == "file" or not (login := _LOGIN.match(place)):
        return "", url
    return login[0][:-1], scheme + slashes + place[login.end() :]


def hidden_in(text: str) -> str:
    """For text that repeats what someone typed, or what git said."""
    return _IN_TEXT.sub(lambda url: without_secrets(url[0]), text)


def names_sources(file_name: str) -> bool:
    return file_name.endswith((".rockspec", ".gitmodules"))


def without_source_logins(contents: bytes) -> bytes:
    """For a file that `names_sources`. Once those are fetched, no one reads its `url` again."""

    def strip(found: re.Match[bytes]) -> bytes:
        url = found[2].lstrip(b"\"'[")
        return found[0].removesuffix(url) + os.fsencode(without_secrets(os.fsdecode(url)))

    return _AFTER_URL_KEY.sub(strip, contents)


def _key(url: str) -> tuple[bool, str]:
    """git:// and git+https:// become https://, but a login for those never goes out unencrypted."""
    scheme, _, place = url.partition("://")
    return scheme.endswith(("http", "ftp")), place
