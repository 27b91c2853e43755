"""All distances between two sets of curves."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.bounds import Bound, bound, make_bounds
from lowbow.geometry.curves import Curves
from lowbow.geometry.jit import compiled
from lowbow.geometry.kinds import LARGEST_DISTANCE, Metric
from lowbow.geometry.metrics import Points, check_comparable, embed, exact_distance
from lowbow.geometry.panel import (
    Panel,
    Stream,
    hold,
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
        stream = make_stream(streamed)
        lower, upper = make_bounds(held, streamed, DEGREE)
        largest, dots = np.float32(LARGEST_DISTANCE[metric]), np.empty(len(held.weights))
        panel = make_panel(held, stream)
        _scan(held, streamed, stream, panel, lower, upper, triangle, largest, dots, rows, columns, matrix)
    if triangle:
        np.fill_diagonal(matrix, 0)
    return matrix


@compiled
def _scan(
    held: Points,
    streamed: Points,
    stream: Stream,
    panel: Panel,
    lower: Bound,
    upper: Bound,
    triangle: bool,
    largest: np.float32,
    dots: NDArray[np.float64],
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    matrix: NDArray[np.float32],
) -> None:
    like = v.across_documents(stream.group)
    width, tile = v.size(like), panel.sums.shape[1]
    for first in range(0, len(columns), width):
        rare = hold(panel, held, first, stream.postings)
        present = min(width, len(columns) - first)
        end = first + present if triangle else len(rows)
        for start in range(0, end, tile):
            stop = min(start + tile, end)
            multiply_rare(panel, rare, stream, start, stop)
            for row in range(start, stop):
                multiply_frequent(panel, stream, start, row)
                lowers = bound(lower, panel.dots, first, row, like)
                uppers = bound(upper, panel.dots, first, row, like)
                tight = v.at_most(uppers - lowers, WIDEST)
                v.store(panel.dots, 0, v.minimum((lowers + uppers) * 0.5, largest))
                for lane in range(present):
                    distance = panel.dots[0, lane]
                    if not tight >> lane & 1:
                        distance = np.float32(exact_distance(held, first + lane, streamed, row, dots))
                    matrix[rows[row], columns[first + lane]] = distance
                    if triangle:
                        matrix[columns[first + lane], rows[row]] = distance
