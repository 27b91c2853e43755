"""Write tables and matrices for the user. A file appears whole or not at all."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lowbow.errors import InputError
from lowbow.storage import arrays, files, records
from lowbow.storage.columns import TEXT, is_list, is_text
from lowbow.storage.files import Location

Tiles = Iterable[tuple[int, int, NDArray[np.float32]]]


def suffix_of(path: Location) -> str:
    return Path(path.name).suffix.lower()


def write_table(path: Location, batches: Iterator[pa.Table]) -> int:
    """Write at least one batch, in the format that the suffix names. Returns the number of rows."""
    rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for batch in batches:
            rows += len(batch)
            yield batch

    with files.replacing(path) as draft:
        WRITERS[suffix_of(path)](draft, counted())
    return rows


def write_matrix(path: Path, size: int, tile: int, tiles: Tiles) -> None:
    """Write a symmetric matrix from the tiles on and above its diagonal, each with its first row and column."""
    import zarr

    if path.exists() and not _is_our_matrix(path):
        raise InputError(f"{path} exists and is not a matrix that lowbow exported. Choose another name, or delete it.")
    with files.replacing(path) as draft:
        chunks = (min(tile, size),) * 2
        header = arrays.metadata((size, size), np.float32, chunks, fill_value="NaN", attributes=_OURS)
        files.write_all(draft, {"zarr.json": header})
        matrix = zarr.open_array(draft, mode="r+")
        for row, column, values in tiles:
            matrix[row : row + tile, column : column + tile] = values
            if row != column:
                matrix[column : column + tile, row : row + tile] = values.T
        shutil.rmtree(path.resolve(), ignore_errors=True)


_OURS = {"lowbow": "distances"}


def _is_our_matrix(path: Path) -> bool:
    try:
        return bool(json.loads((path / "zarr.json").read_bytes())["attributes"] == _OURS)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _write_parquet(path: Path, batches: Iterator[pa.Table]) -> None:
    first = next(batches)
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def _write_csv(path: Path, batches: Iterator[pa.Table]) -> None:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            cells = pa.table([_csv_cells(column) for column in batch.columns], batch.column_names)
            pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def _csv_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_list(column.type):
        return pa.array([None if items is None else _json(items) for items in column.to_pylist()], pa.string())
    if not is_text(column.type):
        return column
    # A spreadsheet runs a cell that starts like a formula. An apostrophe keeps it text. Numbers are left alone.
    distinct = column.unique()
    risky = distinct.filter(pc.match_substring_regex(distinct, r"^(\s*[=+\-@]|[\t\r])"))
    risky = risky.filter(pc.invert(pc.match_substring_regex(risky, r"^[+-]?[0-9]+(\.[0-9]+)?$")))
    if not len(risky):
        return column
    return pc.if_else(pc.is_in(column, risky), pc.binary_replace_slice(column, 0, 0, "'"), column)


def _write_json_lines(path: Path, batches: Iterator[pa.Table]) -> None:
    """A column at a time. Python would take five to ten times as long to spell each row."""
    with path.open("wb") as file:
        for piece in (piece for batch in batches for piece in batch.to_batches(1 << 16) if len(piece)):
            keys = [f"{', ' if number else '{'}{_json(name)}: " for number, name in enumerate(piece.column_names)]
            pairs = zip(keys, map(_json_cells, piece.columns), strict=True)
            lines = _joined(*chain.from_iterable(pairs), "}\n")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _json_cells(column: pa.Array) -> pa.Array:
    """Arrow spells the usual values, and Python the odd ones."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(TEXT).fill_null("null")
    if kind in (pa.float32(), pa.float64()):
        cells, odd = column.cast(TEXT), pc.invert(pc.is_finite(column))
        cells = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-")), _joined(cells, ".0"), cells)
    elif kind in (pa.string(), TEXT):
        cells, odd = _joined('"', column.cast(TEXT), '"'), pc.match_substring_regex(column, r'["\\\x00-\x1f]')
    else:
        return _spelled(column)
    odd = odd.fill_null(False)
    return pc.replace_with_mask(cells, odd, _spelled(column.filter(odd))).fill_null("null")


def _spelled(values: pa.Array) -> pa.Array:
    return pa.array([_json(value) for value in values.to_pylist()], TEXT)


def _joined(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(x, TEXT) if isinstance(x, str) else x for x in (*pieces, "")))


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode


def _json(value: object) -> str:
    try:
        return _encode(value)
    except ValueError:  # JSON has no infinity, and sigma may be that
        return _encode(records.plain(json.loads(json.dumps(value, default=str))))


WRITERS: dict[str, Callable[[Path, Iterator[pa.Table]], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
}
