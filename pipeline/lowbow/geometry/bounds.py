"""Bounds on a distance from the kernel's dot products, for a whole panel at once.

No value is negative, so a dot product over n shared words is close to the truth: in floats within n + 2 roundings,
relatively; in fixed point at most n units below it, and 2 sqrt(n) above. That bounds h = |x - y|^2 / 2 at each sample
from both sides, and every metric rises with h. Near h = 0 the bounds lie far apart, which is how close pairs come to
be measured again in float64.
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
from lowbow.geometry.panel import ONE, Number, Numbers

ROUNDING = 2.0**-24
DROPPED = 1e-14
"""More than the floats that the panel counts as zero can add to a dot product."""


class Errors(NamedTuple):
    """For each document, padded: its true dot product with another is within `dot * factor + slip`.

    Of two documents' numbers the smaller holds, as they share no more words than the shorter has.
    """

    factors: NDArray[np.float32]  # negative for a bound from below, so that smaller still means tighter
    slips: NDArray[np.float32]


class Side(NamedTuple):
    half_norms: NDArray[np.float32]  # [sample, padded document], moved outwards
    errors: Errors


class Bound(NamedTuple):
    """The sum over samples of weight * polynomial(h) * (sqrt(h) if `root` else h)."""

    coefficients: tuple[np.float32, ...]
    weights: NDArray[np.float32]
    root: bool
    direction: np.float32  # -1 for the lower bound, 1 for the upper
    held: Side
    streamed: Side


def padded(values: NDArray[Any], fill: float = 0.0) -> NDArray[np.float32]:
    """As float32, with room along the last axis to load a whole panel from any document."""
    result = np.full((*values.shape[:-1], values.shape[-1] + v.WIDEST_PANEL), fill, np.float32)
    result[..., : values.shape[-1]] = values
    return result


def dot_errors(points: Points, number: Number, sign: int) -> Errors:
    """For dot products bounded from above (`sign` 1) or from below (-1)."""
    words = np.diff(points.indptr)
    if number is not np.uint16:
        roundings = words if number is np.float32 else 1 + words * 2.0**-29  # a float64 sum is read as a float32
        return Errors(padded(sign + np.expm1((roundings + 6) * ROUNDING)), padded(np.full(len(words), DROPPED)))
    units = words if sign > 0 else 2 * np.sqrt(words) + words / ONE
    return Errors(padded(np.full(len(words), sign * 65536 / ONE**2)), padded((units + 1) * 65536 / ONE**2))


def make_bounds(held: Points, streamed: Points, number: Number, degree: int, compensated: bool) -> tuple[Bound, Bound]:
    """The lower and the upper bound, for `bound` or else for `compensated_bound`.

    A polynomial of higher `degree` makes Fisher's tighter and slower.
    """
    if held.metric == FISHER:
        coefficients, slack = arcsine(degree)
    else:
        coefficients, slack = np.zeros(degree + 1), 0.0
        coefficients[0] = sqrt(2) if held.metric == EUCLIDEAN else 1.0
    slack += (3 if compensated else len(held.weights)) * ROUNDING  # the sum over the samples
    slack += 18 * ROUNDING  # each of its terms, the lengths, and the exact distance

    def make(direction: int) -> Bound:
        weights = (held.weights * (1 + direction * slack)).astype(np.float32)
        mine, theirs = (
            Side(padded(x.half_norms.T * (1 + direction * 5 * ROUNDING)), dot_errors(x, number, -direction))
            for x in (held, streamed)
        )
        root = held.metric != COSINE
        return Bound(tuple(coefficients.astype(np.float32)), weights, root, np.float32(direction), mine, theirs)

    return make(-1), make(1)


@cache
def arcsine(degree: int) -> tuple[NDArray[np.float64], float]:
    """A polynomial close to 2 asin(sqrt(h / 2)) / sqrt(h) on [0, 1], and its largest relative error."""

    def ratio(h: NDArray[np.float64]) -> Any:
        return 2 * np.arcsin(np.sqrt(h / 2)) / np.sqrt(h)

    fitted = Chebyshev.interpolate(ratio, degree, domain=[0, 1]).convert(kind=Polynomial)
    grid = np.linspace(1e-12, 1, 1001)
    return fitted.coef.astype(np.float64), 1.01 * float(np.abs(ratio(grid) / fitted(grid) - 1).max())


@inlined
def pair_errors(held: Errors, streamed: Errors, first: int, row: int, like: Any) -> tuple[Any, Any]:
    """The factors and slips between the streamed `row` and the held documents from `first` on."""
    factors = v.minimum(v.load(held.factors, first, like), streamed.factors[row])
    return factors, v.minimum(v.load(held.slips, first, like), streamed.slips[row])


@inlined
def _at_sample(which: Bound, dots: Numbers, lane: int, first: int, row: int, sample: int, like: Any) -> Any:
    coefficients, _, root, direction, held, streamed = which
    factors, slips = pair_errors(held.errors, streamed.errors, first, row, like)
    mine = v.load(held.half_norms, sample * held.half_norms.shape[1] + first, like)
    norms = mine + streamed.half_norms[sample, row] + slips * direction
    h = v.maximum(v.multiply_add(v.load(dots, sample * dots.shape[1] + lane, like), factors * direction, norms), 0.0)
    return v.polynomial(coefficients, h) * (v.square_root(h) if root else h)


@inlined
def bound(which: Bound, dots: Numbers, lane: int, first: int, row: int, like: Any) -> Any:
    """One bound on the distances from the streamed `row` to the held documents from `first`, which is in `lane`, on."""
    total = like
    for sample in range(len(which.weights)):
        total = v.multiply_add(_at_sample(which, dots, lane, first, row, sample, like), which.weights[sample], total)
    return total


@inlined
def compensated_bound(which: Bound, dots: Numbers, first: int, row: int, like: Any) -> Any:
    """The same from the first lane on, by Kahan's sum, whose error does not grow with the number of samples."""
    total = lost = like
    for sample in range(len(which.weights)):
        term = v.multiply_add(_at_sample(which, dots, 0, first, row, sample, like), which.weights[sample], lost)
        before, total = total, total + term
        lost = term - (total - before)
    return total
