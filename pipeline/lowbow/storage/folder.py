"""The store as a folder: how it is recognised and made."""

import json
import secrets
import shutil
from pathlib import Path

from lowbow.errors import InputError
from lowbow.storage import files, records
from lowbow.storage.files import Location

FORMAT = 1
MARKER = "lowbow.json"


def is_store(root: Location) -> bool:
    """Whether `root` is a store, by its marker or else by the record of its first run. A newer format is refused."""
    files.retrace(root)
    try:
        number = json.loads(files.read(root / MARKER))["lowbow_format"]
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
        number = None
    if not isinstance(number, int):
        number = (records.read(root / "runs/1.json") or {}).get("format")
    if number is not None:
        check_format(number, root)
    return number is not None


def check_format(number: int, where: Location) -> None:
    if number > FORMAT:
        raise InputError(f"{where} has store format {number}, and this lowbow reads up to {FORMAT}. Upgrade lowbow.")


def require_store(root: Location) -> None:
    if not is_store(root):
        there = files.exists(root) or files.names(root)
        problem = f"is not a lowbow store: it has no {MARKER}" if there else "does not exist"
        raise InputError(f"{root} {problem}. Name the folder that `lowbow run` wrote.")


def check_usable(root: Location) -> bool:
    """Whether there is a store already. A path that holds anything else is refused. Nothing is written."""
    files.retrace(root)
    is_file = root.is_file() if isinstance(root, Path) else files.exists(root)
    empty = not is_file and all(name.startswith(files.UNFINISHED) for name in files.names(root))
    if not empty and not is_store(root):
        raise InputError(
            f"{root} exists and is not a lowbow store, so lowbow will not write there. "
            "Give the store a new or empty folder."
        )
    return not empty


def has_sound_marker(root: Location) -> bool:
    return records.read(root / MARKER) is not None


def make(root: Location) -> None:
    """Make the store if there is none, and mend its marker if that is damaged."""
    if has_sound_marker(root) and is_store(root):
        return
    marker, existed = {"lowbow_format": FORMAT}, check_usable(root)
    try:
        if existed:
            records.overwrite(root / MARKER, marker)
        elif records.create(root / MARKER, marker) and files.create(root / MARKER, secrets.token_bytes()):
            files.remove(root / MARKER)
            raise InputError(
                f"The server of {root} ignores conditional writes (If-None-Match), without which a store is not safe. "
                "Upgrade it, or put the store on a shared disk."
            )
    except OSError as error:
        fix = (
            "a writable folder, on a file system with hard links" if isinstance(root, Path) else "a bucket that exists"
        )
        raise InputError(f"Cannot write a store at {root}: {error.strerror}. Choose {fix}.") from error


def free_bytes(folder: Location) -> int | None:
    """On the disk where a folder is, or will be. S3 has no limit."""
    if not isinstance(folder, Path):
        return None
    return shutil.disk_usage(next(x for x in (folder.absolute(), *folder.absolute().parents) if x.exists())).free


def require_space(folder: Location, size: int, what: str, fix: str) -> None:
    if (free := free_bytes(folder)) is not None and size > free:
        raise InputError(f"{what} needs {size / 1e9:,.2f} GB, and {folder} has {free / 1e9:,.2f} GB free. {fix}")
