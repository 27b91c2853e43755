"""Small JSON files that appear whole or not at all, and the digests that name things."""

import dataclasses
import json
import math
import os
import secrets
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from lowbow.errors import LowbowError

Record = dict[str, Any]

UNFINISHED = ".lowbow-"
"""The name of a file that is still being written starts with this."""


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it. A dataclass gives only the fields that it compares."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if names := _compared(value.__class__):
        return {name: plain(getattr(value, name)) for name in names}
    return {name: plain(item) for name, item in value.items()} if isinstance(value, Mapping) else {}


@cache
def _compared(kind: Any) -> list[str]:
    return [] if issubclass(kind, Mapping) else [field.name for field in dataclasses.fields(kind) if field.compare]


def digest(value: Any) -> str:
    return _checksum(plain(value))


def _checksum(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def create(path: Path, record: Record) -> bool:
    """Publish a record, unless `path` exists: then False. A hard link makes the test and the write one step."""
    draft = _draft(path, record)
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink()
    sync(path.parent)
    return True


def overwrite(path: Path, record: Record) -> None:
    _draft(path, record).replace(path)


def read(path: Path, fix: str) -> Record:
    """A record whose checksum holds. `fix` tells the user what to do if it does not."""
    try:
        record: Record = json.loads(path.read_bytes())
        if isinstance(record, dict) and record.pop("checksum", None) == _checksum(record):
            return record
    except FileNotFoundError:
        raise LowbowError(f"{path} is missing. Run the job again to rebuild it.") from None
    except ValueError:
        pass
    raise LowbowError(f"{path} is damaged: it does not match its checksum. {fix}")


def beside(path: Path) -> Path:
    """A name next to `path` that no other attempt uses."""
    return path.with_name(UNFINISHED + secrets.token_hex(8))


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _draft(path: Path, record: Record) -> Path:
    record = plain(record)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = beside(path)
    draft.write_text(json.dumps({**record, "checksum": _checksum(record)}), encoding="ascii")
    sync(draft)
    return draft
