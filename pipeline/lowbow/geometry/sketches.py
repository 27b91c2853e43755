"""Sketches: what the approximate search knows of a document.

A sketch has two bytes for each word, which say how much it weighs early in the document and late. As a vector, the two
are as long as the word's root mean square over the samples. They stand to each other as its means under the weights
1 + c and 1 - c, where c is half a cosine wave along the document. The dot product of two sketches, their *score*,
bounds nothing but ranks well: the twelve highest hold nearly all of the ten nearest. It is the same on every CPU.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.gathering import gather
from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Doubles, Points
from lowbow.ragged import longest_run, offsets_of

LARGEST = 127
"""Of a byte, which x86 takes as signed in one factor."""

SCALE = LARGEST * sqrt(2)
"""A sketch's length. A document of one word has it in equal parts."""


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


def join(pieces: list[Sketches]) -> Sketches:
    return Sketches(
        offsets_of(np.concatenate([np.diff(piece.indptr) for piece in pieces])),
        np.concatenate([piece.indices for piece in pieces]),
        np.concatenate([piece.values for piece in pieces]),
        pieces[0].dimensions,
    )
