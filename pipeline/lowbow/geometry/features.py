"""Curves as sparse matrices, for the models that work with vectors."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric
from lowbow.geometry.metrics import embed


def histograms_at(curves: Curves, sample: int) -> Any:
    """[document, word], before smoothing."""
    return sparse.csr_array((curves.values[:, sample], curves.indices, curves.indptr), (len(curves), curves.n_words))


def features(curves: Curves, metric: Metric) -> Any:
    """The metric's vectors at all samples, side by side, each scaled by the root of its sample's weight.

    Under the Fisher metric a row has length one, and a dot product is the Bhattacharyya kernel: the mean of cos d.
    """
    x = embed(curves, metric)
    samples = len(x.weights)
    columns = x.indices[:, None] * np.int64(samples) + np.arange(samples)
    matrix = sparse.csr_array(
        ((x.values * np.sqrt(x.weights)).ravel(), columns.ravel(), x.indptr * samples),
        (len(curves), x.dimensions * samples),
    )
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)  # liblinear takes no others
    return matrix


def mean_curve(curves: Curves) -> Curves:
    """The Fréchet mean at each sample, of the histograms before smoothing. It is `simplex.frechet_mean`, but sparse."""
    used = np.zeros(curves.n_words, bool)
    used[curves.indices] = True
    words, numbers = np.flatnonzero(used).astype(np.int32), np.cumsum(used, dtype=np.int32)[curves.indices] - 1
    shape = len(curves), len(words)
    roots = (sparse.csr_array((np.sqrt(x).astype(np.float64), numbers, curves.indptr), shape) for x in curves.values.T)
    values = np.stack([_sphere_mean(points) ** 2 for points in roots], axis=1)
    return replace(curves, indptr=np.array([0, len(words)]), indices=words, values=values.astype(np.float32))


def _sphere_mean(points: Any) -> NDArray[np.float64]:
    """At the mean the log maps cancel, so it lies along the sum of the points, each times its angle over its sine."""
    pulls, mean = np.ones(points.shape[0]), np.zeros(points.shape[1])
    for _ in range(200):
        before, mean = mean, points.T @ pulls
        mean /= np.linalg.norm(mean)
        if np.linalg.norm(mean - before) < 1e-8:
            break
        pulls = 1 / np.sinc(np.arccos(np.minimum(points @ mean, 1)) / np.pi)
    return mean
