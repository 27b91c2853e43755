"""Exact top-k between two blocks of documents.

The panel kernel gives each pair a lower bound, and nearly all pairs end there. The others join a document's
shortlist, and their upper bounds lower its limit. Only what is still within the limit at the end is measured
in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import Bound, bound, make_bounds
from lowbow.geometry.jit import called, compiled, inlined
from lowbow.geometry.metrics import Points, exact_distance
from lowbow.geometry.panel import Panel, Stream, hold, make_panel, multiply_frequent, multiply_rare
from lowbow.geometry.ranking import NOBODY, Keys, best

DEGREE = 3
"""Bounds within 1e-4, relatively: enough to tell most neighbours apart."""


class Block(NamedTuple):
    """Documents to search, or to search among."""

    points: Points
    places: NDArray[np.int64]  # in corpus order, which breaks ties
    limits: NDArray[np.float32]  # no neighbour further than this is wanted; -inf if none is


class Shortlists(NamedTuple):
    """The search so far, for each document of one block."""

    limits: NDArray[np.float32]  # [document], padded: the k-th distance is at most this
    uppers: Keys  # [document, k]: a heap of the least upper bounds
    counts: NDArray[np.int64]  # [document]: how many candidates wait in the next two
    rows: NDArray[np.int32]  # [document, room], in the other block
    lowers: NDArray[np.float32]  # [document, room]
    nearest: Keys  # [document, k]: a heap of those measured exactly
    places: NDArray[np.int64]  # of the other block
    dots: NDArray[np.float64]  # scratch


def search(held: Block, streamed: Block, stream: Stream, k: int, share: int = 0, shares: int = 1) -> tuple[Keys, Keys]:
    """For each document of either block, its nearest in the other: at most k, and only those within its limit.

    If the two are the same object, the block is joined with itself and each pair is computed once. `stream` is
    that of `streamed`. Threads can each take one of several `shares` of the pairs, and merge their lists.
    """
    triangle = held is streamed
    mine = _shortlists(held, streamed, k)
    theirs = mine if triangle else _shortlists(streamed, held, k)
    lower, upper = make_bounds(held.points, streamed.points, DEGREE)
    panel = make_panel(held.points, stream)
    _scan(held.points, streamed.points, stream, panel, lower, upper, mine, theirs, triangle, share, shares)
    return best([mine.nearest], mine.nearest.shape[1]), best([theirs.nearest], theirs.nearest.shape[1])


def _shortlists(block: Block, other: Block, k: int) -> Shortlists:
    documents = len(block.places)
    k = min(k, len(other.places)) if (block.limits >= 0).any() else 0
    room = 2 * k + 8 if k else 0
    return Shortlists(
        np.append(block.limits, np.full(64, -np.inf)).astype(np.float32),
        np.full((documents, k), NOBODY),
        np.zeros(documents, np.int64),
        np.empty((documents, room), np.int32),
        np.empty((documents, room), np.float32),
        np.full((documents, k), NOBODY),
        np.array(other.places, np.int64),
        np.empty(len(block.points.weights)),
    )


@compiled
def _scan(
    held: Points,
    streamed: Points,
    stream: Stream,
    panel: Panel,
    lower: Bound,
    upper: Bound,
    mine: Shortlists,
    theirs: Shortlists,
    triangle: bool,
    share: int,
    shares: int,
) -> None:
    like = v.across_documents(stream.group)
    width, tile = v.size(like), panel.sums.shape[1]
    for first in range(share * width, len(mine.counts), shares * width):
        rare = hold(panel, held, first, stream.postings)
        present = min(width, len(mine.counts) - first)
        end = first + present if triangle else len(theirs.counts)
        for start in range(0, end, tile):
            stop = min(start + tile, end)
            multiply_rare(panel, rare, stream, start, stop)
            for row in range(start, stop):
                multiply_frequent(panel, stream, start, row)
                lowers = bound(lower, panel.dots, first, row, like)
                alive = v.at_most(lowers, v.maximum(v.load(mine.limits, first, like), theirs.limits[row]))
                if not alive:
                    continue
                uppers = bound(upper, panel.dots, first, row, like)
                while alive:
                    lane = v.first_lane(alive)
                    alive &= alive - 1
                    document = first + lane
                    if lane >= present or (triangle and document <= row):
                        continue
                    low, high = v.lane(lowers, lane), v.lane(uppers, lane)
                    if _offer(mine, document, row, low, high):
                        _settle(mine, held, document, streamed)
                    if _offer(theirs, row, document, low, high):
                        _settle(theirs, streamed, row, held)
    for document in range(len(mine.counts)):
        _settle(mine, held, document, streamed)
    for row in range(len(theirs.counts)):
        _settle(theirs, streamed, row, held)


@inlined
def _offer(lists: Shortlists, document: int, row: int, low: np.float32, high: np.float32) -> bool:
    """Shortlist `row` if it may be near enough. True if the list is then too full of ties to go on."""
    if low > lists.limits[document]:
        return False
    _push(lists.uppers, lists.limits, document, high, row)
    count, room = lists.counts[document], lists.rows.shape[1]
    lists.rows[document, count], lists.lowers[document, count] = row, low
    count += 1
    crowded = False
    if count == room:
        count = 0
        for slot in range(room):
            low = lists.lowers[document, slot]
            lists.rows[document, count], lists.lowers[document, count] = lists.rows[document, slot], low
            count += low <= lists.limits[document]
        crowded = 4 * count > 3 * room
    lists.counts[document] = count
    return crowded


@called
def _settle(lists: Shortlists, points: Points, document: int, others: Points) -> None:
    """Measure a document's shortlist exactly, and empty it."""
    for slot in range(lists.counts[document]):
        if lists.lowers[document, slot] <= lists.limits[document]:
            row: Any = np.int64(lists.rows[document, slot])
            distance = np.float32(exact_distance(points, document, others, row, lists.dots))
            _push(lists.nearest, lists.limits, document, distance, lists.places[row])
    lists.counts[document] = 0


@called
def _push(heaps: Keys, limits: NDArray[np.float32], document: int, distance: np.float32, place: int) -> None:
    """Let a neighbour replace the furthest in a document's max-heap, and lower the limit to the new furthest."""
    key = np.int64(np.float32(distance).view(np.int32)) << 32 | place
    if key >= heaps[document, 0]:
        return
    slot, size = 0, heaps.shape[1]
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += child + 1 < size and heaps[document, child + 1] > heaps[document, child]
        if heaps[document, child] <= key:
            break
        heaps[document, slot] = heaps[document, child]
        slot = child
    heaps[document, slot] = key
    limits[document] = min(limits[document], np.int32(heaps[document, 0] >> 32).view(np.float32))
