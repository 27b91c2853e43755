"""Each document's candidates during a search, and the k nearest of those that have been measured.

A candidate comes with a lower bound on its distance. It waits, as most fall behind before the end. When a list is
full, and at the end, candidates are measured in the order of their bounds until the rest cannot be among the k.
A pair that waits in both documents' lists is measured once.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.bounds import padded
from lowbow.geometry.exact import Ruler, expect, mark, measure
from lowbow.geometry.heaps import distance_of, key_of, push, sink
from lowbow.geometry.jit import called, inlined
from lowbow.geometry.metrics import Points
from lowbow.geometry.ranking import NOBODY, Keys


class Shortlists(NamedTuple):
    limits: NDArray[np.float32]  # [padded document]: the k-th distance is at most this
    counts: NDArray[np.int32]  # [document]: how many wait
    waiting: Keys  # [document, room]: lower bounds and rows of the other block, negated
    uppers: Keys  # [document, k]: a heap of the least upper bounds
    nearest: Keys  # [document, k]: a heap of exact distances and places
    points: Points
    places: NDArray[np.int64]  # of the others


def make_shortlists(
    points: Points, limits: NDArray[np.float32], places: NDArray[np.int64], k: int, room: int
) -> Shortlists:
    k, room = (min(k, len(places)), min(room, len(places) + 1)) if (limits >= 0).any() else (0, 0)
    documents = len(limits)
    uppers, nearest = np.full((documents, k), NOBODY), np.full((documents, k), NOBODY)
    counts, waiting = np.zeros(documents, np.int32), np.empty((documents, room), np.int64)
    return Shortlists(padded(limits, -np.inf), counts, waiting, uppers, nearest, points, np.array(places))


@inlined
def offer(lists: Shortlists, theirs: Shortlists, ruler: Ruler, document: Any, row: Any, low: Any, high: Any) -> Any:
    """Shortlist `row`, at a distance from `low` to `high`, if it may be near enough. True if the limit fell."""
    limit = lists.limits[document]
    if low <= limit:
        if high < limit:
            push(lists.uppers, lists.limits, document, key_of(high, row))
        count = lists.counts[document]
        lists.waiting[document, np.uint32(count)] = -key_of(low, row)
        lists.counts[document] = count + 1
        if count + 1 == lists.waiting.shape[1]:
            shorten(lists, theirs, ruler, np.int64(document), lists.waiting.shape[1] // 2)
        return lists.limits[document] < limit
    return False


@inlined
def finish(lists: Shortlists, theirs: Shortlists, ruler: Ruler) -> None:
    for document in range(len(lists.counts)):
        if lists.counts[document]:
            shorten(lists, theirs, ruler, document, np.int64(0))


@called
def shorten(lists: Shortlists, theirs: Shortlists, ruler: Ruler, document: Any, most: Any) -> None:
    """Measure a document's most promising candidates until at most `most` of the others are within its limit."""
    waiting, limits, count, marked = lists.waiting, lists.limits, np.int64(lists.counts[document]), False
    while True:
        kept = 0
        for slot in range(count):
            waiting[document, kept] = key = waiting[document, slot]
            kept += distance_of(-key) <= limits[document]
        count = np.int64(kept)
        if count <= most:
            break
        if not marked:
            marked = True
            mark(ruler, lists.points, document, marked)
        for slot in range(count // 2 - 1, -1, -1):
            sink(waiting, document, slot, count, waiting[document, slot])
        for _ in range(min(count, lists.nearest.shape[1]) if most else count):
            key = -waiting[document, 0]
            if distance_of(key) > limits[document]:
                break
            count -= 1
            sink(waiting, document, np.int64(0), count, waiting[document, count])
            expect(theirs.points, -waiting[document, 0] & 0xFFFFFFFF)
            row = key & 0xFFFFFFFF
            slot = _find(theirs, row, key - row + document) if distance_of(key) <= theirs.limits[row] else -1
            distance = measure(ruler, lists.points, document, theirs.points, row)
            if slot >= 0:
                theirs.counts[row] -= 1
                theirs.waiting[row, slot] = theirs.waiting[row, theirs.counts[row]]
                _admit(theirs, row, document, distance)
            _admit(lists, document, row, distance)
    if marked:
        mark(ruler, lists.points, document, not marked)
    lists.counts[document] = count


@inlined
def _find(lists: Shortlists, document: Any, key: Any) -> Any:
    """Where a candidate waits, or -1."""
    found = -1
    for slot in range(lists.counts[document]):
        found += (slot + 1) * (lists.waiting[np.uint64(document), np.uint64(slot)] == -key)
    return found


@inlined
def _admit(lists: Shortlists, document: Any, row: Any, distance: Any) -> None:
    if distance <= lists.limits[document]:
        push(lists.nearest, lists.limits, document, key_of(distance, lists.places[row]))
