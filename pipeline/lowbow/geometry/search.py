"""Exact top-k between two blocks of documents.

The panel kernel gives each pair a lower bound, and nearly all pairs end there. The others join a document's shortlist,
and what is reported is measured in float64. So the result is the same by every route: with either number type, and
with bounds from all samples or from the one-sample screen.
"""

from collections.abc import Iterator
from functools import partial
from math import inf

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.blocks import Block, Leg, Route, Share, search_leg
from lowbow.geometry.metrics import take
from lowbow.geometry.ranking import Keys, best, without_own
from lowbow.geometry.routes import choose_routes, kernel_cost, quickest, try_routes
from lowbow.geometry.strangers import fill_with_strangers, loners
from lowbow.threads import threaded_map


def search(held: Block, streamed: Block, k: int, threads: int = 1) -> tuple[Keys, Keys]:
    """For each document of either block, its nearest in the other: at most k, and only those within its limit.

    Where all lists are short, the array may be narrower. If the two are the same object, the block is joined with
    itself and each pair is computed once.
    """
    return _search(held, streamed, k, threads, choose_routes(held, streamed, k))


def _search(held: Block, streamed: Block, k: int, threads: int, routes: list[Route]) -> tuple[Keys, Keys]:
    legs = list(_travel(held, streamed, k, threads, routes))
    shares = [share for _, some in legs for share in some]

    def complete(found: list[Keys], block: Block, other: Block) -> Keys:
        lacking = (block.limits >= 0).any() and any(route.screening or route.skips_loners for route, _ in legs)
        keys = best(found, min(k, len(other.places) if lacking else sum(some.shape[1] for some in found)))
        if any(route.screening for route, _ in legs):
            own = block.places if block is other else None
            fill_with_strangers(keys, block.limits, block.points.metric, other.places, own)
        if any(route.skips_loners for route, _ in legs):
            _search_for_loners(keys, block, other, k, threads)
        return keys

    mine = complete([share.held for share in shares], held, streamed)
    return mine, mine if held is streamed else complete([share.streamed for share in shares], streamed, held)


def _search_for_loners(keys: Keys, block: Block, other: Block, k: int, threads: int) -> None:
    """Replace their lists. Among its own block, each also finds itself."""
    rows = loners(block.points, block.limits, other.points, k)
    if len(rows):
        few = Block(take(block.points, rows), block.places[rows], block.limits[rows])
        found, _ = _search(few, other.silent(), k + (block is other), threads, [Route(quickest(), True)])
        keys[rows] = best([without_own(found, few.places) if block is other else found], keys.shape[1])


def _travel(
    held: Block, streamed: Block, k: int, threads: int, routes: list[Route]
) -> Iterator[tuple[Route, list[Share]]]:
    """Keep to a route until its pairs measured in vain have cost as much as the next one's kernel. Then choose again.

    A trial can be far out. Among texts made from one form, a few are near to all and the rest nearly tie. The trial
    may meet those few first, and the search last or only for one of its blocks. It would then measure every pair.
    """

    def pairs(rows: NDArray[np.int64]) -> int:
        return len(rows) * len(streamed.places) - (int(rows.sum()) if held is streamed else 0)

    rows = np.arange(len(held.places))
    needed = k * sum(np.count_nonzero(block.limits >= 0) for block in {held, streamed})  # by each thread, on any route
    while True:
        route, *spares = routes
        allowance = needed + kernel_cost(held, spares[0]) * pairs(rows) / threads if spares else inf
        work = partial(search_leg, held, streamed, k, Leg(route, rows, float(allowance)), shares=threads)
        streamed.stream(route)  # once, for all threads
        shares = threaded_map(work, range(threads), threads)
        yield route, shares
        left = np.sort(np.concatenate([share.left for share in shares]))
        if not len(left):
            return
        in_vain = sum(max(0, share.measured - needed) for share in shares) / (pairs(rows) - pairs(left))
        routes, rows = try_routes(held, streamed, k, spares, kernel_cost(held, route) + in_vain) or [route], left
