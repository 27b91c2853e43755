"""Ctrl-C, and SIGTERM, which is a batch system's way to say it. Both raise one KeyboardInterrupt between them."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

GRACE_SECONDS = 5.0
"""People and programs often say it twice, and a repeat must not cut the tidying short. But a thread cannot be stopped
in a long task, so a Ctrl-C that comes this long after the first kills the process.
"""

_first: float | None = None
_owed = False
_postponing = 0  # how many such steps the main thread is in


def interrupt_once() -> None:
    """For a process that is lowbow's alone."""
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a script's background job
        signal.signal(signal.SIGINT, _handle)
    sys.unraisablehook = _try_again


def is_abandoned() -> bool:
    """Whether this thread works for a main thread that has been interrupted, and so would only hold up the exit."""
    return _first is not None and threading.current_thread() is not threading.main_thread()


@contextmanager
def unmasked() -> Iterator[None]:
    """A compiled library may turn the KeyboardInterrupt into an error of its own. This turns it back."""
    try:
        yield
    except Exception as error:
        if _first is None:
            raise
        raise KeyboardInterrupt from error


@contextmanager
def postponed() -> Iterator[None]:
    """Around a short step that must not be left half done. Should it hang, the interrupt comes after the grace."""
    global _postponing
    if threading.current_thread() is not threading.main_thread():  # no other is ever interrupted
        yield
        return
    _postponing += 1
    try:
        yield
    finally:
        _postponing -= 1
        if not _postponing:
            _raise_if_owed()


class ShieldedStack(ExitStack):
    """Dask that is interrupted as it stops prints tracebacks, holds up the exit, and leaves its batch jobs queued."""

    def __exit__(self, *error: Any) -> bool:
        with postponed():
            return bool(super().__exit__(*error))


def _handle(number: int, _: object) -> None:
    global _first, _owed
    if _first is None:
        _first, _owed = time.monotonic(), True
        if _postponing:
            _remind(GRACE_SECONDS)
    late = time.monotonic() - _first >= GRACE_SECONDS
    if late or not _postponing:
        _raise_if_owed()
    if late and number == signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _raise_if_owed() -> None:
    global _owed
    if _owed:
        _owed = False
        raise KeyboardInterrupt


def _try_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception from a finalizer, and each import runs one. The run would then go on."""
    global _owed
    if lost.exc_type is KeyboardInterrupt:
        _remind(0.05)  # once this hook has returned
        _owed = True
    else:
        sys.__unraisablehook__(lost)


def _remind(seconds: float) -> None:
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGTERM])
    timer.daemon = True
    timer.start()
