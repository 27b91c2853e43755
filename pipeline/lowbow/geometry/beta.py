"""The beta kernel's integral over each token.

Its distribution function costs several times its density. Where the density changes slowly from token to token, which
is nearly everywhere in a long document, a token's integral follows from the density at the seven nearest midpoints.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lowbow.ragged import spans

RULE = np.array([367, -5058, 57249, 862564, 57249, -5058, 367]) / 967680
"""It integrates polynomials of up to the seventh degree exactly."""

STEEPEST = 0.4
"""Below this change of the density's logarithm a token, the rule is within a relative 1e-8."""

MARGIN = 3
"""Added to both powers. However small a power is, its higher derivatives are large near that end of a document."""


def beta_weights(p: float, q: float, lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """For the density proportional to t^p (1 - t)^q, and a document of each length, one after another."""
    sizes = np.repeat(lengths.astype(np.float64), lengths)
    return _weights(p, q, spans(np.zeros_like(lengths), lengths).astype(np.float64) + 0.5, sizes)


def beta_stretches(p: float, q: float, length: int, size: int) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """The same for one document, `size` tokens at a time."""
    for start in range(0, length, size):
        low, high = max(0, start - len(RULE) // 2), min(length, start + size + len(RULE) // 2)
        before = np.arange(low, high, dtype=np.float64) + 0.5
        yield start, _weights(p, q, before, np.full_like(before, length))[start - low :][:size]


def _weights(p: float, q: float, before: NDArray[np.float64], sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of tokens with so much of their document `before` their midpoints."""
    after = sizes - before
    steep = np.flatnonzero((p + MARGIN) / before + (q + MARGIN) / after > STEEPEST)
    if len(steep) == len(sizes):
        return _by_distribution(p, q, before, sizes)
    densities = np.exp(p * np.log(before / sizes) + q * np.log(after / sizes) - special.betaln(1 + p, 1 + q))
    # The rule reaches into the next document only from tokens that are steep.
    weights = np.convolve(densities / sizes, RULE, "same")
    weights[steep] = _by_distribution(p, q, before[steep], sizes[steep])
    return np.asarray(weights)


def _by_distribution(
    p: float, q: float, middles: NDArray[np.float64], sizes: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A token that follows another starts at that one's end."""
    ends = special.betainc(1 + p, 1 + q, (middles + 0.5) / sizes)
    starts, firsts = np.roll(ends, 1), np.diff(middles, prepend=np.inf) != 1
    starts[firsts] = special.betainc(1 + p, 1 + q, (middles[firsts] - 0.5) / sizes[firsts])
    return np.asarray(np.maximum(ends - starts, 0.0))  # rounding can make a far tail step backwards
