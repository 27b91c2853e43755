"""Queries in a block. For just one, the panel kernel would leave all its lanes but one idle, and needs an index."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.blocks import Block
from lowbow.geometry.exact import Ruler, make_ruler, mark, measure
from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Points
from lowbow.geometry.ranking import Keys, best, keys_of
from lowbow.geometry.teams import search_in_team

MOST = 100
"""Neighbours. Their distances are kept in order by insertion."""


def look_up(queries: Block, among: Block, k: int, threads: int) -> Keys:
    """[query, k], in order. A list may go on past its limit."""
    if len(queries.places) > 1 or k > MOST or queries is among:
        return best([search_in_team(queries, among, k, threads)[0]], k)
    distances, nearest = np.empty(len(among.places), np.float32), np.full(k, np.inf, np.float32)
    _measure_all(make_ruler(queries.points), queries.points, among.points, nearest, distances)
    near = np.flatnonzero(distances <= nearest[-1])
    return best([keys_of(distances[near], among.places[near])[None]], k)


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
