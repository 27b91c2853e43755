"""Exact top-k between two blocks of documents.

The panel kernel gives each pair a lower bound, and nearly all pairs end there. The others join a document's shortlist,
and what is reported is measured in float64. So the result is the same by every route: with either number type, and
with bounds from all samples or from the one-sample screen.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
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

    def kernel_cost(self, route: Route) -> float:
        """For a pair, as a share of measuring it."""
        samples = 1.1 if route.screening else len(self.points.weights)
        return SAMPLE_COST * samples * route.number().itemsize / 2

    def stream(self, route: Route) -> Stream:
        if route not in self._streams:
            self._streams[route] = make_stream(self.multiplied(route), route.number)
        return self._streams[route]


class Leg(NamedTuple):
    """The part of a search that one route is to do."""

    route: Route
    rows: NDArray[np.int64]  # of the held documents, rising, in whole panels
    allowance: float = inf  # a thread stops early once it has measured more pairs


class Share(NamedTuple):
    """What one thread found."""

    held: Keys
    streamed: Keys
    measured: int
    left: NDArray[np.int64]  # the rows that it did not come to


def search(held: Block, streamed: Block, k: int, threads: int = 1) -> tuple[Keys, Keys]:
    """For each document of either block, its nearest in the other: at most k, and only those within its limit.

    If the two are the same object, the block is joined with itself and each pair is computed once.
    """
    legs = list(_travel(held, streamed, k, threads))
    shares = [share for _, some in legs for share in some]
    mine, theirs = (
        best(found, found[0].shape[1]) for found in ([x.held for x in shares], [x.streamed for x in shares])
    )
    if any(route.screening for route, _ in legs):
        for keys, block, other in (mine, held, streamed), (theirs, streamed, held):
            own = block.places if block is other else None
            fill_with_strangers(keys, block.limits, block.points.metric, other.places, own)
    return mine, theirs


def _travel(held: Block, streamed: Block, k: int, threads: int) -> Iterator[tuple[Route, list[Share]]]:
    """Keep to a route until its pairs measured in vain have cost as much as the next one's kernel. Then choose again.

    A trial can be far out. Among texts made from one form, a few are near to all and the rest nearly tie. The trial
    may meet those few first, and the search last or only for one of its blocks. It would then measure every pair.
    """

    def pairs(rows: NDArray[np.int64]) -> int:
        return len(rows) * len(streamed.places) - (int(rows.sum()) if held is streamed else 0)

    routes, rows = choose_routes(held, streamed, k), np.arange(len(held.places))
    needed = k * sum(np.count_nonzero(block.limits >= 0) for block in {held, streamed})  # by each thread, on any route
    while True:
        route, *spares = routes
        allowance = needed + held.kernel_cost(spares[0]) * pairs(rows) / threads if spares else inf
        work = partial(_search, held, streamed, k, Leg(route, rows, float(allowance)), shares=threads)
        streamed.stream(route)  # once, for all threads
        with ThreadPoolExecutor(threads) as pool:
            shares = list(pool.map(work, range(threads)))
        yield route, shares
        left = np.sort(np.concatenate([share.left for share in shares]))
        if not len(left):
            return
        in_vain = sum(max(0, share.measured - needed) for share in shares) / (pairs(rows) - pairs(left))
        routes, rows = _try_routes(held, streamed, k, spares, held.kernel_cost(route) + in_vain) or [route], left


def choose_routes(held: Block, streamed: Block, k: int) -> list[Route]:
    """The best, then those with dearer kernels. Their panels are no wider, so each can finish what is left."""
    if not held.points.unit:  # fixed point resolves 1.5e-5, which is too coarse for short vectors
        return [Route(np.float32, False)]
    quick: Number = np.uint16 if FIXED_POINT else np.float32
    if (len(held.points.indices) + 30 * len(held.places)) * len(streamed.places) < TRIAL_WORK:
        return [Route(quick, False)]
    routes = {Route(quick, True), Route(quick, False), Route(np.float32, False)}
    return _try_routes(held, streamed, k, sorted(routes, key=held.kernel_cost), inf)


def _try_routes(held: Block, streamed: Block, k: int, routes: list[Route], least: float) -> list[Route]:
    """The cheaper a route's kernel, the more pairs it leaves to be measured. Try each on a few held documents.

    Returns the routes from the best on, or none if none costs less for a pair than `least`.
    """
    asking = [block.limits for block in (held, streamed) if (block.limits >= 0).any()]
    rows = np.unique(np.linspace(0, len(held.places) - 1, TRIAL_DOCUMENTS).astype(np.int64))
    trial = Block(take(held.points, rows), rows, asking[0][rows * len(asking[0]) // len(held.places)])
    silent = replace(streamed, limits=np.full_like(streamed.limits, -np.inf))
    chosen = len(routes)
    for index, route in enumerate(routes):
        if held.kernel_cost(route) < 0.9 * least:  # a smaller gain would not pay for laying the block out again
            found = _search(trial, silent, k, Leg(route, np.arange(len(rows))))
            in_vain = found.measured - np.count_nonzero(found.held != NOBODY)  # any route measures the others
            share = in_vain / (len(rows) * len(streamed.places))
            if (cost := held.kernel_cost(route) + share * len(asking)) < least:
                chosen, least = index, cost
    return routes[chosen:]


def _shortlists(block: Block, other: Block, k: int, route: Route) -> Shortlists:
    room = (FIRST_SCREEN_ROOM if block.limits.max() == inf else SCREEN_ROOM) if route.screening else ROOM
    return make_shortlists(block.points, block.limits, other.places, k, room * k + 8)


def _search(held: Block, streamed: Block, k: int, leg: Leg, share: int = 0, shares: int = 1) -> Share:
    route, rows, most = leg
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
    width, triangle, cursors = panel.dots.shape[1], held is streamed, last_postings(stream)
    firsts = rows[rows % width == 0][::-1][share::shares].copy()
    primer = make_primer(panel, mine.nearest.shape[1] + triangle)  # in a triangle a document also meets itself
    done = scan(points, firsts, stream, cursors, panel, primer, bounds, screen, mine, theirs, ruler, triangle, most)
    left = rows[np.isin(rows - rows % width, firsts[done:])]
    return Share(mine.nearest, theirs.nearest, int(ruler.uses[0]), left)
