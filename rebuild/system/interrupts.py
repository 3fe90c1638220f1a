"""Tells the command's signal handler that the install is being switched."""

has_switched = False


def note_switch() -> None:
    global has_switched
    has_switched = True
