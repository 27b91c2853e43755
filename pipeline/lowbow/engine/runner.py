"""The runner does the tasks that the store has no receipt for. It emits events and prints nothing."""

import errno
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from lowbow.engine.order import Backlog
from lowbow.engine.task import Task
from lowbow.engine.workers import Workers
from lowbow.errors import LowbowError
from lowbow.storage.parts import Part

IN_FLIGHT = 3
"""Tasks submitted at a time, for each thread."""

ATTEMPTS = 3
"""For an error of the system that may pass."""

COUNT_SECONDS = 1.0

_RESUME = "Run again to resume: finished tasks are kept."
_LASTING = {errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS}


@dataclass
class Progress:
    """One stage so far. A stage may plan more tasks once its first ones are done."""

    stage: str
    keys: dict[str, None] = field(default_factory=dict)  # planned, in order
    run: int = 0
    reused: int = 0
    seconds: float = 0.0


Listener = Callable[[Progress], None]


class Runner(ExitStack):
    """Workers start with the first task that has to run, and stop when the runner is left."""

    def __init__(self, workers: AbstractContextManager[Workers], listeners: Sequence[Listener]) -> None:
        super().__init__()
        self.stages: dict[str, Progress] = {}
        self._start, self._listeners = workers, listeners
        self._workers: Workers | None = None
        self.threads, self._counted = 0, -math.inf
        self._manned: float | None = None  # when there last was a worker

    def one(self, task: Task) -> Part:
        return self.run([task])[0]

    def run(self, tasks: Sequence[Task]) -> list[Part]:
        """Finish some tasks of one stage, and return their parts."""
        if not tasks:
            return []
        progress = self._progress(tasks[0].part.stage)
        started = time.perf_counter() - progress.seconds
        missing = [task for task in self._plan(progress, tasks).values() if not task.part.exists()]
        progress.reused = len(progress.keys) - progress.run - len(missing)

        def report(finished: int) -> None:
            progress.run += finished
            progress.seconds = time.perf_counter() - started
            for listener in self._listeners:
                listener(progress)

        report(0)
        if missing:
            self._finish(Backlog(missing), report)
        return [task.part for task in tasks]

    def reuse(self, stage: str, keys: Sequence[str]) -> None:
        """Count the tasks of an earlier run whose result this run keeps."""
        progress = self._progress(stage)
        progress.keys.update(dict.fromkeys(keys))
        progress.reused += len(keys)
        for listener in self._listeners:
            listener(progress)

    def _progress(self, stage: str) -> Progress:
        return self.stages.setdefault(stage, Progress(stage))

    @staticmethod
    def _plan(progress: Progress, tasks: Sequence[Task]) -> dict[str, Task]:
        new = {task.part.key: task for task in tasks if task.part.key not in progress.keys}
        progress.keys.update(dict.fromkeys(new))
        return new

    def _count(self, workers: Workers) -> int:
        """The workers' threads, as last seen. Asking costs a round trip to the scheduler."""
        now = time.monotonic()
        if now - self._counted >= COUNT_SECONDS:
            self.threads, self._counted = workers.threads(), now
            if self.threads or self._manned is None:
                self._manned = now
            elif now - self._manned > workers.patience:
                raise LowbowError(f"Every worker has gone, most likely for lack of memory. {_RESUME}")
        return self.threads

    def _finish(self, backlog: Backlog, report: Callable[[int], None]) -> None:
        workers = self._workers = self._workers or self.enter_context(self._start)
        done: SimpleQueue[Any] = SimpleQueue()
        flying: dict[Any, Task] = {}
        attempts: Counter[str] = Counter()
        try:
            while backlog.unfinished:
                for task in backlog.take(IN_FLIGHT * max(1, self._count(workers)) - len(flying)):
                    future = workers.submit(task)
                    flying[future] = task
                    future.add_done_callback(done.put)
                try:
                    future = done.get(timeout=COUNT_SECONDS)
                except Empty:
                    continue
                task = flying.pop(future)
                attempts[task.part.key] += 1
                if _succeeded(future, task, attempts[task.part.key]):
                    backlog.finish(task)
                    report(1)
                else:
                    backlog.put_back(task)
        finally:
            for future in flying:
                future.cancel()


def _succeeded(future: Any, task: Task, attempt: int) -> bool:
    """False if the task should be tried again."""
    name = f"{task.part.stage} task {task.part.key[:12]}"
    try:
        future.result()
    except OSError as error:
        if attempt < ATTEMPTS and error.errno not in _LASTING:
            return False
        raise LowbowError(f"The {name} failed in {task.part.root}: {error}. Mend that. {_RESUME}") from error
    except MemoryError as error:
        raise LowbowError(f"The {name} ran out of memory. Use fewer workers. {_RESUME}") from error
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        if type(error).__name__ == "KilledWorker":
            cause = "killed each worker that tried it, most likely for lack of memory or wall time. Use fewer workers"
        else:
            cause = f"was lost with the cluster ({' '.join(str(error).split())}). Check the scheduler"
        raise LowbowError(f"The {name} {cause}. {_RESUME}") from error
    return True
