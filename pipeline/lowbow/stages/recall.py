"""Two samples of queries, searched exactly: one to tune the approximate search, one to measure its recall."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.effort import Evidence, choose_effort, mean_and_error
from lowbow.engine.task import Tasks
from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import LARGEST_DISTANCE
from lowbow.geometry.ranking import NOBODY, Keys, best, distances_of, places_of
from lowbow.stages import sizes
from lowbow.stages.curves import read_curves, space_of, write_curves
from lowbow.stages.indexes import Index
from lowbow.stages.layout import Layout, Span
from lowbow.stages.lists import read_rows
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

RANKS = 16
"""Of a query's neighbours, at most so many are traced."""


@dataclass(frozen=True)
class Truth:
    """The queries, of which every other one is for choosing, and their nearest in each block."""

    layout: Layout
    sample: Part
    blocks: list[Part]
    k: int

    def column(self, name: str) -> NDArray[np.int64]:
        return np.array(self.sample.table("queries")[name].to_numpy())

    def nearest(self) -> Keys:
        """By row of the layout, and without documents that share no word."""
        rows = self.column("row")
        keys = np.full((len(rows), self.k), NOBODY)
        for part in self.blocks:
            new = part.array("keys")
            keys = best([keys, np.where(places_of(new) == rows[:, None], NOBODY, new)], self.k)
        return np.where(distances_of(keys) < np.float32(LARGEST_DISTANCE[self.layout.metric]), keys, NOBODY)


def plan_truth(tasks: Tasks, layout: Layout, k: int, seed: int) -> Truth:
    sample = tasks.add(draw_sample, layout, 2 * sizes.RECALL_SAMPLE, seed)
    blocks = [tasks.add(search_sample, layout, sample, span, k) for span in layout.spans() if span.offers]
    return Truth(layout, sample, blocks, k)


def draw_sample(draft: Draft, layout: Layout, size: int, seed: int) -> Record:
    asking = [span for span in layout.spans() if span.asks]
    total = sum(map(len, asking))
    picks, first, pieces = np.random.default_rng(seed).choice(total, min(size, total), replace=False), 0, []
    for span in asking:
        turns = np.flatnonzero((picks >= first) & (picks < first + len(span)))
        if len(turns):
            columns = {name: layout.column(name, span)[picks[turns] - first] for name in ("place", "slot")}
            pieces.append(pa.table({"turn": turns, "row": span.start + picks[turns] - first, **columns}))
        first += len(span)
    queries = pa.concat_tables(pieces).sort_by("turn")
    draft.table("queries", queries)
    write_curves(draft, read_curves(layout.census, queries["slot"].to_numpy()))
    return {}


def _curves(layout: Layout, sample: Part) -> Curves:
    return space_of(layout.census).curves(sample)


def search_sample(draft: Draft, layout: Layout, sample: Part, span: Span, k: int) -> Record:
    from lowbow.geometry.metrics import embed
    from lowbow.geometry.search import Block, search

    curves = _curves(layout, sample)
    queries = Block(embed(curves, layout.metric), np.arange(len(curves)), np.full(len(curves), np.inf, np.float32))
    block = Block(layout.points(span), np.arange(span.start, span.stop), np.full(len(span), -np.inf, np.float32))
    draft.array("keys", search(queries, block, k + 1)[0])  # one more, as a query finds itself
    return {}


def try_efforts(draft: Draft, truth: Truth, indexes: list[Index], target: float) -> Record:
    """Trace what the search would have to do to find each true neighbour of the first sample."""
    from lowbow.geometry import cells
    from lowbow.geometry.metrics import embed
    from lowbow.geometry.panel import ONE
    from lowbow.geometry.probing import make_candidates, probe_all
    from lowbow.geometry.sketches import join, scores, sketch

    rows, k = truth.column("row")[::2], truth.k
    neighbors = places_of(truth.nearest()[::2, np.unique(np.linspace(0, k - 1, RANKS).astype(int))])
    traced = np.unique([*rows, *neighbors[neighbors >= 0]])
    facts = [index.part.facts() for index in indexes]
    average = (np.sum([x["common"] for x in facts], axis=0) / sum(x["cells"] for x in facts)).astype(np.float32)

    # Where the traced documents lie, and how each query ranks all documents by their sketches.
    queries = sketch(embed(_curves(truth.layout, truth.sample)[::2], truth.layout.metric))
    ranking = make_candidates(queries, rows, np.full((len(rows), 8 * k + 20), NOBODY))
    pieces, homes, first_cell = [], [], 0
    for index, block in zip(indexes, facts, strict=True):
        sketches, names = index.sketches(), index.rows()
        inside = np.argsort(names)[traced[(traced >= index.span.start) & (traced < index.span.stop)] - index.span.start]
        pieces.append(sketches[inside])
        homes.append(first_cell + inside // cells.CELL)
        first_cell += block["cells"]
        if index.span.offers:
            probe_all(make_candidates(sketches, names, None), np.arange(len(names)), queries, ranking)
    sketches, home = join(pieces), np.concatenate(homes)
    ranked = places_of(np.sort(ranking.heaps, axis=1))

    # The margin at which either of a pair would probe the other's cell, and how many cells each margin lets in.
    pairs = np.searchsorted(traced, np.stack([np.broadcast_to(rows[:, None], neighbors.shape), neighbors]))
    guest, cell = pairs.ravel(), home[pairs[::-1]].ravel()
    baselines, asked = cells.baselines(sketches, average), np.isin(traced, rows)
    margins, probes, first_cell = np.zeros(len(guest), np.int64), np.zeros(ONE + 1, np.int64), 0
    for index, block in zip(indexes, facts, strict=True):
        inside = np.flatnonzero((cell >= first_cell) & (cell < first_cell + block["cells"]))
        for some, table in scores(sketches, index.signposts()):
            now = inside[(guest[inside] >= some.start) & (guest[inside] < some.stop)]
            margins[now] = table[guest[now] - some.start, cell[now] - first_cell] - baselines[guest[now]]
            counted = table[asked[some], : block["cells"]] - baselines[some][asked[some], None]
            np.add.at(probes, counted[counted > 0], 1)
        first_cell += block["cells"]
    margins = np.where(home[pairs[0]] == home[pairs[1]], ONE, margins.reshape(pairs.shape).max(axis=0))

    ranks = np.array([_ranks(mine, theirs) for mine, theirs in zip(neighbors, ranked, strict=True)])
    shares = np.cumsum(probes[::-1])[::-1] / (len(rows) * first_cell)
    evidence = Evidence(neighbors >= 0, margins, ranks, (ranked >= 0).sum(axis=1), ranked.shape[1], shares, first_cell)
    return {**choose_effort(evidence, k, target), "average": average.tolist()}


def _ranks(wanted: NDArray[np.int32], ranked: NDArray[np.int32]) -> NDArray[np.int64]:
    """Where each stands, or the length if it does not."""
    stands = wanted[:, None] == ranked
    return np.where(stands.any(axis=1), stands.argmax(axis=1), len(ranked))


def measure_recall(draft: Draft, truth: Truth, lists: list[Part]) -> Record:
    """A neighbour that ties with a true one is as good."""
    true = distances_of(truth.nearest()[1::2])
    found = distances_of(read_rows(lists, truth.column("place")[1::2], truth.k))
    wanted = np.isfinite(true)
    furthest = np.where(wanted, true, -1).max(axis=1, keepdims=True, initial=-1)
    recall, error = mean_and_error((found <= furthest).sum(axis=1), wanted.sum(axis=1))
    return {"recall": recall, "error": error, "sample": len(true)}
