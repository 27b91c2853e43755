"""Cut a block of sketches into *cells* of 64 similar documents, and give each cell a *signpost*.

A document's score with a signpost tells how likely the cell is to hold a neighbour. Neighbours are of two kinds, and a
signpost has a part for each. For those that are alike throughout, it has the cell's mean over the common words, at
length one. For those that share a few telling words, which a mean would hide, it has about the largest value of each
other word in the cell. A word is kept only where it is heaviest, which bounds the cost of reading signposts.
"""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled
from lowbow.geometry.panel import ONE
from lowbow.geometry.sketches import COMMON, WIDTH, Sketches, by_word, fixed, scores
from lowbow.ragged import offsets_of

CELL = WIDTH

CLUSTER = 6 * CELL
"""Documents in a cluster, on average."""

TRAINING, ROUNDS = 64, 3
"""The k-means that orders the documents is fitted on so many for each cluster, in so many rounds."""

CENTRE_WORDS = 4096

LONG = 256
"""Distinct words. A longer document is no more reluctant, or it would probe nothing."""


def arrange(sketches: Sketches, rng: np.random.Generator) -> NDArray[np.int64]:
    """An order that puts similar documents together: by spherical k-means, and otherwise as they were."""
    clusters = -(-len(sketches) // CLUSTER)
    training = sketches[rng.permutation(len(sketches))[: TRAINING * clusters]]
    centres = training[np.arange(clusters)]
    known = training.indices < CENTRE_WORDS
    owners, words, values = training.owners()[known], training.indices[known], training.values[known]
    for _ in range(ROUNDS):
        sums = np.bincount(_nearest(training, centres)[owners] * CENTRE_WORDS + words, values, clusters * CENTRE_WORDS)
        sums = sums.reshape(clusters, -1)
        table = fixed(sums / np.maximum(1, np.linalg.norm(sums, axis=1, keepdims=True)))
        rows, columns = np.nonzero(table)
        indptr = offsets_of(np.bincount(rows, minlength=clusters))
        centres = Sketches(indptr, columns.astype(np.int32), table[rows, columns], sketches.dimensions)
    return np.argsort(_nearest(sketches, centres), kind="stable")


def _nearest(sketches: Sketches, centres: Sketches) -> NDArray[np.int64]:
    return np.concatenate([table.argmax(axis=1) for _, table in scores(sketches, by_word(centres, CENTRE_WORDS))])


def signposts(sketches: Sketches, cells_per_word: int) -> Sketches:
    """One for each cell of consecutive documents."""
    cells = -(-len(sketches) // CELL)
    room = len(sketches.indices) + 1
    indptr, words, values = np.zeros(cells + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.uint16)
    sums = np.zeros((sketches.dimensions, 2), np.float32)
    _pool(sketches.indptr, sketches.indices, sketches.values, sums, indptr, words, values)
    words, values = words[: indptr[-1]], values[: indptr[-1]]

    # What a word weighs in the first cell that it is dropped from, it may weigh in any. Only half of that counts.
    crowded = np.bincount(words) > cells_per_word
    crowded[:COMMON] = False
    lists = np.where(crowded, np.cumsum(crowded), 0)  # list 0 stays zeros
    heaviest = np.zeros((crowded.sum() + 1, cells_per_word + 1), np.uint16)
    _keep_heaviest(words, values, lists, heaviest)
    cut = heaviest[lists, -1].take(words)
    kept = np.flatnonzero(values > cut)
    return Sketches(np.searchsorted(kept, indptr), words[kept], values[kept] - cut[kept] // 2, sketches.dimensions)


@compiled
def _pool(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.uint16],
    sums: NDArray[np.float32],
    ends: NDArray[np.int64],
    words: NDArray[np.int32],
    pooled: NDArray[np.uint16],
) -> None:
    """The 4-norm stands in for the largest value, and also tells one heavy document from several."""
    for cell in range(len(ends) - 1):
        stop = ends[cell]
        for entry in range(indptr[cell * CELL], indptr[min((cell + 1) * CELL, len(indptr) - 1)]):
            word, value = np.uint32(indices[np.uint64(entry)]), np.float32(values[np.uint64(entry)])
            words[np.uint64(stop)] = word
            stop += sums[word, 0] == 0
            sums[word, 0] += value
            sums[word, 1] += (value * value) ** 2
        squares = 0.0
        for entry in range(ends[cell], stop):
            squares += sums[words[entry], 0] ** 2
        scale = ONE / np.sqrt(squares)
        for entry in range(ends[cell], stop):
            word = np.uint32(words[entry])
            weight = sums[word, 0] * scale if word < COMMON else np.sqrt(np.sqrt(sums[word, 1]))
            pooled[entry] = min(ONE, weight)
            sums[word, 0] = sums[word, 1] = 0
        ends[cell + 1] = stop


@compiled
def _keep_heaviest(
    words: NDArray[np.int32], values: NDArray[np.uint16], lists: NDArray[np.int64], heaviest: NDArray[np.uint16]
) -> None:
    """The largest values of each word that has a list, falling."""
    for entry in range(len(words)):
        some, value = np.uint64(lists[np.uint32(words[entry])]), values[entry]
        if some and value > heaviest[some, heaviest.shape[1] - 1]:
            for slot in range(heaviest.shape[1]):
                old = heaviest[some, slot]
                heaviest[some, slot], value = max(old, value), min(old, value)


def baselines(sketches: Sketches, average: NDArray[np.float32]) -> NDArray[np.int64]:
    """Each document's score with the `average` signpost over the common words: what says nothing about a cell."""
    sums = np.empty(len(sketches), np.int64)
    _weigh(sketches.indptr, sketches.indices, sketches.values, average / np.float64(65536), sums)
    return sums


@compiled
def _weigh(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.uint16],
    weights: NDArray[np.float64],
    sums: NDArray[np.int64],
) -> None:
    for row in range(len(sums)):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            word = np.uint32(indices[np.uint64(entry)])
            if word >= len(weights):
                break
            total += weights[word] * values[np.uint64(entry)]
        sums[row] = total


def reluctance(sketches: Sketches) -> NDArray[np.uint16]:
    """How much each document asks of a signpost, in sixteenths of a margin. The documents are in the order of cells.

    One that is like its own cell has near neighbours, which only a promising cell could beat. A long one pays more
    for a probe.
    """
    likeness = np.empty(len(sketches))
    _liken(sketches.indptr, sketches.indices, sketches.values, np.zeros(sketches.dimensions, np.int64), likeness)
    entries = np.minimum(np.diff(sketches.indptr), LONG)
    return np.array((1 + 8 * likeness) * np.sqrt(16 * (entries + 16)), np.uint16)


@compiled
def _liken(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.uint16],
    sums: NDArray[np.int64],
    likeness: NDArray[np.float64],
) -> None:
    """Each document's mean score with the others of its cell, from 0 to 1."""
    for first in range(0, len(likeness), CELL):
        last = min(first + CELL, len(likeness))
        for entry in range(indptr[first], indptr[last]):
            sums[np.uint32(indices[np.uint64(entry)])] += values[np.uint64(entry)]
        for row in range(first, last):
            total = 0
            for entry in range(indptr[row], indptr[row + 1]):
                value = np.int64(values[np.uint64(entry)])
                total += value * (sums[np.uint32(indices[np.uint64(entry)])] - value)
            likeness[row] = min(1.0, total / (ONE * ONE * CELL))
        for entry in range(indptr[first], indptr[last]):
            sums[np.uint32(indices[np.uint64(entry)])] = 0


def thresholds(baselines: NDArray[np.int64], reluctance: NDArray[np.uint16], margin: int) -> NDArray[np.uint16]:
    """A document probes the cells whose signposts beat its baseline by so many margins."""
    return np.array(np.minimum(baselines - (-margin * reluctance.astype(np.int64) // 16), ONE), np.uint16)


def margins(
    scores: NDArray[np.uint16], baselines: NDArray[np.int64], reluctance: NDArray[np.uint16]
) -> NDArray[np.int64]:
    """The widest at which each score reaches its threshold."""
    return 16 * (scores.astype(np.int64) - baselines) // reluctance
