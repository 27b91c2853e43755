"""Plotly figures of curves, for notebooks. A curve looks smooth from about 50 samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowbow.errors import InputError, choices
from lowbow.geometry import calculus, simplex
from lowbow.geometry.curves import Curves, positions_of
from lowbow.report.charts import local_words
from lowbow.report.style import COLOURS, GREY, POSITION, Figure, figure, shown

__all__ = ["contours", "curve", "speed"]

_MOST_CURVES = 20

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


def curve(curves: Curves, words: Sequence[str]) -> Any:
    """With three words, paths on the triangle. Otherwise one document's weightiest words, by position.

    `words` are the vectorizer's `get_feature_names_out()`.
    """
    positions = _checked(curves)
    if len(words) != curves.n_words:
        raise InputError(f"The curves have {curves.n_words:,} words, not {len(words):,}. Give get_feature_names_out().")
    if curves.n_words != 3:
        if len(curves) != 1:
            raise InputError("With more than three words, one curve fills a figure. Give one, as in curves[0].")
        return _plotly(local_words(curves, [words[x] for x in curves.indices]))
    traces = []
    for row, points in enumerate(curves.toarray()):
        (x, y), sizes = (points @ _CORNERS).T.tolist(), [11] + [4] * (len(points) - 1)
        labels = [f"at {position:.0%}" for position in positions]
        trace = {"x": x, "y": y, "text": labels, "mode": "lines+markers", "marker": {"size": sizes}}
        traces.append({**trace, "name": f"document {row}", "hoverinfo": "name+text"})
    return _plotly(_on_triangle(traces, words))


def speed(curves: Curves) -> Any:
    """Each curve's Fisher speed. It peaks where the words change."""
    positions = _checked(curves)
    middles = ((positions[1:] + positions[:-1]) / 2).tolist()
    traces = [
        {"x": middles, "y": own.tolist(), "mode": "lines", "name": f"document {row}"}
        for row, own in enumerate(calculus.speed(curves))
    ]
    return _plotly(figure(traces, POSITION, "Speed", xx={"tickformat": ".0%"}))


def contours(center: ArrayLike, metric: str = "fisher", words: Sequence[str] = ("1", "2", "3")) -> Any:
    """Lines of equal Fisher or Euclidean distance from a histogram of three words."""
    if metric not in (metrics := ("fisher", "euclidean")):
        raise InputError(f'There are no contours for "{metric}". {choices(metric, metrics)}')
    if (point := simplex.maximum_likelihood(center)).shape != (3,) or len(words) != 3:
        raise InputError("The triangle has three words. Give a centre such as [0.2, 0.3, 0.5].")
    x, y = np.linspace(0, 1, 201), np.linspace(0, _CORNERS[2, 1], 175)
    third = y[:, None] / _CORNERS[2, 1] + 0 * x
    grid = np.stack([1 - x - third / 2, x - third / 2, third], axis=-1)
    inside, distances = (grid >= 0).all(axis=-1), np.full(third.shape, np.nan)
    some = grid[inside]
    distances[inside] = simplex.distance(point, some) if metric == "fisher" else np.linalg.norm(some - point, axis=1)
    lines = {"type": "contour", "x": x, "y": y, "z": distances, "ncontours": 14, "showscale": False, "name": metric}
    lines |= {"contours": {"coloring": "none", "showlabels": True}, "line": {"color": COLOURS[0]}}
    [across], [up] = (point @ _CORNERS)[:, None].tolist()
    dot = {"x": [across], "y": [up], "mode": "markers", "name": "centre", "marker": {"color": COLOURS[1], "size": 9}}
    return _plotly(_on_triangle([lines, dot], words))


def _checked(curves: Curves) -> NDArray[np.float64]:
    positions = positions_of(curves, 2)
    if not 0 < len(curves) <= _MOST_CURVES or not np.diff(curves.indptr).all():
        raise InputError(
            f"A figure takes 1 to {_MOST_CURVES} documents that each have a curve. Pick some, as in curves[:3]."
        )
    return positions


def _on_triangle(traces: list[dict[str, Any]], words: Sequence[str]) -> Figure:
    path = "M" + "L".join(f"{x},{y}" for x, y in _CORNERS) + "Z"
    edge = {"type": "path", "path": path, "line": {"color": GREY}, "layer": "below"}
    names = [
        {"x": x, "y": y, "text": shown(word), "showarrow": False, "yshift": 12 if y else -12}
        for (x, y), word in zip(_CORNERS.tolist(), words, strict=True)
    ]
    across, up = {"visible": False, "range": [-0.1, 1.1]}, {"visible": False, "range": [-0.1, 1], "scaleanchor": "x"}
    return figure(traces, "", "", 440, xx=across, yy=up, shapes=[edge], annotations=names)


def _plotly(spec: Figure) -> Any:
    import plotly.graph_objects as go

    return go.Figure(spec)
