"""Exact top-k, block against block, in waves. The evaluation runs the same search among its voters."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lowbow.engine.task import Stage, Task
from lowbow.geometry.kinds import Metric
from lowbow.geometry.ranking import NOBODY, Keys, best, distances_of, places_of
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection
from lowbow.stages.curves import read_curves
from lowbow.stages.layout import Span, budget, lay_out, spans_of, waves
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

STAGE = Stage("neighbors", 2)


@dataclass(frozen=True)
class Search:
    census: Part
    queries: Selection
    against: Selection
    k: int
    metric: Metric

    @property
    def width(self) -> int:
        """k, or as many as there can be."""
        return max(1, min(self.k, self.against.rows))

    def answers(self, other: "Search") -> bool:
        """Whether this search's lists start with those of `other`."""
        asked = self.queries.role == "all" or self.queries == other.queries
        return asked and self.against == other.against and self.width >= other.width


@dataclass(frozen=True)
class Found:
    """A block, and the parts that hold neighbours for it so far."""

    span: Span
    parts: tuple[Part, ...]

    def read(self, k: int) -> Keys:
        keys = np.full((self.span.stop - self.span.start, k), NOBODY)
        for part in self.parts:
            start, stop = part.facts()["blocks"][str(self.span.number)]
            keys = best([keys, part.array("keys")[start:stop].reshape(len(keys), -1)], k)
        return keys


def plan_layout(stage: Stage, root: Path, search: Search) -> Task:
    return stage.task(root, lay_out, search.census, search.queries, search.against, search.width, budget())


def plan(stage: Stage, root: Path, search: Search, layout: Part) -> list[list[Task]]:
    """Waves of searches and merges. The last wave writes the lists, in corpus order."""
    spans, k = spans_of(layout), search.width
    found = {span: Found(span, ()) for span in spans if span.asks}
    plan: list[list[Task]] = []
    for meetings in waves(spans):
        frozen, searches = dict(found), []
        for span, others in meetings:
            # A block that only offers has no list. Nor does one that this block cannot be a neighbour in.
            partners = [frozen[other] if span.offers and other.asks else other for other in others]
            task = stage.task(root, search_blocks, search.census, layout, search.metric, k, frozen[span], partners)
            searches.append(task)
            for touched in {span, *(partner.span for partner in partners if isinstance(partner, Found))}:
                found[touched] = Found(touched, (*found[touched].parts, task.part))
        merges = {span: stage.task(root, merge, x, k) for span, x in found.items() if len(x.parts) > sizes.FAN_IN // 2}
        found.update({span: Found(span, (task.part,)) for span, task in merges.items()})
        plan += [searches, list(merges.values())]

    rows, step = layout.facts()["rows"], max(1, sizes.BLOCK_KEYS // k)
    lists = list(found.values())
    return [
        *plan,
        [stage.task(root, gather, layout, lists, k, x, min(x + step, rows)) for x in range(0, rows, step)],
    ]


def search_blocks(
    draft: Draft,
    census: Part,
    layout: Part,
    metric: Metric,
    k: int,
    resident: Found,
    partners: list[Found | Span],
) -> Record:
    from lowbow.geometry.metrics import embed
    from lowbow.geometry.search import Block, search

    rows = layout.table("rows")

    def load(side: Found | Span) -> Block:
        span = side.span if isinstance(side, Found) else side
        places, slots = (rows[name][span.start : span.stop].to_numpy() for name in ("place", "slot"))
        limits = distances_of(side.read(k)[:, -1]) if isinstance(side, Found) else np.full(len(places), -np.inf, "f4")
        return Block(embed(read_curves(census, slots), metric), places, limits)

    streamed = load(resident)
    mine = np.full((len(streamed.places), k), NOBODY)
    lists = {}
    for partner in partners:
        theirs, new = search(streamed if partner == resident else load(partner), streamed, k)
        mine = best([mine, new], k)
        np.minimum(streamed.limits, distances_of(mine[:, -1]), out=streamed.limits)
        if isinstance(partner, Found):
            lists[partner.span] = theirs
    return _write(draft, {**lists, resident.span: mine})


def merge(draft: Draft, found: Found, k: int) -> Record:
    return _write(draft, {found.span: found.read(k)})


def _write(draft: Draft, lists: dict[Span, Keys]) -> Record:
    draft.array("keys", np.concatenate([keys.ravel() for keys in lists.values()]))
    blocks, start = {}, 0
    for span, keys in lists.items():
        blocks[str(span.number)] = [start, start + keys.size]
        start += keys.size
    return {"blocks": blocks}


def gather(draft: Draft, layout: Part, lists: list[Found], k: int, start: int, stop: int) -> Record:
    sources = layout.table("sources")["row"][start:stop].to_numpy()
    keys = np.full((stop - start, k), NOBODY)
    for found in lists:
        inside = (sources >= found.span.start) & (sources < found.span.stop)
        if inside.any():
            keys[inside] = found.read(k)[sources[inside] - found.span.start]
    draft.array("neighbor", places_of(keys))
    draft.array("distance", distances_of(keys))
    return {"start": start, "stop": stop, "pairs": int((keys != NOBODY).sum())}


def read_lists(part: Part) -> tuple[int, NDArray[np.int32], NDArray[np.float32]]:
    """The place of the first row, then [row, rank] neighbours (-1 for nobody) and their distances."""
    return part.facts()["start"], part.array("neighbor"), part.array("distance")
