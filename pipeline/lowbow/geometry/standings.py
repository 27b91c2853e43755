"""Lists of keys, of `ranking` or `candidates`, that are always in order, and their packed form.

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


def make_standings(documents: int, room: int, nobody: np.integer[Any]) -> NDArray[Any]:
    """Empty lists for `insert`, of `nobody`'s type. They fill whole vectors, so they may hold more than `room`."""
    keys = aligned_zeros(type(nobody), documents, -(-room // v.KEYS) * v.KEYS)
    keys.fill(nobody)
    return keys


@inlined
def insert(standings: NDArray[Any], document: Any, key: Any) -> None:
    """Put a key in its place, unless it is there. The last one drops out."""
    width = standings.shape[1]
    start, known, before = np.int64(document) * width, False, standings.dtype.type(0)
    for slot in range(0, width, v.KEYS):
        known |= v.has_key(standings, start + slot, key)
    key = standings[document, np.uint64(width - 1)] if known else key  # which moves nothing
    for slot in range(0, width, v.KEYS):
        before = v.shift_in(standings, start + slot, key, before)


@inlined
def expect_list(standings: NDArray[Any], document: Any) -> None:
    for slot in range(0, standings.shape[1], v.KEYS):
        v.prefetch_outer(standings, np.int64(document) * standings.shape[1] + slot)
    v.prefetch_outer(standings, (np.int64(document) + 1) * standings.shape[1] - 1)


def pack(keys: Keys, width: int) -> Packed:
    """The first `width` of each list. Late in a search most lists gain nothing."""
    counts, packed = np.empty(len(keys), np.int32), np.empty(len(keys) * width + 1, np.int64)
    return counts, packed[: _pack(keys, min(width, keys.shape[1]), counts, packed)].copy()


@compiled
def _pack(keys: Keys, width: int, counts: NDArray[np.int32], packed: Keys) -> int:
    end = 0
    for row in range(len(keys)):
        start = end
        for slot in range(width):
            packed[np.uint64(end)] = key = keys[row, slot]
            end += key != NOBODY
        counts[row] = end - start
    return end


def absorb(keys: Keys, counts: NDArray[np.int32], packed: Keys) -> None:
    """Merge packed lists into `keys`. Both are in order, and a key may be in both."""
    _absorb(keys, counts, packed, np.empty(keys.shape[1], np.int64))


@compiled
def _absorb(keys: Keys, counts: NDArray[np.int32], packed: Keys, old: Keys) -> None:
    stop = 0
    for document in range(len(keys)):
        place, stop, taken = stop, stop + counts[document], 0
        if place == stop:
            continue
        if keys[document, 0] == NOBODY:
            for slot in range(min(len(old), stop - place)):
                keys[document, slot] = packed[np.uint64(place + slot)]
            continue
        for slot in range(len(old)):
            old[slot] = keys[document, slot]
        for slot in range(len(old)):
            mine = old[np.uint64(taken)]
            theirs = max(packed[np.uint64(min(place, stop - 1))], NOBODY * (place >= stop))
            keys[document, slot] = min(mine, theirs)
            if min(mine, theirs) == NOBODY:
                break
            taken += mine <= theirs
            place += theirs <= mine
