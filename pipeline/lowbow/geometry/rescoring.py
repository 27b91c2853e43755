"""Measure the approximate search's candidates exactly, between two blocks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.exact import Ruler, expect, make_ruler, mark, measure
from lowbow.geometry.heaps import distance_of, key_of
from lowbow.geometry.jit import compiled, inlined
from lowbow.geometry.metrics import Points
from lowbow.geometry.panel import AHEAD
from lowbow.geometry.ranking import NOBODY, Keys
from lowbow.geometry.standings import expect_list, insert, make_standings
from lowbow.ragged import offsets_of

Rows = NDArray[np.int32]


class Finalists(NamedTuple):
    """Documents with their candidates, and the nearest of those that have been measured."""

    points: Points
    places: NDArray[np.int64]
    first_name: int  # its documents have consecutive names
    candidates: Rows  # [document, room]: names, or -1
    k: int
    nearest: Keys  # [document, padded k]: standings
    limits: NDArray[np.float32]


def make_finalists(points: Points, places: NDArray[np.int64], first_name: int, candidates: Rows, k: int) -> Finalists:
    """A block that asks for no neighbours has no room for candidates."""
    asks = candidates.shape[1] > 0
    nearest = make_standings(len(places), k * asks, np.int64(NOBODY))
    limits = np.full(len(places), np.inf if asks else -np.inf, np.float32)
    return Finalists(points, np.array(places), first_name, candidates, k, nearest, limits)


def rescore(a: Finalists, b: Finalists) -> None:
    """Measure once each pair of which one is the other's candidate, and offer it to both. `b` may be `a`."""
    pairs = [_pairs(a, b), _pairs(b, a)[::-1]] if a is not b else [_pairs(a, a)]
    mine, theirs = np.concatenate(pairs, axis=1)
    if a is b:
        mine, theirs = np.minimum(mine, theirs), np.maximum(mine, theirs)
    ends, partners = offsets_of(np.bincount(mine, minlength=len(a.places))), np.empty_like(theirs)
    _group(mine, theirs, np.full(len(b.places), -1, np.int32), ends, partners)
    distances = np.empty(len(partners), np.float32)
    _measure_pairs(a.points, b.points, ends, partners, make_ruler(a.points), distances)
    _offer_pairs(a, b, ends, partners, distances)


def _pairs(asking: Finalists, offering: Finalists) -> Rows:
    pairs = np.empty((2, asking.candidates.size + 1), np.int32)
    return pairs[:, : _list_pairs(asking.candidates, offering.first_name, len(offering.places), pairs)]


@compiled
def _list_pairs(candidates: Rows, first_name: int, documents: int, pairs: Rows) -> int:
    count: Any = 0
    for document in range(len(candidates)):
        for slot in range(candidates.shape[1]):
            row = candidates[document, slot] - first_name
            pairs[0, np.uint64(count)], pairs[1, np.uint64(count)] = document, row
            count += np.uint64(row) < np.uint64(documents)
    return int(count)


@compiled
def _group(mine: Rows, theirs: Rows, met: Rows, ends: NDArray[np.int64], partners: Rows) -> None:
    """Sort `theirs` by `mine` into `partners`, without repeats. `ends` goes from each group's start to its end."""
    for index in range(len(mine)):
        own = np.uint32(mine[index])
        partners[np.uint64(ends[own])] = theirs[index]
        ends[own] += 1
    start = kept = 0
    for document in range(len(ends) - 1):
        for index in range(start, ends[document]):
            partner = np.uint32(partners[np.uint64(index)])
            partners[np.uint64(kept)] = partner
            kept += met[partner] != document
            met[partner] = document
        start, ends[document] = ends[document], kept


@compiled
def _measure_pairs(
    a: Points, b: Points, ends: NDArray[np.int64], partners: Rows, ruler: Ruler, distances: NDArray[np.float32]
) -> None:
    """Nothing here waits for a distance, so the CPU starts the next while it takes the roots of the last."""
    stop, last = 0, len(partners) - 1
    for i in range(len(ends) - 1):
        start, stop = stop, ends[i]
        if start == stop:
            continue
        expect(a, min(i + 1, len(ends) - 2))
        mark(ruler, a, i, start < stop)
        for index in range(start, stop):
            v.prefetch(b.indptr, np.int64(partners[min(index + 4, last)]))
            expect(b, int(partners[min(index + 2, last)]))
            distances[index] = measure(ruler, a, i, b, int(partners[index]))
        mark(ruler, a, i, start == stop)


@compiled
def _offer_pairs(
    a: Finalists, b: Finalists, ends: NDArray[np.int64], partners: Rows, distances: NDArray[np.float32]
) -> None:
    stop, last = 0, len(partners) - 1
    for i in range(len(a.places)):
        start, stop = stop, ends[i]
        for index in range(start, stop):
            j, soon = int(partners[index]), int(partners[min(index + AHEAD, last)])
            expect_list(b.nearest, soon)
            v.prefetch(b.limits, soon)
            v.prefetch(b.places, soon)
            _offer(a, i, distances[index], b.places[j])
            _offer(b, j, distances[index], a.places[i])


@inlined
def _offer(lists: Finalists, document: Any, distance: Any, place: Any) -> None:
    if distance <= lists.limits[document]:
        insert(lists.nearest, document, key_of(distance, place))
        lists.limits[document] = distance_of(lists.nearest[document, lists.k - 1])
