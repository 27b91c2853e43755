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
from lowbow.geometry.curves import Curves
from lowbow.geometry.jit import compiled
from lowbow.geometry.kernels import distinct_samples
from lowbow.geometry.kinds import METRICS, Metric
from lowbow.geometry.vectors import LARGEST_GROUP
from lowbow.ragged import offsets_of, spans

FISHER, HELLINGER, EUCLIDEAN, COSINE = range(len(METRICS))


class Points(NamedTuple):
    """Curves embedded for a metric, in float64. No document is empty."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]  # [entry, sample]
    half_norms: NDArray[np.float64]  # [document, sample]: |x|^2 / 2
    weights: NDArray[np.float64]  # [sample]
    dimensions: int
    metric: int
    unit: bool  # whether every |x| is one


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
    if any(getattr(curves, name) != getattr(other, name) for name in ("n_words", "fitted", "samples", "smoothing")):
        raise InputError(
            "The two sets of curves differ in their words, weights, samples or smoothing. "
            "Transform both with the same fitted LowbowVectorizer."
        )


def embed(curves: Curves, metric: Metric) -> Points:
    """The vectors whose chords give `metric`."""
    samples = distinct_samples(curves.samples)
    # Fresh, writable arrays of fixed types: anything else would make numba compile again.
    indptr, indices = np.array(curves.indptr, np.int64), np.array(curves.indices, np.int32)
    values = curves.values if len(samples) == len(curves.samples) else curves.values[:, list(samples)]
    if metric == "cosine" and curves.smoothing:
        indices = np.insert(indices, indptr[1:], curves.n_words)
        values = np.insert(values, indptr[1:], 0, axis=0)
        indptr += np.arange(len(indptr))
    points = Points(
        indptr,
        indices,
        _with_room(*values.shape),
        np.zeros((len(curves), len(samples))),
        np.array([sample.weight for sample in samples.values()]),
        curves.n_words + 1,
        METRICS.index(metric),
        metric != "euclidean" and not curves.smoothing,
    )
    _embed(np.require(values, np.float32, ["C", "W"]), float(curves.smoothing), points)
    return points


def _with_room(entries: int, samples: int) -> NDArray[np.float64]:
    """An array after whose end a vector load finds zeros."""
    return np.zeros(entries * samples + LARGEST_GROUP)[: entries * samples].reshape(entries, samples)


@compiled
def _embed(histograms: NDArray[np.float32], c: float, points: Points) -> None:
    values, metric = points.values, points.metric
    total = 1 + c * (points.dimensions - 1)
    shared = c * (1 + total)  # <p + c, q + c> - <p, q>, for any two histograms
    for row in range(len(points.half_norms)):
        start, stop = np.uint64(points.indptr[row]), np.uint64(points.indptr[row + 1])
        for sample in range(values.shape[1]):
            # The stored float32 values sum to one only within 1e-7, which would decide ties.
            mass = squares = 0.0
            for entry in range(start, stop):
                values[entry, sample] = histograms[entry, sample]
                mass += values[entry, sample]
                squares += values[entry, sample] * values[entry, sample]
            norm = sqrt(squares / (mass * mass) + shared)
            scale = 1 / (mass * (norm if metric == COSINE else total))
            if metric == COSINE and c > 0:
                # The coordinate that carries `shared`. Reflected, it is small and still not negative.
                values[points.indptr[row + 1] - 1, sample] = max(0.0, 1 - sqrt(shared) / norm) / scale
            floor, squares = sqrt(c / total), 0.0
            for entry in range(start, stop):
                x = values[entry, sample] * scale
                if metric <= HELLINGER:
                    x = x / (sqrt(x + floor * floor) + floor) if c > 0 else sqrt(x)
                values[entry, sample] = x
                squares += x * x
            points.half_norms[row, sample] = squares / 2


def take(points: Points, rows: NDArray[np.int64]) -> Points:
    lengths = points.indptr[rows + 1] - points.indptr[rows]
    entries = spans(points.indptr[rows], lengths)
    return points._replace(
        indptr=offsets_of(lengths),
        indices=points.indices[entries],
        values=np.take(points.values, entries, 0, _with_room(len(entries), len(points.weights))),
        half_norms=points.half_norms[rows],
    )
