"""All distances between two sets of curves."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import Bound, compensated_bound, make_bounds
from lowbow.geometry.curves import Curves
from lowbow.geometry.exact import Ruler, make_ruler, mark, measure
from lowbow.geometry.jit import compiled
from lowbow.geometry.kinds import LARGEST_DISTANCE, METRICS, Metric
from lowbow.geometry.metrics import Points, check_comparable, embed
from lowbow.geometry.panel import (
    FREQUENT,
    Number,
    Panel,
    Stream,
    hold,
    last_postings,
    make_panel,
    make_stream,
    multiply_frequent,
    multiply_rare,
)
from lowbow.threads import threaded_map, threads_for

DEGREE = 7
"""The polynomial is then as good as float32."""

WIDEST = 1.6e-5
"""A pair whose bounds are further apart is measured in float64. The others get the middle."""

LONG, RARE_LIKENESS = 125, 0.1
"""Float32's bounds widen with a pair's words times its dot product. That product is guessed for each document, as its
mass in the frequent words and a little more. Two documents that are both past `LONG` are multiplied in float64.
"""

THREAD_WORK = 20_000_000
"""The least pairs, times the words of a document, that pay for a thread."""


class _Some(NamedTuple):
    places: NDArray[np.int64]
    points: Points


def pairwise_distances(
    curves: Curves, other: Curves | None = None, metric: Metric = "fisher", *, n_jobs: int | None = 1
) -> NDArray[np.float32]:
    """The distance from each of `curves` to each of `other`, or to each other, within 1e-5.

    A document without a curve is at the metric's largest distance from every other document. `n_jobs` counts threads,
    and -1 takes every core that the process may use.
    """
    check_comparable(curves, other, metric)
    triangle, threads = other is None, threads_for(n_jobs)
    other = curves if other is None else other
    matrix = np.full((len(curves), len(other)), LARGEST_DISTANCE[metric], np.float32)
    short_rows, long_rows = _short_and_long(curves, metric)
    short_columns, long_columns = (short_rows, long_rows) if triangle else _short_and_long(other, metric)
    _fill(matrix, short_rows, [short_columns, long_columns], np.float32, triangle, threads)
    _fill(matrix, long_rows, [long_columns], np.float64, triangle, threads)
    if triangle:
        np.fill_diagonal(matrix, 0)
    else:
        _fill(matrix, long_rows, [short_columns], np.float32, triangle, threads)
    return matrix


def _short_and_long(curves: Curves, metric: Metric) -> list[_Some | None]:
    words = np.diff(curves.indptr)
    frequent = curves.values[:, len(curves.samples) // 2] * (curves.indices < FREQUENT)
    masses = np.bincount(np.repeat(np.arange(len(words)), words), frequent, len(words))
    long = words * (masses + RARE_LIKENESS) > LONG
    kinds = np.flatnonzero((words > 0) & ~long), np.flatnonzero(long)
    return [_Some(places, embed(curves[places], metric)) if len(places) else None for places in kinds]


def _fill(
    matrix: NDArray[np.float32],
    rows: _Some | None,
    groups: list[_Some | None],
    number: Number,
    mirror: bool,
    threads: int,
) -> None:
    """Write the distances of some rows to groups of columns, and with `mirror` those across the diagonal too."""
    if not rows or not any(groups):
        return
    streamed, stream = rows.points, make_stream(rows.points, number)

    def scan(columns: _Some, shares: int, share: int) -> None:
        held = columns.points
        panel, cursors, ruler = make_panel(held, stream), last_postings(stream), make_ruler(held)
        lower, upper = make_bounds(held, streamed, number, DEGREE, compensated=True)
        target = LARGEST_DISTANCE[METRICS[held.metric]], rows.places, columns.places, matrix
        firsts = np.arange(0, len(columns.places), panel.dots.shape[1])[::-1][share::shares].copy()
        _scan(held, firsts, streamed, stream, panel, cursors, ruler, lower, upper, rows is columns, mirror, *target)

    for columns in filter(None, groups):
        shares = min(threads, 1 + len(rows.places) * len(columns.points.indices) // THREAD_WORK)
        threaded_map(partial(scan, columns, shares), range(shares), shares)


@compiled
def _scan(
    held: Points,
    firsts: NDArray[np.int64],
    streamed: Points,
    stream: Stream,
    panel: Panel,
    cursors: NDArray[np.int64],
    ruler: Ruler,
    lower: Bound,
    upper: Bound,
    triangle: bool,
    mirror: bool,
    largest: float,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    matrix: NDArray[np.float32],
) -> None:
    like = v.across_documents(stream.group)
    width, tile = v.size(like), panel.sums.shape[1]
    for first in firsts:
        rare = hold(panel, held, first, stream, cursors, first if triangle else 0)
        for start in range(first if triangle else 0, len(rows), tile):
            stop = min(start + tile, len(rows))
            multiply_rare(panel, rare, stream, start, stop)
            for row in range(start, stop):
                multiply_frequent(panel, stream, start, row)
                lowers = compensated_bound(lower, panel.dots, first, row, like)
                uppers = compensated_bound(upper, panel.dots, first, row, like)
                tight, marked = v.at_most(uppers - lowers, WIDEST), False
                v.store(panel.bounds, 0, v.minimum((lowers + uppers) * 0.5, largest))
                for lane in range(min(width, len(columns) - first)):
                    distance = panel.bounds[0, lane]
                    if not tight >> lane & 1:
                        if not marked:
                            marked = True
                            mark(ruler, streamed, row, marked)
                        distance = measure(ruler, streamed, row, held, first + lane)
                    matrix[rows[row], columns[first + lane]] = distance
                    if mirror:
                        matrix[columns[first + lane], rows[row]] = distance
                if marked:
                    mark(ruler, streamed, row, not marked)
