"""Bounds on a distance from float32 dot products, for a whole panel at once.

No value is negative, so a float32 dot product over n shared words is within (n + 2) roundings of the truth,
relatively. That bounds h = |x - y|^2 / 2 at each sample from both sides, and every metric rises with h. Near
h = 0 the bounds lie far apart, which is how close pairs come to be measured again in float64.
"""

from functools import cache
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import inlined
from lowbow.geometry.metrics import COSINE, EUCLIDEAN, FISHER, Points

ROUNDING = 2.0**-24
DROPPED = 1e-14
"""More than the values that the panel counts as zero can add to a dot product."""


class Side(NamedTuple):
    """What one side of the bounds needs to know of each document. Rows are padded to the widest panel."""

    half_norms: NDArray[np.float32]  # [sample, document], moved outwards
    errors: NDArray[np.float32]  # [document]: the most that a dot product is off, relatively


class Formula(NamedTuple):
    """A bound is the sum over samples of weight * polynomial(h) * (sqrt(h) if `root` else h)."""

    coefficients: tuple[np.float32, ...]
    weights: NDArray[np.float32]
    root: bool
    direction: np.float32  # -1 for the lower bound, 1 for the upper


class Bound(NamedTuple):
    formula: Formula
    held: Side
    streamed: Side


def make_bounds(held: Points, streamed: Points, degree: int) -> tuple[Bound, Bound]:
    """The lower and the upper bound. A polynomial of higher `degree` makes Fisher's tighter and slower."""
    if held.metric == FISHER:
        coefficients, slack = _arcsine(degree)
    else:
        coefficients, slack = np.zeros(degree + 1), 0.0
        coefficients[0] = sqrt(2) if held.metric == EUCLIDEAN else 1.0
    slack += (len(held.weights) + 10) * ROUNDING  # the arithmetic of `bound`, and rounding the exact distance

    def make(direction: int) -> Bound:
        weights = (held.weights * (1 + direction * slack)).astype(np.float32)
        formula = Formula(tuple(coefficients.astype(np.float32)), weights, held.metric != COSINE, np.float32(direction))
        return Bound(formula, _side(held, direction), _side(streamed, direction))

    return make(-1), make(1)


def _side(points: Points, direction: int) -> Side:
    documents, samples = points.half_norms.shape
    side = Side(np.zeros((samples, documents + 64), np.float32), np.zeros(documents + 64, np.float32))
    side.half_norms[:, :documents] = points.half_norms.T * (1 + direction * 4 * ROUNDING) + direction * DROPPED
    side.errors[:documents] = np.expm1((np.diff(points.indptr) + 5) * ROUNDING)
    return side


@cache
def _arcsine(degree: int) -> tuple[NDArray[np.float64], float]:
    """A polynomial close to 2 asin(sqrt(h / 2)) / sqrt(h) on [0, 1], and its largest relative error."""

    def ratio(h: NDArray[np.float64]) -> Any:
        return 2 * np.arcsin(np.sqrt(h / 2)) / np.sqrt(h)

    fitted = Chebyshev.interpolate(ratio, degree, domain=[0, 1]).convert(kind=Polynomial)
    grid = np.linspace(1e-12, 1, 1001)
    return fitted.coef.astype(np.float64), 1.01 * float(np.abs(ratio(grid) / fitted(grid) - 1).max())


@inlined
def bound(which: Bound, dots: NDArray[np.float32], first: int, row: int, like: Any) -> Any:
    """One bound on the distances from the streamed `row` to the panel of held documents from `first` on."""
    formula, held, streamed = which
    errors = v.minimum(v.load(held.errors, first, like), streamed.errors[row])
    factor = v.multiply_add(errors, formula.direction, -1.0)
    total = like
    for sample in range(len(formula.weights)):
        norms = v.load(held.half_norms, sample * len(held.errors) + first, like) + streamed.half_norms[sample, row]
        h = v.maximum(v.multiply_add(v.load(dots, sample * v.size(like), like), factor, norms), 0.0)
        distance = v.polynomial(formula.coefficients, h) * (v.square_root(h) if formula.root else h)
        total = v.multiply_add(distance, formula.weights[sample], total)
    return total
