"""How long a task waits for the store, and a way to wait less for a remote one."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from lowbow.storage import files
from lowbow.storage.files import Location
from lowbow.threads import Answer, Item, map_ahead


class _Clock(threading.local):
    """The time that this thread has spent on parts' arrays and tables."""

    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        before, started = self.seconds, time.perf_counter()
        yield
        self.seconds = before + time.perf_counter() - started  # what an inner step has added is part of this


clock = _Clock()


def ahead(root: Location, read: Callable[[Item], Answer], items: Sequence[Item], lead: int) -> Iterator[Answer]:
    """`map`, for a function that reads from a store. From a remote one it reads `lead` items beyond the one in use."""
    if not files.is_remote(root) or len(items) < 2:
        return map(read, items)
    answers, wait = map_ahead(read, items, lead), clock.running()(next)
    return (wait(answers) for _ in items)
