"""A lower bound on the distance of two curves from one dot product, in place of one for each sample.

Let each sample's vector x have length one, so that its distance is g(s) = g(0) - G(s), with s the dot product. G is
convex, so its *slope* q(s) = G(s) / s rises. A curve's *summary* u is the root mean square of its samples, word by
word, and its *peak* is the largest (sum of x^8 / u^6)^(1/8) of any sample. With B the dot product of two summaries:

    the mean of s is at most B                              by Cauchy-Schwarz, word by word
    each s is at most m = min(1, B^(3/4) * both peaks)      by Hölder
    so the mean of G(s) is at most B q(m)

With n samples of equal weight, m is also at most n B, and it is worst if one sample has all of m. That leaves a mean of
R = B - m / n to the others, so the mean of G(s) is at most q(m) m / n + R q(min(m, n R)).

With idf weights B is small for nearly all pairs, and the bound leaves a few candidates for each true neighbour.
Without them it can leave most pairs, so a search tries it on a sample first.

The screen keeps B above zero for documents that share a word, so it passes over all others (`strangers.py`).
"""

from math import inf, pi, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import DROPPED, ROUNDING, Errors, dot_errors, padded, pair_errors
from lowbow.geometry.jit import called, compiled, inlined
from lowbow.geometry.kinds import LARGEST_DISTANCE, METRICS
from lowbow.geometry.metrics import COSINE, FISHER, HELLINGER, Doubles, Points
from lowbow.geometry.panel import NEGLIGIBLE, ONE, Number, Numbers

MARGIN = 1 / 255
"""In fixed point a summary's value u is raised to hypot(u, MARGIN). By Cauchy-Schwarz that adds at least MARGIN^2 to
each product, which is more than the unit that it may lose. So only the words that two documents share loosen the bound.
"""

SLIP = 4 / ONE
"""What a raised dot product may still lack: a unit for each document's value that is cut off at one, and rounding."""

TANGENT = 0.25 * 0.2**0.75, 0.75 * 0.2**-0.25
"""The line that touches B^(3/4) from above at 0.2, where lists commonly end. It is quicker than two roots."""

OUTWARDS = 1 + 32 * ROUNDING
"""On all that m is made of. Near one, q is too steep to be raised afterwards."""


class Slope(NamedTuple):
    """q(s) is at most scale / (shift + sqrt(polynomial(s)))."""

    scale: np.float32
    shift: np.float32
    coefficients: tuple[np.float32, ...]


_SLOPES: dict[int, list[float]] = {
    FISHER: [pi / (pi - 2), 2 / (pi - 2), 1, 0, -1],  # within 1.2% of asin(s) / s, and exact at 0 and 1
    HELLINGER: [1, 1, 1, -1, 0],
    COSINE: [1, 0, 1, 0, 0],
}


class Summary(NamedTuple):
    points: Points  # of one sample
    errors: Errors  # of its dot products, bounded from above
    peaks: NDArray[np.float32]  # [padded document]
    samples: float  # n; infinite if their weights differ


class Side(NamedTuple):
    errors: Errors
    peaks: NDArray[np.float32]
    gates: Numbers  # [padded document]: with a smaller dot product, no other document is within its limit


class Screen(NamedTuple):
    largest: np.float32
    slope: Slope
    samples: np.float32
    share: np.float32  # 1 / n
    peak: np.float32  # the highest of all
    lowest: float  # of all gates
    held: Side
    streamed: Side


def summarize(points: Points, number: Number) -> Summary:
    documents, weights = len(points.half_norms), points.weights
    values, powers = np.empty((len(points.indices), 1), np.float32), np.zeros(documents)
    margin = np.float32(MARGIN if number is np.uint16 else 0)
    _summarize(points, np.pad(weights, (0, v.DOUBLES)), margin, values.ravel(), np.empty(v.DOUBLES), powers)
    summary = points._replace(values=values, half_norms=np.full((documents, 1), 0.5), weights=np.ones(1))
    errors = dot_errors(summary, number, 1)
    if number is np.uint16:
        errors.slips[:documents] = SLIP
    samples = len(weights) if weights.min() == weights.max() else inf
    return Summary(summary, errors, padded(powers ** (1 / 8) * OUTWARDS), samples)


