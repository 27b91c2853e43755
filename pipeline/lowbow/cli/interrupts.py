"""Ctrl-C, and SIGTERM, which is a batch system's way to say it."""

import signal
import time

GRACE_SECONDS = 5.0
"""People and programs often say it twice, and a repeat must not cut the tidying short. But a thread cannot be stopped
in a long task, so a Ctrl-C that comes this long after the first kills the process.
"""


def interrupt_once() -> None:
    """From now on the first of either signal raises KeyboardInterrupt, and no later one does."""
    first: float | None = None

    def handle(number: int, _: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            raise KeyboardInterrupt
        if number == signal.SIGINT and time.monotonic() - first >= GRACE_SECONDS:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a script's background job
        signal.signal(signal.SIGINT, handle)
