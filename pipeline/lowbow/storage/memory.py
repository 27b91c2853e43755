"""A corpus in memory becomes a Parquet file for the length of a run, where every worker can read it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lowbow.errors import InputError
from lowbow.storage import files
from lowbow.storage.files import Location

NAME = "the table"


def as_table(rows: Any, text: str, others: Collection[str]) -> pa.Table:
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


@contextmanager
def as_file(table: pa.Table, store: Location) -> Iterator[Location]:
    """The caller holds the store's lock, so the name is free, or left from a run that was killed."""
    path = store / "table.parquet"
    try:
        with files.replacing(path) as draft:
            pq.write_table(table, draft, row_group_size=2000)
        yield path
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"Cannot store a column of {NAME} ({error}). Convert it to strings or numbers.") from error
    except InputError as error:
        raise InputError(str(error).replace(str(path), NAME)) from None
    finally:
        files.remove(path)
