"""All distances between two sets of curves."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import Bound, bound, make_bounds
from lowbow.geometry.curves import Curves
from lowbow.geometry.exact import Ruler, make_ruler, mark, measure
from lowbow.geometry.jit import compiled
from lowbow.geometry.kinds import LARGEST_DISTANCE, Metric
from lowbow.geometry.metrics import Points, check_comparable, embed
from lowbow.geometry.panel import (
    Panel,
    Stream,
    hold,
    last_postings,
    make_panel,
    make_stream,
    multiply_frequent,
    multiply_rare,
)

DEGREE = 7
"""The polynomial is then as good as float32."""

WIDEST = 1.6e-5
"""A pair whose bounds are further apart is measured in float64. The others get the middle."""


def pairwise_distances(curves: Curves, other: Curves | None = None, metric: Metric = "fisher") -> NDArray[np.float32]:
    """The distance from each of `curves` to each of `other`, or to each other, within 1e-5.

    A document without a curve is at the metric's largest distance from every other document.
    """
    check_comparable(curves, other, metric)
    triangle = other is None
    other = curves if other is None else other
    matrix = np.full((len(curves), len(other)), LARGEST_DISTANCE[metric], np.float32)
    rows, columns = np.flatnonzero(np.diff(curves.indptr)), np.flatnonzero(np.diff(other.indptr))
    if len(rows) and len(columns):
        streamed = embed(curves[rows], metric)
        held = streamed if triangle else embed(other[columns], metric)
        stream = make_stream(streamed, np.float32)
        work = make_panel(held, stream), last_postings(stream), make_ruler(held)
        bounds = make_bounds(held, streamed, np.float32, DEGREE)
        _scan(held, streamed, stream, *work, *bounds, triangle, LARGEST_DISTANCE[metric], rows, columns, matrix)
    if triangle:
        np.fill_diagonal(matrix, 0)
    return matrix


@compiled
def _scan(
    held: Points,
    streamed: Points,
    stream: Stream,
    panel: Panel,
    cursors: NDArray[np.int64],
    ruler: Ruler,
    lower: Bound,
    upper: Bound,
    triangle: bool,
    largest: float,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    matrix: NDArray[np.float32],
) -> None:
    like = v.across_documents(stream.group)
    width, tile = v.size(like), panel.sums.shape[1]
    for first in range((len(columns) - 1) // width * width, -1, -width):
        rare = hold(panel, held, first, stream, cursors, first if triangle else 0)
        for start in range(first if triangle else 0, len(rows), tile):
            stop = min(start + tile, len(rows))
            multiply_rare(panel, rare, stream, start, stop)
            for row in range(start, stop):
                multiply_frequent(panel, stream, start, row)
                lowers = bound(lower, panel.dots, 0, first, row, like)
                uppers = bound(upper, panel.dots, 0, first, row, like)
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
                    if triangle:
                        matrix[columns[first + lane], rows[row]] = distance
                if marked:
                    mark(ruler, streamed, row, not marked)
