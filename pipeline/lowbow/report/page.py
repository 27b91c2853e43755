"""One HTML file with everything in it."""

import json
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from lowbow.storage.records import plain


def render(facts: dict[str, Any], figures: dict[str, Any], documents: list[dict[str, Any]], explored: int) -> bytes:
    """`facts` fill the template, which escapes them. The rest is data for the script, which never writes HTML."""
    page, script, style = (
        files("lowbow.report").joinpath(name).read_text("utf-8") for name in ("page.html", "page.js", "page.css")
    )
    data = {"figures": {name: x for name, x in figures.items() if x}, "documents": documents, "explored": explored}
    text = json.dumps(plain(data), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    trusted = {"data": text, "plotly": get_plotlyjs(), "script": script, "style": style}
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(page)
    html = template.render(**facts, figures=data["figures"], **{name: Markup(x) for name, x in trusted.items()})
    return html.encode(errors="replace")
