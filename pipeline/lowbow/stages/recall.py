"""Two samples of queries, searched exactly: one to tune the approximate search, one to measure its recall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.effort import mean_and_error
from lowbow.engine.task import Tasks
from lowbow.geometry.kinds import LARGEST_DISTANCE
from lowbow.geometry.ranking import NOBODY, Keys, best, distances_of, places_of
from lowbow.stages import sizes
from lowbow.stages.curves import read_curves, read_entries, space_of, values_per_entry, write_curves
from lowbow.stages.layout import Layout, Span
from lowbow.stages.lists import read_rows
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

if TYPE_CHECKING:
    from lowbow.geometry.metrics import Points

TUNING, CHECKING = slice(0, None, 2), slice(1, None, 2)


@dataclass(frozen=True)
class Truth:
    """The queries, of which every other one is for tuning, and their nearest in each block."""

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


def plan_sample(tasks: Tasks, layout: Layout, seed: int) -> Part:
    return tasks.add(draw_sample, layout, 2 * sizes.RECALL_SAMPLE, 2 * sizes.SKETCHED_VALUES, seed)


def plan_truth(tasks: Tasks, layout: Layout, k: int, seed: int) -> Truth:
    """For a search that makes no indexes, whose tasks would do this on the side."""
    sample = plan_sample(tasks, layout, seed)
    blocks = [tasks.add(search_sample, layout, sample, span, k) for span in layout.spans() if span.offers]
    return Truth(layout, sample, blocks, k)


def draw_sample(draft: Draft, layout: Layout, size: int, values: int, seed: int) -> Record:
    """Every query is as likely, so a row that answers for many copies may come many times.

    Very long documents make a smaller sample, which holds at most so many `values`.
    """
    sources = layout.sources()
    sources = sources[sources >= 0]
    rows = np.random.default_rng(seed).choice(sources, min(size, len(sources)), replace=False)
    places, slots = np.empty_like(rows), np.empty_like(rows)
    for span in layout.spans():
        if len(inside := np.flatnonzero((rows >= span.start) & (rows < span.stop))):
            places[inside], slots[inside] = (
                layout.column(x, span)[rows[inside] - span.start] for x in ("place", "slot")
            )
    entries = read_entries(layout.census)[places]
    size = max(2, int(np.searchsorted(np.cumsum(entries) * values_per_entry(layout.census), values)))
    draft.table("queries", pa.table({"row": rows[:size], "place": places[:size]}))
    write_curves(draft, read_curves(layout.census, slots[:size]))
    return {}


def read_sample(layout: Layout, sample: Part) -> "Points":
    from lowbow.geometry.metrics import embed

    return embed(space_of(layout.census).curves(sample), layout.metric)


def search_sample(draft: Draft, layout: Layout, sample: Part, span: Span, k: int) -> Record:
    write_nearest(draft, read_sample(layout, sample), layout.points(span), span, k)
    return {}


def write_nearest(draft: Draft, queries: "Points", points: "Points", span: Span, k: int) -> None:
    """Make a part one of `Truth.blocks`."""
    from lowbow.geometry.search import Block, search

    count = len(queries.half_norms)
    asking = Block(queries, np.arange(count), np.full(count, np.inf, np.float32))
    block = Block(points, np.arange(span.start, span.stop), np.full(len(span), -np.inf, np.float32))
    draft.array("keys", search(asking, block, k + 1)[0])  # one more, as a query finds itself


def measure_recall(draft: Draft, truth: Truth, lists: list[Part]) -> Record:
    """A neighbour that ties with a true one is as good."""
    true = distances_of(truth.nearest()[CHECKING])
    found = distances_of(read_rows(lists, truth.column("place")[CHECKING], truth.k))
    wanted = np.isfinite(true)
    furthest = np.where(wanted, true, -1).max(axis=1, keepdims=True, initial=-1)
    recall, error = mean_and_error((found <= furthest).sum(axis=1), wanted.sum(axis=1))
    return {"recall": recall, "error": error, "sample": len(true)}
