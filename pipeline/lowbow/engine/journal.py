"""A note in the store on the run in progress, so that `status` can tell of it from another shell."""

from pathlib import Path
from types import TracebackType
from typing import Self

from lowbow.engine.runner import Progress
from lowbow.storage import folder, records
from lowbow.storage.manifests import now
from lowbow.storage.parts import Part
from lowbow.storage.records import Record

NAME = "unfinished.json"


class Journal:
    """Listens to the runner. The note appears with the first task that has to run, and goes with the commit."""

    def __init__(self, root: Path) -> None:
        self._path = root / NAME
        self._note: Record = {"started": now(), "tasks": {}, "error": None}
        self._written = False

    def __call__(self, progress: Progress) -> None:
        if len(self._note["tasks"].get(progress.stage, ())) < len(progress.keys):
            self._note["tasks"][progress.stage] = list(progress.keys)
            if progress.run + progress.reused < len(progress.keys):
                records.overwrite(self._path, self._note)
                self._written = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self._path.unlink(missing_ok=True)
        elif self._written and isinstance(error, Exception):
            try:
                records.overwrite(self._path, {**self._note, "error": str(error)})
            except OSError:  # the disk may be what failed
                return


def unfinished_run(root: Path) -> Record | None:
    """The state of a run that has not committed, with its tasks planned and done by stage."""
    note = folder.read_note(root / NAME)
    if not note:
        return None
    running = {True: "running", False: "stopped", None: "unfinished"}[folder.has_driver(root)]
    return {
        "state": "failed" if note["error"] and running != "running" else running,
        "started": note["started"],
        "error": note["error"],
        "stages": {
            stage: {"tasks": len(keys), "done": sum(Part(root, stage, key).exists() for key in keys)}
            for stage, keys in note["tasks"].items()
        },
    }
