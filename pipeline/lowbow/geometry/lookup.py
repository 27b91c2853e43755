"""The nearest documents to just one. The panel kernel would leave all its lanes but one idle, and needs an index."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.exact import Ruler, make_ruler, mark, measure
from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Points
from lowbow.geometry.ranking import Keys, best, keys_of

MOST = 100
"""Neighbours. Their distances are kept in order by insertion."""


def nearest_to(query: Points, among: Points, places: NDArray[np.int64], k: int) -> Keys:
    distances, nearest = np.empty(len(places), np.float32), np.full(k, np.inf, np.float32)
    _measure_all(make_ruler(query), query, among, nearest, distances)
    near = np.flatnonzero(distances <= nearest[-1])
    return best([keys_of(distances[near], places[near])[None]], k)


@compiled
def _measure_all(
    ruler: Ruler, query: Points, among: Points, nearest: NDArray[np.float32], distances: NDArray[np.float32]
) -> None:
    mark(ruler, query, 0, True)
    for row in range(len(distances)):
        rank = len(nearest) - 1
        distance = distances[row] = measure(ruler, query, 0, among, row)
        if distance < nearest[rank]:
            while rank and distance < nearest[rank - 1]:
                nearest[rank] = nearest[rank - 1]
                rank -= 1
            nearest[rank] = distance
