"""The best that each document of one block has met in one other block.

A candidate's key has ONE - score in place of a distance. While two blocks meet, keys are *short*: they hold the
candidate's number in its own block, and fit in 32 bits, so that a list takes few vectors. In a block of more than
65,535 documents that number takes the place of the score's last bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.cells import CELL
from lowbow.geometry.jit import compiled, inlined
from lowbow.geometry.panel import AHEAD, ONE
from lowbow.geometry.ranking import Keys
from lowbow.geometry.sketches import Sketches
from lowbow.geometry.standings import Packed, expect_list, insert, make_standings

EMPTY = np.uint32(2**32 - 1)


class Candidates(NamedTuple):
    """Documents, and their lists. Those that join others' lists have consecutive names, in any order."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.uint16]
    dimensions: int
    names: NDArray[np.int64]  # what others' keys call them
    first_name: int
    numbers: int  # the bits of a short key that say which of these it names
    room: int
    best: NDArray[np.uint32]  # [document, padded room]: standings of short keys
    gates: NDArray[np.uint16]  # [padded document]: the least score that could join them


def make_candidates(sketches: Sketches, names: NDArray[np.int64], room: int = 0) -> Candidates:
    gates = np.full(len(names) + CELL, ONE, np.uint16)
    gates[: len(names)] = 1 if room else ONE
    numbers = 2 ** max(16, len(names).bit_length()) - 1  # more than any number, so that no key is `EMPTY`
    arrays, best = (sketches.indptr, sketches.indices, sketches.values), make_standings(len(names), room, EMPTY)
    return Candidates(*arrays, sketches.dimensions, names, int(names.min()), numbers, room, best, gates)


def demand(lists: Candidates, last: Keys) -> None:
    """Admit only candidates as good as the `last` key of each document's known ones."""
    gates = lists.gates[: len(last)]
    gates[:] = np.maximum(gates, ONE - (last >> 32))


@inlined
def offer(lists: Candidates, document: Any, others: Candidates, other: Any, score: Any) -> None:
    name = others.names[other]
    if lists.room and name != lists.names[document]:
        gap = (ONE - np.int64(score)) << 16
        insert(lists.best, document, (gap & ~others.numbers) | (name - others.first_name))
        last = np.int64(lists.best[document, np.uint64(lists.room - 1)])
        lists.gates[document] = max(lists.gates[document], ONE - ((last | others.numbers) >> 16))


def collect(lists: Candidates, others: Candidates, rows: NDArray[np.int64] | None = None) -> Packed:
    """Empty the lists of what they met among the `others`, as whole keys. They come by name, or in the order given."""
    if rows is None:
        rows = np.empty_like(lists.names)
        rows[lists.names - lists.first_name] = np.arange(len(rows))
    counts, packed = np.empty(len(lists.names), np.int32), np.empty(len(lists.names) * lists.room + 1, np.int64)
    end = _collect(lists, rows, others.first_name, others.numbers, counts, packed)
    lists.best.fill(EMPTY)
    return counts, packed[:end].copy()


@compiled
def _collect(
    lists: Candidates, rows: NDArray[np.int64], first_name: int, numbers: int, counts: NDArray[np.int32], packed: Keys
) -> int:
    end = 0
    for index in range(len(rows)):
        expect_list(lists.best, rows[min(index + AHEAD, len(rows) - 1)])
        start = end
        for slot in range(lists.room):
            key = np.int64(lists.best[np.uint64(rows[index]), slot])
            packed[np.uint64(end)] = (key & ~numbers) << 16 | (first_name + (key & numbers))
            end += key != EMPTY
        counts[index] = end - start
    return end
