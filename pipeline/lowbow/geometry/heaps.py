"""Each document's nearest so far, as a max-heap of the keys of `ranking`, for compiled loops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.jit import called, inlined
from lowbow.geometry.ranking import Keys


@inlined
def key_of(distance: Any, place: Any) -> Any:
    return np.int64(np.float32(distance if distance > 0 else 0).view(np.int32)) << 32 | place


@inlined
def distance_of(key: Any) -> Any:
    return np.int32(key >> 32).view(np.float32)


@inlined
def push(heaps: Keys, limits: NDArray[np.float32], document: Any, key: Any) -> None:
    """Let a neighbour replace the furthest in a document's heap, and lower the limit to the new furthest."""
    if key < heaps[document, 0]:
        sink(heaps, np.int64(document), np.int64(0), heaps.shape[1], key)
        limits[document] = min(limits[document], distance_of(heaps[document, 0]))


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
