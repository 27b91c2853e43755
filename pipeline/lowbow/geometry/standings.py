"""Lists of the keys of `ranking` that are always in order, and their packed form.

A key joins a short list in a few vector operations and no branch, which is several times quicker than a heap.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import compiled, inlined
from lowbow.geometry.panel import aligned_zeros
from lowbow.geometry.ranking import NOBODY, Keys

Packed = tuple[NDArray[np.int32], Keys]
"""How many keys each list has, and those end to end."""


def make_standings(documents: int, room: int) -> Keys:
    """Empty lists for `insert`. They fill whole vectors, so they may hold more than `room`."""
    keys: Keys = aligned_zeros(np.int64, documents, -(-room // v.KEYS) * v.KEYS)
    keys.fill(NOBODY)
    return keys


@inlined
def insert(standings: Keys, document: Any, key: Any) -> None:
    """Put a key in its place, unless it is there. The last one drops out."""
    width = standings.shape[1]
    start, known, before = np.int64(document) * width, False, np.int64(0)
    for slot in range(0, width, v.KEYS):
        known |= v.has_key(standings, start + slot, key)
    key = NOBODY if known else key
    for slot in range(0, width, v.KEYS):
        before = v.shift_in(standings, start + slot, key, before)


@inlined
def expect_list(standings: Keys, document: Any) -> None:
    for slot in range(0, standings.shape[1], v.KEYS):
        v.prefetch(standings, np.int64(document) * standings.shape[1] + slot)


def pack(keys: Keys, width: int, rows: NDArray[np.int64] | None = None) -> Packed:
    """The first `width` of each list, or of some `rows`. Late in a search most lists gain nothing."""
    rows = np.arange(len(keys)) if rows is None else rows
    counts, packed = np.empty(len(rows), np.int32), np.empty(len(rows) * width + 1, np.int64)
    return counts, packed[: _pack(keys, min(width, keys.shape[1]), rows, counts, packed)].copy()


@compiled
def _pack(keys: Keys, width: int, rows: NDArray[np.int64], counts: NDArray[np.int32], packed: Keys) -> int:
    end = 0
    for index in range(len(rows)):
        expect_list(keys, rows[min(index + 8, len(rows) - 1)])
        start = end
        for slot in range(width):
            packed[np.uint64(end)] = key = keys[rows[index], slot]
            end += key != NOBODY
        counts[index] = end - start
    return end


def absorb(keys: Keys, counts: NDArray[np.int32], packed: Keys) -> None:
    """Merge packed lists into `keys`, which may have some of their keys already."""
    _absorb(keys, counts, packed, np.empty(keys.shape[1], np.int64))


@compiled
def _absorb(keys: Keys, counts: NDArray[np.int32], packed: Keys, old: Keys) -> None:
    stop = 0
    for document in range(len(keys)):
        place, stop, taken = stop, stop + counts[document], 0
        if place == stop:
            continue
        for slot in range(len(old)):
            old[slot] = keys[document, slot]
        for slot in range(len(old)):
            mine = old[np.uint64(taken)]
            theirs = max(packed[np.uint64(min(place, stop - 1))], NOBODY * (place >= stop))
            keys[document, slot] = min(mine, theirs)
            taken += mine <= theirs
            place += theirs <= mine
