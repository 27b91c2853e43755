"""A lower bound on the distance of two curves from one dot product, in place of one for each sample.

Let each sample's vector have length one, so that its distance is g(s) = g(0) - G(s), with s the dot product and G
convex. A curve's *summary* is the root mean square of its samples, word by word, and its *peak* is the largest ratio
of a sample to the summary. With B the dot product of two summaries:

    the mean of s is at most B                          by Cauchy-Schwarz, word by word
    each s is at most m = min(1, B * both peaks)
    so the mean of G(s) is at most B * G(m) / m         as G lies below its chord from 0 to m

With idf weights B is small for nearly all pairs, and the bound leaves a few candidates for each true neighbour.
Without them it can leave most pairs, so a search tries it on a sample first.

The screen keeps B above zero for documents that share a word, so it passes over all others (`strangers.py`).
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import ROUNDING, Errors, dot_errors, padded, pair_errors
from lowbow.geometry.jit import called, compiled, inlined
from lowbow.geometry.kinds import LARGEST_DISTANCE, METRICS
from lowbow.geometry.metrics import COSINE, FISHER, HELLINGER, Points
from lowbow.geometry.panel import NEGLIGIBLE, ONE, Number, Numbers

MARGIN = 1 / 255
"""In fixed point a summary's value x is raised to hypot(x, MARGIN). By Cauchy-Schwarz that adds at least MARGIN^2 to
each product, which is more than the unit that it may lose. So only the words that two documents share loosen the bound.
"""

SLIP = 4 / ONE
"""What a raised dot product may still lack: a unit for each of the two values that may be cut off at one, and rounding."""

# The start of the power series of G(m) / m. Its terms are not negative and add up to G(1) = g(0), so the
# rest of it is at most what is missing, times the next power.
_SERIES: dict[int, list[float]] = {
    FISHER: [1, 0, 1 / 6, 0, 3 / 40, 0],
    HELLINGER: [1 / 2, 1 / 8, 1 / 16, 5 / 128, 7 / 256, 21 / 1024],
    COSINE: [1, 0, 0, 0, 0, 0],
}


class Summary(NamedTuple):
    points: Points  # of one sample
    errors: Errors  # of its dot products, bounded from above
    peaks: NDArray[np.float32]  # [padded document]


class Side(NamedTuple):
    errors: Errors
    peaks: NDArray[np.float32]
    gates: Numbers  # [padded document]: with a smaller dot product, no other document is within its limit


class Screen(NamedTuple):
    largest: np.float32
    coefficients: tuple[np.float32, ...]
    peak: np.float32  # the highest of all
    lowest: float  # of all gates
    held: Side
    streamed: Side


def summarize(points: Points, number: Number) -> Summary:
    documents = len(points.half_norms)
    values, peaks = np.empty((len(points.indices), 1), np.float32), np.empty(documents)
    _summarize(points, MARGIN if number is np.uint16 else 0.0, values, peaks)
    summary = points._replace(values=values, half_norms=np.full((documents, 1), 0.5), weights=np.ones(1))
    errors = dot_errors(summary, number, 1)
    if number is np.uint16:
        errors.slips[:documents] = SLIP
    return Summary(summary, errors, padded(peaks * (1 + 4 * ROUNDING)))


@compiled
def _summarize(points: Points, margin: float, values: NDArray[np.float32], peaks: NDArray[np.float64]) -> None:
    for row in range(len(peaks)):
        peak = 1.0
        for entry in range(points.indptr[row], points.indptr[row + 1]):
            mean, largest = 1e-300, 0.0
            for sample in range(len(points.weights)):
                square = np.float64(points.values[np.uint64(entry), np.uint64(sample)]) ** 2
                mean += points.weights[sample] * square
                largest = max(largest, square)
            values[entry, 0] = sqrt(mean + margin * margin)
            peak = max(peak, largest / mean)
        peaks[row] = sqrt(peak)


def make_screen(held: Summary, streamed: Summary, number: Number) -> Screen:
    """Documents that share no word get through no gate."""
    largest, series = LARGEST_DISTANCE[METRICS[held.points.metric]], _SERIES[held.points.metric]
    coefficients = tuple(np.array([*series, largest - sum(series)], np.float32))
    shut = np.array(ONE, number)
    mine, theirs = (Side(x.errors, x.peaks, np.full(len(x.peaks), shut)) for x in (held, streamed))
    peak, lowest = max(held.peaks.max(), streamed.peaks.max()), 1.0 if number is np.uint16 else NEGLIGIBLE**2
    sides = mine, mine if held is streamed else theirs
    return Screen(np.float32(largest * (1 - 48 * ROUNDING)), coefficients, peak, lowest, *sides)


def make_gates(held: Points, streamed: Points, number: Number) -> Screen:
    """For points of one sample, which are their own summaries. They are not raised, so a gate may have to pass zero."""
    mine, theirs = (
        Summary(x, dot_errors(x, number, 1), padded(np.full(len(x.half_norms), 1 + 4 * ROUNDING)))
        for x in (held, streamed)
    )
    return make_screen(mine, mine if held is streamed else theirs, number)._replace(lowest=0.0)


@called
def set_gate(screen: Screen, side: Side, document: Any, limit: Any) -> None:
    """Solve the bound for B, as if the other document had the highest peak.

    With q(B) = G(m) / m, which rises, the root B = gap / q(B) lies below gap / q(0) and so above gap / q(gap / q(0)).
    """
    gap = screen.largest * (1 - 8 * ROUNDING) - limit
    most, slope = min(1.0, gap / screen.coefficients[0] * side.peaks[document] * screen.peak), 0.0
    for power in range(len(screen.coefficients) - 1, -1, -1):
        slope = slope * max(most, 0.0) + float(screen.coefficients[power])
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
    most = v.minimum(mean * v.load(screen.held.peaks, first, like) * screen.streamed.peaks[row], 1.0)
    return screen.largest - mean * v.polynomial(screen.coefficients, most)
