"""Lay a search out in blocks, and say which blocks meet in which wave."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.geometry.copies import thin
from lowbow.ragged import offsets_of
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection
from lowbow.stages.curves import values_per_entry
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record


@dataclass(frozen=True)
class Span:
    """A block: rows of the layout that all ask for neighbours, all offer themselves as neighbours, or both."""

    number: int
    start: int
    stop: int
    asks: bool
    offers: bool


@dataclass(frozen=True)
class Budget:
    values: int
    keys: int
    shared_pairs: int


def budget() -> Budget:
    return Budget(sizes.BLOCK_VALUES, sizes.BLOCK_KEYS, sizes.SHARED_PAIRS)


def lay_out(draft: Draft, census: Part, queries: Selection, against: Selection, k: int, budget: Budget) -> Record:
    documents = census.table("documents")
    entries, slots = documents["entries"].to_numpy(), documents["slot"].to_numpy()
    prints = np.stack([documents["print_high"].to_numpy(), documents["print_low"].to_numpy()], axis=1)
    asks, offers, sources = thin(prints, queries.mask() & (entries > 0), against.mask() & (entries > 0), k)
    values = entries * values_per_entry(census)
    pairs = int(asks.sum()) * int(offers.sum()) - int((asks & offers).sum()) ** 2 // 2

    runs: list[NDArray[np.int64]] = []
    blocks = []
    for kind in (True, True), (True, False), (False, True):
        places = np.flatnonzero((asks == kind[0]) & (offers == kind[1]))
        places = places[np.argsort(slots[places])]  # so that a block lies in few parts
        load = offsets_of(np.maximum(values[places] * budget.keys // budget.values, k))  # in keys, or their like
        count = -(-load[-1] // budget.keys)
        if pairs > budget.shared_pairs and 8 * len(places) > asks.sum() + offers.sum():
            count = max(count + count % 2, 4 if all(kind) else 2)  # an even number keeps the waves even
        first = sum(map(len, runs))
        cuts = np.unique([0, *np.searchsorted(load, np.arange(count) * load[-1] // max(1, count)), len(places)])
        blocks += [[first + start, first + stop, *kind] for start, stop in pairwise(cuts.tolist())]
        runs.append(places)

    places = np.concatenate(runs)
    row_of = np.full(len(entries) + 1, -1)  # the last answers for source -1
    row_of[places] = np.arange(len(places))
    draft.table("rows", pa.table({"place": places, "slot": slots[places]}))
    draft.table("sources", pa.table({"row": row_of[sources]}))
    return {"blocks": blocks, "pairs": pairs, "rows": len(entries)}


def spans_of(layout: Part) -> list[Span]:
    return [Span(number, *block) for number, block in enumerate(layout.facts()["blocks"])]


def waves(spans: list[Span]) -> Iterator[list[tuple[Span, list[Span]]]]:
    """Meetings of one asking block with a few others, such that each pair of blocks meets once.

    A block first meets itself, where its nearest are likeliest to be. Each later wave is three times as large
    as all before it, and starts from their k-th distances, so few of its pairs leave anything to store.
    """
    both = [span for span in spans if span.asks and span.offers]
    only_offering = [span for span in spans if not span.asks]
    partners = {}
    for index, span in enumerate(both):
        # Half of a ring: the other half meets this block from its own side.
        reach = (len(both) + 1) // 2 + (len(both) % 2 == 0 and index < len(both) // 2)
        partners[span] = [both[(index + step) % len(both)] for step in range(reach)] + only_offering
    partners.update({span: both + only_offering for span in spans if not span.offers})

    size = sizes.blocks_per_task(len(spans))
    start, stop = 0, 1
    while any(len(others) > start for others in partners.values()):
        yield [
            (span, others[first : min(first + size, stop)])
            for span, others in partners.items()
            for first in range(start, min(stop, len(others)), size)
        ]
        start, stop = stop, 4 * stop
