"""Candidates for neighbours, from a few cells.

A document *probes* each cell whose signpost scores high enough with it: it is scored against all 64 documents there at
once, and each pair may join either's candidates.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.candidates import Candidates, collect, demand, make_candidates, offer
from lowbow.geometry.cells import CELL
from lowbow.geometry.jit import compiled, inlined
from lowbow.geometry.overlap import Overlap, overlap, within
from lowbow.geometry.panel import AHEAD, ONE, aligned_zeros
from lowbow.geometry.ranking import NOBODY, Keys
from lowbow.geometry.scoring import SCORE, WIDTH, ByWord, Scores, Scoring, make_scoring, score_row
from lowbow.geometry.sketches import Sketches
from lowbow.geometry.standings import absorb, expect_list
from lowbow.ragged import longest_run

NARROWED_FROM = 1 << 20
"""Words. With more, two blocks keep only those they share. That saves nothing at half a million, and 30% at five."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A block, in the order of its cells."""

    outlines: Sketches
    signposts: ByWord
    thresholds: NDArray[np.uint16]  # [document]: the score with a signpost from which it probes
    candidates: Candidates


class _Cell(NamedTuple):
    """The working memory of one thread: a cell, dense over the words that it has."""

    slots: NDArray[np.unsignedinteger[Any]]  # [word]: its row of `dense`. Row 0 is zeros
    dense: NDArray[np.uint16]  # [slot, document]
    scores: Scores  # [document]


def _make_cell(hosts: Candidates) -> _Cell:
    dense = aligned_zeros(np.uint16, min(longest_run(hosts.indptr, CELL), hosts.dimensions) + 1, CELL)
    number = np.uint16 if len(dense) <= 2**16 else np.uint32  # half the bytes keep a large vocabulary in the cache
    return _Cell(aligned_zeros(number, hosts.dimensions), dense, aligned_zeros(np.uint16, CELL))


