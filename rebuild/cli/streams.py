"""The standard streams, in whatever state they come: closed, full, or in another encoding."""

import codecs
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


class CannotWriteError(Exception):
    """A stream takes no more. The argument says why, unless its reader has merely left."""


def open_closed_streams() -> None:
    """Or the first files that we open would get their numbers, and our output."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))


def restart_in_utf8_mode() -> None:
    """Records hold file names, which must read the same in every locale."""
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def write_result(lines: Iterable[str]) -> None:
    _write(lines, sys.stdout)


def write_remarks(lines: Iterable[str]) -> None:
    """To standard error. A job does not fail because no one can hear of it."""
    with suppress(CannotWriteError):
        _write(lines, sys.stderr)


def _write(lines: Iterable[str], stream: "TextIO") -> None:
    import locale

    from rebuild.system.text import printable

    encoding = stream.encoding
    if (native := codecs.lookup(locale.getencoding()).name) not in ("utf-8", "ascii"):
        # A path must come out with the bytes that it has, to be pasted into a command.
        as_bytes = (line.encode(errors="surrogateescape") for line in lines)
        lines, encoding = [line.decode(native, "surrogateescape") for line in as_bytes], native
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        stream.write("".join(f"{printable(line)}\n" for line in lines))
        stream.flush()
    except OSError as error:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        why = "" if isinstance(error, BrokenPipeError) else error.strerror
        raise CannotWriteError(why) from None
