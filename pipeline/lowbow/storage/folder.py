"""The store as a folder: how it is recognised, made and locked."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lowbow.errors import InputError, LowbowError, StoreBusyError
from lowbow.storage import records

FORMAT = 1
MARKER = "lowbow.json"


def is_store(root: Path) -> bool:
    """Whether `root` is a store. One of a newer format is refused."""
    try:
        marker = json.loads((root / MARKER).read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return False
    if not isinstance(marker, dict) or not isinstance(marker.get("lowbow_format"), int):
        return False
    check_format(marker["lowbow_format"], root)
    return True


def check_format(number: int, where: Path) -> None:
    if number > FORMAT:
        raise InputError(f"{where} has store format {number}, and this lowbow reads up to {FORMAT}. Upgrade lowbow.")


def require_store(root: Path) -> None:
    if not is_store(root):
        problem = f"is not a lowbow store: it has no {MARKER}" if root.exists() else "does not exist"
        raise InputError(f"{root} {problem}. Name the folder that `lowbow run` wrote.")


def check_usable(root: Path) -> None:
    """Refuse a path that holds anything but a store. Nothing is written."""
    if not root.exists():
        return
    empty = root.is_dir() and all(path.name.startswith(records.UNFINISHED) for path in root.iterdir())
    if not empty and not is_store(root):
        raise InputError(
            f"{root} exists and is not a lowbow store, so lowbow will not write there. "
            "Give the store a new or empty folder."
        )


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Make the store if need be, and be its only driver. The system frees the lock when the process dies."""
    check_usable(root)
    lock = FileLock(root / "lock")
    try:
        if not is_store(root):
            records.create(root / MARKER, {"lowbow_format": FORMAT})
        lock.acquire(timeout=0.5)  # `has_driver` holds it for an instant
    except Timeout:
        raise StoreBusyError(f"Another lowbow run is using {root}. Wait for it to end, or use another store.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write a store at {root}: {error.strerror}. "
            "Choose a writable folder, on a file system that has hard links and locks."
        ) from error
    try:
        yield
    finally:
        lock.release()


def has_driver(root: Path) -> bool | None:
    """Whether a run holds the store now. None if we may not touch the lock."""
    try:
        with FileLock(root / "lock", timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return None


def require_space(folder: Path, size: int, what: str, fix: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(f"{what} needs {size / 1e9:,.2f} GB, and {folder} has {free / 1e9:,.2f} GB free. {fix}")


def read_note(path: Path) -> records.Record:
    """A record that no result depends on, so that a lost or damaged one counts as empty."""
    try:
        return records.read(path, "")
    except LowbowError:
        return {}
