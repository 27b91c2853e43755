"""A command's hold on a store. It keeps the lock alive, and keeps its progress and its log where others can read."""

import errno
import logging
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from lowbow.engine.progress import Lines, Progress
from lowbow.engine.task import Driver
from lowbow.errors import LowbowError, StoreBusyError
from lowbow.storage import files, folder, runs
from lowbow.storage.files import Location
from lowbow.storage.records import Record, now

BEAT_SECONDS = 5.0
"""Between renewals of the lock, each of which also looks for a request to cancel."""

RESERVE_BYTES = 256 << 10
"""Set aside on a disk, so that once it is full a run can still say so and `gc` can still take the lock."""

_FULL = (errno.ENOSPC, errno.EDQUOT)


class CancelledError(LowbowError):
    exit_status = 130


class Journal(logging.Handler):
    """Inside `with`, this process is the store's driver. It listens to the runner, and to lowbow's log."""

    def __init__(self, root: Location, command: str, submission: int | None = None) -> None:
        super().__init__()
        self.root, self._command, self._submission = root, command, submission
        self.record: Record = {}
        self._log: list[str] = []
        self._saved_lines, self._lines = 0, Lines(self.say)
        self._said: set[str] = set()
        self._stop: LowbowError | None = None
        self._saving, self._ended = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lowbow-lock", daemon=True)

    @property
    def driver(self) -> Driver:
        return Driver(self.root, self.record["number"], self.record["token"])

    def __enter__(self) -> Self:
        folder.make(self.root)
        try:
            self.record = self._take_lock()
        except OSError as error:
            fix = "Free some space, as with `lowbow gc`" if error.errno in _FULL else "Make it writable"
            raise LowbowError(f"Cannot write to {self.root}: {error.strerror}. {fix}, and run again.") from error
        process = self.record["process"]
        self.say(
            f"lowbow {self._command}, number {self.record['number']}: process {process['pid']} on {process['host']}"
        )
        logging.getLogger("lowbow").addHandler(self)
        self._heart.start()
        return self

    def _take_lock(self) -> Record:
        reserve = self.root / "reserve"
        if isinstance(reserve, Path) and not reserve.exists() and self._command != "gc":
            files.overwrite(reserve, secrets.token_bytes(RESERVE_BYTES))  # a disk might compress zeros
        # Nobody is there to start a submitted run again, so it outwaits a dead driver's lock.
        deadline = time.monotonic() + (2 * runs.LEASE_SECONDS if self._submission else 0)
        while True:
            try:
                return runs.begin(self.root, self._command, submission=self._submission, stages={}, error=None)
            except StoreBusyError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.5)
            except OSError as error:
                if error.errno not in _FULL or self._command != "gc" or not files.exists(reserve):
                    raise
                files.remove(reserve)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        logging.getLogger("lowbow").removeHandler(self)
        self._ended.set()
        self._heart.join()
        self._lines.flush()
        if isinstance(error, CancelledError | KeyboardInterrupt):
            state = "cancelled" if isinstance(error, CancelledError) else "interrupted"
        elif error:
            state = "failed"
            self.record["error"] = str(error) if isinstance(error, LowbowError) else f"{type(error).__name__}: {error}"
        else:
            state = "submitted" if self._command == "submit" else "done"
        self.record |= {"state": state, "ended": now()}
        self.say(f"{state}: {self.record['error']}" if self.record["error"] else state)
        with suppress(OSError, LowbowError):  # the store may be what failed, and then the lock lapses
            try:
                self._save()
            except OSError:
                files.remove(self.root / "reserve")
                self._save()

    def __call__(self, progress: Progress) -> None:
        counts = {"tasks": len(progress.keys), "tasks_run": progress.run, "tasks_reused": progress.reused}
        stage = {**counts, "seconds": round(progress.seconds, 3)}
        self.record["stages"] = {**self.record["stages"], progress.stage: stage}  # the heart may be reading the old
        self._lines(progress)
        if self._stop:
            raise self._stop

    def emit(self, record: logging.LogRecord) -> None:
        text = ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if text not in self._said:  # every worker may report it
            self._said.add(text)
            self.say(text)

    def say(self, text: str) -> None:
        self._log.append(f"{now()} {' '.join(text.splitlines())}\n")

    def note(self, **facts: object) -> None:
        self.record = {**self.record, **facts}

    def confirm(self) -> None:
        """Raise unless the lock is ours now, for a whole lease, and nobody has asked to cancel."""
        with suppress(OSError):  # a full disk must not stop `gc`
            self._save()
        self._look()
        if self._stop:
            raise self._stop

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            for step in self._look, self._save:
                with suppress(OSError, LowbowError):  # the run's own reads and writes will report it
                    step()

    def _look(self) -> None:
        numbers = filter(None, [self.record["number"], self._submission])
        if runs.is_superseded(self.root, self.record):
            self._stop = StoreBusyError(
                f"This run was paused or cut off until its lock lapsed, and another has taken {self.root} since. "
                "Nothing was committed, and finished tasks are kept."
            )
        elif any(files.exists(runs.cancel_path(self.root, number)) for number in numbers):
            self._stop = CancelledError("The run was cancelled. Run the same command again to resume.")

    def _save(self) -> None:
        with self._saving:
            try:
                if len(lines := self._log.copy()) > self._saved_lines:
                    text = "".join(lines).encode(errors="backslashreplace")
                    files.overwrite(runs.log_path(self.root, self.record["number"]), text)
                    self._saved_lines = len(lines)
            finally:
                runs.renew(self.root, self.record)  # last, so that whoever sees an end finds the whole log
