"""Lists of neighbours as sortable integers.

A *key* holds the bits of a float32 distance above the neighbour's place in corpus order. Distances are not
negative, so keys sort by distance and then by place: the order in which neighbours are ranked.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.errors import InputError

Keys = NDArray[np.int64]

NOBODY = 0x7F800000_FFFFFFFF
"""Place -1, at distance inf."""


def checked_k(k: Any) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k is {k!r}. It must be a whole number, 1 or more.")
    return int(k)


def keys_of(distances: np.float32 | NDArray[np.float32], places: NDArray[np.integer[Any]]) -> Keys:
    return np.asarray(np.asarray(distances).view(np.int32).astype(np.int64) << 32 | places.astype(np.uint32))


def distances_of(keys: Keys) -> NDArray[np.float32]:
    return (keys >> 32).astype(np.int32).view(np.float32)


def places_of(keys: Keys) -> NDArray[np.int32]:
    return keys.astype(np.int32)


def best(lists: list[Keys], k: int) -> Keys:
    """The k nearest of each row, in order, from lists that name no neighbour twice."""
    missing = max(0, k - sum(keys.shape[1] for keys in lists))
    keys = np.concatenate([*lists, np.full((len(lists[0]), missing), NOBODY)], axis=1)
    keys.sort(axis=1)
    return np.ascontiguousarray(keys[:, :k])


def without_own(keys: Keys, places: NDArray[np.integer[Any]]) -> Keys:
    """With nobody wherever a row names its own place. `best` closes the gaps."""
    return np.where(places_of(keys) == places[:, None], NOBODY, keys)
