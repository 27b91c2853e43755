"""The Gaussian kernel's integral over each token, times two. Positions z are in sigmas from the kernel's centre.

In a long document a token is a small `step` in z. Its integral is then the density at its midpoint times a short
series, and each density follows from the one before by a product. That is several times as quick as `erf`.
"""

from math import erf, exp, pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled, inlined

TAIL = 8.4
"""Further out `erf` is one in float64, so a token weighs nothing."""

STEEPEST = 0.5
"""While step * (|z| + 3) is below this, the series is within a relative 1e-10."""

RUN = 64
"""The products' rounding grows with the square of their number, so they start afresh after so many tokens."""


def gaussian_weights(mu: float, sigma: float, lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """For a document of each length, one after another."""
    weights = np.zeros(lengths.sum())
    _fill(float(mu), float(min(sigma, 1e9)), lengths, weights)
    return weights


@compiled
def _fill(mu: float, sigma: float, lengths: NDArray[np.int64], weights: NDArray[np.float64]) -> None:
    first, furthest = np.int64(0), min(TAIL, max(mu, 1 - mu) / sigma)
    for document in range(len(lengths)):
        length = lengths[document]
        start = int(max(0.0, (mu - TAIL * sigma) * length - 1))
        stop = int(min(length, (mu + TAIL * sigma) * length + 2))
        step = 1 / (length * sigma)
        if step * (furthest + 3) < STEEPEST:
            for token in range(start, stop, RUN):
                z = ((token + 0.5) / length - mu) / sigma
                _from_densities(z, step, weights, first + token, first + min(token + RUN, stop))
        else:
            # erf is centred on zero, so that a wide kernel's small steps keep their digits.
            below = erf((start / length - mu) / sigma / sqrt(2))
            for token in range(start, stop):
                above = erf(((token + 1) / length - mu) / sigma / sqrt(2))
                weights[first + token], below = max(above - below, 0.0), above
        first += length


@inlined
def _from_densities(z: Any, step: Any, weights: NDArray[np.float64], start: Any, stop: Any) -> None:
    """The series is Taylor's, integrated: the Hermite polynomials He(n, z) times (step / 2)^n / (n + 1)!, n even."""
    square = step * step
    second, fourth, sixth = square / 24, square * square / 1920, square * square * square / 322560
    density, ratio, decay = sqrt(2 / pi) * step * exp(-z * z / 2), exp(-z * step - square / 2), exp(-square)
    for token in range(start, stop):
        y = z * z
        series = 1 + second * (y - 1) + fourth * ((y - 6) * y + 3) + sixth * (((y - 15) * y + 45) * y - 15)
        weights[np.uint64(token)] = density * series
        z, density, ratio = z + step, density * ratio, ratio * decay
