"""A task reads parts and writes one. Its key says everything that its output depends on."""

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Concatenate, ParamSpec

import pyarrow as pa

from lowbow.engine.inputs import Needs, Spelling
from lowbow.errors import LowbowError
from lowbow.storage import files, records, runs
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part, fetch_receipts
from lowbow.storage.records import Record, digest_of_text
from lowbow.version import __version__

Inputs = ParamSpec("Inputs")


@dataclass(frozen=True)
class Task:
    part: Part
    function: Callable[..., Record]
    inputs: tuple[Any, ...]
    threads: int = 1  # that it may use. Its output does not depend on them

    def needs(self) -> dict[str, Part]:
        """The parts among its inputs, by key."""
        return Needs().among(self.inputs)


@dataclass(frozen=True)
class Stage:
    name: str
    version: int
    """Rises whenever the same inputs would give another output, so that old parts are not reused."""

    def task(
        self,
        root: Location,
        function: Callable[Concatenate[Draft, Inputs], Record],
        *inputs: Inputs.args,
        **named: Inputs.kwargs,
    ) -> Task:
        """The task that calls `function(draft, *inputs)`, which fills the draft and returns a few facts.

        The key is a digest of the inputs. A dataclass among them adds only the fields that it compares, so a
        path or a file's name can go along without becoming part of the key.
        """
        tasks = Tasks(self, root)
        tasks.add(function, *inputs, **named)
        return tasks[0]


class Tasks(list[Task]):
    """Tasks of one stage, as they are planned. One that reads another's part comes after it."""

    def __init__(self, stage: Stage, root: Location) -> None:
        self._stage, self._root = stage, root
        self._spelling = Spelling()

    def add(
        self, function: Callable[Concatenate[Draft, Inputs], Record], *inputs: Inputs.args, **named: Inputs.kwargs
    ) -> Part:
        assert not named, "inputs go by position, so that a key has one spelling"
        stage = self._stage
        key = digest_of_text(self._spelling.of([stage.name, stage.version, function.__name__, inputs]))
        self.append(Task(Part(self._root, stage.name, key), function, inputs))
        return self[-1].part


@dataclass(frozen=True)
class Driver:
    """What a worker needs to know that it can work for a run."""

    root: Location
    run: int
    token: str
    version: str = __version__


@lru_cache(maxsize=8)
def check_worker(driver: Driver) -> None:
    """Only this run's own record proves that the store is the driver's, and not a copy under the same path."""
    if driver.version != __version__:
        raise LowbowError(f"It has lowbow {__version__} and the driver {driver.version}. Install the same on both.")
    files.retrace(driver.root)
    if (records.read(runs.record_path(driver.root, driver.run)) or {}).get("token") != driver.token:
        raise LowbowError(f"It cannot see the store {driver.root}. Put the store on S3, or on a disk that all share.")


def perform(task: Task, driver: Driver) -> None:
    """Do a task where this is called. Its result goes to the store, never back to the driver."""
    try:
        check_worker(driver)
    except LowbowError as error:
        raise LowbowError(f"The worker on {platform.node()}, process {os.getpid()}: {error}") from None
    if task.part.exists():
        return
    draft = Draft(task.part, task.threads)
    try:
        fetch_receipts(driver.root, list(task.needs().values()))
        facts = task.function(draft, *task.inputs)
        draft.send()  # once it is being published, a receipt may point to its files, and they must stay
    except BaseException:
        draft.discard()
        raise
    finally:
        pa.default_memory_pool().release_unused()  # Arrow would keep it from the next task, which may use only NumPy
    draft.publish(task.function.__name__, driver.run, facts)
