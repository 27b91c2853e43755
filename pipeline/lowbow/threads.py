"""How many threads to use, and a `map` in them that an interrupt cannot leave waiting on a lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from queue import SimpleQueue
from typing import TypeVar

from lowbow.errors import InputError, LowbowError
from lowbow.interrupts import postponed

Item = TypeVar("Item")
Answer = TypeVar("Answer")

QUEUED = 100
"""Items for each thread. One that waits takes 2 kB."""


def usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def threads_for(n_jobs: int | None) -> int:
    """As in scikit-learn."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for every core.")
    return int(n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs))


def threaded_map(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> list[Answer]:
    """The error is that of the first item that fails. Items that have not started by then never do."""
    items = list(items)
    if min(threads, len(items)) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(_answers(pool, function, items, QUEUED * threads))


def map_ahead(function: Callable[[Item], Answer], items: Iterable[Item], lead: int) -> Iterator[Answer]:
    """Work on at most `lead` items past the one that was last asked for. No answer is kept once it is given.

    If it is dropped, nobody waits for the calls under way: the collector may drop it in a thread that they need.
    """
    return _answers(ThreadPoolExecutor(lead + 1), function, items, lead)


def submit(pool: ThreadPoolExecutor, function: Callable[..., Answer], *arguments: object) -> Future[Answer]:
    try:
        return pool.submit(function, *arguments)
    except RuntimeError as error:  # Python has no class for it
        raise LowbowError(
            f"A thread could not start ({error}). Raise the limits on processes and on virtual memory "
            "(`ulimit -u` and `-v`), or use fewer workers."
        ) from error


def _answers(
    pool: ThreadPoolExecutor, function: Callable[[Item], Answer], items: Iterable[Item], lead: int
) -> Iterator[Answer]:
    calls: deque[tuple[Future[Answer], SimpleQueue[object]]] = deque()

    def start(item: Item) -> None:
        done: SimpleQueue[object] = SimpleQueue()
        with postponed():
            future = submit(pool, function, item)
            future.add_done_callback(done.put)
        calls.append((future, done))

    def answer() -> Answer:
        future, done = calls.popleft()
        done.get()  # `result` would wait under the future's lock, which its thread needs
        with postponed():
            return future.result()

    try:
        for item in items:
            start(item)
            if len(calls) > lead:
                yield answer()
        while calls:
            yield answer()
    finally:
        with postponed():
            pool.shutdown(wait=False, cancel_futures=True)
