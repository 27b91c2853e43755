"""Read CSV and TSV as people save them. Every cell is a string, and an empty one is null."""

import ast
import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from lowbow.errors import InputError
from lowbow.storage.decoding import LARGEST_TEXT, TextFile, batched
from lowbow.storage.records import Record

SEPARATORS = ",\t;|"
TITLE_LINES, PROBE_ROWS = 50, 100
"""Lines that may stand above the header, and rows below it by which it is judged."""

_LIST = re.compile(r"""\[\s*(\]|["'\d-].*\])""", re.DOTALL)


class _QuoteError(InputError):
    pass


def describe(file: TextFile, text: str) -> tuple[pa.Schema, int, int, Record]:
    """The columns, the rows, their bytes and the layout. Every row is read, so a fault shows before any work."""
    layout = _find_header(file, text)
    if not layout:
        return pa.schema([]), 0, 0, {}
    found: list[tuple[pa.Schema, int, int, Record]] = []
    faults: list[InputError] = []
    # Some programs write TSV without quoting. Read as quoted, a stray quote would swallow the rows that follow it.
    for quoted in (True, False) if layout["separator"] == "\t" else (True,):
        try:
            found.append(_survey(file, {**layout, "quoted": quoted}, text))
        except _QuoteError as fault:
            faults.append(fault)
        except InputError:
            if quoted:
                raise
    if not found:
        raise InputError(str(faults[0]))
    return max(found, key=lambda survey: survey[1])


def _survey(file: TextFile, layout: Record, text: str) -> tuple[pa.Schema, int, int, Record]:
    names, rows, size = layout["names"], 0, 0
    others = {column for column, name in enumerate(names) if name.casefold() != text.strip().casefold()}
    listed, unknown = set(), others
    for length, cells in _rows(file, layout):
        rows, size = rows + 1, size + length
        for column in [x for x in unknown if cells[x]]:
            if _as_list(cells[column]) is None:
                unknown = unknown - {column}
            else:
                listed.add(column)
    kinds = [
        pa.large_list(pa.large_string()) if x in listed & unknown else pa.large_string() for x in range(len(names))
    ]
    fields = [(name, kind) for name, kind in zip(names, kinds, strict=True) if name]
    return pa.schema(fields), rows, size, {**layout, "text": [name for x, name in enumerate(names) if x not in others]}


def _as_list(cell: str) -> list[str] | None:
    """A list of labels, as JSON or as pandas writes it."""
    if len(cell) < 10_000 and _LIST.fullmatch(cell := cell.strip()):
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                # NumPy leaves out the commas, and Python would then join the strings.
                items = parse(re.sub(r"'\s+'", "', '", cell) if parse is ast.literal_eval else cell)
                return [str(x) for x in items] if all(isinstance(x, str | int) for x in items) else None
    return None


def _find_header(file: TextFile, text: str) -> Record:
    """The line that names the text column and is as wide as the rows below it. Or else the first that is as wide."""
    with file.opened() as opened:
        lines = [line[:100_000] for line in islice(file.lines(opened), TITLE_LINES + 4 * PROBE_ROWS)]
    candidates = []
    for separator in SEPARATORS:
        for skip, line in enumerate(lines[:TITLE_LINES]):
            names = [x.strip() for x in next(_reader([line], separator, strict=False), [])]
            if not any(names):
                continue
            below = (x for x in _reader(lines[skip + 1 :], separator, strict=False) if any(x))
            widths = [len(cells) for cells in islice(below, PROBE_ROWS)]
            fits = 2 * sum(width == len(names) for width in widths) >= len(widths)
            named = text.strip().casefold() in (x.casefold() for x in names)
            filled = sum(map(bool, names))
            rank = named, fits and (named or bool(widths)), filled if named else min(filled, 2), -skip, filled
            candidates.append((rank, {"separator": separator, "skip": skip + 1, "names": names}))
            if named and fits and filled == len(names):
                break
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else {}


def _reader(lines: Any, separator: str, strict: bool, quoted: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_TEXT))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)


def _rows(file: TextFile, layout: Record) -> Iterator[tuple[int, list[str]]]:
    """Each with its length. Empty rows and repeats of the header are passed over."""
    names, separator, skip = layout["names"], layout["separator"], layout["skip"]
    named = max(column + 1 for column, name in enumerate(names) if name)
    with file.opened() as opened:
        reader = _reader(islice(file.lines(opened), skip, None), separator, True, layout["quoted"])
        line = skip + 1
        try:
            for cells in reader:
                joined = "".join(cells)
                if joined.strip() and (len(joined) > 10_000 or [x.strip() for x in cells] != names):
                    if len(cells) < named or "".join(cells[len(names) :]).strip():
                        raise _QuoteError(
                            f"{file.path}, line {line}: it has {len(cells)} cells, and the header in line {skip} has "
                            f"{len(names)}. Put quotes around a cell that holds a separator or a line break, and give "
                            "every row all its cells."
                        )
                    yield len(joined), cells + [""] * (len(names) - len(cells))
                line = skip + reader.line_num + 1
        except csv.Error as error:
            cause = f"a cell has more than {LARGEST_TEXT:,} characters, the limit" if "limit" in str(error) else error
            raise _QuoteError(
                f"{file.path}, line {line}: {cause}. Close each quote, and double a quote that is inside a quoted cell."
            ) from None


def batches(file: TextFile, layout: Record, schema: pa.Schema, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for rows in batched(_rows(file, layout)):
        arrays = {}
        for name in columns:
            column, kind = layout["names"].index(name), schema.field(name).type
            cells = (row[column] if name in layout["text"] else row[column].strip() for row in rows)
            values = [None if not x else _as_list(x) if pa.types.is_large_list(kind) else x for x in cells]
            arrays[name] = pa.array(values, kind)
        yield pa.record_batch(arrays) if arrays else pa.record_batch({"": pa.nulls(len(rows))})
