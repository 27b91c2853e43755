"""Numbered records of the commands that have written to a store. The newest is also the store's lock.

Creating the next record takes the lock. That is allowed once the one before has ended, its process is known to be
gone, or its lease has run out. So a driver that was only paused can lose the lock, and must look before it commits.
"""

import os
import platform
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from lowbow.errors import StoreBusyError
from lowbow.storage import files, folder, records
from lowbow.storage.files import Location
from lowbow.storage.records import Record, now
from lowbow.version import __version__

LEASE_SECONDS = 60.0


def record_path(root: Location, number: int) -> Location:
    return root / f"runs/{number}.json"


def log_path(root: Location, number: int) -> Location:
    return root / f"logs/{number}.log"


def cancel_path(root: Location, number: int) -> Location:
    return root / f"runs/{number}.cancel"


def history(root: Location, *commands: str) -> Iterator[Record]:
    """The records of some commands, newest first. No result depends on one, so a damaged one is passed over."""
    for number in records.numbers(root / "runs"):
        if (record := records.read(record_path(root, number))) and record["command"] in commands:
            yield record


def process(pid: int) -> Record:
    """A process of this machine. Its id means something only where `ids` is the same: containers share host names."""
    ids = platform.node()
    with suppress(OSError):
        ids = f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    return {"host": platform.node(), "ids": ids, "pid": pid}


def is_alive(other: Record) -> bool | None:
    """None if it cannot be seen from here."""
    if other != process(other["pid"]):
        return None
    try:
        return bool(psutil.Process(other["pid"]).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


def state_of(record: Record) -> str:
    """A run that says it is running has `stopped` if it can no longer be."""
    if record["state"] == "running" and (record["expires"] < time.time() or is_alive(record["process"]) is False):
        return "stopped"
    return str(record["state"])


def begin(root: Location, command: str, **fields: object) -> Record:
    """Take the lock."""
    last = next(iter(records.numbers(root / "runs")), 0)
    if (other := records.read(record_path(root, last))) and state_of(other) == "running":
        raise StoreBusyError(
            f"Another lowbow {other['command']} is using {root}: process {other['process']['pid']} on "
            f"{other['process']['host']}, since {other['started']}. Wait for it, or stop it with `lowbow cancel`. "
            f"If it has died, its lock lapses in {max(1, other['expires'] - time.time()):.0f} seconds."
        )
    record = {
        "number": last + 1,
        "command": command,
        "state": "running",
        "token": secrets.token_hex(8),
        "process": process(os.getpid()),
        "started": now(),
        "expires": time.time() + LEASE_SECONDS,
        "lowbow": __version__,
        "format": folder.FORMAT,
        **fields,
    }
    if not records.create(record_path(root, last + 1), record):
        raise StoreBusyError(f"Another lowbow run has just taken {root}. Wait for it to end, or use another store.")
    return record


def renew(root: Location, record: Record) -> None:
    records.overwrite(record_path(root, record["number"]), {**record, "expires": time.time() + LEASE_SECONDS})


def is_superseded(root: Location, record: Record) -> bool:
    return files.exists(record_path(root, record["number"] + 1))
