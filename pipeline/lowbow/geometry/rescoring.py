"""Measure the approximate search's candidates exactly, between two blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.exact import Ruler, expect, make_ruler, mark, measure
from lowbow.geometry.heaps import key_of, push
from lowbow.geometry.jit import compiled
from lowbow.geometry.metrics import Points
from lowbow.geometry.ranking import NOBODY, Keys


class Finalists(NamedTuple):
    """Documents with their candidates, and the nearest of those that have been measured."""

    points: Points
    places: NDArray[np.int64]
    first_name: int  # its documents have consecutive names
    candidates: NDArray[np.int32]  # [document, room]: names, or -1
    nearest: Keys  # [document, k]: heaps
    limits: NDArray[np.float32]


def make_finalists(
    points: Points, places: NDArray[np.int64], first_name: int, candidates: NDArray[np.int32], k: int
) -> Finalists:
    """A block that asks for no neighbours has no room for candidates."""
    asks = candidates.shape[1] > 0
    nearest, limits = np.full((len(places), k * asks), NOBODY), np.full(len(places), np.inf if asks else -np.inf, "f4")
    return Finalists(points, np.array(places), first_name, candidates, nearest, limits)


def rescore(a: Finalists, b: Finalists) -> None:
    """Measure once each pair of which one is the other's candidate, and offer it to both. `b` may be `a`."""
    ruler = make_ruler(a.points)
    pairs = [_pairs(a, b), _pairs(b, a)[::-1]] if a is not b else [_pairs(a, a)]
    mine, theirs = np.concatenate(pairs, axis=1)
    if a is b:
        mine, theirs = np.minimum(mine, theirs), np.maximum(mine, theirs)
    keys = np.sort(mine << 32 | theirs)
    _measure_pairs(a, b, keys[np.diff(keys, prepend=-1) > 0], ruler)


def _pairs(asking: Finalists, offering: Finalists) -> NDArray[np.int64]:
    rows = (asking.candidates - offering.first_name).ravel()
    inside = np.flatnonzero(rows.view(np.uint32) < len(offering.places))
    return np.stack([inside // max(1, asking.candidates.shape[1]), rows[inside]])


@compiled
def _measure_pairs(a: Finalists, b: Finalists, pairs: NDArray[np.int64], ruler: Ruler) -> None:
    marked, last = -1, len(pairs) - 1
    for index in range(len(pairs)):
        i, j = pairs[index] >> 32, pairs[index] & 0xFFFFFFFF
        soon, later = pairs[min(index + 2, last)] & 0xFFFFFFFF, pairs[min(index + 4, last)] & 0xFFFFFFFF
        v.prefetch(b.points.indptr, later)
        expect(b.points, soon)
        for place in range(0, b.nearest.shape[1], 8):
            v.prefetch(b.nearest, soon * b.nearest.shape[1] + place)
        v.prefetch(b.limits, soon)
        v.prefetch(b.places, soon)
        if i != marked:
            if marked >= 0:
                mark(ruler, a.points, marked, i == marked)
            marked = i
            mark(ruler, a.points, marked, i == marked)
        distance = np.float32(measure(ruler, a.points, i, b.points, j, float(max(a.limits[i], b.limits[j]))))
        if distance <= a.limits[i]:
            push(a.nearest, a.limits, i, key_of(distance, b.places[j]))
        if distance <= b.limits[j]:
            push(b.nearest, b.limits, j, key_of(distance, a.places[i]))
