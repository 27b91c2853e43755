"""The runner does the tasks that the store has no receipt for. It emits events and prints nothing."""

import errno
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from itertools import compress
from queue import Empty, SimpleQueue
from typing import Any

from lowbow.engine.order import Backlog
from lowbow.engine.progress import Listener, Progress
from lowbow.engine.task import Task
from lowbow.engine.workers import Workers
from lowbow.errors import LowbowError
from lowbow.interrupts import postponed
from lowbow.storage.parts import Part, present
from lowbow.storage.s3 import UnreachableError

IN_FLIGHT = 3
"""Tasks submitted at a time, for each thread."""

MOST_LENT = 4
"""Threads of one task. Each needs some memory of its own, and each gains less than the one before."""

ATTEMPTS = 3
"""For an error of the system that may pass."""

COUNT_SECONDS = 1.0

_RESUME = "Run again to resume: finished tasks are kept."
_MEMORY = "Use fewer workers on a machine, or raise cluster.memory"
_LASTING = {errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS}


class Runner(ExitStack):
    """Workers start with the first task that has to run, and stop when the runner is left."""

    def __init__(self, workers: AbstractContextManager[Workers], listeners: Sequence[Listener]) -> None:
        super().__init__()
        self.stages: dict[str, Progress] = {}
        self._start, self._listeners = workers, listeners
        self._workers: Workers | None = None
        self.threads, self._counted = 0, -math.inf
        self._manned: float | None = None  # when there last was a worker
        self._ran: set[str] = set()

    @property
    def cores(self) -> int:
        """That a long search would keep busy."""
        return max(1, self.threads * _share(self._workers.cores if self._workers else 1, self.threads))

    def one(self, task: Task) -> Part:
        return self.run([task])[0]

    def run(self, tasks: Sequence[Task]) -> list[Part]:
        """Finish some tasks of one stage, and return their parts."""
        if not tasks:
            return []
        progress = self._progress(tasks[0].part.stage)
        started = time.perf_counter() - progress.seconds
        missing = self._plan(progress, tasks)

        def report(finished: Task | None) -> None:
            if finished:
                progress.run += 1
                self._ran.add(finished.part.key)
            progress.seconds = time.perf_counter() - started
            for listener in self._listeners:
                listener(progress)

        report(None)
        if missing:
            self._finish(Backlog(missing), report)
        return [task.part for task in tasks]

    def reuse(self, stage: str, keys: Sequence[str]) -> None:
        """Count the tasks of an earlier run whose result this run keeps."""
        progress = self._progress(stage)
        progress.reused += len(set(keys) - progress.keys.keys())
        progress.keys.update(dict.fromkeys(keys))
        for listener in self._listeners:
            listener(progress)

    def start_over(self) -> None:
        """Forget the plan, so that tasks whose parts were withdrawn are done again."""
        for progress in self.stages.values():
            progress.keys, progress.run, progress.reused = {}, 0, 0

    def _progress(self, stage: str) -> Progress:
        return self.stages.setdefault(stage, Progress(stage))

    def _plan(self, progress: Progress, tasks: Sequence[Task]) -> list[Task]:
        """Count the tasks in, and return those that are not done."""
        new = {task.part.key: task for task in tasks if task.part.key not in progress.keys}
        there = present(tasks[0].part.root, [task.part for task in new.values()])
        done = set(compress(new, there))
        progress.keys.update(dict.fromkeys(new))
        progress.run += len(done & self._ran)
        progress.reused += len(done - self._ran)
        return [task for key, task in new.items() if key not in done]

    def _count(self, workers: Workers, tasks: int) -> int:
        """The workers' threads, as last seen. Asking costs a round trip to the scheduler."""
        now = time.monotonic()
        if now - self._counted >= COUNT_SECONDS:
            self.threads, self._counted = workers.threads(tasks), now
            if self.threads or self._manned is None:
                self._manned = now
            elif now - self._manned > workers.patience:
                raise LowbowError(f"{workers.absence()} {_RESUME}")
        return self.threads

    def _finish(self, backlog: Backlog, report: Callable[[Task | None], None]) -> None:
        workers = self._workers = self._workers or self.enter_context(self._start)
        done: SimpleQueue[Any] = SimpleQueue()
        flying: dict[Any, Task] = {}
        attempts: Counter[str] = Counter()
        try:
            while backlog.unfinished:
                threads = self._count(workers, runnable := backlog.ready + len(flying))
                if tasks := backlog.take(IN_FLIGHT * max(1, threads) - len(flying)):
                    share = _share(workers.cores, min(runnable, threads))
                    tasks = [replace(task, threads=share) for task in tasks]
                    with postponed():  # an interrupt could leave a lock taken, for which a thread would wait for ever
                        for task, future in zip(tasks, workers.submit(tasks), strict=True):
                            flying[future] = task
                            future.add_done_callback(done.put)
                if not (ended := _take_all(done)):
                    report(None)
                    with postponed():  # Dask calls back from a thread, and says nothing if that could not start
                        ended = [future for future in flying if future.done()]
                for future in filter(flying.__contains__, ended):
                    task = flying.pop(future)
                    attempts[task.part.key] += 1
                    if _succeeded(future, task, attempts[task.part.key]):
                        backlog.finish(task)
                        report(task)
                    else:
                        backlog.put_back(task)
        finally:
            with postponed():
                for future in flying:
                    future.cancel()


def _share(cores: int, running: int) -> int:
    """The threads of each running task. It keeps them when more tasks start."""
    return max(1, min(MOST_LENT, cores // max(1, running)))


def _take_all(done: SimpleQueue[Any]) -> list[Any]:
    """It waits a while for the first. The busier the driver, the more it gets, and the more it submits together."""
    try:
        return [done.get(timeout=COUNT_SECONDS), *(done.get() for _ in range(done.qsize()))]
    except Empty:
        return []


def _succeeded(future: Any, task: Task, attempt: int) -> bool:
    """False if the task should be tried again."""
    name = f"{task.part.stage} task {task.part.key[:12]}"
    try:
        # The result says nothing. Dask would fetch it, and wait for ever if its worker has left since.
        if getattr(future, "status", None) not in ("finished", "lost"):
            future.result()
    except OSError as error:
        if attempt < ATTEMPTS and error.errno not in _LASTING:
            return False
        fix = "Free some space, as with `lowbow gc`" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
        raise LowbowError(f"The {name} failed in {task.part.root}: {error}. {fix}. {_RESUME}") from error
    except UnreachableError:
        if attempt < ATTEMPTS:  # it may be that worker's network alone
            return False
        raise
    except MemoryError as error:
        raise LowbowError(f"The {name} ran out of memory. {_MEMORY}. {_RESUME}") from error
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        if type(error).__name__ == "KilledWorker":
            cause = f"killed each worker that tried it, most likely for lack of memory or wall time. {_MEMORY}"
        else:
            cause = f"was lost with the cluster ({' '.join(str(error).split())}). Check the scheduler"
        raise LowbowError(f"The {name} {cause}. {_RESUME}") from error
    return True
