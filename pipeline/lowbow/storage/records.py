"""Small JSON files that appear whole or not at all, and the digests that name things."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

import xxhash

from lowbow.storage import files
from lowbow.storage.files import Location

Record = dict[str, Any]

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False)


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it. A dataclass gives only the fields that it compares."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, (list, tuple)):
        return [item if isinstance(item, (str, int)) else plain(item) for item in value]
    if isinstance(value, (dict, Mapping)):  # the first is the quicker test
        return {name: item if isinstance(item, (str, int)) else plain(item) for name, item in value.items()}
    return {name: plain(getattr(value, name)) for name in compared(value.__class__)}


@cache
def compared(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.compare]


def spell(value: Any) -> str:
    """The one text that a digest is taken of."""
    return _CANONICAL.encode(plain(value))


def digest(value: Any) -> str:
    return digest_of_text(spell(value))


def digest_of_text(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode())


def _checksum(record: Record) -> str:
    """The digest of one that is plain already. Any other is an error."""
    return digest_of_text(_CANONICAL.encode(record))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def create(path: Location, record: Record) -> bool:
    """Publish a record, unless another is there: then False."""
    return files.create(path, encode(record))


def overwrite(path: Location, record: Record) -> None:
    files.overwrite(path, encode(record))


def read(path: Location) -> Record | None:
    """None if it is missing, or does not match its checksum."""
    return decode(content_of(path))


def content_of(path: Location) -> bytes:
    """Empty if it is missing."""
    try:
        return files.read(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return b""


def decode(content: bytes) -> Record | None:
    try:
        record = json.loads(content)
        return record if isinstance(record, dict) and record.pop("checksum", None) == _checksum(record) else None
    except ValueError:
        return None


def numbers(folder: Location) -> list[int]:
    """Of the files N.json in a folder, falling."""
    return sorted((int(x[:-5]) for x in files.names(folder) if re.fullmatch(r"[1-9][0-9]*\.json", x)), reverse=True)


def encode(record: Record) -> bytes:
    try:  # most are plain already, and a copy of a large one would cost as much as the rest
        checksum = _checksum(record)
    except (TypeError, ValueError):
        checksum = _checksum(record := plain(record))
    return json.dumps({**record, "checksum": checksum}).encode()
