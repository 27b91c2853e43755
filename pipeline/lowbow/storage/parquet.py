"""Read Parquet files in bounded memory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from lowbow.errors import InputError, clause, unreadable
from lowbow.storage import files
from lowbow.storage.files import Location, Readable

BATCH_BYTES = 4 << 20
BATCH_ROWS = 512
"""A footer gives encoded sizes, in which a text that repeats counts once. So rows are limited too."""

_NAMES = re.compile(r".*\.(parquet|parq|pq)|\d+_\d+(_copy_\d+)?|part-[^.]*(\.c\d+)?", re.IGNORECASE)


def is_named_so(name: str) -> bool:
    """A file in a folder is taken for Parquet by its name, so that damage is noticed, or else by its start."""
    return bool(_NAMES.fullmatch(name.rpartition("/")[2]))


def starts_so(path: Location) -> bool:
    with reading(path):
        return files.read_start(path, 4) == b"PAR1"


@contextmanager
def reading(path: Readable) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except (PermissionError, FileNotFoundError) as error:
        raise unreadable(path, error) from error
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        cause = clause(error)
        raise InputError(
            f"{path} is damaged or is not Parquet ({cause}). Write it again as Parquet, or take it out of the corpus."
        ) from error


@contextmanager
def opened(path: Readable, size: int) -> Iterator[IO[bytes]]:
    """A small file is handed to Arrow whole, which would otherwise call into Python for each of its parts."""
    with reading(path), files.opened(path, size) as file:
        yield pa.BufferReader(file.read()) if size <= files.WHOLE_BYTES else file


def footer(handle: IO[bytes], text: str) -> tuple[pa.Schema, list[tuple[int, int]]]:
    """The columns, and each row group's rows and bytes of `text`. Other columns may be far larger, and are not read."""
    file = pq.ParquetFile(handle)
    groups, leaves = map(file.metadata.row_group, range(file.num_row_groups)), _leaves(file, [text])
    stored = file.schema_arrow
    counters = [(name, pa.int64()) for name in _counters(file, stored)]
    schema = pa.schema([*stored, *counters]) if counters else stored.remove_metadata()
    return schema, [(group.num_rows, _bytes(group, leaves)) for group in groups]


def _leaves(file: pq.ParquetFile, columns: Sequence[str]) -> list[int]:
    """The stored columns that make up some, in any letter case. A list's is named `labels.list.element`."""
    starts = tuple(f"{name.strip().casefold()}." for name in columns)
    leaves = pq.ParquetSchema(file.metadata)  # `file.schema` makes a cycle, which would keep the footer in memory
    return [number for number, leaf in enumerate(leaves) if f"{leaf.path.strip().casefold()}.".startswith(starts)]


def _bytes(group: pq.RowGroupMetaData, leaves: list[int]) -> int:
    return sum(group.column(leaf).total_uncompressed_size for leaf in leaves)


def _counters(file: pq.ParquetFile, schema: pa.Schema) -> dict[str, range]:
    """pandas stores a named index of evenly spaced integers as three numbers in the footer, not as a column."""
    indexes = [x for x in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(x, dict) and x["name"]]
    ranges = {str(x["name"]): range(x["start"], x["stop"], x["step"]) for x in indexes}
    return {name: x for name, x in ranges.items() if len(x) == file.metadata.num_rows and name not in schema.names}


def batches(path: Readable, file_bytes: int, groups: range, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    with opened(path, file_bytes) as handle:
        # With pre-buffering, pyarrow holds whole row groups in memory.
        file = pq.ParquetFile(handle, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
        counters = {name: counter for name, counter in _counters(file, file.schema_arrow).items() if name in columns}
        stored = [name for name in columns if name not in counters]
        leaves = _leaves(file, stored)
        row = sum(file.metadata.row_group(index).num_rows for index in range(groups.start)) if counters else 0
        for index in groups:
            group = file.metadata.row_group(index)
            size = min(BATCH_ROWS, 1 + BATCH_BYTES * group.num_rows // max(1, _bytes(group, leaves)))
            rows = 0
            for batch in file.iter_batches(size, [index], stored, use_threads=False) if group.num_rows else ():
                for name, counter in counters.items():
                    batch = batch.append_column(name, pa.array(counter[row : row + len(batch)], pa.int64()))
                row, rows = row + len(batch), rows + len(batch)
                yield batch
            if rows != group.num_rows:
                raise OSError(f"row group {index} has {rows:,} of its {group.num_rows:,} rows")
