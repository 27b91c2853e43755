"""Distances in float64, from one document to a few others.

Products are summed in the order of the words, as the norms were. So a distance is symmetric to the last bit, and
exactly zero for equal curves.
"""

from math import asin, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import called, inlined
from lowbow.geometry.metrics import COSINE, EUCLIDEAN, FISHER, Points


class Ruler(NamedTuple):
    """The working memory of one thread."""

    marks: NDArray[np.uint32]  # [word]: one more than its place in the marked document, or 0
    shared: NDArray[np.uint32]  # [shared word, 2]: its mark, and its place in the other document
    dots: NDArray[np.float64]  # [sample], padded
    uses: NDArray[np.int64]  # [1]: how many distances it has measured


def make_ruler(a: Points, b: Points) -> Ruler:
    longest = min(np.diff(points.indptr).max() for points in (a, b))
    shared = np.empty((longest + 1, 2), np.uint32)
    return Ruler(
        np.zeros(a.dimensions, np.uint32), shared, np.empty(len(a.weights) + v.LARGEST_GROUP), np.zeros(1, np.int64)
    )


@inlined
def mark(ruler: Ruler, points: Points, row: int, on: bool) -> None:
    """Make a document the one to measure from, or clear it again."""
    start = points.indptr[row]
    for entry in range(start, points.indptr[row + 1]):
        ruler.marks[np.uint32(points.indices[np.uint64(entry)])] = entry - start + 1 if on else 0


@inlined
def expect(points: Points, row: int) -> None:
    """Start to fetch a document that will be measured next. Waiting for memory is most of a measurement."""
    start, samples = points.indptr[row], len(points.weights)
    v.prefetch(points.half_norms, row * samples)
    for entry in range(start, min(points.indptr[row + 1], start + 256), 16):
        v.prefetch(points.indices, entry)
    for value in range(start * samples, start * samples + 128, 8):  # its frequent words are the likeliest shared
        v.prefetch(points.values, value)


@called
def measure(ruler: Ruler, a: Points, i: int, b: Points, j: int, limit: float) -> float:
    """The distance from a[i], which is marked, to b[j]. If that is beyond `limit`, some number beyond it."""
    marks, shared, dots, uses = ruler
    uses[0] += 1
    mine, theirs, count = a.indptr[i] - 1, b.indptr[j], 0
    for place in range(b.indptr[j + 1] - theirs):  # without a branch, which the CPU could not predict
        found = marks[np.uint32(b.indices[np.uint64(theirs + place)])]
        shared[np.uint64(count), 0], shared[np.uint64(count), 1] = found, place
        count += found > 0
    samples, zeros = len(a.weights), v.doubles(dots)
    for first in range(0, samples, v.size(zeros)):
        total = zeros
        for word in range(count):
            x, y = (mine + shared[word, 0]) * samples + first, (theirs + shared[word, 1]) * samples + first
            total = total + v.load(a.values, x, zeros) * v.load(b.values, y, zeros)
        v.store(dots, first, total)

    distance = 0.0
    for sample in range(samples):
        dots[sample] = h = max(0.0, a.half_norms[i, sample] + b.half_norms[j, sample] - dots[sample])
        if a.metric == FISHER:  # the start of the arcsine's series, which is cheap and a little too small
            h = sqrt(2 * h) * (1 + h * (1 / 12 + h * (3 / 160 + h * (5 / 896))))
        elif a.metric != COSINE:
            h = sqrt(2 * h if a.metric == EUCLIDEAN else h)
        distance += a.weights[sample] * h
    if a.metric == FISHER and distance <= limit * (1 + 1e-6):
        distance = 0.0
        for sample in range(samples):
            distance += a.weights[sample] * 2 * asin(sqrt(dots[sample] / 2))
    return distance
