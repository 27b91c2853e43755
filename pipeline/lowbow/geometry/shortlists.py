"""Each document's candidates during a search, and the k nearest of those that have been measured.

A candidate comes with a lower bound on its distance. It waits, as most fall behind before the end. When a list is
full, and at the end, candidates are measured in the order of their bounds until the rest cannot be among the k.
A pair that waits in both documents' lists is measured once, by whichever comes to it first. That one leaves word with
the other, as to search the other's list would take time in proportion to k.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.bounds import padded
from lowbow.geometry.exact import Ruler, expect, mark, measure
from lowbow.geometry.heaps import Heaps, distance_of, key_of, make_heaps, push, sink
from lowbow.geometry.jit import called, inlined
from lowbow.geometry.metrics import Points
from lowbow.geometry.ranking import Keys


class Shortlists(NamedTuple):
    limits: NDArray[np.float32]  # [padded document]: the k-th distance is at most this
    counts: NDArray[np.int32]  # [document]: how many wait
    waiting: Keys  # [document, room]: lower bounds and rows of the other block, negated
    told: NDArray[np.int32]  # [document]: how many of those the other side has measured
    measured: NDArray[np.uint32]  # [document, room]: their rows
    struck: NDArray[np.bool_]  # [row]: false, except while they are taken off a list
    uppers: Heaps  # of the least upper bounds
    nearest: Heaps  # of exact distances and places
    points: Points
    places: NDArray[np.int64]  # of the others


def make_shortlists(
    points: Points, limits: NDArray[np.float32], places: NDArray[np.int64], k: int, room: int
) -> Shortlists:
    k, room = (min(k, len(places)), min(room, len(places) + 1)) if (limits >= 0).any() else (0, 0)
    documents = len(limits)
    uppers, nearest = make_heaps(documents, k), make_heaps(documents, k)
    counts, waiting = np.zeros(documents, np.int32), np.empty((documents, room), np.int64)
    news = np.zeros(documents, np.int32), np.empty((documents, room), np.uint32), np.zeros(len(places), bool)
    return Shortlists(padded(limits, -np.inf), counts, waiting, *news, uppers, nearest, points, np.array(places))


@inlined
def offer(mine: Shortlists, theirs: Shortlists, ruler: Ruler, document: Any, row: Any, low: Any, high: Any) -> None:
    """Shortlist a pair, at a distance from `low` to `high`, for each of the two that it may be near enough to.

    It joins both lists before either is shortened. So a pair within a document's limit is always on its list.
    """
    own_full, other_full = _wait(mine, document, row, low, high), _wait(theirs, row, document, low, high)
    if own_full:
        shorten(mine, theirs, ruler, np.int64(document), _kept(mine))
    if other_full:
        shorten(theirs, mine, ruler, np.int64(row), _kept(theirs))


@inlined
def _wait(lists: Shortlists, document: Any, row: Any, low: Any, high: Any) -> Any:
    """True if that fills the list."""
    limit = lists.limits[document]
    if low <= limit:
        if high < limit:
            push(lists.uppers, lists.limits, document, key_of(high, row))
        count = lists.counts[document]
        lists.waiting[document, np.uint32(count)] = -key_of(low, row)
        lists.counts[document] = count + 1
        return count + 1 == lists.waiting.shape[1]
    return False


@inlined
def _kept(lists: Shortlists) -> Any:
    """How many may go on waiting in a full list. Upper bounds leave the k best there, and a few that are close."""
    return max(lists.waiting.shape[1] // 2, 3 * lists.nearest.keys.shape[1] // 2)


@inlined
def finish(lists: Shortlists, theirs: Shortlists, ruler: Ruler) -> None:
    for document in range(len(lists.counts)):
        if lists.counts[document]:
            shorten(lists, theirs, ruler, document, np.int64(0))


@called
def shorten(lists: Shortlists, theirs: Shortlists, ruler: Ruler, document: Any, most: Any) -> None:
    """Measure a document's most promising candidates until at most `most` of the others are within its limit."""
    waiting, limits, count, marked = lists.waiting, lists.limits, _unmeasured(lists, document), False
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
        ordered = count > lists.nearest.free[document]  # or there is room for all, and any order will do
        for slot in range(ordered * count // 2 - 1, -1, -1):
            sink(waiting, document, slot, count, waiting[document, slot])
        for _ in range(min(count, lists.nearest.keys.shape[1]) if most else count):
            key = -waiting[document, 0]
            if distance_of(key) > limits[document]:
                break
            count -= 1
            sink(waiting, document, np.int64(0), ordered * count, waiting[document, count])
            expect(theirs.points, -waiting[document, 0] & 0xFFFFFFFF)
            row = key & 0xFFFFFFFF
            distance = measure(ruler, lists.points, document, theirs.points, row)
            if distance_of(key) <= theirs.limits[row]:
                theirs.measured[np.uint64(row), np.uint32(theirs.told[row])] = document
                theirs.told[row] += 1
                _admit(theirs, row, document, distance)
            _admit(lists, document, row, distance)
    if marked:
        mark(ruler, lists.points, document, not marked)
    lists.counts[document] = count


@inlined
def _unmeasured(lists: Shortlists, document: Any) -> Any:
    """Take the candidates that the other side has measured off a list. Returns how many are left."""
    waiting, measured, struck, kept = lists.waiting, lists.measured, lists.struck, np.int64(0)
    if not lists.told[document]:
        return np.int64(lists.counts[document])
    for slot in range(lists.told[document]):
        struck[measured[document, slot]] = True
    lists.told[document] = 0
    for slot in range(lists.counts[document]):
        waiting[document, np.uint64(kept)] = key = waiting[document, slot]
        kept += not struck[np.uint32(-key)]
        struck[np.uint32(-key)] = False
    return kept


@inlined
def _admit(lists: Shortlists, document: Any, row: Any, distance: Any) -> None:
    if distance <= lists.limits[document]:
        push(lists.nearest, lists.limits, document, key_of(distance, lists.places[row]))
