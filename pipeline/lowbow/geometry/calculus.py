"""How curves move and bend.

A sampled curve is taken as a polygon of Fisher geodesics. Its figures approach those of the smooth curve once samples
lie closer than about a quarter of sigma. A document without a curve gets NaN.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.errors import InputError, choices
from lowbow.geometry.curves import Curves, positions_of
from lowbow.geometry.kernels import Kernel, Sample, token_weights

__all__ = ["curvature", "kernel_complexity", "length", "speed", "tangents", "total_curvature"]

Floats = NDArray[np.float64]

_STILL = 1e-4
"""A shorter side has no direction to speak of, as curves are float32."""


class _Polygons(NamedTuple):
    sides: Floats  # [document, sample - 1]: their lengths
    turns: Floats  # [document, sample - 2]: the angle at each inner corner


def _polygons(curves: Curves) -> _Polygons:
    counts, c = np.diff(curves.indptr), curves.smoothing
    owners = np.repeat(np.arange(len(curves)), counts)
    # The words that a document lacks never move, so they stand together as one more coordinate, at the very end.
    owners, rest = np.append(owners, np.arange(len(curves))), (curves.n_words - counts) * c

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(owners, values, len(curves)), np.float64)

    def point(sample: int) -> Floats:
        p = np.append(curves.values[:, sample].astype(np.float64) + c, np.where(counts, rest, 1))
        return np.asarray(np.sqrt(p / total(p)[owners]))

    samples = len(curves.samples)
    sides, turns = np.zeros((len(curves), samples - 1)), np.zeros((len(curves), max(0, samples - 2)))
    x, heading = point(0), np.zeros(len(owners))  # the last direction, carried along where the curve stands still
    for side in range(samples - 1):
        y = point(side + 1)
        squares = total((y - x) ** 2)
        sides[:, side] = 2 * np.arcsin(np.sqrt(squares) / 2)
        moves = sides[:, side] > _STILL
        scale = np.divide(1, np.sin(sides[:, side]), out=np.zeros(len(curves)), where=moves)[owners]
        leaving = (y - x + squares[owners] / 2 * x) * scale
        if side:
            angle = 2 * np.arcsin(np.minimum(1, np.sqrt(total((leaving - heading) ** 2)) / 2))
            turns[:, side - 1] = np.where(moves & (total(heading**2) > 0), angle, 0)
        x, heading = y, np.where(moves[owners], (y - x - squares[owners] / 2 * y) * scale, heading)
    sides[counts == 0] = turns[counts == 0] = np.nan
    return _Polygons(sides, turns)


def tangents(curves: Curves) -> Floats:
    """The derivative by position, dense like `curves.toarray()`: [document, sample, word]."""
    positions = positions_of(curves, 2)
    field = np.asarray(np.gradient(curves.toarray(), positions, axis=1, edge_order=2 if len(positions) > 2 else 1))
    field[np.diff(curves.indptr) == 0] = np.nan
    return field


def speed(curves: Curves) -> Floats:
    """Fisher distance over position, between each sample and the next: [document, sample - 1]."""
    steps = np.diff(positions_of(curves, 2))
    return _polygons(curves).sides / steps


def length(curves: Curves) -> Floats:
    """From the first sample to the last."""
    positions_of(curves, 2)
    return np.asarray(_polygons(curves).sides.sum(axis=1))


def curvature(curves: Curves) -> Floats:
    """The turn away from a geodesic, over the length, at each inner sample: [document, sample - 2]."""
    positions_of(curves, 3)
    sides, turns = _polygons(curves)
    return np.asarray(turns / np.maximum(_STILL, (sides[:, 1:] + sides[:, :-1]) / 2))


def total_curvature(curves: Curves) -> Floats:
    """The curvature's integral along the curve, in radians: a document's sequential complexity."""
    positions_of(curves, 3)
    return np.asarray(_polygons(curves).turns.sum(axis=1))


def kernel_complexity(sigma: float, n_words: int, kernel: Kernel = "gaussian") -> float:
    """sqrt(n_words) times the integral over t of the kernel's Lipschitz constant in mu (Definition 8).

    No unweighted curve is faster than this in the Euclidean norm (Theorem 3). It is found on a grid, to within 1%.
    """
    if kernel not in ("gaussian", "beta"):
        raise InputError(f'There is no kernel "{kernel}". {choices(kernel, ["gaussian", "beta"])}')
    if not sigma >= 0.005 or n_words < 1:
        raise InputError("The kernel's complexity needs a sigma of at least 0.005, and at least one word.")
    cells, nudge = np.array([round(max(500, 20 / sigma))]), 1e-6

    def masses(mu: float) -> Floats:
        weights = token_weights(Sample(kernel, mu, sigma, 1), cells)
        return np.asarray(weights / weights.sum())

    steepest = np.zeros(cells)
    for mu in np.linspace(0, 1 - nudge, round(max(200, 10 / sigma))):
        np.maximum(steepest, np.abs(masses(mu + nudge) - masses(mu)) / nudge, out=steepest)
    return float(np.sqrt(n_words) * steepest.sum())
