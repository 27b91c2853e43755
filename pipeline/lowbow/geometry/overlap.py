"""The words that two blocks both have. No other adds to a score between them.

Of millions of words those are few. Numbered afresh, a table over them stays in the cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import compiled
from lowbow.geometry.sketches import Sketches
from lowbow.ragged import offsets_of


class Overlap(NamedTuple):
    masks: NDArray[np.uint64]  # a bit for each word
    before: NDArray[np.int64]  # [mask + 1]: the bits that are set in the masks before it


def overlap(a: NDArray[np.int32], b: NDArray[np.int32], words: int) -> Overlap:
    masks = np.zeros((2, words // 64 + 1), np.uint64)
    _mark(a, masks[0])
    _mark(b, masks[1])
    both = masks[0] & masks[1]
    return Overlap(both, offsets_of(np.bitwise_count(both)))


def within(rows: Sketches, shared: Overlap, renumber: bool) -> Sketches:
    """Only the shared words, under their own numbers or counted from 0."""
    indptr, indices, values = map(np.empty_like, (rows.indptr, rows.indices, rows.values))
    _keep(rows.indptr, rows.indices, rows.values, shared, renumber, indptr, indices, values)
    dimensions = int(shared.before[-1]) if renumber else rows.dimensions
    return Sketches(indptr, indices[: indptr[-1]], values[: indptr[-1]], dimensions)


@compiled
def _mark(words: NDArray[np.int32], masks: NDArray[np.uint64]) -> None:
    for entry in range(len(words)):
        word = np.uint64(words[entry])
        masks[word >> np.uint64(6)] |= np.uint64(1) << (word & np.uint64(63))


@compiled
def _keep(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.uint16],
    shared: Overlap,
    renumber: bool,
    ends: NDArray[np.int64],
    words: NDArray[np.int32],
    kept: NDArray[np.uint16],
) -> None:
    ends[0] = stop = 0
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            word = np.uint64(indices[np.uint64(entry)])
            group = word >> np.uint64(6)
            upto = np.int64(shared.masks[group] << (~word & np.uint64(63)))  # the word's own bit is now the sign
            words[np.uint64(stop)] = shared.before[group] + v.lanes_set(upto) - 1 if renumber else np.int64(word)
            kept[np.uint64(stop)] = values[np.uint64(entry)]
            stop += 1 if upto < 0 else 0
        ends[row + 1] = stop
