"""A distance under dynamic time warping, for documents whose sections differ in length."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowbow.errors import InputError
from lowbow.geometry.curves import Curves
from lowbow.geometry.kernels import distinct_samples
from lowbow.geometry.kinds import LARGEST_DISTANCE, Metric
from lowbow.geometry.metrics import check_comparable, embed, of_chord

Floats = NDArray[np.float64]

BATCH_VALUES = 4 << 20
"""Pairs x samples at a time."""


def warped_distances(
    curves: Curves, other: Curves | None = None, metric: Metric = "fisher", *, window: int | None = None
) -> NDArray[np.float32]:
    """As `pairwise_distances`, but samples are matched by the best alignment that keeps their order.

    Each sample of either curve counts once, by its weight and the distance to its match, so the result is at most the
    plain distance. `window` is how many samples apart a match may be, and 0 gives the plain distance. The time grows
    with the samples times the window. This is no metric: the triangle inequality can fail.
    """
    check_comparable(curves, other, metric)
    if window is not None and (not isinstance(window, Integral) or window < 0):
        raise InputError(f"window is {window!r}. It must be a whole number of samples, 0 or more.")
    second = curves if other is None else other
    matrix = np.full((len(curves), len(second)), LARGEST_DISTANCE[metric], np.float32)
    rows, columns = np.flatnonzero(np.diff(curves.indptr)), np.flatnonzero(np.diff(second.indptr))
    if len(rows) and len(columns):
        theirs = [(x.T.tocsr(), norms) for x, norms in _by_sample(second[columns], metric)]
        weights = [sample.weight for sample in distinct_samples(curves.samples).values()]
        step = max(1, BATCH_VALUES // (len(columns) * len(theirs)))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            reach = len(theirs) if window is None else int(window)
            matrix[np.ix_(some, columns)] = _align(_by_sample(curves[some], metric), theirs, weights, metric, reach)
    if other is None:
        np.fill_diagonal(matrix, 0)
    return matrix


def _by_sample(curves: Curves, metric: Metric) -> list[tuple[Any, Floats]]:
    """Each sample's vectors, and their half norms."""
    x = embed(curves, metric)
    shape = len(curves), x.dimensions
    return [
        (sparse.csr_array((values.astype(np.float64), x.indices, x.indptr), shape), norms)
        for values, norms in zip(x.values.T, x.half_norms.T, strict=True)
    ]


def _align(
    mine: list[tuple[Any, Floats]], theirs: list[tuple[Any, Floats]], weights: list[float], metric: Metric, window: int
) -> Floats:
    """The dynamic program, for all pairs at once. A step in both curves uses a sample of each."""
    samples = len(mine)
    above: dict[int, Any] = {-1: 0.0}  # by the other curve's sample: the least cost up to the sample before
    for i, (x, x_norms) in enumerate(mine):
        here: dict[int, Any] = {}
        for j in range(max(0, i - window), min(samples, i + window + 1)):
            y, y_norms = theirs[j]
            cost = of_chord(np.maximum(0, x_norms[:, None] + y_norms - (x @ y).toarray()), metric)
            ours = weights[i] * cost + np.minimum(above.get(j, np.inf), above.get(j - 1, np.inf) + weights[j] * cost)
            here[j] = np.minimum(ours, here.get(j - 1, np.inf) + weights[j] * cost)
        above = here
    return np.asarray(above[samples - 1] / 2)
