"""Which tasks can start."""

from collections import defaultdict
from heapq import heappop, heappush

from lowbow.engine.inputs import Needs
from lowbow.engine.task import Task


class Backlog:
    """A task is ready once those whose parts it reads are done. Of the ready ones, the first planned goes first."""

    def __init__(self, tasks: list[Task]) -> None:
        self._tasks, self.unfinished = tasks, len(tasks)
        self._numbers = {task.part.key: number for number, task in enumerate(tasks)}
        self._readers: dict[str, list[int]] = defaultdict(list)
        self._waits, parts = [], Needs()
        for number, task in enumerate(tasks):
            needs = parts.among(task.inputs).keys() & self._numbers.keys()
            self._waits.append(len(needs))
            for key in needs:
                self._readers[key].append(number)
        self._ready = [number for number, waits in enumerate(self._waits) if not waits]

    def take(self, most: int) -> list[Task]:
        return [self._tasks[heappop(self._ready)] for _ in range(min(most, len(self._ready)))]

    @property
    def ready(self) -> int:
        return len(self._ready)

    def put_back(self, task: Task) -> None:
        heappush(self._ready, self._numbers[task.part.key])

    def finish(self, task: Task) -> None:
        self.unfinished -= 1
        for number in self._readers.pop(task.part.key, ()):
            self._waits[number] -= 1
            if not self._waits[number]:
                heappush(self._ready, number)
