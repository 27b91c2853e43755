"""Add up each document's weighted tokens, word by word and sample by sample."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled
from lowbow.geometry.kernels import Sample, token_weights
from lowbow.ragged import offsets_of


def histograms(
    lengths: NDArray[np.int64],
    tokens: NDArray[np.int32],
    word_weights: NDArray[np.float64],
    samples: tuple[Sample, ...],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The `indptr`, `indices` and `values` of curves."""
    offsets, places = offsets_of(lengths), np.array(tokens, np.int32)
    keys = np.repeat(np.arange(len(lengths)) << 32, lengths) | tokens
    keys.sort()
    indptr, words = np.zeros_like(offsets), np.empty(len(tokens), np.int32)
    _number(offsets, keys, np.empty(len(word_weights), np.int32), places, indptr, words)
    indices = words[: indptr[-1]].copy()

    # A token's weight depends only on its place and the document's length: one table serves each length.
    distinct = np.unique(lengths[lengths > 0])
    in_table = offsets_of(distinct)[np.searchsorted(distinct, lengths)]
    weights, masses = word_weights[indices], np.zeros(np.diff(indptr).max(initial=0))
    values = np.empty((len(indices), len(samples)), np.float32)
    for column, sample in enumerate(samples):
        _add(offsets, places, token_weights(sample, distinct), in_table, indptr, weights, masses, values, column)
    return indptr, indices, values


@compiled
def _number(
    offsets: NDArray[np.int64],
    keys: NDArray[np.int64],
    marks: NDArray[np.int32],
    tokens: NDArray[np.int32],
    indptr: NDArray[np.int64],
    words: NDArray[np.int32],
) -> None:
    """List each document's distinct words from its sorted keys, and turn its tokens into places in that list."""
    for row in range(len(offsets) - 1):
        count, last = 0, -1
        for token in range(offsets[row], offsets[row + 1]):
            word = keys[np.uint64(token)] & 0xFFFFFFFF
            count += word != last
            last = words[np.uint64(indptr[row] + count - 1)] = word
            marks[np.uint64(word)] = count - 1
        indptr[row + 1] = indptr[row] + count
        for token in range(offsets[row], offsets[row + 1]):
            tokens[np.uint64(token)] = marks[np.uint32(tokens[np.uint64(token)])]


@compiled
def _add(
    offsets: NDArray[np.int64],
    places: NDArray[np.int32],
    table: NDArray[np.float64],
    in_table: NDArray[np.int64],
    indptr: NDArray[np.int64],
    weights: NDArray[np.float64],
    masses: NDArray[np.float64],
    values: NDArray[np.float32],
    column: int,
) -> None:
    for row in range(len(offsets) - 1):
        start, first, total = offsets[row], indptr[row], 0.0
        for token in range(offsets[row + 1] - start):
            masses[np.uint32(places[np.uint64(start + token)])] += table[np.uint64(in_table[row] + token)]
        for place in range(indptr[row + 1] - first):
            masses[place] *= weights[np.uint64(first + place)]
            total += masses[place]
        for place in range(indptr[row + 1] - first):
            values[np.uint64(first + place), np.uint64(column)] = masses[place] / total
            masses[place] = 0
