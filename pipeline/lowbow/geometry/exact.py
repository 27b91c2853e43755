"""Distances in float64, from one document to a few others.

A product of two float32 values is exact in float64, and products are summed in the order of the words, as the norms
were. So a distance is symmetric to the last bit, and exactly zero for equal curves.
"""

from math import asin, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import arcsine
from lowbow.geometry.jit import inlined
from lowbow.geometry.metrics import COSINE, EUCLIDEAN, FISHER, Points

_POLYNOMIAL, _ERROR = arcsine(11)
_COEFFICIENTS, _DOUBT = tuple(_POLYNOMIAL.tolist()), 2 * _ERROR
"""The polynomial's coefficients, and more than its relative error."""


class Ruler(NamedTuple):
    """The working memory of one thread."""

    flags: NDArray[np.int8]  # [word]: -1 if the marked document has it. Unlike the next, this stays in the cache
    marks: NDArray[np.uint32]  # [word]: its place in that document
    shared: NDArray[np.int64]  # the other document's entries whose words both have
    chords: NDArray[np.float64]  # [sample], padded: h of `metrics`
    uses: NDArray[np.int64]  # [1]: how many distances it has measured


def make_ruler(a: Points) -> Ruler:
    flags, marks = np.zeros(a.dimensions, np.int8), np.empty(a.dimensions, np.uint32)
    shared, chords = np.empty(a.dimensions, np.int64), np.empty(len(a.weights) + v.DOUBLES)
    return Ruler(flags, marks, shared, chords, np.zeros(1, np.int64))


@inlined
def mark(ruler: Ruler, points: Points, row: int, on: bool) -> None:
    """Make a document the one to measure from, or clear it again."""
    start = points.indptr[row]
    for entry in range(start, points.indptr[row + 1]):
        word = np.uint32(points.indices[np.uint64(entry)])
        ruler.flags[word] = -1 if on else 0
        if on:
            ruler.marks[word] = entry - start


@inlined
def expect(points: Points, row: int) -> None:
    """Start to fetch a document that will be measured next. Waiting for memory is most of a measurement."""
    start, samples = points.indptr[row], len(points.weights)
    v.prefetch(points.half_norms, row * samples)
    for entry in range(start, min(points.indptr[row + 1], start + 256), 16):
        v.prefetch_outer(points.indices, entry)
    for value in range(start * samples, start * samples + 256, 16):  # its frequent words are the likeliest shared
        v.prefetch_outer(points.values, value)


@inlined
def _flagged(flags: NDArray[np.int8], indices: NDArray[np.int32], start: Any, stop: Any) -> Any:
    """A mask of the flagged words among some entries, which are at most 64."""
    mask = np.int64(0)
    if stop + v.FLAGS > len(indices):  # a vector would read past the end
        for entry in range(start, stop):
            mask |= np.int64(flags[indices[entry]] & 1) << (entry - start)
        return mask
    for entry in range(start, stop, v.FLAGS):
        mask |= v.flagged(flags, indices, entry) << (entry - start)
    return mask & ~(-2 << (stop - start - 1))


@inlined
def measure(ruler: Ruler, a: Points, i: int, b: Points, j: int) -> Any:
    """The distance from a[i], which is marked, to b[j], as float32."""
    flags, marks, shared, chords, uses = ruler
    uses[0] += 1
    mine, stop, samples, count = a.indptr[i], b.indptr[j + 1], len(a.weights), np.int64(0)
    for start in range(b.indptr[j], stop, 64):
        mask = _flagged(flags, b.indices, start, min(start + 64, stop))
        while mask:
            shared[np.uint64(count)] = entry = start + v.first_lane(mask)
            v.prefetch(b.values, entry * samples)
            mask &= mask - 1
            count += 1
    arcs = zeros = v.doubles(chords)
    for first in range(0, samples, v.size(zeros)):
        total = zeros
        for index in range(count):
            entry = shared[np.uint64(index)]
            own = mine + marks[np.uint32(b.indices[np.uint64(entry)])]
            x = v.load(a.values, own * samples + first, zeros)
            total = v.multiply_add(x, v.load(b.values, entry * samples + first, zeros), total)
        p = v.load_some(a.half_norms, i * samples + first, samples - first)
        q = v.load_some(b.half_norms, j * samples + first, samples - first)
        # Lengths that are one only within rounding would decide the ties of documents that share no word.
        chord = v.maximum(1.0 - total / v.square_root(4.0 * p * q) if a.unit else p + q - total, 0.0)
        v.store(chords, first, chord)
        roots = v.square_root(chord) * v.load_some(a.weights, first, samples - first)
        arcs = v.multiply_add(roots, v.polynomial(_COEFFICIENTS, chord), arcs)

    near = v.add_up(arcs)  # a polynomial is quicker than the arcsine, and nearly always leaves no doubt in float32
    if a.metric == FISHER and np.float32(near * (1 - _DOUBT)) == np.float32(near * (1 + _DOUBT)):
        return np.float32(near)
    distance = 0.0
    for sample in range(samples):
        h = chords[sample]
        if a.metric == FISHER:
            h = 2 * asin(sqrt(h / 2))
        elif a.metric != COSINE:
            h = sqrt(2 * h if a.metric == EUCLIDEAN else h)
        distance += a.weights[sample] * h
    return np.float32(distance)