@compiled
def _summarize(
    points: Points, weights: Doubles, margin: np.float32, values: NDArray[np.float32], sums: Doubles, powers: Doubles
) -> None:
    """Fill in the `values` of the summaries, and the eighth `powers` of the peaks. The values hold u^2 meanwhile."""
    samples, zeros = len(points.weights), v.doubles(weights)
    for row in range(len(powers)):
        start, stop = points.indptr[row], points.indptr[row + 1]
        for entry in range(start, stop):
            squares = zeros
            for first in range(0, samples, v.size(zeros)):
                x = v.load(points.values, entry * samples + first, zeros)
                squares = v.multiply_add(x * x, v.load(weights, first, zeros), squares)
            values[np.uint64(entry)] = v.add_up(squares) + NEGLIGIBLE**2
        for first in range(0, samples, v.size(zeros)):
            total = zeros
            for entry in range(start, stop):
                x = v.load(points.values, entry * samples + first, zeros)
                ratio = x * x * (np.float32(1) / values[np.uint64(entry)])
                total = v.multiply_add(x * x * ratio, ratio * ratio, total)
            v.store(sums, 0, total)
            for sample in range(min(v.size(zeros), samples - first)):
                powers[row] = max(powers[row], sums[sample])
    for entry in range(len(values)):
        values[entry] = np.sqrt(values[entry] + margin * margin)


def make_screen(held: Summary, streamed: Summary, number: Number) -> Screen:
    """Documents that share no word get through no gate."""
    largest = np.float32(LARGEST_DISTANCE[METRICS[held.points.metric]] * (1 - 48 * ROUNDING))
    scale, shift, *coefficients = np.array(_SLOPES[held.points.metric], np.float32)
    slope, samples = Slope(scale, shift, tuple(coefficients)), np.float32(held.samples * OUTWARDS)
    shut = np.array(ONE, number)
    mine, theirs = (Side(x.errors, x.peaks, np.full(len(x.peaks), shut)) for x in (held, streamed))
    peak, lowest = max(held.peaks.max(), streamed.peaks.max()), 1.0 if number is np.uint16 else NEGLIGIBLE**2
    sides = mine, mine if held is streamed else theirs
    return Screen(largest, slope, samples, np.float32(1 / held.samples), peak, lowest, *sides)


def make_gates(held: Points, streamed: Points, number: Number) -> Screen:
    """For points of one sample, which are their own summaries. They are not raised, so a gate may have to pass zero."""

    def summary(points: Points) -> Summary:
        return Summary(points, dot_errors(points, number, 1), padded(np.full(len(points.half_norms), OUTWARDS)), 1)

    mine = summary(held)
    return make_screen(mine, mine if held is streamed else summary(streamed), number)._replace(lowest=0.0)


@called
def set_gate(screen: Screen, side: Side, document: Any, limit: Any) -> None:
    """Solve B q(m) = gap for B, as if the other document had the highest peak.

    q(m) rises with B, so the root lies below `most` = gap / q(0), and so above gap / q(the m of `most`).
    """
    scale, shift, (_, linear, square) = screen.slope
    gap = screen.largest * (1 - 8 * ROUNDING) - limit
    most = max(gap * (shift + 1) / scale, DROPPED)
    most = min(1.0, most * screen.samples, (TANGENT[0] + TANGENT[1] * most) * side.peaks[document] * screen.peak)
    slope = scale / (shift + sqrt(1 + most * (linear + most * square)))
    gate = (gap / slope - side.errors.slips[document]) / side.errors.factors[document] * (1 - 8 * ROUNDING)
    side.gates[document] = min(max(gate, screen.lowest), ONE)


@inlined
def passes(screen: Screen, dots: Numbers, first: int, row: int, like: Any) -> Any:
    """A mask of the pairs that get through either document's gate. It costs far less than the bound."""
    gates = v.minimum(v.load(screen.held.gates, first, like), screen.streamed.gates[np.uint64(row)])
    return v.at_most(gates, v.load(dots, 0, like))


@inlined
def screened(screen: Screen, dots: Numbers, lane: int, first: int, row: int, like: Any) -> Any:
    """The bound from the streamed `row` to the held documents from `first`, which is in `lane`, on."""
    factors, slips = pair_errors(screen.held.errors, screen.streamed.errors, first, row, like)
    mean = v.multiply_add(v.load(dots, lane, like), factors, slips)
    peaks = v.load(screen.held.peaks, first, like) * screen.streamed.peaks[row]
    most = v.minimum(v.minimum(mean * screen.samples, 1.0), v.multiply_add(mean, TANGENT[1], TANGENT[0]) * peaks)
    rest = mean - most * screen.share
    others = _times_slope(screen.slope, rest, v.minimum(rest * screen.samples, most))
    return screen.largest - _times_slope(screen.slope, most * screen.share, most) - others


@inlined
def _times_slope(slope: Slope, factor: Any, s: Any) -> Any:
    return factor * slope.scale / (slope.shift + v.square_root(v.polynomial(slope.coefficients, s)))
