"""Immutable parts of Zarr arrays and Parquet tables, and the receipts that make them count."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import DTypeLike, NDArray

from lowbow.errors import LowbowError
from lowbow.storage import arrays, files, records
from lowbow.storage.files import Location
from lowbow.storage.records import Record
from lowbow.storage.waiting import ahead, clock

UNSENT_BYTES = 32 << 20
"""A draft in a remote store gathers up to so much, and sends those files at once."""


class DamageError(LowbowError):
    """Its arguments are the part, and the file at fault."""

    def __str__(self) -> str:
        return f"{self.args[1]} is missing or damaged. Run the job again to rebuild it, then open the store anew."


@dataclass(frozen=True)
class Part:
    """The output of one task. It exists once its receipt does, and every read is checked against that."""

    root: Location = field(compare=False)
    stage: str
    key: str
    held: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False, kw_only=True)  # see `fetched`

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.root, self.stage, self.key)  # a worker reads the receipt for itself

    @property
    def receipt_path(self) -> Location:
        return self.root / f"receipts/{self.stage}/{self.key}.json"

    @property
    def mark_path(self) -> Location:
        """An empty file there tells the next run to check this part."""
        return self.root / f"damaged/{self.stage}-{self.key}"

    def exists(self) -> bool:
        return files.exists(self.receipt_path)

    @property
    def receipt(self) -> Record:
        """It is read once. In Python 3.11 a `cached_property` would make all parts take turns."""
        receipt: Record | None = vars(self).get("receipt") or records.read(self.receipt_path)
        if receipt is None:
            raise self._damage(self.receipt_path)
        vars(self)["receipt"] = receipt
        return receipt

    def facts(self) -> Record:
        """The few numbers that the task reported."""
        facts: Record = self.receipt["facts"]
        return facts

    @clock.running()
    def fetched(self, *names: str) -> "Part":
        """In a remote store, a copy that holds the files of some arrays and tables. They are asked for at once."""
        if not files.is_remote(self.root):
            return self
        members = [member for member in self._members(*names) if member not in self.held]
        contents = zip(members, files.each(self.root, self._read, members), strict=True)
        copy = replace(self, held={**self.held, **dict(contents)})
        vars(copy)["receipt"] = self.receipt
        return copy

    def _members(self, *names: str) -> list[str]:
        return [member for member in self.receipt["checksums"] if member.partition(".")[0] in names]

    @clock.running()
    def array(self, name: str) -> NDArray[Any]:
        part = self.fetched(name)
        return arrays.decode({member.partition("/")[2]: part._read(member) for member in self._members(name)})

    def tables(self) -> list[str]:
        return [name.removesuffix(".parquet") for name in self.receipt["checksums"] if name.endswith(".parquet")]

    @clock.running()
    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        return self._open(name).read(columns, use_threads=False)

    @clock.running()
    def numbers(self, name: str, columns: Sequence[str], dtype: DTypeLike) -> NDArray[Any]:
        """[row, column]. A batch at a time, as Arrow would keep the room of a whole table from NumPy."""
        file, first = self._open(name), 0
        numbers = np.empty((file.metadata.num_rows, len(columns)), dtype)
        for batch in file.iter_batches(columns=columns, use_threads=False):
            for index, column in enumerate(columns):
                numbers[first : first + len(batch), index] = batch[column].to_numpy()
            first += len(batch)
        return numbers

    def _open(self, name: str) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self._read(f"{name}.parquet")))

    def check(self) -> int:
        """Read every byte, and return their number."""
        return sum(len(self._read(member)) for member in self.receipt["checksums"])

    def _read(self, member: str) -> bytes:
        if member in self.held:
            return self.held[member]
        path = self.root / f"{self.receipt['folder']}/{member}"
        with suppress(FileNotFoundError):
            if xxhash.xxh3_128_hexdigest(data := files.read(path)) == self.receipt["checksums"][member]:
                return data
        raise self._damage(path)

    def _damage(self, path: Location) -> DamageError:
        with suppress(OSError, LowbowError):  # a reader may have no right to write
            if self.exists():
                files.overwrite(self.mark_path, b"")
        return DamageError(self, path)


def present(root: Location, parts: Sequence[Part]) -> list[bool]:
    """Whether each exists. A listing answers for hundreds at once."""
    if len(parts) <= 2 * files.REQUESTS:
        return files.each(root, Part.exists, parts)
    listed = {stage: set(files.names(root / f"receipts/{stage}")) for stage in {part.stage for part in parts}}
    return [f"{part.key}.json" in listed[part.stage] for part in parts]


def facts_of(root: Location, parts: Sequence[Part]) -> list[Record]:
    return files.each(root, lambda part: part.facts(), parts)


def fetch_receipts(root: Location, parts: Sequence[Part]) -> None:
    """From a remote store, read at once those of the first few parts. One that is not needed may lack its own."""

    def fetch(part: Part) -> None:
        with suppress(DamageError):
            part.facts()

    if files.is_remote(root):
        files.each(root, fetch, parts[: files.REQUESTS])


def fetch_each(parts: Sequence[Part], *names: str, lead: int = files.REQUESTS) -> Iterator[Part]:
    """Each part `fetched` in its turn. With no names, that is its receipt alone."""
    return ahead(parts[0].root, lambda part: part.fetched(*names), parts, lead) if parts else iter(())


def read_tables(parts: Sequence[Part], name: str) -> Iterator[pa.Table]:
    return (part.table(name) for part in fetch_each(parts, name))


def all_parts(root: Location) -> list[Part]:
    return [
        Part(root, stage, name.removesuffix(".json"))
        for stage in sorted(files.names(root / "receipts"))
        for name in sorted(files.names(root / f"receipts/{stage}"))
        if name.endswith(".json")
    ]


def pack_table(pieces: Iterator[pa.Table]) -> memoryview:
    first = next(pieces)
    # Our integers are small, or mostly rise by one. As differences they are smaller and quicker than in LZ4 alone.
    deltas = {x.name: "DELTA_BINARY_PACKED" for x in first.schema if pa.types.is_signed_integer(x.type)}
    sink, options = pa.BufferOutputStream(), {"use_dictionary": False, "write_statistics": False}
    writer = pq.ParquetWriter(sink, first.schema, compression="lz4", column_encoding=deltas, **options)
    for piece in chain([first], pieces):
        with clock.running():
            writer.write_table(piece)
    with clock.running():
        writer.close()
    return memoryview(sink.getvalue())


class Draft:
    """One attempt at a part, in a folder of its own. It may compute in so many `threads`."""

    def __init__(self, part: Part, threads: int = 1) -> None:
        self.part, self.threads = part, threads
        self._started = time.perf_counter(), clock.seconds
        self._checksums: dict[str, str] = {}
        self._unsent: dict[str, Any] = {}
        self._bytes = 0
        self._folder = f"parts/{part.stage}/{part.key}-{secrets.token_hex(4)}"

    @clock.running()
    def array(self, name: str, array: NDArray[Any]) -> None:
        self._write({f"{name}.zarr/{member}": data for member, data in arrays.encode(array).items()})

    def table(self, name: str, table: pa.Table) -> str:
        """Returns the table's checksum."""
        return self.pieces(name, iter([table]))

    def pieces(self, name: str, pieces: Iterator[pa.Table]) -> str:
        """The same for a table that comes in pieces, and so is never whole in memory until it is packed."""
        return self.packed(name, pack_table(pieces))

    @clock.running()
    def packed(self, name: str, table: memoryview) -> str:
        """The same for one that `pack_table` made. Other threads may pack, but only one may write to a draft."""
        self._write({f"{name}.parquet": table})
        return self._checksums[f"{name}.parquet"]

    def _write(self, contents: Mapping[str, Any]) -> None:
        self._checksums |= {member: xxhash.xxh3_128_hexdigest(data) for member, data in contents.items()}
        self._bytes += sum(map(len, contents.values()))
        self._unsent |= contents
        if not files.is_remote(self.part.root) or sum(map(len, self._unsent.values())) > UNSENT_BYTES:
            self.send()

    @clock.running()
    def send(self) -> None:
        files.write_all(self.part.root / self._folder, self._unsent)
        self._unsent = {}

    def publish(self, task: str, run: int, facts: Record) -> None:
        """Sync the data, then create the receipt. If another attempt got there first, that one counts."""
        with clock.running():
            self.send()
            files.sync_all(self.part.root / self._folder, self._checksums)
        receipt = {
            "task": task,
            "run": run,
            "folder": self._folder,
            "checksums": self._checksums,
            "bytes": self._bytes,
            "seconds": time.perf_counter() - self._started[0],
            "storage_seconds": clock.seconds - self._started[1],
            "facts": facts,
        }
        if not records.create(self.part.receipt_path, receipt):
            self.discard()

    def discard(self) -> None:
        with suppress(OSError, LowbowError):  # `gc` frees what is left
            files.remove_all(self.part.root / self._folder)
