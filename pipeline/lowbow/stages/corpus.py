"""Read the corpus once, check it, and copy its rows into the store in parts of bounded size.

Later stages read only these parts. A row group cannot be entered in the middle, so this is also what lets one
huge row group be shared among workers.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from lowbow.engine.task import Stage, Task
from lowbow.stages import sizes
from lowbow.storage.columns import Columns
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part, facts_of, pack_table
from lowbow.storage.records import Record
from lowbow.storage.rows import Extent, read_rows
from lowbow.storage.sources import Source
from lowbow.storage.stretches import joined
from lowbow.text.tokenizer import Tokenizer
from lowbow.threads import map_ahead

STAGE = Stage("corpus", 2)

ROW_BYTES = 64
"""What a row costs beside its text."""


class Unit(NamedTuple):
    """Consecutive row groups of the file at some index."""

    file: int
    start: int
    stop: int
    first_row: int
    size: int


@dataclass(frozen=True)
class Texts:
    """One part's worth of text. Only its content goes into a key, so a new label tokenizes nothing."""

    part: Part = field(compare=False)
    number: int = field(compare=False)
    digest: str

    def read(self) -> pa.LargeStringArray:
        return self.part.table(f"text-{self.number}")["text"].combine_chunks()


@dataclass(frozen=True)
class Reading:
    types: dict[str, pa.DataType] = field(compare=False)
    spelled: dict[str, str]
    replace_invalid: bool
    text_bytes: int


def assign(sources: list[Source], earlier: list[list[Record]]) -> list[list[Unit]]:
    """Group the files into reads. Those of an `earlier` read stay together, if they kept their content or name."""
    loose = {unit for index, source in enumerate(sources) for unit in _units(index, source)}
    found: dict[tuple[int, int], Unit] = {}  # by read and member
    for clue in "digest", "name":
        free: dict[tuple[str, int, int], list[Unit]] = defaultdict(list)
        for unit in sorted(loose, reverse=True):
            free[getattr(sources[unit.file], clue), unit.start, unit.stop].append(unit)
        for number, read in enumerate(earlier):
            for member, was in enumerate(read):
                if (number, member) not in found and (units := free[was[clue], *was["groups"]]):
                    found[number, member] = units.pop()
                    loose.remove(found[number, member])
    reads = [[found[x] for x in members] for _, members in groupby(sorted(found), lambda x: x[0])]

    packed: list[list[Unit]] = []
    size = 0
    for unit in sorted(loose):
        if not packed or size + unit.size > sizes.READ_BYTES or len(packed[-1]) == sizes.READ_FILES:
            packed.append([])
            size = 0
        packed[-1].append(unit)
        size += unit.size
    return sorted(_compact(reads + packed) if packed else reads)


def _compact(reads: list[list[Unit]]) -> list[list[Unit]]:
    """Join the smallest reads once many fit into one, or nightly appends would leave ever more small parts."""
    reads = sorted(reads, key=lambda read: sum(unit.size for unit in read))
    fits = np.cumsum([sum(unit.size for unit in read) for read in reads]) <= sizes.READ_BYTES
    count = int(np.sum(fits & (np.cumsum([len(read) for read in reads]) <= sizes.READ_FILES)))
    return [sorted(chain(*reads[:count])), *reads[count:]] if count > sizes.SMALL_READS else reads


def assignment(sources: list[Source], reads: list[list[Unit]]) -> list[list[Record]]:
    """The reads as a manifest keeps them."""
    return [
        [{"digest": sources[x.file].digest, "name": sources[x.file].name, "groups": [x.start, x.stop]} for x in read]
        for read in reads
    ]


def _units(index: int, source: Source) -> Iterator[Unit]:
    most = sizes.TEXT_BYTES if source.layout else sizes.READ_BYTES
    start = first_row = rows = size = 0
    for number, (group_rows, group_bytes, *_) in enumerate(source.groups):
        group_bytes += group_rows * ROW_BYTES
        if rows and size + group_bytes > most:
            yield Unit(index, start, number, first_row, size)
            start, first_row, rows, size = number, first_row + rows, 0, 0
        rows, size = rows + group_rows, size + group_bytes
    if rows:
        yield Unit(index, start, len(source.groups), first_row, size)


def extent_of(sources: list[Source], columns: Columns, unit: Unit) -> Extent:
    source, groups = sources[unit.file], (unit.start, unit.stop)
    file = source.root, source.name, source.stamp, source.schema if source.layout else None, source.layout
    stretch = joined(source.groups[unit.start : unit.stop])
    return Extent(*file, stretch, source.digest, groups, unit.first_row, *columns.of(source))


def plan(
    root: Location, sources: list[Source], reads: list[list[Unit]], columns: Columns, replace: bool, cutting: Tokenizer
) -> list[Task]:
    spelled = {role: str(kind) for role, kind in columns.types.items()}
    reading = Reading(columns.types, spelled, replace, min(sizes.TEXT_BYTES, cutting.text_bytes(sizes.PART_TOKENS)))
    return [STAGE.task(root, copy_rows, [extent_of(sources, columns, x) for x in read], reading) for read in reads]


def texts_of(root: Location, parts: list[Part]) -> list[Texts]:
    facts = zip(parts, facts_of(root, parts), strict=True)
    return [Texts(part, *numbered) for part, known in facts for numbered in enumerate(known["texts"])]


def copy_rows(draft: Draft, extents: list[Extent], reading: Reading) -> Record:
    others: list[pa.RecordBatch] = []
    hashes: list[int] = []

    def texts() -> Iterator[pa.Array]:
        for batch in read_rows(extents, reading.types, reading.replace_invalid):
            others.append(batch.drop_columns("text"))
            yield batch["text"]

    digests, cuts = [], _cut(texts(), reading.text_bytes)
    # A compressed file or a row group is one task, however large. With a second thread, packing keeps up with reading.
    for number, (packed, new) in enumerate(map_ahead(_pack, cuts, 1) if draft.threads > 1 else map(_pack, cuts)):
        draft.packed(f"text-{number}", packed)
        digests.append(xxhash.xxh3_128_hexdigest(np.array(new, "<u8").data))
        hashes += new
    rows = pa.Table.from_batches(others).combine_chunks()
    draft.table("rows", rows.append_column("text_hash", pa.array(hashes, pa.uint64())))
    return {"rows": len(rows), "texts": digests}


def _pack(texts: pa.Array) -> tuple[memoryview, list[int]]:
    """Their table, and the hash of each."""
    packed, raw = pack_table(iter([pa.table({"text": texts})])), texts.cast(pa.large_binary()).to_pylist()
    return packed, [0 if value is None else xxhash.xxh3_64_intdigest(value) for value in raw]


def _cut(batches: Iterator[pa.Array], limit: int) -> Iterator[pa.Array]:
    """Regroup texts so that each group ends with the row at which it reaches `limit` bytes."""
    waiting: list[pa.Array] = []
    size = 0
    for batch in batches:
        while len(batch):
            offsets = np.frombuffer(batch.buffers()[1], np.int64, len(batch) + 1, 8 * batch.offset)
            totals = size + np.cumsum(offsets[1:] - offsets[:-1] + ROW_BYTES)
            rows = min(len(batch), int(np.searchsorted(totals, limit)) + 1)
            waiting.append(batch[:rows])
            batch, size = batch[rows:], totals[rows - 1]
            if size >= limit:
                yield pa.concat_arrays(waiting)
                waiting, size = [], 0
    if waiting:
        yield pa.concat_arrays(waiting)
