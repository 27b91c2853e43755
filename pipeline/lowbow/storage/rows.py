"""The one way in for a corpus's rows: checked, and cast to the types that the rest of lowbow expects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lowbow.errors import InputError
from lowbow.ragged import offsets_of, spans
from lowbow.storage import files, formats
from lowbow.storage.columns import TEXT, is_list, is_text
from lowbow.storage.decoding import LARGEST_TEXT, batched
from lowbow.storage.files import Location, Readable
from lowbow.storage.formats import Cells
from lowbow.storage.parquet import BATCH_BYTES, BATCH_ROWS
from lowbow.storage.records import Record
from lowbow.storage.stamps import Stamp, check_unchanged, fetched
from lowbow.storage.stretches import Stretch
from lowbow.storage.waiting import ahead


@dataclass(frozen=True)
class Extent:
    """Consecutive row groups of one file."""

    root: Location = field(compare=False)
    name: str = field(compare=False)
    stamp: Stamp = field(compare=False)
    schema: pa.Schema | None = field(compare=False)
    layout: Record = field(compare=False)
    stretch: Stretch = field(compare=False)  # the groups together
    digest: str
    groups: tuple[int, int]
    first_row: int
    columns: dict[str, str]  # by role
    constants: dict[str, str | None]  # by role: the values that folders give

    @property
    def path(self) -> Location:
        return self.root / self.name


class _Piece(NamedTuple):
    """Rows as their file has them."""

    member: int
    extent: Extent
    first_row: int
    rows: pa.RecordBatch | list[Cells]  # a batch of its own would cost a document more than reading it

    def kind(self) -> tuple[object, ...]:
        schema = self.extent.schema if isinstance(self.rows, list) else self.rows.schema
        return type(self.rows), schema, self.extent.columns, self.extent.constants


def read_rows(
    extents: Sequence[Extent], types: dict[str, pa.DataType], replace_invalid: bool
) -> Iterator[pa.RecordBatch]:
    """Batches with the `row` in its file, a column for each role in `types`, and the `member` of `extents`, from 0.

    Converting a batch takes longer than reading a small file, so short ones that are alike are joined first.
    """
    for some in batched(_pieces(extents)):
        for _, alike in groupby(some, _Piece.kind):
            yield from _together_or_apart(list(alike), types, replace_invalid)


def _pieces(extents: Sequence[Extent]) -> Iterator[tuple[int, _Piece]]:
    """Each with its share of a full batch, in bytes."""

    def fetch(extent: Extent) -> Readable:
        return fetched(extent.root, extent.name, extent.stamp, files.WHOLE_BYTES)

    if not extents:
        return
    files.retrace(*(extents[0].root / folder for folder in {x.name.rpartition("/")[0] for x in extents}))
    names = files.announced(extents[0].root, [x.name for x in extents])
    paths = ahead(extents[0].root, fetch, extents, files.REQUESTS)
    for member, (extent, _, path) in enumerate(zip(extents, names, paths, strict=True)):
        row = extent.first_row
        with _unless_changed(extent):
            for size, rows in _read(extent, path):
                yield max(size, len(rows) * BATCH_BYTES // BATCH_ROWS), _Piece(member, extent, row, rows)
                row += len(rows)
        check_unchanged(path, extent.stamp)


def _read(extent: Extent, path: Readable) -> Iterable[tuple[int, pa.RecordBatch | list[Cells]]]:
    """With their bytes."""
    if formats.holds_document(extent.layout):
        cells = formats.read_document(path, extent.name, extent.stamp.size, extent.layout)
        return [(len(cells["text"] or b""), [cells])]
    file = path, extent.name, extent.stamp.size, extent.schema, extent.layout, range(*extent.groups)
    columns = sorted(set(extent.columns.values()))
    return ((x.get_total_buffer_size(), x) for x in formats.batches(*file, extent.stretch, columns))


@contextmanager
def _unless_changed(extent: Extent) -> Iterator[None]:
    """A file that is being rewritten only looks damaged."""
    try:
        yield
    except InputError:
        check_unchanged(extent.path, extent.stamp)
        raise


def _together_or_apart(pieces: list[_Piece], types: dict[str, pa.DataType], replace: bool) -> list[pa.RecordBatch]:
    """Apart, an error names the right file and row. Arrow also cannot join categories that outgrow their index."""
    if len(pieces) > 1:
        with suppress(InputError, pa.ArrowException):
            return [_converted(pieces, types, replace)]
    batches = []
    for piece in pieces:
        with _unless_changed(piece.extent):
            batches.append(_converted([piece], types, replace))
    return batches


def _converted(pieces: list[_Piece], types: dict[str, pa.DataType], replace_invalid: bool) -> pa.RecordBatch:
    (_, extent, first_row, batch), lengths = pieces[0], np.array([len(x.rows) for x in pieces], np.int64)
    if isinstance(batch, list):
        batch = pa.RecordBatch.from_pylist([cells for x in pieces for cells in x.rows], extent.schema)
    elif len(pieces) > 1:
        batch = pa.concat_batches([x.rows for x in pieces])
    rows = spans(np.array([x.first_row for x in pieces]), lengths)
    columns = {"row": pa.array(rows)}
    for role, kind in types.items():
        if role in extent.constants:
            stored = pa.repeat(pa.scalar(extent.constants[role], TEXT), len(rows))
        else:
            stored = batch[extent.columns[role]]
        place = _Place(extent.path, extent.columns.get(role, role), first_row)
        columns[role] = _convert(stored, kind, place, replace_invalid)
        _check(role, columns[role], place)
    return pa.record_batch({**columns, "member": pa.array(np.repeat([x.member for x in pieces], lengths))})


@dataclass(frozen=True)
class _Place:
    path: Location
    column: str
    first_row: int

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f'{self.path}, row {self.first_row + index} (from 0): column "{self.column}" {problem}')


def _convert(array: pa.Array, kind: pa.DataType, place: _Place, replace_invalid: bool) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if isinstance(array.type, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], TEXT)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if is_text(array.type) or (is_list(kind) and kind.value_type == TEXT):
        # Parquet readers do not check UTF-8. A cast from bytes does.
        raw = array.cast(pa.large_list(pa.large_binary()) if is_list(kind) else pa.large_binary())
        try:
            array = raw.cast(kind if is_list(kind) else TEXT)
        except pa.ArrowInvalid:
            array = _decode(raw, kind, place, replace_invalid)
    try:
        array = array if array.type == kind else array.cast(kind)
    except pa.ArrowInvalid as error:
        raise InputError(
            f'Column "{place.column}" of {place.path} does not fit {kind}, its type in the other files ({error}). '
            "Write it with one type in every file."
        ) from error
    return _without_nan(array)


def _without_nan(array: pa.Array) -> pa.Array:
    if is_list(array.type) and pa.types.is_floating(array.type.value_type):
        offsets = offsets_of(pc.list_value_length(array).fill_null(0).to_numpy())
        return pa.LargeListArray.from_arrays(offsets, _without_nan(array.flatten()), mask=array.is_null())
    return pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array


def _decode(raw: pa.Array, kind: pa.DataType, place: _Place, replace_invalid: bool) -> pa.Array:
    def decode(value: bytes | list[bytes] | None) -> object:
        if isinstance(value, list):
            return [decode(item) for item in value]
        return None if value is None else value.decode(errors="replace" if replace_invalid else "strict")

    values = []
    for index, value in enumerate(raw.to_pylist()):
        try:
            values.append(decode(value))
        except UnicodeDecodeError as error:
            raise place.error(
                index,
                f"is not valid UTF-8 at byte {error.start}. "
                'Save it as UTF-8, or set corpus.on_invalid_utf8 = "replace".',
            ) from None
    return pa.array(values, kind)


def _check(role: str, array: pa.Array, place: _Place) -> None:
    if role == "id" and array.null_count:
        index = pc.index(array.is_null(), True).as_py()
        raise place.error(index, "is null. Give every row an id, or set corpus.id = false to number the rows.")
    if role == "text" and array.nbytes > LARGEST_TEXT:
        index = pc.index(pc.greater(pc.binary_length(array), LARGEST_TEXT), True).as_py()
        if index >= 0:
            raise place.error(index, f"holds more than {LARGEST_TEXT:,} bytes, the limit. Split the document.")
