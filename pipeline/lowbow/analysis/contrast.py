"""Where two curves differ, and by which words."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric

Floats = NDArray[np.float64]


class Contrast(NamedTuple):
    """The arrays of two dimensions are [word, sample], for the words that either document has."""

    words: NDArray[np.int32]
    first: Floats  # their probabilities, before smoothing
    second: Floats
    distances: Floats  # [sample]
    apart: Floats  # each word's share of the squared chord
    alike: Floats  # its share of the inner product, were there no smoothing


def contrast(pair: Curves, metric: Metric) -> Contrast:
    """Of two documents that both have a curve."""
    from lowbow.geometry.metrics import embed, of_chord

    def dense(indptr: NDArray[np.int64], indices: NDArray[np.int32], values: NDArray[np.float32]) -> Floats:
        both = np.zeros((2, len(words) + 1, values.shape[1]))  # the last is a coordinate that is no word
        both[np.repeat([0, 1], np.diff(indptr)), words.searchsorted(indices)] = values
        return both

    def shares(x: Floats) -> Floats:
        return np.asarray(np.divide(x, x.sum(axis=0), out=np.zeros(x.shape), where=x > 0))

    words, points = np.unique(pair.indices), embed(pair, metric)
    (a, b), (x, y) = dense(pair.indptr, pair.indices, pair.values)[:, :-1], dense(*points[:3])
    products = np.sqrt(a * b) if metric in ("fisher", "hellinger") else a * b
    return Contrast(
        words, a, b, of_chord(((x - y) ** 2).sum(axis=0) / 2, metric), shares((x - y) ** 2)[:-1], shares(products)
    )
