"""The best fit of a token sequence by a curve that is constant in pieces.

Each piece has a multinomial of its own, drawn from a Dirichlet prior. Its cost is the code length of its tokens with
that multinomial integrated out: a token costs -log((its word's count so far + prior) / (tokens so far + all priors)).
"""

from math import log

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled


def best_cuts(
    offsets: NDArray[np.int64], tokens: NDArray[np.int64], prior: NDArray[np.float64], mass: float, penalty: float
) -> list[int]:
    """The units at which the later pieces start, if each piece costs `penalty` more.

    Unit i is `tokens[offsets[i]:offsets[i + 1]]`, and the words are numbered from 0 as in `prior`. `mass` is the
    sum of all priors, of the words that do not occur too.
    """
    counts = np.bincount(tokens, minlength=len(prior))
    firsts, gains, lengths = np.empty_like(counts), np.empty(len(tokens)), np.zeros(len(tokens) + 1)
    _tabulate(counts, prior, float(mass), firsts, gains, lengths)
    least, starts = np.full(len(offsets), np.inf), np.zeros(len(offsets), np.int64)
    _fit(offsets, tokens, firsts, firsts.copy(), gains, lengths, float(penalty), least, starts)
    cuts, unit = [], starts[-1]
    while unit:
        cuts.append(int(unit))
        unit = starts[unit]
    return cuts[::-1]


@compiled
def _tabulate(
    counts: NDArray[np.int64],
    prior: NDArray[np.float64],
    mass: float,
    firsts: NDArray[np.int64],
    gains: NDArray[np.float64],
    lengths: NDArray[np.float64],
) -> None:
    """The logarithms: of the numerators by word and its count so far, and of the denominators summed."""
    place = 0
    for word in range(len(counts)):
        firsts[word] = place
        for count in range(counts[word]):
            gains[place], lengths[place + 1] = log(count + prior[word]), lengths[place] + log(place + mass)
            place += 1


@compiled
def _fit(
    offsets: NDArray[np.int64],
    tokens: NDArray[np.int64],
    firsts: NDArray[np.int64],
    cursors: NDArray[np.int64],
    gains: NDArray[np.float64],
    lengths: NDArray[np.float64],
    penalty: float,
    least: NDArray[np.float64],
    starts: NDArray[np.int64],
) -> None:
    """`least[j]` becomes the lowest cost of the units before j, and `starts[j]` where its last piece starts."""
    least[0] = 0
    for start in range(len(offsets) - 1):
        for word in range(len(firsts)):
            cursors[word] = firsts[word]
        gain = 0.0
        for stop in range(start + 1, len(offsets)):
            for token in range(offsets[stop - 1], offsets[stop]):
                word = tokens[token]
                gain += gains[cursors[word]]
                cursors[word] += 1
            cost = least[start] + penalty + lengths[offsets[stop] - offsets[start]] - gain
            if cost < least[stop] - 1e-9:
                least[stop], starts[stop] = cost, start
