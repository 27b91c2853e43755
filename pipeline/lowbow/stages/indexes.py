"""A block's index for the approximate search: its sketches in the order of their cells, and the cells' signposts."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lowbow.engine.task import Tasks
from lowbow.ragged import offsets_of
from lowbow.stages import sizes
from lowbow.stages.curves import space_of
from lowbow.stages.layout import Layout, Span
from lowbow.stages.recall import TUNING, Truth, read_sample, write_nearest
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record
from lowbow.storage.waiting import ahead

if TYPE_CHECKING:
    from lowbow.geometry.scoring import ByWord
    from lowbow.geometry.sketches import Sketches

SIGNPOSTS = 0.16
"""A word is on so many signposts, times the root of the documents. That keeps the search's growth near n^1.5."""

FEWEST_SIGNPOSTS = 4
"""In each block."""

SKETCHES, POSTED = ("lengths", "indices", "values"), ("dense", "starts", "postings")
"""The arrays of an index's sketches, and of its signposts."""


@dataclass(frozen=True)
class Index:
    span: Span
    part: Part

    def fetched(self, *names: str) -> "Index":
        return Index(self.span, self.part.fetched(*names))

    def rows(self) -> NDArray[np.int64]:
        """Of the layout, in the order of the cells."""
        return self.span.start + self.part.array("order").astype(np.int64)

    def sketches(self) -> "Sketches":
        from lowbow.geometry.sketches import Sketches

        lengths, indices, values = map(self.part.fetched(*SKETCHES).array, SKETCHES)
        return Sketches(offsets_of(lengths), indices, values, self.part.facts()["words"])

    def reluctance(self) -> NDArray[np.uint16]:
        return self.part.array("reluctance")

    def signposts(self) -> "ByWord":
        from lowbow.geometry.scoring import ByWord

        return ByWord(self.part.facts()["cells"], *map(self.part.fetched(*POSTED).array, POSTED))


def fetch_indexes(indexes: list[Index], *names: str) -> Iterator[Index]:
    return ahead(indexes[0].part.root, lambda index: index.fetched(*names), indexes, sizes.LARGE_LEAD)


def most_candidates(k: int) -> int:
    """That the tuning tries."""
    return 8 * k + 20


def plan(tasks: Tasks, layout: Layout, sample: Part, k: int, seed: int) -> tuple[dict[Span, Index], Truth]:
    spans = layout.spans()
    density, indexes = SIGNPOSTS / sqrt(spans[-1].stop), {}
    for span in spans:
        cells_per_word = max(FEWEST_SIGNPOSTS, round(density * len(span)))
        indexes[span] = Index(span, tasks.add(index_block, layout, span, cells_per_word, seed, sample, k))
    return indexes, Truth(layout, sample, [indexes[span].part for span in spans if span.offers], k)


def index_block(
    draft: Draft, layout: Layout, span: Span, cells_per_word: int, seed: int, sample: Part, k: int
) -> Record:
    """While the block is at hand, the sample's queries find their nearest in it, and their best by sketch."""
    from lowbow.geometry import cells, clusters
    from lowbow.geometry.outlines import outline
    from lowbow.geometry.probing import rank_among
    from lowbow.geometry.scoring import by_word
    from lowbow.geometry.sketches import sketch

    points, queries = layout.points(span), read_sample(layout, sample)
    if span.offers:
        write_nearest(draft, queries, points, span, k)
    positions = np.array([x.mu for x in space_of(layout.census).samples])
    sketches = sketch(points, positions)
    del points
    order = clusters.arrange(sketches, np.random.default_rng([seed, span.number]))
    sketches = sketches[order]
    if span.offers:
        asking = sketch(queries, positions)[np.arange(len(queries.half_norms))[TUNING]]
        nameless, room = np.full(len(asking), -1), most_candidates(k) + 1  # as a query finds itself
        draft.array("ranked", rank_among([(sketches, span.start + order)], asking, nameless, room))
    outlines = outline(sketches)
    signposts = by_word(cells.signposts(outlines, cells_per_word))
    draft.array("order", order.astype(np.int32))
    draft.array("lengths", np.diff(sketches.indptr).astype(np.int32))
    draft.array("indices", sketches.indices)
    draft.array("values", sketches.values)
    draft.array("reluctance", cells.reluctance(outlines))
    for name in POSTED:
        draft.array(name, getattr(signposts, name))
    common = signposts.dense.sum(axis=1, dtype=np.int64)
    return {"words": sketches.dimensions, "cells": signposts.columns, "common": common.tolist()}
