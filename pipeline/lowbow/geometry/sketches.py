"""Sketches: what the approximate search knows of a document.

A sketch has two bytes for each word, which say how much it weighs early in the document and late. As a vector, the two
are as long as the word's root mean square over the samples. They stand to each other as its means under the weights
1 + c and 1 - c, where c is half a cosine wave along the document. The dot product of two sketches, their *score*,
bounds nothing but ranks well: the twelve highest hold nearly all of the ten nearest. It is the same on every CPU.

An *outline* keeps only each word's length, in fixed point, and leaves out the faint words. Cells are made of those.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.gathering import gather
from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Points
from lowbow.geometry.panel import ONE
from lowbow.ragged import longest_run, offsets_of

Doubles = NDArray[np.float64]

LARGEST = 127
"""Of a byte, which x86 takes as signed in one factor."""

SCALE = LARGEST * sqrt(2)
"""A sketch's length. A document of one word has it in equal parts."""

FAINT = 0.5
"""Of the root mean square of a document's words. With idf weights, the commonest words are fainter."""


@dataclass(frozen=True, eq=False)
class Sketches:
    """CSR rows over the words: of sketches, or of outlines."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.uint16]
    dimensions: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: NDArray[np.int64]) -> "Sketches":
        indptr = offsets_of(self.indptr[rows + 1] - self.indptr[rows])
        indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.uint16)
        gather(self.indices, self.indptr, rows, indices)
        gather(self.values, self.indptr, rows, values)
        return Sketches(indptr, indices, values, self.dimensions)

    def owners(self) -> NDArray[np.int64]:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))


def fixed(values: NDArray[np.floating]) -> NDArray[np.uint16]:
    return np.minimum(values * ONE, ONE).astype(np.uint16)


_LENGTHS = fixed(np.sqrt(np.square(np.divmod(np.arange(256 * (LARGEST + 1)), 256)).sum(axis=0)) / SCALE)
"""Of each pair of bytes."""


def sketch(points: Points, positions: Doubles) -> Sketches:
    """The `positions` are those of the samples, from 0 to 1."""
    slope = np.cos(np.pi * positions).round(9)  # so that no CPU's last digit counts
    slope /= sqrt((points.weights * slope**2).sum()) or 1
    shares = np.pad(points.weights * [slope**0, 1 + slope, 1 - slope], [(0, 0), (0, v.DOUBLES)])
    scales = SCALE / np.sqrt(2 * (points.half_norms * points.weights).sum(axis=1))
    values = np.empty(len(points.indices), np.uint16)
    _sketch(points, shares, scales, np.empty((3, longest_run(points.indptr, 1))), values)
    return Sketches(points.indptr, points.indices, values, points.dimensions)


@compiled
def _sketch(points: Points, shares: Doubles, scales: Doubles, means: Doubles, values: NDArray[np.uint16]) -> None:
    """A document's roots are taken in a loop of their own, which goes a vector at a time."""
    samples, step, zeros = len(points.weights), shares.shape[1], v.doubles(shares)
    for row in range(len(scales)):
        start, count, scale = points.indptr[row], points.indptr[row + 1] - points.indptr[row], scales[row]
        for word in range(count):
            squares = earlies = lates = zeros
            for first in range(0, samples, v.size(zeros)):
                x = v.load(points.values, (start + word) * samples + first, zeros)
                squares = squares + x * x * v.load(shares, first, zeros)
                earlies = earlies + x * v.load(shares, step + first, zeros)
                lates = lates + x * v.load(shares, 2 * step + first, zeros)
            means[0, word], means[1, word], means[2, word] = v.add_up(squares), v.add_up(earlies), v.add_up(lates)
        for word in range(count):
            early, late = max(means[1, word], 1e-30), max(means[2, word], 1e-30)
            stretch = scale * sqrt(means[0, word] / (early * early + late * late))
            early, late = min(stretch * early, LARGEST), stretch * late
            # Documents that share a word have a score above zero. The second byte makes up for the first's rounding.
            low = max(int(early + 0.5), 1)
            values[np.uint64(start + word)] = low | min(max(int(early + late + 0.5) - low, 0), LARGEST) << 8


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


def join(pieces: list[Sketches]) -> Sketches:
    return Sketches(
        offsets_of(np.concatenate([np.diff(piece.indptr) for piece in pieces])),
        np.concatenate([piece.indices for piece in pieces]),
        np.concatenate([piece.values for piece in pieces]),
        pieces[0].dimensions,
    )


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
