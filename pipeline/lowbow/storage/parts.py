"""Immutable parts of Zarr arrays and Parquet tables, and the receipts that make them count."""

import secrets
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from lowbow.errors import LowbowError
from lowbow.storage import arrays, records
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


@dataclass(frozen=True)
class Part:
    """The output of one task. It exists once its receipt does, and every read is checked against that."""

    root: Path = field(compare=False)
    stage: str
    key: str

    @property
    def receipt_path(self) -> Path:
        return self.root / "receipts" / self.stage / f"{self.key}.json"

    def exists(self) -> bool:
        return self.receipt_path.exists()

    def receipt(self) -> Record:
        return records.read(self.receipt_path, "Delete it and run the job again.")

    def facts(self) -> Record:
        """The few numbers that the task reported."""
        facts: Record = self.receipt()["facts"]
        return facts

    @_clock.running()
    def array(self, name: str) -> NDArray[Any]:
        path, checksum = self._locate(f"{name}.zarr")
        try:
            array = arrays.read(path)
        except (FileNotFoundError, ValueError, RuntimeError, TypeError, KeyError) as error:
            raise self._damaged(path) from error
        if _array_checksum(array) != checksum:  # Zarr reads a lost chunk as zeros
            raise self._damaged(path)
        return array

    @_clock.running()
    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        path, checksum = self._locate(f"{name}.parquet")
        try:
            data = path.read_bytes()
        except FileNotFoundError as error:
            raise self._damaged(path) from error
        if xxhash.xxh3_128_hexdigest(data) != checksum:
            raise self._damaged(path)
        return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)

    def _locate(self, name: str) -> tuple[Path, str]:
        receipt = self.receipt()
        return self.root / receipt["folder"] / name, receipt["checksums"][name]

    def _damaged(self, path: Path) -> LowbowError:
        return LowbowError(
            f"{path} is missing or damaged. Delete {self.receipt_path} and run the job again to rebuild it."
        )


class Draft:
    """One attempt at a part, in a folder of its own."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self._started = time.perf_counter(), _clock.seconds
        self.checksums: dict[str, str] = {}
        self._folder = part.root / "parts" / part.stage / f"{part.key}-{secrets.token_hex(4)}"
        self._folder.mkdir(parents=True)

    @_clock.running()
    def array(self, name: str, array: NDArray[Any]) -> None:
        arrays.write(self._folder / f"{name}.zarr", array)
        self.checksums[f"{name}.zarr"] = _array_checksum(array)

    @_clock.running()
    def table(self, name: str, table: pa.Table) -> str:
        """Returns the table's checksum."""
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="lz4", use_dictionary=False, write_statistics=False)
        data = sink.getvalue()
        (self._folder / f"{name}.parquet").write_bytes(data)
        self.checksums[f"{name}.parquet"] = checksum = xxhash.xxh3_128_hexdigest(data)
        return checksum

    def publish(self, task: str, facts: Record) -> None:
        """Sync the data, then create the receipt. If another attempt got there first, that one counts."""
        with _clock.running():
            paths = list(self._folder.rglob("*"))
            for path in [*paths, self._folder, self._folder.parent]:
                records.sync(path)
        receipt = {
            "task": task,
            "folder": self._folder.relative_to(self.part.root).as_posix(),
            "checksums": self.checksums,
            "bytes": sum(path.stat().st_size for path in paths if path.is_file()),
            "seconds": time.perf_counter() - self._started[0],
            "storage_seconds": _clock.seconds - self._started[1],
            "facts": facts,
        }
        if not records.create(self.part.receipt_path, receipt):
            self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _array_checksum(array: NDArray[Any]) -> str:
    checksum = xxhash.xxh3_128(f"{array.dtype.str}{list(array.shape)}".encode())
    checksum.update(np.ascontiguousarray(array).reshape(-1).data)
    return checksum.hexdigest()
