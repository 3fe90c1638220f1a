"""The only module that starts programs. Each gets a process group, which ends with it."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from rebuild.errors import RebuildError

Argv = Sequence[str | Path]
Environment = Mapping[str, str]

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
NOT_STARTED = 127

_USUAL_SECONDS = 600
_GRACE_SECONDS = 1
_LONGEST_LINE = 1 << 16
_running: dict[subprocess.Popen[bytes], int] = {}


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def output(self) -> str:
        return "\n".join(text.strip() for text in (self.stdout, self.stderr) if text.strip())


def run(
    argv: Argv,
    *,
    env: Environment | None = None,
    cwd: Path | None = None,
    stdin: bytes | Path = b"",
    timeout: float = _USUAL_SECONDS,
    silence: float | None = None,
) -> Result:
    """Run a program to its end or its time limit. `env` is its whole environment, else ours.

    It also times out when it has printed nothing for `silence` seconds.
    """
    data = stdin if isinstance(stdin, bytes) else None
    with stdin.open("rb") if isinstance(stdin, Path) else nullcontext(subprocess.PIPE) as source:
        try:
            child = _start(argv, env, cwd, stdin=source, stderr=subprocess.PIPE)
        except OSError as error:
            return Result(NOT_STARTED, stderr=f"{argv[0]}: {error.strerror}")
    with _supervised(child):
        try:
            outputs, timed_out = _communicate(child, data, timeout, silence), False
        except subprocess.TimeoutExpired as expired:
            _end_group(child)
            outputs, timed_out = (expired.stdout or b"", expired.stderr or b""), True
    stdout, stderr = (output.decode(errors="replace") for output in outputs)
    return Result(child.returncode, stdout, stderr, timed_out)


def stream(argv: Argv, *, env: Environment, cwd: Path, on_line: Callable[[str], None]) -> int:
    """Run a program, handing over each line of its output as it comes. Returns its status."""
    try:
        child = _start(argv, env, cwd, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    except OSError as error:
        raise RebuildError(
            f"cannot start {argv[0]}: {error.strerror}", "Check that it exists and runs here."
        ) from error
    with _ended_with_us(child), _supervised(child):
        assert child.stdout is not None
        while line := child.stdout.readline(_LONGEST_LINE):
            on_line(line.decode(errors="replace").rstrip("\r\n"))
        return child.wait()


def run_interactively(argv: Argv, env: Environment) -> int:
    """Run a program on our own terminal and streams. Returns its status as a shell gives it."""
    child = _command_type()(str(argv[0])).popen(
        list(map(str, argv[1:])), env=dict(env), stdin=None, stdout=None, stderr=None
    )
    while child.returncode is None:
        try:
            child.wait()
        except KeyboardInterrupt:
            # A terminal has told it too, but a signal that was sent to us alone has not.
            child.send_signal(signal.SIGINT)
    status: int = child.returncode
    return status if status >= 0 else 128 - status


def run_python(module: str, *arguments: str, stdin: bytes = b"", timeout: float) -> Result:
    """Runs a module of ours apart, where a crash or an endless loop cannot take us along."""
    path = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
    start = f"import sys; sys.path[:0] = {path!a}; import {module}; {module}.main()"
    return run([sys.executable, "-I", "-S", "-c", start, *arguments], stdin=stdin, timeout=timeout)


def in_parallel(
    jobs: Sequence[Callable[[], Any]], width: int, on_stop: Callable[[], None] | None = None
) -> list[Any]:
    """The results of `jobs`, in order. A failure or Ctrl-C ends the programs of all of them.

    `on_stop` must then wake the jobs that wait for anything else.
    """
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    workers: set[int] = set()
    with ThreadPoolExecutor(width, initializer=lambda: workers.add(threading.get_ident())) as pool:
        futures = [pool.submit(job) for job in jobs]
        try:
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException:
            busy = {future for future in futures if not future.cancel()}
            patience = time.monotonic() + _GRACE_SECONDS
            if on_stop:
                on_stop()
            # A job may start another program after its first one is ended, hence the loop.
            while busy:
                number = signal.SIGTERM if time.monotonic() < patience else signal.SIGKILL
                for child, thread in _running.copy().items():
                    if thread in workers:
                        _signal_group(child, number)
                busy = wait(busy, timeout=0.1).not_done
            raise
    return [future.result() for future in futures]


@cache
def _command_type() -> Any:
    """plumbum merges `env=` into the environment it saw at import. This machine's is empty."""
    from plumbum.machines.local import LocalCommand, LocalMachine

    bare = LocalMachine()
    bare.env.clear()

    class BareCommand(LocalCommand):
        @property
        def machine(self) -> LocalMachine:
            return bare

    return BareCommand


def _start(
    argv: Argv, env: Environment | None, cwd: Path | None, *, stdin: int | IO[bytes], stderr: int
) -> subprocess.Popen[bytes]:
    popen: Callable[[], subprocess.Popen[bytes]] = partial(
        _command_type()(str(argv[0])).popen,
        [str(argument) for argument in argv[1:]],
        env=dict(os.environ if env is None else env),
        cwd=str(cwd or "."),
        stdin=stdin,
        stderr=stderr,
        start_new_session=True,
    )
    try:
        return popen()
    except OSError as error:
        if error.errno != errno.ETXTBSY:
            raise
    # We have just written it, and another thread's child holds it open until its own exec.
    time.sleep(1)
    return popen()


def _communicate(
    child: subprocess.Popen[bytes], data: bytes | None, timeout: float, silence: float | None
) -> tuple[bytes, bytes]:
    if silence is None:
        return child.communicate(data, timeout)
    started = last_heard = time.monotonic()
    heard = 0
    while True:
        try:
            return child.communicate(data, silence / 10)
        except subprocess.TimeoutExpired as expired:
            data, now = None, time.monotonic()
            if (printed := len(expired.stdout or b"") + len(expired.stderr or b"")) > heard:
                heard, last_heard = printed, now
            if now > min(started + timeout, last_heard + silence):
                raise


@contextmanager
def _ended_with_us(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """After SIGKILL we can end nothing; but a pipe closes then, and a shell can wait for that."""
    argv = ["/bin/sh", "-c", f"read nothing; kill -s KILL -- -{child.pid}"]
    watcher = _start(argv, {}, None, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        watcher.kill()
        watcher.communicate()


@contextmanager
def _supervised(child: subprocess.Popen[bytes]) -> Iterator[None]:
    _running[child] = threading.get_ident()
    try:
        yield
    except BaseException:
        _end_group(child)
        raise
    finally:
        del _running[child]
        for pipe in (child.stdout, child.stderr):
            if pipe:
                pipe.close()


def _end_group(child: subprocess.Popen[bytes]) -> None:
    try:
        _signal_group(child, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
    finally:
        # Even if the leader went quietly: its children may not have.
        _signal_group(child, signal.SIGKILL)
    # A process stuck in a broken GPU driver survives SIGKILL.
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_SECONDS)


def _signal_group(child: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
