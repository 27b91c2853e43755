"""Identify a corpus's files by content, reading only those that changed."""

import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import xxhash

from lowbow.errors import LowbowError
from lowbow.storage import folder, parquet, records
from lowbow.storage.listing import list_files

Stamp = list[int]


@dataclass(frozen=True)
class Source:
    path: Path
    name: str  # below the corpus's root
    stamp: Stamp
    digest: str
    schema: pa.Schema
    groups: list[tuple[int, int]]  # the rows and bytes of each row group

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self.groups)

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that `key=value` folders give."""
        pairs = (part.split("=", 1) for part in self.name.split("/")[:-1] if "=" in part)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def stamp_of(path: Path) -> Stamp:
    """What changes when a file does. The change time catches an edit that restores the modification time."""
    with parquet.reading(path):
        status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def check_unchanged(path: Path, stamp: Stamp) -> None:
    if stamp_of(path) != stamp:
        raise LowbowError(f"{path} changed while lowbow was reading the corpus. Run again once it is complete.")


def find_sources(corpus: Path, store: Path) -> list[Source]:
    """Every file of the corpus, with its footer checked."""
    root, names = list_files(corpus)
    known = folder.read_note(store / "sources.json")
    files, schemas = known.get("files", {}), [_schema(text) for text in known.get("schemas", [])]

    stamps = {name: stamp_of(root / name) for name in names}

    def describe(name: str) -> Source:
        path = root / name
        stamp, entry = stamps[name], files.get(str(path.absolute()))
        if entry and entry["stamp"] == stamp:
            return Source(path, name, stamp, entry["digest"], schemas[entry["schema"]], entry["groups"])
        schema, groups = parquet.footer(path)
        return Source(path, name, stamp, _content_digest(path), _schema(_schema_text(schema)), groups)

    # Threads pay for themselves on large files only: a small one is all Python.
    large = [name for name in names if stamps[name][0] > 1 << 20]
    with ThreadPoolExecutor(4) as pool:
        described = dict(zip(large, pool.map(describe, large), strict=True))
    return [described.get(name) or describe(name) for name in names]


def remember(sources: list[Source], store: Path) -> None:
    """Save the next run from reading these files again."""
    schemas = {id(source.schema): source.schema for source in sources}
    numbers = {identity: number for number, identity in enumerate(schemas)}
    files = {
        str(source.path.absolute()): {
            "stamp": source.stamp,
            "digest": source.digest,
            "schema": numbers[id(source.schema)],
            "groups": [list(group) for group in source.groups],
        }
        for source in sources
    }
    note: dict[str, Any] = {"files": files, "schemas": [_schema_text(schema) for schema in schemas.values()]}
    if note != folder.read_note(store / "sources.json"):
        records.overwrite(store / "sources.json", note)


def _content_digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with parquet.reading(path), path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _schema_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


@cache
def _schema(text: str) -> pa.Schema:
    """One object for all files with the same columns."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
