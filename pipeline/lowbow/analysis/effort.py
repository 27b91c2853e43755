"""The least work with which an approximate search would reach a recall, judged on a sample of queries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

CANDIDATE_COST = 4.0
"""What keeping and measuring a candidate costs, in probes."""

MOST_PROBED = 0.2
"""Of the cells. A probe costs more than the exact search pays for a cell, and that computes each pair only once."""

CAUTION = 1.5
"""Standard errors by which the sample's recall must exceed the target."""


@dataclass(frozen=True)
class Evidence:
    """A true neighbour is found if it is probed for, and ranks among the query's candidates.

    The search does a little better: it also offers each pair that it measures to the other document.
    """

    wanted: NDArray[np.bool_]  # [query, neighbour]: there is one
    margins: NDArray[np.int64]  # [query, neighbour]: the widest at which it is still probed for
    ranks: NDArray[np.int64]  # [query, neighbour]: by score, from 0
    related: NDArray[np.int64]  # [query]: documents with a score above zero
    most: int  # up to which those two are counted
    probed: NDArray[np.float64]  # [margin]: the share of the cells that a query probes
    cells: int


def mean_and_error(found: NDArray[Any], wanted: NDArray[Any]) -> tuple[float, float]:
    """The share of all that was wanted that was found, and its standard error, from counts for each query."""
    if not wanted.sum():
        return 1.0, 0.0
    recall = found.sum() / wanted.sum()
    return float(recall), float(np.sqrt(np.square(found - recall * wanted).sum()) / wanted.sum())


def choose_effort(evidence: Evidence, k: int, target: float) -> dict[str, Any]:
    """The `margin`, the `probes` that it leads to, and the `candidates`. None of them, if exact search is cheaper."""
    chosen, least = {}, MOST_PROBED * evidence.cells + CANDIDATE_COST * 2 * k
    for room in np.unique(np.geomspace(k, evidence.most, 24).round().astype(int)).tolist():
        if CANDIDATE_COST * room >= least:
            break
        margin = _widest_margin(evidence, evidence.wanted & (evidence.ranks < room), target)
        # A query that is left with fewer than k candidates goes on to meet every cell.
        reached = (evidence.wanted & (evidence.margins >= margin)).sum(axis=1) / evidence.wanted.sum(axis=1).clip(1)
        short = (evidence.related < evidence.most) & (evidence.related * reached < 1.5 * k)
        probes = evidence.cells * (evidence.probed[margin] + short.mean())
        if margin and (cost := probes + CANDIDATE_COST * room) < least:
            chosen, least = {"margin": margin, "probes": round(float(probes), 1), "candidates": room}, cost
    return chosen


def _widest_margin(evidence: Evidence, ranked: NDArray[np.bool_], target: float) -> int:
    """0 if there is none."""
    low, high, wanted = 0, len(evidence.probed), evidence.wanted.sum(axis=1)
    while high - low > 1:
        middle = (low + high) // 2
        recall, error = mean_and_error((ranked & (evidence.margins >= middle)).sum(axis=1), wanted)
        # A sample with no miss has no spread either, yet misses may be as common as 3 in its size.
        enough = min(recall - CAUTION * error, 1 - 3 / max(1, wanted.sum())) >= target
        low, high = (middle, high) if enough else (low, middle)
    return low
