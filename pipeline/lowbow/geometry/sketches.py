"""Sketches: what the approximate search knows of a document. One is its summary (see `screen`) at length one.

The dot product of two sketches, their *score*, bounds their distance badly but ranks well: the ten nearest are nearly
always among the thirty with the highest scores. Values are in fixed point, so scores are the same on every CPU.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Points
from lowbow.geometry.panel import ONE, aligned_zeros
from lowbow.geometry.screen import LEAST, summarize
from lowbow.ragged import offsets_of, spans

Scores = NDArray[np.uint16]

SCORE = (np.uint16(),)
"""As a group of `vectors`."""

WIDTH = v.WIDEST_PANEL
TABLE_BYTES = 256 << 10

COMMON = 256
"""The most frequent words, which nearly every panel of documents has."""


@dataclass(frozen=True, eq=False)
class Sketches:
    """CSR rows over the words."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.uint16]
    dimensions: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: NDArray[np.int64]) -> "Sketches":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        entries = spans(self.indptr[rows], lengths)
        return Sketches(offsets_of(lengths), self.indices[entries], self.values[entries], self.dimensions)

    def split(self, row: int) -> "tuple[Sketches, Sketches]":
        """Those before a row, and the rest."""
        entry = self.indptr[row]
        before = Sketches(self.indptr[: row + 1], self.indices[:entry], self.values[:entry], self.dimensions)
        return before, Sketches(self.indptr[row:] - entry, self.indices[entry:], self.values[entry:], self.dimensions)

    def owners(self) -> NDArray[np.int64]:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))


def fixed(values: NDArray[np.floating]) -> NDArray[np.uint16]:
    return np.minimum(values * ONE, ONE).astype(np.uint16)


def sketch(points: Points) -> Sketches:
    values = summarize(points, np.float32).points.values[:, 0]
    if not points.unit:
        lengths = np.sqrt(np.add.reduceat(np.square(values, dtype=np.float64), points.indptr[:-1]))
        values = values / np.repeat(lengths, np.diff(points.indptr))
    # Documents that share a word have a score above zero.
    return Sketches(points.indptr, points.indices, np.maximum(fixed(values), int(65536 * LEAST)), points.dimensions)


def join(pieces: list[Sketches]) -> Sketches:
    return Sketches(
        offsets_of(np.concatenate([np.diff(piece.indptr) for piece in pieces])),
        np.concatenate([piece.indices for piece in pieces]),
        np.concatenate([piece.values for piece in pieces]),
        pieces[0].dimensions,
    )


class _Index(NamedTuple):
    """A few sketches, by word."""

    dense: NDArray[np.uint16]  # [64 columns, frequent word, column]
    starts: NDArray[np.int32]  # [word + 1], into the next
    postings: NDArray[np.uint32]  # a column above a value's 16 bits


def scores(rows: Sketches, columns: Sketches, frequent: int = COMMON) -> Iterator[tuple[slice, Scores]]:
    """The scores of many sketches with a few, as [row, padded column] for some rows at a time. The array is reused."""
    owners, groups = columns.owners(), -(-len(columns) // WIDTH)
    dense, rare = aligned_zeros(np.uint16, groups, frequent, WIDTH), columns.indices >= frequent
    dense[owners[~rare] // WIDTH, columns.indices[~rare], owners[~rare] % WIDTH] = columns.values[~rare]
    words = columns.indices[rare]
    postings = np.sort(words.astype(np.int64) << 32 | owners[rare] << 16 | columns.values[rare]).astype(np.uint32)
    index = _Index(dense, offsets_of(np.bincount(words, minlength=rows.dimensions)).astype(np.int32), postings)
    table = aligned_zeros(np.uint16, max(1, TABLE_BYTES // (2 * groups * WIDTH)), groups * WIDTH)
    for start in range(0, len(rows), len(table)):
        stop = min(start + len(table), len(rows))
        _multiply(rows.indptr[start : stop + 1], rows.indices, rows.values, index, table)
        yield slice(start, stop), table[: stop - start]


@compiled
def _multiply(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], values: NDArray[np.uint16], index: _Index, table: Scores
) -> None:
    zeros = v.numbers_across_documents(SCORE)
    groups, frequent, _ = index.dense.shape
    for row in range(len(indptr) - 1):
        first_rare = indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            word = np.uint32(indices[np.uint64(entry)])
            first_rare += word < frequent
            v.prefetch(index.postings, np.int64(index.starts[word]))
        for group in range(groups):
            total = (zeros,)
            for entry in range(indptr[row], first_rare):
                offset = (group * frequent + indices[np.uint64(entry)]) * WIDTH
                total = v.add_scaled_rows(total, index.dense, offset, values, entry)
            v.store_rows(table, (row * groups + group) * WIDTH, total)
        for entry in range(first_rare, indptr[row + 1]):
            word, value = np.uint32(indices[np.uint64(entry)]), np.uint64(values[np.uint64(entry)])
            posting, stop = np.uint64(index.starts[word]), np.uint64(index.starts[word + np.uint32(1)])
            while posting < stop:
                column, other = divmod(np.uint64(index.postings[posting]), np.uint64(65536))
                table[row, column] = min(table[row, column] + (value * other >> np.uint64(16)), np.uint64(ONE))
                posting += np.uint64(1)
