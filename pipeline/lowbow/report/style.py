"""What all figures share."""

from html import escape
from typing import Any

Figure = dict[str, Any]

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c6d31", "#17353f", "#b8b000"]
POSITION = "Position in the document"
GREY = "#9aa3ab"
LONGEST = 40


def shown(value: object) -> str:
    """A user's text as Plotly must get it, since it reads tags in any label."""
    text = (
        "(none)" if value is None else ", ".join(map(str, value)) or "(none)" if isinstance(value, list) else str(value)
    )
    return escape(text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…", quote=False)


def figure(traces: list[dict[str, Any]], x: str, y: str, height: int = 320, **layout: Any) -> Figure:
    axes = {
        f"{name}axis": {
            "title": {"text": title},
            "automargin": True,
            "gridcolor": "#e8ebee",
            **layout.pop(name * 2, {}),
        }
        for name, title in (("x", x), ("y", y))
    }
    look = {"colorway": COLOURS, "plot_bgcolor": "white", "font": {"family": "system-ui, sans-serif", "size": 12}}
    return {"data": traces, "layout": {"height": height, "margin": dict.fromkeys("tlrb", 16), **look, **axes, **layout}}
