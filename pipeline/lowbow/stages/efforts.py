"""Trace what the approximate search would have to do to find each true neighbour of a sample, and choose its effort."""

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.effort import Evidence, choose_effort
from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import best, places_of
from lowbow.stages.curves import space_of
from lowbow.stages.indexes import Index, rank_among
from lowbow.stages.layout import Layout
from lowbow.stages.recall import TUNING, Truth
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

if TYPE_CHECKING:
    from lowbow.geometry.sketches import Sketches

Rows = NDArray[np.int64]

RANKS = 16
"""Of a query's neighbours, at most so many are traced."""


def plan(tasks: Tasks, truth: Truth, indexes: list[Index], target: float) -> Part:
    ranks = [tasks.add(rank_sample, truth.layout, truth.sample, x, _room(truth.k)) for x in indexes if x.span.offers]
    return tasks.add(try_efforts, truth, indexes, ranks, target)


def _room(k: int) -> int:
    """The most candidates that are tried."""
    return 8 * k + 20


def rank_sample(draft: Draft, layout: Layout, sample: Part, index: Index, room: int) -> Record:
    from lowbow.geometry.metrics import embed
    from lowbow.geometry.sketches import sketch

    sketches = sketch(embed(space_of(layout.census).curves(sample)[TUNING], layout.metric))
    rows = np.array(sample.table("queries")["row"].to_numpy()[TUNING])
    draft.array("keys", rank_among([index], sketches, rows, room))
    return {}


def try_efforts(draft: Draft, truth: Truth, indexes: list[Index], candidates: list[Part], target: float) -> Record:
    rows, k = truth.column("row")[TUNING], truth.k
    neighbors = places_of(truth.nearest()[TUNING, np.unique(np.linspace(0, k - 1, RANKS).astype(int))])
    facts = [index.part.facts() for index in indexes]
    cells = sum(x["cells"] for x in facts)
    average = (np.sum([x["common"] for x in facts], axis=0) / cells).astype(np.float32)

    traced = np.unique([*rows, *neighbors[neighbors >= 0]])
    sketches, homes = _locate(indexes, traced)
    pairs = np.searchsorted(traced, np.stack([np.broadcast_to(rows[:, None], neighbors.shape), neighbors]))
    margins, probes = _read_signposts(indexes, sketches, average, pairs, homes, np.isin(traced, rows))

    ranked = places_of(reduce(lambda a, b: best([a, b], _room(k)), (part.array("keys") for part in candidates)))
    ranks = np.array([_ranks(mine, theirs) for mine, theirs in zip(neighbors, ranked, strict=True)])
    related = (ranked >= 0).sum(axis=1)
    evidence = Evidence(neighbors >= 0, margins, ranks, related, ranked.shape[1], probes / cells, cells)
    return {**choose_effort(evidence, k, target), "average": average.tolist()}


def _locate(indexes: list[Index], rows: Rows) -> "tuple[Sketches, Rows]":
    """The sketches of some rising rows, and their cells, which are numbered through all blocks."""
    from lowbow.geometry.cells import CELL
    from lowbow.geometry.sketches import join

    pieces, homes, first_cell = [], [], 0
    for index in indexes:
        inside = np.argsort(index.rows())[
            rows[(rows >= index.span.start) & (rows < index.span.stop)] - index.span.start
        ]
        pieces.append(index.sketches()[inside])
        homes.append(first_cell + inside // CELL)
        first_cell += index.part.facts()["cells"]
    return join(pieces), np.concatenate(homes)


def _read_signposts(
    indexes: list[Index],
    sketches: "Sketches",
    average: NDArray[np.float32],
    pairs: Rows,
    homes: Rows,
    asked: NDArray[np.bool_],
) -> tuple[Rows, NDArray[np.float64]]:
    """The widest margin at which either of each pair probes the other's cell, and a query's probes at each margin."""
    from lowbow.geometry.cells import baselines
    from lowbow.geometry.panel import ONE
    from lowbow.geometry.sketches import scores

    guests, cells, usual = pairs.ravel(), homes[pairs[::-1]].ravel(), baselines(sketches, average)
    margins, counts, first_cell = np.zeros(len(guests), np.int64), np.zeros(ONE + 1, np.int64), 0
    for index in indexes:
        signposts = index.signposts()
        inside = np.flatnonzero((cells >= first_cell) & (cells < first_cell + signposts.columns))
        for some, table in scores(sketches, signposts):
            now = inside[(guests[inside] >= some.start) & (guests[inside] < some.stop)]
            margins[now] = table[guests[now] - some.start, cells[now] - first_cell] - usual[guests[now]]
            every = table[asked[some], : signposts.columns] - usual[some][asked[some], None]
            np.add.at(counts, every[every > 0], 1)
        first_cell += signposts.columns
    margins = np.where(homes[pairs[0]] == homes[pairs[1]], ONE, margins.reshape(pairs.shape).max(axis=0))
    return margins, np.cumsum(counts[::-1])[::-1] / asked.sum()


def _ranks(wanted: NDArray[np.int32], ranked: NDArray[np.int32]) -> Rows:
    """Where each stands, or the length if it does not."""
    stands = wanted[:, None] == ranked
    return np.where(stands.any(axis=1), stands.argmax(axis=1), len(ranked))
