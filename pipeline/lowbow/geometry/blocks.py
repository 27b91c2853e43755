"""A block of documents, the routes by which two blocks can be searched, and one thread's search by one of them."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.bounds import make_bounds
from lowbow.geometry.exact import make_ruler
from lowbow.geometry.heaps import contents
from lowbow.geometry.metrics import Points
from lowbow.geometry.panel import Number, Stream, last_postings, make_panel, make_stream
from lowbow.geometry.priming import make_primer
from lowbow.geometry.ranking import Keys
from lowbow.geometry.scanning import scan
from lowbow.geometry.screen import Summary, make_gates, make_screen, summarize
from lowbow.geometry.shortlists import Shortlists, make_shortlists
from lowbow.geometry.strangers import loners

DEGREE = 3
"""Bounds within 1e-4, relatively: enough to tell most neighbours apart."""

ROOM, SCREEN_ROOM, FIRST_SCREEN_ROOM = 2, 4, 16
"""Candidates that may wait, for each neighbour. The screen gives no upper bounds, so it needs longer lists, and most of
all while a document has no limit yet.
"""


class Route(NamedTuple):
    number: Number
    screening: bool
    skips_loners: bool = False  # their lists stay empty, for the screen to fill


@dataclass(frozen=True, eq=False)
class Block:
    """Documents to search for, or among. It keeps its layouts for the next search."""

    points: Points
    places: NDArray[np.int64]  # in corpus order, which breaks ties
    limits: NDArray[np.float32]  # no neighbour further than this is wanted; -inf if none is
    _summaries: dict[Number, Summary] = field(default_factory=dict)
    _streams: dict[tuple[Number, bool], Stream] = field(default_factory=dict)

    def summary(self, number: Number) -> Summary:
        if number not in self._summaries:
            self._summaries[number] = summarize(self.points, number)
        return self._summaries[number]

    def multiplied(self, route: Route) -> Points:
        return self.summary(route.number).points if route.screening else self.points

    def silent(self) -> "Block":
        """The same documents and layouts, wanting no neighbours."""
        return replace(self, limits=np.full_like(self.limits, -np.inf))

    def stream(self, route: Route) -> Stream:
        key = route.number, route.screening
        if key not in self._streams:
            self._streams[key] = make_stream(self.multiplied(route), route.number, fitted=True)
        return self._streams[key]


def make_block(points: Points, places: NDArray[np.int64], limits: float | NDArray[np.float32]) -> Block:
    """With a copy of the `limits`, or one limit for all."""
    return Block(points, places, np.full(len(places), limits, np.float32))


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


def search_leg(held: Block, streamed: Block, k: int, leg: Leg, share: int = 0, shares: int = 1) -> Share:
    route, rows, most = leg
    mine = _shortlists(held, streamed, k, route)
    theirs = mine if held is streamed else _shortlists(streamed, held, k, route)
    bounds = screen = None
    if route.screening:
        screen = make_screen(held.summary(route.number), streamed.summary(route.number), route.number)
    else:
        bounds = make_bounds(held.points, streamed.points, route.number, DEGREE, compensated=False)
        if held.points.unit and len(held.points.weights) == 1:
            screen = make_gates(held.points, streamed.points, route.number)
    points, stream, ruler = held.multiplied(route), streamed.stream(route), make_ruler(held.points)
    panel = make_panel(points, stream)
    width, triangle, cursors = panel.dots.shape[1], held is streamed, last_postings(stream)
    firsts = rows[rows % width == 0][::-1][share::shares].copy()
    primer = make_primer(panel, mine.nearest.keys.shape[1] + triangle)  # in a triangle a document also meets itself
    done = scan(points, firsts, stream, cursors, panel, primer, bounds, screen, mine, theirs, ruler, triangle, most)
    left = rows[np.isin(rows - rows % width, firsts[done:])]
    return Share(contents(mine.nearest), contents(theirs.nearest), int(ruler.uses[0]), left)


def _shortlists(block: Block, other: Block, k: int, route: Route) -> Shortlists:
    room = (FIRST_SCREEN_ROOM if block.limits.max() == inf else SCREEN_ROOM) if route.screening else ROOM
    lists = make_shortlists(block.points, block.limits, other.places, k, room * k + 8)
    if route.skips_loners:
        lists.limits[loners(block.points, block.limits, other.points, k)] = -inf
    return lists
