"""An exact search in several threads.

Threads share the held documents, but each keeps its own lists for the streamed ones. A streamed document that has no
limit yet would have each thread find and measure k neighbours for it. So a search is arranged to stream only
documents that have a limit, or that want no neighbours.
"""

import numpy as np

from lowbow.geometry.blocks import Block, make_block
from lowbow.geometry.metrics import cut
from lowbow.geometry.ranking import Keys, best, distances_of
from lowbow.geometry.routes import DOCUMENT_WORDS, work_of
from lowbow.geometry.search import search
from lowbow.threads import threaded_map

THREAD_WORK = 200_000_000
"""The least of a search's work that pays for a thread."""


def search_in_team(held: Block, streamed: Block, k: int, threads: int) -> tuple[Keys, Keys]:
    """The result of `search`, from at most so many threads. All documents of a block want neighbours, or none."""
    threads = min(threads, work_of(held, streamed) // THREAD_WORK, len(streamed.places))
    if threads < 2:
        return search(held, streamed, k)
    if held is streamed:
        keys = _join(held, k, threads)
        return keys, keys
    if (held.limits < 0).all():
        return search(streamed, held, k, threads)[::-1]
    return search(held, streamed, k, threads)


def _join(block: Block, k: int, threads: int) -> Keys:
    """Half of the threads join each half of a block with itself. Then all let the halves meet, within those limits."""
    teams = threads // 2, threads - threads // 2
    halves = _halves(block, np.sqrt(teams[0]) / np.sqrt(teams).sum())  # work grows with the square of a size
    width = min(k, len(block.places))

    def alone(side: int) -> Keys:
        half = halves[side]
        keys = best([search_in_team(half, half, k, teams[side])[0]], width)
        np.minimum(half.limits, distances_of(keys[:, -1]), out=half.limits)
        return keys

    within = threaded_map(alone, range(2), 2)
    across = search_in_team(*halves, k, threads)
    return np.concatenate([best([*lists], width) for lists in zip(within, across, strict=True)])


def _halves(block: Block, share: float) -> tuple[Block, Block]:
    """The first has about a `share` of the load, and neither is empty."""
    load = block.points.indptr + DOCUMENT_WORDS * np.arange(len(block.places) + 1)
    middle = int(np.clip(np.searchsorted(load, share * load[-1]), 1, len(block.places) - 1))

    def part(rows: slice) -> Block:
        return make_block(cut(block.points, rows), block.places[rows], block.limits[rows])

    return part(slice(middle)), part(slice(middle, None))
