"""Sources from git, through a kept clone, so that later builds need no network."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from rebuild.errors import RebuildError
from rebuild.system import download, files, logins, places, process
from rebuild.system.lock import locked

_SECONDS_TO_FETCH = 1800
_PROGRESS = re.compile(r"remote: (Total|\w+ objects)|\w+ (objects|deltas):")
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# Set while a git hook runs, and would point our commands at the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_LOGIN_HELPER = Path(__file__).with_name("git-login.sh")
_CHECKOUT = "--source DIR for Torch7's own packages, and 'rebuild add DIR' for any other rock."

OnDead = Callable[[RebuildError], None]


def export_commit(
    url: str,
    commit: str,
    target: Path,
    clones: Path,
    offline: bool = False,
    on_dead: OnDead | None = None,
) -> None:
    """With its submodules, each at the commit that it names.

    `on_dead` is told of one that cannot be had, which is otherwise an error.
    """
    with clone_of(url, commit, clones, offline) as clone, tempfile.TemporaryDirectory() as scratch:
        tree = git(f"--git-dir={clone}", "ls-tree", "-r", "-z", commit).stdout.split("\0")
        for entry in tree:
            files.require_shallow(entry.partition("\t")[2], url)
        target.mkdir(parents=True, exist_ok=True)
        result = git(
            *(f"--git-dir={clone}", f"--work-tree={target}", "-c", "core.autocrlf=false"),
            *("read-tree", "--reset", "-u", commit),
            GIT_INDEX_FILE=f"{scratch}/index",
        )
        if not result.ok:
            raise RebuildError(
                f"cannot check out {url} at {commit}: {result.output}",
                f"If the clone is damaged, delete {clone} and run again.",
            )
        submodules = list(_submodules(clone, commit, tree))
    for folder, written, pinned in submodules:
        inner = logins.take(submodule_url(logins.restore(url), written))
        try:
            export_commit(inner, pinned, target / folder, clones, offline, on_dead)
        except RebuildError as error:
            if not on_dead:
                raise
            on_dead(error)


def submodule_url(parent: str, written: str) -> str:
    """It may count from its parent's."""
    if written.startswith(("./", "../")):
        path = re.sub(r"^(\w+://[^/]*|[^/]*:)", "", parent)
        return parent.removesuffix(path) + os.path.normpath(f"{path}/{written}")
    return fetchable(written)


def fetchable(url: str) -> str:
    """A rockspec's URL as git takes it. Hardly any host still serves git://."""
    url = re.sub(r"^git(rec)?://", "https://", url)
    url = re.sub(r"^git(rec)?\+", "", url)
    # luarocks reads ssh://host:path as scp does.
    return re.sub(r"^ssh://(?=[^/]+:[^/\d])", "", url)


def is_local(url: str) -> bool:
    return url.startswith("file://") or not re.match(r"[^/]*:", url)


