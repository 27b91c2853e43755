"""Progress and notices on stderr: bars on a terminal, plain lines in a log."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowbow.engine.progress import Progress

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """One line, with control characters spelled out: an id or a file's name must not steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text)


@contextmanager
def showing_progress() -> Iterator[Callable[["Progress"], None]]:
    """Show lowbow's log, and give a listener for the runner."""
    logger, notices = logging.getLogger("lowbow"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    with ExitStack() as stack:
        stack.callback(logger.removeHandler, notices)
        yield stack.enter_context(_bars() if sys.stderr.isatty() else _lines())


class _Notices(logging.Handler):
    """Says each thing once, though every worker may report it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = ("warning: " if record.levelno >= logging.WARNING else "") + printable(record.getMessage())
        if text not in self._said:
            self._said.add(text)
            print(text, file=sys.stderr, flush=True)  # rich swaps sys.stderr to keep this above the bars


@contextmanager
def _bars() -> Iterator[Callable[["Progress"], None]]:
    from rich import progress as rich
    from rich.console import Console

    columns = "{task.description:<10}", rich.BarColumn(), rich.MofNCompleteColumn(), "{task.fields[note]}"
    bars: dict[str, Any] = {}
    with rich.Progress(*columns, console=Console(stderr=True), refresh_per_second=5, redirect_stdout=False) as display:

        def show(progress: "Progress") -> None:
            if progress.stage not in bars:
                bars[progress.stage] = display.add_task(progress.stage, note="")
            done = progress.run + progress.reused
            display.update(bars[progress.stage], completed=done, total=len(progress.keys), note=progress.note())

        yield show


@contextmanager
def _lines() -> Iterator[Callable[["Progress"], None]]:
    from lowbow.engine.progress import Lines

    lines = Lines(lambda text: print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True))
    yield lines
    lines.flush()
