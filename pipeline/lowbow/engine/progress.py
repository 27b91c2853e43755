"""What the runner tells its listeners."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

LINE_SECONDS = 10


@dataclass
class Progress:
    """One stage so far. A stage may plan more tasks once its first ones are done."""

    stage: str
    keys: dict[str, None] = field(default_factory=dict)  # planned, in order
    run: int = 0
    reused: int = 0
    seconds: float = 0.0

    def note(self) -> str:
        return f"{self.seconds:.1f} s" + (f", {self.reused} reused" if self.reused else "")


Listener = Callable[[Progress], None]
"""Is called when a task ends, and every second or so while none does. If it raises, the run stops."""


class Lines:
    """A listener that writes a line when a stage ends, and now and then while it moves."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._current: Progress | None = None
        self._written, self._done = time.monotonic(), 0

    def __call__(self, progress: Progress) -> None:
        moved = progress.run + progress.reused != self._done
        if self._current is not progress or (moved and time.monotonic() - self._written > LINE_SECONDS):
            self.flush()
        self._current = progress

    def flush(self) -> None:
        if x := self._current:
            self._written, self._done = time.monotonic(), x.run + x.reused
            self._write(f"{x.stage}: {self._done}/{len(x.keys)} tasks, {x.note()}")
