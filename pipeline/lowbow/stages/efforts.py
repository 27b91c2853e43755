"""Trace what the approximate search would have to do to find each true neighbour of a sample, and choose its effort."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.effort import Evidence, choose_effort
from lowbow.geometry.ranking import places_of
from lowbow.stages.indexes import POSTED, SKETCHES, Index, fetch_indexes, most_candidates
from lowbow.stages.recall import TUNING, Truth
from lowbow.storage.parts import Draft, facts_of
from lowbow.storage.records import Record

if TYPE_CHECKING:
    from lowbow.geometry.sketches import Sketches

Rows = NDArray[np.int64]

RANKS = 16
"""Of a query's neighbours, at most so many are traced."""


def try_efforts(draft: Draft, truth: Truth, indexes: list[Index], target: float) -> Record:
    rows, k = truth.rows(), truth.k
    neighbors = places_of(truth.nearest(rows)[TUNING, np.unique(np.linspace(0, k - 1, RANKS).astype(int))])
    rows = rows[TUNING]
    facts = facts_of(draft.part.root, [index.part for index in indexes])
    cells = sum(x["cells"] for x in facts)
    average = (np.sum([x["common"] for x in facts], axis=0) / cells).astype(np.float32)

    traced = np.unique([*rows, *neighbors[neighbors >= 0]])
    outlines, reluctance, homes = _locate(indexes, traced)
    pairs = np.searchsorted(traced, np.stack([np.broadcast_to(rows[:, None], neighbors.shape), neighbors]))
    margins, probes = _read_signposts(indexes, outlines, reluctance, average, pairs, homes, np.isin(traced, rows))

    ranked = places_of(truth.merged("ranked", rows, most_candidates(k)))
    ranks = np.array([_ranks(mine, theirs) for mine, theirs in zip(neighbors, ranked, strict=True)])
    related = (ranked >= 0).sum(axis=1)
    evidence = Evidence(neighbors >= 0, margins, ranks, related, ranked.shape[1], probes / cells, cells)
    return {**choose_effort(evidence, k, target), "average": average.tolist()}


def _locate(indexes: list[Index], rows: Rows) -> "tuple[Sketches, NDArray[np.uint16], Rows]":
    """The outlines of some rising rows, their reluctance, and their cells, which are numbered through all blocks."""
    from lowbow.geometry.cells import CELL
    from lowbow.geometry.outlines import outline
    from lowbow.geometry.sketches import join

    pieces, reluctance, homes, first_cell = [], [], [], 0
    for index in fetch_indexes(indexes, "order", "reluctance", *SKETCHES):
        inside = np.argsort(index.rows())[
            rows[(rows >= index.span.start) & (rows < index.span.stop)] - index.span.start
        ]
        pieces.append(index.sketches()[inside])
        reluctance.append(index.reluctance()[inside])
        homes.append(first_cell + inside // CELL)
        first_cell += index.part.facts()["cells"]
    return outline(join(pieces)), np.concatenate(reluctance), np.concatenate(homes)


def _read_signposts(
    indexes: list[Index],
    outlines: "Sketches",
    reluctance: NDArray[np.uint16],
    average: NDArray[np.float32],
    pairs: Rows,
    homes: Rows,
    asked: NDArray[np.bool_],
) -> tuple[Rows, NDArray[np.float64]]:
    """The widest margin at which either of each pair probes the other's cell, and a query's probes at each margin."""
    from lowbow.geometry.cells import baselines, margins
    from lowbow.geometry.panel import ONE
    from lowbow.geometry.scoring import scores

    guests, cells, usual = pairs.ravel(), homes[pairs[::-1]].ravel(), baselines(outlines, average)
    widest, counts, first_cell = np.zeros(len(guests), np.int64), np.zeros(ONE + 1, np.int64), 0
    for index in fetch_indexes(indexes, *POSTED):
        signposts = index.signposts()
        inside = np.flatnonzero((cells >= first_cell) & (cells < first_cell + signposts.columns))
        for some, table in scores(outlines, signposts):
            now = inside[(guests[inside] >= some.start) & (guests[inside] < some.stop)]
            who, queries = guests[now], some.start + np.flatnonzero(asked[some])
            widest[now] = margins(table[who - some.start, cells[now] - first_cell], usual[who], reluctance[who])
            every = margins(table[asked[some], : signposts.columns], usual[queries, None], reluctance[queries, None])
            np.add.at(counts, every[every > 0], 1)
        first_cell += signposts.columns
    either = np.where(homes[pairs[0]] == homes[pairs[1]], ONE, widest.reshape(pairs.shape).max(axis=0))
    return either, np.cumsum(counts[::-1])[::-1] / asked.sum()


def _ranks(wanted: NDArray[np.int32], ranked: NDArray[np.int32]) -> Rows:
    """Where each stands, or the length if it does not."""
    stands = wanted[:, None] == ranked
    return np.where(stands.any(axis=1), stands.argmax(axis=1), len(ranked))
