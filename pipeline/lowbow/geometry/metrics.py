"""The four metrics, each as a function of the chord between two sparse vectors.

A metric embeds the histogram at each sample as a sparse vector x. With h = |x - y|^2 / 2:

    metric      x (c is the smoothing, m the number of words)       distance between points
    fisher      (sqrt(p + c) - sqrt(c)) / sqrt(1 + c m)             2 asin(sqrt(h / 2))
    hellinger   the same                                            sqrt(h)
    euclidean   p / (1 + c m)                                       sqrt(2 h)
    cosine      p / |p + c|, and one more coordinate if c > 0       h

The distance of two curves is the weighted mean over their samples.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.errors import InputError, choices
from lowbow.geometry import vectors as v
from lowbow.geometry.curves import Curves
from lowbow.geometry.gathering import gather
from lowbow.geometry.jit import compiled
from lowbow.geometry.kernels import distinct_samples
from lowbow.geometry.kinds import METRICS, Metric
from lowbow.ragged import offsets_of

Doubles = NDArray[np.float64]

FISHER, HELLINGER, EUCLIDEAN, COSINE = range(len(METRICS))


class Points(NamedTuple):
    """Curves embedded for a metric. No document is empty."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float32]  # [entry, sample]
    half_norms: NDArray[np.float64]  # [document, sample]: |x|^2 / 2, of the rounded values
    weights: NDArray[np.float64]  # [sample]
    dimensions: int
    metric: int
    unit: bool  # whether every |x| is one, but for that rounding


def check_comparable(curves: Curves, other: Curves | None, metric: str) -> None:
    """Refuse arguments between which no distance is defined."""
    if metric not in METRICS:
        raise InputError(f'There is no metric "{metric}". {choices(metric, METRICS)}')
    other = curves if other is None else other
    for argument in curves, other:
        if not isinstance(argument, Curves):
            raise InputError(
                f"Expected curves, not {type(argument).__name__}. Make them with LowbowVectorizer().fit_transform."
            )
    if any(getattr(curves, name) != getattr(other, name) for name in ("n_words", "_digest", "samples", "smoothing")):
        raise InputError(
            "The two sets of curves differ in their words, weights, samples or smoothing. "
            "Transform both with the same fitted LowbowVectorizer."
        )


def embed(curves: Curves, metric: Metric) -> Points:
    """The vectors whose chords give `metric`."""
    samples = distinct_samples(curves.samples)
    columns = slice(None) if len(samples) == len(curves.samples) else list(samples)
    # Fresh, writable arrays of fixed types: anything else would make numba compile again.
    indptr, indices = np.array(curves.indptr, np.int64), np.array(curves.indices, np.int32)
    values = with_room(len(indices), len(samples))
    values[:] = curves.values[:, columns]
    return embed_in_place(
        Curves(indptr, indices, values, curves.n_words, (*samples.values(),), curves.smoothing), metric
    )


def embed_in_place(curves: Curves, metric: Metric) -> Points:
    """It takes over the arrays of curves whose samples are distinct and whose values came from `with_room`."""
    indptr, indices, x, c, words = curves.indptr, curves.indices, curves.values, float(curves.smoothing), curves.n_words
    if metric == "cosine" and c:
        indices, longer = np.insert(indices, indptr[1:], words), np.insert(x, indptr[1:], 0, axis=0)
        x = with_room(*longer.shape)
        x[:] = longer
        indptr += np.arange(len(indptr))
    total = 1 + c * words
    if metric == "cosine":
        shared = c * (1 + total)  # <p + c, q + c> - <p, q>, for any two histograms
        norms = np.sqrt(2 * half_norms(indptr, x) + shared)
        x /= np.repeat(norms.astype(np.float32), np.diff(indptr), axis=0)
        if c:  # The coordinate that carries `shared`. Reflected, it is small and still not negative.
            x[indptr[1:] - 1] = np.maximum(0, 1 - sqrt(shared) / norms)
    elif metric == "euclidean":
        x /= total
    elif c:
        x /= (np.sqrt(np.add(x, c, dtype=np.float64)) + sqrt(c)) * sqrt(total)
    else:
        np.sqrt(x, out=x)
    weights, unit = np.array([sample.weight for sample in curves.samples]), metric != "euclidean" and not c
    return Points(indptr, indices, x, half_norms(indptr, x), weights, words + 1, METRICS.index(metric), unit)


def of_chord(h: NDArray[np.float64], metric: Metric) -> NDArray[np.float64]:
    """The last column of the table above."""
    if metric == "fisher":
        return 2 * np.arcsin(np.sqrt(h / 2))
    return h if metric == "cosine" else np.sqrt(2 * h if metric == "euclidean" else h)


def with_room(entries: int, samples: int) -> NDArray[np.float32]:
    """An array after whose end a vector load finds zeros."""
    memory = np.empty(entries * samples + v.DOUBLES, np.float32)
    memory[entries * samples :] = 0
    return memory[: entries * samples].reshape(entries, samples)


def half_norms(indptr: NDArray[np.int64], values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Of `values` that have room after them."""
    documents, samples = len(indptr) - 1, values.shape[1]
    squares = np.empty(documents * samples + v.DOUBLES)
    _add_squares(indptr, values, squares)
    return squares[: documents * samples].reshape(documents, samples) / 2


@compiled
def _add_squares(indptr: NDArray[np.int64], values: NDArray[np.float32], squares: NDArray[np.float64]) -> None:
    samples, zeros = values.shape[1], v.doubles(squares)
    for row in range(len(indptr) - 1):
        for first in range(0, samples, v.size(zeros)):
            total = zeros
            for entry in range(indptr[row], indptr[row + 1]):
                x = v.load(values, entry * samples + first, zeros)
                total = v.multiply_add(x, x, total)
            v.store(squares, row * samples + first, total)  # the lanes past the last sample are overwritten next


def take(points: Points, rows: NDArray[np.int64]) -> Points:
    indptr = offsets_of(points.indptr[rows + 1] - points.indptr[rows])
    indices, values = np.empty(indptr[-1], np.int32), with_room(indptr[-1], len(points.weights))
    gather(points.indices, points.indptr, rows, indices)
    gather(points.values, points.indptr, rows, values)
    return points._replace(indptr=indptr, indices=indices, values=values, half_norms=points.half_norms[rows])


def cut(points: Points, rows: slice) -> Points:
    """Consecutive rows, whose entries are not copied."""
    start, stop, _ = rows.indices(len(points.half_norms))
    first, last = points.indptr[[start, stop]]
    indptr, indices, values = points.indptr[start : stop + 1], points.indices[first:last], points.values[first:last]
    return points._replace(indptr=indptr - first, indices=indices, values=values, half_norms=points.half_norms[rows])
