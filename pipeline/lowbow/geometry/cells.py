"""Cut a block of outlines into *cells* of 64 similar documents, and give each cell a *signpost*.

A document's score with a signpost tells how likely the cell is to hold a neighbour. Many neighbours share only a few
telling words, which a cell's mean would hide. So a signpost has the 4-norm of each word over the cell: about its
largest value, and more where several documents have it. A rare word is kept only where it is heaviest, which bounds
the cost of reading signposts. A common word adds the cell's mean, at length one: without idf weights, neighbours
are told apart by those words.
"""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled
from lowbow.geometry.outlines import pool
from lowbow.geometry.panel import ONE
from lowbow.geometry.scoring import COMMON, WIDTH
from lowbow.geometry.sketches import Sketches

CELL = WIDTH

RARE_WEIGHT, COMMON_WEIGHT, MEAN_WEIGHT = 0.5, 0.04, 0.33
"""Of a rare word's 4-norm, a common word's, and its mean."""

LONG = 256
"""Distinct words. A longer document is no more reluctant, or it would probe nothing."""


def signposts(outlines: Sketches, cells_per_word: int) -> Sketches:
    """One for each cell of consecutive documents."""
    bounds = np.r_[0 : len(outlines) : CELL, len(outlines)]
    indptr, words, fourths = pool(outlines, bounds, fourth=True)
    sums = pool(outlines, bounds)[2]
    lengths = np.sqrt(np.add.reduceat(np.square(sums, dtype=np.float64), indptr[:-1]))
    means = sums * np.repeat((MEAN_WEIGHT * ONE / lengths).astype(np.float32), np.diff(indptr))
    norms = np.sqrt(np.sqrt(fourths))
    values = np.minimum(np.where(words < COMMON, COMMON_WEIGHT * norms + means, RARE_WEIGHT * norms), ONE)
    values = values.astype(np.uint16)

    # What a word weighs in the first cell that it is dropped from, it may weigh in any. Only half of that counts.
    crowded = np.bincount(words) > cells_per_word
    crowded[:COMMON] = False
    lists = np.where(crowded, np.cumsum(crowded), 0)  # list 0 stays zeros
    heaviest = np.zeros((crowded.sum() + 1, cells_per_word + 1), np.uint16)
    _keep_heaviest(words, values, lists, heaviest)
    cut = heaviest[lists, -1].take(words)
    kept = np.flatnonzero(values > cut)
    return Sketches(np.searchsorted(kept, indptr), words[kept], values[kept] - cut[kept] // 2, outlines.dimensions)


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


def baselines(outlines: Sketches, average: NDArray[np.float32]) -> NDArray[np.int64]:
    """Each document's score with an `average` over the first words: what says nothing about a cell."""
    sums = np.empty(len(outlines), np.int64)
    _weigh(outlines.indptr, outlines.indices, outlines.values, average / np.float64(65536), sums)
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


def reluctance(outlines: Sketches) -> NDArray[np.uint16]:
    """How much each document asks of a signpost, in sixteenths of a margin and at least one margin.

    The documents are in the order of cells. One that is more than twice as like its own cell as the whole block has
    near neighbours, which only a promising cell could beat. A long one pays more for a probe.
    """
    likeness = np.empty(len(outlines))
    _liken(outlines.indptr, outlines.indices, outlines.values, np.zeros(outlines.dimensions, np.int64), likeness)
    (_, words, sums), mean = pool(outlines, np.array([0, len(outlines)])), np.zeros(outlines.dimensions, np.float32)
    mean[words] = sums / len(outlines)
    excess = np.maximum(likeness - 2 * baselines(outlines, mean) / ONE, 0)
    entries = np.minimum(np.diff(outlines.indptr), LONG)
    return np.array(16 * (1 + 8 * excess) * np.sqrt(np.sqrt(1 + entries / 16)), np.uint16)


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
    return np.asarray(16 * (scores - baselines) // reluctance, np.int64)
