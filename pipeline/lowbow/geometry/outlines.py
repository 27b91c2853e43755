"""An *outline* is a sketch with only each word's length, in fixed point, and without the faint words.

Cells and their signposts are made of outlines. They would be hardly better for knowing where a word stands.
"""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled
from lowbow.geometry.panel import ONE
from lowbow.geometry.sketches import LARGEST, SCALE, Sketches

FAINT = 0.5
"""Of the root mean square of a document's words. With idf weights, the commonest words are fainter."""


def fixed(values: NDArray[np.floating]) -> NDArray[np.uint16]:
    return np.minimum(values * ONE, ONE).astype(np.uint16)


_LENGTHS = fixed(np.sqrt(np.square(np.divmod(np.arange(256 * (LARGEST + 1)), 256)).sum(axis=0)) / SCALE)
"""Of each pair of bytes."""


def outline(sketches: Sketches, words: int | None = None) -> Sketches:
    """Over the first `words`, or all."""
    indptr, indices = np.empty_like(sketches.indptr), np.empty_like(sketches.indices)
    values, words = np.empty_like(sketches.values), words or sketches.dimensions
    least = (FAINT * ONE / np.sqrt(np.diff(sketches.indptr))).astype(np.uint16)
    _outline(sketches.indptr, sketches.indices, sketches.values, _LENGTHS, least, words, indptr, indices, values)
    return Sketches(indptr, indices[: indptr[-1]], values[: indptr[-1]], words)


@compiled
def _outline(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    pairs: NDArray[np.uint16],
    lengths: NDArray[np.uint16],
    least: NDArray[np.uint16],
    dimensions: int,
    ends: NDArray[np.int64],
    words: NDArray[np.int32],
    values: NDArray[np.uint16],
) -> None:
    ends[0] = stop = 0
    for row in range(len(least)):
        for entry in range(indptr[row], indptr[row + 1]):
            words[np.uint64(stop)] = word = indices[np.uint64(entry)]
            values[np.uint64(stop)] = value = lengths[pairs[np.uint64(entry)]]
            stop += (value >= least[row]) & (word < dimensions)
        ends[row + 1] = stop


def pool(
    outlines: Sketches, bounds: NDArray[np.int64], fourth: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The sum of the rows between each two `bounds`, or of their fourth powers. CSR, unsorted."""
    room, indptr = len(outlines.indices) + 1, np.zeros(len(bounds), np.int64)
    indices, values = np.empty(room, np.int32), np.empty(room, np.float32)
    sums = np.zeros(outlines.dimensions, np.float32)
    _pool(outlines.indptr[bounds], outlines.indices, outlines.values, fourth, sums, indptr, indices, values)
    return indptr, indices[: indptr[-1]], values[: indptr[-1]]


@compiled
def _pool(
    starts: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.uint16],
    fourth: bool,
    sums: NDArray[np.float32],
    ends: NDArray[np.int64],
    words: NDArray[np.int32],
    pooled: NDArray[np.float32],
) -> None:
    for group in range(len(ends) - 1):
        stop = ends[group]
        for entry in range(starts[group], starts[group + 1]):
            word, value = np.uint32(indices[np.uint64(entry)]), np.float32(values[np.uint64(entry)])
            words[np.uint64(stop)] = word
            stop += sums[word] == 0
            sums[word] += (value * value) ** 2 if fourth else value
        for entry in range(ends[group], stop):
            word = np.uint32(words[np.uint64(entry)])
            pooled[np.uint64(entry)], sums[word] = sums[word], 0
        ends[group + 1] = stop
