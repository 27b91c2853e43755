"""Lay a search out in blocks, and say which blocks meet in which wave."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.geometry.copies import thin
from lowbow.geometry.kinds import Metric
from lowbow.ragged import offsets_of
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection
from lowbow.stages.curves import read_entries, read_points, read_prints, values_per_entry
from lowbow.storage import files
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record
from lowbow.storage.waiting import ahead

if TYPE_CHECKING:
    from lowbow.geometry.blocks import Block
    from lowbow.geometry.metrics import Points

ALL = slice(None)


@dataclass(frozen=True)
class Search:
    census: Part
    queries: Selection
    against: Selection
    k: int
    metric: Metric
    recall: float | None = None  # to aim for; None if the search is to be exact
    seed: int = 0

    @property
    def width(self) -> int:
        """k, or as many as there can be."""
        return max(1, min(self.k, self.against.rows))

    @property
    def target(self) -> float | None:
        """Its recall, if that leaves room for the approximate method."""
        return self.recall if self.recall is not None and self.recall < 1 else None

    def answers(self, other: "Search") -> bool:
        """Whether this search's lists start with those of `other`."""
        asked = self.queries.role == "all" or self.queries == other.queries
        return asked and self.against == other.against and self.width >= other.width


@dataclass(frozen=True)
class Span:
    """A block: rows of the layout that all ask for neighbours, all offer themselves as neighbours, or both."""

    number: int
    start: int
    stop: int
    asks: bool
    offers: bool
    settled: bool = False  # an earlier result covers its pairs with all settled blocks

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Budget:
    values: int
    keys: int
    shared_pairs: int
    shares: int  # the fewest blocks of a search with more pairs than that
    long_list: int | None

    def keys_each(self, k: int, asks: bool) -> int:
        """The least that a document counts for. Small blocks meet often, and a meeting fills little of a long list."""
        if not asks:
            return min(k, 10)  # it has no list, but some numbers of its own
        return min(k, max(isqrt(k * self.long_list), k // 4)) if self.long_list else k


def budget(census: Part, approximate: bool = False) -> Budget:
    if approximate:
        return Budget(sizes.SKETCHED_VALUES, sizes.BLOCK_KEYS, sizes.SHARED_PAIRS, 2, None)
    facts = census.facts()
    length = max(1, facts["entries"] * values_per_entry(census) / facts["documents"] / sizes.LONG_VALUES)
    values, pairs = sizes.BLOCK_VALUES * min(length, 2), sizes.SHARED_PAIRS / length**1.5
    return Budget(int(values), sizes.BLOCK_KEYS, int(pairs), 4, sizes.LONG_LIST)


@dataclass(frozen=True)
class Layout:
    """The documents of a search, block after block. A document's *row* is its number here."""

    part: Part
    census: Part
    metric: Metric

    def spans(self) -> list[Span]:
        return [Span(number, *block) for number, block in enumerate(self.part.facts()["blocks"])]

    def entries(self) -> float:
        """The distinct words of an average document."""
        facts = self.part.facts()
        return float(facts["entries"] / max(1, facts["documents"]))

    def column(self, name: str, span: Span) -> NDArray[np.int64]:
        """The `place` or the `slot` of a block's documents."""
        return np.array(self.part.table(f"block-{span.number}", [name])[name].to_numpy())

    def sources(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows whose lists some queries take."""
        rows = np.empty_like(places)
        numbers = np.searchsorted([stop for _, stop, _ in self.part.facts()["gathers"]], places, "right")
        wanted = np.unique(numbers).tolist()
        tables = ahead(self.part.root, self.part.table, [f"sources-{x}" for x in wanted], files.REQUESTS)
        for number in wanted:
            queries, sources = (column.to_numpy() for column in next(tables))
            rows[numbers == number] = sources[np.searchsorted(queries, places[numbers == number])]
        return rows

    def points(self, span: Span, rows: slice = ALL) -> "Points":
        return read_points(self.census, self.column("slot", span)[rows], self.metric)

    def documents(self, span: Span, rows: slice = ALL) -> "tuple[Points, NDArray[np.int64]]":
        """A block's points, and their places."""
        layout = replace(self, part=self.part.fetched(f"block-{span.number}"))
        return layout.points(span, rows), layout.column("place", span)[rows]

    def block(self, span: Span, limits: float | NDArray[np.float32], rows: slice = ALL) -> "Block":
        """The `limits` are of all its rows."""
        from lowbow.geometry.blocks import make_block

        return make_block(*self.documents(span, rows), np.broadcast_to(limits, len(span))[rows])


def count_pairs(asks: NDArray[np.bool_], offers: NDArray[np.bool_]) -> int:
    return int(asks.sum()) * int(offers.sum()) - int((asks & offers).sum()) ** 2 // 2


def count_blocks(keys: int, share: float, pairs: int, both: bool, budget: Budget) -> int:
    """For documents of one kind, which make a load of `keys` and are a `share` of the search."""
    count = -(-keys // budget.keys)
    if pairs > budget.shared_pairs and share > 1 / 8:
        count = max(count + count % 2, budget.shares if both else 2)  # an even number keeps the waves even
    return count


def lay_out(
    draft: Draft, census: Part, queries: Selection, against: Selection, k: int, budget: Budget, changes: Part | None
) -> Record:
    entries = read_entries(census).astype(np.int32)
    asks, offers, sources = thin(read_prints(census), queries.mask() & (entries > 0), against.mask() & (entries > 0), k)
    settled = changes.table("new", ["settled"])["settled"].to_numpy() if changes else np.zeros(len(asks), bool)
    slots, values = queries.slots(), values_per_entry(census)
    all_pairs = count_pairs(asks, offers)
    pairs = all_pairs - count_pairs(asks & settled, offers & settled)

    blocks: list[list[int]] = []
    row_of, first = np.full(len(entries) + 1, -1, np.int32), 0  # the last answers for source -1
    for old, kind in product((False, True), ((True, True), (True, False), (False, True))):
        places = np.flatnonzero((asks == kind[0]) & (offers == kind[1]) & (settled == old))
        places = places[np.argsort(slots[places])]  # so that a block lies in few parts
        keys = entries[places] * np.int64(values * budget.keys) // budget.values
        load = offsets_of(np.maximum(keys, budget.keys_each(k, kind[0])))
        count = count_blocks(int(load[-1]), len(places) / max(1, asks.sum() + offers.sum()), pairs, all(kind), budget)
        cuts = np.unique([0, *np.searchsorted(load, np.arange(count) * load[-1] // max(1, count)), len(places)])
        for start, stop in pairwise(cuts.tolist()):
            some = places[start:stop]
            draft.table(f"block-{len(blocks)}", pa.table({"place": some, "slot": slots[some]}))
            blocks.append([first + start, first + stop, *kind, old])
            row_of[some] = np.arange(first + start, first + stop)
        first += len(places)
    queried, step = np.flatnonzero(queries.mask()), max(1, budget.keys // k)
    gathers: list[list[object]] = []
    for number, (start, stop) in enumerate(pairwise([0, *queried[step::step].tolist(), len(sources)])):
        places = queried[number * step :][:step]
        some = row_of[sources[places]].astype(np.int64)
        draft.table(f"sources-{number}", pa.table({"place": places, "row": some}))
        among = np.unique(np.searchsorted([block[1] for block in blocks], some[some >= 0], "right"))
        gathers.append([start, stop, among.tolist()])
    size = {"documents": first, "entries": int(entries[asks | offers].sum()), "pairs": pairs, "all_pairs": all_pairs}
    return {"blocks": blocks, "gathers": gathers, **size}


Wave = list[tuple[Span, list[Span]]]


def _ring(spans: list[Span]) -> list[Span]:
    return [span for span in spans if span.asks and span.offers and not span.settled]


def opposites(spans: list[Span]) -> dict[Span, Span]:
    """If the blocks are one ring of even size: what each of its first half meets last, unless that is a single row."""
    if len(spans) % 2 or _ring(spans) != spans:
        return {}
    return {span: other for span, other in zip(spans, spans[len(spans) // 2 :], strict=False) if len(other) > 1}


def waves(spans: list[Span]) -> Iterator[Wave]:
    """Meetings of one asking block with a few others, so that each pair of blocks meets once unless both are settled.

    A block first meets itself, where its nearest are likeliest to be. Each later wave is as large as all before it,
    and starts from their k-th distances. So it finds and stores only about k neighbours for a document.
    """
    ring = _ring(spans)
    passive = [span for span in spans if span.offers and (span.settled or not span.asks)]
    new_offers = [span for span in passive if not span.settled]
    partners = {}
    for index, span in enumerate(ring):
        # Half of a ring: the other half meets this block from its own side.
        reach = (len(ring) + 1) // 2 + (len(ring) % 2 == 0 and index < len(ring) // 2)
        partners[span] = (ring[index:] + ring[:index])[:reach] + passive
    for span in spans:
        if span.asks and span not in partners:
            partners[span] = ([] if span.offers else ring) + (new_offers if span.settled else passive)

    size = sizes.blocks_per_task(len(spans))
    start, stop = 0, 1
    while any(len(others) > start for others in partners.values()):
        yield [
            (span, others[first : min(first + size, stop)])
            for span, others in partners.items()
            for first in range(start, min(stop, len(others)), size)
        ]
        start, stop = stop, 2 * stop


def one_wave(spans: list[Span], longer: int = 1) -> Wave:
    """The same meetings, for work that gains nothing from an order. Its tasks may be some times `longer`."""
    partners: dict[Span, list[Span]] = {}
    for wave in waves(spans):
        for span, others in wave:
            partners.setdefault(span, []).extend(others)
    size = longer * sizes.blocks_per_task(len(spans))
    return [(span, others[x : x + size]) for span, others in partners.items() for x in range(0, len(others), size)]
