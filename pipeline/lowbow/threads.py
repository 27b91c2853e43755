"""`map` in a few threads, which an interrupt cannot leave waiting on a lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

from lowbow.interrupts import postponed

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def threaded_map(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> list[Answer]:
    """The error is that of the first item that fails. Items that have not started by then never do."""
    items = list(items)
    if min(threads, len(items)) < 2:
        return [function(item) for item in items]
    calls: list[tuple[Future[Answer], SimpleQueue[object]]] = []
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                done: SimpleQueue[object] = SimpleQueue()
                with postponed():
                    future = pool.submit(function, item)
                    future.add_done_callback(done.put)
                calls.append((future, done))
            answers = []
            for future, done in calls:
                done.get()  # `result` would wait under the future's lock, which its thread needs
                with postponed():
                    answers.append(future.result())
            return answers
        finally:
            with postponed():
                pool.shutdown(wait=False, cancel_futures=True)
