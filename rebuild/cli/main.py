"""The entry point, and the one place that turns errors into a message and a next step."""

import errno
import os
import signal
import sys
from collections.abc import Sequence

from rebuild.cli import arguments
from rebuild.errors import RebuildError, UsageError, did_you_mean

_INTERRUPTED = 130
_HINTS = {
    errno.ENOSPC: "Free some space ('rebuild gc' may help) and run again. The install is intact.",
    errno.EDQUOT: "Free some of your quota ('rebuild gc' may help) and run again.",
    errno.EACCES: "Run as its owner, or choose a place of your own.",
    errno.EROFS: "Choose a place that can be written.",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A script's background job inherits an ignored SIGINT. Only nohup's wish is respected.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        return _run(words, as_json="--json" in words)
    except BrokenPipeError:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _run(words: Sequence[str], as_json: bool) -> int:
    try:
        parsed = arguments.parse(words)

        from rebuild.cli import commands, output

        return output.show(commands.run(parsed), as_json)
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        error = RebuildError("interrupted", "Run it again to go on; finished packages are kept.")
        error.exit_status = _INTERRUPTED
    except UsageError as wrong:
        error = _with_likely_command(wrong, words)
    except RebuildError as failure:
        error = failure
    except OSError as failure:
        where = (
            f"{os.fsdecode(failure.filename)}: "
            if isinstance(failure.filename, str | bytes | os.PathLike)
            else ""
        )
        hint = _HINTS.get(failure.errno or 0, "Mend that and run again.")
        error = RebuildError(f"{where}{failure.strerror or failure}", hint)

    from rebuild.cli import output

    return output.show_error(error, as_json)


def _with_likely_command(error: UsageError, words: Sequence[str]) -> UsageError:
    """A mistyped command is read as a recipe's name, and the error would be about that."""
    first = next((words[place] for place in arguments.plain_words(words)), "")
    as_recipe = (
        f"no recipe or stack '{first}'" in error.message or "'build' takes no" in error.message
    )
    guess = did_you_mean(first, arguments.COMMANDS)
    if as_recipe and guess and first not in arguments.COMMANDS and "Did you" not in error.hint:
        return UsageError(
            f"there is no command or recipe '{first}'", f"{guess}See 'rebuild --help'."
        )
    return error
