"""The loop of the exact search: it multiplies each panel with the stream, and shortlists the pairs that may be near."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import Bound, bound
from lowbow.geometry.exact import Ruler
from lowbow.geometry.jit import compiled, inlined
from lowbow.geometry.metrics import Points
from lowbow.geometry.panel import Panel, Stream, hold, multiply_frequent, multiply_rare
from lowbow.geometry.priming import Primer, prime, replay, unoffered
from lowbow.geometry.screen import Screen, passes, screened, set_gate
from lowbow.geometry.shortlists import Shortlists, finish, offer, shorten


@compiled
def scan(
    held: Points,
    firsts: NDArray[np.int64],
    stream: Stream,
    cursors: NDArray[np.int64],
    panel: Panel,
    primer: Primer,
    bounds: tuple[Bound, Bound] | None,
    screen: Screen | None,
    mine: Shortlists,
    theirs: Shortlists,
    ruler: Ruler,
    triangle: bool,
    allowance: float,
) -> int:
    """Returns how many panels are done. It starts no more once it has measured more pairs than its `allowance`.

    Panels go from the last to the first. In a triangle each document then meets those beside it first, which in
    most corpora are the likeliest neighbours, and so has a tight limit early.
    """
    like = v.across_documents(stream.group)
    tile, rows = panel.sums.shape[1], len(theirs.counts)
    if screen is not None:
        for side, lists in (screen.held, mine), (screen.streamed, theirs):
            for document in range(len(lists.counts)):
                set_gate(screen, side, document, lists.limits[document])
    done = 0
    while done < len(firsts) and ruler.uses[0] <= allowance:
        first, done = firsts[done], done + 1
        origin = first if triangle else 0
        rare = hold(panel, held, first, stream, cursors, origin)
        for start in range(origin, rows, tile):
            stop = min(start + tile, rows)
            multiply_rare(panel, rare, stream, start, stop)
            primed = False
            leads = start == origin and len(primer.largest) <= stop - start  # fewer rows than ranks give no limit
            if screen is not None and leads and v.at_most(np.inf, v.load(mine.limits, first, like)):
                prime(primer, panel, stream, screen.held.gates, first, start, stop)
                primed = True
            for sweep in range(1 + primed):
                for row in range(start, stop):
                    if primed:
                        replay(panel, stream, row - start, not sweep)
                    else:
                        multiply_frequent(panel, stream, start, row)
                    alive = -1
                    if screen is not None:
                        alive = passes(screen, panel.dots, first, row, v.numbers_across_documents(stream.group))
                    if screen is None and bounds is not None:
                        alive = _within(bound(bounds[0], panel.dots, 0, first, row, like), mine, theirs, first, row)
                    if primed:
                        alive = unoffered(primer, row - start, alive)
                    if alive:
                        end = row if triangle else len(mine.counts)
                        _sift(alive, panel, bounds, screen, mine, theirs, ruler, first, end, row)
                if screen is not None and primed and not sweep:
                    _settle(screen, mine, theirs, ruler, first, min(first + v.size(like), len(mine.counts)))
    finish(mine, theirs, ruler)
    finish(theirs, mine, ruler)
    return done


@inlined
def _settle(screen: Screen, mine: Shortlists, theirs: Shortlists, ruler: Ruler, first: int, last: int) -> None:
    """Measure the candidates of held documents that still lack a limit, and lower the gates that `prime` raised."""
    for document in range(first, last):
        if mine.limits[document] == np.inf:
            shorten(mine, theirs, ruler, document, np.int64(0))
        set_gate(screen, screen.held, document, mine.limits[document])


@inlined
def _within(lowers: Any, mine: Shortlists, theirs: Shortlists, first: int, row: int) -> Any:
    """A mask of the bounds that are within either document's limit."""
    return v.at_most(lowers, v.maximum(v.load(mine.limits, first, lowers), theirs.limits[row]))


@inlined
def _sift(
    alive: int,
    panel: Panel,
    bounds: tuple[Bound, Bound] | None,
    screen: Screen | None,
    mine: Shortlists,
    theirs: Shortlists,
    ruler: Ruler,
    first: int,
    end: int,
    row: int,
) -> None:
    """Bound the pairs of a mask and offer them, up to the held document `end`. Most registers have none."""
    like = v.floats(panel.bounds)
    while alive:
        start = v.first_lane(alive) & -v.size(like)
        lowers, uppers = like, like + np.inf
        if bounds is None and screen is not None:
            lowers = screened(screen, panel.dots, start, first + start, row, like)
        if bounds is not None:
            lowers = bound(bounds[0], panel.dots, start, first + start, row, like)
            uppers = bound(bounds[1], panel.dots, start, first + start, row, like)
        near = _within(lowers, mine, theirs, first + start, row) & alive >> start
        alive &= -1 << v.size(like) << start
        v.store(panel.bounds, 0, lowers)
        v.store(panel.bounds, panel.bounds.shape[1], uppers)
        while near:
            lane = np.uint64(v.first_lane(near))
            near &= near - 1
            document = first + start + np.int64(lane)
            if document >= end:
                return
            low, high = panel.bounds[0, lane], panel.bounds[1, lane]
            own, other = mine.limits[document], theirs.limits[row]
            offer(mine, theirs, ruler, np.uint32(document), np.uint32(row), low, high)
            if screen is not None and mine.limits[document] < own:
                set_gate(screen, screen.held, document, mine.limits[document])
            if screen is not None and theirs.limits[row] < other:
                set_gate(screen, screen.streamed, row, theirs.limits[row])
