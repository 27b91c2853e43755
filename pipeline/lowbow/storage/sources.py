"""Identify a corpus's files by content, reading only those that changed."""

import base64
import logging
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
import xxhash

from lowbow.errors import InputError
from lowbow.storage import files, formats, parquet, records, s3
from lowbow.storage.files import Location
from lowbow.storage.formats import Decoding, Description
from lowbow.storage.listing import list_files
from lowbow.storage.records import Record
from lowbow.storage.stamps import Stamp, check_unchanged, fetched, stamp_of
from lowbow.threads import threaded_map

log = logging.getLogger(__name__)

NOTE = "sources.json"

SLOW_FILES, SLOW_BYTES = 5000, 500_000_000
"""To check more keeps the user waiting before any task can show progress."""


@dataclass(frozen=True)
class Source:
    root: Location  # the corpus's folder, absolute
    name: str  # below that
    shown: str  # its path in messages, from the corpus as it was given
    stamp: Stamp
    digest: str
    schema: pa.Schema
    text: str  # the column that the job names
    groups: list[tuple[int, int]]  # the rows of each row group, and its bytes: in Parquet, those of that column
    layout: Record  # how a text file is read
    implied: dict[str, str | None] = field(default_factory=dict)  # the split that its name gives

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self.groups)

    @property
    def kind(self) -> tuple[object, ...]:
        """The same for files with the same columns, and the same values from their folders and names."""
        folder = self.name.rpartition("/")[0]
        return id(self.schema), folder if "=" in folder else "", *self.implied.items()

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that `key=value` folders and its name give."""
        pairs = (part.split("=", 1) for part in self.name.split("/")[:-1] if "=" in part)
        named = {unquote(key): None if x == "__HIVE_DEFAULT_PARTITION__" else unquote(x) for key, x in pairs}
        return named if "split" in map(str.casefold, named) else named | self.implied


class _Note:
    """What `note_sources` last wrote."""

    def __init__(self, store: Location) -> None:
        known = records.read(store / NOTE) or {}
        self.files: dict[str, Record] = known.get("files", {})
        self.schemas = [_schema(x) for x in known.get("schemas", [])]

    def unchanged(self, root: Location, stamps: dict[str, Stamp]) -> dict[str, Record]:
        """The entries of some files, by name."""
        prefix = files.prefix(root.absolute())
        entries = ((name, self.files.get(prefix + name)) for name in stamps)
        return {name: entry for name, entry in entries if entry and Stamp(*entry["stamp"]) == stamps[name]}

    def parquet_among(self, root: Location, stamps: dict[str, Stamp]) -> list[str]:
        known = self.unchanged(root, stamps)
        new = [name for name in stamps if name not in known]
        starts = files.each_file(root, lambda name: parquet.starts_so(root / name), new)
        return [*compress(new, starts), *(name for name, entry in known.items() if not entry.get("layout"))]


def find_sources(corpus: Location, store: Location, remember: bool, decoding: Decoding) -> list[Source]:
    """Every file of the corpus, checked. `remember` saves the next run from reading them again."""
    note = _Note(store)
    root, stamps, kinds = list_files(corpus, note.parquet_among)
    requests = formats.requests(kinds, decoding)
    absolute, given, text = root.absolute(), files.prefix(root), decoding.text

    found = {}
    for name, entry in note.unchanged(root, stamps).items():
        layout = entry.get("layout", {})
        if layout.get("request", {}) == requests[name] and entry.get("text") == text:
            contents = entry["digest"], note.schemas[entry["schema"]], text, entry["groups"], layout
            found[name] = Source(absolute, name, given + name, stamps[name], *contents)
    new = [name for name in stamps if name not in found]
    if (size := sum(stamps[name].size for name in new)) > SLOW_BYTES or len(new) > SLOW_FILES:
        count = "one new file" if len(new) == 1 else f"{len(new):,} new files"
        log.info("Checking %s, %s MB.", count, f"{size / 1e6:,.0f}")

    def describe(name: str) -> Source:
        digest, (schema, groups, layout) = _describe(root / name, stamps[name], requests[name], text)
        return Source(absolute, name, given + name, stamps[name], digest, schema, text, groups, layout)

    # On a disk, threads pay for themselves on large files only: a small one is all Python.
    large = [name for name in new if stamps[name].size > 1 << 20]
    found |= zip(large, threaded_map(describe, large, files.REQUESTS), strict=True)
    small = [name for name in new if name not in found]
    found |= zip(small, files.each_file(root, describe, small), strict=True)
    sources = [found[name] for name in stamps]
    if splits := formats.splits(kinds):
        sources = [replace(x, implied={"split": splits[x.name]}) for x in sources]
    if not any(source.rows for source in sources):
        raise InputError(f"{corpus} has no rows. Give a corpus with at least one document.")
    if remember and (new or len(note.files) != len(sources)):
        note_sources(sources, store)
    return sources


def note_sources(sources: list[Source], store: Location) -> None:
    schemas = {id(source.schema): source.schema for source in sources}
    numbers = {identity: number for number, identity in enumerate(schemas)}
    prefix = files.prefix(sources[0].root)
    entries = {
        prefix + x.name: {
            "stamp": x.stamp,
            "digest": x.digest,
            "schema": numbers[id(x.schema)],
            "text": x.text,
            "groups": x.groups,
            "layout": x.layout,
        }
        for x in sources
    }
    records.overwrite(store / NOTE, {"files": entries, "schemas": [_schema_text(x) for x in schemas.values()]})


def was_read(path: Location, store: Location) -> bool:
    """Whether a file has the content of one in the store's corpus, wherever that lay."""
    size, entries = stamp_of(path).size, _Note(store).files.values()
    layouts = {records.digest(x.get("layout", {})): x.get("layout", {}) for x in entries if x["stamp"][0] == size}
    if not layouts:
        return False
    with parquet.opened(path, size) as file:
        return not {x["digest"] for x in entries}.isdisjoint(_digest(file, size, x) for x in layouts.values())


def _describe(path: Location, stamp: Stamp, request: Record, text: str) -> tuple[str, Description]:
    """With its digest."""
    copy = fetched(path, stamp, s3.WHOLE_BYTES)
    try:
        if request:
            schema, groups, layout = formats.describe_text(copy, stamp.size, request)
        with parquet.opened(copy, stamp.size) as file:
            if not request:
                (schema, groups), layout = parquet.footer(file, text), {}
            digest = _digest(file, stamp.size, layout)
    finally:
        check_unchanged(copy, stamp)  # or the digest would be remembered for other content
    return digest, Description(
        schema if formats.holds_document(layout) else _schema(_schema_text(schema)), groups, layout
    )


def _digest(file: IO[bytes], size: int, layout: Record) -> str:
    """Of the rows: of the bytes, and of how they are read."""
    digest = xxhash.xxh3_128(records.digest(layout).encode() if layout else b"")
    file.seek(0)
    while block := file.read(min(size, 8 << 20)):
        digest.update(block)
    return digest.hexdigest()


def _schema_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


@cache
def _schema(text: str) -> pa.Schema:
    """One object for all files with the same columns."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
