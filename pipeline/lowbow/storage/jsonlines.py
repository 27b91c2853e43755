"""Read JSON Lines. A key that a line lacks is null, and a key with both numbers and strings is strings."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import pyarrow as pa

from lowbow.errors import InputError
from lowbow.storage.decoding import TextFile, batched
from lowbow.storage.stretches import Cutter, Stretch

MOST_KEYS = 10_000

_DECODER = json.JSONDecoder(strict=False)
"""`json.loads` would make one for each line."""


def describe(file: TextFile, text: str) -> tuple[pa.Schema, list[Stretch]]:
    seen: dict[str, set[type]] = {}
    items: dict[str, set[type]] = {}
    cutter, is_text = Cutter(), cache(lambda key: key.strip().casefold() == text.strip().casefold())
    for line, _, row in _rows(file, cutter=cutter):
        size = 0
        for key, value in row.items():
            seen.setdefault(key, set()).add(_type_of(value))
            if isinstance(value, list):
                items.setdefault(key, set()).update(map(_type_of, value))
            elif is_text(key) and isinstance(value, str):
                size = len(value)
        cutter.add(size, line)
        if len(seen) > MOST_KEYS:
            raise InputError(
                f"{file.path} has more than {MOST_KEYS:,} different keys, the limit. Leave most of them out."
            )
    kinds = {key: _common(types, items.get(key, set())) for key, types in seen.items()}
    return pa.schema([(key, kind) for key, kind in kinds.items() if key.isprintable()]), cutter.stretches()


def _type_of(value: Any) -> type:
    if value != value:  # Python and pandas write a missing value as NaN
        return type(None)
    return str if type(value) is int and abs(value) >= 2**63 else type(value)


def _common(types: set[type], items: set[type]) -> pa.DataType:
    """Strings are handed on as bytes, since JSON can spell what is no valid Unicode."""
    types = types - {type(None)}
    if list in types:
        return pa.large_list(_common(items | (types - {list}), {dict}))
    if dict in types:
        return pa.struct([])
    for some, kind in (set(), pa.null()), ({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64()):
        if types <= some:
            return kind
    return pa.large_binary()


def _rows(
    file: TextFile, position: int = 0, skip: int = 0, cutter: Cutter | None = None
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """From `skip` lines past a position, each with its line and its length."""
    with file.opened(position) as opened:
        for number, line in islice(enumerate(file.lines(opened, cutter), 1), skip, None):
            if not line.strip():
                continue
            try:
                row = _DECODER.decode(line)
                cause = "it is no object"
            except (ValueError, RecursionError) as error:
                row, cause = None, f"it is not JSON ({getattr(error, 'msg', error)})"
            if not isinstance(row, dict):
                raise InputError(
                    f"{file.path}, line {number}: {cause}. Write one object on each line, with no brackets around "
                    "them and no commas between them."
                )
            yield number, len(line), row


def _values(values: list[Any], kind: pa.DataType) -> list[Any]:
    lists, strings, floats = pa.types.is_large_list(kind), kind == pa.large_binary(), kind == pa.float64()

    def convert(value: Any) -> Any:
        if lists:
            return _values(value if isinstance(value, list) else [value], kind.value_type)
        if strings:
            return (value if isinstance(value, str) else json.dumps(value)).encode(errors="surrogatepass")
        return float(value) if floats else value

    return [None if x is None or x != x else convert(x) for x in values]


def batches(file: TextFile, schema: pa.Schema, stretch: Stretch, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    kinds = {name: schema.field(name).type for name in columns}
    for rows in batched(row[1:] for row in islice(_rows(file, stretch.position, stretch.lines), stretch.rows)):
        arrays = {name: pa.array(_values([row.get(name) for row in rows], kind), kind) for name, kind in kinds.items()}
        yield pa.record_batch(arrays or {"": pa.nulls(len(rows))})
