"""Two samples of queries, searched exactly: one to tune the approximate search, one to measure its recall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.effort import mean_and_error
from lowbow.engine.task import Tasks
from lowbow.geometry.kinds import LARGEST_DISTANCE
from lowbow.geometry.ranking import NOBODY, Keys, best, distances_of, without_own
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection
from lowbow.stages.curves import read_curves, read_entries, space_of, values_per_entry, write_curves
from lowbow.stages.layout import Layout, Search, Span
from lowbow.stages.lists import read_rows
from lowbow.storage.parts import Draft, Part, fetch_each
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

    def places(self) -> NDArray[np.int64]:
        return np.array(self.sample.table("queries")["place"].to_numpy())

    def rows(self) -> NDArray[np.int64]:
        """Of the layout. A row that answers for many copies may come many times."""
        return self.layout.sources(self.places())

    def merged(self, name: str, rows: NDArray[np.int64], width: int) -> Keys:
        """The best of the blocks' keys, which name rows, without each query's own."""
        keys = np.full((len(rows), width), NOBODY)
        for part in fetch_each(self.blocks, name):
            keys = best([keys, without_own(part.array(name), rows)], width)
        return keys

    def nearest(self, rows: NDArray[np.int64]) -> Keys:
        """Without documents that share no word."""
        keys = self.merged("keys", rows, self.k)
        return np.where(distances_of(keys) < np.float32(LARGEST_DISTANCE[self.layout.metric]), keys, NOBODY)


def plan_sample(tasks: Tasks, search: Search) -> Part:
    size, values = 2 * sizes.RECALL_SAMPLE, 2 * sizes.SKETCHED_VALUES
    return tasks.add(draw_sample, search.census, search.queries, size, values, search.seed)


def plan_truth(tasks: Tasks, search: Search, layout: Layout) -> Truth:
    """For a search that makes no indexes, whose tasks would do this on the side."""
    sample, k = plan_sample(tasks, search), search.width
    blocks = [tasks.add(search_sample, layout, sample, span, k) for span in layout.spans() if span.offers]
    return Truth(layout, sample, blocks, k)


def draw_sample(draft: Draft, census: Part, queries: Selection, size: int, values: int, seed: int) -> Record:
    """Every query that has a curve is as likely. It needs no layout, so it is drawn while that is made.

    Very long documents make a smaller sample, which holds at most so many `values`.
    """
    entries = read_entries(census)
    places = np.flatnonzero(queries.mask() & (entries > 0))
    places = np.random.default_rng(seed).choice(places, min(size, len(places)), replace=False)
    places = places[: max(2, int(np.searchsorted(np.cumsum(entries[places]) * values_per_entry(census), values)))]
    if len(places):  # or there is nothing to search for
        draft.table("queries", pa.table({"place": places}))
        write_curves(draft, read_curves(census, queries.slots()[places]))
    return {}


def read_sample(layout: Layout, sample: Part) -> "Points":
    from lowbow.geometry.metrics import embed

    return embed(space_of(layout.census).curves(sample), layout.metric)


def search_sample(draft: Draft, layout: Layout, sample: Part, span: Span, k: int) -> Record:
    write_nearest(draft, read_sample(layout, sample), layout.points(span), span, k)
    return {}


def write_nearest(draft: Draft, queries: "Points", points: "Points", span: Span, k: int) -> None:
    """Make a part one of `Truth.blocks`."""
    from lowbow.geometry.blocks import make_block
    from lowbow.geometry.search import search

    asking = make_block(queries, np.arange(len(queries.half_norms)), np.inf)
    block = make_block(points, np.arange(span.start, span.stop), -np.inf)
    draft.array("keys", search(asking, block, k + 1)[0])  # one more, as a query finds itself


def measure_recall(draft: Draft, truth: Truth, lists: list[Part]) -> Record:
    """A neighbour that ties with a true one is as good."""
    true = distances_of(truth.nearest(truth.rows())[CHECKING])
    found = distances_of(read_rows(lists, truth.places()[CHECKING], truth.k))
    wanted = np.isfinite(true)
    furthest = np.where(wanted, true, -1).max(axis=1, keepdims=True, initial=-1)
    recall, error = mean_and_error((found <= furthest).sum(axis=1), wanted.sum(axis=1))
    return {"recall": recall, "error": error, "sample": len(true)}
