"""Rows of unequal length, kept end to end with an array of offsets."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

STRETCH = 1 << 16
"""Items at a time, where whole rows would need arrays as large again beside them."""


def offsets_of(lengths: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
    """Where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: NDArray[np.integer[Any]], lengths: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
    """The ranges `start .. start + length`, one after another."""
    offsets = offsets_of(lengths)
    places: NDArray[np.int64] = np.repeat(starts - offsets[:-1], lengths)
    places += np.arange(len(places))
    return places


def batches(offsets: NDArray[np.int64], size: int) -> Iterator[tuple[int, int]]:
    """Ranges of whole rows that hold about `size` items each. A longer row is alone in its range."""
    cuts, long = np.searchsorted(offsets, np.arange(size, offsets[-1], size)), np.flatnonzero(np.diff(offsets) > size)
    return pairwise(np.unique([0, *cuts, *long, *long + 1, len(offsets) - 1]).tolist())


def rows_by_piece(counts: list[int], rows: NDArray[np.int64]) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Of pieces with so many rows, the number of each that holds some of the rising `rows`, and its own for those."""
    starts = offsets_of(np.array(counts))
    for index, (low, high) in enumerate(pairwise(np.searchsorted(rows, starts))):
        if low < high:
            yield index, rows[low:high] - starts[index]


def ends_within(offsets: NDArray[np.int64], start: int) -> slice:
    """The offsets that follow an item of the stretch from `start`."""
    return slice(*offsets.searchsorted([start, start + STRETCH], "right"))


def renumbered(
    offsets: NDArray[np.int64], items: NDArray[np.int32], numbers: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Rows in which each item i has become `numbers[i]`, or has gone if that is negative."""
    new_offsets, new_items, end = np.zeros_like(offsets), np.empty_like(items), 0
    for start in range(0, len(items), STRETCH):
        some = numbers.take(items[start : start + STRETCH])
        kept = np.flatnonzero(some >= 0)
        rows = ends_within(offsets, start)
        new_offsets[rows] = end + kept.searchsorted(offsets[rows] - start)
        new_items[end : end + len(kept)] = some.take(kept)
        end += len(kept)
    new_items.resize(end, refcheck=False)
    return new_offsets, new_items


def without(
    offsets: NDArray[np.int64], items: NDArray[np.int32], unwanted: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Rows without the items i for which `unwanted[i]`."""
    if not unwanted.any():
        return offsets, items
    return renumbered(offsets, items, np.where(unwanted, -1, np.arange(len(unwanted), dtype=np.int32)))


def distinct(items: NDArray[np.int32], below: int) -> NDArray[np.int32]:
    """Rising. For many items this is quicker and smaller than sorting them."""
    seen = np.zeros(below, bool)
    for start in range(0, len(items), STRETCH):
        seen.put(items[start : start + STRETCH], True)
    return np.flatnonzero(seen).astype(np.int32)


def longest_run(offsets: NDArray[np.int64], rows: int) -> int:
    """The most items in any group, when the rows are taken so many at a time."""
    return int(np.diff(np.append(offsets[::rows], offsets[-1])).max())
