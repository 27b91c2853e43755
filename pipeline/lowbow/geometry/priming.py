"""A first limit for documents that have none, from the best of a whole tile.

Without a limit every pair gets through the gate, and the first few to come make a poor one. So a panel's first tile
is multiplied ahead and swept twice: once with the gates raised to each document's largest dot products, and again,
for the other pairs, with the limits that those gave. Only the order of the offers changes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import called, inlined
from lowbow.geometry.panel import Numbers, Panel, Stream, aligned_zeros, multiply_frequent


class Primer(NamedTuple):
    """The working memory of one thread. The tile's dot products wait in the panel's sums."""

    largest: Numbers  # [rank, document]: its largest dot products
    offered: NDArray[np.int64]  # [row of the tile]: a mask of the pairs that a sweep has dealt with


def make_primer(panel: Panel, ranks: int) -> Primer:
    _, tile, width = panel.sums.shape
    return Primer(aligned_zeros(panel.sums.dtype, ranks, width), np.empty(tile, np.int64))


@called
def prime(primer: Primer, panel: Panel, stream: Stream, gates: Numbers, first: int, start: int, stop: int) -> None:
    """Finish the products with a tile, and raise the gates of the documents from `first` on."""
    zeros = least = v.numbers_across_documents(stream.group)
    width, ranks = v.size(zeros), len(primer.largest)
    for rank in range(ranks):
        v.store(primer.largest, rank * width, zeros)
    for row in range(start, stop):
        multiply_frequent(panel, stream, start, row)
        dots = v.load(panel.dots, 0, zeros)
        v.store(panel.sums, (row - start) * width, dots)
        primer.offered[row - start] = 0
        for rank in range(ranks):
            before = v.load(primer.largest, rank * width, zeros)
            least, dots = v.maximum(before, dots), v.minimum(before, dots)
            v.store(primer.largest, rank * width, least)
    v.store(gates, first, v.maximum(least, v.load(gates, first, zeros)))


@inlined
def replay(panel: Panel, stream: Stream, row: int, again: bool) -> None:
    """Put the products with a row of the tile into `panel.dots`. They are cleared unless wanted `again`."""
    zeros = v.numbers_across_documents(stream.group)
    v.store(panel.dots, 0, v.load(panel.sums, row * v.size(zeros), zeros))
    if not again:
        v.store(panel.sums, row * v.size(zeros), zeros)


@inlined
def unoffered(primer: Primer, row: int, alive: Any) -> Any:
    """The pairs of a mask that the sweep before did not have."""
    alive &= ~primer.offered[np.uint64(row)]
    primer.offered[np.uint64(row)] = alive
    return alive
