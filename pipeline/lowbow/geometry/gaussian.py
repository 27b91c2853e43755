"""The Gaussian kernel's integral over each token, times two. Positions z are in sigmas from the kernel's centre.

In a long document a token is a small `step` in z. Its integral is then the density at its midpoint times a short
series, and each density follows from the one before by a product. That is several times as quick as `erf`.
"""

from collections.abc import Iterator
from math import erf, exp, pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled, inlined
from lowbow.ragged import offsets_of

TAIL = 8.4
"""Further out `erf` is one in float64, so a token weighs nothing."""

STEEPEST = 0.5
"""While step * (|z| + 3) is below this, the series is within a relative 1e-10."""

WIDEST = 1e9
"""A wider kernel is as flat as this one."""

RUN = 64
"""The products' rounding grows with the square of their number, so they start afresh after so many tokens."""


def gaussian_weights(mu: float, sigma: float, lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """For a document of each length, one after another."""
    mu, sigma, weights = float(mu), float(min(sigma, WIDEST)), np.zeros(lengths.sum())
    _fill(mu, sigma, lengths, *_reach(mu, sigma, lengths), offsets_of(lengths), weights)
    return weights


def gaussian_stretches(mu: float, sigma: float, length: int, size: int) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """The same for one document, in whole runs of about `size` tokens, without the tails."""
    mu, sigma, lengths, size = float(mu), float(min(sigma, WIDEST)), np.array([length]), -(-size // RUN) * RUN
    [low], [high] = _reach(mu, sigma, lengths)
    for start in range(low, high, size):
        starts, weights = np.array([start]), np.zeros(min(size, high - start))
        _fill(mu, sigma, lengths, starts, starts + len(weights), -starts, weights)
        yield start, weights


def _reach(mu: float, sigma: float, lengths: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where the tokens that weigh something start and stop."""
    starts, stops = (mu - TAIL * sigma) * lengths - 1, (mu + TAIL * sigma) * lengths + 2
    return np.maximum(0, starts).astype(np.int64), np.minimum(lengths, stops).astype(np.int64)


@compiled
def _fill(
    mu: float,
    sigma: float,
    lengths: NDArray[np.int64],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    firsts: NDArray[np.int64],
    weights: NDArray[np.float64],
) -> None:
    """Token i of a document goes to `weights[first + i]`."""
    furthest = min(TAIL, max(mu, 1 - mu) / sigma)
    for document in range(len(lengths)):
        length, start, stop, first = lengths[document], starts[document], stops[document], firsts[document]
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
