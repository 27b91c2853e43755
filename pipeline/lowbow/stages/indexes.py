"""A block's index for the approximate search: its sketches in the order of their cells, and the cells' signposts."""

from dataclasses import dataclass
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lowbow.engine.task import Tasks
from lowbow.ragged import offsets_of
from lowbow.stages.layout import Layout, Span
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

if TYPE_CHECKING:
    from lowbow.geometry.sketches import Sketches

SIGNPOSTS = 0.16
"""A word is on so many signposts, times the root of the documents. That keeps the search's growth near n^1.5."""

FEWEST_SIGNPOSTS = 4
"""In each block."""


@dataclass(frozen=True)
class Index:
    span: Span
    part: Part

    def rows(self) -> NDArray[np.int64]:
        """Of the layout, in the order of the cells."""
        return self.span.start + self.part.array("order").astype(np.int64)

    def read(self) -> "tuple[Sketches, Sketches]":
        """The sketches and the signposts."""
        from lowbow.geometry.sketches import Sketches

        indptr, words = offsets_of(self.part.array("lengths")), self.part.facts()["words"]
        both = Sketches(indptr, self.part.array("indices"), self.part.array("values"), words)
        return both.split(len(self.span))


def plan(tasks: Tasks, layout: Layout, seed: int) -> dict[Span, Index]:
    spans = layout.spans()
    density = SIGNPOSTS / sqrt(spans[-1].stop)
    return {
        span: Index(span, tasks.add(index_block, layout, span, max(FEWEST_SIGNPOSTS, round(density * len(span))), seed))
        for span in spans
    }


def index_block(draft: Draft, layout: Layout, span: Span, cells_per_word: int, seed: int) -> Record:
    from lowbow.geometry import cells
    from lowbow.geometry.sketches import join, sketch

    sketches = sketch(layout.points(span))
    order = cells.arrange(sketches, np.random.default_rng([seed, span.number]))
    sketches = sketches[order]
    signposts = cells.signposts(sketches, cells_per_word)
    both = join([sketches, signposts])
    draft.array("order", order.astype(np.int32))
    draft.array("lengths", np.diff(both.indptr).astype(np.int32))
    draft.array("indices", both.indices)
    draft.array("values", both.values)
    return {"words": both.dimensions, "cells": len(signposts), "common": cells.common_sums(signposts).tolist()}