def is_commit(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", ref))


def find_commit(url: str, ref: str, clones: Path) -> str | None:
    """The commit that a branch, a tag or a commit's first digits stand for; by default HEAD."""
    if is_commit(ref):
        return ref
    listed = _ask(url, ("ls-remote", "--", _address(url)))
    refs = {
        name: commit for commit, _, name in (x.partition("\t") for x in listed.stdout.split("\n"))
    }
    names = (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref or "HEAD")
    if commit := next(filter(None, map(refs.get, names)), None):
        return commit
    if not (re.fullmatch(r"[0-9a-f]{6,39}", ref) and "HEAD" in refs):
        return None
    with clone_of(url, refs["HEAD"], clones) as clone:
        _ask(url, (*_fetch_command(clone, url), *_EVERYTHING))
        found = git(f"--git-dir={clone}", "rev-parse", "--verify", f"{ref}^{{commit}}")
    return found.stdout.strip() if found.ok else None


def git(
    *arguments: str, cwd: Path | None = None, silence: float | None = None, **variables: str
) -> process.Result:
    program = shutil.which("git")
    if not program:
        raise RebuildError("git is not installed", "Install it, or build from a --source checkout.")
    env = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    env |= {"GIT_TERMINAL_PROMPT": "0", **variables}
    return process.run(
        [program, *arguments], env=env, cwd=cwd, timeout=_SECONDS_TO_FETCH, silence=silence
    )


@contextmanager
def clone_of(url: str, commit: str, clones: Path, offline: bool = False) -> Iterator[Path]:
    label = re.sub(r"[^\w-]", "", url.rstrip("/").rpartition("/")[2])[:40]
    name = f"{label}-{files.digest_text(url)[:12]}.git"
    kept = clones / name
    if _has(kept, commit):
        yield kept
    elif offline and not is_local(url):
        raise RebuildError(f"there is no clone of {url} here", "Fetch it where there is a network.")
    elif places.can_write(kept) and places.can_write(clones):
        clones.mkdir(parents=True, exist_ok=True)
        with locked(clones / f"{name}.{os.getuid()}.lock", url, wait=True):
            _fetch(kept, url, commit)
        yield kept
    else:
        with tempfile.TemporaryDirectory() as passing:
            _fetch(Path(passing), url, commit)
            yield Path(passing)


def _submodules(clone: Path, commit: str, tree: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each one's folder, URL and commit."""
    listed = git(f"--git-dir={clone}", "config", "-z", "--blob", f"{commit}:.gitmodules", "--list")
    values = dict(entry.partition("\n")[::2] for entry in listed.stdout.split("\0"))
    urls = {
        folder: values.get(key.removesuffix("path") + "url")
        for key, folder in values.items()
        if key.endswith(".path")
    }
    for entry in tree:
        about, _, folder = entry.partition("\t")
        if " commit " in about and (url := urls.get(folder)):
            yield folder, url, about.split()[2]


def _has(clone: Path, commit: str) -> bool:
    return git(f"--git-dir={clone}", "cat-file", "-e", f"{commit}^{{commit}}").ok


def _fetch(clone: Path, url: str, commit: str) -> None:
    git("init", "--quiet", "--bare", str(clone))
    fetch = _fetch_command(clone, url)
    # Not every server hands out a single commit.
    _ask(url, (*fetch, f"+{commit}:refs/pinned/{commit}"), (*fetch, *_EVERYTHING))
    if not _has(clone, commit):
        hint = (
            f"Its history may have been rewritten. Use a checkout of it or of a fork: {_CHECKOUT}"
        )
        raise RebuildError(f"{url} has no commit {commit}", hint)


def _fetch_command(clone: Path, url: str) -> tuple[str, ...]:
    """Its progress is how we know that the server is not silent. Only a kept pack shows any."""
    # Several fetches run at once, and each would start up to twenty threads.
    options = (f"--git-dir={clone}", "-c", "pack.threads=2")
    return *options, "fetch", "--progress", "--keep", "--no-tags", "--", _address(url)


def _address(url: str) -> str:
    """git would show a login that is part of it, and hand it to the user's credential store."""
    return logins.split_login(logins.restore(url))[1]


def _ways_to_log_in(url: str) -> tuple[list[tuple[str, ...]], dict[str, str]]:
    """git's options for each way, and the variables that they need."""
    if not (login := logins.split_login(logins.restore(url))[0]):
        return [()], {}
    name, _, password = map(unquote, login.partition(":"))
    # For this server alone: it may redirect to another.
    section = "credential." + "/".join(url.split("/")[:3])
    helper = f"!sh {shlex.quote(str(_LOGIN_HELPER))}"
    ways: list[tuple[str, ...]] = [("-c", f"{section}.helper=", "-c", f"{section}.helper={helper}")]
    # A name alone is a token, or a user whose password git knows.
    ways += [] if password else [("-c", f"{section}.username={name}")]
    return ways, {"LOGIN_NAME": name, "LOGIN_PASSWORD": password}


def _ask(url: str, *commands: tuple[str, ...]) -> process.Result:
    """The result of the first of these that works. A server gets several attempts."""
    silence = None if is_local(url) else download.SILENT_SECONDS
    ways, login = _ways_to_log_in(url)

    def ask() -> process.Result:
        for command in ((*way, *command) for way in ways for command in commands):
            result = git(*command, cwd=None, silence=silence, **login)
            if result.ok:
                return result
            if result.timed_out:
                break
        lines = (line for line in result.output.splitlines() if not _PROGRESS.match(line))
        silent = f"no answer for {silence or _SECONDS_TO_FETCH:g} seconds"
        why = logins.hidden_in(silent if result.timed_out else next(lines, "no answer"))
        hint = f"Check the network and any proxy. Or use a checkout: {_CHECKOUT}"
        raise download.UnreachableError(f"cannot fetch {url}: {why}", hint)

    return download.retried(ask, download.ATTEMPTS if silence else 1)
