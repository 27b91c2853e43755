"""The panel kernel: float32 dot products between curves, at all samples at once.

Words are numbered by falling document frequency. A *panel* is a few documents held dense over the frequent
words; a *stream* of other documents goes past it with the sums in registers. The rare words go through the
stream's inverted index, a tile of documents at a time. A caller's loop is

    for each panel:                 hold
        for each tile:              multiply_rare
            for each of its rows:   multiply_frequent, then read `panel.dots`

Each dot product adds the rare words in order and then the frequent ones, whichever document is in the panel.
So its value does not depend on how documents are put into blocks.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import called, compiled, inlined
from lowbow.geometry.metrics import Points
from lowbow.ragged import offsets_of

FREQUENT = 256
TILE_BYTES = 256 << 10
CACHE_LINE = 16  # in float32

NEGLIGIBLE = 1e-18
"""Smaller values count as zero: their products would be subnormal, which is slow on many CPUs."""


class Stream(NamedTuple):
    """Documents laid out to go past panels. Samples come in groups, one for each pass."""

    starts: NDArray[np.int64]  # [document + 1], into the next two
    words: NDArray[np.uint16]  # [frequent entry]
    values: NDArray[np.float32]  # [group, frequent entry, sample]
    postings: NDArray[np.int64]  # [word + 1], into the next two; each word's list ends with a sentinel
    documents: NDArray[np.uint32]  # [posting]
    lanes: NDArray[np.float32]  # [group, posting, padded sample]
    group: tuple[int, ...]


class Panel(NamedTuple):
    """The working memory of one thread."""

    dense: NDArray[np.float32]  # [group, frequent word, sample, document]
    cursors: NDArray[np.int64]  # [rare entry]: the next posting of its word
    owners: NDArray[np.int64]  # [rare entry]: its document
    lanes: NDArray[np.float32]  # [group, rare entry, padded sample]
    sums: NDArray[np.float32]  # [group, row of the tile, document x padded sample]
    dots: NDArray[np.float32]  # [sample, document]: the products with the current row


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """An array that starts on a cache line, so that no vector straddles two."""
    memory = np.zeros(prod(shape) + CACHE_LINE, np.float32)
    start = -memory.ctypes.data // 4 % CACHE_LINE
    return memory[start : start + prod(shape)].reshape(shape)


def make_stream(points: Points) -> Stream:
    samples = len(points.weights)
    groups = -(-samples // v.LARGEST_GROUP)
    group = -(-samples // groups)
    counts = np.bincount(points.indices, minlength=max(points.dimensions, FREQUENT))
    frequent = counts[:FREQUENT].sum()
    counts[:FREQUENT] = 0
    postings = offsets_of(counts + (counts > 0))
    stream = Stream(
        np.zeros(len(points.indptr), np.int64),
        np.empty(frequent, np.uint16),
        aligned_zeros(groups, frequent, group),
        postings,
        np.full(postings[-1], 2**32 - 1, np.uint32),
        aligned_zeros(groups, postings[-1], v.lane_count(group)),
        (0,) * group,
    )
    _fill(points, stream.starts, stream.words, stream.values, postings.copy(), stream.documents, stream.lanes)
    return stream


def make_panel(points: Points, stream: Stream) -> Panel:
    """Room for any run of consecutive documents of `points`."""
    groups, group = len(stream.values), len(stream.group)
    width, lanes = v.panel_width(group), v.lane_count(group)
    entries = np.diff(np.append(points.indptr[::width], points.indptr[-1])).max()
    # One more cache line a row: at a stride that is a power of two, the rows would compete for the same sets.
    stride = width * lanes + CACHE_LINE
    return Panel(
        aligned_zeros(groups, FREQUENT, group, width),
        np.empty(entries, np.int64),
        np.empty(entries, np.int64),
        aligned_zeros(groups, entries, lanes),
        aligned_zeros(groups, max(64, TILE_BYTES // (4 * stride * groups)), stride),
        aligned_zeros(groups * group, width),
    )


@inlined
def _rounded(value: float) -> np.float32:
    return np.float32(value if value > NEGLIGIBLE else 0.0)


@inlined
def _copy_samples(points: Points, entry: int, target: NDArray[np.float32], place: int, group: int) -> None:
    for index in range(len(target)):
        for sample in range(min(group, len(points.weights) - index * group)):
            target[index, place, sample] = _rounded(points.values[entry, index * group + sample])


@compiled
def _fill(
    points: Points,
    starts: NDArray[np.int64],
    words: NDArray[np.uint16],
    values: NDArray[np.float32],
    ends: NDArray[np.int64],
    documents: NDArray[np.uint32],
    lanes: NDArray[np.float32],
) -> None:
    frequent, group = 0, values.shape[2]
    for row in range(len(starts) - 1):
        for entry in range(points.indptr[row], points.indptr[row + 1]):
            word = points.indices[entry]
            if word < FREQUENT:
                words[frequent] = word
                _copy_samples(points, entry, values, frequent, group)
                frequent += 1
            else:
                documents[ends[word]] = row
                _copy_samples(points, entry, lanes, ends[word], group)
                ends[word] += 1
        starts[row + 1] = frequent


@called
def hold(panel: Panel, points: Points, first: int, postings: NDArray[np.int64]) -> int:
    """Put the documents from `first` on into the panel. Returns how many rare entries have postings."""
    _, _, group, width = panel.dense.shape
    dense = panel.dense.flat
    for place in range(panel.dense.size):
        dense[place] = 0
    rare = 0
    for owner in range(min(width, len(points.half_norms) - first)):
        for entry in range(points.indptr[first + owner], points.indptr[first + owner + 1]):
            word = points.indices[entry]
            if word < FREQUENT:
                for index in range(len(panel.dense)):
                    for sample in range(min(group, len(points.weights) - index * group)):
                        value = points.values[entry, index * group + sample]
                        panel.dense[index, word, sample, owner] = _rounded(value)
            elif postings[word] < postings[word + 1]:
                panel.cursors[rare], panel.owners[rare] = postings[word], owner
                _copy_samples(points, entry, panel.lanes, rare, group)
                rare += 1
    return rare


@called
def multiply_rare(panel: Panel, rare: int, stream: Stream, start: int, stop: int) -> None:
    """Add the rare words' products with the stream's rows `start` to `stop` into `panel.sums`."""
    like = v.across_samples(stream.group)
    lanes = v.size(like)
    stride = v.size(v.across_documents(stream.group)) * lanes + CACHE_LINE
    groups, tile, _ = panel.sums.shape
    for index in range(groups):
        theirs = index * len(stream.documents) * lanes
        for entry in range(rare):
            mine = v.load(panel.lanes, (index * len(panel.cursors) + entry) * lanes, like)
            origin = (index * tile - start) * stride + panel.owners[entry] * lanes
            posting = panel.cursors[entry]
            while stream.documents[np.uint64(posting)] < stop:
                place = origin + np.int64(stream.documents[np.uint64(posting)]) * stride
                other = v.load(stream.lanes, theirs + posting * lanes, like)
                v.store(panel.sums, place, v.multiply_add(mine, other, v.load(panel.sums, place, like)))
                posting += 1
            if index == groups - 1:
                panel.cursors[entry] = posting


@inlined
def multiply_frequent(panel: Panel, stream: Stream, start: int, row: int) -> None:
    """Finish the products with one row of the tile at `start`, into `panel.dots`, and clear its sums."""
    group = len(stream.group)
    step = group * v.size(v.across_documents(stream.group))
    groups, tile, stride = panel.sums.shape
    for index in range(groups):
        sums = v.take_transposed(panel.sums, (index * tile + row - start) * stride, stream.group)
        dense, values = index * FREQUENT * step, index * len(stream.words) * group
        for entry in range(stream.starts[row], stream.starts[row + 1]):
            word = np.int64(stream.words[np.uint64(entry)])
            sums = v.add_scaled_rows(sums, panel.dense, dense + word * step, stream.values, values + entry * group)
        v.store_rows(panel.dots, index * step, sums)
