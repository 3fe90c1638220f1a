"""Rocks, repositories and servers for tests. Nothing leaves this machine."""

import os
import subprocess
from unittest import mock

from rebuild.project.model import Advice
from rebuild.project.modules import ModuleFinder
from rebuild.project.survey import read_project
from tests.support import write


def rockspec(name, version="1.0-1", needs=(), url=None, build=None, more=""):
    build = build or f'type = "builtin", modules = {{ ["{name}"] = "{name}.lua" }}'
    source = url if url and "=" in url else f'url = "{url or "git://rocks.example/" + name}"'
    listed = ", ".join(f'"{need}"' for need in needs)
    return (
        f'package = "{name}"\nversion = "{version}"\nsource = {{ {source} }}\n'
        f"dependencies = {{ {listed} }}\nbuild = {{ {build} }}\n{more}\n"
    )


def rock(folder, name, version="1.0-1", files=None, **keys):
    """A folder with a rockspec. Its module returns its version, unless `files` says otherwise."""
    place = folder / f"{name}-{version}"
    for file, text in {f"{name}.lua": f"return '{version}'\n", **(files or {})}.items():
        write(place / file, text)
    keys.setdefault("url", f"file://{place}")
    write(place / f"{name}-{version}.rockspec", rockspec(name, version, **keys))
    return place


def offer(server, name, version="1.0-1", **keys):
    """Puts a rock on a server that is a folder."""
    place = rock(server.with_name(f"{server.name}-sources"), name, version, **keys)
    file = f"{name}-{version}.rockspec"
    write(server / file, (place / file).read_text())
    return place


def git(folder, *words):
    author = ("-c", "user.name=t", "-c", "user.email=t@example.invalid")
    done = subprocess.run(["git", *author, *words], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder):
    for words in ("init -b main", "add .", "commit -m all"):
        git(folder, *words.split())
    return git(folder, "rev-parse", "HEAD")


def modules_of(path, resolver):
    survey = read_project([path], resolver.catalogue.is_known)
    return ModuleFinder(survey, resolver, Advice()).modules()


def commit_on(day, folder):
    when = {f"GIT_{who}_DATE": f"{day}T12:00:00Z" for who in ("AUTHOR", "COMMITTER")}
    with mock.patch.dict(os.environ, when):
        commit(folder)


def changed_hands(folder, server):
    """The server's rnn is `first`'s until 2017-10-10, and then `fork`'s."""
    for owner in ("first", "fork"):
        commit(rock(folder / owner, "rnn", files={"rnn.lua": f"return '{owner}'"}))
    for day, owner, more in (
        ("2015-06-01", "first", ""),
        ("2017-01-01", "first", "description = {summary = 'the last of the first'}"),
        ("2017-10-10", "fork", ""),
    ):
        text = rockspec("rnn", url=f"git+file://{folder}/{owner}/rnn-1.0-1", more=more)
        write(server / "rnn-1.0-1.rockspec", text)
        commit_on(day, server)
