"""The choice of a route for a search of two blocks. Costs are for a pair, as a share of measuring it."""

from math import inf, sqrt

import numpy as np

from lowbow.geometry import vectors as v
from lowbow.geometry.blocks import Block, Leg, Route, search_leg
from lowbow.geometry.metrics import take
from lowbow.geometry.panel import Number
from lowbow.geometry.ranking import NOBODY

FIXED_POINT = "+sse2" in v.FEATURES
"""x86 multiplies 16-bit numbers to their high half in one instruction."""

SAMPLE_COST, USUAL_WORDS = 0.006, 150
"""What one sample of one pair costs the kernel in 16 bits, at so many distinct words a document.

It grows with their root, from 40 words to 3,000: longer documents share more of their words.
"""

DOCUMENT_WORDS = 30
"""What a document costs besides its words."""

TRIAL_WORK = 1_000_000_000
"""A smaller search of up to five samples would not win back a trial."""

TRIAL_DOCUMENTS = 4, 16
"""The fewest and the most. Between those a trial takes one in 64, as it may have to measure all of their pairs."""

LONG = 2000
"""Distinct words. Each may cost a 16-bit dot product one unit, so that its bounds tell few longer documents apart."""


def quickest() -> Number:
    return np.uint16 if FIXED_POINT else np.float32


def _length(block: Block) -> float:
    """What the length of its documents makes of the kernel's cost."""
    return sqrt(len(block.points.indices) / len(block.places) / USUAL_WORDS)


def work_of(held: Block, streamed: Block) -> int:
    """Pairs, times about the words of a document."""
    return (len(held.points.indices) + DOCUMENT_WORDS * len(held.places)) * len(streamed.places)


def kernel_cost(block: Block, route: Route) -> float:
    samples = 1.1 if route.screening else len(block.points.weights)
    return SAMPLE_COST * _length(block) * samples * route.number().itemsize / 2


def choose_routes(held: Block, streamed: Block, k: int) -> list[Route]:
    """The best, then those with dearer kernels. Their panels are no wider, so each can finish what is left."""
    if not held.points.unit:  # fixed point resolves 1.5e-5, which is too coarse for short vectors
        return [Route(np.float32, False)]
    long = all(len(x.points.indices) > LONG * len(x.places) for x in (held, streamed))
    quick = np.float32 if long else quickest()
    if work_of(held, streamed) * max(1, len(held.points.weights) / 5) * max(1, _length(held)) < TRIAL_WORK:
        return [Route(quick, False)]
    skips = len(held.points.weights) > 1  # with one sample, the screen is itself a route to change to
    routes = {Route(quick, True), Route(quick, False, skips), Route(np.float32, False, skips)}
    return try_routes(held, streamed, k, sorted(routes, key=lambda route: kernel_cost(held, route)), inf)


def try_routes(held: Block, streamed: Block, k: int, routes: list[Route], least: float) -> list[Route]:
    """The cheaper a route's kernel, the more pairs it leaves to be measured. Try each on a few held documents.

    Returns the routes from the best on, or none if none costs less for a pair than `least`.
    """
    asking = [block.limits for block in (held, streamed) if (block.limits >= 0).any()]
    count = int(np.clip(len(held.places) // 64, *TRIAL_DOCUMENTS))
    rows = np.unique(np.linspace(0, len(held.places) - 1, count).astype(np.int64))
    trial = Block(take(held.points, rows), rows, asking[0][rows * len(asking[0]) // len(held.places)])
    chosen = len(routes)
    for index, route in enumerate(routes):
        if kernel_cost(held, route) < 0.9 * least:  # a smaller gain would not pay for laying the block out again
            found = search_leg(trial, streamed.silent(), k, Leg(route, np.arange(len(rows))))
            in_vain = found.measured - np.count_nonzero(found.held != NOBODY)  # any route measures the others
            share = in_vain / (len(rows) * len(streamed.places))
            if (cost := kernel_cost(held, route) + share * len(asking)) < least:
                chosen, least = index, cost
    return routes[chosen:]
