"""The panel kernel: dot products between curves at all samples at once, in floats or in 16-bit fixed point.

Words are numbered by falling document frequency. A *panel* is a few documents held dense over the frequent words; a
*stream* of other documents goes past it with the sums in registers. The rare words go through the stream's inverted
index, a tile of documents at a time. A caller's loop is

    for each panel:                 hold
        for each tile:              multiply_rare
            for each of its rows:   multiply_frequent, then read `panel.dots`

Each dot product adds the rare words in order and then the frequent ones, whichever document is in the panel. So its
value does not depend on how documents are put into blocks, unless the stream is `fitted` to its block.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import called, compiled, inlined
from lowbow.geometry.metrics import Points
from lowbow.ragged import longest_run, offsets_of

Number = type[np.float64] | type[np.float32] | type[np.uint16]
Numbers = NDArray[Any]

FREQUENT = 256
FREQUENT_ALONE = 1024
"""With one sample a word takes less of the cache, so more of them are dense. So too in float64, which is for long
documents.
"""

DENSE_FROM = 3
"""A further word is quicker dense if so many of a panel's documents have it. In long documents thousands do."""

DENSE_BYTES = 2 << 20

TILE_BYTES = 512 << 10
CACHE_LINE = 64
HUGE_PAGE = 2 << 20

AHEAD = 8
"""Posting lists lie all over memory, so each is fetched this many lists before its turn."""

NEGLIGIBLE = 1e-18
"""Smaller floats count as zero: their products would be subnormal, which is slow on many CPUs."""

ONE = 65535
"""In fixed point. Values are rounded up, and the product of two is ONE * ONE / 65536 times the true one."""


class Stream(NamedTuple):
    """Documents laid out to go past panels. Samples come in groups, one for each pass."""

    frequent: int
    starts: NDArray[np.int64]  # [document + 1], into the next two
    words: NDArray[np.uint16]  # [frequent entry]
    values: Numbers  # [group, frequent entry, sample]
    postings: NDArray[np.int64]  # [word + 1], into the next two; each word's list ends with a sentinel
    documents: NDArray[np.uint32]  # [posting]
    lanes: Numbers  # [group, posting, padded sample]
    group: tuple[Any, ...]


class Panel(NamedTuple):
    """The working memory of one thread."""

    dense: Numbers  # [group, frequent word, sample, document]
    cursors: NDArray[np.int64]  # [rare entry]: the next posting of its word
    owners: NDArray[np.int64]  # [rare entry]: its document
    lanes: Numbers  # [group, rare entry, padded sample]
    sums: Numbers  # [group, row of the tile, document x padded sample]
    dots: Numbers  # [sample, document]: the products with the current row
    bounds: NDArray[np.float32]  # [2, document]: room for the caller's lower and upper bounds


def aligned_zeros(number: Any, *shape: int) -> Numbers:
    """An array that starts on a cache line, so that no vector straddles two.

    A large one starts on a huge page, which NumPy asks for from 4 MB on. Its lines then spread evenly over the cache.
    """
    size = prod(shape) * np.dtype(number).itemsize
    unit = HUGE_PAGE if size > HUGE_PAGE // 32 else CACHE_LINE
    lazy = size > 4 * HUGE_PAGE  # it may never touch all of its pages. A smaller one need not clear its padding
    memory = np.zeros(size + 2 * unit, np.uint8) if lazy else np.empty(size + 2 * unit, np.uint8)
    start = -memory.ctypes.data % unit
    if not lazy:
        memory[start : start + size] = 0
    return np.ndarray(shape, number, memory, start)


