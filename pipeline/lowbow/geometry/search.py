"""Exact top-k between two blocks of documents.

The panel kernel gives each pair a lower bound, and nearly all pairs end there. The others join a document's shortlist,
and what is reported is measured in float64. So the result is the same by every route: with either number type, and
with bounds from all samples or from the one-sample screen.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import make_bounds
from lowbow.geometry.exact import make_ruler
from lowbow.geometry.metrics import Points, take
from lowbow.geometry.panel import Number, Stream, last_postings, make_panel, make_stream
from lowbow.geometry.priming import make_primer
from lowbow.geometry.ranking import NOBODY, Keys, best
from lowbow.geometry.scanning import scan
from lowbow.geometry.screen import Summary, fill_with_strangers, make_gates, make_screen, summarize
from lowbow.geometry.shortlists import Shortlists, make_shortlists

DEGREE = 3
"""Bounds within 1e-4, relatively: enough to tell most neighbours apart."""

FIXED_POINT = "+sse2" in v.FEATURES
"""x86 multiplies 16-bit numbers to their high half in one instruction."""

SAMPLE_COST = 0.006
"""What one sample of one pair costs the kernel in 16 bits, as a share of measuring that pair."""

TRIAL_WORK = 1_000_000_000
"""Pairs, times about the words of a document. A smaller search would not win back a trial."""

TRIAL_DOCUMENTS = 16

ROOM, SCREEN_ROOM, FIRST_SCREEN_ROOM = 2, 4, 16
"""Candidates that may wait, for each neighbour. The screen gives no upper bounds, so it needs longer lists, and most of
all while a document has no limit yet.
"""


class Route(NamedTuple):
    number: Number
    screening: bool


@dataclass(frozen=True, eq=False)
class Block:
    """Documents to search for, or among. It keeps its layouts for the next search."""

    points: Points
    places: NDArray[np.int64]  # in corpus order, which breaks ties
    limits: NDArray[np.float32]  # no neighbour further than this is wanted; -inf if none is
    _summaries: dict[Number, Summary] = field(default_factory=dict)
    _streams: dict[Route, Stream] = field(default_factory=dict)

    def summary(self, number: Number) -> Summary:
        if number not in self._summaries:
            self._summaries[number] = summarize(self.points, number)
        return self._summaries[number]

    def multiplied(self, route: Route) -> Points:
        return self.summary(route.number).points if route.screening else self.points

    def stream(self, route: Route) -> Stream:
        if route not in self._streams:
            self._streams[route] = make_stream(self.multiplied(route), route.number)
        return self._streams[route]


class Share(NamedTuple):
    """What one thread found."""

    held: Keys
    streamed: Keys
    measured: int


def search(held: Block, streamed: Block, k: int, threads: int = 1) -> tuple[Keys, Keys]:
    """For each document of either block, its nearest in the other: at most k, and only those within its limit.

    If the two are the same object, the block is joined with itself and each pair is computed once.
    """
    route = choose_route(held, streamed, k)
    streamed.stream(route)  # once, for all threads
    with ThreadPoolExecutor(threads) as pool:
        shares = list(pool.map(lambda share: _search(held, streamed, k, route, share, threads), range(threads)))
    mine, theirs = (
        best(found, found[0].shape[1]) for found in ([x.held for x in shares], [x.streamed for x in shares])
    )
    if route.screening:
        for keys, block, other in (mine, held, streamed), (theirs, streamed, held):
            own = block.places if block is other else None
            fill_with_strangers(keys, block.limits, block.points.metric, other.places, own)
    return mine, theirs


def choose_route(held: Block, streamed: Block, k: int) -> Route:
    """The cheaper a route's kernel, the more pairs it leaves to be measured. Try each on a few held documents."""
    if not held.points.unit:  # fixed point resolves 1.5e-5, which is too coarse for short vectors
        return Route(np.float32, False)
    quick: Number = np.uint16 if FIXED_POINT else np.float32
    if (len(held.points.indices) + 30 * len(held.places)) * len(streamed.places) < TRIAL_WORK:
        return Route(quick, False)

    asking = [block.limits for block in (held, streamed) if (block.limits >= 0).any()]
    rows = np.unique(np.linspace(0, len(held.places) - 1, TRIAL_DOCUMENTS).astype(np.int64))
    trial = Block(take(held.points, rows), rows, asking[0][rows * len(asking[0]) // len(held.places)])
    silent = replace(streamed, limits=np.full_like(streamed.limits, -np.inf))

    def kernel_cost(route: Route) -> float:
        samples = 1.1 if route.screening else len(held.points.weights)
        return SAMPLE_COST * samples * route.number().itemsize / 2

    routes = sorted({Route(quick, True), Route(quick, False), Route(np.float32, False)}, key=kernel_cost)
    chosen, least = routes[0], inf
    for route in routes:
        if kernel_cost(route) < 0.9 * least:  # a smaller gain would not pay for laying the block out again
            found = _search(trial, silent, k, route)
            in_vain = found.measured - np.count_nonzero(found.held != NOBODY)  # any route measures the others
            share = in_vain / (len(rows) * len(streamed.places))
            if (cost := kernel_cost(route) + share * len(asking)) < least:
                chosen, least = route, cost
    return chosen


def _shortlists(block: Block, other: Block, k: int, route: Route) -> Shortlists:
    room = (FIRST_SCREEN_ROOM if block.limits.max() == inf else SCREEN_ROOM) if route.screening else ROOM
    return make_shortlists(block.points, block.limits, other.places, k, room * k + 8)


def _search(held: Block, streamed: Block, k: int, route: Route, share: int = 0, shares: int = 1) -> Share:
    mine = _shortlists(held, streamed, k, route)
    theirs = mine if held is streamed else _shortlists(streamed, held, k, route)
    bounds = screen = None
    if route.screening:
        screen = make_screen(held.summary(route.number), streamed.summary(route.number), route.number)
    else:
        bounds = make_bounds(held.points, streamed.points, route.number, DEGREE)
        if held.points.unit and len(held.points.weights) == 1:
            screen = make_gates(held.points, streamed.points, route.number)
    points, stream, ruler = held.multiplied(route), streamed.stream(route), make_ruler(held.points)
    panel = make_panel(points, stream)
    firsts = np.arange(0, len(held.places), panel.dots.shape[1])[::-1][share::shares].copy()
    triangle = held is streamed
    primer = make_primer(panel, mine.nearest.shape[1] + triangle)  # in a triangle a document also meets itself
    scan(points, firsts, stream, last_postings(stream), panel, primer, bounds, screen, mine, theirs, ruler, triangle)
    return Share(mine.nearest, theirs.nearest, int(ruler.uses[0]))
