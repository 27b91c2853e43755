"""The SVM on the `features` of curves, with the cost of scikit-learn's LinearSVC, by coordinate descent on its dual.

The weights are a sum of the rows, and a *sweep* gives each row in turn its best amount in that sum. Each class has a
lane of a vector, so they share the reading of a row, and a word's samples share the lookup of its weights. No class
depends on the others in its vector.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.curves import Curves
from lowbow.geometry.jit import compiled, inlined
from lowbow.geometry.kinds import Metric
from lowbow.geometry.metrics import Points, embed
from lowbow.geometry.panel import aligned_zeros
from lowbow.threads import threaded_map

Floats = NDArray[np.float64]

LANES = v.REGISTER // 32

AHEAD = np.uint64(12)
"""Entries, for fetching their weights."""

TOLERANCE = 0.005
"""By how much a row's margin may differ from the one that its amount calls for."""

MOST_SWEEPS = 1000
"""The sweeps grow in proportion to C. Rows that are alike but for their labels take some 260 at C = 10."""


class _Machines(NamedTuple):
    """The last axis of each array is the lane."""

    weights: NDArray[np.float32]  # [feature]
    intercepts: Floats
    amounts: Floats  # [row], none negative
    signs: Floats  # [row]; zero while a row sleeps
    slopes: Floats  # [row]: of the dual, by its amount, when the sweep came to it
    room: NDArray[np.float32]


def fit_hinge(
    curves: Curves, metric: Metric, members: NDArray[np.bool_], strength: float, threads: int
) -> tuple[NDArray[np.float32], Floats]:
    """The coefficients of the features, and the intercept, for each column of `members`."""
    x, classes = embed(curves, metric), members.shape[1]
    x.values[:] *= np.sqrt(x.weights, dtype=np.float32)
    coefficients, intercepts = np.empty((x.dimensions * len(x.weights), classes), np.float32), np.empty(classes)

    def fit_some(first: int) -> None:
        some, count = slice(first, first + LANES), min(LANES, classes - first)
        machines = _fit(x, np.pad(np.where(members[:, some], 1.0, -1.0), [(0, 0), (0, LANES - count)]), 0.5 / strength)
        coefficients[:, some], intercepts[some] = machines.weights[:, :count], machines.intercepts[:count]

    threaded_map(fit_some, range(0, classes, LANES), threads)
    return coefficients, intercepts


def _fit(x: Points, signs: Floats, ridge: float) -> _Machines:
    """A row that lies well beyond its margin sleeps until the others are settled."""
    signs = np.ascontiguousarray(signs)
    weights, room = aligned_zeros(np.float32, x.dimensions * len(x.weights), LANES), aligned_zeros(np.float32, LANES)
    m = _Machines(weights, np.zeros(LANES), np.zeros_like(signs), signs.copy(), np.zeros_like(signs), room)
    curvatures, rng = 2 * (x.half_norms * x.weights).sum(axis=1) + 1 + ridge, np.random.default_rng(0)
    for _ in range(MOST_SWEEPS):
        order, awake = rng.permutation(len(signs)), m.signs != 0
        if not awake.any():
            break
        errors = np.zeros(LANES)
        _sweep(x, order[awake.any(axis=1)[order]], curvatures, ridge, m, errors)
        m.signs[(m.amounts == 0) & (m.slopes > errors)] = 0
        for lane in np.flatnonzero((errors < TOLERANCE) & awake.any(axis=0)):
            m.signs[:, lane] = 0 if awake[:, lane].all() else signs[:, lane]
    return m


@compiled
def _sweep(x: Points, rows: NDArray[np.int64], curvatures: Floats, ridge: float, m: _Machines, errors: Floats) -> None:
    for row in rows:
        v.store(m.room, 0, _dots(x, row, m.weights))
        moved = False
        for lane in range(LANES):
            sign, amount = m.signs[row, lane], m.amounts[row, lane]
            slope = sign * (m.room[lane] + m.intercepts[lane]) - 1 + ridge * amount
            step = max(-amount, -slope / curvatures[row]) if sign else 0.0
            m.slopes[row, lane], errors[lane] = slope, max(errors[lane], abs(step) * curvatures[row])
            m.amounts[row, lane] += step
            m.intercepts[lane] += sign * step
            m.room[lane] = sign * step
            moved |= step != 0
        if moved:
            _add_row(x, row, m.room, m.weights)


@inlined
def _dots(x: Points, row: int, weights: NDArray[np.float32]) -> Any:
    samples, zeros = x.values.shape[1], v.floats(weights)
    total = zeros
    for entry in range(np.uint64(x.indptr[row]), np.uint64(x.indptr[row + 1])):
        first, part = x.indices[entry] * samples, zeros
        soon = x.indices[min(entry + AHEAD, np.uint64(len(x.indices) - 1))] * samples
        for sample in range(samples):
            v.prefetch(weights, (soon + sample) * LANES)
            part = v.multiply_add(x.values[entry, sample], v.load(weights, (first + sample) * LANES, zeros), part)
        total = total + part
    return total


@inlined
def _add_row(x: Points, row: int, steps: NDArray[np.float32], weights: NDArray[np.float32]) -> None:
    samples, step = x.values.shape[1], v.load(steps, 0, v.floats(steps))
    for entry in range(np.uint64(x.indptr[row]), np.uint64(x.indptr[row + 1])):
        for sample in range(samples):
            offset = (x.indices[entry] * samples + sample) * LANES
            v.store(weights, offset, v.multiply_add(x.values[entry, sample], step, v.load(weights, offset, step)))
