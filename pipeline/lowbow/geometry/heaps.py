"""Each document's nearest so far, as a max-heap of the keys of `ranking`, for compiled loops."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import called, inlined
from lowbow.geometry.ranking import NOBODY, Keys


class Heaps(NamedTuple):
    """Each fills from its end. Half of its keys are then leaves, and the others sink one step on average."""

    keys: Keys  # [document, k]
    free: NDArray[np.int32]  # [document]: the slots before this one hold nothing yet


def make_heaps(documents: int, k: int) -> Heaps:
    return Heaps(np.empty((documents, k), np.int64), np.full(documents, k, np.int32))


def contents(heaps: Heaps) -> Keys:
    """In no order, with NOBODY in the free slots."""
    first = heaps.free.min()
    keys = heaps.keys[:, first:]
    keys[np.arange(first, heaps.keys.shape[1], dtype=np.int32) < heaps.free[:, None]] = NOBODY
    return keys


@inlined
def key_of(distance: Any, place: Any) -> Any:
    return np.int64(np.float32(distance if distance > 0 else 0).view(np.int32)) << 32 | place


@inlined
def distance_of(key: Any) -> Any:
    return np.int32(key >> 32).view(np.float32)


@inlined
def push(heaps: Heaps, limits: NDArray[np.float32], document: Any, key: Any) -> None:
    """Add a neighbour. In a full heap it replaces the furthest, and the limit falls to the new furthest."""
    keys, free = heaps.keys, heaps.free[document]
    if free or key < keys[document, 0]:
        heaps.free[document] = slot = max(free - 1, 0)
        sink(keys, np.int64(document), np.int64(slot), keys.shape[1], key)
        if not slot:
            limits[document] = min(limits[document], distance_of(keys[document, 0]))


@called
def sink(heaps: Keys, document: Any, slot: Any, size: Any, key: Any) -> None:
    """Put `key` at `slot` of a max-heap, or as far below it as it belongs."""
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += heaps[document, np.uint64(min(child + 1, size - 1))] > heaps[document, np.uint64(child)]
        if heaps[document, np.uint64(child)] <= key:
            break
        heaps[document, np.uint64(slot)] = heaps[document, np.uint64(child)]
        slot = child
    heaps[document, np.uint64(slot)] = key
