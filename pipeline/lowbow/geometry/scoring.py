"""Score many outlines against a few, such as signposts or centres."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import called, compiled
from lowbow.geometry.panel import CACHE_LINE, ONE, aligned_zeros
from lowbow.geometry.sketches import Sketches
from lowbow.ragged import offsets_of

Scores = NDArray[np.uint16]

SCORE = (np.uint16(),)
"""As a group of `vectors`."""

WIDTH = v.WIDEST_PANEL
SWEEP = 3 * WIDTH
"""Columns that are scored at once, in twelve registers of AVX2."""

TABLE_BYTES = 256 << 10

COMMON = 256
"""The most frequent words, which nearly every panel of documents has."""


class ByWord(NamedTuple):
    """A few outlines, at most 65,536, laid out for many to be scored against them."""

    columns: int
    dense: NDArray[np.uint16]  # [frequent word, padded column]
    starts: NDArray[np.int32]  # [word + 1], into the next
    postings: NDArray[np.uint16]  # [padded posting, 2]: a column and its value, in one cache line


def by_word(columns: Sketches, frequent: int = COMMON) -> ByWord:
    counts = np.bincount(columns.indices, minlength=columns.dimensions)
    counts[:frequent] = 0
    starts = offsets_of(counts).astype(np.int32)
    dense = aligned_zeros(np.uint16, frequent, -(-len(columns) // SWEEP) * SWEEP)
    result = ByWord(len(columns), dense, starts, np.zeros((starts[-1] + v.SHORTS, 2), np.uint16))
    _transpose(columns.indptr, columns.indices, columns.values, result, starts.copy())
    return result


@compiled
def _transpose(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], values: Scores, result: ByWord, ends: NDArray[np.int32]
) -> None:
    for column in range(result.columns):
        for entry in range(indptr[column], indptr[column + 1]):
            word, value = np.uint32(indices[np.uint64(entry)]), values[np.uint64(entry)]
            if word < len(result.dense):
                result.dense[word, column] = value
            else:
                result.postings[ends[word], 0], result.postings[ends[word], 1] = column, value
                ends[word] += 1


class Scoring(NamedTuple):
    """What one thread needs to score some rows against columns."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.uint16]
    columns: ByWord
    products: NDArray[np.uint16]  # [2, like the postings]: copies of them, and those times a row's values


def make_scoring(rows: Sketches, columns: ByWord) -> Scoring:
    if columns.dense.ctypes.data % CACHE_LINE:  # as it may be once it has been stored
        dense = aligned_zeros(np.uint16, *columns.dense.shape)
        dense[:] = columns.dense
        columns = columns._replace(dense=dense)
    return Scoring(rows.indptr, rows.indices, rows.values, columns, np.empty((2, *columns.postings.shape), np.uint16))


def scores(rows: Sketches, columns: ByWord) -> Iterator[tuple[slice, Scores]]:
    """All scores, as [row, padded column] for some rows at a time. The array is used again."""
    scoring, width = make_scoring(rows, columns), columns.dense.shape[1]
    table = aligned_zeros(np.uint16, max(1, TABLE_BYTES // (2 * width)), width)
    for start in range(0, len(rows), len(table)):
        stop = min(start + len(table), len(rows))
        _fill(scoring, start, table[: stop - start])
        yield slice(start, stop), table[: stop - start]


@compiled
def _fill(scoring: Scoring, first: int, table: Scores) -> None:
    for line in range(len(table)):
        score_row(scoring, first + line, table, line)


def likest(rows: Sketches, columns: ByWord) -> NDArray[np.int16]:
    """The first column that has each row's highest score."""
    found = np.empty(len(rows), np.int16)
    _likest(make_scoring(rows, columns), aligned_zeros(np.uint16, 1, columns.dense.shape[1]), found)
    return found


@compiled
def _likest(scoring: Scoring, line: Scores, found: NDArray[np.int16]) -> None:
    like = v.numbers_across_documents(SCORE)
    for row in range(len(found)):
        score_row(scoring, row, line, np.int64(0))
        highest = np.uint16(0)
        for column in range(line.shape[1]):
            highest = max(highest, line[0, column])
        for first in range(line.shape[1] - WIDTH, -1, -WIDTH):
            mask = v.at_most(highest, v.load(line, first, like))
            found[row] = first + v.first_lane(mask) if mask else found[row]


@called
def score_row(scoring: Scoring, row: int, table: Scores, line: Any) -> None:
    """Write a row's scores with all columns into a line of the table."""
    indptr, indices, values, (_, dense, starts, postings), products = scoring
    zeros, run = v.numbers_across_documents(SCORE), v.shorts(postings)
    (frequent, width), second = dense.shape, postings.size
    first_rare = indptr[row]
    for entry in range(indptr[row], indptr[row + 1]):
        word = np.uint32(indices[np.uint64(entry)])
        first_rare += word < frequent
        v.prefetch_outer(postings, 2 * np.int64(starts[word]))
        v.prefetch_outer(postings, 2 * np.int64(starts[word]) + v.size(run) - 1)
        v.prefetch_outer(starts, np.int64(indices[np.uint64(min(entry + 64, len(indices) - 1))]))
    for first in range(0, width, SWEEP):
        totals = (zeros, zeros, zeros)
        for entry in range(indptr[row], first_rare):
            offset = np.int64(indices[np.uint64(entry)]) * width + first
            totals = v.add_scaled_run(totals, dense, offset, values[np.uint64(entry)])
        v.store_rows(table, line * width + first, totals)
    # Most lists are shorter than a vector. Copied end to end they make one loop, whose end the CPU guesses once.
    count: Any = 0
    for entry in range(first_rare, indptr[row + 1]):
        word = np.uint32(indices[np.uint64(entry)])
        posting, stop = 2 * np.int64(starts[word]), 2 * np.int64(starts[word + np.uint32(1)])
        while True:
            some = v.load(postings, posting, run)
            v.store(products, count, some)
            v.store(products, second + count, v.multiply_add(some, values[np.uint64(entry)], run))
            count += min(stop - posting, v.size(run))
            posting += v.size(run)
            if posting >= stop:
                break
    for place in range(count // 2):
        column = products[0, place, 0]
        table[line, column] = np.minimum(np.int64(table[line, column]) + np.int64(products[1, place, 1]), ONE)
