"""Rows of unequal length, kept end to end with an array of offsets."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
    """Ranges of whole rows that hold about `size` items each."""
    cuts = np.searchsorted(offsets, np.arange(size, offsets[-1], size))
    return pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist())


def longest_run(offsets: NDArray[np.int64], rows: int) -> int:
    """The most items in any group, when the rows are taken so many at a time."""
    return int(np.diff(np.append(offsets[::rows], offsets[-1])).max())
