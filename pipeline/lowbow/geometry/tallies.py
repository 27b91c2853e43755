"""What one text's own tokens say of its words and its sentences.

Sentence i is `tokens[offsets[i]:offsets[i + 1]]`. A text is so short that a call of NumPy would cost more than a loop.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Doubles

Numbers = NDArray[np.int64]


class Tally(NamedTuple):
    tokens: Numbers  # with the words numbered as they first come
    sentences: Numbers  # [word]: how many have it
    spreads: Doubles  # [word]: each of its tokens adds its distance from the last, in stretches, up to one


def tally(offsets: Numbers, tokens: NDArray[np.int32], stretches: int, lasts: Numbers) -> Tally:
    """Of the sentences between some offsets. `lasts` is room: -1 for every word, before and after."""
    count = offsets[-1] - offsets[0]
    room = min(count, len(lasts))
    found = Tally(np.empty(count, np.int64), np.zeros(room, np.int64), np.zeros(room))
    words = _tally(offsets - offsets[0], np.array(tokens[offsets[0] : offsets[-1]]), stretches, lasts, *found)
    return Tally(found.tokens, found.sentences[:words], found.spreads[:words])


@compiled
def _tally(
    offsets: Numbers,
    tokens: NDArray[np.int32],
    stretches: int,
    lasts: Numbers,
    own: Numbers,
    sentences: Numbers,
    spreads: Doubles,
) -> int:
    words = 0
    for sentence in range(len(offsets) - 1):
        for token in range(offsets[sentence], offsets[sentence + 1]):
            last, lasts[tokens[token]] = lasts[tokens[token]], token
            own[token] = word = words if last < 0 else own[last]
            words += last < 0
            sentences[word] += last < offsets[sentence]
            spreads[word] += 1.0 if last < 0 else min(1.0, (token - last) * stretches / len(tokens))
    for token in range(len(tokens)):
        lasts[tokens[token]] = -1
    return words


def most_typical(offsets: Numbers, tokens: Numbers, weights: Doubles, bounds: list[int]) -> list[int]:
    """Between each two bounds, the first sentence at the least Fisher distance from all of them together."""
    found = np.empty(len(bounds) - 1, np.int64)
    _most_typical(offsets, tokens, weights, np.array(bounds), np.zeros((2, len(weights)), np.int64), found)
    return [int(x) for x in found]


@compiled
def _most_typical(
    offsets: Numbers, tokens: Numbers, weights: Doubles, bounds: Numbers, counts: Numbers, found: Numbers
) -> None:
    """`counts` has each word's tokens in the segment, and in the sentence."""
    for segment in range(len(found)):
        first, last, highest = bounds[segment], bounds[segment + 1], -1.0
        for token in range(offsets[first], offsets[last]):
            counts[0, tokens[token]] += 1
        for sentence in range(first, last):
            for token in range(offsets[sentence], offsets[sentence + 1]):
                counts[1, tokens[token]] += 1
            overlap = mass = 0.0
            for token in range(offsets[sentence], offsets[sentence + 1]):
                word = tokens[token]
                overlap += weights[word] * sqrt(counts[0, word] * counts[1, word])
                mass += weights[word] * counts[1, word]
                counts[1, word] = 0
            if mass and overlap / sqrt(mass) > highest + 1e-9:
                found[segment], highest = sentence, overlap / sqrt(mass)
        for token in range(offsets[first], offsets[last]):
            counts[0, tokens[token]] = 0
