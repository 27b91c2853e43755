"""Sketches: what the approximate search knows of a document. One is its summary (see `screen`) at length one.

The dot product of two sketches, their *score*, bounds their distance badly but ranks well: the ten nearest are nearly
always among the thirty with the highest scores. Values are in fixed point, so scores are the same on every CPU.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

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


class ByWord(NamedTuple):
    """A few sketches, at most 65,536, laid out for many to be scored against them."""

    columns: int
    dense: NDArray[np.uint16]  # [64 columns, frequent word, column]
    starts: NDArray[np.int32]  # [word + 1], into the next
    postings: NDArray[np.uint16]  # [2, padded posting]: columns and values


def by_word(columns: Sketches, frequent: int = COMMON) -> ByWord:
    owners, rare = columns.owners(), columns.indices >= frequent
    dense = np.zeros((-(-len(columns) // WIDTH), frequent, WIDTH), np.uint16)
    dense[owners[~rare] // WIDTH, columns.indices[~rare], owners[~rare] % WIDTH] = columns.values[~rare]
    words = columns.indices[rare]
    keys = np.sort(words.astype(np.int64) << 32 | owners[rare] << 16 | columns.values[rare])
    postings = np.zeros((2, len(keys) + v.SHORTS), np.uint16)
    postings[0, : len(keys)], postings[1, : len(keys)] = keys >> 16 & ONE, keys & ONE
    starts = offsets_of(np.bincount(words, minlength=columns.dimensions)).astype(np.int32)
    return ByWord(len(columns), dense, starts, postings)


def scores(rows: Sketches, columns: ByWord) -> Iterator[tuple[slice, Scores]]:
    """All scores, as [row, padded column] for some rows at a time. The array is used again."""
    dense, width = aligned_zeros(np.uint16, *columns.dense.shape), len(columns.dense) * WIDTH
    dense[:] = columns.dense
    table = aligned_zeros(np.uint16, max(1, TABLE_BYTES // (2 * width)), width)
    work = dense, columns.starts, columns.postings, np.empty_like(columns.postings), table
    for start in range(0, len(rows), len(table)):
        stop = min(start + len(table), len(rows))
        _multiply(rows.indptr[start : stop + 1], rows.indices, rows.values, *work)
        yield slice(start, stop), table[: stop - start]


@compiled
def _multiply(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.uint16],
    dense: NDArray[np.uint16],
    starts: NDArray[np.int32],
    postings: NDArray[np.uint16],
    products: NDArray[np.uint16],
    table: Scores,
) -> None:
    zeros, run = v.numbers_across_documents(SCORE), v.shorts(postings)
    (groups, frequent, _), second = dense.shape, postings.shape[1]
    for row in range(len(indptr) - 1):
        first_rare = indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            word = np.uint32(indices[np.uint64(entry)])
            first_rare += word < frequent
            v.prefetch(postings, np.int64(starts[word]))
            v.prefetch(postings, second + starts[word])
            v.prefetch(starts, np.int64(indices[np.uint64(min(entry + 64, len(indices) - 1))]))
        for group in range(groups):
            total = (zeros,)
            for entry in range(indptr[row], first_rare):
                offset = (group * frequent + indices[np.uint64(entry)]) * WIDTH
                total = v.add_scaled_rows(total, dense, offset, values, entry)
            v.store_rows(table, (row * groups + group) * WIDTH, total)
        # Most lists are shorter than a vector. Copied end to end they make one loop, whose end the CPU guesses once.
        count: Any = 0
        for entry in range(first_rare, indptr[row + 1]):
            word = np.uint32(indices[np.uint64(entry)])
            posting, stop = np.int64(starts[word]), np.int64(starts[word + np.uint32(1)])
            while True:
                v.store(products, count, v.load(postings, posting, run))
                weights = v.load(postings, second + posting, run)
                v.store(products, second + count, v.multiply_add(weights, values[np.uint64(entry)], run))
                count += min(stop - posting, v.size(run))
                posting += v.size(run)
                if posting >= stop:
                    break
        for place in range(count):
            column = products[0, place]
            table[row, column] = np.minimum(np.int64(table[row, column]) + np.int64(products[1, place]), ONE)
