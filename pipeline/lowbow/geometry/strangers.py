"""Documents that share no word. They tie at the largest distance, where no bound could tell them apart.

The screen passes over them, and the end of a short list is then filled in corpus order. The other routes cannot, as
their dot products may round to zero. There a document measures every stranger until it has met k others.
"""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.kinds import LARGEST_DISTANCE, METRICS
from lowbow.geometry.metrics import Points
from lowbow.geometry.ranking import NOBODY, Keys, best, distances_of, keys_of, places_of


def loners(points: Points, limits: NDArray[np.float32], others: Points, k: int) -> NDArray[np.int64]:
    """The rows that would take a stranger, and share words with so few of the `others` that the screen suits them.

    With s of n others to find, the screen measures at most s pairs, and any other route about k n / s strangers.
    """
    lacking = limits >= np.float32(LARGEST_DISTANCE[METRICS[points.metric]])
    if not lacking.any():
        return np.flatnonzero(lacking)
    holders = np.bincount(others.indices, minlength=points.dimensions) - (points is others)
    met = np.add.reduceat(holders[points.indices], points.indptr[:-1])  # at least s
    return np.flatnonzero(lacking & (met < np.sqrt(k * len(others.half_norms))))


def fill_with_strangers(
    keys: Keys, limits: NDArray[np.float32], metric: int, places: NDArray[np.int64], own: NDArray[np.int64] | None
) -> None:
    """Complete sorted lists that lack the documents with which they share no word.

    `places` are those of all candidates. `own` gives each list's own place, if it is among them.
    """
    k, largest = keys.shape[1], np.float32(LARGEST_DISTANCE[METRICS[metric]])
    if not k:
        return
    rows = np.flatnonzero((distances_of(keys[:, -1]) >= largest) & (limits >= largest))
    nearer = np.where(distances_of(keys[rows]) < largest, keys[rows], NOBODY)
    earliest = np.sort(places)[: k + 1]
    taken = np.isin(rows[:, None] << 32 | earliest, rows[:, None] << 32 | places_of(nearer).view(np.uint32))
    if own is not None:
        taken |= own[rows, None] == earliest
    keys[rows] = best([nearer, np.where(taken, NOBODY, keys_of(largest, earliest))], k)
