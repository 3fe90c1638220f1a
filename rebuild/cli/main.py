"""The entry point, and the one place that turns errors into a message and a next step."""

import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from rebuild.cli import arguments, streams
from rebuild.errors import NO_SPACE_HINT, RebuildError
from rebuild.system import interrupts

_INTERRUPTED = 130
# pathlib calls itself for each folder of a path, and a path may have two thousand.
_DEEPEST_CALL = 5000
# Importing makes many objects and no garbage, and sweeping them is a tenth of a short command.
_OBJECTS_BEFORE_A_SWEEP = 200_000
_ELSEWHERE = "The job itself may be done. Send the output elsewhere, and run again."
_SEE_WHAT_IS_LIVE = "'rebuild generations' shows which generation is live."
_HINTS = {
    errno.ENOSPC: NO_SPACE_HINT,
    errno.EDQUOT: "Free some of your quota ('rebuild gc' may help) and run again.",
    errno.EACCES: "Run as its owner, or choose a place of your own.",
    errno.ENAMETOOLONG: "Shorten that path, or move it out of the install.",
    errno.EROFS: "Choose a place that can be written.",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        streams.restart_in_utf8_mode()
        gc.set_threshold(_OBJECTS_BEFORE_A_SWEEP)
    streams.open_closed_streams()
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_CALL))
    words = list(sys.argv[1:] if argv is None else argv)
    _handle_signals(may_finish=arguments.first_word(words) != "cluster")
    try:
        return _run(words, as_json="--json" in arguments.split_off_command(words)[0])
    except streams.CannotWriteError as error:
        if str(error):
            streams.write_remarks([f"error: cannot write the result: {error}", _ELSEWHERE])
        return 1
    finally:
        if argv is None:
            gc.freeze()


def _handle_signals(*, may_finish: bool) -> None:
    """After the switch only the report is left to do, except on a cluster."""
    interrupts.has_switched = False

    def interrupt(number: int, frame: object) -> None:
        nonlocal may_finish
        if not (may_finish and interrupts.has_switched):
            raise KeyboardInterrupt if number == signal.SIGINT else interrupts.HangUp
        may_finish = False
        with suppress(OSError):
            os.write(2, b"\nThe change is going live. Interrupt again to do without the report.\n")

    # A script's background job inherits an ignored SIGINT. Only nohup's wish is respected.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def _run(words: Sequence[str], as_json: bool) -> int:
    try:
        parsed = arguments.parse(words)

        from rebuild.cli import commands, output

        return output.show(commands.run(parsed), as_json)
    except KeyboardInterrupt:
        error = RebuildError("interrupted", "Run it again to go on; what was finished is kept.")
        if interrupts.has_switched and arguments.first_word(words) != "cluster":
            error = RebuildError("interrupted after the switch", _SEE_WHAT_IS_LIVE)
        error.exit_status = _INTERRUPTED
    except RebuildError as failure:
        error = failure
    except OSError as failure:
        is_named = isinstance(failure.filename, str | bytes | os.PathLike)
        where = f"{os.fsdecode(failure.filename)}: " if is_named else ""
        hint = _HINTS.get(failure.errno or 0, "Mend that and run again.")
        error = RebuildError(f"{where}{failure.strerror or failure}", hint)

    from rebuild.cli import output
    from rebuild.system.logins import hidden_in

    # An error may repeat a word that was typed in the wrong place.
    error.message, error.hint = hidden_in(error.message), hidden_in(error.hint)
    return output.show_error(error, as_json)
