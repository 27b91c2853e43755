"""A corpus in memory becomes a Parquet file for the length of a run, where every worker can read it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lowbow.errors import InputError
from lowbow.storage import files
from lowbow.storage.files import Location

NAME = "the table"


def as_tables(rows: Any, text: str, others: Collection[str]) -> Iterator[pa.Table]:
    """A Dask frame comes a partition at a time. The first piece is made at once, so that a fault shows early."""
    if not hasattr(rows, "npartitions"):
        return iter([_as_table(rows, text, others)])
    frames = (partition.compute() for partition in rows.partitions)
    tables = (_as_table(x.reset_index(drop=x.index.name in (None, *x.columns)), text, others) for x in frames)
    return chain([next(tables)], tables)


def _as_table(rows: Any, text: str, others: Collection[str]) -> pa.Table:
    """An Arrow table of a table, a data frame or a dict. Columns that no role wants may hold anything."""
    names = getattr(rows, "column_names", getattr(rows, "columns", rows if isinstance(rows, dict) else ()))
    folded = {name: str(name).strip().casefold() for name in names}
    if text.casefold() in folded.values():  # or else the error should list them all
        kept = [name for name in names if folded[name] in {x.casefold() for x in (text, *others)}]
        if isinstance(rows, dict):
            rows = {name: rows[name] for name in kept}
        else:
            rows = rows.select(kept) if hasattr(rows, "select") else rows[kept]
    try:
        return pa.table(rows)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read a {type(rows).__name__} as a corpus ({error}). "
            "Give a path, or a table or data frame with one type of value in each column."
        ) from error


def _like(first: pa.Table, table: pa.Table) -> pa.Table:
    try:
        return table if table is first else table.cast(first.schema)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"The partitions of {NAME} differ in their columns ({error}). Set their types with astype."
        ) from error


@contextmanager
def as_file(tables: Iterator[pa.Table], store: Location) -> Iterator[Location]:
    """The caller holds the store's lock, so the name is free, or left from a run that was killed."""
    path = store / "table.parquet"
    try:
        first = next(tables)
        with files.replacing(path) as draft, pq.ParquetWriter(draft, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(_like(first, table), row_group_size=2000)
        yield path
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"Cannot store a column of {NAME} ({error}). Convert it to strings or numbers.") from error
    except InputError as error:
        raise InputError(str(error).replace(str(path), NAME)) from None
    finally:
        files.remove(path)
