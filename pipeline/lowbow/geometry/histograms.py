"""Add up each document's weighted tokens, word by word and sample by sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled
from lowbow.geometry.kernels import Sample, stretches, token_weights
from lowbow.ragged import distinct, offsets_of


def histograms(
    lengths: NDArray[np.int64],
    tokens: NDArray[np.int32],
    word_weights: NDArray[np.float64],
    samples: tuple[Sample, ...],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The `indptr`, `indices` and `values` of curves."""
    offsets, places = offsets_of(lengths), np.array(tokens, np.int32)
    indptr, indices = _distinct(offsets, places, len(word_weights))

    # A token's weight depends only on its place and the document's length: one table serves each length.
    tabled = np.unique(lengths[lengths > 0])
    in_table = offsets_of(tabled)[np.searchsorted(tabled, lengths)]
    weights, masses = word_weights[indices], np.zeros(np.diff(indptr).max(initial=0))
    values = np.empty((len(indices), len(samples)), np.float32)
    for column, sample in enumerate(samples):
        _add(offsets, places, token_weights(sample, tabled), in_table, indptr, weights, masses, values, column)
    return indptr, indices, values


def long_histograms(
    tokens: NDArray[np.int32], word_weights: NDArray[np.float64], samples: tuple[Sample, ...]
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The same, to the bit, for one document. It needs no array as long as the document."""
    indices = distinct(tokens, len(word_weights))
    values = np.empty((len(indices), len(samples)), np.float32)
    for column, sample in enumerate(samples):
        masses = np.zeros(len(word_weights))
        for start, weights in stretches(sample, len(tokens)):
            np.add.at(masses, tokens[start : start + len(weights)], weights)
        masses = (masses * word_weights)[indices]
        values[:, column] = masses / masses.cumsum()[-1]  # `sum` would add in another order
    return np.array([0, len(indices)]), indices, values


def _distinct(offsets: NDArray[np.int64], tokens: NDArray[np.int32], words: int) -> tuple[Any, Any]:
    """Each document's distinct words, rising. Its tokens become places in that list."""
    marks, ends, indptr = np.zeros(words, np.int32), np.zeros(words + 1, np.int64), np.zeros_like(offsets)
    indices, documents = np.empty(len(tokens) + 1, np.int32), np.empty(len(tokens), np.int32)
    _list_words(offsets, tokens, marks, indptr, indices, ends)
    _sort_words(indptr, indices, np.cumsum(ends, out=ends), documents, indptr.copy())
    _number(offsets, indptr, indices, marks, tokens)
    return indptr, indices[: indptr[-1]].copy()


@compiled
def _list_words(
    offsets: NDArray[np.int64],
    tokens: NDArray[np.int32],
    marks: NDArray[np.int32],
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    """As they first occur. Each word's documents are counted at the place after its own."""
    end = 0
    for row in range(len(offsets) - 1):
        for token in range(offsets[row], offsets[row + 1]):
            word = np.uint32(tokens[np.uint64(token)])
            new = marks[word] <= row
            indices[np.uint64(end)], marks[word] = word, row + 1
            counts[word + np.uint32(1)] += new
            end += new
        indptr[row + 1] = end


@compiled
def _sort_words(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    by_word: NDArray[np.int64],
    documents: NDArray[np.int32],
    by_document: NDArray[np.int64],
) -> None:
    """By transposing twice. The two `by_` arrays go from each list's start to its end."""
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            own = np.uint32(indices[np.uint64(entry)])
            documents[np.uint64(by_word[own])] = row
            by_word[own] += 1
    start = 0
    for word in range(len(by_word) - 1):
        for posting in range(start, by_word[word]):
            document = np.uint32(documents[np.uint64(posting)])
            indices[np.uint64(by_document[document])] = word
            by_document[document] += 1
        start = by_word[word]


@compiled
def _number(
    offsets: NDArray[np.int64],
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    marks: NDArray[np.int32],
    tokens: NDArray[np.int32],
) -> None:
    for row in range(len(offsets) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            marks[np.uint32(indices[np.uint64(entry)])] = entry - indptr[row]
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