def probe(a: Cells, b: Cells) -> None:
    """Add to each block's candidates from the other. The two may be the same object."""
    if a is not b and a.candidates.dimensions > NARROWED_FROM:
        shared = overlap(a.candidates.indices, b.candidates.indices, a.candidates.dimensions)
        a, b = _narrowed(a, shared), _narrowed(b, shared)
    for guests, hosts in [(a, b)] if a is b else [(a, b), (b, a)]:
        cell, rows = _make_cell(hosts.candidates), np.empty(WIDTH * len(guests.outlines), np.int32)
        if a is b:  # its own cell first, which gives a document a tight limit at once
            everyone = np.arange(len(a.outlines), dtype=np.int32)
            starts = np.arange(0, len(everyone), CELL)
            deaf = a.candidates._replace(room=0, gates=np.full_like(a.candidates.gates, ONE))
            _visit(a.candidates, everyone, starts, np.minimum(starts + CELL, len(everyone)), deaf, 0, cell)
        masks = np.empty((-(-hosts.signposts.columns // WIDTH), len(guests.outlines)), np.int64)
        line = aligned_zeros(np.uint16, 1, hosts.signposts.dense.shape[1])
        _choose(make_scoring(guests.outlines, hosts.signposts), guests.thresholds, line, masks)
        if a is b:  # and not again
            masks[everyone // CELL // WIDTH, everyone] &= ~(np.int64(1) << everyone // CELL % WIDTH)
        for first, mask in zip(range(0, hosts.signposts.columns, WIDTH), masks, strict=True):
            starts = np.arange(WIDTH) * len(mask)
            stops, cells = starts.copy(), min(WIDTH, hosts.signposts.columns - first)
            _list_by_bit(mask, rows, stops)
            _visit(guests.candidates, rows, starts[:cells], stops[:cells], hosts.candidates, first, cell)


def _narrowed(cells: Cells, shared: Overlap) -> Cells:
    """It has the same lists. Outlines keep their numbers, by which signposts know them."""
    own = cells.candidates
    sketches = within(Sketches(own.indptr, own.indices, own.values, own.dimensions), shared, renumber=True)
    return replace(
        cells, outlines=within(cells.outlines, shared, renumber=False), candidates=own._replace(**vars(sketches))
    )


def rank_among(
    blocks: Iterable[tuple[Sketches, NDArray[np.int64]]], sketches: Sketches, names: NDArray[np.int64], room: int
) -> Keys:
    """The best candidates of a few documents among all of some blocks, which are sketches and their names."""
    hosts, keys = make_candidates(sketches, np.array(names), room), np.full((len(names), room), NOBODY)
    cell, starts = _make_cell(hosts), np.zeros(-(-len(names) // CELL), np.int64)
    for block in blocks:
        guests = make_candidates(*block)
        _visit(guests, np.arange(len(guests.names), dtype=np.int32), starts, starts + len(guests.names), hosts, 0, cell)
        absorb(keys, *collect(hosts, guests, np.arange(len(names))))
        demand(hosts, keys[:, -1])
    return keys


@compiled
def _choose(scoring: Scoring, thresholds: NDArray[np.uint16], line: Scores, masks: NDArray[np.int64]) -> None:
    """A bit for each score that reaches its row's threshold."""
    like = v.numbers_across_documents(SCORE)
    for row in range(len(thresholds)):
        score_row(scoring, row, line, np.int64(0))
        for group in range(len(masks)):
            masks[group, row] = v.at_most(thresholds[row], v.load(line, group * WIDTH, like))


@compiled
def _list_by_bit(masks: NDArray[np.int64], rows: NDArray[np.int32], stops: NDArray[np.int64]) -> None:
    for row in range(len(masks)):
        mask = masks[row]
        while mask:
            bit = np.uint64(v.first_lane(mask))
            mask &= mask - 1
            rows[np.uint64(stops[bit])] = row
            stops[bit] += 1


@compiled
def _visit(
    guests: Candidates,
    rows: NDArray[np.int32],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    hosts: Candidates,
    first_cell: int,
    cell: _Cell,
) -> None:
    """The guests `rows[starts[i]:stops[i]]` probe cell `first_cell + i`."""
    like = v.numbers_across_documents(SCORE)
    for index in range(len(starts)):
        if starts[index] == stops[index]:
            continue
        first = (first_cell + index) * CELL
        last = min(first + CELL, len(hosts.names))
        _hold(cell, hosts, first, last)
        for visit in range(starts[index], stops[index]):
            _expect(guests, rows, visit, stops[index] - 1)
            row, sums = np.uint32(rows[np.uint64(visit)]), like
            for entry in range(guests.indptr[row], guests.indptr[row + 1]):
                slot = np.int64(cell.slots[np.uint32(guests.indices[np.uint64(entry)])])
                theirs = v.load(cell.dense, slot * CELL, like)
                sums = v.multiply_add_pairs(theirs, guests.values[np.uint64(entry)], sums)
            for_guest = v.at_most(guests.gates[row], sums)
            for_hosts = v.at_most(v.load(hosts.gates, first, like), sums)
            if not for_guest | for_hosts:
                continue
            v.store(cell.scores, 0, sums)
            while for_guest:
                lane = v.first_lane(for_guest)
                for_guest &= for_guest - 1
                offer(guests, row, hosts, np.uint32(first + lane), cell.scores[np.uint64(lane)])
            while for_hosts:
                lane = v.first_lane(for_hosts)
                for_hosts &= for_hosts - 1
                offer(hosts, np.uint32(first + lane), guests, row, cell.scores[np.uint64(lane)])
        for entry in range(hosts.indptr[first], hosts.indptr[last]):
            cell.slots[np.uint32(hosts.indices[np.uint64(entry)])] = 0


@inlined
def _hold(cell: _Cell, hosts: Candidates, first: int, last: int) -> None:
    used = 0
    for entry in range(hosts.indptr[first], hosts.indptr[last]):
        word = np.uint32(hosts.indices[np.uint64(entry)])
        slot = np.int64(cell.slots[word])
        used += slot == 0
        cell.slots[word] = slot | used * (slot == 0)
    dense = cell.dense.flat
    for place in range(CELL, (used + 1) * CELL):
        dense[np.uint64(place)] = 0
    for row in range(first, last):
        for entry in range(hosts.indptr[row], hosts.indptr[row + 1]):
            slot = cell.slots[np.uint32(hosts.indices[np.uint64(entry)])]
            cell.dense[slot, np.uint64(row - first)] = hosts.values[np.uint64(entry)]


@inlined
def _expect(guests: Candidates, rows: NDArray[np.int32], visit: int, last: int) -> None:
    """Guests lie all over memory. Fetch where a later one is, and the words of a nearer one."""
    v.prefetch(guests.indptr, np.int64(rows[np.uint64(min(visit + AHEAD, last))]))
    row = np.uint32(rows[np.uint64(min(visit + AHEAD // 2, last))])
    start = guests.indptr[row]
    v.prefetch(guests.names, np.int64(row))
    expect_list(guests.best, row)
    for line in range(5):
        v.prefetch_outer(guests.indices, start + 16 * line)
    for line in range(3):
        v.prefetch_outer(guests.values, start + 32 * line)
