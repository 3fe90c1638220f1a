"""What the command's signal handler and the work that it interrupts tell each other."""

has_switched = False


class HangUp(KeyboardInterrupt):
    """SIGHUP or SIGTERM, as against Ctrl-C: the login is lost, and the user may be back."""
