"""The report's figures, each from rows of a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.classifier import Classifier
from lowbow.analysis.results import SETTINGS
from lowbow.geometry.curves import Curves
from lowbow.report.style import COLOURS, GREY, POSITION, Figure, figure, shown

Row = dict[str, Any]

CLASSES, SETTINGS_SHOWN, WORDS = 20, 20, 6

_PERCENT = {"tickformat": ".0%"}


def _bars(names: list[object], values: list[float], title: str, axis: Row | None = None, **trace: Any) -> Figure:
    """Bars go by number, as two names may be shown alike."""
    places = list(range(len(names)))
    bars = {"type": "bar", "orientation": "h", "x": values, "y": places, "hoverinfo": "x", **trace}
    ticks = {"tickvals": places, "ticktext": list(map(shown, names)), "autorange": "reversed", "showgrid": False}
    return figure([bars], title, "", max(200, 70 + 20 * len(names)), xx=axis or {}, yy=ticks)


def classes(counts: list[tuple[object, int]]) -> Figure:
    top = sorted(counts, key=lambda pair: -pair[1])[:CLASSES]
    return _bars([name for name, _ in top], [count for _, count in top], "Documents")


def lengths(tokens: NDArray[np.int64]) -> Figure:
    counts = np.bincount(np.log2(np.maximum(tokens, 1)).astype(np.int64))
    first = int(np.argmax(counts > 0))
    names = [f"{2**x * (x > 0):,}\u2013{2 ** (x + 1) - 1:,}" for x in range(first, len(counts))]
    return figure(
        [{"type": "bar", "x": names, "y": counts[first:].tolist()}], "Tokens", "Documents", 260, xx={"type": "category"}
    )


def _intervals(rows: list[Row]) -> Row:
    above, below = ([abs(row[f"accuracy_{end}"] - row["accuracy"]) for row in rows] for end in ("high", "low"))
    return {"array": above, "arrayminus": below, "thickness": 1, "color": "#444"}


def _accuracies(names: list[object], rows: list[Row], marked: list[bool]) -> Figure:
    colours = {"color": [COLOURS[0] if own else GREY for own in marked]}
    axis = {**_PERCENT, "hoverformat": ".1%"}
    return _bars(
        names,
        [x["accuracy"] for x in rows],
        "Accuracy, with its 95% interval",
        axis,
        marker=colours,
        error_x=_intervals(rows),
    )


def compared(rows: list[Row]) -> Figure:
    names: list[object] = [f"{row['method']}  {row['accuracy']:.1%}" for row in rows]
    return _accuracies(names, rows, [row["method"] == "lowbow" for row in rows])


def sweep(rows: list[Row]) -> Figure | None:
    """The best settings at the largest size, named by what differs among them."""
    largest = max(row["train_size"] for row in rows)
    ours = [row for row in rows if row["method"] == "lowbow" and row["train_size"] == largest]
    if len(ours) < 2:
        return None
    keys = [key for key in SETTINGS if key != "chosen" and len({row[key] for row in ours}) > 1]
    best = sorted(ours, key=lambda row: (not row["chosen"], -row["accuracy"]))[:SETTINGS_SHOWN]
    chart = _accuracies([""] * len(best), best, [row["chosen"] for row in best])
    names = [", ".join(f"{key} {shown(row[key])}" for key in keys if row[key] is not None) for row in best]
    chart["layout"]["yaxis"]["ticktext"] = names
    return chart


def learning(rows: list[Row]) -> Figure | None:
    """The chosen setting, and the baselines with its classifier."""
    chosen, lines = next(row for row in rows if row["chosen"]), defaultdict(list)
    for row in rows:
        alike = all(row[key] == chosen[key] for key in Classifier.__dataclass_fields__)
        if row["chosen"] or (alike and row["method"] != "lowbow"):
            lines[row["method"]].append(row)
    if len(lines["lowbow"]) < 2:
        return None
    traces = [
        {
            "name": name,
            "x": [x["train_size"] for x in own],
            "y": [x["accuracy"] for x in own],
            "error_y": _intervals(own),
        }
        for name, own in lines.items()
    ]
    return figure(traces, "Training rows", "Accuracy", xx={"type": "log"}, yy=_PERCENT)


def positions(weights: list[float]) -> Figure:
    trace = {"x": [(x + 0.5) / len(weights) for x in range(len(weights))], "y": weights, "fill": "tozeroy"}
    return figure([trace], POSITION, "Weight in a distance", 220, xx=_PERCENT)


def local_words(one: Curves, words: Sequence[str]) -> Figure:
    """`words` are those of the document's entries."""
    positions = [round(sample.mu, 3) for sample in one.samples]
    traces = [
        {"x": positions, "y": one.values[x].astype(float).round(4).tolist(), "mode": "lines", "name": shown(words[x])}
        for x in np.argsort(-one.values.max(axis=1), kind="stable")[:WORDS]
    ]
    return shares(traces)


def shares(traces: list[dict[str, Any]]) -> Figure:
    return figure(traces, POSITION, "Share of the local histogram", xx=_PERCENT, yy=_PERCENT, showlegend=True)


def confusion(rows: list[Row]) -> Figure:
    """Of the largest classes. A cell's shade is its share of the label's row."""
    totals = Counter[object]()
    for row in rows:
        totals[row["label"]] += row["count"]
    names = sorted((name for name, _ in totals.most_common(CLASSES)), key=str)
    cells = {(row["label"], row["predicted"]): row["count"] for row in rows}
    counts = [[cells.get((label, said), 0) for said in names] for label in names]
    heat = {
        "type": "heatmap",
        "z": [[round(x / totals[label], 3) for x in own] for label, own in zip(names, counts, strict=True)],
        "text": [[str(x or "") for x in own] for own in counts],
        "texttemplate": "%{text}",
        "hoverinfo": "text",
        "colorscale": [[0, "white"], [1, COLOURS[0]]],
        "showscale": False,
    }
    ticks = {
        "tickvals": list(range(len(names))),
        "ticktext": list(map(shown, names)),
        "showgrid": False,
        "zeroline": False,
    }
    return figure([heat], "Predicted", "Label", 200 + 22 * len(names), xx=ticks, yy={**ticks, "autorange": "reversed"})


def document_map(rows: list[Row]) -> Figure:
    """`number` is a document's in the explorer, if it is there."""
    names = [name for name, _ in Counter(shown(row["label"]) for row in rows).most_common(len(COLOURS))]
    groups: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        groups[names.index(name) if (name := shown(row["label"])) in names else len(names)].append(row)
    traces = [
        {
            **{axis: [round(row[axis], 2) for row in own] for axis in "xy"},
            "name": [*names, "(others)"][group],
            "mode": "markers",
            "text": [f"{shown(row['id'])}<br>{shown(row['label'])}" for row in own],
            "customdata": [row["number"] for row in own],
            "hoverinfo": "text",
            "marker": {
                "color": [*COLOURS[: len(names)], GREY][group],
                "size": [5 if x["number"] is None else 10 for x in own],
            },
        }
        for group, own in sorted(groups.items())
    ]
    return figure(traces, "", "", 480, xx={"visible": False}, yy={"visible": False}, hovermode="closest")


def timings(stages: dict[str, Row]) -> Figure:
    return _bars(list(stages), [stage["seconds"] for stage in stages.values()], "Seconds")
