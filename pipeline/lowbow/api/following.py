"""Follow or stop a run from anywhere, through the store."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lowbow.engine import detached
from lowbow.errors import InputError, LowbowError
from lowbow.storage import files, records, runs
from lowbow.storage.files import Location
from lowbow.storage.manifests import STAGES
from lowbow.storage.records import Record

POLL_SECONDS = 0.5

ACTIVE = ("running", "queued", "submitted")
"""A run is `submitted` if it has not begun, and it cannot be seen from here whether it still will."""


def last_finished(root: Location) -> Record:
    return next((record for record in runs.history(root, "run") if record["state"] == "done"), {})


def unfinished(root: Location) -> Iterator[Record]:
    """The runs that were cut short, and since which no run has gone as far as they were to."""
    furthest = 0
    for record in runs.history(root, "run"):
        reach = STAGES.index(record.get("until", STAGES[0]))
        if record["state"] == "done":
            furthest = max(furthest, reach)
        elif reach > furthest or not furthest:
            yield record
        if furthest == len(STAGES) - 1:
            return


def last_run(root: Location) -> Record | None:
    """How the last run stands, or the last submission if its run has not begun."""
    if (record := _latest(root)) is None:
        return None
    state, launch, error = runs.state_of(record), _submission(root, record).get("detached", {}), record["error"]
    if launch and state in ("submitted", "interrupted", "stopped"):
        alive = detached.is_alive(launch)
        if alive is False and _latest(root) != record:  # it began, and ended, while we looked
            return last_run(root)
        if files.exists(runs.cancel_path(root, _submission(root, record)["number"])):
            state = "cancelled"
        elif alive and (state == "submitted" or "slurm_job" in launch):  # SLURM requeues what it pre-empts
            state = "queued"
        elif alive is False and state == "submitted":
            state, error = "failed", f"It ended before it began to work. Its output is in {launch['output']}."
    shown = {name: record.get(name) for name in ("number", "started", "ended", "stages")}
    return {
        **shown,
        "state": state,
        "error": error,
        "host": record["process"]["host"],
        "slurm_job": launch.get("slurm_job"),
    }


def _latest(root: Location) -> Record | None:
    return next(runs.history(root, "run", "submit"), None)


def _submission(root: Location, record: Record) -> Record:
    if record["command"] == "submit":
        return record
    return (record["submission"] and records.read(runs.record_path(root, record["submission"]))) or {}


def log_lines(root: Location, number: int | None, follow: bool) -> Iterator[str]:
    """Of one run, or of the last. Following goes on from a submission to its run."""
    if number and number not in records.numbers(root / "runs"):
        raise InputError(f"{root} has had no run {number}. `lowbow status` gives the number of the last.")
    shown: dict[int, int] = {}
    while run := last_run(root):
        which = number or run["number"]
        with suppress(FileNotFoundError):  # it is saved every few seconds
            lines = files.read(runs.log_path(root, which)).decode(errors="replace").split("\n")[:-1]
            yield from lines[shown.get(which, 0) :]
            shown[which] = len(lines)
        record = records.read(runs.record_path(root, which)) or {}
        if which == run["number"] and run["state"] == "failed" and "detached" in record:
            with suppress(OSError):  # it may be on another host
                yield from Path(record["detached"]["output"]).read_text(errors="replace").splitlines()
        if not follow or run["state"] not in ACTIVE or which != run["number"]:
            return
        time.sleep(POLL_SECONDS)


def cancel(root: Location) -> str | None:
    """Ask the driver to stop, and wait for that. Returns the run's state, or None if there was nothing to stop."""
    holder = next(runs.history(root, "run", "submit", "gc"), None)
    if holder and holder["command"] == "gc" and runs.state_of(holder) == "running":
        files.overwrite(runs.cancel_path(root, holder["number"]), b"")
        return "running"
    run, record = last_run(root), _latest(root)
    if not run or not record or run["state"] not in ACTIVE:
        return None
    submission = _submission(root, record)
    files.overwrite(runs.cancel_path(root, (submission or record)["number"]), b"")
    if run["state"] == "queued":
        with suppress(LowbowError):  # should it start after all, it finds the request
            detached.withdraw(submission["detached"])
    deadline = time.monotonic() + runs.LEASE_SECONDS
    while (state := (last_run(root) or run)["state"]) in ACTIVE and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return str(state)