def make_stream(points: Points, number: Number, fitted: bool = False) -> Stream:
    """A `fitted` one has as many frequent words as suit these documents."""
    samples = len(points.weights)
    groups = -(-samples // v.LARGEST_GROUP)
    group = -(-samples // groups)
    frequent = FREQUENT if samples > 1 and number is not np.float64 else FREQUENT_ALONE
    counts = np.bincount(points.indices, minlength=max(points.dimensions, frequent))
    if fitted:
        width = v.panel_width(group, 8 * number().itemsize)
        most = DENSE_BYTES // (groups * group * width * number().itemsize)
        frequent += _worth_holding(counts[frequent:most], width / max(1, len(points.half_norms)))
    entries = counts[:frequent].sum()
    counts[:frequent] = 0
    postings = offsets_of(counts + (counts > 0))
    stream = Stream(
        frequent,
        np.zeros(len(points.indptr), np.int64),
        np.empty(entries, np.uint16),
        aligned_zeros(number, groups, entries, group),
        postings,
        np.full(postings[-1], 2**32 - 1, np.uint32),
        aligned_zeros(number, groups, postings[-1], v.lane_count(group, 8 * number().itemsize)),
        (number(),) * group,
    )
    _fill(points, stream, postings.copy())
    return stream


def _worth_holding(counts: NDArray[np.int64], share: float) -> int:
    """How many of the words with these counts to hold dense, for panels with a `share` of the stream's documents.

    A panel multiplies a dense word with each streamed document that has it, and clears it once.
    """
    gains = counts * (counts - 1) * share - DENSE_FROM * (counts + 1)
    return int(np.argmax(np.cumsum(np.append(0, gains))))


def make_panel(points: Points, stream: Stream) -> Panel:
    """Room for any of the panels that `points` is cut into."""
    groups, group, number = len(stream.values), len(stream.group), stream.values.dtype
    width, lanes = v.panel_width(group, 8 * number.itemsize), stream.lanes.shape[2]
    entries = longest_run(points.indptr, width)
    # One more cache line a row: at a stride that is a power of two, the rows would compete for the same sets.
    stride = width * lanes + (CACHE_LINE // number.itemsize if lanes > 1 else 0)
    return Panel(
        aligned_zeros(number, groups, stream.frequent, group, width),
        np.empty(entries, np.int64),
        np.empty(entries, np.int64),
        aligned_zeros(number, groups, entries, lanes),
        aligned_zeros(number, groups, max(64, TILE_BYTES // (number.itemsize * stride * groups)), stride),
        aligned_zeros(number, groups * group, width),
        aligned_zeros(np.float32, 2, width),
    )


@inlined
def _copy_samples(points: Points, entry: int, stream: Stream, target: Numbers, place: int, step: int) -> None:
    """Write an entry's samples into each group of `target`, `step` apart from the flat `place` on."""
    group, flat = len(stream.group), target.flat
    for index in range(len(target)):
        for sample in range(min(group, len(points.weights) - index * group)):
            value: Any = np.float64(points.values[np.uint64(entry), np.uint64(index * group + sample)])
            if isinstance(stream.group[0], np.uint16):
                value = min(ONE, np.ceil(value * ONE))
            flat[place + sample * step] = value if value > NEGLIGIBLE else 0.0
        place += target.strides[0] // target.itemsize


@compiled
def _fill(points: Points, stream: Stream, ends: NDArray[np.int64]) -> None:
    filled = 0
    for row in range(len(stream.starts) - 1):
        for entry in range(points.indptr[row], points.indptr[row + 1]):
            word = points.indices[entry]
            if word < stream.frequent:
                stream.words[filled] = word
                _copy_samples(points, entry, stream, stream.values, filled * len(stream.group), 1)
                filled += 1
            else:
                stream.documents[ends[word]] = row
                _copy_samples(points, entry, stream, stream.lanes, ends[word] * stream.lanes.shape[2], 1)
                ends[word] += 1
        stream.starts[row + 1] = filled


@inlined
def _word_at(points: Points, entry: int) -> Any:
    return np.int64(points.indices[np.uint64(min(entry, len(points.indices) - 1))])


@called
def hold(panel: Panel, points: Points, first: int, stream: Stream, cursors: NDArray[np.int64], start: int) -> int:
    """Put the documents from `first` on into the panel, to meet the stream's rows from `start` on.

    `cursors` has a posting for each word that is not before row `start`. It starts at the sentinels and moves back, so
    `start` may only fall from one call to the next. Returns how many rare entries have postings to meet.
    """
    _, frequent, group, width = panel.dense.shape
    dense = panel.dense.flat
    for place in range(panel.dense.size):
        dense[place] = 0
    rare = 0
    for owner in range(min(width, len(points.half_norms) - first)):
        for entry in range(points.indptr[first + owner], points.indptr[first + owner + 1]):
            word = points.indices[entry]
            if word < frequent:
                _copy_samples(points, entry, stream, panel.dense, word * group * width + owner, width)
                continue
            soon, later = _word_at(points, entry + AHEAD), _word_at(points, entry + 3 * AHEAD)
            v.prefetch(cursors, later)
            v.prefetch(stream.postings, later)
            v.prefetch(stream.documents, cursors[np.uint64(soon)] - 1)
            posting = cursors[word] if start else stream.postings[word]
            while posting > stream.postings[word] and stream.documents[posting - 1] >= start:
                posting -= 1
            cursors[word] = posting
            if posting < stream.postings[word + 1] - 1:
                panel.cursors[rare], panel.owners[rare] = posting, owner
                _copy_samples(points, entry, stream, panel.lanes, rare * panel.lanes.shape[2], 1)
                rare += 1
    return rare


def last_postings(stream: Stream) -> NDArray[np.int64]:
    """The `cursors` that `hold` starts from."""
    return np.maximum(stream.postings[1:] - 1, stream.postings[:-1])


@called
def multiply_rare(panel: Panel, rare: int, stream: Stream, start: int, stop: int) -> None:
    """Add the rare words' products with the stream's rows `start` to `stop` into `panel.sums`."""
    like = v.across_samples(stream.group)
    lanes = v.size(like)
    groups, tile, stride = panel.sums.shape
    for index in range(groups):
        theirs = index * len(stream.documents) * lanes
        for entry in range(rare):
            mine = v.load(panel.lanes, (index * len(panel.cursors) + entry) * lanes, like)
            origin = (index * tile - start) * stride + panel.owners[entry] * lanes
            posting = panel.cursors[entry]
            ahead = panel.cursors[np.uint64(min(entry + AHEAD, rare - 1))]
            for line in range(2):
                v.prefetch(stream.documents, ahead + 16 * line)
                v.prefetch(stream.lanes, theirs + ahead * lanes + line * CACHE_LINE // stream.lanes.itemsize)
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
        dense, values = index * stream.frequent * step, index * len(stream.words) * group
        for entry in range(stream.starts[row], stream.starts[row + 1]):
            word = np.int64(stream.words[np.uint64(entry)])
            sums = v.add_scaled_rows(sums, panel.dense, dense + word * step, stream.values, values + entry * group)
        v.store_rows(panel.dots, index * step, sums)
