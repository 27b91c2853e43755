"""Immutable parts of Zarr arrays and Parquet tables, and the receipts that make them count."""

import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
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


class _Clock(threading.local):
    """The time that this thread has spent on parts' arrays and tables."""

    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started


_clock = _Clock()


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

    @cached_property
    def receipt(self) -> Record:
        if (receipt := records.read(self.receipt_path)) is None:
            raise self._damage(self.receipt_path)
        return receipt

    def facts(self) -> Record:
        """The few numbers that the task reported."""
        facts: Record = self.receipt["facts"]
        return facts

    @_clock.running()
    def array(self, name: str) -> NDArray[Any]:
        start = f"{name}.zarr/"
        members = [member for member in self.receipt["checksums"] if member.startswith(start)]
        contents = files.each(self.root, self._read, members)
        return arrays.decode({x.removeprefix(start): data for x, data in zip(members, contents, strict=True)})

    def tables(self) -> list[str]:
        return [name.removesuffix(".parquet") for name in self.receipt["checksums"] if name.endswith(".parquet")]

    @_clock.running()
    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        return self._open(name).read(columns, use_threads=False)

    @_clock.running()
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
    """Whether each exists. On S3 a listing answers for a thousand at once."""
    if isinstance(root, Path) or len(parts) <= 2 * files.REQUESTS:
        return files.each(root, Part.exists, parts)
    listed = {stage: set(files.names(root / f"receipts/{stage}")) for stage in {part.stage for part in parts}}
    return [f"{part.key}.json" in listed[part.stage] for part in parts]


def facts_of(root: Location, parts: Sequence[Part]) -> list[Record]:
    return files.each(root, lambda part: part.facts(), parts)


def all_parts(root: Location) -> list[Part]:
    return [
        Part(root, stage, name.removesuffix(".json"))
        for stage in sorted(files.names(root / "receipts"))
        for name in sorted(files.names(root / f"receipts/{stage}"))
        if name.endswith(".json")
    ]


class Draft:
    """One attempt at a part, in a folder of its own."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self._started = time.perf_counter(), _clock.seconds
        self._checksums: dict[str, str] = {}
        self._bytes = 0
        self._folder = f"parts/{part.stage}/{part.key}-{secrets.token_hex(4)}"

    @_clock.running()
    def array(self, name: str, array: NDArray[Any]) -> None:
        self._write({f"{name}.zarr/{member}": data for member, data in arrays.encode(array).items()})

    def table(self, name: str, table: pa.Table) -> str:
        """Returns the table's checksum."""
        return self.pieces(name, iter([table]))

    def pieces(self, name: str, pieces: Iterator[pa.Table]) -> str:
        """The same for a table that comes in pieces, and so is never whole in memory until it is packed."""
        first = next(pieces)
        # Our integers are small, or mostly rise by one. As differences they are smaller and quicker than in LZ4 alone.
        deltas = {x.name: "DELTA_BINARY_PACKED" for x in first.schema if pa.types.is_signed_integer(x.type)}
        sink, options = pa.BufferOutputStream(), {"use_dictionary": False, "write_statistics": False}
        writer = pq.ParquetWriter(sink, first.schema, compression="lz4", column_encoding=deltas, **options)
        for piece in chain([first], pieces):
            with _clock.running():
                writer.write_table(piece)
        with _clock.running():
            writer.close()
            self._write({f"{name}.parquet": memoryview(sink.getvalue())})
        return self._checksums[f"{name}.parquet"]

    def _write(self, contents: Mapping[str, Any]) -> None:
        files.write_all(self.part.root / self._folder, contents)
        self._checksums |= {member: xxhash.xxh3_128_hexdigest(data) for member, data in contents.items()}
        self._bytes += sum(map(len, contents.values()))

    def publish(self, task: str, run: int, facts: Record) -> None:
        """Sync the data, then create the receipt. If another attempt got there first, that one counts."""
        with _clock.running():
            files.sync_all(self.part.root / self._folder)
        receipt = {
            "task": task,
            "run": run,
            "folder": self._folder,
            "checksums": self._checksums,
            "bytes": self._bytes,
            "seconds": time.perf_counter() - self._started[0],
            "storage_seconds": _clock.seconds - self._started[1],
            "facts": facts,
        }
        if not records.create(self.part.receipt_path, receipt):
            self.discard()

    def discard(self) -> None:
        with suppress(OSError, LowbowError):  # `gc` frees what is left
            files.remove_all(self.part.root / self._folder)
