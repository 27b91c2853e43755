"""Read CSV and TSV as people save them. Every cell is a string, and an empty one is null."""

import ast
import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from lowbow.errors import InputError
from lowbow.storage.decoding import LARGEST_TEXT, TextFile, batched
from lowbow.storage.headers import find_header, reader
from lowbow.storage.records import Record
from lowbow.storage.stretches import Cutter, Stretch, joined

MOST_SEPARATORS = 5_000_000
"""In one row, quoted or not. Each could make a cell, which takes far more memory than its character."""

_LIST = re.compile(r"""\[\s*(\]|["'\d-].*\])""", re.DOTALL)


class _QuoteError(InputError):
    pass


class _Survey(NamedTuple):
    schema: pa.Schema
    stretches: list[Stretch]
    layout: Record
    indented: int  # rows whose first cell is empty

    @property
    def rows(self) -> int:
        return joined(self.stretches).rows


def describe(file: TextFile, text: str) -> tuple[pa.Schema, list[Stretch], Record]:
    """The columns, the stretches and the layout. Every row is read, so a fault shows before any work."""
    layout = find_header(file, text)
    if not layout:
        return pa.schema([]), [], {}
    found: list[_Survey] = []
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
    first, last = found[0], found[-1]
    if last.rows - last.indented > first.rows - first.indented:  # the others are indented paragraphs
        raise InputError(
            f"{file.path} has {first.rows:,} rows if quotes can hold line breaks, and {last.rows:,} if they are plain "
            "characters. Save it as CSV or JSON Lines."
        )
    return first[:3]


def _survey(file: TextFile, layout: Record, text: str) -> _Survey:
    names, cutter, indented = layout["names"], Cutter(), 0
    others = {column for column, name in enumerate(names) if name.casefold() != text.strip().casefold()}
    texts = [column for column in range(len(names)) if column not in others]
    listed, unknown = set(), others
    for line, _, cells in _rows(file, layout, 0, layout["skip"], cutter):
        indented += not cells[0]
        cutter.add(len(cells[texts[0]]) if texts else 0, line)
        for column in [x for x in unknown if _trimmed(cells[x])]:
            if _as_list(cells[column]) is None:
                unknown = unknown - {column}
            else:
                listed.add(column)
    kinds = [
        pa.large_list(pa.large_string()) if x in listed & unknown else pa.large_string() for x in range(len(names))
    ]
    fields = [(name, kind) for name, kind in zip(names, kinds, strict=True) if name]
    return _Survey(pa.schema(fields), cutter.stretches(), {**layout, "text": [names[x] for x in texts]}, indented)


def _trimmed(cell: str) -> str:
    return "" if (cell := cell.strip()) == "NaN" else cell


def _as_list(cell: str) -> list[str] | None:
    """A list of labels, as JSON or as pandas writes it."""
    if len(cell) < 10_000 and _LIST.fullmatch(cell := cell.strip()):
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                # NumPy leaves out the commas, and Python would then join the strings.
                items = parse(re.sub(r"'\s+'", "', '", cell) if parse is ast.literal_eval else cell)
                return [str(x) for x in items] if all(isinstance(x, str | int) for x in items) else None
    return None


def _is_header(cells: list[str], names: list[str]) -> bool:
    """The first cell nearly always tells, which saves stripping the others."""
    return len(cells) == len(names) and cells[0].strip() == names[0] and [x.strip() for x in cells] == names


def _rows(
    file: TextFile, layout: Record, position: int, skip: int, cutter: Cutter | None = None
) -> Iterator[tuple[int, int, list[str]]]:
    """From `skip` lines past a position, each with its last line and length. Empty rows and headers are left out."""
    names, separator = layout["names"], layout["separator"]
    named = max(column + 1 for column, name in enumerate(names) if name)
    line, characters, separators, read = skip + 1, 0, 0, 0  # where the open row starts, its size, and the lines so far

    def bounded(pages: Iterable[list[str]]) -> Iterator[list[str]]:
        """A page that could take the open row past a limit comes a line at a time."""
        nonlocal characters, separators, read
        for lines in pages:
            text = "".join(lines)
            if characters + len(text) <= LARGEST_TEXT and separators + text.count(separator) <= MOST_SEPARATORS:
                yield lines
                text, read = "".join(lines[max(0, line - 1 - read) :]), read + len(lines)
                characters, separators = characters + len(text), separators + text.count(separator)
            elif len(lines) > 1:
                yield from bounded([one] for one in lines)
            else:
                raise _QuoteError(
                    f"{file.path}, line {line}: its row has more than {LARGEST_TEXT:,} characters or "
                    f"{MOST_SEPARATORS:,} separators, the limits. Close each quote, or split the document."
                )

    with file.opened(position) as opened:
        lines = chain.from_iterable(bounded(file.pages(opened, cutter)))
        rows = reader(islice(lines, skip, None), separator, True, layout["quoted"])
        try:
            for cells in rows:
                content, last = "".join(cells), skip + rows.line_num
                if content.strip() and not _is_header(cells, names):
                    if len(cells) < named or "".join(cells[len(names) :]).strip():
                        count = "one cell" if len(cells) == 1 else f"{len(cells)} cells"
                        raise _QuoteError(
                            f"{file.path}, line {line}: it has {count}, and the header in line {skip} has "
                            f"{len(names)}. Put quotes around a cell that holds a separator or a line break, and give "
                            "every row all its cells."
                        )
                    yield last, len(content), cells + [""] * (len(names) - len(cells))
                line, characters, separators = last + 1, 0, 0
        except csv.Error as error:
            raise _QuoteError(
                f"{file.path}, line {line}: {error}. Close each quote, and double a quote that is inside a quoted cell."
            ) from None


def batches(
    file: TextFile, layout: Record, schema: pa.Schema, stretch: Stretch, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    wanted = islice(_rows(file, layout, stretch.position, stretch.lines or layout["skip"]), stretch.rows)
    for rows in batched(row[1:] for row in wanted):
        arrays = {}
        for name in columns:
            column, kind = layout["names"].index(name), schema.field(name).type
            cells, lists = [row[column] for row in rows], pa.types.is_large_list(kind)
            cells = cells if name in layout["text"] else list(map(_trimmed, cells))
            arrays[name] = pa.array([None if not x else _as_list(x) if lists else x for x in cells], kind)
        yield pa.record_batch(arrays) if arrays else pa.record_batch({"": pa.nulls(len(rows))})
